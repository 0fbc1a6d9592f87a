"""Time whole commands against each other."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping

from diagtools.tasks.reproduce.pythons import processor

PEER = "python -m torch.utils.collect_env"
PEER_COMMAND = [sys.executable, "-m", "torch.utils.collect_env"]


def medians(
    commands: Mapping[str, list[str]],
    rounds: int,
    check: Callable[[str, str], None],
    peer: str = PEER,
    warm_up: bool = True,
) -> dict[str, float]:
    """Print and return each command's median. `check` sees each name and output, and exits if the run was void."""
    # Installed packages have their bytecode, so a checkout gets to keep its own.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def seconds(name: str) -> float:
        started = time.perf_counter()
        finished = subprocess.run(commands[name], capture_output=True, text=True, check=True, env=variables)
        elapsed = time.perf_counter() - started
        check(name, finished.stdout)
        time.sleep(0.5)  # so that no run pays for the driver's clean-up after the one before
        return elapsed

    # The commands take turns, so a change in load hits them alike. The first round warms the caches.
    measured = [{name: seconds(name) for name in commands} for _ in range(rounds + warm_up)][warm_up:]
    print(f"{processor()}, {os.cpu_count()} cores, Python {sys.version.split()[0]}, median of {rounds}")
    times = {name: [turn[name] for turn in measured] for name in commands}
    for name, samples in times.items():
        ratio = statistics.median(samples) / statistics.median(times[peer])
        print(
            f"{name:40} {statistics.median(samples):6.3f} s ({min(samples):.3f} to {max(samples):.3f})  {ratio:.3f} x"
        )
    return {name: statistics.median(samples) for name, samples in times.items()}
