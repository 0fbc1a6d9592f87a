"""The triage panel's bench: change one thing, run again, and see the runs side by side."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets

from diagtools.facts.client_request import PythonBlock
from diagtools.facts.storage import store_report
from diagtools.ingest.parse.requests.in_sources import Asked, asked_in
from diagtools.ingest.parse.requests.request_file import as_json
from diagtools.output.export.static_page import render_results
from diagtools.output.views.render.blocks import Block, Folded, Heading, Paragraph, Verbatim
from diagtools.output.views.render.html import Pages
from diagtools.output.views.replay import replay_changes, replay_page, side_by_side
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.variation import Variation, shared_as_the_reporters
from diagtools.util.errors import InputError
from diagtools.util.text import UNSEEN, code
from diagtools.widgets import worker_jobs
from diagtools.widgets.background_command import Job
from diagtools.widgets.controls import View, enter_presses, row, show_if
from diagtools.widgets.holds_a_triage import HoldsATriage
from diagtools.widgets.records import Record, best_investigation
from diagtools.widgets.triage_state import Triage, with_its_folder_named

# Each box's label and example, by its field of a `Variation`.
_BOXES = {
    "flags": ("Set flags", "-tp 4 --enforce-eager NAME=1"),
    "without": ("Leave out", "--enable-prefix-caching"),
    "gpu": ("Other GPUs", "8 x B200"),
    "on": ("Revision", "main, 0.27.0, a commit, a checkout"),
    "request": ("Request", "a curl command, or JSON"),
    "say": ("Model says", "the text that the model writes"),
    "pull_request": ("Pull request", "its number"),
    "script": ("Script", ""),
}
_AREAS = ("request", "say")
_TOLD_BY_A_RUN = ("gpu", "on", "pull_request")
_MOST_RUNS = 4  # beside the reported one


class BenchStep:
    """A form for a `Variation`, and the runs that were made with it."""

    def __init__(self, panel: HoldsATriage, copy: Callable[[str, str], None]) -> None:
        """`copy` puts a text on the clipboard and into a file with that ending."""
        self._panel, self._copy = panel, copy
        self.step = step = panel.step("An empty box leaves that part as reported.")
        self.boxes = {name: _box(name) for name in _BOXES if name != "script"}
        self.run = step.button("Run", "play", self._run)
        self.prove = step.button("Test it", "code-fork", self._prove)
        self.edit_request = step.button("Edit the report's request", "pencil", self._take_the_request)
        self.copy_result = step.button("Copy the test result", "clipboard", self._copy_the_result)
        self.script = ipywidgets.Dropdown(options=[("Read a script of the report…", 0)], layout={"width": "17em"})
        self.script.observe(step.guarded(self._show_the_script), "value")
        self.run_script = step.button("Run this script in the sandbox", "play", self._run_the_script)
        self.source = View()  # the script is the reporter's text, so no saved copy has it
        self._asked = Asked()
        self._asked_in: object = None  # the sources in which it was found
        self._last_proof: Replay | None = None
        step.result.widget.add_class("diagtools-runs")
        self._show_the_script()

    def widget(self) -> Any:
        """Return the form above the runs."""
        boxes = self.boxes
        changes = row(*(box for name, box in boxes.items() if name != "pull_request"))
        return ipywidgets.VBox(
            [
                enter_presses(self.run, changes, row(self.run, self.edit_request, self.script)),
                self.source.widget,
                row(self.run_script),
                enter_presses(self.prove, self.step.widget(boxes["pull_request"], self.prove, self.copy_result)),
            ]
        )

    def show(self, triage: Triage | None, pages: Pages, *, is_in_view: bool) -> None:
        """Show the runs. A long report is searched for its scripts only when the bench is in view."""
        records = [record for record in triage.records if record.ran_on.kind == "bench"] if triage else []
        proofs = [record for record in records if record.replay and record.replay.changes]
        self._last_proof = proofs[-1].replay if proofs else None
        show_if(self._last_proof is not None, self.copy_result)
        baseline = best_investigation(triage.current) if triage else None
        self.step.result.show(_side_by_side, baseline, records, triage and triage.basis, pages=pages)
        sources = triage.whole.sources if triage and is_in_view else None
        if sources is not self._asked_in:
            self._offer(asked_in(sources, triage.whole.report.engine) if triage and sources else Asked())
            self._asked_in = sources

    def blocks(self) -> list[Block]:
        """Return the runs, for the saved copy."""
        shown = self.step.result.blocks
        return [Heading("The bench"), *shown] if shown else []

    def reset(self) -> None:
        """Stop what runs for a report that goes, and empty the form."""
        self.step.reset()
        for box in self.boxes.values():
            box.value = ""

    def _offer(self, asked: Asked) -> None:
        self._asked = asked
        listed = [
            (f"Script {number}, from line {one.place.line}", number) for number, one in enumerate(asked.blocks, 1)
        ]
        self.script.options = [self.script.options[0], *listed]
        self.script.index = 0
        self._show_the_script()

    def _show_the_script(self) -> None:
        self.source.show(_source, self._shown_script)
        show_if(self._shown_script is not None, self.run_script)
        show_if(bool(self._asked.blocks), self.script)
        show_if(bool(self._asked.requests), self.edit_request)

    @property
    def _shown_script(self) -> PythonBlock | None:
        return self._asked.blocks[self.script.value - 1] if self.script.value else None

    def _take_the_request(self) -> None:
        self.boxes["request"].value = as_json(self._asked.requests)

    def _typed(self) -> Variation:
        typed = {name: box.value if name == "say" else box.value.strip() for name, box in self.boxes.items()}
        return Variation(**typed)

    def _run(self) -> None:
        self._start(dataclasses.replace(self._typed(), pull_request=""))

    def _prove(self) -> None:
        if not self._typed().pull_request:
            raise InputError("type the number of a pull request")
        self._start(self._typed())

    def _run_the_script(self) -> None:
        shown, number = self._shown_script, self.script.value
        self._panel.current()  # an edit of the report puts the script away
        if shown is None or shown is not self._shown_script:
            raise InputError("the report has changed: choose its script, and read it again")
        self._start(dataclasses.replace(self._typed(), pull_request=""), (number, shown))

    def _start(self, variation: Variation, script: tuple[int, PythonBlock] | None = None) -> None:
        def work(job: Job) -> str:
            def keep(replay: Replay) -> None:
                hidden = with_its_folder_named(shared_as_the_reporters(replay, triage.redactor), options)
                self._panel.add(job, Record(ran_on, replay=hidden))

            job.call("Running", keep, worker_jobs.replay, store_report(report), list(triage.whole.sources), options)
            return "Done."

        triage = self._panel.current()
        report = variation.applied_to(triage.whole.report)
        options = variation.options(self._panel.options(triage), report.engine)
        changed = variation.in_words(triage.redactor)
        if script:
            number, block = script
            changed["script"] = str(number)
            role: dict[str, Any] = {"client" if block.is_a_client else "script": number}
            options = dataclasses.replace(options, **role)
        ran_on = dataclasses.replace(
            triage.ran_on("bench"), changed=changed, is_the_reporters_case=variation.is_the_reporters_case
        )
        self.step.start(work)

    def _copy_the_result(self) -> None:
        if self._last_proof:
            self._copy(render_results(".md", [self._last_proof]), "test-result")


def in_words(changed: Mapping[str, str]) -> dict[str, str]:
    """Return what was changed for a run, under the labels of the boxes."""
    return {_BOXES[name][0]: code(value) for name, value in changed.items() if name in _BOXES}


def _box(name: str) -> Any:
    label, example = _BOXES[name]
    width = "16em" if name == "pull_request" else "calc(50% - 8px)"
    look = {"style": {"description_width": "6.5em"}, "layout": {"width": width}}
    if name in _AREAS:
        return ipywidgets.Textarea(description=label, placeholder=example, rows=3, **look).add_class("diagtools-prose")
    return ipywidgets.Text(description=label, placeholder=example, **look)


def _source(block: PythonBlock | None) -> list[Block]:
    if block is None:
        return []
    # A character that hides or reorders text is written out, so that what is read is what runs.
    source = re.sub(f"[\r{UNSEEN}]", lambda unseen: ascii(unseen[0])[1:-1], block.source)
    return [
        Paragraph("In the sandbox it has no network, and sees none of your files.", "The reporter's code."),
        Verbatim(source),
    ]


def _side_by_side(baseline: Record | None, records: Sequence[Record], basis: str | None) -> list[Block]:
    columns = []
    for number, record in enumerate(records, 1):
        replay = record.replay
        if replay is None:
            continue
        changed = in_words({name: value for name, value in record.ran_on.changed.items() if name not in _TOLD_BY_A_RUN})
        if record.ran_on.basis != basis:
            changed["Other facts"] = record.ran_on.facts
        runs = {f"Run {number}": what_ran.main_run(replay)}
        if proven := replay.change:
            runs = {
                f"Run {number}, before {proven.name}": replay.runs[proven.before],
                "and after": replay.runs[proven.after],
            }
        columns += [side_by_side.Column(title, replay, run, changed) for title, run in runs.items()]
    if not columns:
        return []
    earlier, last = columns[:-_MOST_RUNS], columns[-_MOST_RUNS:]
    first = []
    if baseline and baseline.replay:
        first = [side_by_side.Column("As reported", baseline.replay, what_ran.main_run(baseline.replay), {})]
    blocks = side_by_side.section([*first, *last])
    if earlier:
        blocks.append(Folded("Earlier runs", side_by_side.section([*first, *earlier])))
    newest = last[-1].replay
    if newest.changes:
        return [replay_page.verdict(newest), *blocks, Folded("The test result", replay_changes.test_result(newest))]
    return [*blocks, Folded("The last run, with what was simulated", replay_page.page(newest))]
