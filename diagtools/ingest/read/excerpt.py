"""Reduce a log of any size to the pieces that can bear on a diagnosis, in one pass and in bounded memory."""

from __future__ import annotations

import functools
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from diagtools.ingest.read.source import Source
from diagtools.ingest.read.surroundings import FRAME, HEADER, REACH, line_at, traceback_around, writer_of
from diagtools.ingest.read.word_matcher import Matcher
from diagtools.util.errors import InputError

MAX_LINE_BYTES = 256 << 20
ENDS = 1 << 16  # kept whole at either end; an issue's body is no longer than this
_BLOCK_ABOVE, _BLOCK_BELOW = 1 << 11, 1 << 15
_OF_A_KIND, _LAST_LINES, _LAST_ERRORS = 40, 3, 16
_MOST_OF_RANKS, _MOST_STACKS = 2048, 128
_BUDGET = 4 << 20
_MOST_SHAPES = 200_000
_LONGEST_WORD = 400
_FIRST_FRAMES = 1 << 14
_VARYING = b"0123456789abcdef"  # times, pids and request ids


@dataclass(frozen=True)
class Words:
    """What to keep of a large log."""

    errors: tuple[str, ...]  # their lines are kept with the traceback around them
    lines: tuple[str, ...]  # kept alone
    blocks: tuple[str, ...]  # they head a dump or a command
    start_up: tuple[str, ...]  # the last before any piece is kept with it
    came_up: tuple[str, ...]  # after one of these, an error that was seen before counts anew
    of_each_rank: tuple[str, ...] = ()  # their lines differ only in their numbers, and all are kept
    stacks: tuple[str, ...] = ()  # they head one process's stack


class _Piece(NamedTuple):
    offset: int
    line: int
    data: bytes


class _Stretch(NamedTuple):
    """The bytes from `done` to `upto` are new. Those around them are there to look back and ahead."""

    data: bytes
    offset: int
    done: int
    upto: int


class _Window(NamedTuple):
    """A stretch of the log, and one offset in it whose line number is known."""

    data: bytes
    offset: int
    mark: int
    line: int

    def piece(self, start: int, end: int) -> _Piece:
        between = self.data.count(b"\n", min(start, self.mark), max(start, self.mark))
        return _Piece(
            self.offset + start, self.line + (between if start > self.mark else -between), self.data[start:end]
        )


def excerpt(name: str, label: str, chunks: Iterable[bytes], words: Words) -> Source:
    """Return the parts of a large log that matter, with their line numbers. `chunks` are UTF-8."""
    # Redaction learns user and host names only from what is kept here.
    sieve = _Sieve(words)
    data, offset, line = b"", 0, 1
    for (data, offset, done, upto), hits in _searched(_stretches(_with_line_breaks(chunks, label)), sieve.matcher):
        if offset + done == 0 and upto:
            sieve.kept.append(_Piece(0, 1, data[: line_at(data, min(ENDS, len(data)))[1]]))
        line = sieve.read(_Window(data, offset, done, line), upto, hits)
    end = _Window(data, offset, len(data), line)
    sieve.keep(end.piece(line_at(data, max(0, len(data) - ENDS))[0], len(data)))
    text, jumps = _joined(sieve.pieces())
    if not text.strip("\0\ufeff \t\r\n"):
        raise InputError(f"{label} is empty")
    note = f"A log of {(offset + len(data)) / 1e6:,.0f} MB was searched whole, and read closely at its ends and errors."
    if sieve.left_out:
        note += f" It has too many different errors: {sieve.left_out:,} were left out."
    return Source(name, text, jumps, notes=(note,))


def _stretches(chunks: Iterable[tuple[bytes, bool]]) -> Iterator[_Stretch]:
    data, offset, done = b"", 0, 0
    for chunk, is_last in chunks:
        dropped = max(0, done - REACH)
        data, offset, done = data[dropped:] + chunk, offset + dropped, done - dropped
        upto = len(data) if is_last else max(done, len(data) - REACH)
        yield _Stretch(data, offset, done, upto)
        done = upto


