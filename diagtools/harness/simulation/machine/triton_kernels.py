"""Triton's kernels. Those that keep the books of a request run in Triton's own interpreter, and the rest do not run.

The engines prepare positions, slots and lengths on the GPU. With zeros in their place, no request would ever end.
"""

from __future__ import annotations

import functools
import inspect
import linecache
import math
import sys
import threading
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.import_hooks import after_import
from diagtools.harness.simulation.machine import tensors
from diagtools.harness.simulation.machine.card import Card
from diagtools.harness.simulation.machine.inert import inert
from diagtools.harness.simulation.machine.shapes import tensors_in
from diagtools.harness.simulation.observers import kernel_calls
from diagtools.harness.simulation.patching import around, returning

_MOST_PROGRAMS, _MOST_PROGRAMS_OVER_LOGITS = 1024, 16
_COMPILED = inert("Triton")
_CANNOT_RUN: set[Any] = set()
_MOST_ACCESSES = 600


@dataclass
class _Running:
    memory: list[tuple[int, int]] = field(default_factory=list)  # the ranges that the kernel may touch, in order
    accesses: int = 0


_RUNNING = _Running()
_ONE_AT_A_TIME = threading.Lock()  # the interpreter changes Triton for all threads while a kernel runs


def install(card: Card) -> None:
    """Give Triton a driver for the card, and take over every launch."""

    @after_import("triton")
    def triton(module: Any) -> None:
        from triton.backends.compiler import GPUTarget

        properties = {"max_shared_mem": card.shared_memory_per_block, "multiprocessor_count": card.multiprocessors}
        driver = types.SimpleNamespace(
            get_current_target=returning(GPUTarget("cuda", card.level, 32)),
            get_current_device=torch.cuda.current_device,
            get_current_stream=returning(0),
            get_active_torch_device=lambda: torch.device("cuda", torch.cuda.current_device()),
            get_device_interface=returning(torch.cuda),
            get_benchmarker=returning(None),
            utils=types.SimpleNamespace(get_device_properties=returning(properties)),
        )
        module.runtime.driver.set_active(driver)
        module.backends.backends["nvidia"].driver.is_active = staticmethod(returning(True))
        module.runtime.JITFunction.run = _launch
        module.runtime.Autotuner.run = _launch_first_configuration
        for launcher in (module.runtime.JITFunction, module.runtime.Autotuner, module.runtime.Heuristics):
            launcher.warmup = returning(_COMPILED)
        vars(module.language).setdefault("constexpr_function", module.constexpr_function)  # where Triton 3.4 had it
        # Triton tokenises each kernel's source as it is defined, which is a tenth of SGLang's start.
        quick = {**vars(inspect), "getsourcelines": _lines_of_kernel}
        sys.modules["triton.runtime.jit"].inspect = types.SimpleNamespace(**quick)  # type: ignore[attr-defined]
        module.runtime.JITFunction.cache_key = property(lambda kernel: f"{kernel.__module__}.{kernel.__qualname__}")


def _lines_of_kernel(function: Any) -> tuple[list[str], int]:
    """A kernel's lines up to its last instruction. They are never compiled, so a last bracket may be missing."""
    code = function.__code__
    last = max(line or 0 for _, _, line in code.co_lines())
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 : last]
    if any(line.lstrip().startswith("def ") for line in lines):
        return lines, code.co_firstlineno
    return inspect.getsourcelines(function)


def _launch_first_configuration(tuner: Any, *args: Any, **kwargs: Any) -> Any:
    tuner.best_config = tuner.configs[0]
    return tuner.fn.run(*args, **{**tuner.best_config.all_kwargs(), **kwargs})


def _launch(kernel: Any, *args: Any, grid: Any = None, warmup: bool = False, **kwargs: Any) -> Any:
    arguments = {**dict(zip(kernel.arg_names, args, strict=False)), **kwargs}
    is_wanted = ledger.STATE.stage == "request" and not warmup and kernel.fn not in _CANNOT_RUN and not _is_in_a_layer()
    is_wanted = is_wanted and "logprob" not in kernel.fn.__module__  # these are slow, and ours replace their results
    if is_wanted and _interpreted(kernel, grid, arguments):
        kernel_calls.record(kernel.__name__, (), arguments)
    else:
        kernel_calls.not_launched(kernel.__name__, (), arguments)
    return _COMPILED


