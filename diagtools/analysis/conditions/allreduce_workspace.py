"""FlashInfer has one message for an MNNVL workspace that is too small. These questions tell its causes apart."""

from __future__ import annotations

from typing import Literal

from packaging.version import Version

from diagtools.analysis.conditions.questions import error_matching
from diagtools.engines.versions import Affected, parse_version
from diagtools.facts.logged_error import Error
from diagtools.facts.report import Report
from diagtools.util.memo import once_each

# graph: the fused op, from a compiled graph. layer: the fused op, called by a model's own layer.
# communicator: the all-reduce without a norm.
Caller = Literal["graph", "layer", "communicator"]

FORCES_ONE_SHOT = Affected("vllm", first="0.17.0", fixed="0.25.0")
_OBEYS_ONE_SHOT = Version("0.6.13")


@once_each
def mnnvl_too_small_error(report: Report) -> Error | None:
    """Return the error that a batch does not fit the MNNVL workspace, if the report shows it."""
    return error_matching(report, r"The buffer size in the given workspace is\s+insufficient")


def caller_of(error: Error) -> Caller | None:
    """Return which part of vLLM asked for the all-reduce, or None if the frames do not show it."""
    functions = {frame.function for frame in error.frames}
    files = {frame.file.rpartition("/")[2] for frame in error.frames}
    if "trtllm_mnnvl_allreduce" in functions or "flashinfer_all_reduce.py" in files:
        return "communicator"
    if files & {"fused_allreduce_gemma_rms_norm.py", "fused_allreduce_rms_norm.py"}:
        return "layer"
    if any(name.startswith(("call_trtllm_fused_allreduce", "trtllm_mnnvl_fused_allreduce")) for name in functions):
        return "graph"
    return None


def obeys_one_shot(flashinfer: str | None) -> bool | None:
    """Return whether this FlashInfer lets its caller choose MNNVL's strategy. Older ones ignore the request."""
    version = parse_version(flashinfer)
    return None if version is None else Version(version.base_version) >= _OBEYS_ONE_SHOT


def may_force_one_shot(report: Report) -> bool:
    """Return whether the report's versions leave it possible that vLLM forced the one-shot strategy on MNNVL."""
    # vLLM's pin is no guide here: no affected release pins a FlashInfer that obeys.
    if obeys_one_shot(report.system.package("flashinfer-python").value) is False:
        return False
    vllm = report.system.package("vllm").value
    return parse_version(vllm) is None or FORCES_ONE_SHOT.may_include(vllm)
