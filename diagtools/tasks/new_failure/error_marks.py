"""What a rule can know an error by: the fixed words of its message, and its crash site."""

from __future__ import annotations

import re
from dataclasses import dataclass

from diagtools.analysis.clues.error_words import IDENTIFIER, NUMBER, PATH, has_many_causes, is_generic
from diagtools.facts.crash_site import crash_site
from diagtools.facts.logged_error import Error, Frame
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.errors import InputError

_LONGEST, _MOST_GAPS = 160, 3
_VARYING = re.compile(
    "|".join(f"(?:{pattern.removeprefix('(?x)')}\n)" for pattern in (PATH, IDENTIFIER))
    + f"|(?P<numbers>{NUMBER.removeprefix('(?x)')}\n(?:,[ ]?-?\\d+)*)",
    re.VERBOSE,
)
_FILE_NAME = re.compile(r"/[\w+-]{1,100}\.(?:so|h|cuh?|cpp|cc|py)\b")
_ANY_NUMBERS, _ANY_WORD, _ANY_TEXT = r"-?\d[\d., ]{0,60}", r"\S{1,300}", r".{1,100}"


@dataclass(frozen=True)
class Marks:
    """The parts of a new rule."""

    error: Error
    words: str
    pattern: str
    site: Frame | None
    needs_its_site: bool  # the message alone could come from any bug


def marks_of(diagnosis: Diagnosis) -> Marks:
    """Return the marks of a report's root error. Raises InputError if no rule could tell it from other bugs."""
    error, site = diagnosis.report.root_error, crash_site(diagnosis.report)
    if error is None:
        raise InputError("the report shows no error that caused the crash; `diagtools triage` says what to ask for")
    if diagnosis.symptom or has_many_causes(error):
        raise InputError("many unrelated bugs end in the report's error, so a rule made of it would claim them all")
    # A first line such as "Ninja build failed" is followed by the one that says why.
    line = error.headline
    if error.telling_line:
        lines = (line.strip().partition(" [type=")[0] for line in error.text.splitlines()[1:])
        line = max((line for line in lines if line and line in error.telling_line), key=len, default=line)
    # The reports of one bug may print `torch.OutOfMemoryError` or `OutOfMemoryError`.
    if error.type and line.startswith(error.type):
        line = line.removeprefix(error.type.rpartition(".")[0]).lstrip(".")
    fixed, pattern = _fixed_words_and_pattern(line)
    needs_its_site = is_generic(" ".join(fixed).removeprefix((error.type or "").rpartition(".")[2]))
    if needs_its_site and not (site and site.code):
        raise InputError("the error's message is too common for a rule, and no traceback shows where it was raised")
    words = max((piece.strip() for piece in fixed), key=len)
    return Marks(error, words, pattern, site, needs_its_site)


def _fixed_words_and_pattern(line: str) -> tuple[list[str], str]:
    """The pattern has a bounded gap for each number, path and id that lies between fixed words."""
    if len(line) > _LONGEST:
        line = line[:_LONGEST].rpartition(" ")[0] or line[:_LONGEST]
    fixed, gaps, start = [], [""], 0
    for varying in _VARYING.finditer(line):
        between = line[start : varying.start()]
        if re.search(r"[^\W\d]", between):
            fixed.append(between)
            gaps.append(_gap_for(varying))
        elif fixed:  # gaps side by side become one, or matching them would take quadratic time
            gaps[-1] = _ANY_TEXT
        # The name of a library or a source file says what is missing. Only its folder varies.
        name = _FILE_NAME.search(varying[0])
        start = varying.start() + name.start() if name else varying.end()
    if line[start:].strip(" .") or not fixed:
        fixed.append(line[start:])
    fixed = fixed[: _MOST_GAPS + 1]
    return fixed, "".join(gap + _escaped(piece) for gap, piece in zip(gaps, fixed, strict=False))


def _gap_for(varying: re.Match[str]) -> str:
    if not varying["numbers"]:
        return _ANY_WORD
    return _ANY_TEXT if varying[0][-1].isalpha() else _ANY_NUMBERS


def _escaped(text: str) -> str:
    """`re.escape` also escapes spaces, which makes a pattern hard to read."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
