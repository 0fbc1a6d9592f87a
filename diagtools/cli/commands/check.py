"""`diagtools check`"""

from __future__ import annotations

import argparse

from diagtools.cli import shared_flags
from diagtools.cli.printing import checked, deliver, tell
from diagtools.tasks.machine.check import run_check


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools check`."""
    parser.add_argument("launch", nargs=argparse.REMAINDER, metavar="-- vllm serve ...", help="the command to judge")
    shared_flags.add_machine_flags(parser)
    shared_flags.add_result_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Check this machine and the launch command. The status is 1 if there is a problem."""
    output = checked(arguments.output)
    command = arguments.launch[1:] if arguments.launch[:1] == ["--"] else arguments.launch
    check = run_check(command, arguments.python, arguments.quick, arguments.time_limit, not arguments.no_redact, tell)
    deliver(check, arguments, output)
    return int(check.status == "problem")
