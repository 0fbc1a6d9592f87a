"""A pull request or a patch, as two revisions and what differs between them."""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
import re
from dataclasses import dataclass, field
from pathlib import Path

from diagtools.engines.engine import Engine
from diagtools.engines.flashinfer import FLASHINFER
from diagtools.engines.registry import ENGINES
from diagtools.ingest.read.decoding import decode
from diagtools.upstream.revisions import pull_requests
from diagtools.upstream.revisions.local_changes import LARGEST_PATCH, patched
from diagtools.upstream.revisions.revision import Revision, package_folder
from diagtools.upstream.revisions.revision_copy import files_of, texts_of
from diagtools.upstream.revisions.revision_finder import Finder
from diagtools.util.errors import InputError

# 123, #123, pr/123, flashinfer#123, or https://github.com/vllm-project/vllm/pull/123/files
_NAMED = re.compile(
    r"(?:(?:https?://)?(?:www\.)?(?:github\.com/)?(?P<project>[\w./-]+?)(?:#|/pull/)|#|pr/)?(?P<number>\d{1,9})(?:[/?#].*)?"
)
# What is compiled, and the Python of SGLang's kernel library, which comes from its wheel.
_NOT_BUILT = re.compile(r"\.(?:c|cc|cpp|cu|cuh|h|hpp|inl|inc|rs|cmake|jinja)$|CMakeLists\.txt$|^sgl-kernel/python/")
_NOT_SHIPPED = re.compile(r"(?:^|/)(?:tests?|benchmarks?|docs|examples)/")
_MOST_FILES = 2000

Lines = dict[str, list[int]]  # by file, from its package on


@dataclass(frozen=True)
class Proposal:
    """A change that is to be proven."""

    name: str
    before: Revision
    after: Revision
    number: int | None = None
    title: str | None = None
    not_built: dict[str, str] = field(default_factory=dict)  # each file of C++ or CUDA that it changes, with its diff
    is_merged: bool = False

    def changed_lines(self) -> tuple[Lines, Lines]:
        """Return the lines of Python that it takes away, and those that it adds."""
        project = self.after.project
        old = files_of(self.before)
        new = files_of(self.after)
        paths = [path for path in sorted({*old, *new}) if old.get(path) != new.get(path) and path.endswith(".py")]
        paths = [path for path in paths if path.startswith(package_folder(project))][:_MOST_FILES]
        old_texts = texts_of(self.before, map(old.get, paths))
        new_texts = texts_of(self.after, map(new.get, paths))
        removed: Lines = {}
        added: Lines = {}
        for path, old_text, new_text in zip(paths, old_texts, new_texts, strict=True):
            file = path.removeprefix(project.source_folder)
            matcher = difflib.SequenceMatcher(None, (old_text or "").split("\n"), (new_text or "").split("\n"))
            for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
                if kind != "equal":
                    removed.setdefault(file, []).extend(range(old_start + 1, old_end + 1))
                    added.setdefault(file, []).extend(range(new_start + 1, new_end + 1))
        return removed, added


def pull_request_named(words: str | int) -> tuple[Engine | None, int]:
    """Return the project that `--pr` names, if it names one, and the number."""
    found = _NAMED.fullmatch(str(words).strip())
    project = (found["project"] or "").lower() if found else ""
    named = next((engine for engine in ENGINES if project in (engine.name, engine.repository)), None)
    if not found or (project and not named):
        raise InputError(f"a pull request is named as 28166, flashinfer#12 or by its URL, not {words!r}")
    return named, int(found["number"])


def of_pull_request(finder: Finder, engine: Engine, words: str | int) -> Proposal:
    """Return a pull request of the engine's, or of FlashInfer's."""
    named, number = pull_request_named(words)
    if named and named not in (engine, FLASHINFER):
        raise InputError(f"the launch is of {engine.title}, and the pull request is of {named.title}")
    repository = finder.repository(named or engine)
    pull = pull_requests.find(repository, number)
    before, after = finder.at(repository, pull.before), finder.at(repository, pull.after)
    # Both take from one release, so that only the pull request differs.
    before = dataclasses.replace(before, release=after.release)
    pair = [(pull.before.sha, pull.after.sha)]
    paths = [path for path in repository.changed_paths(pair)[0] if _is_not_built(path)][:_MOST_FILES]
    diff = ""
    with contextlib.suppress(InputError):  # offline, their names must do
        diff = repository.diffs(pair, paths)[0] if paths else ""
    name = f"{FLASHINFER.name}#{number}" if named == FLASHINFER else f"#{number}"
    return Proposal(name, before, after, number, pull.title, _diffs_of(paths, diff), pull.is_merged)


def read_patch(file: str | Path) -> str:
    """Return the text of a patch. Raises InputError if it cannot be read."""
    try:
        with Path(file).expanduser().open("rb") as opened:
            content = opened.read(LARGEST_PATCH + 1)
    except OSError as error:
        raise InputError(f"cannot read {file}: {str(error.strerror).lower()}") from error
    if len(content) > LARGEST_PATCH:
        raise InputError(f"a patch may have {LARGEST_PATCH // 10**6} MB at most")
    return decode(content).replace("\r\n", "\n").rstrip("\n") + "\n"


def of_patch(revision: Revision, patch: str, *, progress: bool) -> Proposal:
    """Return a patch on a revision."""
    changes, touched = patched(revision, patch, progress=progress)
    after = dataclasses.replace(revision, name=f"{revision.name} + patch", changes=changes)
    return Proposal("the patch", revision, after, not_built=_diffs_of(list(filter(_is_not_built, touched)), patch))


def _is_not_built(path: str) -> bool:
    return bool(_NOT_BUILT.search(path)) and not _NOT_SHIPPED.search(path)


def _diffs_of(paths: list[str], diff: str) -> dict[str, str]:
    parts = re.split(r"(?m)^(?=--- \S)", diff)
    return {path: "".join(part for part in parts if path in part[:1000].partition("\n@@")[0]) for path in paths}
