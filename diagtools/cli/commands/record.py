"""`diagtools record`"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from diagtools.analysis.matching.catalogue import all_failures
from diagtools.cli import shared_flags
from diagtools.output.export.output_path import write_output
from diagtools.tasks.bench.run_timings import run_timings
from diagtools.tasks.bench.subjects import SUBJECTS
from diagtools.tasks.recorded import file_name
from diagtools.tasks.recorded.fingerprint import KEY, source_of_reproducer, source_of_timing
from diagtools.tasks.reproduce.run_scenarios import run_reproducers
from diagtools.util.errors import InputError
from diagtools.util.text import listing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools record`."""
    parser.add_argument("folder", metavar="FOLDER", help="in a checkout, diagtools/tasks/recorded")
    parser.add_argument("ids", nargs="*", metavar="ID", help="default: every timing and GPU reproducer")
    shared_flags.add_python_flag(parser)
    shared_flags.add_gpu_fault_flag(parser)
    shared_flags.add_run_time_limit(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run on the GPU and save each result. One that is not as expected leaves the old file in place."""
    folder = Path(arguments.folder)
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}")
    timings, ids = _chosen(arguments.ids)
    options = {"python": arguments.python, "time_limit": arguments.time_limit, "progress": True}
    failed = False
    for timing in run_timings(timings, **options) if timings else ():
        wrong = next((row.reason for row in timing.rows if row.wrong), None)
        _keep(folder, {**timing.to_dict(), KEY: source_of_timing(timing.id)}, timing.reason or wrong)
        failed |= bool(wrong)
    for result in run_reproducers(ids, gpu=True, allow_gpu_fault=arguments.allow_gpu_fault, **options):
        told = "; ".join(f"{run.path}: {run.summary}" for run in result.runs if run.evidence != "recorded")
        document = {**result.to_dict(), KEY: source_of_reproducer(result.id)}
        _keep(folder, document, None if result.is_as_expected else f"{result.verdict} ({told})")
        failed |= not result.is_as_expected
    return int(failed)


def _chosen(named: list[str]) -> tuple[list[str], list[str]]:
    """The timings and the reproducers: those named, or else all."""
    timings = [subject.id for subject in SUBJECTS]
    ids = [f.id for f in all_failures() if f.gpu_scenario]
    if unknown := [name for name in named if name not in (*timings, *ids)]:
        raise InputError(f"{unknown[0]!r} is not a timing or a GPU reproducer; those are {listing([*timings, *ids])}")
    wanted = named or [*timings, *ids]
    return [name for name in timings if name in wanted], [name for name in ids if name in wanted]


def _keep(folder: Path, document: dict[str, Any], objection: str | None) -> None:
    name = file_name(document["kind"], document["id"])
    if objection is None:
        write_output(folder / name, json.dumps(document, indent=1) + "\n")
    print(f"Not recorded: {name}: {objection}" if objection else f"Recorded {name}", flush=True)
