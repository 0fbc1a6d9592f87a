"""What each release of an engine requires, and which release is the newest that was checked.

`make release` writes the files in `tables/` from the released wheels. Do not edit them.
"""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import Literal

from packaging.version import Version

from diagtools.engines.registry import ENGINES
from diagtools.engines.versions import parse_version, release_of

# torch and flashinfer are pinned versions, cutlass_dsl is a specifier such as `==4.5.2`, and cuda_major and
# cuda_toolkit are those of the default wheel. flashinfer_cubin is there only if vLLM requires that package.
Column = Literal["torch", "flashinfer", "flashinfer_cubin", "cutlass_dsl", "cuda_major", "cuda_toolkit"]


def table_path(package: str, table: Literal["releases", "defaults", "choices", "decisions"]) -> Path:
    """Return where one of an engine's generated tables is kept."""
    return Path(__file__).with_name("tables") / f"{package}-{table}.json"


@functools.cache
def _rows(package: str) -> dict[Version, dict[str, str]]:
    if all(engine.package != package for engine in ENGINES):
        return {}
    table = json.loads(table_path(package, "releases").read_bytes())
    return {Version(release): row for release, row in table.items()}


def checked_releases(package: str) -> list[Version]:
    """Return the releases of an engine that its table has, oldest first."""
    return list(_rows(package))


def newest_checked(package: str) -> Version:
    """Return the last release in an engine's table. The tests hold what we wrote by hand to that release's code."""
    return checked_releases(package)[-1]


def is_newer_than_checked(package: str, printed: str | None) -> bool:
    """Say whether a version is past the newest checked release. A dev build that follows that release is."""
    version = parse_version(printed)
    return version is not None and Version(version.public) > newest_checked(package)


def built_for(package: str, printed: str | None, column: Column) -> str | None:
    """Return what a release requires or was built for. It is unknown for a dev build, and outside the table."""
    release, rows = release_of(printed), _rows(package)
    if release is None:
        return None
    if release in rows:
        return rows[release].get(column)
    # A release that is no longer on the index is like its neighbours, if they agree.
    before = [row.get(column) for listed, row in rows.items() if listed < release]
    after = [row.get(column) for listed, row in rows.items() if listed > release]
    return after[0] if before and after and before[-1] == after[0] else None


def pinned_flashinfer(vllm: str | None, *, or_nearest: bool = False) -> str | None:
    """Return the FlashInfer that a vLLM release requires. Up to 0.11.0 it was optional, so there is no pin.

    With `or_nearest`, a release that the table lacks takes the pin of the one before it.
    """
    release = release_of(vllm)
    if release and or_nearest:
        earlier = [listed for listed in checked_releases("vllm") if listed <= release]
        vllm = str(earlier[-1]) if earlier else None
    return built_for("vllm", vllm, "flashinfer")


def default_cuda_major(package: str, printed: str | None) -> int | None:
    """Return the major version of the CUDA that a release's default wheel needs."""
    major = built_for(package, printed, "cuda_major")
    return int(major) if major else None


def last_release_on_cuda(package: str, major: int) -> str | None:
    """Return the newest release whose default wheel is for this major version of CUDA."""
    releases = [release for release, row in _rows(package).items() if row.get("cuda_major") == str(major)]
    return str(releases[-1]) if releases else None
