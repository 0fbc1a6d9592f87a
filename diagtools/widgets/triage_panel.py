"""Paste a report, read the verdict, reproduce, and share."""

from __future__ import annotations

import json
import shlex
from typing import Any

import ipywidgets

from diagtools.analysis.matching.catalogue import all_failures, example_of
from diagtools.facts.redact import Redactor
from diagtools.facts.storage import store_report
from diagtools.ingest.parse.given import pairs_of
from diagtools.ingest.read.source import Source
from diagtools.output.export.minimal import only_what_is_needed, without_telling_names
from diagtools.output.export.output_path import write_whole
from diagtools.output.export.static_page import render_document
from diagtools.output.export.write_result import write_triage
from diagtools.output.views import leads_page, reproduction_page, triage_page
from diagtools.output.views.blocks import Heading, Paragraph, Verbatim
from diagtools.output.views.reply import NOT_WORTH_POSTING, worth_posting
from diagtools.output.views.stored_text import stored_but_not_shown
from diagtools.tasks.leads.history_search import Indexes
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.result import load
from diagtools.tasks.triage.diagnose import diagnose_sources
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.errors import InputError
from diagtools.util.text import code
from diagtools.widgets.background_command import Task
from diagtools.widgets.controls import WIDE_LABEL, ReportBox, Status, button, free_name, row, show_controls
from diagtools.widgets.stage import Stage

_EXAMPLE = "mnnvl-null-multicast"
_FIELDS = {
    "vllm": ("vLLM", "0.26.0"),
    "flashinfer": ("FlashInfer", "0.6.14"),
    "gpu": ("GPUs", "4 x H100 NVL"),
    "tp": ("TP size", "2"),
}


