"""Copy the Python files out of a wheel, downloading as little of it as the server allows."""

from __future__ import annotations

import hashlib
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import requests
from tqdm import tqdm

from diagtools.upstream.build import VENDORED, UnavailableError
from diagtools.upstream.package_index import Index, Wheel, local_path
from diagtools.util.progress import progress_bar

# Holds the file list of a vLLM wheel in one request; a longer list costs another.
_TAIL_BYTES = 1 << 20
# Reading through a gap this small is cheaper than another request.
_GAP_BYTES = 1 << 19
_NO_ENCODING = {"Accept-Encoding": "identity"}


class _WholeWheelSentError(Exception):
    """The server ignored or refused a range, so the scratch file now holds the whole wheel."""


def copy_python_files(
    index: Index, wheel: Wheel, package: str, scratch: IO[bytes], target: IO[bytes], *, progress: bool
) -> None:
    """Write a zip of the package's `.py` files to `target`. zipfile checks each one's CRC."""
    local = local_path(wheel.url)
    if local is None:
        with _bar(wheel, progress) as bar:
            _Download(index, wheel, scratch, bar).fill(package)
    with (
        zipfile.ZipFile(local or scratch) as source,
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=7) as copy,
    ):
        members = _python_members(source, package)
        if not members:
            raise UnavailableError(f"its wheel holds no Python files under {package}/")
        for member in members:
            copy.writestr(member.filename, source.read(member))


def copy_whole_wheel(index: Index, wheel: Wheel, target: IO[bytes], *, progress: bool) -> None:
    if local := local_path(wheel.url):
        target.write(local.read_bytes())
    else:
        with _bar(wheel, progress) as bar:
            _Download(index, wheel, target, bar).fill_whole()
    zipfile.ZipFile(target).close()  # raises if it is no wheel


def _bar(wheel: Wheel, shown: bool) -> tqdm[Any]:
    label = "Fetching " + " ".join(wheel.filename.split("-")[:2])
    return progress_bar(label, shown=shown, unit="B", unit_scale=True)


def _python_members(archive: zipfile.ZipFile, package: str) -> list[zipfile.ZipInfo]:
    wanted = re.compile(rf"{package}/(?!{'|'.join(VENDORED)}).*\.py")
    return [member for member in archive.infolist() if wanted.fullmatch(member.filename)]


class _Download:
    """Fills just the needed parts of a sparse copy of the wheel, which zipfile then reads."""

    def __init__(self, index: Index, wheel: Wheel, scratch: IO[bytes], bar: tqdm[Any]) -> None:
        self._index, self._wheel, self._scratch, self._bar = index, wheel, scratch, bar

    def fill(self, package: str) -> None:
        try:
            # Some hosts refuse "the last N bytes", so ask for one byte to learn the size.
            size = self._fetch(0, 1)
            archive, held_from = self._file_list(size)
            spans = [(start, min(end, held_from)) for start, end in _spans(archive, package, size)]
            spans = [(start, end) for start, end in spans if start < end]
            self._bar.total = self._bar.n + sum(end - start for start, end in spans)
            for start, end in spans:
                self._fetch(start, end)
        except _WholeWheelSentError:
            pass

    def _file_list(self, size: int) -> tuple[zipfile.ZipFile, int]:
        held_from, step = size, _TAIL_BYTES
        while True:
            start = max(0, held_from - step)
            self._fetch(start, held_from)
            held_from, step = start, step * 2
            try:
                return zipfile.ZipFile(self._scratch), held_from
            except zipfile.BadZipFile:
                if held_from == 0 or not zipfile.is_zipfile(self._scratch):
                    raise

    def _fetch(self, start: int, end: int) -> int:
        """Store bytes [start, end) and return the wheel's size."""
        headers = {**_NO_ENCODING, "Range": f"bytes={start}-{end - 1}"}
        with self._index.get(self._wheel.url, headers) as response:
            served = re.fullmatch(rf"bytes {start}-{end - 1}/(\d+)", response.headers.get("Content-Range", ""))
            if response.status_code == requests.codes.partial_content and served:
                self._store(response, start)
                return int(served[1])
            if response.status_code == requests.codes.ok:
                self._store_whole(response)
                raise _WholeWheelSentError
        self.fill_whole()
        raise _WholeWheelSentError

    def fill_whole(self) -> None:
        with self._index.get(self._wheel.url, _NO_ENCODING) as response:
            response.raise_for_status()
            self._store_whole(response)

    def _store_whole(self, response: requests.Response) -> None:
        self._bar.reset(total=int(response.headers.get("Content-Length", 0)) or None)
        self._scratch.truncate(0)
        digest = self._store(response, 0)
        if self._wheel.sha256 and digest != self._wheel.sha256.lower():
            raise UnavailableError("the downloaded wheel does not have the SHA-256 that the index lists")

    def _store(self, response: requests.Response, start: int) -> str:
        digest = hashlib.sha256()
        self._scratch.seek(start)
        for chunk in response.iter_content(1 << 17):
            self._scratch.write(chunk)
            digest.update(chunk)
            self._bar.update(len(chunk))
        return digest.hexdigest()


def _spans(archive: zipfile.ZipFile, package: str, size: int) -> Iterator[tuple[int, int]]:
    """The byte ranges that hold the wanted members, near neighbours merged."""
    offsets = sorted(member.header_offset for member in archive.infolist())
    ends = dict(zip(offsets, [*offsets[1:], size], strict=True))
    span: tuple[int, int] | None = None
    for start in sorted(member.header_offset for member in _python_members(archive, package)):
        if span and start - span[1] > _GAP_BYTES:
            yield span
            span = None
        span = (span[0] if span else start, ends[start])
    if span:
        yield span
