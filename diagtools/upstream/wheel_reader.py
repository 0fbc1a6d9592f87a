"""Read files out of a wheel on a package index, downloading as little of it as the server allows."""

from __future__ import annotations

import hashlib
import io
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from diagtools.upstream.build import UnavailableError

if TYPE_CHECKING:
    import requests
    from tqdm import tqdm

_TAIL_BYTES = 256  # the records that end a zip, which zipfile reads one by one
_GAP_BYTES = 1 << 19  # reading through a gap this small is cheaper than another request
_CHUNK_BYTES = 1 << 16
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field
_NO_ENCODING = {"Accept-Encoding": "identity"}


@dataclass(frozen=True)
class Wheel:
    """A wheel, or a source distribution, as an index lists it."""

    filename: str
    url: str
    sha256: str | None = None
    uploaded: datetime | None = None


class Member(NamedTuple):
    """A file's checksum and size, and where it lies in the wheel."""

    checksum: int
    size: int
    start: int = 0  # of its record in the wheel
    end: int = 0
    method: int = 0

    @property
    def key(self) -> str:
        """A name for the content, which is the same in every release in which the file is the same."""
        return f"{self.checksum:08x}-{self.size:d}"

    def matches(self, content: bytes) -> bool:
        """Say whether these bytes have the file's checksum and size."""
        return (zlib.crc32(content), len(content)) == (self.checksum, self.size)


class NoRangesError(UnavailableError):
    """The server sends only whole files."""


class WheelReader:
    """One wheel, read by range requests. A failed transfer raises OSError, and a damaged wheel UnavailableError.

    `get` starts a request, as `Index.get` does.
    `spend` is told of bytes before they are asked for, and may refuse. If the server sends only whole files, the wheel
    is downloaded into `scratch`; without one, NoRangesError is raised.
    """

    def __init__(
        self,
        get: Callable[[str, dict[str, str]], requests.Response],
        wheel: Wheel,
        *,
        spend: Callable[[int], None] = lambda size: None,
        scratch: IO[bytes] | None = None,
        bar: tqdm[Any] | None = None,
    ) -> None:
        self._get, self._wheel, self._spend, self._scratch, self.bar = get, wheel, spend, scratch, bar
        self._whole: IO[bytes] | None = None

    def members(self, endings: tuple[str, ...] = (".py", ".dist-info/METADATA")) -> dict[str, Member]:
        """Return the files whose names end so, from the central directory. By default: Python files and metadata."""
        size = self._range(0, 1)[1]  # some hosts refuse "the last N bytes"
        try:
            with zipfile.ZipFile(_RangeFile(lambda start, end: self._range(start, end)[0], size)) as archive:
                listed = sorted(archive.infolist(), key=lambda member: member.header_offset)
                ends = [*(member.header_offset for member in listed[1:]), archive.start_dir]
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise UnavailableError(f"its wheel arrived damaged ({error})") from error
        return {
            member.filename: Member(member.CRC, member.file_size, member.header_offset, end, member.compress_type)
            for member, end in zip(listed, ends, strict=False)
            if member.filename.endswith(endings)
        }

    def read(self, members: Mapping[str, Member]) -> Iterator[tuple[str, bytes]]:
        """Yield the path and the content of each member. Near neighbours share a request."""
        groups: list[list[str]] = []
        for path in sorted(members, key=lambda path: members[path].start):
            if groups and members[path].start - members[groups[-1][-1]].end <= _GAP_BYTES:
                groups[-1].append(path)
            else:
                groups.append([path])
        spans = [(members[group[0]].start, members[group[-1]].end) for group in groups]
        if self.bar is not None and self._whole is None:
            self.bar.total = self.bar.n + sum(end - start for start, end in spans)
        for group, (start, end) in zip(groups, spans, strict=True):
            records = self._range(start, end)[0]
            for path in group:
                member = members[path]
                yield path, _unpack(member, records[member.start - start : member.end - start])

    def copy_whole(self, target: IO[bytes]) -> None:
        """Write the whole wheel to `target`."""
        if local := local_path(self._wheel.url):
            target.write(local.read_bytes())
            return
        with self._get(self._wheel.url, _NO_ENCODING) as response:
            response.raise_for_status()
            self._store_whole(response, target)

    def _range(self, start: int, end: int) -> tuple[bytes, int]:
        """Return bytes [start, end), and the wheel's size."""
        if local := local_path(self._wheel.url):
            with local.open("rb") as file:
                return _slice_of(file, start, end)
        if self._whole is not None:
            return _slice_of(self._whole, start, end)
        self._spend(max(0, end - start))
        with self._get(self._wheel.url, {**_NO_ENCODING, "Range": f"bytes={start}-{end - 1}"}) as response:
            served = re.fullmatch(rf"bytes {start}-{end - 1}/(\d{{1,15}})", response.headers.get("Content-Range", ""))
            if response.status_code == HTTPStatus.PARTIAL_CONTENT and served:
                return self._body(response, end - start), int(served[1])
            if self._scratch is None:
                if response.status_code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    response.raise_for_status()
                # Leaving now closes the connection with the body unread.
                raise NoRangesError("the package index does not serve parts of a wheel")
            if response.status_code == HTTPStatus.OK:
                self._store_whole(response, self._scratch)
            else:
                self.copy_whole(self._scratch)
        self._whole = self._scratch
        return _slice_of(self._whole, start, end)

    def _body(self, response: requests.Response, size: int) -> bytes:
        body = bytearray()
        for chunk in self._chunks(response):
            body += chunk
            if len(body) > size:
                break
        if len(body) != size:
            raise UnavailableError("fetching it failed (the transfer broke off)")
        return bytes(body)

    def _store_whole(self, response: requests.Response, target: IO[bytes]) -> None:
        if self.bar is not None:
            self.bar.reset(total=int(response.headers.get("Content-Length", 0)) or None)
        digest = hashlib.sha256()
        for chunk in self._chunks(response):
            target.write(chunk)
            digest.update(chunk)
        if self._wheel.sha256 and digest.hexdigest() != self._wheel.sha256.lower():
            raise UnavailableError("the downloaded wheel does not have the SHA-256 that the index lists")

    def _chunks(self, response: requests.Response) -> Iterator[bytes]:
        for chunk in response.iter_content(_CHUNK_BYTES):
            if self.bar is not None:
                self.bar.update(len(chunk))
            yield chunk


