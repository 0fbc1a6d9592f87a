"""What runs on several revisions show together. Each names its runs by their places in the replay's `runs`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Sign = Literal[
    "fails",  # as the report says
    "works",
    "invalid",  # the revision does not take this launch
    "unclear",  # it fails for another reason, or gives no answer
]
Goal = Literal["fix", "cause"]
ChangeVerdict = Literal["fixes", "does-not-fix", "breaks", "changes-answer", "cannot-tell"]
Ending = Literal["found", "range", "as-old-as-the-feature", "fails-on-main", "never-worked", "no-answer"]


@dataclass(frozen=True)
class Culprit:
    """The commit that fixed or caused the failure. Where only a range is known, `commit` is None."""

    commit: str | None
    before: int  # the run on its parent, or before the range
    after: int
    number: int | None = None  # of its pull request
    title: str | None = None
    candidates: tuple[str, ...] = ()  # the commits of that range that change what runs, oldest first
    day: str | None = None
    diff: str = ""  # of what runs; the files of the traceback come first, and a long one is cut


@dataclass(frozen=True)
class Step:
    """One commit that a search has run."""

    position: int  # among the commits of the search, from 0
    run: int
    sign: Sign
    number: int | None = None
    title: str = ""


@dataclass(frozen=True)
class Search:
    """A bisect of commits."""

    goal: Goal
    ending: Ending
    sentences: tuple[str, ...] = ()  # on the ending
    steps: tuple[Step, ...] = ()  # in the order in which they were run
    commits: int = 0  # from the oldest that it looked at to the newest
    only_on_main: bool = False  # no release has the fix
    follows_an_answer: bool = False  # and no error, so the commit only changes that answer


@dataclass(frozen=True)
class Change:
    """What a pull request or a patch does to the launch."""

    verdict: ChangeVerdict
    before: int
    after: int
    reason: str = ""  # sentences
    name: str = "the patch"  # or `#28166`, or `flashinfer#12`
    number: int | None = None
    title: str | None = None
    is_merged: bool | None = None  # None in a result that did not note it

    def project(self, engine: str) -> str:
        """Return the package that it changes, in a replay of this engine."""
        return "flashinfer-python" if self.name.startswith("flashinfer#") else engine


@dataclass(frozen=True)
class Shrunk:
    """The smallest launch that was seen to fail in the same way."""

    command: str
    gpus: int
    run: int
    layers: int | None = None  # None if the model is whole
    removed: tuple[str, ...] = ()  # flags and variables
    tries: int = 0
    request: str | None = None  # the smallest, as `--request` takes it
