"""Take the steps of an investigation in order, and stop when one settles it."""

from __future__ import annotations

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from diagtools.analysis.clues.refusal import refusal_in
from diagtools.facts.redact import Redactor
from diagtools.tasks.investigate.investigation import RUN_STEPS, Investigation, Step, StepName, Wanted
from diagtools.tasks.investigate.trial import Trial, why_not_to_run
from diagtools.tasks.leads.history_search import Indexes
from diagtools.tasks.leads.lead_search import search_releases, with_git
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.model.launch_models import checked_model_folder
from diagtools.tasks.replay.preparation import NO_LAUNCH
from diagtools.tasks.replay.release_choice import NotReplayableError
from diagtools.tasks.replay.replay_options import Options, engine_of, several
from diagtools.tasks.replay.replayer import OUT_OF_TIME
from diagtools.tasks.replay.shared_replay import shared
from diagtools.tasks.triage.diagnose import diagnose
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import using_cache
from diagtools.upstream.revisions.revision_finder import Finder
from diagtools.util.errors import InputError, checked_time_limit

SECONDS = 900
_CANCELLED = "It was cancelled."
_NOTHING_FAILED = "The failure did not show, so there is nothing to go by."
_MOST_PULLS = 3
_SHARE_FOR_PULLS = 1 / 3  # of the time that is left, which a bisect could otherwise use up
_GOES_ON = "The time limit was reached. Each run is kept, so the same command goes on from here."


def investigate(
    report: str | Diagnosis,
    *,
    model_dir: str | Path | None = None,
    draft_dir: str | Path | None = None,
    git: str | Path | Sequence[str | Path] = (),
    time_limit: float | None = None,
    on_step: Callable[[Investigation], object] | None = None,
    redact: bool = True,
    progress: bool = False,
) -> Investigation:
    """Search, run and bisect a report within `time_limit` seconds. `on_step` gets what is known after each step."""
    diagnosis = report if isinstance(report, Diagnosis) else diagnose(report, redact=redact)
    options = Options(model_dir=model_dir, draft_dir=draft_dir, git=several(git), time_limit=time_limit)
    return Investigator(diagnosis, options, Redactor() if redact else None, progress=progress).run(on_step)


