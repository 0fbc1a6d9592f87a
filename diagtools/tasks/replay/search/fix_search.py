"""Look for the first release that starts, and for a change with which the reporter's revision does."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from packaging.version import Version

from diagtools.facts.launch import is_variable
from diagtools.tasks.replay.release_choice import replayed_releases
from diagtools.tasks.replay.replay import Run
from diagtools.tasks.replay.replayer import Attempt, Replayer, runs_at_once
from diagtools.tasks.replay.search.bisection import last_turn, next_places
from diagtools.tasks.replay.search.commit_results import Sign
from diagtools.tasks.replay.search.symptom import Symptom
from diagtools.upstream.revisions.revision import Revision

_MOST_RELEASES, _MOST_WORKAROUNDS = 10, 12
_AT_ONCE = 2  # each release is a download
# These shape requests and logs, and not the start-up.
_NO_WORKAROUND = re.compile(r"(?i)(?:^|_)(?:log|logs|metrics|seed|parser|tool|timeout|stats|stream)(?:_|$)")


def later_releases(
    replayer: Replayer, failing: Revision, symptom: Symptom, done: Sequence[Run], notes: list[str]
) -> list[Run]:
    """Run releases after the failing revision, until the first is found on which the failure is gone."""
    later = [str(one) for one in replayed_releases(replayer.engine, notes) if one > Version(failing.version)]
    known = {run.name: run for run in done}
    runs: list[Run] = []

    def signs_of(releases: list[str]) -> list[Sign]:
        new = [Revision.of_release(replayer.engine, release) for release in releases if release not in known]
        runs.extend(replayer.run_all([Attempt(revision, "release") for revision in new]))
        known.update({run.name: run for run in runs})
        # A release may have dropped a flag. Whether that alone helped is asked later.
        return ["works" if symptom.is_gone(known[one]) else symptom.sign(known[one]) for one in releases]

    if symptom.has_no_test:
        signs_of(list(dict.fromkeys(later[:1] + later[-1:])))
    else:
        search_releases(later, signs_of)
    return runs


def search_releases(later: Sequence[str], signs_of: Callable[[list[str]], list[Sign]]) -> None:
    """Try the next release and the newest, and then bisect. One that fails in another way is stepped over."""
    signs: dict[int, Sign] = {-1: "fails"}
    places = sorted({0, len(later) - 1}) if later else []
    while places and len(signs) + len(places) <= _MOST_RELEASES + 1:
        signs.update(zip(places, signs_of([later[place] for place in places]), strict=True))
        if signs[len(later) - 1] == "fails":
            return
        last_failing = max(place for place, sign in signs.items() if sign == "fails")
        low, high = last_turn(signs, ["fails"], "works") or (last_failing, len(later))
        # Most fixes come soon.
        places = next_places(low, high, signs, lambda place: 1 / (place + 3), min(_AT_ONCE, runs_at_once()))


def workarounds(replayer: Replayer, failing: Revision) -> list[Run]:
    """Run the failing revision without each of the reporter's settings, and with its own requirements."""
    theirs = replayer.is_the_reporters(failing)
    names = options_to_drop(replayer.launch.typed, replayer.passed)
    attempts = [Attempt(failing, "workaround", their_versions=theirs, without=name) for name in names]
    if replayer.skew and theirs:
        attempts.append(Attempt(failing, "workaround"))
    return replayer.run_all(attempts)


def options_to_drop(typed: Sequence[str], passed: Sequence[str]) -> list[str]:
    """Return the options and variables to try without, one at a time."""
    names = [name for name in passed if (name in typed or is_variable(name)) and not _NO_WORKAROUND.search(name)]
    flags = dict.fromkeys(name.partition(".")[0] for name in names)  # a flag that holds JSON goes whole, first
    keys = [name for name in names if sum(other.startswith(f"{name.partition('.')[0]}.") for other in names) > 1]
    return [*flags, *keys][:_MOST_WORKAROUNDS]
