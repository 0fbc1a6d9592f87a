"""This machine: its snapshot, a check before launch, and a comparison with a report."""

from __future__ import annotations

import dataclasses

import ipywidgets

from diagtools.analysis.matching.catalogue import example_of
from diagtools.facts.redact import Redactor
from diagtools.output.views import result_views
from diagtools.output.views.blocks import Block, Folded, Heading, Paragraph
from diagtools.tasks.machine.check import Check
from diagtools.tasks.machine.comparison import compare_reports
from diagtools.tasks.machine.snapshot import Snapshot, take_snapshot
from diagtools.tasks.result import load
from diagtools.tasks.triage.diagnose import diagnose, diagnose_sources
from diagtools.widgets.background_command import Task
from diagtools.widgets.controls import PythonBox, ReportBox, Status, button, heading, row, show_controls
from diagtools.widgets.stage import Stage


def _example_check() -> list[Block]:
    """Return the check of a made-up machine, to show where the real one has no GPUs."""
    report = diagnose(example_of("mnnvl-null-multicast")).report
    before_launch = dataclasses.replace(report, errors=(), quotes=())
    note = Paragraph("This is not your machine. It is what a check says of one that we made up.")
    return [Heading("An example with GPUs"), note, *result_views.page(Check(before_launch))]


class Panel:
    """Controls to take a snapshot of this machine, check a launch on it, and compare it with a report."""

    def __init__(self) -> None:
        self._status = status = Status()
        self._task = Task(status)
        self.python = PythonBox()
        self.command = ipywidgets.Text(placeholder="vllm serve Qwen/Qwen3-32B -tp 2", layout={"width": "40em"})
        self.report = ReportBox("Paste their report or snapshot here.", status.guarded(self._compare), rows=4)
        self.snapshot = button("Take a full snapshot", "camera", status.guarded(self._take_snapshot), main=True)
        self.check = button("Check", "check", status.guarded(self._check))
        self.compare = button("Compare", "exchange", status.guarded(self._compare))
        self._task.starters = [self.snapshot, self.check, self.compare]

    def open(self) -> None:
        """Display the controls, with a quick snapshot below them."""
        show_controls(
            row(self.snapshot, self.python.text, self._task.widget),
            heading("Check before launch. The command is read, and never run."),
            row(self.command, self.check),
            heading("Compare with a report"),
            self.report.text,
            row(self.compare, self.report.upload),
            self._status.widget,
        )
        self._checked, self._compared, self._shown = Stage(9), Stage(1), Stage(9)
        self._snapshot = take_snapshot(quick=True)
        glance = [block for block in result_views.page(self._snapshot) if not isinstance(block, Folded)]
        example = [] if self._snapshot.report.system.gpus else _example_check()
        self._shown.show([Heading("A quick snapshot"), *glance, *example])

    def _take_snapshot(self) -> None:
        def show(snapshot: Snapshot) -> None:
            self._snapshot = snapshot
            self._shown.show([Heading("Snapshot"), *result_views.page(snapshot)], snapshot.to_dict())
            self._status.say("The dump to paste into an issue is under “The whole dump”.")

        self._task.run(["collect", *self.python.flags], lambda documents: show(load(documents[0])))

    def _check(self) -> None:
        def show(documents: list[dict[str, object]]) -> None:
            self._checked.show([Heading("Check before launch"), *result_views.page(load(documents[0]))])
            self._status.say("Checked.")

        command = ["--", self.command.value] if self.command.value.strip() else []
        self._task.run(["check", *self.python.flags, *command], show)

    def _compare(self) -> None:
        redactor = Redactor()
        theirs = diagnose_sources(self.report.sources(), redactor).report
        comparison = compare_reports({"this machine": self._snapshot.report, "the report": theirs})
        self._compared.show([Heading("Comparison"), *result_views.page(comparison)])
        self._status.say(f"Compared with the snapshot below. {redactor.summary()}")
