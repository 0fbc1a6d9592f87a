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
    parser.add_argument("reports", metavar="DIR", help="a folder of reports, or the JSON of `gh issue list`")
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="default: one for each core")
    shared_flags.add_result_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Triage the reports, and print their groups or a JSON line for each."""
    output = checked(arguments.output, [arguments.reports])
    entries = list_entries(arguments.reports)
    if output and output.is_file():
        entries = _without_our_own(output, entries)
    on_line = print if arguments.json else None
    backlog = run_backlog(entries, arguments.jobs, on_line, redact=not arguments.no_redact, progress=True)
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
