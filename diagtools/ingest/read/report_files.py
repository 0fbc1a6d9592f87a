"""Read the parts of a report: files, archives, standard input and GitHub issues."""

from __future__ import annotations

import codecs
import contextlib
import dataclasses
import functools
import io
import itertools
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from diagtools.facts.redact.file_names import is_a_plain_name
from diagtools.ingest.read import archives, flight_record
from diagtools.ingest.read.decoding import decode, encoding_of
from diagtools.ingest.read.excerpt import Words, excerpt
from diagtools.ingest.read.issue_json import attached_to
from diagtools.ingest.read.not_text import checked_text, refuse_binary
from diagtools.ingest.read.source import Source
from diagtools.ingest.read.stored_facts import as_json_object, stored_facts
from diagtools.util.errors import InputError, writing_temporary
from diagtools.util.text import code, listing

_log = logging.getLogger(__name__)
MAX_BYTES = 16 << 30
MAX_HELD = 200 << 20  # for what cannot be streamed: a notebook or a result
READ_WHOLE = 1 << 20
_MOST_READ_WHOLE = 8 << 20  # of all parts together
_SHORT = 1 << 17
_CHUNK = 1 << 20
_MOST_SKIPPED_NAMED = 5
_DEEPEST = 3  # a tar.gz in a zip


class _UnreadableError(InputError):
    """One file is no report. In an archive, the others may be."""


