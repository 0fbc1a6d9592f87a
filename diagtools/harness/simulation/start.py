"""The first process of a replay. It is run by path, is given the job's file, and prints JSON lines."""

from __future__ import annotations

import functools
import gc
import importlib
import json
import os
import sys
import types
import warnings
from pathlib import Path
from typing import Any


def main() -> None:
    """Confine this process, put the stand-ins in place, and start the engine."""
    job = json.loads(Path(sys.argv[1]).read_bytes())
    replies = os.dup(1)
    os.dup2(2, 1)  # what the engine prints must not reach the replies
    gc.disable()  # imports make millions of objects and little garbage
    warnings.simplefilter("ignore")
    sys.dont_write_bytecode = True
    sys.path[:0] = job["path"]
    # Not through sys.path, or the release would see the packages that are installed beside ours.
    package = sys.modules["diagtools"] = types.ModuleType("diagtools")
    package.__path__ = [str(Path(__file__).resolve().parents[2])]

    from diagtools.harness.simulation import shared_bytecode

    shared_bytecode.use(job["bytecode"])
    from diagtools.harness.simulation import confinement, ledger, supervisor

    ledger.open_replies(replies, (Path.home() / "turn").open("wb"))
    if not job["is_sandboxed"]:
        confinement.confine([*sys.path, *package.__path__, job["bytecode"]])
    supervisor.supervise(job, functools.partial(_start_engine, job), functools.partial(_simulate, job))
    os._exit(0)


def _start_engine(job: dict[str, Any]) -> None:
    from diagtools.harness.simulation.workload import python_script

    adapter = _simulate(job)
    if job["workload"]["script"] is None:
        adapter.start(job)
    else:
        python_script.run(job["workload"]["script"], "script.py")


def _simulate(job: dict[str, Any]) -> Any:
    """Give this process the simulated machine, and return the engine's adapter."""
    from diagtools.harness.simulation.machine import assembly
    from diagtools.harness.simulation.observers import all_reduce_choices, blame, changed_lines

    if job["changed_lines"]:
        changed_lines.watch(job["changed_lines"])
    assembly.simulate(job)
    all_reduce_choices.watch_workspaces()
    if job["tokenizer_is_made_up"]:
        blame.MADE_UP_FILES["the tokenizer"] = r"tokenization_|\.tokenizers?\b|^sentencepiece|^tiktoken|^mistral_common"
    if job["lacks_processor"]:
        blame.MADE_UP_FILES["the processor"] = r"^transformers\..*(?:processing|feature_extraction)_"
    adapter = importlib.import_module(f"diagtools.harness.simulation.adapters.{job['engine']}_adapter")
    adapter.follow(job)
    return adapter


if __name__ == "__main__":
    main()
