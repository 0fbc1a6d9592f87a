"""What the runs of a bisect show: a commit, a range, or why there is neither."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import time
from collections.abc import Sequence

from diagtools.engines.versions import SHORT_HASH
from diagtools.tasks.replay.replay import Run
from diagtools.tasks.replay.requests.answer_differences import differences, in_words
from diagtools.tasks.replay.search.commit_results import Culprit, Ending, Search
from diagtools.tasks.replay.search.commit_search import CommitSearch
from diagtools.tasks.replay.search.likely_commits import CHANGES_NOTHING, files_of_the_crash, frames_of
from diagtools.upstream.revisions.repository import Commit
from diagtools.upstream.revisions.revision import paths_that_run
from diagtools.util.errors import InputError
from diagtools.util.text import clipped, code, listing

_DIFF_LINES = 400


def without_a_turn(search: CommitSearch, failing: str, *, farthest: int) -> Search:
    """Say why nothing was found. `farthest` is the place at which the search had to stop."""
    if search.signs.get(farthest) == "fails":
        last = f"{_named(search.line[farthest])} of {_day(search.line[farthest])}"
        if search.symptom.followed:
            end = "on main, at" if search.goal == "fix" else "as far back as a replay goes, at"
            return _ended(search, "no-answer", [f"The answer is the same {end} {last}."])
        if search.goal == "fix":
            return _ended(search, "fails-on-main", [f"It still fails on main, at {last}."])
        return _ended(search, "never-worked", [f"It fails as far back as a replay goes, to {last}."])
    said = f"No {'later' if search.goal == 'fix' else 'older'} commit was seen to work."
    if not search.places_that("fails"):
        said = f"No commit that was run fails as {code(failing)} does."
    unclear = search.places_that("unclear", "invalid")
    nearest = unclear[:1] if search.goal == "fix" else unclear[-1:]
    return _ended(search, "no-answer", [said, *(_why_unclear(search, place) for place in nearest)])


def at_the_turn(search: CommitSearch) -> tuple[Search, Culprit | None]:
    """Name the commit at which the failure went or came, if it and its parent have shown that."""
    assert search.turn
    low, high = search.turn
    if search.signs[low] == "invalid":
        return _ended(search, "as-old-as-the-feature", _never_valid(search, low, high)), None
    pair = search.steps[low].run, search.steps[high].run
    said = ["Every commit ran with the reporter's versions of the requirements."] if search.their_versions else []
    if high - low > 1:
        weights = search.likelihood.weights(range(low + 1, high + 1))
        candidates = tuple(search.line[place].sha for place in weights if weights[place] > CHANGES_NOTHING)
        if between := sorted(place for place in search.steps if low < place < high):
            said.append(f"Between them {len(between)} were run, with no answer. {_why_unclear(search, between[0])}")
        return _ended(search, "range", said), Culprit(None, *pair, candidates=candidates)
    commit = search.line[high]
    versions = _newer_packages(_run_at(search, low), _run_at(search, high))
    if search.is_due_to_the_requirements(low, high):
        newer = f"No commit is the {search.goal}. It turns at {_named(commit)} only since newer packages come there"
        return _ended(search, "no-answer", [f"{newer}, such as {versions}." if versions else f"{newer}."]), None
    diff = _diff(search, high)
    if versions:
        said.append(f"With it came {versions}, which may be what matters.")
    found = _ended(search, "found", [*_about_the_commit(search, low, high, diff), *said])
    return found, Culprit(
        commit.sha, *pair, commit.number, commit.title, day=_day(commit), diff=clipped(diff, _DIFF_LINES)
    )


def _about_the_commit(search: CommitSearch, low: int, high: int, diff: str) -> list[str]:
    said = []
    is_fix = search.goal == "fix"
    if search.symptom.is_in_a_kernel:
        failing, other = (low, high) if is_fix else (high, low)
        instead = search.symptom.handed_instead(_run_at(search, failing), _run_at(search, other))
        handed = f"{'With' if is_fix else 'Before'} it the kernel gets {instead}"
        said.append(f"{handed}, which the report's error names. Whether that works takes a real GPU.")
    if search.symptom.followed:
        changed = differences(search.runs, [search.steps[low].run, search.steps[high].run])
        said += [in_words(one) for one in changed if (one.request, one.what) in search.symptom.followed][:1]
        said.append("Which answer is right is not judged.")
    for frame in frames_of(search.symptom.run)[:1]:
        if not is_fix and set(re.findall(rf"(?m)^([-+]).*\bdef {re.escape(frame.function)}\(", diff)) == {"+"}:
            said.append(f"It added {code(frame.function)}, so the bug is as old as that function.")
    if again := [place for place in search.places_that(search.signs[low]) if place > high]:
        said.append(f"Later it {'fails' if is_fix else 'works'} again, on {_named(search.line[again[0]])}.")
    return said


def _newer_packages(before: Run, after: Run) -> str:
    _, *libraries = after.packages.items()
    return listing(code(f"{name} {version}", 60) for name, version in libraries if version != before.packages.get(name))


def _never_valid(search: CommitSearch, low: int, high: int) -> list[str]:
    since = "The first commit that takes it is" if high - low == 1 else "The oldest commit that was seen to take it is"
    return [
        "No older commit was seen to work, since this launch was not valid before.",
        f"{since} {_named(search.line[high])}, and it fails.",
        _why_unclear(search, low),
        "So the bug is as old as the feature, unless an older setting chose the same code.",
    ]


def _why_unclear(search: CommitSearch, place: int) -> str:
    run = _run_at(search, place)
    if lost := search.symptom.lost_flags(run):
        return f"{code(run.name)} does not take {listing(code(flag, 60) for flag in lost[:3])}."
    if run.error:
        return f"{code(run.name)} stops on {code(run.error.text, 160)}."
    return f"On {code(run.name)}: {run.why or 'It shows nothing of the failure.'}"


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
    return Search(
        search.goal,
        ending,
        tuple(sentences),
        steps,
        max(places, default=-1) - first + 1,
        follows_an_answer=bool(search.symptom.followed),
    )


def _run_at(search: CommitSearch, place: int) -> Run:
    return search.runs[search.steps[place].run]


def _named(commit: Commit) -> str:
    return code(commit.sha[:SHORT_HASH]) + (f" (#{commit.number})" if commit.number else "")


def _day(commit: Commit) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(commit.time))
