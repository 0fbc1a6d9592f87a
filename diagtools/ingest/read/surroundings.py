"""How much of a log belongs with one of its lines."""

from __future__ import annotations

import re

HEADER, FRAME = b"Traceback (most recent call last)", b'", line '
REACH = 1 << 17  # in either direction: eight ranks' tracebacks, interleaved
_LONGEST_LINE = 20_000
_WRITER = re.compile(rb"(?:[TDPE]P|rank=?|Wrapper pid=)\d+")
_QUIET_ABOVE, _QUIET_BELOW, _QUIET_AFTER_BUILD = 8, 30, 600  # lines with no frame, after which a traceback is over
_LISTING = re.compile(rb"(?:-{1,4}>| ) {0,6}\d{1,6}\s")  # IPython's
_CHAIN_BYTES = 1200


def line_at(data: bytes, at: int) -> tuple[int, int]:
    """Return where the line around an offset starts and ends. A very long line is cut around the offset."""
    floor, ceiling = max(0, at - _LONGEST_LINE // 2), min(len(data), at + _LONGEST_LINE)
    start = max(data.rfind(b"\n", floor, at), floor - 1) + 1
    end = data.find(b"\n", at, ceiling)
    return start, ceiling if end < 0 else end + 1


def writer_of(data: bytes, start: int, end: int) -> list[bytes]:
    """Return the marks at the start of a line that say which process wrote it."""
    return _WRITER.findall(data, start, min(end, start + 160))


def traceback_around(data: bytes, start: int, end: int) -> tuple[int, int]:
    """Return the span of a line's traceback, with its chain and its message. The log may run either way."""
    writer = writer_of(data, start, end)
    first, has_frames = _walk(data, start, -1, writer, _QUIET_ABOVE)
    below = _QUIET_BELOW if has_frames else _QUIET_ABOVE
    if b"inja" in data[start:end]:  # Ninja or ninja
        below = _QUIET_AFTER_BUILD
    # The line above a header may say that the error was ignored.
    return line_at(data, max(0, first - 1))[0], _walk(data, end, 1, writer, below)[0]


def _walk(data: bytes, edge: int, step: int, writer: list[bytes], patience: int) -> tuple[int, bool]:
    origin, quiet, has_frames = edge, 0.0, False
    while quiet < patience and 0 < edge < len(data) and abs(edge - origin) < REACH - _LONGEST_LINE:
        start, end = line_at(data, edge if step > 0 else edge - 1)
        edge = end if step > 0 else start
        line = data[start:end]
        if writer_of(data, start, end) != writer:
            quiet += 1 / 8
        elif FRAME in line or _LISTING.match(line):
            quiet, has_frames = 0, True
            if step > 0:
                patience = max(patience, _QUIET_BELOW)
        elif HEADER in line and data.find(b"bove exception", max(0, start - _CHAIN_BYTES), end + _CHAIN_BYTES) < 0:
            break
        else:
            quiet += 1
    return edge, has_frames
