"""Which releases fit a traceback's files, functions and lines."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from packaging.version import Version

from diagtools.engines.versions import parse_version, release_of
from diagtools.facts.crash_site import with_comprehensions_inlined
from diagtools.facts.logged_error import Error, Frame
from diagtools.tasks.leads.functions import source_lines
from diagtools.tasks.leads.project_releases import Shelf
from diagtools.upstream.release_files import Release

_FILES, _FRAMES = 6, 12
_DEV_REACH = 3  # a dev build is numbered after its branch's last tag, and may match this many later releases
_UNTAGGED_BELOW = Version("0.1.2")  # a checkout without tags calls itself 0.1.dev or 0.0.0
_LONGEST_STEP = 6
# How far back from the newest release to look first. Code moved more slowly in the early ones.
_SAMPLES = (0, 5, 11, 17, 24, 32, 41, 51, 62, 74, 88, 104, 122, 142)
# What a frame scores. Each step outweighs any closeness of line numbers, which adds up to 1.
_HAS_FILE, _HAS_FUNCTION, _HAS_LINE, _EXACT = 1, 2, 3, 6
_SITE_WEIGHT = 3
_ALIAS = re.compile(r"<[a-z]{2,12}-\d{1,9}>")


class Fit(NamedTuple):
    """The release to show for a traceback, and how well its source matches the frames."""

    release: Version
    fitting: list[Version]  # empty if the release is the reported one
    frames_checked: int
    frames_fitting: int
    reported_unread: bool
    lacking_it: Version | None = None  # the release before, if it lacks this code and the build may lie between


def fit_release(shelf: Shelf, error: Error, site: Frame, reported: str | None, pinned: Version | None) -> Fit | None:
    """Find the release whose source best matches the traceback, or None if no release can be read.

    `pinned` is the release that the engine requires. It is tried first if the report gives no version.
    """
    frames = _frames(error, site)
    scores: dict[Version, list[float]] = {}

    def read(versions: Sequence[Version]) -> None:
        scores.update(shelf.ask(lambda release: _scores(shelf, release, frames), set(versions) - scores.keys()))

    def fit(version: Version, fitting: list[Version]) -> Fit:
        return Fit(version, fitting, len(frames), scores[version].count(_EXACT), bool(stated and stated not in scores))

    stated, numbered = release_of(reported), parse_version(reported)
    first = stated
    if stated is None and numbered is None:
        first = pinned
    if first and first in shelf.versions:
        read([first])
        if first in scores and scores[first][0] == _EXACT and (stated or min(scores[first]) == _EXACT):
            return fit(first, [] if stated else [first])
    around = releases_around(shelf, numbered)
    floor = around[0] if around and numbered and around[0] <= numbered else None
    read(around)
    if not any(found[0] >= _HAS_LINE for found in scores.values()):
        tried: list[Version] = []
        # A release that cannot be read leaves the shelf, which changes the samples, so repeat until they stay the same.
        while (samples := _samples(shelf)) != tried:
            read(samples)
            tried = samples
    while (best := _best(scores)) and (nearby := _unread_around(shelf, best, sorted(scores))):
        read(nearby)
    if stated and stated in scores and (not best or stated in best or scores[best[0]][0] != _EXACT):
        return fit(stated, [])
    if not best:
        return fit(max(scores), []) if scores else None
    start = next((version for version in best if floor is None or version >= floor), best[0])
    # With no exact fit the build lies between two releases, and the later one may have the fix already.
    if min(scores[start]) != _EXACT and start != floor and (before := shelf.between(None, start)[-1:]):
        read(before)
        if before[0] in scores and scores[before[0]][0] >= (_HAS_LINE if scores[start][0] == _EXACT else _HAS_FUNCTION):
            return fit(before[0], best)
        if before[0] in scores:
            return fit(start, best)._replace(lacking_it=before[0])
    return fit(start, best)


def releases_around(shelf: Shelf, numbered: Version | None) -> list[Version]:
    """Return the releases whose code a build with this version number may have."""
    if numbered is None or numbered < _UNTAGGED_BELOW:
        return []
    return [one for one in shelf.versions if one <= numbered][-1:] + shelf.between(numbered, None)[:_DEV_REACH]


def is_echo(echoed: str, line: str) -> bool:
    """Return whether a traceback's echoed line is this source line.

    A paste may have lost spaces or the end of the line, gained the carets from under it, or been redacted.
    """
    echoed, line = "".join(echoed.split()).rstrip("^~…"), "".join(line.split())
    if len(parts := _ALIAS.split(echoed)) > 1:
        return line.startswith(parts[0]) and line.endswith(parts[-1]) and all(part in line for part in parts)
    return echoed == line or (len(echoed) > 24 and line.startswith(echoed))


def _samples(shelf: Shelf) -> list[Version]:
    return [shelf.versions[-1 - back] for back in _SAMPLES if back < len(shelf.versions)]


def _frames(error: Error, site: Frame) -> list[Frame]:
    """The site, then the project's other frames from the innermost out."""
    innermost_first = reversed(with_comprehensions_inlined(error).frames)
    own = list(dict.fromkeys([site, *(frame for frame in innermost_first if frame.package == site.package)]))
    files = list(dict.fromkeys(frame.file for frame in own))[:_FILES]
    return [frame for frame in own if frame.file in files][:_FRAMES]


