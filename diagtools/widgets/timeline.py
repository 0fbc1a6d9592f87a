"""The triage panel's main button, and the timeline of its steps. Each step can be cancelled, or run alone."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Literal, get_args

import ipywidgets

from diagtools.analysis.matching.catalogue import get_failure
from diagtools.engines.registry import ENGINES
from diagtools.facts.storage import store_report
from diagtools.output.views.render.blocks import Block, Table
from diagtools.output.views.render.html import Pages, inline
from diagtools.output.views.triage import triage_steps
from diagtools.tasks.investigate.investigation import RUN_STEPS, Step, StepName, Wanted
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.shared_replay import shared
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.util.errors import InputError
from diagtools.util.text import code, listing
from diagtools.widgets import worker_jobs
from diagtools.widgets.background_command import CancelledError, Job
from diagtools.widgets.controls import as_a_page, button, show_if, tick_box
from diagtools.widgets.holds_a_triage import HoldsATriage
from diagtools.widgets.records import Record, best_investigation, best_search
from diagtools.widgets.triage_state import Triage, with_its_folder_named

RowName = StepName | Literal["reproducer"]
_NAMES: tuple[RowName, ...] = (*get_args(StepName), "reproducer")
_MARKS = {"done": "✓", "running": "●", "not-run": "-", "waiting": "○"}


class Timeline:
    """A row for each step, with its finding and its buttons."""

    def __init__(self, panel: HoldsATriage) -> None:
        self._panel = panel
        self.step = step = panel.step()
        self.investigate = step.button("Investigate", "search", lambda: self._start(None), main=True)
        self.index = step.button("Update the index", "download", self._update_the_index)
        self.on_gpu = tick_box("Run a known failure's reproducer on this machine's GPU")
        self.run = {name: step.button("Run", "", functools.partial(self._start, name)) for name in _NAMES[1:]}
        self.cancel_one = button("Cancel this step", "stop", step.guarded(self._cancel_the_step))
        self._texts = {name: ipywidgets.HTML(layout={"flex": "1", "min_width": "0"}) for name in _NAMES}
        self._rows = {name: ipywidgets.HBox().add_class("diagtools-step") for name in _NAMES}
        for name, run in self.run.items():
            run.tooltip = f"Run only: {triage_steps.TITLES[name]}"
        self._running: tuple[Job, RowName, int | None] | None = None
        self._cancelled: set[tuple[Any, int | None]] = set()
        self._found: dict[str, triage_steps.Found] = {}
        self._has_a_reproducer = False
        self._pages: Pages = None
        step.on_idle = functools.partial(self._set_running, None)

    def widget(self) -> Any:
        """Return the rows."""
        return ipywidgets.VBox([*self._rows.values(), self.index]).add_class("diagtools-timeline")

    def show(self, triage: Triage | None, pages: Pages) -> None:
        """Show what each step has found for the present facts."""
        self._found = _findings(triage) if triage else {}
        self._pages = pages
        self._has_a_reproducer = bool(triage and _reproducers(triage))
        show_if(bool(triage and triage.leads), self.index)
        self._draw()

    def blocks(self) -> list[Block]:
        """Return the steps that were taken as a table."""
        rows = [[triage_steps.TITLES[name], " ".join(found.sentences)] for name, found in self._found.items()]
        return [Table(["Step", "Finding"], rows)] if rows[1:] else []

    def _draw(self) -> None:
        running = self._running[1] if self._running else None
        for name in _NAMES:
            found = self._found.get(name, triage_steps.Found("waiting", []))
            state = "running" if name == running else found.state
            took = f"<small>{found.seconds:.0f} s</small>" if found.seconds >= 1 and state != "running" else ""
            title = f"<b><i>{_MARKS[state]}</i>{triage_steps.TITLES[name]}</b> {took}"
            said = "".join(f"<div>{inline(sentence, self._pages)}</div>" for sentence in found.sentences)
            self._texts[name].value = as_a_page(f'<div class="diagtools-{state}">{title}{said}</div>')
            control = self.cancel_one if name == running else self.run.get(name)
            self._rows[name].children = [self._texts[name], *filter(None, [control])]
        show_if(self._has_a_reproducer, self._rows["reproducer"])

    def _set_running(self, running: tuple[Job, RowName, int | None] | None) -> None:
        with self._panel.lock:
            if not (running and running[0].is_cancelled):
                self._running = running
                self._draw()

    def _cancel_the_step(self) -> None:
        if self._running:
            job, name, number = self._running
            self._cancelled.add((name, number))
            self._set_running(None)
            job.stop_the_command()

    def _start(self, only: RowName | None) -> None:
        def work(job: Job) -> str:
            if only != "reproducer":
                self._investigate(job, triage, steps)
            return self._reproduce(job, triage, flags) if only in (None, "reproducer") else "Done."

        triage = self._panel.current()
        flags = ["--gpu"] if self.on_gpu.value else []
        steps = None if only is None or only == "reproducer" else self._with_those_taken(only)
        self._cancelled = set()
        self.step.start(work)

    def _with_those_taken(self, name: StepName) -> list[StepName]:
        """Finished runs come from the cache, so taking them along costs little, and one result has all."""
        if name == "index":
            return [name]
        return [name, *(one for one in RUN_STEPS if one in self._found and self._found[one].state == "done")]

    def _investigate(self, job: Job, triage: Triage, only: Sequence[StepName] | None) -> None:
        finished = 1  # steps; the rules' is shown already

        def heard(message: Step | tuple[tuple[Step, ...], Leads | None, Replay | None]) -> None:
            nonlocal finished
            if isinstance(message, Step):
                self._set_running((job, message.name, message.number))
                return
            steps, leads, replay = message
            if len(steps) > finished:  # after a cancelled step, those before it come again
                finished = len(steps)
                said = [dataclasses.replace(one, why_not=one.why_not and hide(one.why_not)) for one in steps]
                replay = replay and with_its_folder_named(shared(replay, triage.redactor), options)
                self._panel.add(job, Record(dataclasses.replace(ran_on, steps=tuple(said)), leads, replay))

        ran_on = triage.ran_on("investigation")
        options = self._panel.options(triage)
        hide = triage.redactor.text
        case = store_report(triage.whole.report), triage.whole.opening, list(triage.whole.sources)
        while True:
            wanted = Wanted(only, frozenset(self._cancelled))
            try:
                job.call("Investigating", heard, worker_jobs.investigate, case, options, wanted)
            except CancelledError:
                if job.is_cancelled or wanted.cancelled == self._cancelled:
                    raise
            else:
                return

    def _reproduce(self, job: Job, triage: Triage, flags: Sequence[str]) -> str:
        cancelled = []
        for name in _reproducers(triage):  # one by one, so that Cancel keeps those that have finished
            self._set_running((job, "reproducer", None))
            try:
                (document,) = job.results("Reproducing", ["reproduce", name, "--quick", *flags])
            except CancelledError:
                if job.is_cancelled or ("reproducer", None) not in self._cancelled:
                    raise
                self._cancelled.remove(("reproducer", None))
                cancelled.append(code(name))
                continue
            self._panel.add(job, Record(triage.ran_on("reproducer"), reproduction=Reproduction.from_dict(document)))
        return f"Done, without the reproducer of {listing(cancelled)}." if cancelled else "Done."

    def _update_the_index(self) -> None:
        def work(job: Job) -> str:
            problems = []
            for engine in engines:
                try:
                    problems.append(job.command("Indexing", ["index", engine.repository])[1])
                except InputError as error:  # what was indexed is still worth searching
                    problems.append(str(error))
            self._investigate(job, triage, ["index"])
            return " ".join(map(code, filter(None, problems))) or "Done."

        triage = self._panel.current()
        if triage.leads is None:
            raise InputError("search first, which shows the projects that this report is about")
        projects = {*triage.leads.not_indexed, *(searched.project for searched in triage.leads.searched)}
        engines = [engine for engine in ENGINES if engine.package in projects]
        self._cancelled = set()
        self.step.start(work)


def _reproducers(triage: Triage) -> list[str]:
    return [name for name in triage.diagnosis.ids_to_reproduce if get_failure(name).modes]


def _findings(triage: Triage) -> dict[str, triage_steps.Found]:
    """The findings of the records that the conclusion goes by. A step that they lack shows its last try."""
    found = {"rules": triage_steps.of_the_rules(triage.diagnosis)}
    searched, ran = best_search(triage.current), best_investigation(triage.current)
    for record in triage.current:
        for name, one in triage_steps.of_the_steps(triage.needed, record.ran_on.steps, record.leads, record.replay):
            is_the_best = record is (searched if name == "index" else ran)
            is_open = name not in found or found[name].state != "done"
            if is_the_best or (one.state == "not-run" and is_open):
                found[name] = one
    if triage.results:
        found["reproducer"] = triage_steps.of_the_reproducers(triage.results)
    return {name: found[name] for name in _NAMES if name in found}
