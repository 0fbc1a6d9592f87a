"""Time `diagtools collect` against torch's collect_env and, on a GPU host, against the floor."""

from __future__ import annotations

import argparse
import shutil
import sys

from benchmarks.timing import PEER, PEER_COMMAND, medians

FULL, QUICK, FLOOR = "diagtools collect", "diagtools collect --quick", "floor: NVML, cuInit, package list"
FLOOR_CODE = """
import ctypes, importlib.metadata, pynvml
pynvml.nvmlInit()
assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
print({package.name: package.version for package in importlib.metadata.distributions()})
"""


def check(name: str, output: str) -> None:
    """Stop if a probe of a run failed."""
    if name in (FULL, QUICK) and ("no answer" in output or "[pip3] torch==" not in output):
        raise SystemExit(f"A probe failed, so the time would mean nothing:\n{output}")


def main() -> int:
    """Print the timings, and return 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    collect = [sys.executable, "-m", "diagtools", "collect"]
    commands = {PEER: PEER_COMMAND, FULL: collect, QUICK: [*collect, "--quick"]}
    if shutil.which("nvidia-smi"):
        commands[FLOOR] = [sys.executable, "-c", FLOOR_CODE]
    times = medians(commands, parser.parse_args().rounds, check)
    full, quick = times[PEER] / times[FULL], times[PEER] / times[QUICK]
    print(f"collect is {full:.2f} times as fast as the peer (target: over 1), and --quick {quick:.1f} times")
    if FLOOR not in times:
        print(f"--quick takes {1 / quick:.3f} of the peer's time (target: 0.15 at most)")
        return int(full <= 1 or 1 / quick > 0.15)
    print(f"--quick takes {times[QUICK] / times[FLOOR]:.2f} times the floor (target: 1.3 at most)")
    return int(full <= 1 or times[QUICK] > 1.3 * times[FLOOR])


if __name__ == "__main__":
    sys.exit(main())
