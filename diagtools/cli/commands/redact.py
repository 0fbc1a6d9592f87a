"""`diagtools redact`"""

from __future__ import annotations

import argparse
import contextlib
import sys

from diagtools.cli.printing import tell
from diagtools.facts.redact import Redactor
from diagtools.ingest.read.report_files import rereadable
from diagtools.output.export.output_path import checked_output, writing
from diagtools.output.export.redact_file import redact_file
from diagtools.util.text import listing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools redact`."""
    parser.add_argument("file", metavar="FILE", help="it is never changed; - is standard input")
    parser.add_argument("-o", "--output", metavar="OUT", help="write here, and not to standard output")


def run(arguments: argparse.Namespace) -> int:
    """Write a redacted copy of the file, and say what is left for the user to do."""
    output = checked_output(arguments.output, [arguments.file], any_suffix=True) if arguments.output else None
    redactor = Redactor()
    with (
        rereadable(arguments.file) as (chunks, label),
        writing(output) if output else contextlib.nullcontext(sys.stdout.buffer) as target,
    ):
        left = redact_file(chunks, label, redactor, target)
        target.flush()
    tell(redactor.summary() or "Found nothing to replace.")
    if left.pictures:
        tell(f"Pictures cannot be redacted, and are unchanged: look at all {left.pictures} before you share this.")
    if lines := left.live_secret_lines:
        tell(f"What looks like a live secret is on line {listing(lines)}. If it was ever shared, revoke it.")
    return 0
