"""A release without its compiled kernels, which are most of its wheel and are never downloaded."""

from __future__ import annotations

import email
import json
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from email.message import Message
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import download_bar, open_index, replay_folder, why_lacking
from diagtools.upstream.cached_folder import made_once
from diagtools.upstream.environment.file_store import FileStore
from diagtools.upstream.environment.flashinfer_sdist import EXPECTED_FOLDER, FLASHINFER, files_of_install
from diagtools.upstream.environment.interpreter import Interpreter
from diagtools.upstream.small_files import keep, kept
from diagtools.upstream.wheel_reader import Wheel, WheelReader

if TYPE_CHECKING:
    from diagtools.upstream.package_index import Index

_NEVER_READ = re.compile(
    r"\.(?:so|a|cubin|fatbin)(?:\.[\d.]+)?$"  # compiled
    r"|^flashinfer/data/|/third_party/.*/include/|\.(?:cu|cuh|cpp|hpp|h)$"  # what only a compiler would read
    r"|/RECORD$|/$"
)
LARGEST_FILE = 4_000_000  # anything larger is a program
_ABOUT = "copy.json"
_NONE_AS_OLD = b"none"


@dataclass(frozen=True)
class PythonCopy:
    """The Python files and data files of one revision, in a folder that goes on `sys.path`."""

    package: str
    version: str  # of the release, or of the release from which a commit takes what only a build makes
    folder: Path
    is_a_release: bool = True

    @cached_property
    def _about(self) -> dict[str, str]:
        return dict(json.loads((self.folder / _ABOUT).read_bytes()))

    @cached_property
    def _metadata(self) -> Message:
        return email.message_from_bytes(next(self.folder.glob("*.dist-info/METADATA")).read_bytes())

    @property
    def compiled_modules(self) -> list[str]:
        """The extension modules that the wheel has and this copy lacks."""
        return self._about["compiled"].split()

    @property
    def uploaded(self) -> datetime | None:
        """When it was released, if the index says."""
        return datetime.fromisoformat(self._about["uploaded"]) if self._about["uploaded"] else None

    @property
    def pythons(self) -> str:
        """Its `Requires-Python`."""
        return str(self._metadata.get("Requires-Python", ""))

    @property
    def requirement_lines(self) -> list[str]:
        """Its `Requires-Dist`."""
        return list(self._metadata.get_all("Requires-Dist", []))

    @property
    def refused(self) -> list[str]:
        """The requirements that it asks for and may not have."""
        return self._about.get("refused", "").split()

    def requirements(self, python: Interpreter, extra: str = "") -> list[Requirement]:
        """Return what an install on that Python needs. An extra may ask for another of the same package."""
        found = []
        for requirement in map(Requirement, self.requirement_lines):
            if requirement.marker and not requirement.marker.evaluate({**python.markers, "extra": extra}):
                continue
            if canonicalize_name(requirement.name) == self.package:
                for other in requirement.extras:
                    found += self.requirements(python, other)
            elif not requirement.url:
                requirement.marker = None
                found.append(requirement)
        return found


def python_copy(package: str, version: str, *, progress: bool) -> PythonCopy:
    """Return the copy of a release, fetched unless it is cached."""
    release = Version(version)
    folder = replay_folder("releases", f"{package}-{release}")
    try:
        made_once(folder, lambda into: _fetch(package, release, into, progress))
    except UnavailableError as error:
        raise UnavailableError(f"{package} {release} is {why_lacking(folder)}, and {error}") from error
    return PythonCopy(package, str(release), folder)


def nearest_on_the_index(package: str, version: str) -> str | None:
    """Return this version or else the one before it, or None if the index has none as old that can be copied."""
    if replay_folder("releases", f"{package}-{version}").is_dir():
        return version
    # Remembered, or a warm replay would need the network.
    remembered = replay_folder("releases", f"{package}-{version}.nearest")
    if content := kept(remembered):  # an empty one only says that there is no wheel
        return None if content == _NONE_AS_OLD else content.decode()
    index = open_index()
    listed, problem = index.wheels(package)
    if package == FLASHINFER and Version(version) not in listed:
        sdists, sdist_problem = index.sdists(package)
        listed = {**sdists, **listed}
        problem = problem or sdist_problem
    if Version(version) in listed:
        return version
    if problem:
        raise UnavailableError(f"{package} {version} is not in the cache, and {problem}")
    earlier = [other for other in listed if other < Version(version) and not other.is_prerelease]
    nearest = str(max(earlier, default=""))
    keep(remembered, nearest.encode() or _NONE_AS_OLD)
    return nearest or None


