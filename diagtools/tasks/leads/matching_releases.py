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
from diagtools.tasks.leads.readable_releases import ReadableReleases
from diagtools.upstream.release_files import Release

_FILES, _FRAMES = 6, 12
_DEV_REACH = 3  # a dev build is numbered after its branch's last tag, and may match this many later releases
UNTAGGED_BELOW = Version("0.1.2")  # a checkout without tags calls itself 0.1.dev or 0.0.0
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
    older_without_the_code: Version | None = None  # the release before, if the build may lie between the two


def fit_release(
    releases: ReadableReleases, error: Error, site: Frame, reported: str | None, pinned: Version | None
) -> Fit | None:
    """Find the release whose source best matches the traceback, or None if no release can be read.

    `pinned` is the release that the engine requires. It is tried first if the report gives no version.
    """
    stated, numbered = release_of(reported), parse_version(reported)
    scores = _Scores(releases, _frames(error, site), stated)
    if stated and stated in releases.versions:
        scores.read([stated])
        if scores.of_the_site(stated) == _EXACT:
            return scores.fit(stated, [])
    elif numbered is None and pinned and pinned in releases.versions:
        scores.read([pinned])
        if scores.is_exact(pinned):
            return scores.fit(pinned, [pinned])

    around = releases_around(releases, numbered)
    scores.search_from(around)
    if not scores.by_release:
        return None
    best = scores.best()
    # Only an exact site in another release outweighs the reporter's word.
    another_is_exact = bool(best) and stated not in best and scores.of_the_site(best[0]) == _EXACT
    if stated and stated in scores.by_release and not another_is_exact:
        return scores.fit(stated, [])
    if not best:
        return scores.fit(max(scores.by_release), [])
    last_tag = around[0] if around and numbered and around[0] <= numbered else None
    return _fit_of_a_dev_build(scores, best, last_tag)


def _fit_of_a_dev_build(scores: _Scores, best: list[Version], last_tag: Version | None) -> Fit:
    """`last_tag` is the release after which the build is numbered, so it has at least that one's code."""
    not_too_old = [version for version in best if last_tag is None or version >= last_tag]
    release = (not_too_old or best)[0]
    older = scores.releases.between(None, release)
    if scores.is_exact(release) or release == last_tag or not older:
        return scores.fit(release, best)

    # With no exact fit the build lies between two releases, and the later one may have the fix already.
    before = older[-1]
    scores.read([before])
    if before not in scores.by_release:
        return scores.fit(release, best)
    enough = _HAS_LINE if scores.of_the_site(release) == _EXACT else _HAS_FUNCTION
    if scores.of_the_site(before) >= enough:
        return scores.fit(before, best)
    return scores.fit(release, best)._replace(older_without_the_code=before)


class _Scores:
    """How well each frame matches each release that has been read. The first frame is the crash site."""

    def __init__(self, releases: ReadableReleases, frames: list[Frame], stated: Version | None) -> None:
        self.releases, self._frames, self._stated = releases, frames, stated
        self.by_release: dict[Version, list[float]] = {}

    def read(self, versions: Sequence[Version]) -> None:
        self.by_release.update(self.releases.ask(self._score_frames, set(versions) - self.by_release.keys()))

    def search_from(self, likely: Sequence[Version]) -> None:
        """Read these, then samples of all releases if none has the crashing line, and then climb to the best."""
        self.read(likely)
        if not any(self.of_the_site(version) >= _HAS_LINE for version in self.by_release):
            tried: list[Version] = []
            # A release that cannot be read leaves the list, which changes the samples.
            while (samples := _samples(self.releases)) != tried:
                self.read(samples)
                tried = samples
        while best := self.best():
            nearby = _unread_around(self.releases, best, sorted(self.by_release))
            if not nearby:
                break
            self.read(nearby)

    def of_the_site(self, version: Version) -> float:
        return self.by_release[version][0] if version in self.by_release else 0

    def is_exact(self, version: Version) -> bool:
        return version in self.by_release and min(self.by_release[version]) == _EXACT

    def best(self) -> list[Version]:
        totals = {version: sum(found) + (_SITE_WEIGHT - 1) * found[0] for version, found in self.by_release.items()}
        most = max(totals.values(), default=0)
        return sorted(version for version, total in totals.items() if most > 0 and total == most)

    def fit(self, version: Version, fitting: list[Version]) -> Fit:
        reported_unread = self._stated is not None and self._stated not in self.by_release
        return Fit(version, fitting, len(self._frames), self.by_release[version].count(_EXACT), reported_unread)

    def _score_frames(self, release: Release) -> list[float]:
        present = [path for path in dict.fromkeys(frame.file for frame in self._frames) if release.member(path)]
        files = dict(zip(present, map(source_lines, self.releases.sources.map(release.read, present)), strict=True))
        return [_score(frame, files[frame.file]) if frame.file in files else 0 for frame in self._frames]


def releases_around(releases: ReadableReleases, numbered: Version | None) -> list[Version]:
    """Return the releases whose code a build with this version number may have."""
    if numbered is None or numbered < UNTAGGED_BELOW:
        return []
    return [one for one in releases.versions if one <= numbered][-1:] + releases.between(numbered, None)[:_DEV_REACH]


def is_echo(echoed: str, line: str) -> bool:
    """Return whether a traceback's echoed line is this source line.

    A paste may have lost spaces or the end of the line, gained the carets from under it, or been redacted.
    """
    echoed, line = "".join(echoed.split()).rstrip("^~…"), "".join(line.split())
    if len(parts := _ALIAS.split(echoed)) > 1:
        return line.startswith(parts[0]) and line.endswith(parts[-1]) and all(part in line for part in parts)
    return echoed == line or (len(echoed) > 24 and line.startswith(echoed))


def _samples(releases: ReadableReleases) -> list[Version]:
    return [releases.versions[-1 - back] for back in _SAMPLES if back < len(releases.versions)]


def _frames(error: Error, site: Frame) -> list[Frame]:
    """The site, then the project's other frames from the innermost out."""
    innermost_first = reversed(with_comprehensions_inlined(error).frames)
    own = list(dict.fromkeys([site, *(frame for frame in innermost_first if frame.package == site.package)]))
    files = list(dict.fromkeys(frame.file for frame in own))[:_FILES]
    return [frame for frame in own if frame.file in files][:_FRAMES]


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


def _unread_around(releases: ReadableReleases, best: list[Version], read: list[Version]) -> list[Version]:
    """A release on each side of the best ones, halfway to the next that was read."""
    below = releases.between(max((one for one in read if one < best[0]), default=None), best[0])[::-1]
    above = releases.between(best[-1], min((one for one in read if one > best[-1]), default=None))
    # The peak may also lie between two that tie.
    inner = releases.between(best[0], best[1]) if len(best) == 2 and best[1] == read[read.index(best[0]) + 1] else []
    return [gap[min(len(gap) // 2, _LONGEST_STEP)] for gap in (below, above, inner) if gap]
