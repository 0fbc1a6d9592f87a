"""Time the indexing of SGLang's history, and a warm search of it, against torch's collect_env.

FILE has the issues and pull requests as JSON lines, and CLONE is a git folder of SGLang with its tags.
The reports are the even-numbered issues of FILE that have a traceback, drawn at random.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import PEER, PEER_COMMAND, medians

MOST_TO_INDEX, MOST_TO_SEARCH, REPORTS = 20, 0.5, 9
DIAGTOOLS = [sys.executable, "-m", "diagtools"]


def search_commands(export: Path, folder: Path) -> dict[str, list[str]]:
    """Write some reports, and return the command that searches for each."""
    with export.open(encoding="utf-8") as lines:
        issues = [item for item in map(json.loads, lines) if item["number"] % 2 == 0 and "pull_request" not in item]
    crashes = sorted((item for item in issues if "Traceback" in (item["body"] or "")), key=lambda item: item["number"])
    commands = {}
    for item in random.Random(16).sample(crashes, REPORTS):
        report = folder / f"{item['number']}.txt"
        report.write_text(f"{item['title']}\n\n{item['body']}", encoding="utf-8")
        commands[f"triage --source, #{item['number']}"] = [*DIAGTOOLS, "triage", str(report), "--source", "--json"]
    return commands


def check(name: str, output: str) -> None:
    """Stop if the index was not searched."""
    if name != PEER and not json.loads(output)["leads"]["searched"]:
        raise SystemExit(f"{name} searched no index, so its time would mean nothing")


def main() -> int:
    """Print the timings, and return 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("export", type=Path, metavar="FILE")
    parser.add_argument("clone", type=Path, metavar="CLONE")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DIAGTOOLS_CACHE"] = scratch
        index, seconds = [*DIAGTOOLS, "index", "sglang", "--from", arguments.export, "--git", arguments.clone], []
        for _ in range(2):
            started = time.perf_counter()
            subprocess.run(index, check=True)
            seconds.append(time.perf_counter() - started)
        times = medians({PEER: PEER_COMMAND, **search_commands(arguments.export, Path(scratch))}, 3, check)
    peer = times.pop(PEER)
    to_index, to_search = seconds[0] / peer, statistics.median(times.values()) / peer
    print(f"Indexing takes {seconds[0]:.1f} s, {to_index:.1f} times the peer (target: {MOST_TO_INDEX} at most)")
    print(f"An update with nothing new takes {seconds[1]:.1f} s")
    print(f"The median search takes {to_search:.2f} times the peer (target: {MOST_TO_SEARCH} at most)")
    return int(to_index > MOST_TO_INDEX or to_search > MOST_TO_SEARCH)


if __name__ == "__main__":
    sys.exit(main())
