"""The child of a replay. It is run by path, is given the job's file, and prints what it sees as JSON lines."""

from __future__ import annotations

import contextlib
import gc
import importlib.machinery
import importlib.util
import json
import os
import sys
import types
import warnings
from pathlib import Path


def main() -> None:
    """Confine this process, put the stand-ins in place, and start the engine."""
    job = json.loads(Path(sys.argv[1]).read_bytes())
    replies = os.dup(1)
    os.dup2(2, 1)  # what the engine prints must not reach the replies
    gc.disable()  # imports make millions of objects and little garbage
    warnings.simplefilter("ignore")
    _compile_again_if_damaged()
    sys.path[:0] = job["path"]
    # Not through sys.path, or the release would see the packages that are installed beside ours.
    package = sys.modules["diagtools"] = types.ModuleType("diagtools")
    package.__path__ = [str(Path(__file__).resolve().parents[2])]

    from diagtools.harness.simulation import confinement, endings, ledger

    ledger.open_replies(replies)
    confinement.confine([*sys.path, *package.__path__])
    with endings.reporting_the_end():
        from diagtools.harness.simulation import machine

        machine.simulate(job)
        importlib.import_module(f"diagtools.harness.simulation.drive_{job['engine']}").start(job)


def _compile_again_if_damaged() -> None:
    """Python checks only a bytecode file's header, and leaves a cut file behind when the disk is full."""
    usual = importlib.machinery.SourceFileLoader.get_code

    def get_code(loader: importlib.machinery.SourceFileLoader, name: str) -> types.CodeType | None:
        try:
            return usual(loader, name)
        except (EOFError, ValueError, TypeError, ImportError):
            with contextlib.suppress(OSError):
                Path(importlib.util.cache_from_source(loader.path)).unlink()
            return loader.source_to_code(loader.get_data(loader.path), loader.path)

    importlib.machinery.SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


if __name__ == "__main__":
    main()