def _searched(stretches: Iterable[_Stretch], matcher: Matcher) -> Iterator[tuple[_Stretch, list[tuple[int, int]]]]:
    """hyperscan lets go of the interpreter, so it searches the next stretch while this one is read."""
    with ThreadPoolExecutor(1) as searcher:
        ahead: deque[tuple[_Stretch, Future[list[tuple[int, int]]]]] = deque()
        for stretch in stretches:
            start = max(0, stretch.done - _LONGEST_WORD)
            ahead.append((stretch, searcher.submit(matcher.hits, stretch.data, start, stretch.upto)))
            if len(ahead) > 2:
                first, search = ahead.popleft()
                yield first, search.result()
        yield from ((stretch, search.result()) for stretch, search in ahead)


def _with_line_breaks(chunks: Iterable[bytes], label: str) -> Iterator[tuple[bytes, bool]]:
    unbroken, only_returns = 0, None
    for chunk in chunks:
        if only_returns is None:
            only_returns = b"\n" not in chunk
        unbroken = 0 if b"\n" in chunk or b"\r" in chunk else unbroken + len(chunk)
        if unbroken > MAX_LINE_BYTES:
            raise InputError(f"{label} has a line of over {MAX_LINE_BYTES >> 20} MiB, so it is no log")
        yield chunk.replace(b"\r", b"\n") if only_returns and b"\n" not in chunk else chunk, False
    yield b"", True


def _breaks_in(data: bytes) -> int:
    return len(data) - len(data.replace(b"\n", b""))  # three times as fast as count()


