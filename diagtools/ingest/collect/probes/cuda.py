"""Ask the CUDA driver. No context is made, so no GPU memory is taken."""

from __future__ import annotations

import ctypes
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from diagtools.ingest.collect.probes.run_probe import Reply

# From cuda.h.
_ATTRIBUTES = {"major": 75, "minor": 76, "fabric_handle": 128, "multicast": 132}
_NO_DEVICE, _STUB_LIBRARY = 100, 34


def probe(reply: Reply) -> None:
    """Send whether the CUDA driver starts, and what it says of each GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        reply.tell("start", None, "the CUDA driver's library is not installed")
        reply.tell("no_driver", True)
        return
    reply.tell("cuda_level", _number(driver.cuDriverGetVersion))
    if status := driver.cuInit(0):
        words = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(words))
        reply.tell("start", None, f"Error {status}: {(words.value or b'unknown').decode(errors='replace')}")
        reply.tell("no_driver", status == _STUB_LIBRARY)
        reply.tell("no_device", status == _NO_DEVICE)
        return
    reply.tell("start", True)
    ordinals = range(_number(driver.cuDeviceGetCount) or 0)
    reply.ask("devices", lambda: [_describe(driver, _number(driver.cuDeviceGet, ordinal)) for ordinal in ordinals])


def _number(function: Any, *arguments: object) -> int | None:
    value = ctypes.c_int()
    return None if function(ctypes.byref(value), *arguments) else value.value


def _text(function: Any, device: int | None) -> str | None:
    buffer = ctypes.create_string_buffer(256)
    return None if function(buffer, len(buffer), device) else buffer.value.decode(errors="replace")


def _describe(driver: Any, device: int | None) -> dict[str, Any]:
    attributes = {name: _number(driver.cuDeviceGetAttribute, number, device) for name, number in _ATTRIBUTES.items()}
    return {
        "name": _text(driver.cuDeviceGetName, device),
        "bus_id": _text(driver.cuDeviceGetPCIBusId, device),
        **attributes,
    }
