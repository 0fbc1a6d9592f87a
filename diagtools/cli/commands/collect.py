"""`diagtools collect`"""

from __future__ import annotations

import argparse

from diagtools.cli import shared_flags
from diagtools.ingest.collect.probe_processes import Children
from diagtools.ingest.collect.start_probes import Probes, time_limit_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools collect`."""
    parser.add_argument("--ray", action="store_true", help="each node of the running Ray cluster")
    shared_flags.add_machine_flags(parser)
    shared_flags.add_result_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Print a snapshot of this machine, or of each node of a Ray cluster."""
    if arguments.ray:
        return _run_on_ray(arguments)
    with Children(time_limit_of(arguments.time_limit, quick=arguments.quick)) as children:
        probes = Probes(children, quick=arguments.quick, python=arguments.python)
        # The rest of diagtools loads while the driver starts.
        from diagtools.cli.printing import checked, deliver, tell
        from diagtools.output.views.machine.snapshot_dump import to_dump
        from diagtools.tasks.machine.snapshot import finish_snapshot

        output = checked(arguments.output)
        snapshot = finish_snapshot(probes, children, redact=not arguments.no_redact, tell=tell)
    deliver(snapshot, arguments, output, lambda: to_dump(snapshot.report, snapshot.printed, snapshot.version))
    return 0


def _run_on_ray(arguments: argparse.Namespace) -> int:
    from diagtools.cli.printing import checked, deliver, tell
    from diagtools.tasks.machine.cluster import snapshot_cluster

    output = checked(arguments.output)
    tell("Asking each node of the Ray cluster")
    options = {name: getattr(arguments, name) for name in ("quick", "python", "time_limit")}
    deliver(snapshot_cluster(**options, redact=not arguments.no_redact), arguments, output)
    return 0
