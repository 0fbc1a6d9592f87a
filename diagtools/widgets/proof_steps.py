"""The triage panel's three ways to evidence from upstream: reproduce, replay and search."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import ipywidgets

from diagtools.analysis.matching.catalogue import get_failure
from diagtools.engines.registry import REPOSITORIES
from diagtools.facts.storage import store_report
from diagtools.output.views import conclusion_text, leads_page, replay_page, replay_words, reproduction_page
from diagtools.output.views.blocks import Block, Heading
from diagtools.tasks.conclusion.conclusion import Conclusion
from diagtools.tasks.leads.history_search import Indexes
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.shared_replay import shared
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code
from diagtools.widgets.background_command import Job
from diagtools.widgets.controls import View, flag, show_if, text_box
from diagtools.widgets.triage_state import HoldsATriage, Triage
from diagtools.widgets.weaker_results import EARLIER_STAYS, is_weaker_replay, is_weaker_reproduction, is_weaker_search

_FROM_A_FOLDER = "The model's files came from a folder that the triager chose, and are taken to be the reporter's."
_ONLY_THE_FACTS = "A saved notebook lacks the report's own words: paste it again to search with them."


class ProofSteps:
    """A button for each, with its result under it."""

    def __init__(self, panel: HoldsATriage) -> None:
        self._panel = panel
        self.reproducing = panel.step("Runs a known failure, and then its fix or its workaround.")
        self.replaying = panel.step("Starts the launch on simulated GPUs, and looks for a release that starts.")
        self.searching = panel.step("Looks in upstream's history and code for the fix, and for similar issues.")
        self.reproduce = self.reproducing.button("Reproduce", "play", self._reproduce)
        self.replay = self.replaying.button("Replay", "repeat", self._replay)
        self.search = self.searching.button("Search", "search", lambda: self._search(with_index=False))
        self.index = self.searching.button("Update the index", "download", lambda: self._search(with_index=True))
        self.on_gpu = ipywidgets.Checkbox(description="On the GPU", indent=False, layout={"width": "8em"})
        self.model_dir = text_box("Model folder", "if not on the hub", "18em")
        self.owners = View()  # it is left out of what the notebook saves
        self._titled = {
            Reproduction.kind().title: self.reproducing,
            Replay.kind().title: self.replaying,
            Leads.kind().title: self.searching,
        }

    def widgets(self) -> list[Any]:
        """Return the three steps."""
        return [
            self.reproducing.widget(self.reproduce, self.on_gpu),
            self.replaying.widget(self.replay, self.model_dir),
            self.searching.widget(self.search, self.index),
            self.owners.widget,
        ]

    def show(self, triage: Triage | None) -> None:
        """Show each result under its button."""
        self.reproducing.result.show(_reproduced, triage.results if triage else ())
        self.replaying.result.show(_replayed, triage and triage.replay)
        self.searching.result.show(_searched, triage and triage.leads)
        self.owners.show(leads_page.owners, triage and triage.leads)
        show_if(bool(triage and triage.leads), self.index)

    def blocks(self) -> list[Block]:
        """Return the results that are shown, each under a title."""
        shown = {title: step.result.blocks for title, step in self._titled.items()}
        return [block for title, blocks in shown.items() if blocks for block in (Heading(title), *blocks)]

    def reset(self) -> None:
        """Stop what runs for a report that goes."""
        for step in self._titled.values():
            step.reset()
        self.model_dir.value = ""

    def follow_the_facts(self, earlier: Triage, later: Triage) -> None:
        """Stop a replay or a search of the facts as they were, and say if the new facts have none."""
        for step, had, has in (
            (self.replaying, earlier.replay, later.replay),
            (self.searching, earlier.leads, later.leads),
        ):
            was_used = step.is_busy or had is not None
            step.reset()
            if was_used and has is None:
                step.status.say("The facts have changed, so this must be run again, or the change undone.")
        if not self.reproducing.is_busy:
            self.reproducing.reset()

    def _reproduce(self) -> None:
        def work(job: Job) -> str:
            done = {result.id: result for result in triage.reproduced}
            said = ["Done."]
            for name in ids:  # one by one, so that Cancel keeps those that have finished
                (document,) = job.results("Reproducing", ["reproduce", name, "--quick", *flags])
                result = Reproduction.from_dict(document)
                if is_weaker_reproduction(result, done.get(name)):
                    why = next((run.reason for run in result.runs if run.reason), result.runs[0].summary)
                    said.append(f"{code(name)}: {why}. {EARLIER_STAYS}")
                else:
                    done[name] = result
                    self._panel.update(job, reproduced=tuple(done.values()))
            return " ".join([*said, *not_run])

        triage = self._panel.current()
        ids = [name for name in triage.diagnosis.ids_to_reproduce if get_failure(name).modes]
        flags, not_run = ["--gpu"] if self.on_gpu.value else [], _why_not_run(triage.diagnosis)
        if ids:
            self.reproducing.start(work)
        else:
            self.reproducing.status.say(" ".join(not_run))

    def _replay(self) -> None:
        def run(job: Job, doing: str, *flags: str) -> Replay:
            # The report's own redactor follows, so that a name keeps its alias.
            arguments = ["replay", "-", "--no-redact", *folder, *flags]
            (document,) = job.results(doing, arguments, store_report(triage.whole.report))
            replay = shared(Replay.from_dict(document), triage.redactor)
            if folder and any(run.outcome != "not-run" for run in replay.runs):
                replay = dataclasses.replace(replay, assumed=(*replay.assumed, _FROM_A_FOLDER))
            if not is_weaker_replay(replay, self._triage(job).replay):
                self._panel.update(job, replay=replay)
            return replay

        def work(job: Job) -> str:
            replay = run(job, "Replaying")
            if what_ran.is_reproduced(replay):  # a second command, so that Cancel keeps the first result
                replay = run(job, "Reproduced. Looking for a release that starts", "--find-fix")
            now, (headline, sentences, _) = self._triage(job), replay_words.headline(replay)
            if now.replay is not replay:
                return f"{headline} {sentences} {EARLIER_STAYS}"
            if now.leads and now.leads.starts_on != replay.fixed_in:
                self._rank(job, now.leads)
            return headline if what_ran.is_reproduced(replay) else ""

        triage, folder = self._panel.current(), flag("--model-dir", self.model_dir)
        self.replaying.start(work)

    def _search(self, *, with_index: bool) -> None:
        def work(job: Job) -> str:
            problems = []
            for project in projects:
                _, problem = job.command("Indexing", ["index", REPOSITORIES[project]])
                problems += [code(problem)] if problem else []
            arguments = ["triage", "-", "--source", "--no-redact"]  # the facts are redacted already
            (document,) = job.results("Searching", arguments, store_report(triage.whole.report))
            return " ".join([self._rank(job, Leads.from_dict(document["leads"])), *problems])

        triage = self._panel.current()
        projects = []
        if with_index and triage.leads:
            projects = [*triage.leads.not_indexed, *(searched.project for searched in triage.leads.searched)]
        self.searching.start(work)

    def _rank(self, job: Job, followed: Leads) -> str:
        """Search the index here: a command has only the facts, and the report's own words stay in this process."""
        triage = self._triage(job)
        with Indexes() as indexes:
            leads = indexes.search(triage.whole, followed, triage.replay)
        if is_weaker_search(leads, triage.leads, lacks_the_text=triage.is_restored):
            why = [*leads.problems, *leads.index_problems][:1]
            return " ".join([EARLIER_STAYS, *map(code, why), *([_ONLY_THE_FACTS] if triage.is_restored else [])])
        self._panel.update(job, leads=leads)
        return _in_a_sentence(leads, self._triage(job).conclusion)

    def _triage(self, job: Job) -> Triage:
        """The job's report as it is now. Another step may have added a result since the job began."""
        triage = self._panel.triage
        job.go_on()
        assert triage
        return triage


def _in_a_sentence(leads: Leads, conclusion: Conclusion) -> str:
    if conclusion.basis in ("index", "run"):
        return conclusion_text.headline(conclusion)
    if leads.problems or leads.index_problems:
        return "The search is incomplete."
    return "No strong lead." if leads.searched else "There is no index, so no fix was looked for."


def _why_not_run(diagnosis: Diagnosis) -> list[str]:
    failures = map(get_failure, diagnosis.ids_to_reproduce)
    said = [f"{code(one.id)} has no reproducer: {one.why_no_reproducer}." for one in failures if not one.modes]
    return [*said, diagnosis.why_not_reproduced] if diagnosis.why_not_reproduced else said


def _reproduced(results: Sequence[Reproduction]) -> list[Block]:
    return reproduction_page.section(results, brief=True) if results else []


def _replayed(replay: Replay | None) -> list[Block]:
    return replay_page.part(replay, "proof") if replay else []


def _searched(leads: Leads | None) -> list[Block]:
    return leads_page.part(leads, "candidates") if leads else []
