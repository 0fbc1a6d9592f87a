"""`diagtools bench`"""

from __future__ import annotations

import argparse
import json

from diagtools.cli import shared_flags
from diagtools.cli.printing import checked, terminal, write_results
from diagtools.output.views.result_views import as_text
from diagtools.tasks.bench.run_timings import run_timings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools bench`."""
    parser.add_argument("names", nargs="*", metavar="NAME", help="attention-pages, view-vs-to or allreduce-rmsnorm")
    parser.add_argument("--cpu-ranks", type=int, metavar="N", help="try the all-reduce harness on N gloo ranks")
    shared_flags.add_python_flag(parser)
    shared_flags.add_result_flags(parser)
    shared_flags.add_run_time_limit(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run and print the timings. The status is 1 if a kernel's output was wrong."""
    output = checked(arguments.output)
    options = {name: getattr(arguments, name) for name in ("cpu_ranks", "python", "time_limit")}
    timings = run_timings(arguments.names, **options, redact=not arguments.no_redact, progress=True)
    if arguments.json:
        print(*(json.dumps(timing.to_dict()) for timing in timings), sep="\n", flush=True)
    else:
        print(*(as_text(timing, terminal()) for timing in timings), sep="\n\n", flush=True)
    if output:
        write_results(timings, output)
    return int(any(row.wrong for timing in timings for row in timing.rows))
