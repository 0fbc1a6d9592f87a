"""Kernels that are not launched: the engines' compiled operators, Triton's, and those compiled on first use."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from typing import Any

import torch

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.import_hooks import after_import, is_asked_by_an_engine
from diagtools.harness.simulation.machine import kernel_results, tensors
from diagtools.harness.simulation.machine.card import Card
from diagtools.harness.simulation.machine.inert import LAUNCHERS, StandIn, inert
from diagtools.harness.simulation.observers import heard_errors, kernel_calls
from diagtools.harness.simulation.observers.blame import blame
from diagtools.harness.simulation.patching import answer, around, returning

_COMPILED = re.compile(r"_C(?:_\w+)?|_\w+_C|sgl_kernel|deep_gemm|sgl_\w+_ops|torchvision|symm_mem")
_BUILDS_A_KERNEL = re.compile(r"(?:trtllm_)?gen_\w*module\w*|_get_compiled_\w+|build_and_load_\w+")
_SHAPE_FUNCTIONS: dict[str, Callable[..., Any]] = {}  # the engines' own, by `namespace::name`
_PYTHON_KEYS = ("CUDA", "CompositeExplicitAutograd", "CompositeImplicitAutograd")


class _Operator:
    """A compiled operator. Most write into an argument, and so need no result."""

    def __init__(self, name: str, card: Card) -> None:
        self._name, self._card = name, card
        self.__name__ = name.partition("::")[2]
        self.default, self._unknown = self, inert(self.__name__)
        if not name.endswith(".out"):
            self.out = _Operator(f"{name}.out", card)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        shape_function = _SHAPE_FUNCTIONS.get(self._name)
        if shape_function and self.__name__ != "awq_dequantize":  # SGLang's for that one takes other arguments
            kernel_calls.not_launched(self.__name__, args, kwargs)
            return shape_function(*args, **kwargs)
        result = _launch(self._card, self.__name__, args, kwargs)
        return self._unknown if result is None else result

    def __repr__(self) -> str:
        return f"<stand-in {self._name}>"


class _CompiledObject:
    """The base of a class whose methods are in a kernel that is compiled on first use."""

    def __new__(cls, *args: Any, **kwargs: Any) -> _CompiledObject:
        return super().__new__(cls)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__ffi_init__":
            raise AttributeError(name)
        return inert(f"a JIT kernel.{name}")


def install(card: Card) -> None:
    """Make every kernel launch return at once."""
    ledger.stand_in("kernels, which are not launched")
    LAUNCHERS.append(functools.partial(_launch, card))
    _stand_in_for_operators(card)
    _run_custom_operators_in_python()

    @after_import("flashinfer.*")
    def flashinfer(module: Any) -> None:
        # These write a kernel's source, and return what compiles it.
        generators = [name for name in vars(module) if _BUILDS_A_KERNEL.fullmatch(name)]
        if module.__name__.endswith("jit.cake_program"):
            generators.append("_load")
        answer(
            module,
            **dict.fromkeys(generators, inert("FlashInfer")),
            setup_cubin_loader=None,
            setup_metainfo_loader=None,
        )

    @after_import("deep_gemm.jit.compiler")
    def older_deep_gemm(module: Any) -> None:
        answer(module, build=inert("DeepGEMM"))

    @after_import("flashinfer.autotuner")
    def autotuner(module: Any) -> None:
        def switch(tuner: Any, is_on: bool) -> None:
            if is_on:
                ledger.stand_in("FlashInfer's autotuner, which has nothing to time and takes the default tactic")

        module.AutoTuner.is_tuning_mode = property(returning(False), switch)

    @after_import("tvm_ffi.cpp", "torch.utils.cpp_extension")
    def compiled_on_first_use(module: Any) -> None:
        answer(module, load=inert("a JIT kernel"), load_inline=inert("a JIT kernel"))

    @after_import("tvm_ffi")
    def compiled_classes(module: Any) -> None:
        real = {name: vars(module).pop(name) for name in ("Object", "register_object")}
        stand_ins = {"Object": _CompiledObject, "register_object": returning(lambda python_class: python_class)}

        def by_asker(name: str) -> Any:
            if name not in real:
                raise AttributeError(name)
            return (stand_ins if is_asked_by_an_engine() else real)[name]  # xgrammar's classes are real

        module.__getattr__ = by_asker

    @after_import("sgl_kernel.load_utils")
    def sgl_kernel(module: Any) -> None:
        answer(module, _load_architecture_specific_ops=inert("sgl_kernel"), _preload_cuda_library=None)


def _launch(card: Card, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kernel_calls.not_launched(name, args, kwargs)
    return kernel_results.result_of(name, card, args, kwargs)


def _stand_in_for_operators(card: Card) -> None:
    # Beside torch's CUDA build its library would load, and then find stand-ins in the place of its operators.
    @after_import("torchvision._internally_replaced_utils")
    def torchvision(module: Any) -> None:
        answer(module, _get_extension_path=os.devnull)

    @around(type(torch.ops.aten), "__getattr__")
    def find(original: Callable[..., Any], namespace: Any, name: str) -> Any:
        if name.startswith("__") or not _COMPILED.fullmatch(namespace.name):
            return original(namespace, name)
        operator = _Operator(f"{namespace.name}::{name}", card)
        setattr(namespace, name, operator)
        return operator

    @around(torch.library, "register_fake")
    def register_fake(original: Callable[..., Any], name: Any, function: Any = None, **options: Any) -> Any:
        if not (isinstance(name, str) and _COMPILED.fullmatch(name.partition("::")[0])):
            return original(name, function, **options)

        def keep(shape_function: Callable[..., Any]) -> Callable[..., Any]:
            _SHAPE_FUNCTIONS[name] = shape_function
            return shape_function

        return keep(function) if function else keep


def _run_custom_operators_in_python() -> None:
    """Much of an engine lies in operators that are written in Python: attention, MoE, and the calls between ranks."""

    def remember(qualified: str, function: Callable[..., Any]) -> None:
        namespace, name = qualified.split("::")
        packet = getattr(getattr(torch.ops, namespace), name.partition(".")[0], None)
        if packet is None or namespace in ("aten", "prims"):
            return
        overload = getattr(packet, name.partition(".")[2] or "default")
        # Its shape function may be registered later.
        registered = torch._library.simple_registry.singleton.find(qualified).fake_impl  # noqa: SLF001
        tensors.OPERATORS[overload] = with_shapes_at_hand(function, lambda: registered.kernel)
        tensors.OPERATORS.setdefault(packet, tensors.OPERATORS[overload])

    @around(torch.library.Library, "impl")
    def impl(original: Any, library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        original(library, op_name, fn, dispatch_key, **options)
        is_plain = isinstance(op_name, str) and not options.get("with_keyset")
        if is_plain and (dispatch_key or library.dispatch_key or "CUDA") in _PYTHON_KEYS:
            remember(op_name if "::" in op_name else f"{library.ns}::{op_name}", fn)

    @around(torch._library.custom_ops.CustomOpDef, "register_kernel")  # noqa: SLF001
    def register_kernel(original: Any, definition: Any, device_types: Any, fn: Any = None, /) -> Any:
        registered = original(definition, device_types, fn)
        remember(definition._qualname, definition._init_fn)  # noqa: SLF001
        return registered


def with_shapes_at_hand(function: Callable[..., Any], find_shapes: Callable[[], Any]) -> Callable[..., Any]:
    """Where a kernel's result is missing, a function that only gives the result's shape supplies it.

    If that breaks the operator, the run goes on to look for the report's error, and can no longer count as started.
    """
    broken = False

    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal broken
        if not broken:
            try:
                result = function(*args, **kwargs)
            except Exception as error:
                if find_shapes() is None or not blame(error).ours:
                    raise
                broken = True
                heard_errors.heard(error, "passed-over")
            else:
                results = result if isinstance(result, tuple) else (result,)
                if not (any(isinstance(one, StandIn) for one in results) and find_shapes()):
                    return result
        return find_shapes()(*args, **kwargs)

    return call
