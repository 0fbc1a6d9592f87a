"""The top of the triage panel. It takes a report, and tells an edit of it from another."""

from __future__ import annotations

from typing import Any

import ipywidgets

from diagtools.analysis.matching.catalogue import all_failures
from diagtools.util.errors import InputError
from diagtools.widgets.controls import show_if
from diagtools.widgets.facts_form import FactsForm
from diagtools.widgets.holds_a_triage import HoldsATriage
from diagtools.widgets.report_box import ReportBox, Taken, has_only_grown
from diagtools.widgets.step import Step
from diagtools.widgets.triage_state import Triage, example_triage, triage_of

_UNREAD = "The box has changed. Press Read; any other button does that first."
_SECOND = "That looks like a second report, so it was taken alone."


class ReportIntake:
    """The report's box, the ways back to an earlier report, and the form for facts."""

    def __init__(self, panel: HoldsATriage, step: Step) -> None:
        self._panel, self.step = panel, step
        self._box_has_another = False  # not an edit of the report under triage
        self._form_is_for_the_next = False  # facts that are typed before there is a report stay for it
        prompt = "Paste the issue here: its collect_env output, command and log, or its URL."
        self.box = ReportBox(prompt, step.guarded(self._box_changed), rows=3)
        self.facts = FactsForm(step.guarded(self.current))
        # Not None, which ipywidgets shows as an empty menu.
        choices = [("An example…", ""), *((failure.id, failure.id) for failure in all_failures())]
        self.example = ipywidgets.Dropdown(options=choices, layout={"width": "9.5em"})
        self.example.observe(step.guarded(self._take_example), "value")
        self.recent = ipywidgets.Dropdown(options=[("A recent report…", "")], layout={"width": "11.5em"})
        self.recent.observe(step.guarded(self._take_recent), "value")
        self.read = step.button("Read", "refresh", self._read_again)
        self.clear = step.button("Clear", "times", lambda: self.switch_to(None))
        self.back = step.button("Back", "undo", lambda: self.switch_to(panel.previous))
        self.join = step.button("Join them", "compress", self._join)

    def widget(self) -> Any:
        """Return the box with its controls."""
        ways = (self.box.upload, self.box.path, self.recent, self.example)
        return self.box.widget(self.step.widget(*ways, self.read, self.clear, self.back, self.join))

    def show(self) -> None:
        """Offer the buttons that have something to do."""
        previous = self._panel.previous
        show_if(self._panel.triage is not None, self.clear)
        show_if(previous is not None, self.back)
        show_if(self.box.joined is not None, self.join)
        self.back.tooltip = f"To the report before: {previous.private_name}" if previous else ""
        self.recent.options = [self.recent.options[0], *self._panel.folders.recent()]
        self.recent.index = 0

    def current(self) -> Triage:
        """Return the triage of what is in the box and the form, even if Read was not pressed."""
        panel = self._panel
        if self.box.is_unread or (panel.triage is None and not self.box.is_empty):
            self._read()
        if panel.triage is None:
            raise InputError("paste a report, upload one, or type its path")
        if self.facts.typed != panel.triage.typed:
            panel.amend(panel.triage.with_facts(self.facts.typed))
        self.step.status.say(_SECOND if self.box.joined else panel.triage.hidden)
        return panel.triage

    def take(self, taken: Taken) -> None:
        """Go to a report that was read elsewhere, such as in the queue."""
        self.switch_to(self._with_earlier_work(triage_of(taken, {})))

    def switch_to(self, triage: Triage | None) -> None:
        """Go to a report that does not come from the box. Its text goes there, if it came from there once."""
        self.box.put((triage.taken.in_the_box or "") if triage else "")
        self._go_on_with(triage)

    def _box_changed(self) -> None:
        box, panel = self.box, self._panel
        is_called_off = box.is_empty and self._box_has_another
        for known in filter(None, (panel.triage, panel.previous)):
            is_back = box.is_undone and known.taken.in_the_box == box.text.value
            if is_back or (is_called_off and known is panel.triage):
                self._go_on_with(known)
                return
        if box.is_another:
            self._expect_another()
        if box.is_whole:
            self.current()
        else:
            self.step.status.say(_UNREAD if box.is_unread else "")

    def _expect_another(self) -> None:
        """Facts that were set for one report say nothing of the next."""
        if not self._form_is_for_the_next:
            self.facts.fill({})
        self._box_has_another, self._form_is_for_the_next = True, False

    def _read_again(self) -> None:
        if self.box.path.value.strip():  # the log may have grown
            self._read()
        self.current()

    def _read(self) -> None:
        panel = self._panel
        self.step.status.say("Reading…")
        # If its last edit was refused, the report is the previous one.
        edited = None if self._box_has_another else panel.triage or panel.previous
        try:
            taken = self.box.take()
            if edited and self.box.names_a_file and not has_only_grown(edited.taken, taken):
                self._expect_another()
                edited = None
            read = triage_of(taken, self.facts.typed)
            read = edited.amended_to(read) if edited else self._with_earlier_work(read)
        except Exception:
            panel.replace(None)  # or the last verdict would be taken for this report's
            raise
        self.facts.fill(read.typed)
        if edited and panel.triage:
            panel.amend(read)
        else:
            panel.replace(read)
        self._box_has_another = False

    def _with_earlier_work(self, read: Triage) -> Triage:
        """An issue that was triaged before goes on in its folder."""
        name = self._panel.folders.of_the_issue(read)
        return self._panel.folders.open(name, read.taken) if name else read

    def _join(self) -> None:
        """What was taken for a second report is more of the first."""
        joined = self.box.joined
        self.switch_to(self._panel.previous)
        self.box.put(joined or "")
        self._read()

    def _go_on_with(self, triage: Triage | None) -> None:
        """Take up a report that has been read already, with its own facts."""
        self.box.is_unread = self._box_has_another = False
        self._form_is_for_the_next = triage is None
        self.facts.fill(triage.typed if triage else {})
        self.step.status.say("")
        if triage is None or triage is not self._panel.triage:
            self._panel.replace(triage)

    def _take_example(self) -> None:
        if name := self.example.value:
            self.example.index = 0
            self.switch_to(example_triage(name))

    def _take_recent(self) -> None:
        if name := self.recent.value:
            self.recent.index = 0
            self.switch_to(self._panel.folders.open(name))