class Panel:
    """Controls to diagnose a report, reproduce its failures, find leads, and make the reply or a notebook."""

    def __init__(self) -> None:
        self._status = status = Status()
        self._task = Task(status)
        self._sources: list[Source] = []
        self._is_example = False
        self._diagnosis: Diagnosis | None = None
        self._results: list[Reproduction] = []
        self._leads: Leads | None = None
        self.report = ReportBox(
            "Paste the issue here: its collect_env output, command and log, or its URL.", status.guarded(self._read)
        )
        choices = [("Or take an example…", None), *((failure.id, failure.id) for failure in all_failures())]
        self.example = ipywidgets.Dropdown(options=choices, layout={"width": "19em"})
        self.example.observe(status.guarded(self._take_example), "value")
        typed = {"continuous_update": False, "style": WIDE_LABEL}
        self.facts = {
            key: ipywidgets.Text(description=label, placeholder=f"such as {like}", **typed)
            for key, (label, like) in _FIELDS.items()
        }
        answers = [("as the report implies", ""), ("present", "present"), ("absent", "absent")]
        self.facts["multicast"] = ipywidgets.Dropdown(description="Multicast", options=answers, style=WIDE_LABEL)
        self.more = ipywidgets.Text(description="Others", placeholder="nodes=2 VLLM_X=1", **typed)
        for control in (*self.facts.values(), self.more):
            control.observe(status.guarded(self._diagnose), "value")
        self.on_gpu = ipywidgets.Checkbox(description="on the GPU", indent=False, layout={"width": "8em"})
        self.diagnose = button("Diagnose", "search", status.guarded(self._read), main=True)
        self.reproduce = button("Reproduce", "play", status.guarded(self._reproduce))
        self.source = button(Leads.kind().title, "code-fork", status.guarded(self._find_leads))
        self.reply = button("Make the reply", "comment", status.guarded(self._make_reply))
        self.share = button("Make the notebook", "share", status.guarded(self._make_notebook))
        self._task.starters = [
            self.diagnose,
            self.reproduce,
            self.source,
            self.reply,
            self.share,
            self.example,
            self.report.upload,
            self.more,
            *self.facts.values(),
        ]

    def open(self) -> None:
        """Display the controls, with the diagnosis of an example below them."""
        by_hand = ipywidgets.Accordion([row(*self.facts.values(), self.more)], titles=["Facts missing from the report"])
        show_controls(
            self.report.text,
            row(self.diagnose, self.report.upload, self.example),
            by_hand,
            row(self.reproduce, self.on_gpu, self.source, self.reply, self.share, self._task.widget),
            self._status.widget,
        )
        # What a button makes comes right under the verdict, where it is seen.
        self._verdict, self._made, self._followed = Stage(1), Stage(1), Stage(1)
        self._reproduced, self._details = Stage(9), Stage(13)
        self._take_example()

    def _take_example(self) -> None:
        text = example_of(self.example.value or _EXAMPLE)
        if self.example.value or not self._sources:
            self._start_on([Source("example", text)], is_example=True)

    def _read(self) -> None:
        self._start_on(self.report.sources(), is_example=False)
        self.example.index = 0

    def _start_on(self, sources: list[Source], *, is_example: bool) -> None:
        # Facts that were set for one report say nothing of the next.
        is_new = sources != self._sources and not self._is_example
        self._sources = []
        if is_new:
            for control in (*self.facts.values(), self.more):
                control.value = ""
        self._sources, self._is_example = sources, is_example
        self._diagnose()

    def _given(self) -> dict[str, str]:
        try:
            others = pairs_of(shlex.split(self.more.value))
        except ValueError as error:
            raise InputError(str(error)) from error
        return {key: control.value.strip() for key, control in self.facts.items() if control.value.strip()} | others

    def _diagnose(self) -> None:
        if not self._sources:
            return
        redactor = Redactor()
        # Cleared first: if this fails, the last verdict must not be taken for this report's.
        self._diagnosis, self._results, self._leads = None, [], None
        for stage in (self._verdict, self._made, self._followed, self._reproduced, self._details):
            stage.show([])
        # This notebook is saved with the facts, and may be shared like any other.
        whole = diagnose_sources(self._sources, redactor, self._given())
        self._diagnosis = diagnosis = only_what_is_needed(without_telling_names(whole))
        verdict = triage_page.verdict(diagnosis)
        if self._is_example:
            verdict.insert(0, Paragraph("This is a made-up example. Paste a report to replace it."))
        self._verdict.show(verdict, store_report(diagnosis.report))
        self._details.show(
            [*triage_page.details(diagnosis), *stored_but_not_shown(diagnosis.report, triage_page.page(diagnosis))]
        )
        self._status.say(redactor.summary())

    def _current(self) -> Diagnosis:
        """Return the diagnosis of what is in the box, even if Diagnose was not pressed."""
        if self.report.text.value.strip() and not self.example.value and self.report.sources() != self._sources:
            self._read()
        if self._diagnosis is None:
            raise InputError("there is no diagnosis: fix the report or the facts that you set")
        return self._diagnosis

    def _reproduce(self) -> None:
        def show(documents: list[Any]) -> None:
            self._results = list(map(Reproduction.from_dict, documents))
            self._reproduced.show([Heading(Reproduction.kind().title), *reproduction_page.section(self._results)])
            self._status.say("Reproducing is done.")

        diagnosis = self._current()
        ids = diagnosis.ids_to_reproduce
        if not ids:
            self._status.say(diagnosis.why_not_reproduced or "")
            return
        flags = ["--gpu"] if self.on_gpu.value else []
        self._task.run(["reproduce", *ids, *flags], show, runs=2 * len(ids))

    def _find_leads(self) -> None:
        def show(documents: list[Any]) -> None:
            with Indexes() as indexes:  # the command had only the facts, and the report's own words stay here
                self._leads = leads = indexes.search(diagnosis, load(documents[0]["leads"]))
            self._followed.show([Heading(Leads.kind().title), *leads_page.page(leads)])
            self._status.say("The search is incomplete." if leads.problems else "The search is done.")

        diagnosis = self._current()
        facts = json.dumps(store_report(diagnosis.report))  # redacted already
        self._task.run(["triage", "-", "--source", "--no-redact"], show, stdin=facts)

    def _make_reply(self) -> None:
        text, path = render_document(".md", self._current(), self._results, self._leads), free_name("reply", ".md")
        write_whole(path, text)
        note = Paragraph(f"It is also in {code(path)}. Read it before you post it.")
        self._made.show([Heading("The reply"), note, Verbatim(text)])
        hint = "" if worth_posting(self._current(), self._leads) else NOT_WORTH_POSTING
        self._status.say(f"Wrote {code(path)}. {hint}")

    def _make_notebook(self) -> None:
        def write() -> None:
            self._status.say("Executing the notebook…")
            write_triage(path, diagnosis, None, self._results, redacted=True, leads=self._leads)
            self._status.say(f"Wrote {code(path)}, beside this notebook. Read it before you attach it.")

        diagnosis, path = self._current(), free_name("shared", ".ipynb")
        self._task.call(write)
