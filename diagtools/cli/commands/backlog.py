"""`diagtools backlog`"""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from diagtools.cli import shared_flags
from diagtools.cli.printing import checked, deliver, tell, write_results
from diagtools.output.export.output_path import is_same_file
from diagtools.tasks.backlog.entries import Entry, list_entries
from diagtools.tasks.backlog.run_backlog import run_backlog
from diagtools.util.errors import InputError

_OUR_TITLE = rb'^# Backlog\n\n\*\*|<body>\n<h1>Backlog</h1>|"# Backlog\\n",\s+"\\n",\s+"Written by diagtools'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools backlog`."""
    parser.add_argument(
        "reports", metavar="DIR", help="a folder, the JSON of `gh issue list`, or an indexed OWNER/REPO"
    )
    parser.add_argument("--replay", action="store_true", help="run each report that can be run on the main branch")
    parser.add_argument("--ray", action="store_true", help="do those runs on the Ray cluster that RAY_ADDRESS names")
    parser.add_argument("--git", action="append", default=[], metavar="DIR", help="a clone, in place of fetching")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each start of an engine")
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="default: one for each core")
    shared_flags.add_result_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Triage the reports, and print their queue or a JSON line for each."""
    if not arguments.replay and (arguments.ray or arguments.git or arguments.time_limit is not None):
        raise InputError("--ray, --git and --time-limit need --replay")
    output = checked(arguments.output, [arguments.reports])
    redact = not arguments.no_redact
    entries = list_entries(arguments.reports)
    if output and output.is_file():
        entries = _without_our_own(output, entries)
    if arguments.replay:
        from diagtools.tasks.backlog.runs_on_main import with_replays

        entries = with_replays(
            entries,
            arguments.jobs,
            arguments.git,
            arguments.time_limit,
            ray=arguments.ray,
            redact=redact,
            progress=True,
        )
    on_line = print if arguments.json else None
    backlog = run_backlog(entries, arguments.jobs, on_line, redact=redact, progress=True)
    if not arguments.json:
        deliver(backlog, arguments, output)
    elif output:
        write_results([backlog], output)
    if any(row.source.startswith("<file-") for row in backlog.reports):
        tell("<file-N> is the folder's Nth file in sorted order. --no-redact shows the names.")
    return 0


def _without_our_own(output: Path, entries: list[Entry]) -> list[Entry]:
    """An earlier run's output in the folder is replaced. A report of that name is not."""
    others = [entry for entry in entries if not (entry.path and is_same_file(output, entry.path))]
    if len(others) < len(entries):
        with output.open("rb") as file:
            if not re.search(_OUR_TITLE, file.read(2000)):
                raise InputError(f"{output} is one of the reports, and would be overwritten")
    if not others:
        raise InputError(f"{output.parent} contains no reports")
    return others
