"""Find the failures: any folder in `failures/` that has a `rule.py`, and those that DIAGTOOLS_FAILURES names."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from diagtools.analysis.decisions.decide import SIGNATURES
from diagtools.analysis.health import Remark
from diagtools.analysis.matching.failure import Failure
from diagtools.facts.signature import Signature
from diagtools.facts.waits import STALL_MESSAGES
from diagtools.util.errors import InputError
from diagtools.util.locations import PACKAGE_FOLDER

if TYPE_CHECKING:
    from diagtools.analysis.matching.plugins import Plugin

VARIABLE = "DIAGTOOLS_FAILURES"
_BUNDLED = Path(PACKAGE_FOLDER, "failures")


@functools.cache
def bundled_failures() -> tuple[Failure, ...]:
    """Return the known failures that come with diagtools, sorted by folder name."""
    folders = sorted(rule.parent.name for rule in _BUNDLED.glob("*/rule.py"))
    return tuple(importlib.import_module(f"diagtools.failures.{folder}.rule").FAILURE for folder in folders)


def _plugins() -> dict[str, Plugin]:
    return _plugins_in(os.environ.get(VARIABLE, ""))


@functools.cache
def _plugins_in(folders: str) -> dict[str, Plugin]:
    if not folders:
        return {}
    from diagtools.analysis.matching.plugins import load_plugins

    return load_plugins(folders, bundled_failures(), SIGNATURES)


@contextlib.contextmanager
def also_loading(folder: Path) -> Iterator[None]:
    """Know the plug-ins of one more folder, here and in the processes that start meanwhile."""
    before = os.environ.get(VARIABLE, "")
    os.environ[VARIABLE] = os.pathsep.join(filter(None, (before, str(folder))))
    try:
        yield
    finally:
        os.environ[VARIABLE] = before


def all_failures() -> tuple[Failure, ...]:
    """Return the bundled failures, then those of the plug-ins."""
    return (*bundled_failures(), *(plugin.failure for plugin in _plugins().values()))


def is_plugin(failure_id: str) -> bool:
    """Return whether the failure with this id comes from a plug-in."""
    return failure_id in _plugins()


def find_failure(failure_id: str) -> Failure | None:
    """Return the failure with this id, or None. A stored result may name a plug-in that is not loaded."""
    return next((failure for failure in all_failures() if failure.id == failure_id), None)


def get_failure(failure_id: str) -> Failure:
    """Return the failure with this id, or raise an InputError that suggests similar ids."""
    if failure := find_failure(failure_id):
        return failure
    import difflib

    ids = [failure.id for failure in all_failures()]
    close = [name for name in ids if failure_id in name][:3] or difflib.get_close_matches(failure_id, ids)
    hint = f"did you mean {' or '.join(close)}?" if close else f"the ids are {', '.join(ids)}"
    raise InputError(f"no known failure is called {failure_id!r}; {hint}")


def file_of(failure: Failure, name: str) -> Path:
    """Return the path of a file in the failure's folder."""
    plugin = _plugins().get(failure.id)
    return (plugin.folder if plugin else _BUNDLED / failure.id.replace("-", "_")) / name


def module_of(failure: Failure, name: str) -> ModuleType:
    """Import and return a module from the failure's folder, such as `figure`."""
    plugin = _plugins().get(failure.id)
    package = plugin.package if plugin else f"diagtools.failures.{failure.id.replace('-', '_')}"
    return importlib.import_module(f"{package}.{name}")


def drawing_by(failure_id: str) -> contextlib.AbstractContextManager[None]:
    """Return the context in which to run a failure's drawing code. If a plug-in's fails, the page is still made."""
    if not is_plugin(failure_id):
        return contextlib.nullcontext()
    from diagtools.analysis.matching.plugins import skipping

    return skipping(f"a drawing of the plug-in {failure_id}")


def example_of(failure_id: str) -> str:
    """Return the text of the failure's example report."""
    return file_of(get_failure(failure_id), "example.txt").read_text(encoding="utf-8", errors="replace")


def all_signatures() -> tuple[Signature, ...]:
    """Return the signatures of all the log lines that a decision, a rule or a hang needs."""
    return _signatures_with(os.environ.get(VARIABLE, ""))


@functools.cache
def _signatures_with(_plugin_folders: str) -> tuple[Signature, ...]:
    """Hashing every signature again for each report of a backlog is slow. The folders are only the cache's key."""
    own = (signature for failure in all_failures() for signature in failure.signatures)
    return tuple(dict.fromkeys((*SIGNATURES, *own, *STALL_MESSAGES)))


def failure_that_covers(remark: Remark, failure_ids: Iterable[str]) -> str | None:
    """Return the one of these failures whose finding says all that the remark does, if there is one."""
    return next((name for name in failure_ids if remark.topic in get_failure(name).covers), None)
