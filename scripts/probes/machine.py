"""The stand-ins that all probes share: the GPU, vLLM's variables, and pydantic."""

from __future__ import annotations

import ast
import dataclasses
import functools
import os
import re
import sys
from typing import Any, NamedTuple

import torch

from diagtools.harness.sandbox import Sandbox


class Capability(NamedTuple):
    """A compute capability, as vLLM holds it."""

    major: int
    minor: int

    def to_int(self) -> int:
        """Return 103 for 10.3."""
        return self.major * 10 + self.minor


class Platform:
    """vLLM's `current_platform`. It has no placeholders, so a question that it cannot answer stops the probe."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.gpu = (9, 0)
        self.cpu = "x86"
        self.device_type = self.device_name = "cuda"
        self.dispatch_key = "CUDA"
        sandbox.stand_in("the GPU", current_platform=self)

    def get_device_capability(self, device_id: int = 0) -> Capability:
        return Capability(*self.gpu)

    def is_device_capability(self, wanted: int) -> bool:
        return self.get_device_capability().to_int() == wanted

    def has_device_capability(self, wanted: int) -> bool:
        return self.get_device_capability().to_int() >= wanted

    def is_device_capability_family(self, wanted: int) -> bool:
        return self.gpu[0] == wanted // 10

    def get_cpu_architecture(self) -> str:
        return self.cpu

    def fp8_dtype(self) -> torch.dtype:
        return torch.float8_e4m3fn

    def device_count(self) -> int:
        return 8

    def _yes(self) -> bool:
        return True

    def _no(self) -> bool:
        return False

    is_cuda = is_cuda_alike = use_custom_allreduce = supports_eplb = _yes
    is_rocm = is_tpu = is_xpu = is_cpu = is_neuron = _no


def leave_out(sandbox: Sandbox, *modules: str) -> None:
    """Give placeholders for parts of torch that decide nothing, and take seconds to import."""
    for name in modules:
        empty = sandbox.placeholder(name)
        sandbox.stand_in_module(name, f"`{name}`", __getattr__=functools.partial(getattr, empty), __path__=[])
        parent, _, child = name.rpartition(".")
        setattr(sys.modules[parent], child, sys.modules[name])


def set_variable(name: str, value: str | bool | None) -> None:
    """Set one of vLLM's variables, or unset it with None."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = str(int(value)) if isinstance(value, bool) else value


def clear_caches(module: Any) -> None:
    """Make a module's cached functions look at the machine again."""
    for function in vars(module).values():
        if isinstance(function, functools._lru_cache_wrapper):  # noqa: SLF001
            function.cache_clear()


def choices_of(envs: Any, name: str) -> list[str]:
    """Return the values that vLLM allows for a variable, as its refusal lists them. None are listed if it takes any."""
    set_variable(name, "no-such-value")
    try:
        getattr(envs, name, None)
    except ValueError as refusal:
        return list(ast.literal_eval(re.findall(r"\[.*\]", str(refusal))[0]))
    finally:
        set_variable(name, None)
    return []


def stand_in_for_pydantic(sandbox: Sandbox) -> None:
    """Make vLLM's classes of options plain dataclasses. `validated` runs their validators."""

    def as_dataclass(cls: Any = None, **options: Any) -> Any:
        if cls is None:
            return as_dataclass
        return cls if "__dataclass_fields__" in vars(cls) else dataclasses.dataclass(cls, kw_only=True)

    def field(default: Any = None, default_factory: Any = None, **limits: Any) -> Any:
        return dataclasses.field(default_factory=default_factory or (lambda: default))

    def model_validator(mode: str) -> Any:
        def mark(method: Any) -> Any:
            if mode == "after":
                method.is_validator = True
            return method

        return mark

    sandbox.stand_in(
        "pydantic", config=as_dataclass, dataclass=as_dataclass, Field=field, model_validator=model_validator
    )


def validated(options: Any) -> Any:
    """Run the validators that pydantic would run on these options, and return the options."""
    for method in vars(type(options)).values():
        if getattr(method, "is_validator", False) is True:
            method(options)
    return options