class Reader:
    """Reads the parts of one report, within shared limits. `words` is called only if a part is large."""

    def __init__(self, words: Callable[[], Words]) -> None:
        self._words = words
        self._unpacked = self._held = 0

    def paths(self, paths: Sequence[str]) -> list[Source]:
        """Read files, archives, issue URLs, and `-` for standard input."""
        parts = []
        for path in paths:
            if path == "-" or os.path.lexists(path):
                parts.append(("stdin" if path == "-" else Path(path).name, path, functools.partial(self._path, path)))
            else:  # an issue, or a slip of the keyboard, which is refused at once
                parts.append(("", path, functools.partial(list, self._path(path))))
        return self._readable(parts)

    def uploads(self, files: Sequence[tuple[str, IO[bytes]]]) -> list[Source]:
        """Read the files that were uploaded together in a notebook."""
        return self._readable([(name, name, functools.partial(self.upload, name, file)) for name, file in files])

    def upload(self, name: str, file: IO[bytes]) -> list[Source]:
        """Read a file that was uploaded in a notebook."""
        return self._stream(name, name, file, 0)

    def text(self, name: str, text: str) -> Source:
        """Return pasted text as a source, cut to an excerpt if it is large."""
        if len(text) <= READ_WHOLE or stored_facts(text) is not None:
            return Source(name, text)
        chunks = (text[at : at + _CHUNK].encode(errors="replace") for at in range(0, len(text), _CHUNK))
        return self._excerpt(name, f"the {name}", chunks)

    def _readable(self, parts: Sequence[tuple[str, str, Callable[[], list[Source]]]]) -> list[Source]:
        """Read each part, given with its name and its path. One that cannot be read costs only itself."""
        sources, errors, notes = [], [], []
        for name, path, read in parts:
            try:
                sources += read()
            except InputError as error:
                if self._unpacked > archives.MAX_UNPACKED:  # that limit is for all parts together
                    raise
                errors.append(error)
                cause = re.sub(rf"(?<!\S){re.escape(path)}(?![^\s:])", "it", str(error))  # a folder may name a user
                notes.append(f"Skipped {code(_if_plain(name))}: {code(cause, 200)}.")
        if errors and not sources:
            raise errors[0]
        if len(notes) > _MOST_SKIPPED_NAMED:
            notes[_MOST_SKIPPED_NAMED:] = [
                f"Skipped {len(notes) - _MOST_SKIPPED_NAMED} more parts that cannot be read."
            ]
        return distinctly_named(_with_notes(sources, notes))

    def _path(self, path: str) -> list[Source]:
        """Sources are named without their folders, which can give away a user name."""
        if re.match(r"https?://|(?:www\.)?github\.com/", path) and not Path(path).exists():
            return self._issue(path)
        with _opened(path, MAX_BYTES) as (file, label):
            return self._stream("stdin" if path == "-" else Path(path).name, label, file, 0)

    def _issue(self, url: str) -> list[Source]:
        """Read an issue's thread, and then the reporter's attached files as parts of their post."""
        from diagtools.ingest.read import attachments
        from diagtools.ingest.read.github_api import fetch_issue

        sources = fetch_issue(url)
        paths, notes = attached_to(sources), []
        for path in paths[: attachments.MOST_FILES]:
            name = path.rpartition("/")[2]
            try:
                parts = self._stream(name, "it", io.BytesIO(attachments.download(path)), 0)
                if any(stored_facts(part.text) is not None for part in parts):
                    raise InputError("it is a result of diagtools, which is a whole report; pass it alone")
                sources += [dataclasses.replace(part, post=0) for part in parts]
            except InputError as error:
                notes.append(f"Skipped the attached {code(_if_plain(name))}: {code(str(error), 200)}.")
        if paths[attachments.MOST_FILES :]:
            notes.append(f"Of {len(paths)} attached files, only the first {attachments.MOST_FILES} were read.")
        return _with_notes(sources, notes)

    def _stream(self, name: str, label: str, file: IO[bytes], depth: int) -> list[Source]:
        chunks = self._chunks(file, label, depth)
        start = next(chunks, b"")
        if packing := archives.packing_of(start):
            if depth == _DEEPEST:
                raise InputError(f"{label} is packed more than {_DEEPEST} deep; unpack it yourself, and pass the log")
            return self._unpack(name, label, archives.members(packing, start, file, label), depth + 1)
        if flight_record.is_a_pickle(start):
            try:
                data = held(itertools.chain([start], chunks), label, flight_record.MAX_BYTES)
                return [Source(name, flight_record.flight_record_text(data, name, label))]
            except InputError as error:
                raise _UnreadableError(str(error)) from error
        start += next(chunks, b"")
        _log.debug("reading %s as %s", _if_plain(name), encoding_of(start))
        try:
            refuse_binary(start, label)
            if len(start) <= (READ_WHOLE if self._held < _MOST_READ_WHOLE else _SHORT):
                self._held += len(start)
                return [Source(name, checked_text(start, label))]
        except InputError as error:
            raise _UnreadableError(str(error)) from error
        if is_one_document(start):
            return [self.text(name, checked_text(start + held(chunks, label), label))]
        return [self._excerpt(name, label, _as_utf8(itertools.chain([start], chunks), encoding_of(start)))]

    def _chunks(self, file: IO[bytes], label: str, depth: int) -> Iterator[bytes]:
        size = 0
        while chunk := file.read(_CHUNK):
            size += len(chunk)
            if depth:
                self._unpacked += len(chunk)
            if self._unpacked > archives.MAX_UNPACKED:
                raise archives.too_large(label)
            if size > MAX_BYTES:
                raise _over(label, MAX_BYTES)
            yield chunk

    def _excerpt(self, name: str, label: str, chunks: Iterable[bytes]) -> Source:

        _log.debug("%s is large, so only the parts that matter are kept", _if_plain(name))
        return excerpt(name, label, chunks, self._words())

    def _unpack(
        self, name: str, label: str, members: Iterator[tuple[str | None, IO[bytes]]], depth: int
    ) -> list[Source]:
        sources, skipped, damage = [], [], None
        try:
            for inner, member in members:
                if inner is None:
                    return self._stream(name, label, member, depth)
                inner = inner.replace("\\", "/").rpartition("/")[2][-100:]
                try:
                    sources += self._stream(inner, f"{_if_plain(inner)} in {label}", member, depth)
                except _UnreadableError:
                    skipped.append(code(inner))
                except InputError:
                    raise
                except archives.damage_errors() as error:  # the next file of a zip may be whole
                    damage = error
        except InputError:
            raise
        except archives.damage_errors() as error:
            damage = damage or error
        if damage and not sources:
            raise _UnreadableError(f"{label} is a damaged or cut archive ({damage})") from damage
        if not sources:
            raise _UnreadableError(f"{label} holds no text file")
        notes = (
            [f"{code(_if_plain(name))} is a damaged or cut archive, so only some of its files were read."]
            if damage
            else []
        )
        if len(skipped) > _MOST_SKIPPED_NAMED:
            skipped[_MOST_SKIPPED_NAMED:] = ["more"]
        if skipped:
            notes.append(f"Skipped, as empty, damaged or not text: {listing(skipped)}.")
        return _with_notes(sources, notes)


