"""Find the commit that fixed a failure, or that caused it: where to look, and what the runs then show."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import time
from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from packaging.version import Version

from diagtools.tasks.replay.commit_results import Culprit, Ending, Goal, Search
from diagtools.tasks.replay.commit_search import CommitSearch
from diagtools.tasks.replay.likely_commits import CHANGES_NOTHING, files_of_the_crash, frames_of
from diagtools.tasks.replay.replay import Run
from diagtools.tasks.replay.replayer import Replayer
from diagtools.tasks.replay.symptom import Symptom
from diagtools.upstream.revisions.repository import Commit, Repository
from diagtools.upstream.revisions.revision import SHORT_HASH, Revision, paths_that_run
from diagtools.upstream.revisions.revision_finder import Finder
from diagtools.util.errors import InputError
from diagtools.util.text import clipped, code, listing

_DAY = 86400
_DAYS_BEFORE_A_RELEASE = (0, 4, 10, 20, 40)  # at which its branch may have left main
_DISTANCES = (60, 250, 700, 1500, 3000, 6000)  # in commits
_MOST_WEIGHED_AT_FIRST, _DIFF_LINES = 2000, 400


@dataclass
class CulpritSearch:
    """Searches the commits around a revision that fails. Each run is added to `runs`."""

    replayer: Replayer
    finder: Finder
    failing: Revision
    symptom: Symptom
    runs: list[Run]
    leads: Collection[str] = ()  # the commits that the index suggests

    def fix(self, fixed_release: Version | None) -> tuple[Search, Culprit | None]:
        """Search the main branch after the failing revision. `fixed_release` is the first that was seen to work."""
        repository = self.finder.repository(self.failing.project)
        repository.refresh()
        line, times = repository.main_line, self.finder.times(repository)
        starts, tip = self._starts(repository, line), len(line) - 1
        if self.failing.commit is None and times.get(Version(self.failing.release), 0) > line[tip].time + 7 * _DAY:
            return _unanswered("fix", f"The main branch in git ends before {code(self.failing.name)} was released.")
        end = _place_at(line, times[fixed_release]) if fixed_release in times else tip
        search = self._search("fix", repository, line)
        if fixed_release:
            search.try_the_likeliest(range(starts[-1] + 1, min(end, starts[0] + _MOST_WEIGHED_AT_FIRST) + 1))
        further = [end + distance for distance in _DISTANCES[:3] if end + distance < tip]
        nearer = [starts[0] + distance for distance in _DISTANCES if starts[0] + distance < end]
        self._bisect(search, starts, [end, *further, *nearer, tip], after_a_revert=[end, tip])
        if search.turn is None:
            if search.signs.get(tip) == "fails":
                said = f"It still fails on main, at {_short(line[tip].sha)} of {_day(line[tip].time)}."
                return _ended(search, "fails-on-main", [said]), None
            return _ended(search, "no-answer", [self._why_no_turn(search, "No later commit was seen to work.")]), None
        found, culprit = self._found(search)
        tag = repository.commit(f"refs/tags/v{fixed_release}")
        if tag and culprit and culprit.commit and not repository.holds(tag.sha, culprit.commit):
            branched = f"{code(fixed_release)} left main before it, so it has a copy of the fix or never had the bug."
            found = dataclasses.replace(found, sentences=(*found.sentences, branched))
        is_unreleased = not fixed_release and line[search.turn[1]].time > max(times.values())
        return dataclasses.replace(found, only_on_main=bool(is_unreleased)), culprit

    def cause(self, good_release: Version | None) -> tuple[Search, Culprit | None]:
        """Walk back from the failing revision. `good_release` is one that the report says works."""
        repository = self.failing.repository or self.finder.repository(self.failing.project)
        if self.failing.commit:
            line = repository.line_to(self.failing.commit.sha)
            starts = [len(line) - 1]
        else:
            repository.refresh()
            line = repository.main_line
            starts = self._starts(repository, line)
        times = self.finder.times(repository)
        oldest_time = times.get(Version(self.replayer.engine.oldest_replayed), 0)
        oldest = min(_place_at(line, oldest_time), starts[-1])
        search = self._search("cause", repository, line)
        search.try_the_likeliest(range(max(oldest, starts[0] - _MOST_WEIGHED_AT_FIRST) + 1, starts[0] + 1))
        hinted = [_place_at(line, times[good_release])] if good_release in times else []
        back = [starts[0] - distance for distance in _DISTANCES if starts[0] - distance > oldest]
        self._bisect(search, starts, [*hinted, *back, oldest], after_a_revert=starts[:1])
        if search.turn is None:
            if search.signs.get(oldest) == "fails":
                said = f"It fails as far back as a replay goes, to {_short(line[oldest].sha)} of"
                return _ended(search, "never-worked", [f"{said} {_day(line[oldest].time)}."]), None
            return _ended(search, "no-answer", [self._why_no_turn(search, "No older commit was seen to work.")]), None
        if search.signs[search.turn[0]] == "invalid":
            return _ended(search, "as-old-as-the-feature", _never_valid(search)), None
        return self._found(search)

    def _search(self, goal: Goal, repository: Repository, line: Sequence[Commit]) -> CommitSearch:
        return CommitSearch(
            goal,
            line,
            self.symptom,
            replayer=self.replayer,
            finder=self.finder,
            repository=repository,
            runs=self.runs,
            leads=self.leads,
        )

    def _starts(self, repository: Repository, line: Sequence[Commit]) -> list[int]:
        """Return the places on main that should fail as the failing revision does, the newest first."""
        own = self.failing.commit or repository.commit(f"refs/tags/v{self.failing.release}")
        left = (repository.where_it_left_main(own.sha) or self.failing.left_main_at) if own else None
        if own and left and left in line:
            place = line.index(left)
            # A release may have taken the cause from a later commit of main.
            return [place] if self.failing.commit else sorted({_place_at(line, own.time), place})[::-1]
        dated = left or own
        when = dated.time if dated else self.finder.times(repository).get(Version(self.failing.release))
        if when is None:
            raise InputError(f"git has no tag for {self.failing.name}, and the package index no date")
        return sorted({_place_at(line, when - days * _DAY) for days in _DAYS_BEFORE_A_RELEASE}, reverse=True)

    def _bisect(self, search: CommitSearch, starts: list[int], others: list[int], after_a_revert: list[int]) -> None:
        search.find_a_turn(starts, others)
        # Each commit has its own requirements, unless the failure needs the reporter's.
        if not search.places_that("fails") and self.replayer.is_the_reporters(self.failing):
            with_their_own, search.steps, search.their_versions = search.steps, {}, True
            search.test(starts[:1])
            if not search.places_that("fails"):
                search.steps, search.their_versions = with_their_own, False
                return
            search.find_a_turn(starts, others)
        turn = None
        while search.turn != turn:
            search.narrow()
            turn = search.turn
            # What was taken back later is not the fix or the cause that lasted.
            if turn and (reverts := self._reverts(search, turn[1], after_a_revert[-1])):
                search.test(reverts)
                if search.signs[reverts[-1]] == search.signs[turn[0]]:
                    search.test(place for place in after_a_revert if place > reverts[-1])

    def _reverts(self, search: CommitSearch, place: int, last: int) -> list[int]:
        reverts = search.repository.reverts_of(search.line[place], search.line[last].sha)
        return sorted(search.line.index(commit) for commit in reverts if commit in search.line)[:3]

    def _found(self, search: CommitSearch) -> tuple[Search, Culprit | None]:
        assert search.turn
        low, high = search.turn
        culprit = Culprit(None, before=search.steps[low].run, after=search.steps[high].run)
        said = ["Every commit ran with the reporter's versions of the requirements."] if search.their_versions else []
        if high - low > 1:
            weights = search.likelihood.weights(range(low + 1, high + 1))
            candidates = tuple(search.line[place].sha for place in weights if weights[place] > CHANGES_NOTHING)
            between = [self.runs[step.run] for place, step in sorted(search.steps.items()) if low < place < high]
            said += (
                [f"No commit between them gave an answer. {_why_unclear(self.symptom, between[0])}"] if between else []
            )
            return _ended(search, "range", said), dataclasses.replace(culprit, candidates=candidates)
        commit, diff = search.line[high], _diff(search, high)
        before, after = self.runs[search.steps[low].run], self.runs[search.steps[high].run]
        moved = [name for name in list(after.packages)[1:] if after.packages[name] != before.packages.get(name)]
        versions = listing(code(f"{name} {after.packages[name]}", 60) for name in moved)
        if search.is_due_to_the_requirements(low, high):
            newer = f"No commit is the {search.goal}. It turns at {_named(commit)} only since newer packages come there"
            return _ended(search, "no-answer", [f"{newer}{f', such as {versions}' if versions else ''}."]), None
        said += [f"With it came {versions}, which may be what matters."] if versions else []
        if self.symptom.is_in_a_kernel:
            failing, other, which = (before, after, "With") if search.goal == "fix" else (after, before, "Before")
            handed = f"{which} it the kernel gets {self.symptom.handed_instead(failing, other)}"
            said.insert(0, f"{handed}, which the report's error names. Whether that works takes a real GPU.")
        crashing = "".join(frame.function for frame in frames_of(self.symptom.run)[:1])
        if search.goal == "cause" and set(re.findall(rf"(?m)^([-+]).*\bdef {re.escape(crashing)}\(", diff)) == {"+"}:
            said.append(f"It added {code(crashing)}, so the bug is as old as that function.")
        if again := [place for place in search.places_that(search.signs[low]) if place > high]:
            what = "fails" if search.goal == "fix" else "works"
            said.append(f"Later it {what} again, on {_named(search.line[again[0]])}.")
        culprit = dataclasses.replace(culprit, commit=commit.sha, number=commit.number, title=commit.title)
        culprit = dataclasses.replace(culprit, day=_day(commit.time), diff=clipped(diff, _DIFF_LINES))
        return _ended(search, "found", said), culprit

    def _why_no_turn(self, search: CommitSearch, usual: str) -> str:
        if not search.places_that("fails"):
            usual = f"No commit that was run fails as {code(self.failing.name)} does."
        unclear = [self.runs[search.steps[place].run] for place in search.places_that("unclear", "invalid")]
        return " ".join([usual, *(_why_unclear(self.symptom, run) for run in unclear[-1:])])


def _never_valid(search: CommitSearch) -> list[str]:
    assert search.turn
    low, high = search.turn
    since = "The first commit that takes it is" if high - low == 1 else "The oldest commit that was seen to take it is"
    return [
        "No older commit was seen to work, since this launch was not valid before.",
        f"{since} {_named(search.line[high])}, and it fails.",
        _why_unclear(search.symptom, search.runs[search.steps[low].run]),
        "So the bug is as old as the feature, unless an older setting chose the same code.",
    ]


def _why_unclear(symptom: Symptom, run: Run) -> str:
    if lost := symptom.lost_flags(run):
        return f"{code(run.name)} does not take {listing(code(flag, 60) for flag in lost[:3])}."
    if run.error:
        return f"{code(run.name)} stops on {code(f'{run.error.type}: {run.error.message}', 160)}."
    return f"On {code(run.name)}: {run.why or 'The kernel is not called.'}"


def _diff(search: CommitSearch, place: int) -> str:
    repository, pair = search.repository, (search.line[place - 1].sha, search.line[place].sha)
    with contextlib.suppress(InputError):  # offline, the commit's name must do
        (diff,) = repository.diffs([pair], paths_that_run(repository.project))
        crashing = tuple(f"diff --git a/{path} " for path in files_of_the_crash(search.symptom.run, repository))
        parts = re.split(r"(?m)^(?=diff --git )", diff)
        return "".join(sorted(parts, key=lambda part: not part.startswith(crashing))).rstrip()
    return ""


def _ended(search: CommitSearch, ending: Ending, sentences: Sequence[str]) -> Search:
    places = [*search.steps, *search.likelihood.weighed]
    first = min(places, default=0)
    steps = tuple(dataclasses.replace(step, position=step.position - first) for step in search.steps.values())
    return Search(search.goal, ending, tuple(sentences), steps, max(places, default=-1) - first + 1)


def _unanswered(goal: Goal, why: str) -> tuple[Search, None]:
    return Search(goal, "no-answer", (why,)), None


def _place_at(line: Sequence[Commit], when: int) -> int:
    """Return the place of the commit that was the newest at that time."""
    return max(0, bisect_right(line, when, key=lambda commit: commit.time) - 1)


def _named(commit: Commit) -> str:
    return f"{_short(commit.sha)} (#{commit.number})" if commit.number else _short(commit.sha)


def _short(sha: str) -> str:
    return code(sha[:SHORT_HASH])


def _day(when: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(when))
