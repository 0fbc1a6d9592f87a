"""Questions that several rules ask of a report."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from diagtools.analysis.decisions.trace import Step
from diagtools.analysis.matching.failure import Condition
from diagtools.analysis.settings.renamed import ALL2ALL_BACKEND, ALLREDUCE_BACKEND, FUSE_ALLREDUCE
from diagtools.engines.release_tables import pinned_flashinfer
from diagtools.facts.fact import Fact
from diagtools.facts.logged_error import Error
from diagtools.facts.report import Report
from diagtools.util.memo import once_each

_PREPARE_WORKSPACE = r"'FlashInfer\w*Manager' object has no attribute 'prepare_workspace'"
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


def error_matching(report: Report, pattern: str) -> Error | None:
    """Return the root error if it matches the pattern, or else another matching error that was not handled."""
    for error in report.errors:
        # A sentence that was pasted right under a message is no part of it.
        lines = [line for line in error.text.splitlines()[:4] if not line.rstrip().endswith("?")]
        if error.role != "handled" and re.search(pattern, "\n".join(lines or [error.headline])):
            return error
    return None


@once_each
def version_fact(report: Report, package: str) -> Fact:
    """Return a package's version. If the report has none for FlashInfer, it is inferred from vLLM's pin."""
    fact, vllm = report.system.package(package), report.system.package("vllm")
    if not (fact.value or fact.gap) and package == "flashinfer-python" and (pin := pinned_flashinfer(vllm.value)):
        return Fact(pin, vllm.place, "inferred", "inferred from vLLM's pin")
    return fact


def needs_no_advice(error: Error | None, conditions: Sequence[Condition]) -> bool:
    """Return whether there is neither an error to explain nor a prediction to make."""
    return error is None and not all(condition.holds for condition in conditions)


def gpu_condition(report: Report, question: str, *majors: int) -> Condition:
    """Return the condition that the GPUs in use have one of these major compute capabilities."""
    gpus = report.gpus_in_use
    if not gpus:
        return Condition(question, False, "none", "reported") if report.system.gpus == () else Condition(question, None)
    answers = {gpu.capability[0] in majors if gpu.capability else None for gpu in gpus}
    holds = answers.pop() if len(answers) == 1 else None
    return Condition(question, holds, gpus[0].name, gpus[0].fact("compute_capability").origin, gpus[0].place)


def step_condition(step: Step | None, question: str, test: Callable[[str], bool]) -> Condition:
    """Return the condition that a step of a decision's trace passes the test, on every path that reaches it."""
    if step is None:
        return Condition(question, None, note="the trace does not get this far")
    answers = set(map(test, step.possible))
    basis = next((used for used in step.inputs if used.origin == step.origin), None)
    if len(answers) > 1:
        return Condition(question, None, note="it depends on facts that the report does not give")
    return Condition(question, answers.pop(), step.value, step.origin, basis.place if basis else None)


def fusion_off(report: Report) -> str:
    """Return the flag that turns all-reduce fusion off, as the reporter's release spells it."""
    flag = FUSE_ALLREDUCE.write("false", report, like="0.26.0")
    if any(name.startswith("compilation_config.") for name in report.launch_settings):
        return f"{flag}, merged into the configuration that you already pass"
    return flag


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
    size = report.parallel_size("data")
    return (
        Condition.on(
            "The all2all backend is `flashinfer_all2allv`", backend, lambda name: name == "flashinfer_all2allv"
        ),
        Condition.on("Data parallel size is over 1", size, lambda _: None if size.number is None else size.number > 1),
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
        Condition.on("`VLLM_USE_FLASHINFER_MOE_FP4` is on", kernel, lambda _: kernel.switch),
        Condition.on("`VLLM_FLASHINFER_MOE_BACKEND` is `throughput`", flavour, lambda name: name == "throughput"),
    )
