"""The catalogue of known failures: search it, read an entry, and run those that can be run."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ipywidgets

from diagtools.analysis.matching.catalogue import all_failures
from diagtools.output.export.write_result import write_triage
from diagtools.output.views.render.blocks import Block, Folded, Paragraph
from diagtools.output.views.render.html import to_html
from diagtools.output.views.reproduce import reproduction_page
from diagtools.output.views.reproduce.catalogue_entry import entry
from diagtools.output.views.reproduce.reproduction_overview import overview
from diagtools.output.views.reproduce.run_words import EVIDENCE_LABELS
from diagtools.output.views.words import plural
from diagtools.tasks.reproduce.reproduction import Reproduction, recorded_reproduction
from diagtools.tasks.triage.failure_search import search_failures
from diagtools.util.errors import InputError
from diagtools.util.text import code, listing
from diagtools.widgets.background_command import Job
from diagtools.widgets.base_panel import BasePanel
from diagtools.widgets.controls import Status, button, flag, part, row, text_block, text_box
from diagtools.widgets.report_box import now
from diagtools.widgets.saved_copy import Saved
from diagtools.widgets.weaker_results import answers_in, is_weaker_reproduction

_PLACES = {"on the CPU": [], "on the GPU": ["--gpu"], "against the installed build": ["--installed"]}
_TICKED_NAMED = 4


class Panel(BasePanel):
    """Holds the `results` of the last run, and the `earlier` ones that it has not made up for."""

    name = "failures"

    def __init__(self) -> None:
        super().__init__()
        self.results: tuple[Reproduction, ...] = ()
        self.earlier: tuple[Reproduction, ...] = ()
        self._caption = ""
        self._has_run = False
        self.ticks = {
            failure.id: ipywidgets.Checkbox(indent=False, disabled=not failure.modes, tooltip=failure.id)
            for failure in all_failures()
        }
        self._entries = [entry(failure) for failure in all_failures()]
        self._rows = {
            name: ipywidgets.HBox([tick, text_block(to_html([described]))])
            for (name, tick), described in zip(self.ticks.items(), self._entries, strict=True)
        }
        self.listed = list(self.ticks)
        self._list = ipywidgets.VBox().add_class("diagtools-catalogue")
        self._count = Status()
        self.running = step = self.step()
        self.search = ipywidgets.Textarea(  # a box for one line would drop the line breaks of a pasted log
            placeholder="Search: words of an error, or a whole log", rows=1, layout={"width": "30em"}
        )
        self.search.observe(step.guarded(self._filter), "value")
        for tick in self.ticks.values():
            tick.observe(lambda _: self._say_what_is_ticked(), "value")
        self.tick_listed = button("Tick these", "check-square", lambda: self._tick([*self._ticked(), *self.listed]))
        self.tick_none = button("Tick none", "square", lambda: self._tick(()))
        self.place = ipywidgets.Dropdown(options=list(_PLACES), layout={"width": "15em"})
        self.python = text_box("Python", "this kernel's", "16em")
        self.run = step.button("Run", "play", self._run, main=True)
        self.notebook = step.button("Write the notebook", "book", self._write)

    def _layout(self) -> list[Any]:
        self._filter()
        running = self.running.widget(self.run, self.place, self.python, self.notebook)
        return [row(self.search, self.tick_listed, self.tick_none, self._count.widget), self._list, part(running)]

    def _take_up(self, saved: Saved | None) -> None:
        if saved:
            self.results = tuple(map(Reproduction.from_dict, saved.state.get("reproductions", ())))
            self.earlier = tuple(map(Reproduction.from_dict, saved.state.get("earlier", ())))
            # Earlier releases of diagtools wrote the place that was asked for, whatever ran.
            self._caption = re.sub(f"run (?:{'|'.join(_PLACES)})", "tried", str(saved.state.get("name", "")))

    def _show(self) -> tuple[list[Block], Saved]:
        if self.results or self._has_run:
            self.running.result.show(_shown, self.results, self.earlier, self._caption)
        else:
            self.running.result.show(_recordings)
        state = {
            "name": self._caption,
            "reproductions": [result.to_dict() for result in self.results],
            "earlier": [result.to_dict() for result in self.earlier],
        }
        return [*self.running.result.blocks, Folded("The catalogue", self._entries)], Saved(state)

    def _filter(self) -> None:
        self.listed = [failure.id for failure in search_failures(self.search.value)]
        self._list.children = [self._rows[name] for name in self.listed]
        self._say_what_is_ticked()

    def _ticked(self) -> list[str]:
        return [name for name, tick in self.ticks.items() if tick.value]

    def _tick(self, names: Sequence[str]) -> None:
        for name, tick in self.ticks.items():
            tick.value = name in names and not tick.disabled

    def _say_what_is_ticked(self) -> None:
        """A search can hide a ticked failure, and nothing may run unseen."""
        ticked = self._ticked()
        named = listing(map(code, ticked)) if len(ticked) <= _TICKED_NAMED else len(ticked)
        self._count.say(f"{len(self.listed)} of {len(self.ticks)} listed. Ticked: {named or 'none'}.")

    def _run(self) -> None:
        def work(job: Job) -> str:
            done: list[Reproduction] = []
            for number, name in enumerate(ids, 1):  # one by one, so that Cancel keeps those that have finished
                (document,) = job.results(f"Running {number} of {len(ids)}", ["reproduce", name, *flags])
                done.append(Reproduction.from_dict(document))
                with self.changing(job):
                    self.results = tuple(done)
                    self.earlier = _still_needed(before, done, is_over=number == len(ids))
                    self._caption = f"{number} of {len(ids)} ticked {plural('failure', len(ids))}, tried {when}"
            return "Done."

        ids = self._ticked()
        when = now()
        before = (*self.results, *self.earlier)
        flags = [*_PLACES[self.place.value], *flag("--python", self.python)]
        if not ids:
            raise InputError("tick at least one failure")
        with self.changing():
            self._has_run = True
        self.running.start(work)

    def _write(self) -> None:
        def write(path: Path) -> None:
            write_triage(path, None, None, results, redacted=True)

        if not (results := (*self.results, *self.earlier)):
            raise InputError("press Run first")
        self.running.start(lambda job: job.write_file(Path("failures"), ".ipynb", write))


def _still_needed(
    before: Sequence[Reproduction], done: Sequence[Reproduction], *, is_over: bool
) -> tuple[Reproduction, ...]:
    """Only a run that came to its end, with an answer on every path, takes the place of all that was there."""
    if is_over and all(answers_in(result) == len(result.runs) for result in done):
        return ()
    again = {result.id: result for result in done}
    answered = [old for old in before if answers_in(old)]
    return tuple(old for old in answered if old.id not in again or is_weaker_reproduction(again[old.id], old))


def _recordings() -> list[Block]:
    recorded = [result for failure in all_failures() if (result := recorded_reproduction(failure.id))]
    return [Paragraph("Until you press Run, these are our recordings from a GPU."), *overview(recorded)]


def _shown(results: Sequence[Reproduction], earlier: Sequence[Reproduction], caption: str) -> list[Block]:
    if not results:
        return []
    blocks: list[Block] = [Paragraph(f"{caption}: {_where_they_ran(results)}.", "Results:")]
    if len(results) == 1:
        blocks += reproduction_page.page(results[0])
    else:
        blocks += [*overview(results), *_folds(results)]
    return [*blocks, Folded(f"Kept from earlier runs ({len(earlier)})", _folds(earlier))] if earlier else blocks


def _folds(results: Sequence[Reproduction]) -> list[Block]:
    """The list grows with each run, and drawing each one's own figure again would take longer than the run."""
    return [reproduction_page.folded(result, with_figures=False) for result in results]


def _where_they_ran(results: Sequence[Reproduction]) -> str:
    """What was asked for is not always what ran: there may be no GPU, or the reproducer may need none."""

    def place(result: Reproduction) -> str:
        ran = (run.evidence for run in result.runs if run.evidence in ("hardware", "released-code"))
        return next(map(EVIDENCE_LABELS.__getitem__, ran), "not run")

    return listing(f"{count} {where}" for where, count in Counter(map(place, results)).items())
