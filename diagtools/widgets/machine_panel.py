"""This machine: its snapshot, a check before launch, and a comparison with a report."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import ipywidgets

from diagtools.analysis.matching.catalogue import example_of
from diagtools.ingest.collect.identity import redactor_for_this_machine
from diagtools.output.views import result_views
from diagtools.output.views.render.blocks import Block, Folded, Heading, Paragraph
from diagtools.tasks.machine.check import Check
from diagtools.tasks.machine.comparison import compare_reports
from diagtools.tasks.machine.snapshot import Snapshot, take_snapshot
from diagtools.tasks.result import Result, load
from diagtools.tasks.triage.diagnose import diagnose
from diagtools.util.text import code, listing
from diagtools.widgets.background_command import Job
from diagtools.widgets.base_panel import BasePanel
from diagtools.widgets.controls import enter_presses, flag, row, text_box
from diagtools.widgets.report_box import ReportBox, now
from diagtools.widgets.saved_copy import Saved
from diagtools.widgets.triage_state import triage_of

_TITLES = {"snapshot": "Snapshot", "check": "Check before launch", "comparison": "Compare with a report"}
_OF_THAT_TIME = "It is of the machine and the kernel on which the notebook ran then, which may not be these."


class Named(NamedTuple):
    """A result, with a redacted sentence that says what it is of and when it was made."""

    name: str
    result: Result
    is_restored: bool = False  # from the saved copy, and not made by this kernel
    is_outdated: bool = False  # something else was asked since, and has no result yet


class Panel(BasePanel):
    """Holds the last of each of its three `results`, by their kind."""

    name = "machine"

    def __init__(self) -> None:
        super().__init__()
        self.results: dict[str, Named] = {}
        self._is_full = False  # a quick snapshot is not kept, since the next kernel may be on another machine
        self._has_checked = False
        self._full_snapshots: dict[str, Snapshot] = {}  # taken by this kernel, by their Python
        self.steps = {
            "snapshot": self.step("A full snapshot also imports torch and the engine."),
            "check": self.step("The command is read, and never run."),
            "comparison": self.step(),
        }
        self.python = text_box("Python", "this kernel's; or name the engine's environment", "40em")
        self.command = ipywidgets.Textarea(  # a box for one line would drop the line breaks of a paste
            description="Command",
            placeholder="vllm serve Qwen/Qwen3-32B -tp 2",
            rows=3,
            style={"description_width": "initial"},
            layout={"width": "auto"},
        )
        self.release = text_box("Release", "as installed, or vllm==0.26.0", "22em")
        self.gpus = text_box("GPUs", "this machine's, or 8 x H100", "19em")
        comparing = self.steps["comparison"]
        self.report = ReportBox("Paste their report or snapshot here.", comparing.guarded(self._box_changed), rows=4)
        self.snapshot = self.steps["snapshot"].button("Take a full snapshot", "camera", self._take_snapshot, main=True)
        self.check = self.steps["check"].button("Check", "check", self._check, main=True)
        self.compare = comparing.button("Compare", "exchange", self._compare, main=True)

    def _layout(self) -> list[Any]:
        box = self.report
        tabs = [
            self.steps["snapshot"].widget(self.snapshot),
            enter_presses(
                self.check, self.command, row(self.release, self.gpus), self.steps["check"].widget(self.check)
            ),
            box.widget(self.steps["comparison"].widget(self.compare, box.upload, box.path)),
        ]
        return [self.python, ipywidgets.Tab(tabs, titles=list(_TITLES.values()))]

    def _take_up(self, saved: Saved | None) -> None:
        for kind, kept in saved.state.get("results", {}).items() if saved else ():
            self.results[kind] = _restored(kept["name"], kept["result"], is_outdated=bool(kept.get("outdated")))
        if saved and saved.document and saved.document.get("kind") == "snapshot":
            name = saved.state.get("name", "A full snapshot that this notebook saved.")
            self.results["snapshot"] = _restored(name, saved.document)
            self._is_full = True
        else:
            name = f"A quick snapshot of the kernel's environment, taken {now()}."
            self.results["snapshot"] = Named(name, take_snapshot(quick=True))

    def _show(self) -> tuple[list[Block], Saved]:
        snapshot = self.results["snapshot"]
        blocks: list[Block] = [
            Paragraph("Below, “this machine” is the one on which the notebook ran when it was saved.")
        ]
        for kind, step in self.steps.items():
            if kind == "check" and not (kind in self.results or self._has_checked or _has_gpus(snapshot.result)):
                step.result.show(_example_check)
            else:
                step.result.show(_page, self.results.get(kind))
            if step.result.blocks:
                blocks += [Heading(_TITLES[kind]), *step.result.blocks]
        others = {kind: named for kind, named in self.results.items() if kind != "snapshot"}
        kept = {
            kind: {"name": named.name, "result": named.result.to_dict(), "outdated": named.is_outdated}
            for kind, named in others.items()
        }
        state = {"name": snapshot.name, "results": kept}
        return blocks, Saved(state, snapshot.result.to_dict() if self._is_full else None)

    def _environment(self) -> str:
        python = self.python.value.strip()
        return f"the environment of {code(python)}" if python else "the kernel's environment"

    def _set(self, job: Job, kind: str, name: str, result: Result) -> None:
        with self.changing(job):
            self.results[kind] = Named(redactor_for_this_machine().text(name), result)
            self._is_full = self._is_full or kind == "snapshot"

    def _set_aside(self, kind: str) -> None:
        """If the new one is refused or cancelled, the old result must be neither lost nor taken for it."""
        self.steps[kind].reset()
        with self.changing():
            self._has_checked |= kind == "check"
            if kind in self.results:
                self.results[kind] = self.results[kind]._replace(is_outdated=True)

    def _take_snapshot(self) -> None:
        def work(job: Job) -> str:
            snapshot = load(job.results("Collecting", ["collect", *flags])[0])
            self._full_snapshots["".join(flags)] = snapshot
            self._set(job, "snapshot", f"A full snapshot of {environment}, taken {now()}.", snapshot)
            return "The dump to paste into an issue is under “The whole dump”."

        flags, environment = flag("--python", self.python), self._environment()
        self.steps["snapshot"].start(work)

    def _check(self) -> None:
        def work(job: Job) -> str:
            check = load(job.results("Checking", ["check", *flags, *(["--", command] if command else [])])[0])
            self._set(job, "check", f"{name}, checked {now()}.", check)
            return ""

        command = self.command.value.strip()
        flags = [*flag("--python", self.python), *flag("--release", self.release), *flag("--set=gpu", self.gpus)]
        # The command is redacted whole before it is cut short.
        shown = code(redactor_for_this_machine().text(command).replace("\\\n", ""), 200) if command else "No command"
        described = [code(box.value) for box in (self.release, self.gpus) if box.value.strip()]
        name = f"{shown} for {listing(described)}" if described else f"{shown} in {self._environment()}"
        self._set_aside("check")
        self.steps["check"].start(work)

    def _box_changed(self) -> None:
        if self.report.is_whole:
            self._compare()
        elif self.report.is_unread:
            self.steps["comparison"].status.say("The box has changed. Press Compare.")

    def _compare(self) -> None:
        def work(job: Job) -> str:
            ours = full or load(job.results("Collecting", ["collect", "--quick", *flags])[0])
            comparison = compare_reports({"this machine": ours.report, "the report": theirs.whole.report})
            snapshot = f"{'A full' if full else 'A quick'} snapshot of {environment}"
            self._set(job, "comparison", f"{snapshot}, against the report: {theirs.name}.", comparison)
            return theirs.redactor.summary()

        flags, environment = flag("--python", self.python), self._environment()
        full = self._full_snapshots.get("".join(flags))
        self._set_aside("comparison")
        theirs = triage_of(self.report.take(), {})
        self.steps["comparison"].start(work)


def _has_gpus(snapshot: Result) -> bool:
    return isinstance(snapshot, Snapshot) and bool(snapshot.report.system.gpus)


def _restored(name: object, document: dict[str, Any], *, is_outdated: bool = False) -> Named:
    said = str(name).replace("this kernel's", "the kernel's")  # as earlier releases of diagtools wrote it
    return Named(said, load(document), is_restored=True, is_outdated=is_outdated)


def _page(named: Named | None) -> list[Block]:
    if named is None:
        return []
    caption = Paragraph(named.name)
    if named.is_restored:
        caption = Paragraph(f"{named.name} {_OF_THAT_TIME}", "Saved earlier.")
    blocks = [caption, *result_views.page(named.result)]
    if named.is_outdated:
        return [Folded("An earlier result, which does not answer what was asked last", blocks)]
    return blocks


def _example_check() -> list[Block]:
    """Return the check of a made-up machine, to show where the real one has no GPUs."""
    report = diagnose(example_of("mnnvl-null-multicast")).report
    before_launch = dataclasses.replace(report, errors=(), quotes=())
    note = Paragraph("This is not your machine. It is what a check says of one that we made up.", "An example.")
    return [note, *result_views.page(Check(before_launch))]
