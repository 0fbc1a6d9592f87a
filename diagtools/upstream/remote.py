"""Parts of wheels, by range requests alone and within a budget."""

from __future__ import annotations

import io
import re
import struct
import threading
import zipfile
import zlib
from collections.abc import Callable
from typing import NamedTuple

import requests
from packaging.version import Version

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.members import Member
from diagtools.upstream.package_index import Index, Wheel, local_path
from diagtools.upstream.pip_config import read_pip_config
from diagtools.util.web import describe_failure

_TAIL_BYTES = 256  # the records that end a zip, which zipfile reads one by one
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field
_LARGEST_FILE = 8 << 20


class _Listing(NamedTuple):
    wheels: dict[Version, Wheel]
    problem: str | None


class Remote:
    """Safe to call from several threads. `spend` is told of bytes before they are asked for, and may refuse."""

    def __init__(self, spend: Callable[[int], None]) -> None:
        self._spend, self._config = spend, read_pip_config()
        self._own, self._lock = threading.local(), threading.Lock()
        self._listings: dict[str, _Listing] = {}
        self._refusal: str | None = None  # one that every further request would meet too

    @property
    def _index(self) -> Index:
        # Neither a session nor its TLS context is made to be shared between threads.
        if not hasattr(self._own, "index"):
            self._own.index = Index(self._config)
        index: Index = self._own.index
        return index

    def listing(self, project: str) -> _Listing:
        with self._lock:
            if project not in self._listings:
                before = self._index.page_bytes
                self._listings[project] = _Listing(*self._index.wheels(project))
                self._spend(self._index.page_bytes - before)
            return self._listings[project]

    def wheel(self, project: str, version: Version) -> Wheel:
        wheels, problem = self.listing(project)
        if version not in wheels:
            raise UnavailableError(problem or "the package index has no wheel of that release")
        return wheels[version]

    def members(self, wheel: Wheel) -> dict[str, Member]:
        """The wheel's Python files and its metadata, from its central directory."""
        size = self._range(wheel, 0, 1)[1]  # some hosts refuse "the last N bytes"
        try:
            with zipfile.ZipFile(_RangeFile(lambda start, end: self._range(wheel, start, end)[0], size)) as archive:
                listed = sorted(archive.infolist(), key=lambda member: member.header_offset)
                ends = [*(member.header_offset for member in listed[1:]), archive.start_dir]
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise UnavailableError(f"its wheel arrived damaged ({error})") from error
        return {
            member.filename: Member(member.CRC, member.file_size, member.header_offset, end, member.compress_type)
            for member, end in zip(listed, ends, strict=False)
            if member.filename.endswith((".py", ".dist-info/METADATA"))
        }

    def content(self, wheel: Wheel, member: Member) -> bytes:
        if member.size > _LARGEST_FILE:
            raise UnavailableError("the file is too large to be source code")
        record = self._range(wheel, member.start, member.end)[0]
        try:
            packed = record[_LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(record)) :]
            if member.method != zipfile.ZIP_STORED:
                packed = zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, member.size + 1)
        except (struct.error, zlib.error) as error:
            raise UnavailableError(f"its wheel arrived damaged ({error})") from error
        if not member.holds(content := packed[: member.size]):
            raise UnavailableError("its wheel arrived damaged (a checksum does not match)")
        return content

    def _range(self, wheel: Wheel, start: int, end: int) -> tuple[bytes, int]:
        """Bytes [start, end), and the wheel's size."""
        try:
            if local := local_path(wheel.url):
                with local.open("rb") as file:
                    file.seek(start)
                    return file.read(end - start), local.stat().st_size
            if self._refusal is None:
                return self._request(wheel.url, start, end)
        except OSError as error:
            cause = f"fetching it failed ({describe_failure(error)})"
            if not isinstance(error, requests.ConnectionError | requests.Timeout):
                raise UnavailableError(cause) from error
            self._refusal = cause
        raise UnavailableError(self._refusal)

    def _request(self, url: str, start: int, end: int) -> tuple[bytes, int]:
        self._spend(max(0, end - start))
        with self._index.get(url, {"Accept-Encoding": "identity", "Range": f"bytes={start}-{end - 1}"}) as response:
            if response.status_code != requests.codes.range_not_satisfiable:
                response.raise_for_status()
            served = re.fullmatch(rf"bytes {start}-{end - 1}/(\d{{1,15}})", response.headers.get("Content-Range", ""))
            if response.status_code != requests.codes.partial_content or not served:
                # Leaving now closes the connection with the body unread.
                self._refusal = "the package index does not serve parts of a wheel"
                raise UnavailableError(self._refusal)
            body = bytearray()
            for chunk in response.iter_content(1 << 16):
                body += chunk
                if len(body) > end - start:
                    break
        if len(body) != end - start:
            raise UnavailableError("fetching it failed (the transfer broke off)")
        return bytes(body), int(served[1])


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
        start, end = self._position, self._size if size < 0 else min(self._size, self._position + size)
        self._position = end
        if start >= self._tail_from:
            return self._tail[start - self._tail_from : end - self._tail_from]
        return self._fetch(start, end) if start < end else b""
