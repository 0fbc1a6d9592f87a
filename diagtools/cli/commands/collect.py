"""`diagtools collect`"""

from __future__ import annotations

import argparse

from diagtools.cli import shared_flags
from diagtools.cli.printing import checked, deliver, tell
from diagtools.output.views.machine.snapshot_dump import to_dump
from diagtools.tasks.machine.snapshot import snapshot_here


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools collect`."""
    parser.add_argument("--ray", action="store_true", help="each node of the running Ray cluster")
    shared_flags.add_machine_flags(parser)
    shared_flags.add_result_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Print a snapshot of this machine, or of each node of a Ray cluster."""
    output, redact = checked(arguments.output), not arguments.no_redact
    options = {name: getattr(arguments, name) for name in ("quick", "python", "time_limit")}
    if arguments.ray:
        from diagtools.tasks.machine.cluster import snapshot_cluster  # its comparison loads every rule

        tell("Asking each node of the Ray cluster")
        deliver(snapshot_cluster(**options, redact=redact), arguments, output)
    else:
        snapshot = snapshot_here(**options, redact=redact, tell=tell)
        deliver(snapshot, arguments, output, lambda: to_dump(snapshot.report, snapshot.printed, snapshot.version))
    return 0
