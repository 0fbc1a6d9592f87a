"""What follows a launch that fails: the search for its fix, for its cause, and for a smaller launch."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from packaging.version import Version

from diagtools.engines.versions import release_of
from diagtools.tasks.leads.history_search import Indexes
from diagtools.tasks.replay.replay import Replay, Run, why_not_an_upgrade
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.replay.replayer import Replayer
from diagtools.tasks.replay.requests.answer_differences import differences, is_telling, values_of
from diagtools.tasks.replay.sandbox.confined_run import why_no_sandbox
from diagtools.tasks.replay.search.commit_results import Culprit, Goal, Search
from diagtools.tasks.replay.search.culprit_search import CulpritSearch
from diagtools.tasks.replay.search.fix_search import later_releases, workarounds
from diagtools.tasks.replay.search.shrink import shrink
from diagtools.tasks.replay.search.symptom import Symptom
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.revisions.revision import Revision
from diagtools.upstream.revisions.revision_finder import Finder
from diagtools.upstream.tracker.index_file import index_path
from diagtools.util.errors import InputError


@dataclasses.dataclass
class Searches:
    """Adds to `runs` and `notes` as it goes."""

    replayer: Replayer
    finder: Finder
    options: Options
    runs: list[Run]
    notes: list[str]

    def add_to(self, replay: Replay, launches: Sequence[tuple[Revision, Run]], good: str | None) -> Replay:
        """Return the replay with what the options ask for. `good` is a release that the report says works."""
        replayer, options = self.replayer, self.options
        asked = {"fix": options.find_fix, "cause": options.find_cause, "smaller launch": options.shrink}
        symptoms = [(revision, Symptom.of(run, replayer.reported, replayer.machine)) for revision, run in launches]
        failing = [(revision, symptom) for revision, symptom in symptoms if symptom]
        failing.sort(key=lambda pair: (not pair[1].is_in_a_kernel, _age(pair[0])))
        if not failing and (options.find_fix or options.find_cause) and self._has_answers(replay, launches):
            return self._follow_the_answer(replay, launches, good)
        if not failing:
            if wanted := " or ".join(name for name in asked if asked[name]):
                self.notes.append(f"No {wanted} was looked for, since the launch did not fail as reported.")
            return replay
        revision, symptom = failing[-1]
        if options.find_fix:
            replay = self._fix(replay, revision, symptom)
        if symptom.has_no_test:
            if options.find_cause or options.shrink:
                self.notes.append(
                    "The report's error names no size of the kernel's call, so there is no test to go by."
                )
            return replay
        if options.find_cause:
            replay = self._cause(replay, revision, symptom, good)
        if options.shrink and replayer.workload.script is not None:
            self.notes.append("A script is not cut down, and it has no launch to cut.")
        elif options.shrink:
            replay = dataclasses.replace(replay, shrunk=shrink(replayer, revision, symptom, self.runs))
        return replay

    def _has_answers(self, replay: Replay, launches: Sequence[tuple[Revision, Run]]) -> bool:
        """Say whether a search can go by what was answered, since there is no error to go by."""
        started = [run for _, run in launches if run.outcome == "started"]
        if replay.differences:
            return bool(started)  # a pull request of FlashInfer's gives differences, and no revision to search from
        return self.replayer.reported is None and any(run.subject != "launch" for run in started)

    def _follow_the_answer(self, replay: Replay, launches: Sequence[tuple[Revision, Run]], good: str | None) -> Replay:
        """Between two revisions, follow their most telling difference. From one, follow any that is telling."""
        answered = sorted((pair for pair in launches if pair[1].outcome == "started"), key=lambda pair: _age(pair[0]))

        def symptom_of(run: Run) -> Symptom:
            known = [(one.request, one.what) for one in replay.differences[:1]]
            telling = [key for key in values_of(run) if is_telling(key[1])]
            return Symptom(run, self.replayer.machine, followed=tuple(known or telling))

        if self.options.find_fix:
            replay = self._fix(replay, answered[0][0], symptom_of(answered[0][1]))
        if self.options.find_cause:
            older = answered[0][0].release if len(answered) > 1 else None
            replay = self._cause(replay, answered[-1][0], symptom_of(answered[-1][1]), good or older)
        if self.options.shrink:
            self.notes.append("Nothing was cut down, since there is no error that must stay.")
        return replay

    def _cause(self, replay: Replay, revision: Revision, symptom: Symptom, good: str | None) -> Replay:
        search, culprit = self._in_git("cause", revision, symptom, release_of(good))
        return dataclasses.replace(replay, caused_by=culprit, searches=(*replay.searches, search))

    def _fix(self, replay: Replay, revision: Revision, symptom: Symptom) -> Replay:
        if not replay.differences:  # or two revisions that differ are at hand
            self.runs += later_releases(self.replayer, revision, symptom, self.runs, self.notes)
        released = [(release_of(run.name), run) for run in self.runs if run.revision is None and not run.change]
        later = {release: run for release, run in released if release and release > Version(revision.version)}
        failing = [release for release, run in later.items() if symptom.sign(run) == "fails"]
        since = max(failing, default=Version(revision.version))
        first = min((one for one, run in later.items() if one > since and symptom.is_gone(run)), default=None)
        if symptom.followed:
            if first and not replay.differences:
                pair = self.runs.index(symptom.run), self.runs.index(later[first])
                replay = dataclasses.replace(replay, differences=tuple(differences(self.runs, pair)))
        elif symptom.is_in_a_kernel:
            self.notes.append("No release is called a fix. Compare what each one hands the kernel.")
        else:
            self.runs += workarounds(self.replayer, revision)
            if note := why_not_an_upgrade(self.runs, str(first)):
                self.notes.append(note)
            elif first:
                replay = dataclasses.replace(replay, fixed_in={self.replayer.engine.package: str(first)})
        if self.options.releases_only or symptom.has_no_test:
            return replay
        last = Revision.of_release(revision.project, str(since)) if failing else revision
        search, culprit = self._in_git("fix", last, symptom, first)
        newest_fails = bool(later) and max(later) in failing
        search = dataclasses.replace(search, only_on_main=bool(culprit) and (search.only_on_main or newest_fails))
        return dataclasses.replace(replay, fixed_by=culprit, searches=(*replay.searches, search))

    def _in_git(
        self, goal: Goal, failing: Revision, symptom: Symptom, works: Version | None
    ) -> tuple[Search, Culprit | None]:
        """`works` is a release without the failure: a later one for a fix, and an older one for a cause."""
        try:
            if cause := why_no_sandbox():
                raise UnavailableError(f"a commit runs only in the sandbox, and {cause}")
            search = CulpritSearch(self.replayer, self.finder, failing, symptom, self.runs, self._leads(goal))
            return search.fix(works) if goal == "fix" else search.cause(works)
        except (InputError, UnavailableError) as error:  # what has been run so far is worth showing
            return Search(goal, "no-answer", (f"The commits could not be searched: {error}.",)), None

    def _leads(self, goal: Goal) -> set[str]:
        """Return the commits that the index suggests, if there is one."""
        if self.replayer.report is None or not index_path(self.replayer.engine).is_file():
            return set()
        with Indexes() as indexes:
            leads = indexes.search(Diagnosis(self.replayer.report))
        return {lead.commit for lead in (leads.fixes if goal == "fix" else leads.culprits) if lead.commit}


def _age(revision: Revision) -> tuple[Version, int]:
    """A commit's version ends in its hash, which says nothing of the order."""
    return Version(revision.version.partition("+")[0]), revision.commit.time if revision.commit else 0
