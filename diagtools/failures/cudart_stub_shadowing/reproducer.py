"""Have FlashInfer bind the CUDA runtime in a process that has also mapped a library named like tilelang's stub."""

from __future__ import annotations

import ctypes
import mmap
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from diagtools.rules import NotAffectedError, Observation, Sandbox, UnavailableError

STUB, RUNTIME = "libcudart_stub.so", "libcudart.so.13"
LACKING = "cudaDeviceReset"
_IN_BOTH = (
    *("cudaSetDevice", "cudaDeviceSynchronize", "cudaMalloc", "cudaFree"),
    *("cudaMemset", "cudaMemcpy", "cudaIpcGetMemHandle", "cudaIpcOpenMemHandle", "cudaIpcCloseMemHandle"),
)
# Below every library, so that the order is the same where torch has loaded a real runtime.
_STUB_ADDRESS, _RUNTIME_ADDRESS = 0x100000, 0x200000


def run(sandbox: Sandbox) -> Observation:
    if sys.platform != "linux":
        raise NotAffectedError("FlashInfer searches `/proc/self/maps`, which only Linux has")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        _map(_compile(folder / STUB, _IN_BOTH), _STUB_ADDRESS)
        _map(_compile(folder / RUNTIME, (*_IN_BOTH, LACKING)), _RUNTIME_ADDRESS)
        sandbox.stand_in(f"the CUDA runtime: a library named `{RUNTIME}`, whose functions do nothing")
        sandbox.stand_in(f"tilelang's `{STUB}`: the same without `{LACKING}`, and mapped at a lower address")
        try:
            # Older releases bind the library on import, and later ones at the first call.
            answered = sandbox.load("flashinfer.comm.cuda_ipc").cudart.cudaGetErrorString(0)
        except AttributeError as error:
            if str(error) != f"{folder / STUB}: undefined symbol: {LACKING}":
                raise
            error.args = (str(error).replace(str(folder), "…"),)  # a result names no folder of ours
            return Observation("FlashInfer took the stub for the runtime", "reported-error", {"bound": STUB}, error)
    if answered != RUNTIME:
        raise AssertionError(f"FlashInfer's call was not answered by the runtime, but with {answered!r}")
    return Observation("FlashInfer passed over the stub, and its call reached the runtime", None, {"bound": RUNTIME})


def _compile(library: Path, functions: Sequence[str]) -> Path:
    """The library's `cudaGetErrorString` gives its file name, which shows who answered a call."""
    compiler = shutil.which("cc")
    if compiler is None:
        raise UnavailableError("it builds two small libraries, and there is no C compiler named `cc`")
    source = [f"int {name}(void) {{ return 0; }}" for name in functions]
    source.append(f'const char *cudaGetErrorString(int error) {{ return "{library.name}"; }}')
    command = [compiler, "-shared", "-fPIC", "-nostdlib", "-x", "c", "-", "-o", str(library)]
    if subprocess.run(command, input="\n".join(source), text=True, capture_output=True, check=False).returncode:
        raise UnavailableError("`cc` cannot build a shared library here")
    return library


def _map(library: Path, address: int) -> None:
    """Loading it would leave its place in `/proc/self/maps` to chance."""
    map_file = ctypes.CDLL(None).mmap
    map_file.restype = ctypes.c_void_p
    map_file.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
    with library.open("rb") as file:
        if map_file(address, mmap.PAGESIZE, mmap.PROT_READ, mmap.MAP_PRIVATE, file.fileno(), 0) != address:
            raise UnavailableError("this system does not let a file be mapped at a low address")
