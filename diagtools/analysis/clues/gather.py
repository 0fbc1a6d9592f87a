"""Gather all the clues of one report, without the network."""

from __future__ import annotations

from typing import Any, NamedTuple

from diagtools.analysis.clues import crash, to_ask
from diagtools.analysis.clues.report_kind import kind_of
from diagtools.analysis.clues.suspects import Suspect, suspects_of
from diagtools.analysis.conditions.graph_flags import graphs_are_off
from diagtools.analysis.settings.changed import ChangedSetting, changed_settings
from diagtools.facts.report import Report


class Clues(NamedTuple):
    """What a report shows about its crash without any rule, and what to ask the reporter."""

    raised_by: str | None
    may_be_bystander: bool
    phase: str | None
    process: str | None
    signal: str | None
    changed_settings: list[ChangedSetting]
    ask: list[str]
    rerun: str | None
    ask_if: dict[str, str]
    suspects: list[Suspect]

    def to_dict(self) -> dict[str, Any]:
        """Return the clues as data that can be written as JSON."""
        return {
            **self._asdict(),
            "changed_settings": [setting._asdict() for setting in self.changed_settings],
            "suspects": [suspect._asdict() for suspect in self.suspects],
        }


def gather_clues(report: Report) -> Clues:
    """Return who raised the root error, when and in which process, the changed settings, and what to ask."""
    error = report.root_error
    phase = crash.phase_of(report)
    signal = crash.signal_of(report)
    # A replayed graph is one launch, so blocking launches alone do not locate a fault.
    is_located = report.setting("CUDA_LAUNCH_BLOCKING").switch and graphs_are_off(report)
    kind, changed = kind_of(report), changed_settings(report)
    suspects = [] if error else suspects_of(report, kind, changed)
    return Clues(
        raised_by=crash.raised_by(error) if error else None,
        may_be_bystander=bool(error and crash.is_reported_late(error) and not is_located),
        phase=phase,
        process=crash.process_of(error) if error else None,
        signal=signal,
        changed_settings=changed,
        ask=list(to_ask.missing_facts(report, phase, signal)),
        rerun=to_ask.best_rerun(report, phase, signal),
        ask_if={} if error else to_ask.by_topic(report, kind, suspects),
        suspects=suspects,
    )
