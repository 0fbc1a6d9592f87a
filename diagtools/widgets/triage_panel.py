"""The triage panel: the report, the verdict, the proof, and what to share."""

from __future__ import annotations

import dataclasses
from typing import Any

import ipywidgets

from diagtools.analysis.matching.catalogue import all_failures
from diagtools.output.export.static_page import whole_triage
from diagtools.output.views import triage_page
from diagtools.output.views.blocks import Block, Folded, Paragraph
from diagtools.output.views.first_screen import opening
from diagtools.output.views.stored_text import stored_but_not_shown
from diagtools.output.views.triage_details import details
from diagtools.tasks.conclusion.conclusion import ActionKind
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.errors import InputError
from diagtools.widgets.background_command import Job
from diagtools.widgets.base_panel import BasePanel
from diagtools.widgets.controls import View, part, show_if
from diagtools.widgets.facts_form import FactsForm
from diagtools.widgets.proof_steps import ProofSteps
from diagtools.widgets.report_box import ReportBox, has_only_grown
from diagtools.widgets.saved_copy import Saved
from diagtools.widgets.share_step import ShareStep
from diagtools.widgets.triage_state import Triage, example_triage, saved_triage, triage_of

_EXAMPLE = "mnnvl-null-multicast"
_BY_BUTTON: dict[ActionKind, str] = {
    "search": "Press Search to look for a fix.",
    "investigate": "Press Replay to run the launch.",
    "give-model": "To replay it, put a folder with the model's `config.json` into the box “Model folder”.",
}
_UNREAD = "The box has changed. Press Diagnose; any other button does that first."


