"""The order of a report's lines in time, and which post each belongs to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from diagtools.ingest.parse.lines.report_lines import Line, split_lines
from diagtools.ingest.read.source import Source
from diagtools.util.lazy_pattern import lazy_pattern

# What separates an issue's opening post from the comments under it.
_END_OF_TEMPLATE = lazy_pattern(r"(?:#+ )?Before submitting a new issue")
_COMMENT_HEADER = lazy_pattern(
    r"\W{0,4}[\w-]{1,39}\W{0,2}"  # **ann**
    r" (?:commented|wrote|replied)"
    r"(?::| on .*| .{0,40} ago.*)?"  # 2 days ago
)
_NAME_TAG = lazy_pattern(r"\[[\w-]{1,39}\]")
_CONTENT = lazy_pattern(r"```|[\w.]+Error: |vllm serve")
_TITLE_LINES = 6
_MOMENT = lazy_pattern(r"(?:[\d/-]{5,10}[T ])?\d\d:\d\d:\d\d(?:[.,]\d{1,9})?")
_STAMPS_SAMPLED = 24


def read_lines(sources: Sequence[Source]) -> list[Line]:
    r"""Return the lines of all sources, oldest first, each with its post and its place in that order.

    >>> lines = read_lines([Source("issue", "ValueError: no room\nann commented 2 days ago\nSame here.")])
    >>> [line.post for line in lines]
    [0, 1, 1]
    """
    lines = []
    for source in sources:
        own = split_lines(source)
        if source.post is None:
            _number_posts(own)
        elif source.post:
            for line in own:
                line.post = source.post
        for block in _blocks(own):
            lines += _oldest_first(block)
    for order, line in enumerate(lines):
        line.order = order
    return lines


def _number_posts(lines: list[Line]) -> None:
    post, filled, content = 0, 0, False
    for position, line in enumerate(lines):
        if line.level or line.record or line.process:
            content = True
        elif text := line.text.strip():
            alone = text[-1] == "]" and position + 1 < len(lines) and not lines[position + 1].text
            header = ("ed" in text or "wrote" in text) and _COMMENT_HEADER.fullmatch(text)
            is_header = bool(header or (alone and _NAME_TAG.fullmatch(text)))
            # A header right under the title names the reporter.
            starts_a_comment = is_header and (content or filled > _TITLE_LINES)
            if starts_a_comment or ("Before" in text and _END_OF_TEMPLATE.match(text)):
                post += 1
            content = content or is_header or bool(_CONTENT.match(text))
            filled += 1
        line.post = post


def _blocks(lines: list[Line]) -> Iterator[list[Line]]:
    """Each fenced block has an order of its own."""
    edges = [0]
    for position, line in enumerate(lines):
        if line.text[:3] == "```":
            edges += [position, position + 1]
    for start, end in pairwise([*edges, len(lines)]):
        yield lines[start:end]


def _oldest_first(block: list[Line]) -> list[Line]:
    """Log viewers export newest first: line by line, or record by record with each traceback still upright."""
    stamped = [position for position, line in enumerate(block) if line.prefix]
    upright, upside_down = _traceback_directions(block)
    if upside_down > upright:
        first, last = (stamped[0], stamped[-1]) if 2 * len(stamped) > len(block) else (0, len(block) - 1)
        records = [[line] for line in block[first : last + 1]]
    elif len(stamped) > 3 and _time_runs_backwards([block[position] for position in stamped]):
        first, last, records, previous = stamped[0], len(block) - 1, [], None
        for line in block[first:]:
            # One call of vLLM's logger repeats its prefix on each line.
            if line.prefix and not (upright and line.prefix == previous):
                records.append([])
            records[-1].append(line)
            previous = line.prefix
    else:
        return block
    turned = [line for record in reversed(records) for line in record]
    gaps = [line.after_gap for line in turned]
    for line, after_gap in zip(turned, [False, *gaps], strict=False):
        line.after_gap = after_gap
    return [*block[:first], *turned, *block[last + 1 :]]


def _traceback_directions(block: list[Line]) -> tuple[int, int]:
    """How many headers have a frame of the same writer right below them, and how many only above."""
    upright = upside_down = 0
    for position in [at for at, line in enumerate(block) if line.text.endswith("(most recent call last):")]:
        sender = block[position].sender
        below = (line for line in block[position + 1 : position + 40] if line.sender == sender)
        above = (line for line in reversed(block[max(0, position - 40) : position]) if line.sender == sender)
        if _is_frame(next(below, None)):
            upright += 1
        elif _is_frame(next(above, None)):
            upside_down += 1
    return upright, upside_down


def _is_frame(line: Line | None) -> bool:
    return line is not None and line.text.lstrip().startswith('File "')


def _time_runs_backwards(stamped: list[Line]) -> bool:
    sample = stamped[:: max(1, len(stamped) // _STAMPS_SAMPLED)]
    moments = [found[0] for line in sample if (found := _MOMENT.search(line.prefix))]
    steps = [(above, below) for above, below in pairwise(moments) if len(above) == len(below)]
    backwards = sum(below < above for above, below in steps)
    forwards = sum(below > above for above, below in steps)
    # One or two steps back are midnight, or pieces that were pasted out of order.
    return backwards > max(2, 4 * forwards)
