"""Where in a history to look for the commit that fixed a failure, or that caused it."""

from __future__ import annotations

import dataclasses
from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from packaging.version import Version

from diagtools.tasks.replay.replay import Run
from diagtools.tasks.replay.replayer import Replayer
from diagtools.tasks.replay.search import search_endings
from diagtools.tasks.replay.search.commit_results import Culprit, Goal, Search
from diagtools.tasks.replay.search.commit_search import CommitSearch
from diagtools.tasks.replay.search.symptom import Symptom
from diagtools.upstream.revisions.repository import Commit, Repository
from diagtools.upstream.revisions.revision import Revision
from diagtools.upstream.revisions.revision_finder import Finder
from diagtools.util.errors import InputError
from diagtools.util.text import code

_DAY = 86400
STALE_SECONDS = 2 * _DAY  # a main branch with no commit for so long before a release has not been fetched
_DAYS_BEFORE_A_RELEASE = (0, 4, 10, 20, 40)  # at which its branch may have left main
_DISTANCES = (60, 250, 700, 1500, 3000, 6000)  # in commits
_MOST_WEIGHED_AT_FIRST = 2000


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
            return _main_ends_before(self.failing.name), None
        if fixed_release in times and times[fixed_release] > line[tip].time + STALE_SECONDS:
            return _main_ends_before(str(fixed_release)), None
        end = _place_at(line, times[fixed_release]) if fixed_release in times else tip
        search = self._search("fix", repository, line)
        if fixed_release:
            search.try_the_likeliest(range(starts[-1] + 1, min(end, starts[0] + _MOST_WEIGHED_AT_FIRST) + 1))
        further = [end + distance for distance in _DISTANCES[:3] if end + distance < tip]
        nearer = [starts[0] + distance for distance in _DISTANCES if starts[0] + distance < end]
        self._bisect(search, starts, [end, *further, *nearer, tip], after_a_revert=[end, tip])
        if search.turn is None:
            return search_endings.without_a_turn(search, self.failing.name, farthest=tip), None
        found, culprit = search_endings.at_the_turn(search)
        if fixed_release and culprit and culprit.commit:
            doubts = _doubts_on_the_release(repository, fixed_release, culprit.commit)
            found = dataclasses.replace(found, sentences=(*found.sentences, *doubts))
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
            return search_endings.without_a_turn(search, self.failing.name, farthest=oldest), None
        return search_endings.at_the_turn(search)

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
            with_their_own = search.steps
            search.steps = {}
            search.their_versions = True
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
        # Only a commit that says so counts. A change that was undone silently and made again may be named too early.
        reverts = search.repository.reverts_of(search.line[place], search.line[last].sha)
        return sorted(search.line.index(commit) for commit in reverts if commit in search.line)[:3]


def _main_ends_before(release: str) -> Search:
    return Search("fix", "no-answer", (f"The main branch in git ends before {code(release)} was released.",))


def _doubts_on_the_release(repository: Repository, release: Version, fix: str) -> list[str]:
    """A release from an older branch can work because it never had the cause."""
    tag = repository.commit(f"refs/tags/v{release}")
    if tag is None:
        return [f"git has no tag for {code(release)}, so whether it has this commit or never had the bug is unknown."]
    if not repository.holds(tag.sha, fix):
        return [f"{code(release)} left main before it, so it has a copy of the fix or never had the bug."]
    return []


def _place_at(line: Sequence[Commit], when: int) -> int:
    """Return the place of the commit that was the newest at that time."""
    return max(0, bisect_right(line, when, key=lambda commit: commit.time) - 1)
