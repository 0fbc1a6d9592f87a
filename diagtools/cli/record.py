"""`diagtools record`"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from diagtools.bench.runner import run_timings
from diagtools.errors import InputError
from diagtools.failures.catalogue import all_failures
from diagtools.recorded import file_name
from diagtools.reproduce.runner import run_reproducers
from diagtools.share.output import write_whole


def run(arguments: argparse.Namespace) -> int:
    """A result that is not as it should be leaves the old file in place."""
    folder = Path(arguments.folder)
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}")
    options = {"python": arguments.python, "time_limit": arguments.time_limit, "progress": True}
    failed = False
    for timing in run_timings(**options):
        wrong = next((row.reason for row in timing.rows if row.wrong), None)
        _keep(folder, timing.to_dict(), timing.reason or wrong)
        failed |= bool(wrong)
    ids = [failure.id for failure in all_failures() if failure.gpu_scenario]
    for result in run_reproducers(ids, gpu=True, allow_gpu_fault=arguments.allow_gpu_fault, **options):
        as_expected = result.verdict == "reproduced-and-fixed"
        told = "; ".join(f"{run.path}: {run.summary}" for run in result.runs if run.evidence != "recorded")
        _keep(folder, result.to_dict(), None if as_expected else f"{result.verdict} ({told})")
        failed |= not as_expected
    return int(failed)


def _keep(folder: Path, document: dict[str, Any], objection: str | None) -> None:
    name = file_name(document["kind"], document["id"])
    if objection is None:
        write_whole(folder / name, json.dumps(document, indent=1) + "\n")
    print(f"Not recorded: {name}: {objection}" if objection else f"Recorded {name}", flush=True)
