"""Have FlashInfer plan the build of its TRTLLM MoE module, beside a `flashinfer-cubin` that cannot be written to."""

from __future__ import annotations

import ctypes
import hashlib
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from diagtools.harness.jit_sandbox import isolated_jit, stand_in_toolkit
from diagtools.rules import Observation, Sandbox, UnavailableError

CONTENT = b"// stands in for a header\n"
KERNEL_LIST, HEADER = "flashinferMetaInfo.h", "BatchedGemmEnums.h"
EXPORTED = "trtllmGen_bmm_export"
_CAPABILITY_VERSION_3 = 0x20080522


def run(sandbox: Sandbox) -> Observation:
    with isolated_jit(sandbox, gpu=(10, 0)) as scratch:
        stand_in_toolkit(sandbox, scratch, "13.0")
        cubins = scratch / "flashinfer_cubin" / "cubins"
        sandbox.stand_in_module(
            "flashinfer_cubin",
            "`flashinfer-cubin`: a read-only folder with no kernels, made-up headers and their checksums",
            __version__=sandbox.load("flashinfer.version").__version__,
            get_cubin_dir=lambda: str(cubins),
        )
        sandbox.allow("flashinfer.jit.cubin_loader")
        artifacts, moe = sandbox.load("flashinfer.artifacts"), sandbox.load("flashinfer.jit.fused_moe")
        linked_headers = getattr(moe, "BMM_EXPORT_HEADERS", None)
        folder = cubins / artifacts.ArtifactPath.TRTLLM_GEN_BMM
        artifacts.CheckSumHash.TRTLLM_GEN_BMM = _install_headers(folder, linked_headers or [HEADER])
        _make_read_only(sandbox, cubins)
        try:
            plan = moe.gen_trtllm_gen_fused_moe_sm100_module()
        except PermissionError as error:
            if Path(error.filename) != cubins / "flashinfer":
                raise
            error.filename = str(error.filename).replace(str(scratch), "…")  # a result names no folder of ours
            return Observation("FlashInfer tried to make a folder inside the package", "reported-error", {}, error)
        # The oldest releases have the other headers in their own wheel, and take only the list from the package.
        included = f"flashinfer/trtllm/batched_gemm/{EXPORTED}/{HEADER}" if linked_headers else KERNEL_LIST
        candidates = [path / included for path in plan.extra_include_dirs if isinstance(path, Path)]
        if not any(path.is_file() and path.read_bytes() == CONTENT for path in candidates):
            raise AssertionError(f"the build was planned, but its include paths do not lead to {included}")
    summary = f"FlashInfer planned the build, whose include paths lead to the package's `{Path(included).name}`"
    return Observation(summary, None, {"included": included})


def _install_headers(folder: Path, headers: Sequence[str]) -> str:
    """Returns the checksum of the list of checksums, which FlashInfer has built in for the real package."""
    lines = []
    for name in (f"include/{KERNEL_LIST}", *(f"include/{EXPORTED}/{header}" for header in headers)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(CONTENT)
        lines.append(f"{hashlib.sha256(CONTENT).hexdigest()} {name}\n")
    checksums = "".join(lines).encode()
    (folder / "checksums.txt").write_bytes(checksums)
    return hashlib.sha256(checksums).hexdigest()


def _make_read_only(sandbox: Sandbox, folder: Path) -> None:
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o555)
    if sys.platform == "linux" and os.geteuid() == 0:
        # Root ignores permissions until it gives up its capabilities. Another user's id would do that too, but
        # that user may be unable to read Python's own files.
        this_thread, none = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
        ctypes.CDLL(None).capset(this_thread, none)
        sandbox.stand_in("an ordinary user: the child runs as root, and gives up the right to ignore permissions")
    try:
        tempfile.mkdtemp(dir=folder)
    except PermissionError:
        return
    raise UnavailableError("a read-only folder can still be written to here; run it as an ordinary user")
