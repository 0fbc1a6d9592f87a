"""When each release was made. That places a commit among the releases, also in a clone that has no tags."""

from __future__ import annotations

import json
import time

from packaging.version import Version

from diagtools.engines.engine import Engine
from diagtools.engines.versions import release_of
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import cache_folder, open_index
from diagtools.upstream.release_list import FRESH_SECONDS
from diagtools.upstream.revisions.repository import Repository
from diagtools.upstream.small_files import keep, kept


def release_times(repository: Repository) -> dict[Version, int]:
    """Return the time of each release on the package index: that of its tag, or else of its upload. Oldest first."""
    tags = {release_of(name): when for name, when in repository.tag_times().items()}
    uploads = {Version(name): when for name, when in _uploads(repository.project).items()}
    times = {release: when for release, upload in uploads.items() if (when := tags.get(release) or upload)}
    if not times:
        raise UnavailableError(
            "a commit cannot be placed among the releases: the package index gives no dates, and git has no tags"
        )
    return dict(sorted(times.items(), key=lambda pair: (pair[1], pair[0])))


def _uploads(project: Engine) -> dict[str, int | None]:
    stored = cache_folder() / "index" / f"{project.package}.times"
    asked, remembered = json.loads(kept(stored) or "[0, {}]")
    if abs(time.time() - asked) < FRESH_SECONDS:
        return dict(remembered)
    wheels, problem = open_index().wheels(project.package)
    uploads = {
        str(release): int(wheel.uploaded.timestamp()) if wheel.uploaded else None
        for release, wheel in wheels.items()
        if not release.is_prerelease
    }
    if not problem:
        keep(stored, json.dumps([time.time(), uploads]).encode())
    elif not (uploads or remembered):
        raise UnavailableError(problem)
    return {**remembered, **uploads} if problem else uploads
