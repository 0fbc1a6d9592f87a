"""The triage panel: a report, its conclusion, and tabs for the findings, the bench and the reply."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ipywidgets

from diagtools.ingest.read.source import Source
from diagtools.output.views.leads import leads_page
from diagtools.output.views.number_links import pages_of
from diagtools.output.views.render.blocks import Block, Folded, Paragraph
from diagtools.output.views.stored_text import stored_but_not_shown
from diagtools.output.views.triage import conclusion_text, triage_findings
from diagtools.output.views.triage.report_text import numbered
from diagtools.output.views.triage.triage_details import details
from diagtools.tasks.conclusion.conclusion import Conclusion
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.errors import InputError
from diagtools.util.text import code
from diagtools.widgets.background_command import Job
from diagtools.widgets.base_panel import BasePanel
from diagtools.widgets.bench_step import BenchStep
from diagtools.widgets.controls import Status, View, show_if, text_block, text_box, tick_box
from diagtools.widgets.queue_step import QueueStep
from diagtools.widgets.record_list import all_results
from diagtools.widgets.records import Record
from diagtools.widgets.reply_step import ReplyStep
from diagtools.widgets.report_box import Taken
from diagtools.widgets.report_folder import ROOT, ReportFolders
from diagtools.widgets.report_intake import ReportIntake
from diagtools.widgets.saved_copy import Saved
from diagtools.widgets.timeline import Timeline
from diagtools.widgets.triage_state import EXAMPLE, Triage, example_triage, saved_triage

_FIRST_EXAMPLE = "mnnvl-null-multicast"
_VIEWS = ("conclusion", "verdict", "proof", "owners", "text", "details", "results")
TABS = ("Findings", "Bench", "Reply", "Details", "Facts and settings", "All results", "Queue")


class Panel(BasePanel):
    """Holds the `triage` of one report. That is None after a report was refused or cleared."""

    name = "triage"

    def __init__(self) -> None:
        super().__init__()
        self.triage: Triage | None = None
        self.previous: Triage | None = None
        self.folders = ReportFolders()
        self._settings: dict[str, Any] = {}
        self.intake = ReportIntake(self, self.step())
        self.timeline = Timeline(self)
        self.reply = ReplyStep(self, lambda: self._open_the_tab("Reply"))
        self.bench = BenchStep(self, lambda text, ending: self.reply.copy_text(text, ending, self.bench.step))
        self.queue = QueueStep(self.step(), self._take_from_the_queue, lambda path: self._remember("queue", path))
        self.model_dir = text_box("Model folder", "with its config.json, if the hub lacks the model", "36em")
        self.clone = text_box("Git clone", "of this engine, in place of fetching from GitHub", "36em")
        self.keeps_text = tick_box(f"Keep each report's own text in its folder, under {ROOT}/")
        self.tabs = ipywidgets.Tab()
        self._not_kept = Status()
        self._views = {name: View() for name in _VIEWS}

    def current(self) -> Triage:
        """Return the triage of what is in the box and the form, or raise InputError."""
        return self.intake.current()

    def options(self, triage: Triage) -> Options:
        """Return the folders that the triager has named for the runs of a report."""
        clone = self._settings.get(_clone_key(triage))
        return Options(model_dir=triage.model_dir or None, git=[clone] if clone else [])

    def add(self, job: Job, record: Record) -> None:
        """Add what a job has found to the triage. A job is cancelled when its report goes."""
        with self.changing(job):
            assert self.triage
            self.triage = self.triage.with_record(record)

    def amend(self, later: Triage) -> None:
        """Take the same report with another text or other facts. What runs goes on, with the facts that it had."""
        assert self.triage
        if later.whole != self.triage.whole:
            self.reply.step.reset()
        self.edit(later)

    def edit(self, later: Triage, *, is_typing: bool = False) -> None:
        """Take the same report with a change. While the triager types, only its folder follows."""
        if is_typing:
            self.triage = later
            self._keep()
            return
        with self.changing():
            self.triage = later

    def replace(self, triage: Triage | None) -> None:
        """Take another report, or none."""
        self.timeline.step.reset()
        self.bench.reset()
        self.reply.step.reset()
        with self.changing():
            earlier = self.triage
            if earlier or triage is self.previous:
                self.previous = earlier
            self.triage = triage
            if earlier is None:  # folders that were typed with no report are for this one
                self._take_the_typed_folders()
            elif triage is None:
                self.model_dir.value = self.clone.value = ""

    def stem(self) -> Path:
        """Return the start of the path of each file that is written for the report."""
        self._write_the_folder()
        assert self.triage and self.triage.folder
        return self.folders.root / self.triage.folder.name / self.triage.folder.name

    def _layout(self) -> list[Any]:
        views = {name: view.widget for name, view in self._views.items()}
        beside = ipywidgets.HBox([views["verdict"], self.timeline.widget()]).add_class("diagtools-columns")
        findings = ipywidgets.VBox([beside, views["proof"], views["owners"]])
        hint = text_block("<p>A fact that you set here beats the report's. Empty its box to unset it.</p>")
        settings = [hint, self.intake.facts.widget, self.model_dir, self.clone, self.keeps_text, self.timeline.on_gpu]
        self._of_a_report = [findings, self.bench.widget(), self.reply.widget()]
        about = ipywidgets.VBox([views["text"], views["details"]])
        rest = [about, ipywidgets.VBox(settings), views["results"], self.queue.widget()]
        self.tabs.children = [*(ipywidgets.VBox([tab]) for tab in self._of_a_report), *rest]
        self.tabs.selected_index = 0
        buttons = self.timeline.step.widget(self.timeline.investigate, self.reply.copy)
        in_view = ipywidgets.VBox([views["conclusion"], buttons, self._not_kept.widget]).add_class("diagtools-bar")
        return [self.intake.widget(), in_view, self.tabs]

    def _take_up(self, saved: Saved | None) -> None:
        guarded = self.intake.step.guarded
        guarded(self._take_the_settings)()
        self.model_dir.observe(guarded(self._model_dir_changed), "value")
        self.clone.observe(guarded(self._clone_changed), "value")
        self.keeps_text.observe(guarded(self._keeps_text_changed), "value")
        self.tabs.observe(guarded(self._show_the_open_tab), "selected_index")
        if saved is None:
            self.intake.switch_to(example_triage(_FIRST_EXAMPLE))
        elif not saved.document:
            self.intake.switch_to(None)
        else:
            self._go_on_from(saved)

    def _go_on_from(self, saved: Saved) -> None:
        """The report's folder has its text and what was typed. The notebook may have come without that folder."""
        triage, problem = saved_triage(saved), None
        name = self.folders.with_the_id(saved.state["folder"]) if saved.state.get("folder") else None
        try:
            triage = self.folders.open(name).with_records_of(triage) if name else triage
        except InputError as error:
            problem = error
        self.intake.switch_to(triage)
        if problem:
            self.intake.step.status.show_error(problem)

    def _take_the_settings(self) -> None:
        self._settings = self.folders.settings
        self.keeps_text.value = bool(self._settings.get("keeps_text", True))
        self.queue.path.value = str(self._settings.get("queue", ""))

    def _remember(self, name: str, value: object) -> None:
        if self._settings.get(name, "") != value:
            self._settings[name] = value
            self.folders.remember(**{name: value})

    def _model_dir_changed(self) -> None:
        if self.triage and self.triage.model_dir != self.model_dir.value.strip():
            self.edit(dataclasses.replace(self.triage, model_dir=self.model_dir.value.strip()))

    def _clone_changed(self) -> None:
        if self.triage:
            self._remember(_clone_key(self.triage), self.clone.value.strip())

    def _take_the_typed_folders(self) -> None:
        if self.triage and self.model_dir.value.strip():
            self.triage = dataclasses.replace(self.triage, model_dir=self.model_dir.value.strip())
        if self.clone.value.strip():
            self.intake.step.guarded(self._clone_changed)()  # settings that cannot be written stop nothing

    def _keeps_text_changed(self) -> None:
        self._remember("keeps_text", self.keeps_text.value)
        self._keep()

    def _show(self) -> tuple[list[Block], Saved]:
        triage, views = self.triage, self._views
        if triage is None:
            return self._show_no_report()
        diagnosis, leads, replay, records = triage.diagnosis, triage.leads, triage.replay, triage.records
        results = [result for record in records for result in (record.leads, record.replay)]
        self.pages = pages = pages_of(triage.whole.opening, *results)
        # What the triager waits for comes first, since each view is sent as soon as it is made.
        views["conclusion"].show(_conclusion, triage.conclusion, triage.private_name, triage.set_by_hand, pages=pages)
        self.timeline.show(triage, pages)
        views["verdict"].show(triage_findings.verdict, diagnosis, leads, replay, pages=pages)
        self.reply.show(triage)
        self._show_the_open_tab()
        self._keep()
        self._show_the_controls()
        views["proof"].show(triage_findings.proof, diagnosis, triage.results, leads, replay, pages=pages)
        views["owners"].show(leads_page.owners, leads)  # no saved copy has them
        views["details"].show(_details, diagnosis)
        views["results"].show(all_results, records, triage.basis, pages=pages)

        blocks = [*_conclusion(triage.conclusion, triage.name, triage.set_by_hand), *views["verdict"].blocks]
        blocks += [*self.timeline.blocks(), *views["proof"].blocks, *self.bench.blocks(), *self.reply.blocks(triage)]
        blocks += views["details"].blocks
        if records:
            blocks.append(Folded("All results", views["results"].blocks))
        stored = (diagnosis.report, [_results_of(record.to_share) for record in records])
        assert self.triage  # it has its folder by now
        return [*blocks, *stored_but_not_shown(stored, blocks)], self.triage.saved()

    def _show_no_report(self) -> tuple[list[Block], Saved]:
        blocks: list[Block] = [Paragraph("There is no report.")]
        for name, view in self._views.items():
            view.show(list, blocks if name == "conclusion" else ())
        self.timeline.show(None, None)
        self.reply.show(None)
        self._show_the_open_tab()
        self._show_the_controls()
        return blocks, Saved({})

    def _show_the_controls(self) -> None:
        triage = self.triage
        self.intake.show()
        show_if(triage is not None, *self._of_a_report)
        counts = {"All results": len(triage.records), "Facts and settings": len(triage.typed)} if triage else {}
        self.tabs.titles = [f"{title} ({counts[title]})" if counts.get(title) else title for title in TABS]
        if triage:
            self.model_dir.value = triage.model_dir
            self.clone.value = self._settings.get(_clone_key(triage), "")

    def _show_the_open_tab(self) -> None:
        """What needs all of a long report is made only when it is in view."""
        triage = self.triage
        tab = TABS[self.tabs.selected_index or 0]
        self.bench.show(triage, self.pages, is_in_view=tab == "Bench")
        has_its_text = triage and tab == "Details" and not triage.is_restored
        self._views["text"].show(_own_text, triage.whole.sources if triage and has_its_text else ())

    def _open_the_tab(self, title: str) -> None:
        self.tabs.selected_index = TABS.index(title)

    def _take_from_the_queue(self, taken: Taken) -> None:
        self.intake.take(taken)
        self._open_the_tab("Findings")

    def _keep(self) -> None:
        """An example gets a folder only once there is work to keep. A folder that cannot be written stops nothing."""
        triage, problem = self.triage, ""
        if triage and (triage.records or triage.draft or triage.folder or not _has_no_text_to_keep(triage)):
            try:
                self._write_the_folder()
            except InputError as error:
                problem = f"Only this notebook keeps the results: {code(error)}"
        self._not_kept.say(problem, bad=True)

    def _write_the_folder(self) -> None:
        assert self.triage
        if self.triage.folder is None:
            self.triage = dataclasses.replace(self.triage, folder=self.folders.new_for(self.triage))
        self.folders.keep(self.triage, with_its_text=self.keeps_text.value)


def _conclusion(conclusion: Conclusion, name: str, set_by_hand: str) -> list[Block]:
    named = f"{name}. Set by hand: {set_by_hand}." if set_by_hand else f"{name}."
    return [conclusion_text.banner(conclusion), Paragraph(named, "Report:")]


def _details(diagnosis: Diagnosis) -> list[Block]:
    return details(diagnosis, with_the_stall=False)  # the findings have it


def _own_text(sources: Sequence[Source]) -> list[Block]:
    """It is not redacted, so no saved copy has it."""
    return [Folded(f"The text of {code(source.name, 80)}", [numbered(source)]) for source in sources]


def _results_of(record: Record) -> Sequence[object]:
    return record.leads, record.replay, [step.why_not for step in record.ran_on.steps]


def _clone_key(triage: Triage) -> str:
    return f"clone of {triage.whole.report.engine}"


def _has_no_text_to_keep(triage: Triage) -> bool:
    """It is an example, or the bare facts that a notebook has saved."""
    return triage.taken.is_paste and (triage.is_restored or triage.taken.sources[0].name == EXAMPLE)
