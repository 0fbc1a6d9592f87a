"""One machine's facts at one moment."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from diagtools._version import __version__
from diagtools.facts.machine_json import describe_run
from diagtools.facts.report import Report
from diagtools.facts.storage import load_document, load_report, store_report
from diagtools.ingest.collect.identity import redactor_for_this_machine
from diagtools.ingest.collect.probe_processes import Children
from diagtools.ingest.collect.start_probes import Probes, time_limit_of
from diagtools.ingest.collect.whole_machine import read_machine
from diagtools.tasks.result import Result
from diagtools.util.errors import InputError


@dataclass(frozen=True)
class _Stored:
    diagtools: str
    printed: dict[str, str]


@dataclass(frozen=True, repr=False)
class Snapshot(Result):
    """The facts of one machine, made by `take_snapshot` or `load`. `str()` gives the dump to paste into an issue."""

    report: Report
    printed: dict[str, str]  # texts that the dump shows as they are, such as lscpu's
    version: str = __version__

    @classmethod
    def from_dict(cls, document: Any) -> Snapshot:
        """Open a stored snapshot, which must describe a machine."""
        stored = load_document(_Stored, document, "snapshot")
        report = load_report(document)
        if not report.environments:
            raise InputError("the snapshot document is damaged: it describes no machine")
        return cls(report, stored.printed, stored.diagtools)

    def _contents(self) -> dict[str, Any]:
        report = self.report
        return {
            "diagtools": self.version,
            **describe_run(report),
            "printed": dict(self.printed),
            "facts": store_report(report),
        }

    def __repr__(self) -> str:
        gpus = self.report.system.gpus
        return "<Snapshot: GPUs unknown>" if gpus is None else f"<Snapshot: {len(gpus)} GPUs>"


def take_snapshot(
    *, quick: bool = False, python: str | None = None, time_limit: float | None = None, redact: bool = True
) -> Snapshot:
    """Take a snapshot of this machine and of the packages of `python`.

    A fact that cannot be read is marked as missing, with the reason.
    """
    return snapshot_here(quick, python, time_limit, redact=redact, tell=lambda message: None)


def snapshot_here(
    quick: bool, python: str | None, time_limit: float | None, *, redact: bool, tell: Callable[[str], None]
) -> Snapshot:
    """Take a snapshot, and `tell` what it is waiting for."""
    with Children(time_limit_of(time_limit, quick=quick)) as children:
        snapshot = Snapshot(*read_machine(Probes(children, quick=quick, python=python), children, tell))
    if not redact:
        return snapshot
    return dataclasses.replace(snapshot, report=redactor_for_this_machine().data(snapshot.report))
