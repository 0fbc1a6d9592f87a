"""Whether an error that a run raised is the one in the report."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

from diagtools.facts.crash_site import sites_of
from diagtools.facts.fact import Place
from diagtools.facts.logged_error import Error, Frame
from diagtools.facts.redact.finder import ALIAS

_VARIES = re.compile(
    r"[\w.~<>-]*(?:/[\w.<>@+-]+)+"  # a path, or a model's name
    r"|<[\w -]{1,30}>"  # what was redacted
    r"|0x[0-9a-f]+|\d+(?:\.\d+)?"  # sizes differ with memory and with the rank
)
# A size that the compiler traces as a symbol: `s47`, `u0`, `2*s0 + 1`, `(s0//2)`, `s47: hint = 8`.
_SYMBOL = r"[su]\d{1,4}\b"
_OPERATOR = r"(?:\*\*?|//?| [-+] )"
_SYMBOLIC = rf"\b(?:\d{{1,12}}{_OPERATOR})?{_SYMBOL}(?:{_OPERATOR}(?:{_SYMBOL}|\d+))*"
_SYMBOLIC_SIZE = re.compile(rf"\({_SYMBOL}//\d+\)|{_SYMBOLIC}(?:: hint ?= ?\d+)?")
_IN_DYNAMOS_WRAPPER = re.compile(r"""\): got (\w+)\((['"])((?:\\.|(?!\2).)*)""")
_IN_PYDANTICS_WRAPPER = re.compile(
    r"(?:1 validation error for .*\n(?:.*\n)??)?\s*(Value error|Assertion failed), (.*?)(?: \[type=.*)?$", re.MULTILINE
)
_TELLING_LENGTH, _LONGEST_HIDDEN = 20, 100


def as_error(raised: dict[str, Any]) -> Error:
    """Return what the child told of an error in the form of a report's error."""
    frames = tuple(Frame(*frame) for frame in raised["frames"])
    return Error(raised["type"], raised["message"], Place("replay", 0), frames=frames)


def is_same_error(reported: Error, raised: Error, *, same_release: bool) -> bool:
    """Say whether two errors have one type, one message and one site. On another release the site may have moved."""
    reported, raised = _unwrapped(reported, raised)
    if raised.type == "SystemExit":  # argparse puts the program's name first, which differs with how it was started
        reported = dataclasses.replace(reported, message=reported.message.rpartition(": error: ")[2])
    # A replay does not compile, so only the report can have a symbol in the place of a number.
    with_numbers = dataclasses.replace(reported, message=_SYMBOLIC_SIZE.sub("0", reported.message))
    return _agree(reported, raised, same_release) or _agree(with_numbers, raised, same_release)


def _unwrapped(reported: Error, raised: Error) -> tuple[Error, Error]:
    """Take off dynamo's wrapper, and pydantic's where only one error has it."""
    theirs, ours = _inside_dynamos(reported), _inside_dynamos(raised)
    if _is_pydantics(reported) != _is_pydantics(raised):
        theirs = theirs or _inside_pydantics(reported)
        ours = ours or _inside_pydantics(raised)
    if not (theirs or ours):
        return reported, raised
    # A wrapper's frames end where it was put on, and so say nothing of the site.
    return dataclasses.replace(theirs or reported, frames=()), dataclasses.replace(ours or raised, frames=())


def _inside_dynamos(error: Error) -> Error | None:
    found = _IN_DYNAMOS_WRAPPER.search(error.message) if (error.type or "").endswith("TorchRuntimeError") else None
    if not found:
        return None
    message = found[3].replace("\\n", "\n").replace("\\'", "'")
    return dataclasses.replace(error, type=found[1], message=message)


def _inside_pydantics(error: Error) -> Error | None:
    found = _IN_PYDANTICS_WRAPPER.match(error.message) if _is_pydantics(error) else None
    if not found:
        return None
    kind = "ValueError" if found[1] == "Value error" else "AssertionError"
    return dataclasses.replace(error, type=kind, message=found[2])


def _is_pydantics(error: Error) -> bool:
    """A paste may begin at the wrapper's second line, which has no type."""
    if error.type is None:
        return bool(_IN_PYDANTICS_WRAPPER.match(error.message))
    return error.type.rpartition(".")[2] == "ValidationError"


def _agree(reported: Error, raised: Error, same_release: bool) -> bool:
    if reported.type and reported.type.rpartition(".")[2] != raised.type:
        return False
    expected = steady_words(reported.type, reported.message)
    seen = steady_words(raised.type, raised.message)
    if ALIAS.search(reported.message):
        expected = _filled_in(expected, seen)
    shorter, longer = sorted((expected, seen), key=len)
    is_telling = len(shorter) >= _TELLING_LENGTH
    # A paste may cut a message short, or run it into the next line.
    if not (longer.startswith(shorter) if is_telling else expected == seen):
        return False
    their_sites, our_sites = sites_of(reported), sites_of(raised)
    if is_telling and not (their_sites and same_release):
        return True
    if not (their_sites and our_sites):
        return False
    theirs, ours = their_sites[0], our_sites[0]
    if theirs.function != ours.function:
        return False
    if same_release and theirs.file.rpartition("/")[2] != ours.file.rpartition("/")[2]:
        return False
    # A function may have many bare asserts.
    return bool(shorter) or theirs.code == ours.code or (same_release and theirs.line == ours.line)


def _filled_in(redacted: str, seen: str) -> str:
    """Return a redacted message with the words that the other one has in place of what varies, if the rest fits."""
    start, *rest = redacted.split("#")
    if not seen.startswith(start) or len("".join([start, *rest])) < _TELLING_LENGTH:
        return redacted
    reached = len(start)
    for piece in rest:
        found = seen.find(piece, reached + 1, reached + _LONGEST_HIDDEN + len(piece)) if piece else len(seen)
        if found < 0:
            return redacted
        reached = found + len(piece)
    return seen[:reached]


def steady_words(kind: str | None, message: str) -> str:
    """Return the first line of an error's message, with `#` for each number and path."""
    first = message.strip().partition("\n")[0]
    if (kind or "").endswith("ValidationError"):
        first = " ".join(message.partition("\n")[2].partition("[type=")[0].split()) or first
    return " ".join(_VARIES.sub("#", first).split()).rstrip("`.")