def _with_notes(sources: list[Source], notes: list[str]) -> list[Source]:
    return [dataclasses.replace(first, notes=(*first.notes, *notes)) for first in sources[:1]] + sources[1:]


def _if_plain(name: str) -> str:
    return name if is_a_plain_name(name) else "a file"


def _as_utf8(chunks: Iterable[bytes], encoding: str) -> Iterable[bytes]:
    if encoding.startswith("utf-8"):
        return chunks
    return (text.encode(errors="replace") for text in codecs.iterdecode(chunks, encoding, errors="replace"))


def distinctly_named(sources: Iterable[Source]) -> list[Source]:
    """Return the sources, with a number added to each name that came before."""
    named, uses = [], Counter[str]()
    for position, source in enumerate(sources, start=1):
        uses[source.name] += 1
        named.append(
            dataclasses.replace(source, name=f"{source.name} ({position})") if uses[source.name] > 1 else source
        )
    return named


def is_one_document(start: bytes) -> bool:
    """Say whether a file starts as a notebook or a result does, and not as a log with a record on each line."""
    opening = as_json_object(decode(start[:_SHORT]))
    return opening is not None and "\n{" not in opening


@contextlib.contextmanager
def rereadable(path: str) -> Iterator[tuple[Callable[[], Iterator[bytes]], str]]:
    """Yield a function that reads a file from its start, and what to call the file.

    Every reading gives the same bytes: a pipe is copied to a file that has no name, and a log that a server is still
    writing is read up to its present end.
    """
    import tempfile

    def chunks() -> Iterator[bytes]:
        file.seek(0)
        for at in range(0, size, _CHUNK):
            yield file.read(min(_CHUNK, size - at))

    with contextlib.ExitStack() as stack:
        with _opened(path, MAX_BYTES) as (source, label):
            if path != "-" and Path(path).is_file():
                file: IO[bytes] = stack.enter_context(Path(path).open("rb"))
            else:
                with writing_temporary(f"a copy of {label}"):
                    # Unbuffered, or closing it would fail again on a full disk.
                    file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
                    while chunk := source.read(_CHUNK):
                        while chunk:
                            chunk = chunk[file.write(chunk) :]
                        if file.tell() > MAX_BYTES:
                            raise _over(label, MAX_BYTES)
            size = file.seek(0, io.SEEK_END)
        yield chunks, label


def read_bytes(path: str, limit: int = MAX_HELD) -> tuple[bytes, str]:
    """Return a whole file, and what to call it."""
    with _opened(path, limit) as (file, label):
        return held(iter(lambda: file.read(_CHUNK), b""), label, limit), label


def held(chunks: Iterable[bytes], label: str, limit: int = MAX_HELD) -> bytes:
    """Join chunks in memory. Raises InputError past the limit."""
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > limit:
            raise _over(label, limit)
    return bytes(data)


@contextlib.contextmanager
def _opened(path: str, limit: int) -> Iterator[tuple[IO[bytes], str]]:
    label = "standard input" if path == "-" else path
    try:
        if path == "-":
            if sys.stdin is None:
                raise InputError("cannot read standard input: it is closed")
            yield sys.stdin.buffer, label
            return
        with Path(path).open("rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise _over(label, limit)
            yield file, label
    except OSError as error:
        raise InputError(f"cannot read {label}: {(error.strerror or str(error)).lower()}") from error


def _over(label: str, limit: int) -> InputError:
    size = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
    return InputError(f"{label} is over {size}; pass its start-up lines and its last part")
