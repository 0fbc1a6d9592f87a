"""Time `diagtools backlog --json` on 2,000 and 20,000 reports, against torch's collect_env."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import corpus
from benchmarks.timing import PEER, PEER_COMMAND, medians

SIZES = {"backlog, 2,000 reports": 2000, "backlog, 20,000 reports": 20_000}


def check(name: str, output: str) -> None:
    """Stop if a run did not diagnose every report."""
    if name in SIZES and output.count('{"kind": "diagnosis"') != SIZES[name]:
        raise SystemExit(f"{name}: not every report was diagnosed, so the time would mean nothing")


def main() -> int:
    """Print the timings, and return 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, (small, large) = parser.parse_args().rounds, SIZES
    with tempfile.TemporaryDirectory() as folder:
        for name, count in SIZES.items():
            Path(folder, name).mkdir()
            written = sum(
                Path(folder, name, f"{number}.txt").write_text(corpus.issue(number)) for number in range(count)
            )
        print(f"A report is {written / count / 1000:.1f} kB on average")
        commands = {
            name: [sys.executable, "-m", "diagtools", "backlog", "--json", str(Path(folder, name))] for name in SIZES
        }
        times = medians({PEER: PEER_COMMAND, small: commands[small]}, rounds, check)
        once = medians({large: commands[large]}, 1, check, peer=large, warm_up=False)
    ratio, growth = times[small] / times[PEER], once[large] / times[small]
    print(f"2,000 take {ratio:.1f} times the peer (target: 7 at most), and ten times as many {growth:.1f} times that")
    return int(ratio > 7 or growth > 12)  # a single run strays by a fifth


if __name__ == "__main__":
    sys.exit(main())
