"""Time report to executed notebook, cache warm, against torch's collect_env in the same run."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from diagtools.failures.catalogue import all_failures, file_of
from diagtools.reproduce.machine import processor

PEER = "python -m torch.utils.collect_env"
TARGET_RATIO = 3.0


def seconds(command: list[str]) -> float:
    started = time.perf_counter()
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    elapsed = time.perf_counter() - started
    if "--reproduce" in command and ("reproduced-and-fixed" not in finished.stdout or "not-run" in finished.stdout):
        raise SystemExit(f"A reproducer did not run, so its time would mean nothing:\n{finished.stdout}")
    return elapsed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="*", type=Path, help="default: the bundled examples")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    reports = {path.name: path for path in arguments.reports} or {
        failure.id: file_of(failure, "example.txt") for failure in all_failures()
    }
    with tempfile.TemporaryDirectory() as folder:
        triage = [sys.executable, "-m", "diagtools", "triage", "--reproduce", "-o", f"{folder}/out.ipynb"]
        commands = {PEER: [sys.executable, "-m", "torch.utils.collect_env"]}
        commands |= {name: [*triage, str(path)] for name, path in reports.items()}
        # The commands take turns, so a change in load hits them alike. The first round warms the caches.
        rounds = [{name: seconds(command) for name, command in commands.items()} for _ in range(arguments.rounds + 1)]
    times = {name: [measured[name] for measured in rounds[1:]] for name in commands}
    ratios = {name: statistics.median(times[name]) / statistics.median(times[PEER]) for name in commands}
    print(f"{processor()}, {os.cpu_count()} cores, Python {sys.version.split()[0]}, median of {arguments.rounds}")
    for name, samples in times.items():
        spread = f"{min(samples):.2f} to {max(samples):.2f}"
        print(f"{name:40} {statistics.median(samples):5.2f} s ({spread})  {ratios[name]:.2f} x")
    return int(max(ratios.values()) > TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
