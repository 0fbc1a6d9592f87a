"""`diagtools diff`"""

from __future__ import annotations

import argparse
import dataclasses

from diagtools.cli import shared_flags
from diagtools.cli.printing import checked, deliver
from diagtools.facts.redact import Redactor
from diagtools.facts.redact.file_names import name_in_a_list
from diagtools.tasks.machine.compare import compare_sources
from diagtools.tasks.triage.report_reader import reader


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools diff`."""
    parser.add_argument("files", nargs="+", metavar="FILE", help="one for each machine; - is standard input")
    shared_flags.add_result_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Print how the reports differ."""
    output = checked(arguments.output, arguments.files)
    sides = [reader().paths([path]) for path in arguments.files]
    if not arguments.no_redact:
        for position, parts in enumerate(sides, start=1):  # a side is named after its first part
            parts[0] = dataclasses.replace(parts[0], name=name_in_a_list(parts[0].name, position))
    deliver(compare_sources(sides, None if arguments.no_redact else Redactor()), arguments, output)
    return 0
