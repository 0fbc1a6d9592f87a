"""The files inside gzip, bzip2, xz, tar and zip. Nothing is written to disk under an archive's own names."""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Iterator
from typing import IO, Any

from diagtools.util.errors import InputError, writing_temporary

MAX_UNPACKED = 2 << 30
MAX_MEMBERS = 1000
# The first bytes of each kind. The name of the group says how to unpack it.
_MAGIC = rb"""(?sx)
      (?P<gzip> \x1f\x8b\x08 )
    | (?P<bz2>  BZh\d1AY )
    | (?P<lzma> \xfd7zXZ )
    | (?P<zip>  PK\x03\x04 | PK\x05\x06 )
    | (?P<tar>  .{257} ustar (?: \x0000 | [ ][ ]\0 ) )
"""
_CLUTTER = r"(?:^|/)(?:__MACOSX/|\._|\.DS_Store$)"


def packing_of(start: bytes) -> str | None:
    """Return the kind of archive that starts with these bytes, or None for any other file."""
    found = re.match(_MAGIC, start)
    return found.lastgroup if found else None


def too_large(label: str) -> InputError:
    """Return the error for an archive that unpacks to more than the limit."""
    return InputError(f"{label} unpacks to over {MAX_UNPACKED >> 30} GiB; unpack it yourself, and pass the log")


class Rewound(io.RawIOBase):
    """A stream with its first bytes put back."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        """Say that it can be read."""
        return True

    def read(self, size: int = -1) -> bytes:
        """Return the next bytes: first those that were put back, then the rest."""
        return self._start.read(size) or self._rest.read(size)


def members(packing: str, start: bytes, file: IO[bytes], label: str) -> Iterator[tuple[str | None, IO[bytes]]]:
    """Yield each file of an archive with its name.

    A lone compressed file has no name. `start` has already been read from `file`.
    """
    import importlib

    stream: Any = Rewound(start, file)
    if packing == "zip":
        yield from _zipped(start, file, label)
    elif packing == "tar":
        yield from _tarred(stream, label)
    else:
        # gzip ends in the unpacked size, which saves unpacking a bomb to find that out.
        if packing == "gzip" and _states_too_much(file):
            raise too_large(label)
        with importlib.import_module(packing).open(stream) as unpacked:
            yield None, unpacked


def _can_seek(file: IO[bytes]) -> bool:
    """A member of an archive may claim so too, and unpack itself again for each step back."""
    return type(file) in (io.BufferedReader, io.BytesIO) and file.seekable()


def _states_too_much(file: IO[bytes]) -> bool:
    if not _can_seek(file):
        return False
    position, size = file.tell(), file.seek(0, io.SEEK_END)
    file.seek(max(0, size - 4))
    stated = int.from_bytes(file.read(4), "little")
    file.seek(position)
    # The last bytes of a cut file are no size. Deflate packs 1,032 to 1 at best, and only a bomb comes near.
    return stated > MAX_UNPACKED and 900 * size < stated < 1033 * size


def _zipped(start: bytes, file: IO[bytes], label: str) -> Iterator[tuple[str, IO[bytes]]]:
    import tempfile
    import zipfile

    with writing_temporary(f"a copy of {label}"), contextlib.ExitStack() as stack:
        if not _can_seek(file):
            copy = stack.enter_context(tempfile.TemporaryFile())
            chunk = start
            while chunk:  # the list of files is at the end
                if copy.write(chunk) and copy.tell() > MAX_UNPACKED:
                    raise too_large(label)
                chunk = file.read(1 << 20)
            copy.flush()  # or zipfile would take a full disk for a bad archive
            file = copy
        with zipfile.ZipFile(file) as archive:
            listed = [
                entry for entry in archive.infolist() if not (entry.is_dir() or re.search(_CLUTTER, entry.filename))
            ]
            _check(len(listed), sum(entry.file_size for entry in listed), label)
            if any(entry.flag_bits & 1 for entry in listed):
                raise InputError(f"{label} is encrypted; unpack it first")
            for entry in listed:
                with archive.open(entry) as member:
                    yield entry.filename, member


def _tarred(stream: IO[bytes], label: str) -> Iterator[tuple[str, IO[bytes]]]:
    import tarfile

    size = 0
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for count, entry in enumerate(archive, start=1):
            size += entry.size
            _check(count, size, label)
            if entry.isfile() and not re.search(_CLUTTER, entry.name) and (member := archive.extractfile(entry)):
                yield entry.name, member


def _check(count: int, size: int, label: str) -> None:
    if count > MAX_MEMBERS:
        raise InputError(f"{label} holds over {MAX_MEMBERS:,} files; pass those of one report")
    if size > MAX_UNPACKED:
        raise too_large(label)


def damage_errors() -> tuple[type[Exception], ...]:
    """Return the exceptions that reading a damaged archive can raise."""
    import lzma
    import struct
    import tarfile
    import zipfile
    import zlib

    formats = (lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error, struct.error)
    return (*formats, OSError, EOFError, NotImplementedError, ValueError, OverflowError)
