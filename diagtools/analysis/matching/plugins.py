"""Other people's failures. One that is broken is reported on standard error, and skipped."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import importlib.util
import itertools
import logging
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path

from diagtools.analysis.matching.failure import Assessment, Failure
from diagtools.analysis.matching.vetting import UnfitError, vet_assessment, vet_failure
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature
from diagtools.util.locations import PACKAGE_FOLDER
from diagtools.util.text import printable, shorten

_log = logging.getLogger(__name__)
_numbers = itertools.count()


@dataclasses.dataclass(frozen=True)
class Plugin:
    """A failure that was loaded from a user's folder."""

    failure: Failure
    folder: Path
    package: str  # under which its files are imported, so that they can import each other


def load_plugins(folders: str, bundled: Sequence[Failure], signatures: Sequence[Signature]) -> dict[str, Plugin]:
    """Load the plug-ins in these folders, and return them by id. The first to use an id or a name keeps it."""
    plugins: dict[str, Plugin] = {}
    ids = {failure.id for failure in bundled}
    named = {s.name: s for s in (*signatures, *(s for failure in bundled for s in failure.signatures))}
    for folder in dict.fromkeys(_failure_folders(folders)):
        with skipping(f"the plug-in {folder}"):
            plugin = _load(folder)
            if plugin.failure.id in ids:
                raise UnfitError(f"the id {plugin.failure.id} is taken")
            for signature in plugin.failure.signatures:
                if named.get(signature.name, signature) != signature:
                    raise UnfitError(f"the signature name {signature.name!r} is taken")
            named.update({signature.name: signature for signature in plugin.failure.signatures})
            ids.add(plugin.failure.id)
            plugins[plugin.failure.id] = plugin
            _log.debug("loaded the plug-in %s from %s", plugin.failure.id, folder)
    return plugins


def _failure_folders(folders: str) -> Iterator[Path]:
    for entry in filter(None, folders.split(os.pathsep)):
        found: list[Path] = []
        with skipping(f"{entry} in DIAGTOOLS_FAILURES"):
            root = Path(entry).expanduser()
            # A relative entry would run the code of whatever folder a report was unpacked in.
            if not root.is_absolute():
                raise UnfitError("it is not an absolute path")
            if not root.is_dir():
                raise UnfitError("it is not a folder")
            rules = [root / "rule.py"] if (root / "rule.py").exists() else sorted(root.glob("*/rule.py"))
            found = [rule.parent.resolve() for rule in rules]
            if not found:
                raise UnfitError("no folder in it has a rule.py")
        yield from found


def _load(folder: Path) -> Plugin:
    spec = ModuleSpec(f"diagtools_plugin_{next(_numbers)}", None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    failure = vet_failure(getattr(importlib.import_module(f"{spec.name}.rule"), "FAILURE", None), folder)
    told: set[str] = set()

    def assess(report: Report) -> Assessment | None:
        with skipping(f"the plug-in {folder} for this report", told):
            return vet_assessment(failure.assessment_of(report))
        return None

    return Plugin(dataclasses.replace(failure, assess=assess), folder, spec.name)


@contextlib.contextmanager
def skipping(what: str, told: set[str] | None = None) -> Iterator[None]:
    """Run a plug-in's code. What it prints stays out of our results, and only Ctrl-C gets past."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        _log.debug("skipping %s", what, exc_info=True)
        message = f"diagtools: skipped {what}: {_cause(error)}"
        if told is None or message not in told:
            print(printable(message), file=sys.stderr, flush=True)
        if told is not None:
            told.add(message)


def _cause(error: BaseException) -> str:
    if isinstance(error, UnfitError):
        return str(error)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith((PACKAGE_FOLDER, "<"))]
    theirs = [frame for frame in frames if Path(frame.filename).name != "contextlib.py"]
    theirs = [frame for frame in theirs if Path(frame.filename).parent.name != "importlib"]
    where = f" ({Path(theirs[0].filename).name}, line {theirs[0].lineno})" if theirs else ""
    return shorten(" ".join(f"{type(error).__name__}: {error}".split()), 300) + where