def _fetch(package: str, release: Version, folder: Path, progress: bool) -> None:
    index = open_index()
    try:
        wheel = index.find_wheel(package, release)
    except UnavailableError:
        sdist = index.sdists(package)[0].get(release) if package == FLASHINFER else None
        if sdist is None:
            raise
        _copy_sdist(index, sdist, release, folder, progress)
    else:
        _copy_wheel(index, wheel, package, release, folder, progress)


def _copy_sdist(index: Index, sdist: Wheel, release: Version, folder: Path, progress: bool) -> None:
    if progress:
        print(f"Fetching {FLASHINFER} {release} as source: about 5 MB", file=sys.stderr, flush=True)
    with tempfile.TemporaryFile(dir=folder) as scratch:
        WheelReader(index.get, sdist).copy_whole(scratch)
        scratch.seek(0)
        files = files_of_install(scratch, release, is_wanted)
    store = FileStore()
    for path, content in files.items():
        store.link(store.put(content), folder / path)
    (folder / EXPECTED_FOLDER).mkdir(parents=True, exist_ok=True)
    write_about(folder, set(), sdist.uploaded)


def _copy_wheel(index: Index, wheel: Wheel, package: str, release: Version, folder: Path, progress: bool) -> None:
    store = FileStore()
    with tempfile.TemporaryFile(dir=folder) as scratch:
        reader = WheelReader(index.get, wheel, scratch=scratch)
        members = reader.members(endings=("",))
        wanted = {path: member for path, member in members.items() if is_wanted(path, member.size)}
        if progress:
            size = sum(member.end - member.start for member in wanted.values())
            print(f"Fetching {package} {release} without its kernels: {size / 1e6:.0f} MB", file=sys.stderr, flush=True)
        reader.bar = download_bar(wheel.filename, shown=progress and sys.stderr.isatty())
        with reader.bar:
            for path, content in reader.read(wanted):
                store.link(store.put(content), folder / path)
    for path in filter(is_inside, members):  # SGLang finds its kernels' sources by their folders
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
    compiled = {path.partition(".")[0].replace("/", ".") for path in members if path.endswith(".so")}
    if package == "sgl-kernel":  # it looks for this file, and failing that imports it by its bare name
        compiled.add("common_ops")
    write_about(folder, compiled, wheel.uploaded)


def write_about(folder: Path, compiled: set[str], uploaded: datetime | None, refused: Sequence[str] = ()) -> None:
    """Write what `PythonCopy` knows of a folder beside its metadata."""
    about = {"compiled": " ".join(sorted(compiled)), "uploaded": uploaded.isoformat() if uploaded else ""}
    (folder / _ABOUT).write_text(json.dumps({**about, "refused": " ".join(refused)}), encoding="utf-8")


def is_wanted(path: str, size: int = 0) -> bool:
    """Say whether a copy holds this file."""
    return size <= LARGEST_FILE and is_inside(path) and not _NEVER_READ.search(path)


def is_inside(path: str) -> bool:
    """Say whether a path from an archive or a commit stays in its folder."""
    return not path.startswith("/") and ".." not in PurePosixPath(path).parts


def write_metadata(folder: Path, package: str, version: str, more: Sequence[str] = ()) -> None:
    """Write the metadata by which a package in this folder counts as installed. `more` are further lines of it."""
    about = folder / f"{package.replace('-', '_')}-{version}.dist-info"
    about.mkdir(exist_ok=True)
    lines = ["Metadata-Version: 2.1", f"Name: {package}", f"Version: {version}", *more]
    (about / "METADATA").write_text("\n".join(lines) + "\n", encoding="utf-8")