def _scores(shelf: Shelf, release: Release, frames: Sequence[Frame]) -> list[float]:
    present = [path for path in dict.fromkeys(frame.file for frame in frames) if release.member(path)]
    files = dict(zip(present, map(source_lines, shelf.sources.map(release.read, present)), strict=True))
    return [_score(frame, files[frame.file]) if frame.file in files else 0 for frame in frames]


def _score(frame: Frame, lines: list[str]) -> float:
    """Score how well a file matches a frame. It reads only the text: parsing every file would take many seconds."""
    spans = _spans(frame.function, lines)
    inside = [number for span in spans for number in span]
    if frame.code:
        start = frame.code.strip()[:1].strip("<")
        inside = [n for n in inside if start in lines[n - 1] and is_echo(frame.code, lines[n - 1])]
    if not inside:
        return _HAS_FUNCTION if spans else _HAS_FILE
    distance = min(abs(number - frame.line) for number in inside)
    return _EXACT if distance == 0 else _HAS_LINE + 1 / (1 + distance / 30)


def _spans(function: str, lines: list[str]) -> list[range]:
    """The lines of each definition of that name, roughly."""
    if not function.isidentifier():
        return [range(1, len(lines) + 1)]
    spans, head = [], re.compile(rf"(?P<indent> *)(?:async def|def|class) {function}\b")
    for number, line in enumerate(lines, 1):
        if function in line and (found := head.match(line)):
            indent = len(found["indent"])
            following = re.compile(rf" {{0,{indent}}}(?:def |async def |class |@)")
            end = next((n for n in range(number, len(lines)) if following.match(lines[n])), len(lines))
            spans.append(range(number, end + 1))
    return spans


def _best(scores: dict[Version, list[float]]) -> list[Version]:
    totals = {version: sum(found) + (_SITE_WEIGHT - 1) * found[0] for version, found in scores.items()}
    most = max(totals.values(), default=0)
    return sorted(version for version, total in totals.items() if most > 0 and total == most)


def _unread_around(shelf: Shelf, best: list[Version], read: list[Version]) -> list[Version]:
    """A release on each side of the best ones, halfway to the next that was read."""
    below = shelf.between(max((one for one in read if one < best[0]), default=None), best[0])[::-1]
    above = shelf.between(best[-1], min((one for one in read if one > best[-1]), default=None))
    # The peak may also lie between two that tie.
    inner = shelf.between(best[0], best[1]) if len(best) == 2 and best[1] == read[read.index(best[0]) + 1] else []
    return [gap[min(len(gap) // 2, _LONGEST_STEP)] for gap in (below, above, inner) if gap]
