"""What a search of the released code and of the project's history found."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from diagtools.engines.registry import REPOSITORIES
from diagtools.engines.versions import release_of
from diagtools.facts.logged_error import Frame
from diagtools.tasks.result import Result
from diagtools.util.errors import InputError

# Where the traceback's echoed line is in a release. exact: at its number. shifted: elsewhere in the function.
# absent: not in the function. unverified: the traceback echoes no line, and the number lies in the function.
LineFit = Literal["exact", "shifted", "absent", "unverified"]
SeenIn = Literal["traceback", "message"]


@dataclass(frozen=True)
class Change:
    """A commit that changed the crashing function or the crashing line. A stored one may name only its release."""

    release: str | None  # the first that holds it; None if only the main branch does
    previous: str | None = None  # without a commit: the last release seen without it
    # inputs: what the line takes from the rest of its file. build: the code is new there, and unlike the reporter's.
    of: Literal["function", "line", "inputs", "build"] = "function"
    may_be_in_build: bool = False  # the traceback fits this release or a later one too
    file: str | None = None  # where the function is then; None if it was not found
    function: str | None = None
    touches_line: bool = False  # the crashing statement itself changed, or was removed
    diff: str = ""
    excerpt: str = ""  # the part of the diff that is nearest to the crashing line
    commit: str | None = None
    number: int | None = None  # of its pull request
    title: str | None = None


@dataclass(frozen=True)
class Newest:
    """The state of the crashing function on the main branch, or in the newest release."""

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
    written_by: Change | None = None  # the last commit to the crashing line before the reporter's release

    @property
    def is_from_another_release(self) -> bool:
        """Whether the report states a release that does not fit the traceback, and another fits it line for line."""
        is_stated = release_of(self.reported) and not self.reported_unread
        # One frame may fit by chance.
        return bool(is_stated and self.fitting and self.frames_fitting == self.frames_checked > 1)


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


@dataclass(frozen=True)
class Fix:
    """A pull request, or a commit that has none, which may be the report's fix."""

    project: str
    number: int | None
    url: str
    title: str
    release: str | None  # the first that holds it; None if the index knows of none
    strength: Literal["strong", "weak"]
    why: tuple[str, ...]
    commit: str | None = None  # None if the index has only the pull request, so its release is unknown
    merged: str | None = None  # the day
    opened: str | None = None  # the day, of one that is still open
    has_a_reason: bool = True  # more than its rank; without one it is not shown

    def __post_init__(self) -> None:
        _check_link(self.project, self.url)


@dataclass(frozen=True)
class Similar:
    """An issue that the report may repeat."""

    project: str
    number: int
    url: str
    title: str
    state: str
    opened: str | None = None  # the day
    fixed_by: tuple[int, ...] = ()  # the merged pull requests that say so
    is_same_crash: bool = False  # the same error, from the same line of the same function
    is_same_text: bool = False  # nearly the same title and text
    is_earlier: bool = False  # it is known to be older than the report
    has_a_reason: bool = True

    def __post_init__(self) -> None:
        _check_link(self.project, self.url)


@dataclass(frozen=True)
class Owner:
    """Someone who knows the crashing code. It is for the triager, and never shared."""

    project: str
    name: str  # a user or a team of GitHub, or an author's name in git
    source: Literal["codeowners", "blame"]
    file: str
    lines: int | None = None  # of the crashing function, that they last changed


@dataclass(frozen=True)
class Searched:
    """An index that was searched, and the days of the newest change and the newest issue in it."""

    project: str
    changes_up_to: str | None
    issues_up_to: str | None  # None for an index of git alone


def url_of(project: str, kind: str, name: object) -> str:
    """Return the page on GitHub of a `pull`, a `commit` or one of the `issues`."""
    return f"https://github.com/{REPOSITORIES[project]}/{kind}/{name}"


def _check_link(project: str, url: str) -> None:
    """A page shows it as a link, and it may come from a stored result or from someone else's index."""
    if project not in REPOSITORIES or not re.fullmatch(rf"https://github\.com/{REPOSITORIES[project]}/\w+/\w+", url):
        raise InputError("a lead has a link to outside its project")


@dataclass(frozen=True, repr=False)
class Leads(Result):
    """What upstream's history and released code show about a report. Made by `find_leads` or `load`."""

    sites: tuple[Site, ...] = ()
    skew: tuple[Skew, ...] = ()
    checked: tuple[Checked, ...] = ()
    problems: tuple[str, ...] = ()  # why something could not be read
    downloaded_bytes: int = 0
    withheld: str | None = None  # why the crash site was not followed
    fixes: tuple[Fix, ...] = ()  # the best first; only the first can be strong
    similar: tuple[Similar, ...] = ()
    searched: tuple[Searched, ...] = ()
    not_indexed: tuple[str, ...] = ()  # the projects whose index would have been searched
    index_problems: tuple[str, ...] = ()
    starts_on: dict[str, str] = field(default_factory=dict)  # by a replay; the fixes are those of that release
    culprits: tuple[Fix, ...] = ()  # of a regression: the changes in its range that fit best, all of them weak
    changes_in_range: int = 0
    open: tuple[Fix, ...] = ()  # open pull requests, the best first; one with a link to the report is strong
    owners: tuple[Owner, ...] = ()
    without_git: tuple[str, ...] = ()  # the projects of a site, of which there was no git folder

    def to_share(self) -> Leads:
        """Return them for a file that leaves the triager: without the people, and without what no page shows."""
        return replace(
            self,
            owners=(),
            fixes=tuple(fix for fix in self.fixes if fix.has_a_reason or fix.strength == "strong"),
            open=tuple(pull for pull in self.open if pull.has_a_reason),
            similar=tuple(issue for issue in self.similar if issue.has_a_reason),
        )

    @property
    def strong_fix(self) -> Fix | None:
        """The lead that can be passed on to the reporter, if there is one."""
        return next((fix for fix in self.fixes[:1] if fix.strength == "strong"), None)

    @property
    def earlier_twin(self) -> Similar | None:
        """The oldest open issue with the very same crash or text, if one is older than the report."""
        older = (issue for issue in self.similar if issue.is_earlier and issue.state == "open")
        twins = (issue for issue in older if issue.is_same_crash or issue.is_same_text)
        return min(twins, key=lambda issue: issue.number, default=None)

    @classmethod
    def from_dict(cls, document: Any) -> Leads:
        """Open stored leads, each of which must be about an engine that this diagtools has."""
        leads = super().from_dict(document)
        named = {site.project for site in leads.sites} | {skew.project for skew in leads.skew}
        named |= {checked.project for checked in leads.checked}
        named |= {searched.project for searched in leads.searched} | {*leads.not_indexed, *leads.starts_on}
        named |= {owner.project for owner in leads.owners} | set(leads.without_git)
        if not named <= REPOSITORIES.keys():
            raise InputError("the leads document is damaged: it names a project that is not an engine")
        return leads

    def __repr__(self) -> str:
        if self.strong_fix:
            return f"<Leads: probably fixed by {self.strong_fix.url}>"
        changed = [f"{site.project} {site.changes[0].release or 'main'}" for site in self.sites if site.changes]
        return f"<Leads: changed in {', '.join(changed)}>" if changed else "<Leads: no change found>"
