"""Redact a large log in bounded memory. It is read twice, since a name may show itself only after its first use."""

from __future__ import annotations

import marshal
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from diagtools.facts.redact.finder import Span
from diagtools.facts.redact.live_secrets import lines_with_live_secrets
from diagtools.facts.redact.redactor import Redactor
from diagtools.facts.redact.sensitive_spans import Searched
from diagtools.util.workers import on_all_cores

_CONTEXT = 1 << 15  # more than any name, link and value together
_MEMORY = 64 << 20  # for what the first pass found, which saves the second its search
MOST_LIVE_SECRETS = 5


class FirstPass(NamedTuple):
    """What the first reading of a log found."""

    live_secret_lines: list[int]  # the first few
    spans: list[bytes]  # packed, of the first windows, as many as fit the memory


class _Window(NamedTuple):
    """The text from `start` to `end` is new. What is around it is there to look back and ahead."""

    text: str
    start: int
    end: int


def learn_log(redactor: Redactor, chunks: Iterable[str], *, guesses: bool = True) -> FirstPass:
    """Teach the redactor a log's sensitive values, and find the lines that seem to have a live secret.

    This is the first pass. Without `guesses`, what only looks random is not learned: a notebook's pictures are full
    of that.
    """
    live: list[int] = []
    kept: list[bytes] = []
    lines_above = memory = 0
    for (text, start, end), packed in on_all_cores(_search, _windows(chunks)):
        if memory < _MEMORY:
            kept.append(packed)
            memory += len(packed)
        searched = Searched(text)
        # Near an edge of the window a value may be cut, and its half must not be taken for one.
        searched.spans = [span for span in _unpacked(packed) if start <= span.start < end]
        if not guesses:
            searched.spans = [span for span in searched.spans if not span.is_guess]
        redactor.learn(searched)
        found = islice(lines_with_live_secrets(searched, start), MOST_LIVE_SECRETS - len(live))
        live += [lines_above + line for line in found]
        lines_above += searched.text.count("\n", start, end)
    return FirstPass(live, kept)


def _search(window: _Window) -> bytes:
    return _packed(Searched(window.text).spans)


def write_log(redactor: Redactor, chunks: Iterable[str], write: Callable[[str], object], first: FirstPass) -> None:
    """Write the log with its sensitive values replaced. This is the second pass, after `learn_log`."""

    def spans_to_hide(numbered: tuple[int, _Window]) -> bytes:
        position, window = numbered
        searched = Searched(window.text)
        if position < len(first.spans):
            searched.spans = _unpacked(first.spans[position])
        return _packed(redactor.spans_to_hide(searched))

    hidden_already = 0  # of a value that reached past the last window's end
    is_in_a_prompt = False  # which may be longer than any window
    for (_, window), packed in on_all_cores(spans_to_hide, enumerate(_windows(chunks))):
        text, start, end = window.text, window.start + hidden_already, window.end
        if is_in_a_prompt:
            line_end = text.find("\n", start)
            start, is_in_a_prompt = (len(text), True) if line_end < 0 else (line_end, False)
        spans = _unpacked(packed)
        is_in_a_prompt |= any(span.kind == "text" and span.start < end and span.end == len(text) for span in spans[-1:])
        last = max((span.end for span in spans if span.start < end), default=end)
        write(redactor.hide(text, spans, start, end))
        hidden_already = max(0, last - end, start - end)


def _packed(spans: list[Span]) -> bytes:
    return zlib.compress(marshal.dumps(list(map(tuple, spans))), 1)


def _unpacked(packed: bytes) -> list[Span]:
    return list(map(Span._make, marshal.loads(zlib.decompress(packed))))


def _windows(chunks: Iterable[str]) -> Iterator[_Window]:
    text, start = "", 0
    for chunk in chunks:
        text += chunk
        if len(text) > start + 4 * _CONTEXT:
            end = len(text) - _CONTEXT
            yield _Window(text, start, end)
            text, start = text[end - _CONTEXT :], _CONTEXT
    yield _Window(text, start, len(text))
