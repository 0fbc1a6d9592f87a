"""On what kind of accelerator the engine ran."""

from __future__ import annotations

import re
from collections.abc import Sequence

from diagtools.facts.launch import Launch
from diagtools.facts.logged_error import Error
from diagtools.facts.system import System, platform_of
from diagtools.ingest.parse.lines.report_lines import Lines
from diagtools.util.lazy_pattern import lazy_pattern

WORDS = ("detected platform ", "Platform plugin ", "device_config=")
_STATED = lazy_pattern(
    r"Automatically detected platform (?P<detected>\w+)"
    r"|Platform plugin (?P<plugin>\w+) is activated"
    r"|(?:device_config=|server_args=ServerArgs\(.{0,3000}? device=')"  # vLLM's options, and SGLang's
    r"(?P<device>npu|hpu|xpu|tpu|neuron)\b"
)
_NAMES = {"npu": "ascend", "gaudi": "hpu"}
_BY_PACKAGE = {
    **dict.fromkeys(("vllm_ascend", "torch_npu", "sgl_kernel_npu"), "ascend"),
    **dict.fromkeys(("vllm_gaudi", "habana_frameworks"), "hpu"),
    **dict.fromkeys(("tpu_inference", "torch_xla"), "tpu"),
    "intel_extension_for_pytorch": "xpu",
    "torch_musa": "musa",
    "aiter": "rocm",
}
_BY_MESSAGE = lazy_pattern(
    r"(?P<rocm>HIP (?:error|out of memory)|hipError|HIPBLAS_)"  # HIP out of memory.
    r"|(?P<ascend>NPU (?:error|out of memory|function error))"  # NPU function error: call failed
)
# What only that vendor's dumps, images, folders and settings have. A bare "ROCm" may occur in any sentence.
_MARKS = {
    "ascend": r"""
        \bNPU[ ]available:[ ]True | \bCANN(?:_HOME|\W{0,4}:)    # a dump
      | /Ascend/
      | \b(?:ASCEND|HCCL|PYTORCH_NPU)_[A-Z_]+=                  # HCCL_BUFFSIZE=200
      | --device[ =]npu\b | backend[ =]ascend                   # a flag
      | (?i:ascend[ ]?910)                                      # a card
      | \[(?:NPU|Ascend)\]                                      # a title's tag
    """,
    "rocm": r"""
        \bROCM[ ]available:[ ]True | \bROCM_HOME                # a dump
      | /opt/rocm\b
      | -rocm\d{3} | \brocm/[\w-]+:                             # rocm/vllm:latest
      | _USE_AITER=1
      | \b(?i:MI3\d\d[AX])\b                                    # a card
      | \bHSA_STATUS_ERROR
      | \[(?:ROCm|AMD)\]                                        # a title's tag
    """,
}
_MARK_WORDS = (
    *("NPU", "CANN", "scend", "ASCEND_", "HCCL_", "npu", "ROC", "rocm", "_USE_AITER", "MI3", "Mi3", "HSA_", "[AMD]"),
)
_CUDA_IN_MESSAGE = lazy_pattern(r"(?i:cuda (?:driver )?(?:error|failure))|\[CUDA\]|CUBLAS_|CUDNN_|cudaError")


def platform_in(system: System, errors: Sequence[Error], launches: Sequence[Launch], lines: Lines) -> str | None:
    """Return the kind of accelerator that the run used, such as "cuda" or "rocm", or None if it is unknown.

    What the log states comes first, then signs of another vendor in an error, then the dump, then any other line.

    >>> from diagtools.ingest.parse.lines.report_lines import Line
    >>> for text in ("Automatically detected platform tpu.", "export HCCL_BUFFSIZE=200", "We use an MI300X."):
    ...     print(platform_in(System(), [], [], Lines([Line("log", 1, text)])))
    tpu
    ascend
    rocm
    """
    stated = [found for line in lines.holding((*WORDS, "server_args=")) if (found := _STATED.search(line.text))]
    if stated:
        last = stated[-1]
        name = last["detected"] or last["plugin"] or last["device"]
        return _NAMES.get(name, name)
    for error in errors:
        if marked := _BY_MESSAGE.search(error.headline):
            return marked.lastgroup
        if package := next((frame.package for frame in error.frames if frame.package in _BY_PACKAGE), None):
            return _BY_PACKAGE[package]
    image = launches[0].image if launches else ""
    platform = platform_of(system) or next((name for name in ("rocm", "ascend") if name in image), None)
    if platform not in ("cpu", None):
        return platform
    if any(_CUDA_IN_MESSAGE.search(error.message) for error in errors):
        return "cuda"
    return _marked(lines) or platform


def _marked(lines: Lines) -> str | None:
    text = "\n".join(line.text[:1000] for line in lines.holding(_MARK_WORDS))
    marked = [name for name, marks in _MARKS.items() if text and re.search(marks, text, re.VERBOSE)]
    return marked[0] if len(marked) == 1 else None
