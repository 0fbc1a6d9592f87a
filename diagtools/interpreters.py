"""The interpreter that a `--python` argument means."""

from __future__ import annotations

import os
import shutil

from diagtools.errors import InputError


def find_python(named: str) -> str:
    """From a path, a command on PATH or an environment's folder. Links are kept: they are what makes a venv."""
    path = os.path.expanduser(named)
    inside = (os.path.join(path, name) for name in ("bin/python", "Scripts/python.exe", "python.exe"))
    python = next(filter(os.path.isfile, inside), None) or shutil.which(path)
    if python is None:
        raise InputError(f"{named} is not a Python interpreter that runs")
    return os.path.abspath(python)
