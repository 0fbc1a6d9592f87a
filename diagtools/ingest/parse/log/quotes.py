"""The lines of a log that rules want kept as evidence."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence

from diagtools.facts.fact import Quote
from diagtools.facts.signature import Signature
from diagtools.ingest.parse.lines.report_lines import Line, Lines
from diagtools.ingest.read.word_matcher import Matcher
from diagtools.util.lazy_pattern import lazy_pattern

_MAX_QUOTES, _FEW_REPORTS = 3, 12
_reports_read = itertools.count()
# Source code names an error too: in a traceback, a diff or a pasted script.
_SOURCE = lazy_pattern(
    r"(?:[-+]|(?:-+> )?\d{1,6} )? *"  # a diff's sign, or a line's number
    r"(?:raise |assert |logger\.|warnings\.warn|print\(|if |except "  # raise ValueError("no room")
    r"""|#|[frb{]{0,2}["'])"""  # a comment or a string
)
_SOMEONE_SPEAKS = lazy_pattern(
    r"`|\[Bug\]|(?:^| )(?:I|I'm|I've|[Ww]e|[Mm]y|[Oo]ur|[Tt]his is|[Nn]o longer|[Tt]here is no) |\bno [\"']"
)


def find_quotes(lines: Lines, signatures: Sequence[Signature], came_up: Mapping[str, int]) -> Iterator[Quote]:
    """Yield the last few distinct lines that match each signature.

    `came_up` gives, for each source, the `order` of the line where its server came up.
    """
    for signature in _hinted(signatures, lines.index.whole):
        distinct: dict[str, Line] = {}
        for position in lines.index.holding(signature.words):
            line = lines.all[position]
            text = line.text.strip()
            # Of a line that repeats, the first copy since the server came up.
            wanted = text not in distinct or distinct[text].order < came_up.get(line.source, 0) < line.order
            match = signature.search(text) if wanted else None
            if match and _is_output(line, text[: match.start()], lines.all[position - 1]):
                distinct[text] = line
        for text, line in list(distinct.items())[-_MAX_QUOTES:]:
            survived = line.order < came_up.get(line.source, 0)
            yield Quote(signature.name, text, line.place, line.level, survived or None)


def _hinted(signatures: Sequence[Signature], text: str) -> list[Signature]:
    """Return the signatures whose words are in the text.

    The native matcher takes as long to start as a dozen reports take without it, so it is used only after that many.
    """
    if next(_reports_read) < _FEW_REPORTS:
        return [signature for signature in signatures if signature.is_hinted_in(text)]
    matcher, owners = _matcher(tuple(signatures), threading.get_ident())
    data = text.encode(errors="replace")
    return [signatures[owner] for owner in sorted({owners[word] for word, _ in matcher.hits(data, 0, len(data))})]


@functools.lru_cache(8)
def _matcher(signatures: tuple[Signature, ...], thread: int) -> tuple[Matcher, list[int]]:
    """One for each thread, since hyperscan's scratch space serves one scan at a time."""
    words = [(word.encode(), owner) for owner, signature in enumerate(signatures) for word in signature.words]
    return Matcher([word for word, _ in words]), [owner for _, owner in words]


def _is_output(line: Line, before: str, above: Line) -> bool:
    """Whether a program printed these words, and nobody is writing about them."""
    if _SOURCE.match(line.text.lstrip()) or (above is not line and above.text.lstrip().startswith('File "')):
        return False
    return line.from_logger or not (line.text.endswith("?") or _SOMEONE_SPEAKS.search(before))
