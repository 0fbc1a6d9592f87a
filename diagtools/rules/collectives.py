"""vLLM's use of FlashInfer's fused all-reduce and all-to-all, which several failures share."""

from __future__ import annotations

import re
from typing import Literal

from packaging.version import Version

from diagtools.analysis.conditions.questions import error_matching
from diagtools.analysis.decisions.allreduce import is_always_fused as is_always_fused
from diagtools.analysis.matching.failure import Condition
from diagtools.analysis.settings.renamed import ALL2ALL_BACKEND, ALLREDUCE_BACKEND, FUSE_ALLREDUCE
from diagtools.engines.versions import Affected, parse_version
from diagtools.facts.fact import Fact
from diagtools.facts.logged_error import Error
from diagtools.facts.report import Report
from diagtools.util.memo import once_each

ALLREDUCE_INPUTS = (
    *("gpus", "multicast", "topology", "visible_gpus"),
    *("tensor_parallel_size", "nnodes", "enforce_eager", "optimization_level"),
    *ALLREDUCE_BACKEND.names,
    *FUSE_ALLREDUCE.names,
)
ALL2ALL_INPUTS = (
    *ALL2ALL_BACKEND.names,
    *("data_parallel_size", "model", "quantization", "VLLM_USE_FLASHINFER_MOE_FP4", "VLLM_FLASHINFER_MOE_BACKEND"),
)
_PREPARE_WORKSPACE = r"'FlashInfer\w*Manager' object has no attribute 'prepare_workspace'"
# graph: the fused op, from a compiled graph. layer: the fused op, called by a model's own layer.
# communicator: the all-reduce without a norm.
Caller = Literal["graph", "layer", "communicator"]
FORCES_ONE_SHOT = Affected("vllm", first="0.17.0", fixed="0.25.0")
_OBEYS_ONE_SHOT = Version("0.6.13")


def fusion_off(report: Report) -> str:
    """Return the flag that turns all-reduce fusion off, as the reporter's release spells it."""
    flag = FUSE_ALLREDUCE.write("false", report, like="0.26.0")
    if any(name.startswith("compilation_config.") for name in report.launch_settings):
        return f"{flag}, merged into the configuration that you already pass"
    return flag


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


@once_each
def prepare_workspace_error(report: Report) -> Error | None:
    """Return the error that FlashInfer's all-to-all manager has no `prepare_workspace`, if the report shows it."""
    return error_matching(report, _PREPARE_WORKSPACE)


@once_each
def flashinfer_all2all_conditions(report: Report) -> tuple[Condition, ...]:
    """Return the conditions under which tokens go through FlashInfer's two-sided all-to-all."""
    backend, error = ALL2ALL_BACKEND.read(report), prepare_workspace_error(report)
    if error and backend.value != "flashinfer_all2allv":
        backend = Fact("flashinfer_all2allv", error.place, "inferred", "only this backend makes that manager")
    elif backend.place is None and report.settings_are_whole:
        backend = Fact("not set", origin="default")
    return (
        Condition.on(
            "The all2all backend is `flashinfer_all2allv`", backend, lambda name: name == "flashinfer_all2allv"
        ),
        Condition.over("Data parallel size is over 1", report.parallel_size("data"), 1),
    )


@once_each
def nvfp4_cutlass_conditions(report: Report) -> tuple[Condition, ...]:
    """Return the conditions under which the experts run on FlashInfer's CUTLASS FP4 kernel.

    That kernel is the only caller of the two-sided all-to-all.
    """
    model, kernel = report.setting("model"), report.setting("VLLM_USE_FLASHINFER_MOE_FP4")
    quantization = report.setting("quantization")
    if "fp4" in (quantization.value or "").lower():
        model = quantization
    elif model.value:
        model = Fact(model.value.rstrip("/").rpartition("/")[2], model.place, "inferred", "from the model's name")
    flavour = report.setting("VLLM_FLASHINFER_MOE_BACKEND")
    if flavour.value is None:
        flavour = Fact("throughput", origin="default", note="in vLLM 0.11.0")
    return (
        Condition.on("The model is NVFP4", model, lambda name: bool(re.search("(?<!mx)fp4", name.lower())) or None),
        Condition.switched_on("`VLLM_USE_FLASHINFER_MOE_FP4` is on", kernel),
        Condition.on("`VLLM_FLASHINFER_MOE_BACKEND` is `throughput`", flavour, lambda name: name == "throughput"),
    )