class _Sieve:
    def __init__(self, words: Words) -> None:
        roles: dict[str, Callable[[int, _Window], None]] = {
            **dict.fromkeys(words.lines, self._on_line),
            **dict.fromkeys(words.blocks, self._on_block),
            **dict.fromkeys(words.errors, self._on_error),
            **dict.fromkeys(words.start_up, self._on_start_up),
            **dict.fromkeys(words.came_up, self._on_came_up),
            **dict.fromkeys(words.of_each_rank, self._on_rank),
            **dict.fromkeys(words.stacks, functools.partial(self._on_block, most=_MOST_STACKS)),
            HEADER.decode(): self._on_header,
        }
        self.matcher = Matcher([word.encode()[:_LONGEST_WORD] for word in roles])
        self._roles = list(roles.values())
        self.kept: list[_Piece] = []
        self.left_out = -_LAST_ERRORS
        self._spent = self._covered = 0
        self._counts: Counter[object] = Counter()
        self._seen: set[int] = set()
        self._start_up: dict[int, _Piece] = {}
        self._last_lines: dict[int, deque[list[_Piece]]] = {}
        # Cut only if they are still among the last when the log ends.
        self._last_errors: deque[Callable[[], list[_Piece]]] = deque(maxlen=_LAST_ERRORS)
        self._since_up: dict[int, list[_Piece]] = {}  # repeats of errors from before the server last came up
        self._seen_since_up: set[int] = set()

    def read(self, window: _Window, upto: int, hits: list[tuple[int, int]]) -> int:
        """Returns the line number at `upto`."""
        data, offset, mark, line = window
        for word, end in hits:
            if end > window.mark:
                mark, line = end, line + _breaks_in(data[mark:end])
                self._roles[word](word, _Window(data, offset, mark, line))
        return line + _breaks_in(data[mark:upto])

    def keep(self, piece: _Piece) -> None:
        self.kept += [piece, *self._start_up.values()]
        end = piece.offset + len(piece.data)
        self._spent += max(0, end - max(piece.offset, self._covered))
        self._covered = max(self._covered, end)

    def pieces(self) -> list[_Piece]:
        groups = [group for last in self._last_lines.values() for group in last]
        groups += [*self._since_up.values(), *(cut() for cut in self._last_errors)]
        return [*self.kept, *(piece for group in groups for piece in group)]

    def _is_new(self, shape: int) -> bool:
        if len(self._seen) > _MOST_SHAPES:
            self._seen.clear()
            self._seen_since_up.clear()
        is_new = shape not in self._seen
        self._seen.add(shape)
        return is_new

    def _has_room_for(self, kind: object, most: int = _OF_A_KIND) -> bool:
        if self._spent >= _BUDGET or len(self.kept) > _MOST_SHAPES:
            return False
        self._counts[kind] += 1
        return self._counts[kind] <= most

    def _on_line(self, word: int, at: _Window) -> None:
        """The first of each shape, and the last few."""
        piece = at.piece(*line_at(at.data, at.mark))
        shape = hash((word, piece.data[:_LONGEST_WORD].translate(None, _VARYING)))
        if self._is_new(shape) and self._has_room_for(word):
            self.keep(piece)
        else:
            self._last_lines.setdefault(word, deque(maxlen=_LAST_LINES)).append([piece, *self._start_up.values()])

    def _on_start_up(self, word: int, at: _Window) -> None:
        self._start_up[word] = at.piece(*line_at(at.data, at.mark))

    def _on_came_up(self, word: int, at: _Window) -> None:
        self._on_start_up(word, at)
        self._since_up.clear()
        self._seen_since_up.clear()

    def _on_rank(self, word: int, at: _Window) -> None:
        if self._has_room_for(word, _MOST_OF_RANKS):
            self.keep(at.piece(*line_at(at.data, at.mark)))

    def _on_block(self, word: int, at: _Window, most: int = _LAST_LINES) -> None:
        if self._has_room_for(word, most):
            data, end = at.data, min(len(at.data), at.mark + _BLOCK_BELOW)
            self.keep(at.piece(line_at(data, max(0, at.mark - _BLOCK_ABOVE))[0], line_at(data, end)[1]))

    def _on_header(self, word: int, at: _Window) -> None:
        """Not every exception is called an error, so a traceback is also known by its last frame."""
        following = at.data.find(HEADER, at.mark, at.mark + _FIRST_FRAMES)
        last = at.data.rfind(FRAME, at.mark, at.mark + _FIRST_FRAMES if following < 0 else following)
        if last >= 0:
            self._on_traceback(word, at, line_at(at.data, at.mark), at.data[last - 60 : line_at(at.data, last)[1]])

    def _on_error(self, word: int, at: _Window) -> None:
        start, end = line_at(at.data, at.mark)
        before = at.data[max(start, at.mark - 24) : at.mark].rpartition(b" ")[2]
        self._on_traceback((word, before), at, (start, end), before + at.data[at.mark : min(end, at.mark + 80)])

    def _on_traceback(self, kind: object, at: _Window, line: tuple[int, int], text: bytes) -> None:
        shape = hash((text.translate(None, _VARYING), *writer_of(at.data, *line)))
        if shape in self._seen_since_up:
            return
        is_new = self._is_new(shape)
        self._seen_since_up.add(shape)
        cut = functools.partial(_with_traceback, at, line, list(self._start_up.values()))
        if is_new and self._has_room_for(kind):
            self.keep(cut()[0])
        elif not is_new and len(self._since_up) < _OF_A_KIND:
            self._since_up[shape] = cut()
        else:
            self.left_out += 1
            self._last_errors.append(cut)


def _with_traceback(at: _Window, line: tuple[int, int], start_up: list[_Piece]) -> list[_Piece]:
    return [at.piece(*traceback_around(at.data, *line)), *start_up]


def _joined(pieces: list[_Piece]) -> tuple[str, dict[int, int]]:
    """The pieces in order, each byte once; and where the line numbers jump."""
    parts: list[bytes] = []
    jumps, reached, lines = {}, 0, 0
    for offset, line, data in sorted(pieces):
        if offset > reached:
            if not parts[-1].endswith(b"\n"):  # it ends within a very long line
                parts.append(b"\n")
                lines += 1
            jumps[lines] = line
        if fresh := data[max(0, reached - offset) :]:
            parts.append(fresh)
            lines, reached = lines + fresh.count(b"\n"), offset + len(data)
    return b"".join(parts).decode("utf-8-sig", "surrogateescape"), jumps
