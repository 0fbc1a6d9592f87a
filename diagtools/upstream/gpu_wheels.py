"""Whole wheels for the GPU runs. Each stays compressed until it is used, then gets a folder of its own."""

from __future__ import annotations

import zipfile
from dataclasses import dataclass
from pathlib import Path

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import (
    cache_folder,
    download_bar,
    fill_once,
    is_whole,
    open_index,
    using_cache,
    why_lacking,
)
from diagtools.upstream.cached_folder import made_once
from diagtools.upstream.wheel_reader import WheelReader

# FlashInfer's other needs are ordinary packages, which come from the environment that has torch.
_TVM_FFI, _CUDA_TILE = {"apache-tvm-ffi": "0.1.16"}, {"cuda-tile": "1.9.0"}
_OLDEST_GLIBC, _NEWEST_GLIBC = 17, 39


@dataclass(frozen=True)
class Target:
    """The Linux machine that is to run the wheels."""

    python: tuple[int, int]
    arch: str

    def accepts(self, filename: str) -> bool:
        """Say whether a wheel with this file name runs on the machine."""
        platforms = [f"manylinux_2_{glibc}_{self.arch}" for glibc in range(_OLDEST_GLIBC, _NEWEST_GLIBC + 1)]
        platforms.append(f"manylinux2014_{self.arch}")
        abis = ["cp{}{}".format(*self.python)]
        usable = {*tags.cpython_tags(self.python, abis, platforms), *tags.compatible_tags(self.python, None, platforms)}
        return not usable.isdisjoint(parse_wheel_filename(filename)[3])


def flashinfer_and_companions(version: str) -> dict[str, str]:
    """Return the versions of the wheels that a FlashInfer release needs on a GPU, its own included."""
    return {"flashinfer-python": version, **_TVM_FFI, **(_CUDA_TILE if Version(version) >= Version("0.6.7") else {})}


@using_cache()
def get_wheel(project: str, version: str, target: Target, *, progress: bool = False) -> Path:
    """Return a wheel that suits the target, fetched unless it is cached."""
    cached = _cached(project, Version(version), target)
    if cached and is_whole(cached):
        return cached
    try:
        index = open_index()
        wheel = index.find_wheel(project, Version(version), target.accepts)

        def download(partial: Path) -> None:
            with partial.open("wb") as file, download_bar(wheel.filename, shown=progress) as bar:
                WheelReader(index.get, wheel, bar=bar).copy_whole(file)
            zipfile.ZipFile(partial).close()  # raises if it is no wheel

        path = cache_folder() / "wheels" / Path(wheel.filename).name
        fill_once(path, is_whole, download)
    except UnavailableError as error:
        wanted = "{} {} for Python {}.{} on {}".format(project, version, *target.python, target.arch)
        raise UnavailableError(f"{wanted} is {why_lacking(cached)} (see `diagtools fetch`), and {error}") from error
    return path


def _cached(project: str, version: Version, target: Target) -> Path | None:
    for path in sorted((cache_folder() / "wheels").glob("*.whl")):
        try:
            if parse_wheel_filename(path.name)[:2] == (project, version) and target.accepts(path.name):
                return path
        except InvalidWheelFilename:
            continue
    return None


def unpacked(wheel: Path) -> Path:
    """Unpack a wheel once, and return the folder to put on sys.path."""

    def unpack(folder: Path) -> None:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)

    try:
        return made_once(cache_folder() / "unpacked" / wheel.stem, unpack)
    except UnavailableError as error:
        raise UnavailableError(f"{wheel.name} could not be unpacked in the cache: {error}") from error
