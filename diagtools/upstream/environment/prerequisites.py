"""What this machine must have for a replay. It is checked before anything is downloaded."""

from __future__ import annotations

import importlib.util
import sys

from diagtools.upstream.build import UnavailableError


def check_prerequisites(*, needs_hub: bool = False) -> None:
    """Raise UnavailableError, with what to do, unless a replay can run here."""
    if sys.platform != "linux":
        raise UnavailableError(
            "a replay needs Linux, since Triton has no wheel for another system; "
            "run diagtools in a Linux container, or in a remote JupyterLab"
        )
    needed = ["uv"]
    if sys.version_info < (3, 11):
        needed.append("tomli")
    if needs_hub:
        needed.append("huggingface_hub")
    for module in needed:
        if importlib.util.find_spec(module) is None:
            raise UnavailableError(f"a replay needs {module}; install diagtools with its extra `replay`")
