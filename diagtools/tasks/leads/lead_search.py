"""Search the released code for a report's leads."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from diagtools.engines.registry import ENGINES
from diagtools.engines.versions import parse_version, release_of
from diagtools.facts.crash_site import sites_of, telling_frames
from diagtools.facts.logged_error import Error, Frame
from diagtools.facts.report import Report
from diagtools.tasks.leads import skew
from diagtools.tasks.leads.code_history import with_history
from diagtools.tasks.leads.functions import MODULE, Function, Module
from diagtools.tasks.leads.history_search import Indexes
from diagtools.tasks.leads.leads import Change, Leads, LineFit, Site
from diagtools.tasks.leads.matching_releases import fit_release, is_echo, releases_around
from diagtools.tasks.leads.owners import code_owners
from diagtools.tasks.leads.readable_releases import ReadableReleases
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.replay_options import several
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.upstream.release_files import Sources
from diagtools.upstream.revisions.revision_finder import Finder
from diagtools.upstream.tracker.open_files import owners_file
from diagtools.util.errors import InputError
from diagtools.util.progress import progress_bar

BUDGET = 29_000_000  # bytes; with the headers, under 30 MB


class _Located(NamedTuple):
    function: Function
    line: int | None
    line_fit: LineFit


def find_leads(
    diagnosis: Diagnosis,
    *,
    progress: bool = False,
    replay: Replay | None = None,
    git: str | Path | Sequence[str | Path] = (),
) -> Leads:
    """Rank pull requests and similar issues in the local index, follow the crashing code, and check the packages.

    If a `replay` of the report found a release that starts, only that release's changes are offered as the fix.
    `git` names clones to read, in place of those in the cache.
    """
    if not isinstance(diagnosis, Diagnosis):
        raise TypeError(f"find_leads() takes what diagnose() returns, not {type(diagnosis).__name__}")
    finder = Finder([Path(folder).expanduser() for folder in several(git)], [], progress=progress)
    followed = search_releases(diagnosis.report, progress=progress, withheld=diagnosis.no_leads_because)
    with Indexes() as indexes:
        return indexes.search(diagnosis, with_git(followed, finder), replay)


def with_git(followed: Leads, finder: Finder) -> Leads:
    """Add each site's history and owners, where its project's git folder is on this machine."""
    sites, owners, problems, without_git = [], [], list(followed.problems), []
    for site in followed.sites:
        project = next(engine for engine in ENGINES if engine.package == site.project)
        try:
            repository = finder.repository_on_disk(project)
            if repository is None:
                without_git.append(site.project)
            elif site.function and repository.main:
                repository.complete_history(".github/CODEOWNERS", [repository.main])
                owners += code_owners(owners_file(repository.folder, repository.main), project, site.frame.file)
                site, authors = with_history(site, repository)
                owners += authors
        except InputError as error:
            problems.append(str(error))
        sites.append(site)
    return dataclasses.replace(
        followed, sites=tuple(sites), owners=tuple(owners), problems=tuple(problems), without_git=tuple(without_git)
    )


def search_releases(report: Report, *, progress: bool = False, withheld: str | None = None) -> Leads:
    """Find the crashing code in its release, and check the report's packages against their requirements.

    This needs the package index or a cache. What cannot be read is listed in the result, and raises nothing.
    With `withheld`, the reason not to follow the crash site, only the packages are checked.
    """
    error = None if withheld else report.root_error
    sites, checked, skews, problems = {}, [], [], []
    required: list[Requirement] = []
    bar = progress_bar("Reading released code", shown=progress, unit="B", unit_scale=True, delay=0.3)
    with bar, Sources(BUDGET, bar.update) as sources:
        frames = {frame.package: frame for frame in _sites(report, error, sources)} if error else {}
        # An engine comes before what it calls, since its requirements tell which release of that to try.
        for package, project in ((engine.name, engine.package) for engine in ENGINES):
            reported = report.system.package(project).value
            if package not in frames and not (package == report.engine and reported):
                continue
            releases, site = ReadableReleases(sources, project), None
            if error and package in frames:
                pinned = skew.pinned(required, project)
                stated = reported if _is_of_the_stated_machine(report, error) else None
                sites[package] = site = _followed(Site(project, frames[package], stated), releases, error, pinned)
            likely = _likely_releases(releases, reported, site)
            by_release = releases.ask(lambda release: skew.requirements_in(release.metadata()), likely)
            if by_release and len(by_release) == len(likely):
                compared, found = skew.compare(report, project, by_release)
                checked.append(compared)
                skews += found
                required += next(iter(by_release.values()))
            problems += releases.problems
        return Leads(
            tuple(sites[package] for package in frames if package in sites),
            skew.by_relevance(report, skews),
            tuple(checked),
            tuple(dict.fromkeys(problems)),
            sources.remote.downloaded,
            withheld,
        )


def _is_of_the_stated_machine(report: Report, error: Error) -> bool:
    """A traceback in a comment is someone else's or of a later try, unless the versions are in that comment too."""
    place = report.environment.place
    return " comment " not in error.place.source or (place is not None and place.source == error.place.source)


