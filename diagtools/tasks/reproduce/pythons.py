"""The interpreters that a scenario can run on, and the processor that its timing names."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from diagtools.util.errors import InputError
from diagtools.util.interpreters import find_python

_PROBE = "import importlib.util, sys; print(*sys.version_info[:2], bool(importlib.util.find_spec('torch')))"
_OLDEST = (3, 10)


def checked_python(path: str) -> str:
    """Return the interpreter that the user named. Raises InputError if it does not run."""
    python = find_python(path)
    if probe(python) is None:
        raise InputError(f"{path} is not a Python interpreter that runs")
    return python


def probe(python: str) -> tuple[tuple[int, int], bool] | None:
    """Return an interpreter's version and whether it has torch, or None if it does not run."""
    try:
        answer = subprocess.run([python, "-c", _PROBE], capture_output=True, text=True, timeout=20, check=True)
        major, minor, has_torch = answer.stdout.split()[-3:]
        return (int(major), int(minor)), has_torch == "True"
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def can_run_scenarios(python: str) -> bool:
    """Say whether an interpreter is new enough for the reproducers, and has torch."""
    found = probe(python)
    return found is not None and found[1] and found[0] >= _OLDEST


def pythons_at_hand(version: str) -> list[str]:
    """Return the interpreters of this version that have torch: DIAGTOOLS_PYTHON310's, then those on PATH."""
    wanted = tuple(map(int, version.split(".")))
    if sys.version_info[:2] == wanted:
        return [sys.executable]
    named = os.environ.get(f"DIAGTOOLS_PYTHON{version.replace('.', '')}")
    on_path = (shutil.which(f"python{version}", path=folder) for folder in os.get_exec_path())
    candidates = dict.fromkeys(python for python in (named, *on_path) if python)
    return [python for python in candidates if probe(python) == (wanted, True)]


def processor() -> str:
    """Return the name of this machine's CPU."""
    with contextlib.suppress(OSError):
        if model := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return model[1]
    return platform.processor() or platform.machine()
