"""Turn a report's facts into the inputs that several choices share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from packaging.version import Version

from diagtools.analysis.decisions.trace import Input
from diagtools.analysis.settings.renamed import Setting
from diagtools.engines.decision_table import look_up
from diagtools.engines.release_tables import built_for, pinned_flashinfer
from diagtools.facts.fact import Fact
from diagtools.facts.report import Report
from diagtools.util.memo import once_each

ASK_COMMAND = "Ask for the whole launch command, with its environment variables."
ASK_DUMP = "Ask for the output of `diagtools collect`."
_CAPABILITIES = ((8, 0), (9, 0), (10, 0), (10, 3), (12, 0))


def known(label: str, fact: Fact, value: Any) -> Input:
    """Return an input that has one known value."""
    return Input(label, fact, (value,))


def given(
    label: str, fact: Fact, default: Any, others: tuple[Any, ...], convert: Callable[[Fact], Any] = lambda f: f.value
) -> Input:
    """Return the input for a setting, which has its default unless the report shows it.

    A setting that is shown without its value is unknown, so the default and the `others` are all tried.
    """
    if fact.origin == "default" or fact.value in ("None", "") or (fact.value is None and _is_unset(fact)):
        shown = "not set" if default is None else str(default).lower()
        return known(label, Fact(shown, origin="default"), default)
    value = None if fact.value is None else convert(fact)
    return Input(label, fact, (default, *others), ASK_COMMAND) if value is None else known(label, fact, value)


def _is_unset(fact: Fact) -> bool:
    return fact.place is None or fact.gap == "absent"


def switch(report: Report, name: str | Setting, default: bool | None = False) -> Input:
    """Return the input for a setting that is on or off."""
    label = name if isinstance(name, str) else name.names[0]
    fact = report.setting(name) if isinstance(name, str) else name.read(report)
    return given(label, fact, default, tuple(v for v in (True, False) if v != default), lambda fact: fact.switch)


def number(report: Report, name: str, default: int | None, others: tuple[int, ...]) -> Input:
    """Return the input for a setting that is a whole number."""
    return given(name, report.setting(name), default, others, _number_or_zero)


def _number_or_zero(fact: Fact) -> int | None:
    if fact.number:
        return fact.number
    return 0 if fact.value == "0" else None


@once_each
def parallel_size(report: Report, kind: Any, others: tuple[int, ...]) -> Input:
    """Return the input for a parallel size, such as the "tensor" or "data" one.

    Unlike most settings these are nearly always set, so a size that the report does not show is unknown.
    It is 1 if the report has a command without it, or shows one GPU and no cluster.
    """
    label, fact = f"{kind}_parallel_size", report.parallel_size(kind)
    if fact.number and fact.note != "at least, from the process names":
        return known(label, fact, fact.number)
    if fact.number:
        return Input(label, fact, tuple(size for size in others if size >= fact.number) or (fact.number,), ASK_COMMAND)
    if fact.place is None and report.shows_launch:
        return known(label, Fact("1", origin="default"), 1)
    on_cluster = report.setting("nnodes").number or report.setting("distributed_executor_backend").value == "ray"
    if len(report.gpus_in_use) == 1 and not on_cluster:
        return known(label, Fact("1", origin="inferred", note="only one GPU is visible"), 1)
    return Input(label, fact, (1, *others), ASK_COMMAND)


@once_each
def capability(report: Report) -> Input:
    """Return the input for the compute capability of the GPUs in use."""
    gpus = report.gpus_in_use
    levels = tuple(dict.fromkeys(gpu.capability for gpu in gpus))
    if len(levels) == 1 and levels[0]:
        stated = gpus[0].fact("compute_capability")
        by_name = Fact("{}.{}".format(*levels[0]), gpus[0].place, "inferred", "from the GPU's name")
        return known("compute capability", stated if stated.value else by_name, levels[0])
    reason = "the GPUs differ" if len(levels) > 1 else "the GPU's model is unknown"
    candidates = levels if levels and all(levels) else _CAPABILITIES
    return Input("compute capability", Fact(None, note=reason), candidates, ASK_DUMP)


@once_each
def flashinfer(report: Report, release: Version) -> Input:
    """Return the input for FlashInfer's version. Its value is None if FlashInfer is not installed."""
    fact = report.system.package("flashinfer-python")
    if fact.gap == "absent":
        return known("FlashInfer", Fact("not installed", report.environment.place, "measured"), None)
    if fact.value is None and (pin := pinned_flashinfer(str(release), or_nearest=True)):
        fact = Fact(pin, origin="inferred", note=f"vLLM {release} pins it")
    try:
        return known("FlashInfer", fact, Version(Version(fact.value or "").base_version))
    except ValueError:
        unknown = Fact(None, note="it is optional in this release, and the report does not list it")
        return Input("FlashInfer", unknown, (Version("0.3.1"), None), "Ask whether FlashInfer is installed.")


@once_each
def flashinfer_can_build(report: Report, release: Version) -> Input:
    """Return the input for whether `flashinfer-cubin` or nvcc is there, as vLLM's `has_flashinfer()` requires."""
    label, system = "nvcc or flashinfer-cubin", report.system
    if disabled := report.quoted("fallback-flashinfer-kernels-off"):
        return known(label, Fact("neither", disabled[0].place), False)
    cubin = system.package("flashinfer-cubin")
    has_cubin = report.setting("VLLM_HAS_FLASHINFER_CUBIN")
    looks_in_cuda_home = look_up("flashinfer is used", release, cubin=False, nvcc="CUDA_HOME") == "yes"
    nvcc = system.fact("flashinfer_nvcc") if looks_in_cuda_home else system.nvcc
    found = next((fact for fact in (cubin, nvcc, system.nvcc) if fact.value), None)
    if found is None and has_cubin.switch:
        found = has_cubin
    if found:
        return known(label, Fact("found", found.place, found.origin), True)
    if cubin.gap == "absent" and (nvcc.gap or nvcc.place):
        return known(label, Fact("neither", nvcc.place, "measured"), False)
    if built_for("vllm", str(release), "flashinfer_cubin"):
        return known(label, Fact("found", origin="inferred", note=f"vLLM {release} requires flashinfer-cubin"), True)
    if system.nvcc.gap or system.nvcc.place:
        # vLLM's dump never lists flashinfer-cubin.
        unknown = Fact(None, note="the dump found no nvcc on PATH, and does not list flashinfer-cubin")
        return Input(label, unknown, (True, False), "Ask whether `flashinfer-cubin` is installed.")
    return known(label, Fact("assumed", origin="default", note="the report does not say"), True)
