"""`diagtools diff`"""

from __future__ import annotations

import argparse

from diagtools.cli.printing import checked, deliver
from diagtools.facts.redact import Redactor
from diagtools.tasks.machine.compare import compare_sources
from diagtools.tasks.triage.report_reader import reader


def run(arguments: argparse.Namespace) -> int:
    output = checked(arguments.output, arguments.files)
    sides = [reader().paths([path]) for path in arguments.files]
    deliver(compare_sources(sides, None if arguments.no_redact else Redactor()), arguments, output)
    return 0