def _sites(report: Report, error: Error, sources: Sources) -> list[Frame]:
    """If Ray dropped the frame of the line that raised, the released code shows which function has that line."""
    if error.raising_line is None:
        return sites_of(error)
    for engine in ENGINES:
        frames = [frame for frame in telling_frames(error) if frame.package == engine.name]
        releases = ReadableReleases(sources, engine.package)
        reported = report.system.package(engine.package).value
        if not frames or (fit := fit_release(releases, error, frames[0], reported, None)) is None:
            continue
        for frame in frames:
            raising = dataclasses.replace(frame, code=error.raising_line)
            module = releases.module(fit.release, frame.file)
            found = _locate(raising, module) if module else None
            if found and found.line:
                return [raising]
    return []


def _likely_releases(releases: ReadableReleases, reported: str | None, site: Site | None) -> list[Version]:
    """Return the releases whose requirements the reporter's build may have."""
    if site and site.fitting and site.frames_fitting == site.frames_checked:
        return list(map(Version, site.fitting))
    if stated := release_of(reported):
        return [stated] if stated in releases.versions else []
    return releases_around(releases, parse_version(reported))


def _followed(site: Site, releases: ReadableReleases, error: Error, pinned: Version | None) -> Site:
    frame = site.frame
    if (fit := fit_release(releases, error, frame, site.reported, pinned)) is None:
        return site
    module = releases.module(fit.release, frame.file)
    if fit.release not in releases.versions:  # it could not be read
        return site
    site = dataclasses.replace(
        site,
        release=str(fit.release),
        fitting=tuple(map(str, fit.fitting)),
        reported_unread=fit.reported_unread,
        frames_checked=fit.frames_checked,
        frames_fitting=fit.frames_fitting,
    )
    found = _locate(frame, module) if module else None
    if found is None:
        return site
    function, line, line_fit = found
    changes = []
    if fit.older_without_the_code:
        changes.append(
            Change(str(fit.release), str(fit.older_without_the_code), "build", True, frame.file, function.name)
        )
    return dataclasses.replace(
        site,
        function=function.name,
        line_fit=line_fit,
        first_line=function.first,
        marked_line=line,
        source=function.source,
        changes=tuple(changes),
    )


def _locate(frame: Frame, module: Module) -> _Located | None:
    """Find the frame's function and line in the module. None if the module has no such function."""
    functions = module.functions[::-1]  # so that of two that hold a line, the inner one comes first
    # A lambda or a generator expression is read as a part of the function that contains it.
    if frame.function == MODULE or frame.function.isidentifier():
        functions = [one for one in functions if one.name.rpartition(".")[2] == frame.function]
    lines = [(number, one) for one in functions for number in range(one.first, one.last + 1)]
    if frame.code:
        lines = [(number, one) for number, one in lines if is_echo(frame.code, module.lines[number - 1])]
    else:
        lines = [(number, one) for number, one in lines if number == frame.line]
    if lines:
        number, function = min(lines, key=lambda pair: abs(pair[0] - frame.line))
        if not frame.code:
            return _Located(function, number, "unverified")
        return _Located(function, number, "exact" if number == frame.line else "shifted")
    if not functions or not frame.function.isidentifier():
        return None
    nearest = min(functions, key=lambda one: max(one.first - frame.line, frame.line - one.last, 0))
    return _Located(nearest, None, "absent")
