"""`diagtools diff`"""

from __future__ import annotations

import argparse

from diagtools.cli.printing import checked, deliver
from diagtools.documents import compare_sources
from diagtools.inputs.files import read_sources
from diagtools.redact import Redactor


def run(arguments: argparse.Namespace) -> int:
    output = checked(arguments.output, arguments.files)
    deliver(
        compare_sources(read_sources(arguments.files), None if arguments.no_redact else Redactor()), arguments, output
    )
    return 0
