"""Bisect a line of commits with the report's own failure as the test."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, zip_longest

from diagtools.tasks.replay.replay import Run
from diagtools.tasks.replay.replayer import Attempt, Replayer, runs_at_once
from diagtools.tasks.replay.search.bisection import last_turn, next_places
from diagtools.tasks.replay.search.commit_results import Goal, Sign, Step
from diagtools.tasks.replay.search.likely_commits import LIKELY, Likelihood
from diagtools.tasks.replay.search.symptom import Symptom
from diagtools.upstream.revisions.repository import Commit, Repository
from diagtools.upstream.revisions.revision_finder import Finder

# Past these a search gives up. Commits that give no answer come in long rows, and each costs a start of the engine.
_MOST_RUNS, _MOST_UNCLEAR = 80, 16


class CommitSearch:
    """One bisect. A place is a commit's index in `line`, which is oldest first. Each run is added to `runs`."""

    def __init__(
        self,
        goal: Goal,
        line: Sequence[Commit],
        symptom: Symptom,
        *,
        replayer: Replayer,
        finder: Finder,
        repository: Repository,
        runs: list[Run],
        leads: Collection[str],
    ) -> None:
        self.goal = goal
        self.line = line
        self.symptom = symptom
        self.repository = repository
        self.runs = runs
        self.likelihood = Likelihood(repository, line, goal, symptom.run, replayer.loaded, leads)
        self.steps: dict[int, Step] = {}
        self.their_versions = False
        self._replayer, self._finder = replayer, finder

    @property
    def signs(self) -> dict[int, Sign]:
        """What each place that was run has shown."""
        return {place: step.sign for place, step in self.steps.items()}

    @property
    def turn(self) -> tuple[int, int] | None:
        """The nearest two places that were run, between which the failure went or came."""
        if self.goal == "fix":
            return last_turn(self.signs, ["fails"], "works")
        return last_turn(self.signs, ["works"], "fails") or last_turn(self.signs, ["invalid"], "fails")

    @property
    def has_given_up(self) -> bool:
        """Whether it has used up its runs, or its time."""
        if not self._replayer.seconds_left:
            return True
        unanswered = ("unclear", "invalid") if self.goal == "fix" else ("unclear",)
        return len(self.steps) >= _MOST_RUNS or sum(sign in unanswered for sign in self.signs.values()) >= _MOST_UNCLEAR

    def places_that(self, *signs: Sign) -> list[int]:
        """Return the places that were run and have one of these signs, oldest first."""
        return sorted(place for place, sign in self.signs.items() if sign in signs)

    def try_the_likeliest(self, places: range) -> None:
        """Run the commits that stand out, and their parents. If one is right, the search is over."""
        weights = self.likelihood.weights(places)
        ranked = sorted(weights, key=lambda place: (-weights[place], place if self.goal == "fix" else -place))
        best = [place for place in ranked[: max(1, runs_at_once() // 2)] if weights[place] >= LIKELY]
        self.test(place - back for place in best for back in (1, 0))

    def find_a_turn(self, failing: Sequence[int], others: Sequence[int]) -> None:
        """Run places that should fail and places that may work, each in their order, until two show a turn."""
        while not (self.turn or self.has_given_up):
            failed = self.places_that("fails")
            to_fail = [] if failed else [place for place in failing if place not in self.steps]
            to_work = [place for place in others if place not in self.steps and self._beyond(failed, place)]
            if not (failed or to_fail):
                return
            batch = [place for place in dict.fromkeys(chain(*zip_longest(to_fail, to_work))) if place is not None]
            if not batch:
                return
            self.test(batch[: runs_at_once()])

    def narrow(self) -> None:
        """Go on until the two places of the turn are neighbours, or all between them gave no answer."""
        while (turn := self.turn) and not self.has_given_up:
            weights = self.likelihood.weights(range(turn[0] + 1, turn[1] + 1))
            places = next_places(*turn, self.steps, weights.__getitem__, runs_at_once())
            if not places:
                return
            self.test(places)

    def test(self, places: Iterable[int]) -> None:
        """Run these places side by side."""
        new = [place for place in dict.fromkeys(places) if place not in self.steps]
        revisions = (self._finder.at(self.repository, self.line[place]) for place in new)
        attempts = [Attempt(revision, "commit", their_versions=self.their_versions) for revision in revisions]
        for place, run in zip(new, self._replayer.run_all(attempts), strict=True):
            commit = self.line[place]
            self.steps[place] = Step(place, len(self.runs), self.symptom.sign(run), commit.number, commit.title)
            self.runs.append(run)

    def is_due_to_the_requirements(self, low: int, high: int) -> bool:
        """Say whether two neighbours differ only in the packages of their times, since a release lies between them."""
        old, new = (self._finder.at(self.repository, self.line[place]) for place in (low, high))
        if old.release == new.release:
            return False
        alike = Attempt(dataclasses.replace(old, release=new.release), "commit", their_versions=self.their_versions)
        self.runs += self._replayer.run_all([alike])
        return self.symptom.sign(self.runs[-1]) == self.signs[high]

    def _beyond(self, failing: Sequence[int], place: int) -> bool:
        """Say whether a place lies past all that fail, in the direction of the search."""
        return all(place > other if self.goal == "fix" else place < other for other in failing)
