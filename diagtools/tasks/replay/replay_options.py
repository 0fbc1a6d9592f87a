"""What the user asks of a replay, and the revisions that this means."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diagtools.engines.engine import Server
from diagtools.engines.registry import SERVERS
from diagtools.engines.versions import parse_version, release_of
from diagtools.facts.report import Report
from diagtools.tasks.replay.release_choice import release_of_the_image, releases_for
from diagtools.tasks.replay.sandbox.confined_run import why_no_sandbox
from diagtools.tasks.replay.search.proposals import pull_request_named
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.revisions.revision import Revision
from diagtools.upstream.revisions.revision_finder import Finder, checkout_named, project_of, release_named
from diagtools.util.errors import InputError
from diagtools.util.text import code

_COMMIT = re.compile(r"[+.]g(?:it\.?)?([0-9a-f]{7,40})(\.d\d{8})?\b")  # 0.11.1rc3.dev47+g074475541.d20251027


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `replay_launch`, which docs/reference.md describes."""

    model_dir: str | Path | None = None
    draft_dir: str | Path | None = None
    release: str | None = None
    on: Sequence[str | Path] = ()
    git: Sequence[str | Path] = ()
    flashinfer: str | Path | None = None
    pr: Sequence[str | int] = ()
    patch: str | Path | None = None
    find_fix: bool = False
    find_cause: bool = False
    shrink: bool = False
    request: str | Path | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None
    say: str | None = None
    client: str | Path | int | None = None
    script: str | Path | int | None = None
    serve: int | None = None
    time_limit: float | None = None
    releases_only: bool = False  # for a caller that can keep nothing but releases


def several(value: Any) -> list[Any]:
    """Return an argument that may be given once or several times as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def engine_of(options: Options, report: Report, finder: Finder) -> Server | None:
    """Return the report's engine or, if it shows none, the one that the arguments are of."""
    engine = SERVERS.get(report.engine or "")
    if options.release is not None:
        package, _, version = (part.strip() for part in options.release.partition("=="))
        named = SERVERS.get(package.lower())
        if named is None or parse_version(version) is None:
            raise InputError(f"a release is named as vllm==0.26.0 or sglang==0.5.10, not {options.release!r}")
        if engine and engine is not named:
            raise InputError(f"the launch is of {engine.title}, and the release is of {named.title}")
        return named
    checkouts = [project_of(folder) for words in options.on if (folder := checkout_named(str(words)))]
    projects = [*checkouts, *(pull_request_named(words)[0] for words in options.pr), *finder.given]
    given = [project for project in projects if isinstance(project, Server)]
    if engine and given and engine not in given:
        raise InputError(f"the launch is of {engine.title}, and the code that is named is of {given[0].title}")
    return engine or next(iter(given), None)


def asked_revisions(options: Options, engine: Server, finder: Finder) -> list[Revision]:
    """Return the revisions that the user names. Raises InputError if one is unknown."""
    names = [str(words) for words in options.on]
    if options.release is not None:
        names.insert(0, release_named(engine, options.release.partition("==")[2].strip()) or options.release)
    return [finder.find(engine, name) for name in dict.fromkeys(names)]


def reported_revision(report: Report, engine: Server) -> str | None:
    """Return the reporter's release, or the start of their commit's hash."""
    printed = report.system.package(engine.package).value
    if commit := _COMMIT.search(printed or ""):
        return commit[1]
    release = release_of(printed)
    return str(release) if release else None


def has_uncommitted_changes(report: Report, engine: Server) -> bool:
    """Say whether the reporter's version ends in the day of its build, as it does for a checkout with changes."""
    commit = _COMMIT.search(report.system.package(engine.package).value or "")
    return bool(commit and commit[2])


def reporters_revisions(report: Report, engine: Server, finder: Finder | None, notes: list[str]) -> list[Revision]:
    """Return the reporter's commit if git has it, and else their release or those beside it."""
    commit = _COMMIT.search(report.system.package(engine.package).value or "")
    if commit and finder:
        try:
            return [_reporters_commit(engine, commit[1], finder)]
        except (InputError, UnavailableError) as error:
            notes.append(f"The reporter's commit, {code(commit[1])}, was not run: {error}.")
    releases = releases_for(engine, report.system, notes)
    releases += release_of_the_image(engine, report, releases, notes)
    return [Revision.of_release(engine, release) for release in releases]


def _reporters_commit(engine: Server, start: str, finder: Finder) -> Revision:
    if cause := why_no_sandbox():
        raise UnavailableError(f"a commit runs only in the sandbox, and {cause}")
    repository = finder.repository(engine)
    commit = repository.commit(start)
    if not (commit and repository.is_the_projects_own(commit.sha)):
        repository.refresh()
        commit = repository.commit(start)
    # A report must not choose a stranger's code.
    if not (commit and commit.sha.startswith(start) and repository.is_the_projects_own(commit.sha)):
        raise UnavailableError(f"it is neither on main nor in a release; `--on {start}` runs it if git has it")
    revision = finder.at(repository, commit)
    release_named(engine, revision.release)  # it may be too old
    return revision
