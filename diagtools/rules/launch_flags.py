"""Flags and variables, as the reporter's engine and release spell them."""

from __future__ import annotations

from collections.abc import Mapping

from diagtools.analysis.conditions.graph_flags import by_engine as by_engine
from diagtools.analysis.conditions.graph_flags import changes_to_locate
from diagtools.analysis.conditions.graph_flags import graphs_are_off as graphs_are_off
from diagtools.analysis.conditions.graph_flags import graphs_off as graphs_off
from diagtools.analysis.conditions.graph_flags import smaller_graphs as smaller_graphs
from diagtools.analysis.conditions.graph_flags import without_autotuning as without_autotuning
from diagtools.analysis.settings.renamed import ALL2ALL_BACKEND as ALL2ALL_BACKEND
from diagtools.analysis.settings.renamed import ALLREDUCE_BACKEND as ALLREDUCE_BACKEND
from diagtools.analysis.settings.renamed import ATTENTION_BACKEND as ATTENTION_BACKEND
from diagtools.analysis.settings.renamed import MOE_BACKEND as MOE_BACKEND
from diagtools.analysis.settings.renamed import USE_TRTLLM_ATTENTION as USE_TRTLLM_ATTENTION
from diagtools.facts.fact import Fact
from diagtools.facts.report import Report


def speculation_in(settings: Mapping[str, Fact]) -> Fact | None:
    """Return a setting that turns speculative decoding on. A log prints `None` for those that are not set."""
    for name, fact in settings.items():
        if name.startswith("speculative_") and fact.value not in (None, "None"):
            return fact
    return None


def rerun_to_locate(report: Report) -> list[str]:
    """Return the advice to rerun so that the traceback ends at the faulting kernel; empty if that was done."""
    changes = changes_to_locate(report)
    return [f"Run it again with {changes}, so that the traceback ends at the kernel."] if changes else []


def whose_frame(report: Report) -> str:
    """Return a sentence that says whether the traceback's last frame shows the faulting kernel."""
    if report.setting("CUDA_LAUNCH_BLOCKING").switch and graphs_are_off(report):
        return "Launches were blocking and CUDA graphs were off, so the traceback should end at the faulting kernel."
    return "CUDA reports a fault at some later call, so the traceback's last frame may be unrelated."
