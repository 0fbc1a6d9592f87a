"""The interpreter that a `--python` argument means, and the variables and cores for a child of our own."""

from __future__ import annotations

import os
import shutil

from diagtools.util.errors import InputError
from diagtools.util.locations import PACKAGE_FOLDER


def find_python(named: str) -> str:
    """Return the interpreter that a path, a command or an environment's folder means.

    Links are kept, because they are what makes a venv.
    """
    path = os.path.expanduser(named)
    inside = (os.path.join(path, name) for name in ("bin/python", "Scripts/python.exe", "python.exe"))
    python = next(filter(os.path.isfile, inside), None) or shutil.which(path)
    if python is None:
        raise InputError(f"{named} is not a Python interpreter that runs")
    return os.path.abspath(python)


def variables_that_find_us() -> dict[str, str]:
    """Return the variables with which a child of this interpreter can import diagtools, even from a checkout."""
    home, variables = os.path.dirname(PACKAGE_FOLDER), dict(os.environ)
    if not home.endswith("-packages"):
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, (home, variables.get("PYTHONPATH"))))
    return variables


def usable_cores() -> int:
    """Return how many cores this process may use. In a container that can be fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
