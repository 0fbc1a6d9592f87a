"""Time report to executed notebook, cache warm, against torch's collect_env in the same run."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import PEER, PEER_COMMAND, medians
from diagtools.analysis.matching.catalogue import all_failures, file_of

TARGET_RATIO = 2.0


def check(name: str, output: str) -> None:
    """Stop if a reproducer did not run."""
    if name != PEER and ("reproduced-and-" not in output or "not-run" in output):
        raise SystemExit(f"A reproducer did not run, so its time would mean nothing:\n{output}")


def main() -> int:
    """Print the timings, and return 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="*", type=Path, help="default: the bundled examples that have a reproducer")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    reports = {str(path): path for path in arguments.reports} or {
        failure.id: file_of(failure, "example.txt")
        for failure in all_failures()
        if failure.scenario and failure.contrast != "demonstration"
    }
    with tempfile.TemporaryDirectory() as folder:
        triage = [sys.executable, "-m", "diagtools", "triage", "--reproduce", "-o", f"{folder}/out.ipynb"]
        commands = {PEER: PEER_COMMAND} | {name: [*triage, str(path)] for name, path in reports.items()}
        times = medians(commands, arguments.rounds, check)
    return int(max(times.values()) > TARGET_RATIO * times[PEER])


if __name__ == "__main__":
    sys.exit(main())
