"""The releases on which a report's launch is replayed."""

from __future__ import annotations

import re

from packaging.version import Version

from diagtools.engines.engine import Server
from diagtools.engines.release_tables import built_for, checked_releases
from diagtools.engines.versions import parse_version, release_of
from diagtools.facts.report import Regression, Report
from diagtools.facts.system import System
from diagtools.upstream.release_list import list_releases
from diagtools.util.text import code


class NotReplayableError(Exception):
    """The message is a sentence that says why."""


class NoReleaseError(NotReplayableError):
    """The report names no release that can be replayed. `reason` says so without the flag that gives one."""

    def __init__(self, engine: Server, reason: str) -> None:
        super().__init__(f"{reason} Give a version to replay on (`--release {engine.package}==X`).")
        self.reason = reason


def releases_for(engine: Server, system: System, notes: list[str]) -> list[str]:
    """Return the reporter's release or, for a dev build, the releases on either side."""
    printed = system.package(engine.package).value
    version = parse_version(printed)
    if version is None or (not release_of(printed) and version.release[:2] in ((0, 0), (0, 1))):
        # Built without its tags. Its FlashInfer still dates it, since each release pins one.
        flashinfer = system.package("flashinfer-python").value
        if version is None or not (dated := _dated_by(engine, flashinfer)):
            raise NoReleaseError(engine, f"The report does not say which release of {engine.title} it ran.")
        notes.append(f"{code(printed)} names no release, so it is dated by its FlashInfer, {code(flashinfer)}.")
        return dated
    if version.release < Version(engine.oldest_replayed).release[:2]:
        raise NoReleaseError(engine, f"{engine.title} is replayed from {engine.oldest_replayed} on.")
    if release := release_of(printed):
        return [str(release)]
    releases, public = replayed_releases(engine, notes), Version(version.public)
    older = [one for one in releases if one <= public]
    newer = [one for one in releases if one > public]
    either_side = older[-1:] + newer[:1]
    if not either_side:
        raise NotReplayableError(f"{code(printed)} is a dev build, and the releases could not be listed.")
    notes.append(f"{code(printed)} is a dev build, so the releases on either side of it were run.")
    return [str(release) for release in either_side]


def release_of_the_image(engine: Server, report: Report, releases: list[str], notes: list[str]) -> list[str]:
    """Return the release of the launch's official image, if the environment in the report is of another."""
    image = report.launches[0].image if report.launches else ""
    tag = re.search(rf"{re.escape(engine.image)}:v(\d+\.\d+\.\d+(?:\.post\d+)?)(?![\w.])", image)
    if not tag or tag[1] in releases or Version(tag[1]) < Version(engine.oldest_replayed):
        return []
    notes.append(f"The command's image is of {tag[1]} and the report's environment is not, so both were run.")
    return [tag[1]]


def good_release(engine: Server, regression: Regression | None, notes: list[str]) -> str | None:
    """Return the release that the report says works, if it can be replayed."""
    good = release_of(regression.good) if regression and regression.package == engine.package else None
    if good and good < Version(engine.oldest_replayed):
        notes.append(f"By the report {good} works, but {engine.title} is replayed from {engine.oldest_replayed} on.")
        return None
    return str(good) if good else None


def replayed_releases(engine: Server, notes: list[str]) -> list[Version]:
    """Return every release that can be replayed, oldest first."""
    releases, problem = list_releases(engine.package)
    if problem:
        notes.append(f"The list of releases may lack some: {problem}.")
    return [release for release in releases if release >= Version(engine.oldest_replayed)]


def _dated_by(engine: Server, flashinfer: str | None) -> list[str]:
    """Return the first and the last release that pin this FlashInfer or, if none does, those on either side."""
    installed = release_of(flashinfer)
    if installed is None:
        return []
    pins = {
        release: Version(pin)
        for release in checked_releases(engine.package)
        if release >= Version(engine.oldest_replayed) and (pin := built_for(engine.package, str(release), "flashinfer"))
    }
    not_newer = [release for release, pin in pins.items() if pin <= installed]
    not_older = [release for release, pin in pins.items() if pin >= installed]
    return [str(release) for release in sorted({*not_newer[-1:], *not_older[:1]})] if not_newer else []
