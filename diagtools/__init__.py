"""Triage vLLM and FlashInfer bug reports. The public API is `__all__`; every other name may change."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from diagtools._version import __version__
from diagtools.errors import InputError

if TYPE_CHECKING:
    from diagtools.diagnosis import Diagnosis, diagnose, load
    from diagtools.reproduce.results import Reproduction
    from diagtools.reproduce.runner import run_reproducers

__all__ = ["Diagnosis", "InputError", "Reproduction", "__version__", "diagnose", "load", "run_reproducers"]

# Imported on first use: reproducer children import this package on interpreters that have only torch.
_HOMES = {
    "Diagnosis": "diagnosis",
    "diagnose": "diagnosis",
    "load": "diagnosis",
    "Reproduction": "reproduce.results",
    "run_reproducers": "reproduce.runner",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
