"""Locate the user's own build of a project, without importing it."""

from __future__ import annotations

import json
import subprocess
import sys

from diagtools.engines.registry import PROJECTS
from diagtools.upstream.build import Build, UnavailableError

# find_spec follows editable installs, and runs none of a top-level package's code.
_LOCATE = """
import importlib.metadata, importlib.util, json, os, sys
sys.path[:] = [entry for entry in sys.path if entry]
project, package = sys.argv[1:]
spec = importlib.util.find_spec(package)
folder = os.path.dirname(spec.origin) if spec and spec.origin else None
try:
    version = importlib.metadata.version(project)
except importlib.metadata.PackageNotFoundError:
    version = None
print(json.dumps([folder, version]))
"""
_SECONDS = 30


def find_installed(project: str, python: str | None = None) -> Build:
    """Return the build of a project that an interpreter would import. Raises UnavailableError if it has none."""
    command = [python or sys.executable, "-c", _LOCATE, project, PROJECTS[project].name]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS, check=True)
        folder, version = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        raise UnavailableError(f"that Python could not be asked where {project} is installed") from error
    if folder is None:
        where = "that environment" if python else "this environment; name another Python (--python)"
        raise UnavailableError(f"{project} is not installed in {where}")
    return Build(project, version, folder)
