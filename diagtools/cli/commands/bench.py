"""`diagtools bench`"""

from __future__ import annotations

import argparse
import json

from diagtools.cli.printing import checked, terminal
from diagtools.cli.writing import write_results
from diagtools.output.views.result_views import as_text
from diagtools.tasks.bench.run_timings import run_timings


def run(arguments: argparse.Namespace) -> int:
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
