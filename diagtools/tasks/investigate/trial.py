"""The runs of one report, added a step at a time. It runs the launch and the requests, and never a script."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from packaging.version import Version

from diagtools.engines.registry import SERVERS
from diagtools.ingest.parse.requests.in_sources import asked_in
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.model.launch_models import checked_model_folder, without_its_draft
from diagtools.tasks.replay.preparation import NO_LAUNCH, prepared, replayable_launch
from diagtools.tasks.replay.release_choice import NoReleaseError, good_release, replayed_releases
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.tasks.replay.replay_options import Options, reporters_revisions
from diagtools.tasks.replay.replayer import Attempt
from diagtools.tasks.replay.requests.exchange import Said
from diagtools.tasks.replay.requests.given_workload import listed_blocks
from diagtools.tasks.replay.requests.workload import Workload, with_the_reports
from diagtools.tasks.replay.run_replay import with_verdict
from diagtools.tasks.replay.search import proposals
from diagtools.tasks.replay.search.change_verdict import prove, steady_differences
from diagtools.tasks.replay.search.culprit_search import STALE_SECONDS
from diagtools.tasks.replay.search.fix_search import workarounds
from diagtools.tasks.replay.search.searches import Searches
from diagtools.tasks.replay.search.symptom import Symptom
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.revisions.revision import Revision
from diagtools.upstream.revisions.revision_finder import Finder
from diagtools.util.text import code

_IN_ITS_PLACE = "The model's files are missing, so a small made-up Llama ran in its place."


def why_not_to_run(diagnosis: Diagnosis) -> str | None:
    """Return a sentence on why a run would show nothing new, or None if it may."""
    report, known = diagnosis.report, diagnosis.explanation
    if known and known.confidence == "confirmed" and known.fixed_in:
        return "The failure and its fix are known."
    if report.engine not in SERVERS:
        return NO_LAUNCH
    if report.root_error is None and diagnosis.report_kind == "slow":
        return "The report is about speed, which a simulation does not have."
    if not (report.root_error or report.launches or report.shows_launch or "request" in report.enclosures):
        return "The report has no error, launch or request."
    return None


class Trial:
    """A report's launch, ready to run. Raises NotReplayableError or UnavailableError if it cannot be."""

    def __init__(
        self,
        diagnosis: Diagnosis,
        options: Options,
        finder: Finder,
        notes: list[str],
        *,
        deadline: float = math.inf,
        progress: bool = False,
    ) -> None:
        report = diagnosis.report
        self._report = report
        self._finder = finder
        self._notes = notes
        self._engine = SERVERS[str(report.engine)]
        asked, error = asked_in(diagnosis.sources, report.engine), report.root_error
        folders = checked_model_folder(options.model_dir), checked_model_folder(options.draft_dir)
        launch = replayable_launch(report, Workload(), folders[0])
        workload = with_the_reports(Workload(), asked, report, launch, notes)
        empty = Replay(
            (),
            engine=report.engine,
            reported_error=error.headline if error else None,
            blocks=listed_blocks(asked.blocks, Options()),
            said=Said(asked.output[1], f"line {asked.output[0].line}") if asked.output else None,
        )
        self._replay, self.replayer = prepared(empty, report, self._engine, launch, folders, notes, progress)
        self.replayer.workload = workload
        self.replayer.deadline = deadline
        self.replayer.reuses_every_run = True
        self.runs: list[Run] = []
        self._launches: list[tuple[Revision, Run]] = []

    @property
    def replay(self) -> Replay:
        """All that has been run so far. It is not redacted."""
        notes = list(self._notes)
        chosen = [revision for revision, _ in self._launches]
        replay = dataclasses.replace(self._replay, runs=tuple(self.runs))
        replay = with_verdict(replay, self._report, self.replayer, chosen, notes)
        return dataclasses.replace(replay, notes=tuple(dict.fromkeys(notes)))

    @property
    def fails(self) -> bool:
        """Whether a run has shown the report's failure, so that a search has a test to go by."""
        return what_ran.fails_as_reported(self.replay, self._report)

    @property
    def lacks_its_model(self) -> bool:
        """Whether every run must stop where the model is read."""
        return self.replayer.lacks_model is not None

    def reported_revisions(self) -> list[Revision]:
        """Return the reporter's commit or release or, if that is not known or too old, the newest release."""
        try:
            return reporters_revisions(self._report, self._engine, self._finder, self._notes)
        except NoReleaseError as lack:
            if (newest := self._newest_release()) is None:
                raise
            self._notes.append(f"{lack.reason} So {code(newest.name)} was run.")
            return [newest]

    def main(self, commit: str = what_ran.MAIN) -> Revision:
        """Return the main branch, at its newest commit or at this one. Raises InputError or UnavailableError."""
        revision = self._finder.find(self._engine, commit)
        if revision.commit and revision.repository:
            release, made = list(self._finder.times(revision.repository).items())[-1]
            if made > revision.commit.time + STALE_SECONDS:  # "still on main" would be said of old code
                raise UnavailableError(f"the main branch in git ends before {release} was released; fetch it")
        return dataclasses.replace(revision, name=what_ran.MAIN)

    def run_on(self, revisions: Sequence[Revision], *, with_the_newest_release: bool = False) -> None:
        """Run the launch as it is. Without the model's files, try whether any model shows the error."""
        attempts = [Attempt(one, their_versions=self.replayer.is_the_reporters(one)) for one in revisions]
        newest = self._newest_release() if with_the_newest_release else None
        if newest and all(Version(newest.version) > Version(one.version) for one, _ in self._launches):
            attempts.append(Attempt(newest, "release"))
        runs = self.replayer.run_all(attempts)
        if self.lacks_its_model and self._report.root_error and not self.runs and not _shows_the_error(runs):
            runs = self._with_a_made_up_model(attempts) or runs
        self.runs += runs
        self._launches += zip(revisions, runs, strict=False)

    def compare_the_answers(self) -> None:
        """Where the reporter's request raises nothing, note how the last revision answers it unlike the first."""
        revision, first = self._launches[0]
        last = self._launches[-1][1]
        is_about_an_answer = self._report.root_error is None and first.subject == "request"
        if is_about_an_answer and first is not last and self.replayer.models:
            attempt = Attempt(revision, their_versions=self.replayer.is_the_reporters(revision))
            found = steady_differences(self.replayer, attempt, self.runs, [0, self.runs.index(last)])
            self._replay = dataclasses.replace(self._replay, differences=tuple(found))

    def find_fix(self) -> None:
        """Look for the release and the commit with which the failure went, and for a workaround."""
        self._search(Options(find_fix=True), self._failing())

    def find_cause(self) -> None:
        """Look for the commit that brought the failure."""
        self._search(Options(find_cause=True), self._failing()[:1])

    def find_workarounds(self) -> None:
        """Run the reporter's revision without each of their settings."""
        if not any(run.purpose == "workaround" for run in self.runs):  # the search for the fix tries them too
            self.runs += workarounds(self.replayer, self._failing()[0][0])

    def prove(self, number: int) -> None:
        """Run before and after a pull request. Raises InputError or UnavailableError if it cannot be had."""
        proposal = proposals.of_pull_request(self._finder, self._engine, number)
        changes, differences = prove(self.replayer, [proposal], None, self.runs)
        self._replay = dataclasses.replace(
            self._replay,
            changes=(*self._replay.changes, *changes),
            differences=(*self._replay.differences, *differences),
        )

    def _newest_release(self) -> Revision | None:
        releases = replayed_releases(self._engine, self._notes)
        return Revision.of_release(self._engine, str(releases[-1])) if releases else None

    def _with_a_made_up_model(self, attempts: Sequence[Attempt]) -> list[Run]:
        """Return the runs only if one shows the report's error. Any other error may come from the wrong model."""
        launch = without_its_draft(self.replayer.launch)
        replayer = dataclasses.replace(self.replayer, launch=launch, lacks_model=None, command=None, loaded=set())
        runs = replayer.run_all(attempts)
        if not _shows_the_error(runs):
            self._notes.append("With a small made-up Llama in place of the model, the error did not show.")
            self.replayer.loaded |= replayer.loaded
            return []
        self.replayer = replayer
        self._replay = dataclasses.replace(self._replay, assumed=(*self._replay.assumed, _IN_ITS_PLACE))
        return runs

    def _failing(self) -> list[tuple[Revision, Run]]:
        reported, machine = self.replayer.reported, self.replayer.machine
        return [(revision, run) for revision, run in self._launches if Symptom.of(run, reported, machine)]

    def _search(self, options: Options, launches: Sequence[tuple[Revision, Run]]) -> None:
        good = good_release(self._engine, self._report.regression, self._notes)
        searches = Searches(self.replayer, self._finder, options, self.runs, self._notes)
        self._replay = searches.add_to(self._replay, launches, good)


def _shows_the_error(runs: Sequence[Run]) -> bool:
    return any(run.outcome == "same-error" for run in runs)
