"""Triage vLLM, SGLang and FlashInfer bug reports. The public API is `__all__`; every other name may change."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from diagtools._version import __version__
from diagtools.util.errors import InputError

if TYPE_CHECKING:
    from diagtools.output.views.replay.second_opinion import run_again
    from diagtools.output.views.reproduce.reproduction_page import show_reproductions
    from diagtools.output.views.reproduce.walk_through import explain
    from diagtools.tasks.backlog.backlog import Backlog
    from diagtools.tasks.backlog.triage_backlog import triage_backlog
    from diagtools.tasks.bench.run_timings import run_timings
    from diagtools.tasks.bench.timing import Timing
    from diagtools.tasks.investigate.investigation import Investigation
    from diagtools.tasks.investigate.investigator import investigate
    from diagtools.tasks.leads.lead_search import find_leads
    from diagtools.tasks.leads.leads import Leads
    from diagtools.tasks.machine.check import Check, check_launch
    from diagtools.tasks.machine.cluster import Cluster, snapshot_cluster
    from diagtools.tasks.machine.compare import compare
    from diagtools.tasks.machine.comparison import Comparison
    from diagtools.tasks.machine.snapshot import Snapshot, take_snapshot
    from diagtools.tasks.replay.replay import Replay
    from diagtools.tasks.replay.run_replay import replay_launch
    from diagtools.tasks.reproduce.reproduction import Reproduction
    from diagtools.tasks.reproduce.run_scenarios import run_reproducers
    from diagtools.tasks.result import load
    from diagtools.tasks.triage.diagnose import diagnose
    from diagtools.tasks.triage.diagnosis import Diagnosis
    from diagtools.widgets import panel

__all__ = [
    "Backlog",
    "Check",
    "Cluster",
    "Comparison",
    "Diagnosis",
    "InputError",
    "Investigation",
    "Leads",
    "Replay",
    "Reproduction",
    "Snapshot",
    "Timing",
    "__version__",
    "check_launch",
    "compare",
    "diagnose",
    "explain",
    "find_leads",
    "investigate",
    "load",
    "panel",
    "replay_launch",
    "run_again",
    "run_reproducers",
    "run_timings",
    "show_reproductions",
    "snapshot_cluster",
    "take_snapshot",
    "triage_backlog",
]

# Imported on first use: reproducer children import this package on interpreters that have only torch.
_HOMES = {
    "Backlog": "tasks.backlog.backlog",
    "triage_backlog": "tasks.backlog.triage_backlog",
    "Diagnosis": "tasks.triage.diagnosis",
    "diagnose": "tasks.triage.diagnose",
    "Investigation": "tasks.investigate.investigation",
    "investigate": "tasks.investigate.investigator",
    "load": "tasks.result",
    "compare": "tasks.machine.compare",
    "find_leads": "tasks.leads.lead_search",
    "Leads": "tasks.leads.leads",
    "Comparison": "tasks.machine.comparison",
    "Snapshot": "tasks.machine.snapshot",
    "take_snapshot": "tasks.machine.snapshot",
    "Cluster": "tasks.machine.cluster",
    "snapshot_cluster": "tasks.machine.cluster",
    "Timing": "tasks.bench.timing",
    "run_timings": "tasks.bench.run_timings",
    "explain": "output.views.reproduce.walk_through",
    "run_again": "output.views.replay.second_opinion",
    "show_reproductions": "output.views.reproduce.reproduction_page",
    "panel": "widgets",
    "Check": "tasks.machine.check",
    "check_launch": "tasks.machine.check",
    "Replay": "tasks.replay.replay",
    "replay_launch": "tasks.replay.run_replay",
    "Reproduction": "tasks.reproduce.reproduction",
    "run_reproducers": "tasks.reproduce.run_scenarios",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