class Investigator:
    """One investigation. Raises InputError for a bad option, before any step is taken."""

    def __init__(self, diagnosis: Diagnosis, options: Options, redactor: Redactor | None, *, progress: bool) -> None:
        checked_time_limit(options.time_limit)
        for folder in (options.model_dir, options.draft_dir):
            checked_model_folder(folder)
        self._diagnosis, self._options, self._redactor, self._progress = diagnosis, options, redactor, progress
        self._deadline = time.monotonic() + (options.time_limit or SECONDS)
        self._notes: list[str] = []
        self._finder = Finder([Path(folder).expanduser() for folder in options.git], self._notes, progress=progress)
        if diagnosis.report.engine != "flashinfer":
            engine_of(options, diagnosis.report, self._finder)  # it refuses another engine's git folder
        self._followed = Leads()
        self._leads: Leads | None = None
        self._trial: Trial | None = None
        self._wanted = Wanted()
        self._on_start: Callable[[Step], object] | None = None

    def run(
        self,
        on_step: Callable[[Investigation], object] | None,
        wanted: Wanted | None = None,
        on_start: Callable[[Step], object] | None = None,
    ) -> Investigation:
        """Take every step that can add something, or those that are `wanted`. `on_start` gets each as it begins."""
        self._wanted = wanted or Wanted()
        self._on_start = on_start
        steps: list[Step] = []
        with using_cache():
            for step in self._steps():
                steps.append(step)
                if on_step:
                    on_step(self._so_far(steps))
        return self._so_far(steps)

    def _steps(self) -> Iterator[Step]:
        yield Step("rules")
        wanted = self._wanted
        if wanted.includes("index", "pull-request"):
            yield self._step("index", self._search)
        if not wanted.includes(*RUN_STEPS):
            return
        why = why_not_to_run(self._diagnosis)
        if why and (wanted.only is None or why == NO_LAUNCH):
            yield Step("reported", why_not=why)
            return
        yield self._step("reported", self._run_as_reported)
        trial = self._trial
        if trial is None or not trial.runs or (trial.lacks_its_model and not trial.fails):
            return
        if wanted.includes("newest"):
            yield self._step("newest", lambda: self._run_the_newest(trial))
        if trial.fails:
            yield from self._follow_the_failure(trial)
        elif wanted.only is not None:
            yield from (Step(name, why_not=_NOTHING_FAILED) for name in RUN_STEPS[2:] if name in wanted.only)

    def _follow_the_failure(self, trial: Trial) -> Iterator[Step]:
        names = self._wanted.only or self._worth_taking(trial)
        pulls = self._pulls_to_prove() if "pull-request" in names else []
        if pulls:
            trial.replayer.deadline -= max(0, self._deadline - time.monotonic()) * _SHARE_FOR_PULLS
        if "fix" in names:
            yield self._step("fix", lambda: self._find_the_fix(trial))
        if "workarounds" in names:
            yield self._step("workarounds", trial.find_workarounds)
        if "cause" in names:
            yield self._step("cause", trial.find_cause)
        trial.replayer.deadline = self._deadline
        if self._wanted.only is None and what_ran.works_on_main(trial.replay):
            return
        for number in pulls:
            yield self._step("pull-request", functools.partial(trial.prove, number), number)
        if self._wanted.only and "pull-request" in names and not pulls:
            yield Step("pull-request", why_not="The index has no open pull request for this report.")

    def _worth_taking(self, trial: Trial) -> list[StepName]:
        if not what_ran.fails_on_main(trial.replay):
            return ["fix", "pull-request"]
        if refusal_in(self._diagnosis.report):
            return ["workarounds", "pull-request"]
        return ["workarounds", "cause", "pull-request"]

    def _step(self, name: StepName, take: Callable[[], None], number: int | None = None) -> Step:
        if (name, number) in self._wanted.cancelled:
            return Step(name, number=number, why_not=_CANCELLED)
        if self._on_start:
            self._on_start(Step(name, number=number))
        started = time.monotonic()
        first = self._runs_so_far()
        why_not = None
        try:
            if started >= self._deadline:
                raise NotReplayableError(OUT_OF_TIME)
            take()
        except NotReplayableError as reason:
            why_not = str(reason)
        except (InputError, UnavailableError) as error:  # what the other steps find is still worth showing
            why_not = f"It cannot be done here: {error}."
        if self._trial and not self._trial.replayer.seconds_left:
            self._notes.append(_GOES_ON)
        if why_not and self._redactor:
            why_not = self._redactor.text(why_not)
        runs = tuple(range(first, self._runs_so_far()))
        return Step(name, round(time.monotonic() - started, 1), runs, number, why_not)

    def _runs_so_far(self) -> int:
        return len(self._trial.runs) if self._trial else 0

    def _search(self) -> None:
        report, withheld = self._diagnosis.report, self._diagnosis.no_leads_because
        self._followed = with_git(search_releases(report, progress=self._progress, withheld=withheld), self._finder)
        with Indexes() as indexes:
            self._leads = indexes.search(self._diagnosis, self._followed)

    def _run_as_reported(self) -> None:
        self._trial = Trial(
            self._diagnosis, self._options, self._finder, self._notes, deadline=self._deadline, progress=self._progress
        )
        self._trial.run_on(self._trial.reported_revisions())

    def _run_the_newest(self, trial: Trial) -> None:
        try:
            main = trial.main()
        except (InputError, UnavailableError):
            trial.run_on([], with_the_newest_release=trial.fails)
            raise
        trial.run_on([main], with_the_newest_release=trial.fails)
        trial.compare_the_answers()

    def _find_the_fix(self, trial: Trial) -> None:
        trial.find_fix()
        if self._leads and trial.replay.fixed_in:  # which leaves only that release's changes as candidates
            with Indexes() as indexes:
                self._leads = indexes.search(self._diagnosis, self._followed, trial.replay)

    def _pulls_to_prove(self) -> list[int]:
        """Return the open pull requests of the engine that have a real reason, those that claim the report first."""
        project = self._diagnosis.report.engine
        pulls = (pull for pull in (self._leads.open if self._leads else ()) if pull.project == project)
        return [pull.number for pull in pulls if pull.number and pull.has_a_reason][:_MOST_PULLS]

    def _so_far(self, steps: Sequence[Step]) -> Investigation:
        diagnosis = self._diagnosis
        found = Investigation(diagnosis.report, diagnosis.opening, diagnosis.sources, self._leads, steps=tuple(steps))
        if not (self._trial and self._trial.runs):
            return found
        replay = shared(self._trial.replay, self._redactor)
        return dataclasses.replace(found.with_replay(replay), replay=replay)
