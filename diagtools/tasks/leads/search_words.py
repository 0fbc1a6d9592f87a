"""The words by which a report is looked up."""

from __future__ import annotations

import re
from dataclasses import dataclass

from diagtools.engines.registry import ENGINE_MODULES
from diagtools.facts.crash_site import telling_frames
from diagtools.facts.logged_error import Error, Frame
from diagtools.facts.opening import Opening
from diagtools.facts.report import Report
from diagtools.ingest.parse.prose.telling_text import telling_text
from diagtools.upstream.tracker.lookups import History

_MOST_TERMS, _MOST_PROSE_TERMS, _MOST_FRAMES, _FRAMES_AS_WORDS = 40, 120, 12, 3
_SHORTEST_QUOTE, _LONGEST_QUOTE = 4, 12  # words
_LEAST_SHARED, _TERMS_SHOWN, _RARE = 3, 4, 600  # terms, terms and rows
_IN_ANY_REPORT = """
    an and are as at be but by can do does for from had has have if in is it my no not of on or that the this to use
    details summary text bash output collect_env used using was we when will with you
    bug error file line link self py python none true false srt
"""
_SAY_NOTHING = {*_IN_ANY_REPORT.split(), *ENGINE_MODULES}
_OF_MANY_ERRORS = {
    *("attributeerror", "assertionerror", "keyerror", "runtimeerror", "typeerror", "valueerror", "attribute"),
    *("nonetype", "type", "object", "illegal", "memory", "access", "cuda", "failure", "failed", "fix", "crash"),
}
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*(?:(?:[_-]+|(?<=\d)\.(?=\d))[A-Za-z0-9]+)*")  # fused_moe, Qwen3.5-27B
_INSTALL_FOLDER = re.compile(r"(?<![^\s(\"'])/\S{0,200}-packages/")
_HUMP = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*")


@dataclass(frozen=True)
class Words:
    """A report's terms, by where they stand. A term of several words must be found in that order."""

    title: list[str]
    error: list[str]
    code: list[str]  # the names in the innermost frames
    prose: list[str]  # the rest, with the model and the flags
    quote: str | None  # the error's message, if it is long enough to be told from others
    frames: list[Frame]  # the engines' own, the innermost first

    def all(self, *, title_times: int) -> list[str]:
        """Return every term. The title is the reporter's own summary, so it may count several times."""
        return [*self.title * title_times, *self.error, *self.code, *self.prose]


def words_of(report: Report, opening: Opening) -> Words:
    """Return the terms of a report. A stored one has no text, and is looked up by its error and its settings."""
    error = report.located_error or next(iter(report.errors), None)
    frames = telling_frames(error)[:_MOST_FRAMES] if error else []
    names = [f"{frame.function} {frame.file.rpartition('/')[2]}" for frame in frames[:_FRAMES_AS_WORDS]]
    echoed = {frame.code for other in report.errors for frame in other.frames}
    lines = telling_text(opening.text).split("\n")
    prose = [line for line in lines if not line.startswith(('File "', "^", "Traceback")) and line not in echoed]
    if not (opening.title or opening.text):
        prose = [f"{name} {fact.value}" for name, fact in report.launch_settings.items()]
    return Words(
        title=terms_in(opening.title)[:_MOST_TERMS],
        error=terms_in(f"{error.headline[:300]} {(error.telling_line or '')[:200]}" if error else "")[:_MOST_TERMS],
        code=terms_in(" ".join([*names, *(frame.code or "" for frame in frames[:1])]))[:_MOST_TERMS],
        prose=terms_in("\n".join(prose))[:_MOST_PROSE_TERMS],
        quote=_quote(error) if error else None,
        frames=frames,
    )


def is_a_telling_quote(words: Words) -> bool:
    """Say whether the report has an error's message to quote, which is not that of every fault of a GPU."""
    return bool(words.quote) and not re.search(r"illegal memory|device side assert|out of memory", str(words.quote))


def shared_with_a_title(history: History, words: Words, title: str) -> list[str]:
    """Return the rare terms that another title shares with the report's title and error, if they are enough to tell."""
    theirs = set(terms_in(title))
    shared = [
        term for term in dict.fromkeys([*words.title, *words.error]) if term in theirs and term not in _OF_MANY_ERRORS
    ]
    whole = whole_terms(shared)
    counts = {term: history.rarity("subject", term) or history.rarity("issue title", term) for term in whole}
    rare = [term for term in whole if (counts[term] or _RARE) < _RARE]
    return whole[:_TERMS_SHOWN] if rare and len(whole) >= _LEAST_SHARED else []


def whole_terms(terms: list[str]) -> list[str]:
    """Return the terms that are no part of another one."""
    return [term for term in terms if not any(term in other and term != other for other in terms)]


def terms_in(text: str) -> list[str]:
    """Return each name in a text, whole and in parts.

    >>> terms_in("KeyError in the ChunkCache of fused_moe.py")
    ['keyerror', 'chunkcache', 'chunk', 'cache', 'fused_moe', 'fused', 'moe']
    """
    terms = []
    for name in _NAME.findall(_INSTALL_FOLDER.sub(" ", text)):
        terms.append(name)
        for part in re.split(r"[_.-]+", name):
            terms += [part] if part.endswith("Error") else [part, *_HUMP.findall(part)]
    lowered = dict.fromkeys(term.lower() for term in terms)
    return [term for term in lowered if len(term) > 1 and not term.isdigit() and term not in _SAY_NOTHING]


def _quote(error: Error) -> str | None:
    """The longest run of the message that has no number or path, which differ between reports."""
    message = error.telling_line or error.message.partition("\n")[0]
    runs = (re.findall(r"[A-Za-z0-9]+", run) for run in re.split(r"\S*/\S*|\b\d\S*", message[:500]))
    longest = max(runs, key=len)[:_LONGEST_QUOTE]
    return " ".join(longest) if len(longest) >= _SHORTEST_QUOTE else None
