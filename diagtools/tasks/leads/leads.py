"""What a search of the released code found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from diagtools.engines.registry import ENGINES
from diagtools.facts.logged_error import Frame
from diagtools.tasks.result import Result
from diagtools.util.errors import InputError

# Where the traceback's echoed line is in a release. exact: at its number. shifted: elsewhere in the function.
# absent: not in the function. unverified: the traceback echoes no line, and the number lies in the function.
LineFit = Literal["exact", "shifted", "absent", "unverified"]
SeenIn = Literal["traceback", "message"]


@dataclass(frozen=True)
class Change:
    """A release in which the crashing function or the crashing line changed."""

    release: str
    previous: str  # the last release seen without it
    of: Literal["function", "line"] = "function"  # what was followed
    may_be_in_build: bool = False  # the traceback fits this release or a later one too
    file: str | None = None  # where the function is then; None if it was not found
    function: str | None = None
    touches_line: bool = False  # the crashing statement itself changed, or was removed
    diff: str = ""
    excerpt: str = ""  # the part of the diff that is nearest to the crashing line


@dataclass(frozen=True)
class Newest:
    """The state of the crashing function in the newest release that could be read."""

    release: str
    file: str | None = None  # None if the function was not found
    has_line: bool | None = None
    has_message: bool | None = None  # None if the message does not come from this function


@dataclass(frozen=True)
class Site:
    """One project's innermost frame in the traceback, with its released source and later changes."""

    project: str
    frame: Frame
    reported: str | None = None  # the version in the report
    reported_unread: bool = False  # it is a release, but has no wheel or could not be fetched
    release: str | None = None  # the one whose code is shown; None if none could be read
    fitting: tuple[str, ...] = ()  # of the releases read, those that fit best; empty if the reported one is taken
    frames_checked: int = 0
    frames_fitting: int = 0  # in `release`, line for line
    function: str | None = None  # with its class; None if the release does not have it
    line_fit: LineFit | None = None
    first_line: int = 0
    marked_line: int | None = None
    source: str = ""
    changes: tuple[Change, ...] = ()  # oldest first
    newest: Newest | None = None


@dataclass(frozen=True)
class Skew:
    """A package whose version is not what a release requires."""

    project: str
    release: str
    package: str
    required: str
    installed: str | None  # None if it is known not to be installed
    extra: str | None = None  # the extra that requires it
    seen_in: SeenIn | None = None


@dataclass(frozen=True)
class Checked:
    """The releases whose requirements were compared with the report's packages."""

    project: str
    releases: tuple[str, ...]  # several if the build is not a release; a package has to suit only one
    packages: int  # how many of the requirements the report has a version for


@dataclass(frozen=True, repr=False)
class Leads(Result):
    """What the released code shows about a report's crash site and packages. Made by `find_leads` or `load`."""

    sites: tuple[Site, ...] = ()
    skew: tuple[Skew, ...] = ()
    checked: tuple[Checked, ...] = ()
    problems: tuple[str, ...] = ()  # why something could not be read
    downloaded_bytes: int = 0
    withheld: str | None = None  # why the crash site was not followed

    @classmethod
    def from_dict(cls, document: Any) -> Leads:
        """Open stored leads, each of which must be about an engine that this diagtools has."""
        leads = super().from_dict(document)
        named = {site.project for site in leads.sites} | {skew.project for skew in leads.skew}
        named |= {checked.project for checked in leads.checked}
        if not named <= {engine.package for engine in ENGINES}:
            raise InputError("the leads document is damaged: it names a project that is not an engine")
        return leads

    def __repr__(self) -> str:
        changed = [f"{site.project} {site.changes[0].release}" for site in self.sites if site.changes]
        return f"<Leads: {'changed in ' + ', '.join(changed) if changed else 'no change found'}>"
