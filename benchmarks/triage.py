"""Time `diagtools triage`: on an issue against torch's collect_env, and on large logs against grep."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import corpus
from benchmarks.timing import PEER, PEER_COMMAND, medians
from diagtools.analysis.matching.catalogue import all_failures

TRIAGE = [sys.executable, "-m", "diagtools", "triage"]
GREP, BEST_GREP = "grep -c -F -f, the rules' strings", "grep -c -F -f, strings with 8 starts"
STARTS = [
    f"{name}:"
    for name in (
        "RuntimeError",
        "ValueError",
        "KeyError",
        "ImportError",
        "Failed",
        "CUDA error",
        "NCCL error",
        "OSError",
    )
]


def an_issue(folder: Path, rounds: int) -> bool:
    """Time `triage` on a report of an issue's size, and say whether it meets the target."""

    def check(name: str, output: str) -> None:
        if name != PEER and "AttributeError" not in output:
            raise SystemExit(f"The error was not found, so the time would mean nothing:\n{output}")

    (folder / "issue").write_text(corpus.issue(1))
    name = f"triage, {(folder / 'issue').stat().st_size / 1000:.0f} kB"
    times = medians({PEER: PEER_COMMAND, name: [*TRIAGE, str(folder / "issue")]}, rounds, check)
    print(f"An issue takes {times[name] / times[PEER]:.3f} of the peer's time (target: 0.2 at most)\n")
    return times[name] <= 0.2 * times[PEER]


def large_logs(folder: Path, rounds: int) -> bool:
    """Time `triage` on large logs against grep, and say whether it meets the targets."""

    def check(name: str, output: str) -> None:
        if name not in (GREP, BEST_GREP) and json.loads(output)["root_error"]["message"] != corpus.CRASH:
            raise SystemExit(f"{name}: the crash was not found, so the time would mean nothing")

    logs = {f"{kind}, {size} MB": size for kind in ("server", "tracebacks") for size in (50, 500)}
    for name, size in logs.items():
        corpus.write_log(folder / name, size, only_tracebacks=name.startswith("tracebacks"))
    words = {word for failure in all_failures() for signature in failure.signatures for word in signature.words}
    strings = [*sorted(words, key=lambda word: (-len(word), word))[:99], "Traceback (most recent call last)"]
    # grep is several times faster on strings that start alike.
    alike = [*(f"{STARTS[number % 8]} failure number {number}" for number in range(99)), strings[-1]]
    greps = {}
    for name, listed in ((GREP, strings), (BEST_GREP, alike)):
        (folder / name).write_text("\n".join(listed) + "\n")
        greps[name] = ["env", "LC_ALL=C", "grep", "-c", "-F", "-f", str(folder / name), str(folder / "server, 500 MB")]
    commands = {name: [*TRIAGE, "--json", str(folder / name)] for name in logs}
    times = medians({**greps, **commands}, rounds, check, peer=GREP)
    peaks = {name: peak_megabytes(command) for name, command in commands.items()}
    growth = [times[f"{kind}, 500 MB"] / times[f"{kind}, 50 MB"] for kind in ("server", "tracebacks")]
    speed, least = (times[name] / times["server, 500 MB"] for name in greps)
    print("Peak memory:", "; ".join(f"{name}: {peak:.0f} MB" for name, peak in peaks.items()), "(target: under 300)")
    print(f"Ten times the log takes {growth[0]:.1f} and {growth[1]:.1f} times as long (target: 10 at most)")
    print(f"500 MB is diagnosed at {speed:.2f} and {least:.2f} times the speed of grep (target: 0.5)")
    return min(speed, least) >= 0.5 and max(peaks.values()) < 300 and max(growth) <= 10


def peak_megabytes(command: list[str]) -> float:
    """Run a command, and return the most memory that it used."""
    # A child's peak starts at its parent's size, so it is started from a small one.
    small = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True, check=True)"
    small += "; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    return int(subprocess.check_output([sys.executable, "-c", small, *command])) * 1024 / 1e6


def main() -> int:
    """Print the timings, and return 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        return int(not all([an_issue(Path(folder), rounds), large_logs(Path(folder), rounds)]))


if __name__ == "__main__":
    sys.exit(main())