def local_path(url: str) -> Path | None:
    """Return the file that a URL or a path names, or None for a web address."""
    parts = urlsplit(url)
    if parts.scheme in ("http", "https"):
        return None
    if parts.scheme != "file":
        return Path(url).expanduser()
    from urllib.request import url2pathname  # slow to import, and a warm cache needs none of it

    return Path(url2pathname(parts.path))


def _slice_of(file: IO[bytes], start: int, end: int) -> tuple[bytes, int]:
    size = file.seek(0, io.SEEK_END)
    file.seek(start)
    return file.read(end - start), size


def _unpack(member: Member, record: bytes) -> bytes:
    try:
        content = record[_LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(record)) :]
        if member.method != zipfile.ZIP_STORED:
            content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, member.size + 1)
    except (struct.error, zlib.error) as error:
        raise UnavailableError(f"its wheel arrived damaged ({error})") from error
    content = content[: member.size]
    if not member.matches(content):
        raise UnavailableError("its wheel arrived damaged (a checksum does not match)")
    return content


class _RangeFile(io.RawIOBase):
    """Enough of a file for zipfile to read its directory."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size, self._position = fetch, size, 0
        self._tail_from = max(0, size - _TAIL_BYTES)
        self._tail = fetch(self._tail_from, size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._size if size < 0 else min(self._size, self._position + size)
        self._position = end
        if start >= self._tail_from:
            return self._tail[start - self._tail_from : end - self._tail_from]
        return self._fetch(start, end) if start < end else b""
