"""The diff between two versions of a function, without the changes that only affect formatting."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from diagtools.tasks.leads.functions import Function, Statement

_CONTEXT, _EXCERPT_REACH = 3, 12


class _Line(NamedTuple):
    sign: str
    text: str
    old: int  # its number in the old file; for an added line, where it is inserted
    new: int


def diff_of(old: Function, new: Function, near: Sequence[int]) -> tuple[str, str]:
    """Return the whole diff, and an excerpt around the change that is closest to the old file's lines `near`."""
    lines = list(_compared(old, new))
    changed = [position for position, line in enumerate(lines) if line.sign != " "]
    centre = min(changed, key=lambda position: min(abs(lines[position].old - line) for line in near), default=0)
    return _hunks(lines, changed), _hunks(lines, [one for one in changed if abs(one - centre) <= _EXCERPT_REACH])


def _hunks(lines: list[_Line], changed: list[int]) -> str:
    runs: list[list[int]] = []
    for position in changed:
        if runs and position - runs[-1][-1] <= 2 * _CONTEXT + 1:
            runs[-1].append(position)
        else:
            runs.append([position])
    rows = []
    for run in runs:
        shown = lines[max(0, run[0] - _CONTEXT) : run[-1] + _CONTEXT + 1]
        rows += [f"@@ -{shown[0].old} +{shown[0].new} @@", *(line.sign + line.text for line in shown)]
    return "\n".join(rows)


def _compared(old: Function, new: Function) -> Iterator[_Line]:
    at_old, at_new = old.first, new.first
    matcher = difflib.SequenceMatcher(None, old.statements, new.statements, autojunk=False)
    for kind, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        before, after = old.statements[old_from:old_to], new.statements[new_from:new_to]
        if kind == "equal":
            for was, now in zip(before, after, strict=True):
                for number, text in _numbered(new, [now]):
                    yield _Line(" ", text, max(was.first, was.last - (now.last - number)), number)
        else:
            yield from _replaced(_numbered(old, before), _numbered(new, after), at_old, at_new)
        if before:
            at_old = before[-1].last + 1
        if after:
            at_new = after[-1].last + 1


def _numbered(function: Function, statements: Sequence[Statement]) -> list[tuple[int, str]]:
    numbered = (line for one in statements for line in enumerate(function.lines(one.first, one.last), one.first))
    return [(number, text) for number, text in numbered if text]


def _replaced(old: list[tuple[int, str]], new: list[tuple[int, str]], at_old: int, at_new: int) -> Iterator[_Line]:
    """Compare replaced statements line by line, because a long statement may change in only one line."""
    matcher = difflib.SequenceMatcher(None, [text for _, text in old], [text for _, text in new], autojunk=False)
    for kind, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        before, after = old[old_from:old_to], new[new_from:new_to]
        if before:
            at_old = before[0][0]
        if after:
            at_new = after[0][0]
        if kind == "equal":
            yield from (_Line(" ", text, was, now) for (was, text), (now, _) in zip(before, after, strict=True))
        else:
            yield from (_Line("-", text, number, at_new) for number, text in before)
            yield from (_Line("+", text, at_old, number) for number, text in after)
