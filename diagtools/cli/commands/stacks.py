"""`diagtools stacks`"""

from __future__ import annotations

import argparse

from diagtools.cli import shared_flags
from diagtools.cli.printing import checked, deliver, tell, terminal
from diagtools.cli.reproducing import run_and_write
from diagtools.facts.redact import Redactor
from diagtools.ingest.collect.spied_stacks import spy_on
from diagtools.ingest.read.source import Source
from diagtools.output.views.render.blocks import Items
from diagtools.output.views.triage import stall_text
from diagtools.tasks.triage.diagnose import diagnose_sources
from diagtools.util.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools stacks`."""
    parser.add_argument("pid", metavar="PID", type=int, help="the engine's first process; its workers are found")
    shared_flags.add_result_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Print the dumps, which `triage` reads too, and then where the ranks wait. Return 1 if a process is missing."""
    output = checked(arguments.output)
    redactor = None if arguments.no_redact else Redactor()
    spied = spy_on(arguments.pid)
    diagnosis = diagnose_sources([Source("stacks", spied.text)], redactor)

    def text() -> str:
        dumps = printable(redactor.text(spied.text) if redactor else spied.text)
        stall = diagnosis.stall
        said = [*stall_text.sentences(stall), *stall_text.advice(stall)] if stall else []
        return f"{dumps}\n{terminal().blocks([Items(said)])}"

    deliver(diagnosis, arguments, None, text)
    for problem in spied.problems:
        tell(f"Warning: {printable(problem)}.")
    run_and_write(diagnosis, None, output, redact=not arguments.no_redact)
    return int(bool(spied.problems))
