"""Import the module with which FlashInfer's ranks exchange file descriptors."""

from __future__ import annotations

import array
import platform
import socket
import sys

from diagtools.rules import Observation, Sandbox

DESCRIPTOR = 7  # it is only packed into a message, never opened or sent
_MESSAGES = ("'type' object is not subscriptable", "type 'array.array' is not subscriptable")


def run(sandbox: Sandbox) -> Observation:
    emulated = sys.version_info >= (3, 12)
    if emulated:
        _emulate_python_311(sandbox)
    python = "emulated Python 3.11" if emulated else f"real Python {platform.python_version()}"
    observed = {"python": platform.python_version(), "emulated_python_3_11": emulated}
    try:
        exchange = sandbox.load("flashinfer.comm.fd_exchange")
    except TypeError as error:
        if str(error) not in _MESSAGES:
            raise
        return Observation(f"on {python}, the module failed to import", "reported-error", observed, error)
    ((level, kind, descriptors),) = exchange._fd_ancillary(DESCRIPTOR)
    if (level, kind, list(descriptors)) != (socket.SOL_SOCKET, socket.SCM_RIGHTS, [DESCRIPTOR]):
        raise AssertionError("the module was imported, but the annotated function did not pack the descriptor")
    return Observation(f"on {python}, the module imported, and the annotated function ran", None, observed)


def _emulate_python_311(sandbox: Sandbox) -> None:
    # Python treats a class whose `__class_getitem__` is None as one that has none.
    old_array = type("array.array", (array.array,), {"__class_getitem__": None})
    sandbox.stand_in_module(
        "array",
        f"Python 3.11's `array.array`, which takes no subscript, emulated on Python {platform.python_version()}, "
        "which by itself does not have this failure",
        array=old_array,
    )