def _is_in_a_layer() -> bool:
    """A sampler is a module too, but only the model has modules inside modules."""
    depth, frame = 0, inspect.currentframe()
    while frame is not None and depth < 2:
        depth += frame.f_code.co_name == "_call_impl"
        frame = frame.f_back
    return depth == 2


def _interpreted(kernel: Any, grid: Any, arguments: dict[str, Any]) -> bool:
    """Run a small kernel that has indices to work on. Return whether it ran to its end."""
    given = tensors_in(arguments.values())
    real = [tensor for tensor in given if tensors.has_values(tensor)]
    if all(tensor.is_floating_point() for tensor in real):
        return False
    reads_logits = any(tensor.is_floating_point() and not tensors.has_values(tensor) for tensor in given)
    try:
        programs = grid(arguments) if callable(grid) else grid
        if math.prod(programs) > (_MOST_PROGRAMS_OVER_LOGITS if reads_logits else _MOST_PROGRAMS):
            return False
        storages = [*(tensor.untyped_storage() for tensor in real), *tensors.ADDRESSED.values()]
        with _ONE_AT_A_TIME:
            _RUNNING.memory = sorted({(one.data_ptr(), one.data_ptr() + one.nbytes()) for one in storages})
            _RUNNING.accesses = 0
            _in_the_interpreter(kernel.fn).run(**arguments, grid=tuple(programs), warmup=False)
    except Exception as error:  # the interpreter lacks many instructions; this kernel is then like any other
        print(f"{kernel.__name__} does not run in Triton's interpreter: {error!r}", file=sys.stderr)  # for --verbose
        _CANNOT_RUN.add(kernel.fn)
        return False
    ledger.stand_in("the GPU for Triton's small kernels of a request, which run in its interpreter")
    return True


@functools.cache
def _in_the_interpreter(function: Any) -> Any:
    return _interpreter().InterpretedFunction(function)


@functools.cache
def _interpreter() -> Any:
    import numpy as np
    from triton.runtime import JITFunction, interpreter

    def reachable(pointers: Any) -> Any:
        _RUNNING.accesses += 1
        if _RUNNING.accesses > _MOST_ACCESSES:
            raise NotImplementedError("it does too much")
        starts, ends = np.array(_RUNNING.memory, dtype=np.uint64).T
        nearest = np.searchsorted(starts, pointers, side="right") - 1
        return (nearest >= 0) & (pointers < np.maximum.accumulate(ends)[nearest])

    # It reads and writes raw addresses. One with no values behind it reads as zero, and cannot be written.
    memory = interpreter._interpreter  # noqa: SLF001
    guarded = {
        "load": lambda at, mask, other, kind: memory.load(at, mask & reachable(at), other, kind),
        "store": lambda at, values, mask: memory.store(at, values, mask & reachable(at)),
        "atomic_rmw": lambda op, at, values, mask, order: memory.atomic_rmw(
            op, at, values, mask & reachable(at), order
        ),
        "atomic_cas": None,
    }
    vars(interpreter)["_interpreter"] = types.SimpleNamespace(**{**vars(memory), **guarded})
    # The tensors are in the host's memory already.
    interpreter.GridExecutor._init_args_hst = lambda executor, args, kwargs: (args, kwargs)  # noqa: SLF001
    interpreter.GridExecutor._restore_args_dev = returning(None)  # noqa: SLF001

    @around(interpreter, "_patch_lang_tensor")
    def as_a_number(original: Callable[..., Any], tensor: Any, scope: Any) -> None:
        original(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda value: int(value.handle.data.item()))  # as NumPy 2.4 needs it

    @around(JITFunction, "__call__")
    def called_by_a_kernel(original: Callable[..., Any], function: Any, *args: Any, **kwargs: Any) -> Any:
        return _in_the_interpreter(function.fn)(*args, **kwargs)

    return interpreter
