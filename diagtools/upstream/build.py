"""The Python files of one build of an upstream project. Standard library only."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from diagtools.engines.registry import PROJECTS

# Folders that hold other projects. No scenario runs them, so a cached release leaves them out.
VENDORED = ("data/", "third_party/", "vllm_flash_attn/cute/")


def is_own_source(project: str, path: str) -> bool:
    """Say whether a path in a wheel is one of the project's own Python files."""
    folder, _, inside = path.partition("/")
    return folder == PROJECTS[project].name and inside.endswith(".py") and not inside.startswith(VENDORED)


class UnavailableError(Exception):
    """Something that a run needs is not available; the message says what."""


@dataclass(frozen=True)
class Build:
    """A cached release (a zip) or an installed package (its folder)."""

    project: str
    version: str | None
    location: str

    @property
    def package(self) -> str:
        """The name under which it is imported."""
        return PROJECTS[self.project].name

    @cached_property
    def _archive(self) -> zipfile.ZipFile | None:
        return None if Path(self.location).is_dir() else zipfile.ZipFile(self.location)

    @cached_property
    def paths(self) -> frozenset[str]:
        """Every file, named as in the wheel: `vllm/envs.py`."""
        if self._archive:
            return frozenset(self._archive.namelist())
        root = Path(self.location)
        return frozenset(f"{self.package}/{file.relative_to(root).as_posix()}" for file in root.rglob("*.py"))

    def read(self, path: str) -> str:
        """Return the text of one file, named as in `paths`."""
        if self._archive:
            return self._archive.read(path).decode("utf-8")
        return Path(self.location, path.partition("/")[2]).read_text(encoding="utf-8")

    def modules_with(self, text: str, under: str) -> Iterator[str]:
        """Yield the modules whose path starts with `under` and whose source contains `text`.

        Symbols move between releases, so scenarios look for them rather than name a file.
        """
        for path in sorted(self.paths):
            if path.startswith(under) and text in self.read(path):
                yield path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
