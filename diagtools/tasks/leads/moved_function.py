"""Find a function in another release: in its file, or else in the files that it is likely to have moved to."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from packaging.version import Version

from diagtools.tasks.leads.functions import MODULE, Function, Module
from diagtools.tasks.leads.project_releases import Shelf
from diagtools.upstream.release_files import Release

# How alike two functions must be to count as the same, if they share their whole name, their own name, or neither.
_ALIKE_NAMED, _ALIKE_IN_OTHER_CLASS, _ALIKE_RENAMED = 0.3, 0.6, 0.85
_DISTINCTIVE_NAME = 28  # characters; unrelated functions rarely share such a long name
_FEW_STATEMENTS = 3
_FIRST_FILES, _MOST_FILES, _MOST_BYTES = 6, 48, 3_000_000


class Located(NamedTuple):
    """A function, with the release and the file in which it was found."""

    version: Version
    path: str
    function: Function


def in_same_file(shelf: Shelf, known: Located, release: Release) -> Located | None:
    """Find the known function in the same file of another release."""
    module = shelf.module(release, known.path)
    function = _counterpart(known.function, module, same_file=True) if module else None
    return Located(release.version, known.path, function) if function else None


def anywhere(shelf: Shelf, known: Located, release: Release) -> Located | None:
    """Find the known function in another release, in the same file or in one that it may have moved to."""
    if found := in_same_file(shelf, known, release):
        return found
    likely, names = _likely_files(shelf, known, release), known.function.name.split(".")

    def look_in(path: str) -> Located | None:
        # Every other file has a `forward`, so only the likeliest may have it under another class.
        wanted = names[-1:] if path in likely[:_FIRST_FILES] else names
        if names == [MODULE] or all(re.search(rf"(?:def|class) {name}\b", release.read(path)) for name in wanted):
            module = shelf.module(release, path)
            if module and (function := _counterpart(known.function, module, same_file=False)):
                return Located(release.version, path, function)
        return None

    # Code that runs at import has no name to look for, so any file might pass for its new one.
    batches = [likely[:_FIRST_FILES], likely[_FIRST_FILES:]] if names != [MODULE] else [likely[:2]]
    for paths in batches:
        if candidates := list(filter(None, shelf.sources.map(look_in, paths))):
            return max(candidates, key=lambda one: known.function.likeness(one.function))
    return None


def _counterpart(function: Function, module: Module, *, same_file: bool) -> Function | None:
    if module is function.module:
        return function
    if function.name == MODULE:
        same_kind = [one for one in module.functions if one.name == MODULE and type(one.node) is type(function.node)]
        same = next((one for one in same_kind if one.statements == function.statements), None)
        return same or _most_alike(function, _not_siblings(same_kind, function), _ALIKE_IN_OTHER_CLASS)
    named = [one for one in module.functions if one.name == function.name]
    if named:
        return _most_alike(function, named, 0 if same_file or len(function.name) >= _DISTINCTIVE_NAME else _ALIKE_NAMED)
    known = {one.name for one in function.module.functions} if same_file else {MODULE}
    others = [one for one in module.functions if one.name not in known]
    namesakes = [one for one in others if one.name.rpartition(".")[2] == function.name.rpartition(".")[2]]
    if len(function.statements) <= _FEW_STATEMENTS:  # too short to be recognised by likeness
        is_dunder = function.name.endswith("__")
        return next((one for one in namesakes if one.statements == function.statements and not is_dunder), None)
    renamed = others if same_file else []
    return _most_alike(function, namesakes, _ALIKE_IN_OTHER_CLASS) or _most_alike(function, renamed, _ALIKE_RENAMED)


def _not_siblings(candidates: list[Function], function: Function) -> list[Function]:
    """Drop the candidates that were already in the statement's old file: it cannot have become one of them."""
    siblings = [one.statements for one in function.module.functions if type(one.node) is type(function.node)]
    return [one for one in candidates if one.statements not in siblings]


def _most_alike(function: Function, candidates: list[Function], least: float) -> Function | None:
    best = max(
        candidates, key=lambda one: (one.statements == function.statements, function.likeness(one)), default=None
    )
    return best if best and function.likeness(best) >= least else None


def _likely_files(shelf: Shelf, known: Located, release: Release) -> list[str]:
    """Return the new or changed files, the likeliest first. The wheel's directory shows which, with no download."""
    before, after = shelf.release(known.version).files(), release.files()
    old, remains = before.get(known.path), shelf.module(release, known.path)
    imported = set(_imported(remains, known)) if remains else set()
    wanted = _words(f"{known.path} {known.function.name}")
    folder, _, basename = known.path.rpartition("/")

    def likelihood(path: str) -> tuple[bool, bool, float]:
        words = _words(path)
        closeness = len(words & wanted) / len(words | wanted)
        if path.startswith(folder):
            closeness += 0.2
        is_new, has_same_name = path not in before, path.endswith(f"/{basename}")
        if is_new and has_same_name:
            closeness += 0.8
        elif is_new or has_same_name:
            closeness += 0.4
        return bool(old and after[path].key == old.key), path in imported, closeness

    changed = [path for path in sorted(after) if path not in before or before[path].key != after[path].key]
    likely, size = [], 0
    for path in sorted(changed, key=likelihood, reverse=True):
        if path != known.path and after[path].size and size + after[path].size < _MOST_BYTES:
            likely.append(path)
            size += after[path].size
    return likely[:_MOST_FILES]


def _imported(module: Module, known: Located) -> Iterator[str]:
    """The files from which the old file now takes the function, its class or that class's bases."""
    names = set(known.function.name.split("."))
    for holder in (one.node for one in module.functions if one.name in names):
        names.update(base.id for base in getattr(holder, "bases", ()) if isinstance(base, ast.Name))
    for node in ast.walk(module.tree):
        if isinstance(node, ast.ImportFrom) and any(alias.name in (*names, "*") for alias in node.names):
            package = known.path.split("/")[: -node.level] if node.level else []
            stem = "/".join([*package, *filter(None, (node.module or "").split("."))])
            yield from (f"{stem}.py", f"{stem}/__init__.py")


def _words(text: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", text)} - {"py"}
