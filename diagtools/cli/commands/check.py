"""`diagtools check`"""

from __future__ import annotations

import argparse

from diagtools.cli.printing import checked, deliver, tell
from diagtools.tasks.machine.check import run_check


def run(arguments: argparse.Namespace) -> int:
    output = checked(arguments.output)
    command = arguments.launch[arguments.launch[:1] == ["--"] :]
    check = run_check(command, arguments.python, arguments.quick, arguments.time_limit, not arguments.no_redact, tell)
    deliver(check, arguments, output)
    return int(check.status == "problem")