class Panel(BasePanel):
    """Takes a report, and holds its `triage`. That is None after a report was refused or cleared."""

    name = "triage"

    def __init__(self) -> None:
        super().__init__()
        self.triage: Triage | None = None
        self._previous: Triage | None = None
        self._box_has_another = False  # not an edit of the report under triage
        self._form_is_for_the_next = False  # facts that are typed before there is a report stay for it
        self.reading = step = self.step()
        prompt = "Paste the issue here: its collect_env output, command and log, or its URL."
        self.report = ReportBox(prompt, step.guarded(self._box_changed), rows=4)
        self.facts = FactsForm(step.guarded(self.current))
        # Not None, which ipywidgets shows as an empty menu.
        choices = [("Or an example…", ""), *((failure.id, failure.id) for failure in all_failures())]
        self.example = ipywidgets.Dropdown(options=choices, layout={"width": "13em"})
        self.example.observe(step.guarded(self._take_example), "value")
        self.diagnose = step.button("Diagnose", "stethoscope", self._diagnose, main=True)
        self.clear = step.button("Clear", "times", lambda: self._switch_to(None))
        self.back = step.button("Back", "undo", lambda: self._switch_to(self._previous))
        self.proof, self.share = ProofSteps(self), ShareStep(self, self.link)
        self._name, self._verdict, self._details = View(), View(), View()

    def current(self) -> Triage:
        """Return the triage of what is in the box and the form, even if Diagnose was not pressed."""
        if self.report.is_unread or (self.triage is None and not self.report.is_empty):
            self._read()
        if self.triage is None:
            raise InputError("paste a report, upload one, or type its path")
        if self.facts.typed != self.triage.typed:
            self._amend(self.triage.with_facts(self.facts.typed))
        self.reading.status.say(self.triage.redactor.summary())
        return self.triage

    def update(self, job: Job, **results: Any) -> None:
        """Add what a job has found to the triage. A job is cancelled when its report goes."""
        with self.changing(job):
            assert self.triage
            self.triage = dataclasses.replace(self.triage, **results)

    def _layout(self) -> list[Any]:
        box = self.report
        taking = self.reading.widget(self.diagnose, box.upload, box.path, self.example, self.clear, self.back)
        self._about_a_report = [
            part(*self.proof.widgets(), title="Proof"),
            part(*self.share.widgets(), title="Share"),
            part(self._details.widget),
        ]
        verdict = part(self._name.widget, self._verdict.widget)
        return [box.widget(taking, self.facts.widget), verdict, *self._about_a_report]

    def _take_up(self, saved: Saved | None) -> None:
        if saved is None:
            self.triage = example_triage(_EXAMPLE)
        elif saved.document:
            self.triage = saved_triage(saved)
        self._form_is_for_the_next = self.triage is None

    def _show(self) -> tuple[list[Block], Saved]:
        triage = self.triage
        show_if(triage is not None, self.clear, *self._about_a_report)
        show_if(self._previous is not None, self.back)
        self.back.tooltip = f"To the report before: {self._previous.private_name}" if self._previous else ""
        self._name.show(_named, triage and triage.private_name)
        self.proof.show(triage)
        self.share.show(triage)
        if triage is None:
            self._verdict.show(list)
            self._details.show(list)
            return _named(None), Saved({})
        diagnosis, leads, replay = triage.diagnosis, triage.leads, triage.replay
        self._verdict.show(_verdict, diagnosis, leads, replay)
        self._details.show(details, diagnosis)
        leads = leads.to_share() if leads else None
        unshown = stored_but_not_shown((diagnosis.report, leads, replay), whole_triage(diagnosis, (), leads, replay))
        reply = Folded("The reply", self.share.preview.blocks)
        blocks = [*_named(triage.name), *self._verdict.blocks, *self.proof.blocks(), reply, *self._details.blocks]
        return [*blocks, *unshown], triage.saved()

    def _box_changed(self) -> None:
        box = self.report
        is_called_off = box.is_empty and self._box_has_another
        for known in filter(None, (self.triage, self._previous)):
            if (box.is_undone and known.taken.in_the_box == box.text.value) or (is_called_off and known is self.triage):
                self._go_on_with(known)
                return
        if box.is_another:
            self._expect_another()
        if box.is_whole:
            self.current()
        else:
            self.reading.status.say(_UNREAD if box.is_unread else "")

    def _expect_another(self) -> None:
        """Facts that were set for one report say nothing of the next."""
        if not self._form_is_for_the_next:
            self.facts.fill({})
        self._box_has_another, self._form_is_for_the_next = True, False

    def _diagnose(self) -> None:
        if self.report.path.value.strip():  # the log may have grown
            self._read()
        self.current()

    def _read(self) -> None:
        self.reading.status.say("Reading…")
        # If its last edit was refused, the report is the previous one.
        edited = None if self._box_has_another else self.triage or self._previous
        try:
            taken = self.report.take()
            if edited and self.report.names_a_file and not has_only_grown(edited.taken, taken):
                self._expect_another()
                edited = None
            read = triage_of(taken, self.facts.typed)
        except Exception:
            self._replace(None)  # or the last verdict would be taken for this report's
            raise
        if edited and self.triage:
            self._amend(edited.amended_to(read))
        else:
            self._replace(edited.amended_to(read) if edited else read)
        self._box_has_another = False

    def _amend(self, later: Triage) -> None:
        assert self.triage
        if later.basis != self.triage.basis:
            self.proof.follow_the_facts(self.triage, later)
        if later.whole != self.triage.whole:
            self.share.step.reset()
        with self.changing():
            self.triage = later

    def _replace(self, triage: Triage | None) -> None:
        self.proof.reset()
        self.share.step.reset()
        with self.changing():
            if self.triage or triage is self._previous:
                self._previous = self.triage
            self.triage = triage

    def _switch_to(self, triage: Triage | None) -> None:
        """Go to a report that does not come from the box."""
        self.report.clear()
        self._go_on_with(triage)

    def _go_on_with(self, triage: Triage | None) -> None:
        """Take up a report that has been read already, with its own facts."""
        self.report.is_unread = self._box_has_another = False
        self._form_is_for_the_next = triage is None
        self.facts.fill(triage.typed if triage else {})
        self.reading.status.say("")
        if triage is None or triage is not self.triage:
            self._replace(triage)

    def _take_example(self) -> None:
        if self.example.value:
            self._switch_to(example_triage(self.example.value))
            self.example.index = 0


def _named(name: str | None) -> list[Block]:
    return [Paragraph(f"{name}.", "Report:")] if name else [Paragraph("There is no report.")]


def _verdict(diagnosis: Diagnosis, leads: Leads | None, replay: Replay | None) -> list[Block]:
    return [*opening(diagnosis, leads, replay, _BY_BUTTON), *triage_page.asides(diagnosis)]
