"""Time the indexing of SGLang's history, and a search, a first verdict and a backlog with it, against collect_env.

FILE has the issues and pull requests as JSON lines, and CLONE is a git folder of SGLang with its tags.
The reports are the even-numbered issues of FILE that have a traceback, drawn at random.
The backlog is 2,000 even-numbered issues, drawn at random and taken as open.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.timing import PEER, PEER_COMMAND, medians

MOST_TO_INDEX, MOST_TO_SEARCH, REPORTS = 20, 0.5, 9
MOST_TO_A_VERDICT, MOST_FOR_A_BACKLOG, BACKLOG = 0.2, 20, 2000
QUEUE = "backlog, 2,000 issues"
DIAGTOOLS = [sys.executable, "-m", "diagtools"]


def even_issues(export: Path) -> list[dict[str, Any]]:
    """Return the issues that may be read."""
    with export.open(encoding="utf-8") as lines:
        issues = [item for item in map(json.loads, lines) if item["number"] % 2 == 0 and "pull_request" not in item]
    return sorted(issues, key=lambda item: item["number"])


def search_commands(issues: list[dict[str, Any]], folder: Path) -> dict[str, list[str]]:
    """Write some reports, and return the command that searches for each."""
    crashes = [item for item in issues if "Traceback" in (item["body"] or "")]
    commands = {}
    for item in random.Random(16).sample(crashes, REPORTS):
        report = folder / f"{item['number']}.txt"
        report.write_text(f"{item['title']}\n\n{item['body']}", encoding="utf-8")
        commands[f"triage --source, #{item['number']}"] = [*DIAGTOOLS, "triage", str(report), "--source", "--json"]
    return commands


def backlog_command(issues: list[dict[str, Any]], folder: Path) -> list[str]:
    """Write a backlog, and return the command that triages it."""
    drawn = [item | {"state": "open"} for item in random.Random(29).sample(issues, BACKLOG)]
    (folder / "issues.json").write_text(json.dumps(drawn), encoding="utf-8")
    return [*DIAGTOOLS, "backlog", str(folder / "issues.json"), "--json"]


def seconds_to_a_verdict(report: Path, clone: Path) -> float:
    """Start an investigation, and end it at the first line that it prints."""
    command = [*DIAGTOOLS, "triage", str(report), "--investigate", "--git", str(clone)]
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=variables, start_new_session=True
    ) as process:
        line = process.stdout.readline() if process.stdout else b""
        seconds = time.perf_counter() - started
        os.killpg(process.pid, signal.SIGKILL)
    if not line.strip():
        raise SystemExit(f"{report.name} got no verdict, so its time would mean nothing")
    return seconds


def check(name: str, output: str) -> None:
    """Stop if the index was not searched."""
    if name == QUEUE:
        is_searched = output.count("\n") == BACKLOG and '"basis": "index"' in output
    else:
        is_searched = name == PEER or json.loads(output)["leads"]["searched"]
    if not is_searched:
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
        issues, folder = even_issues(arguments.export), Path(scratch)
        commands = {PEER: PEER_COMMAND, **search_commands(issues, folder), QUEUE: backlog_command(issues, folder)}
        times = medians(commands, 3, check)
        verdict = statistics.median(seconds_to_a_verdict(report, arguments.clone) for report in folder.glob("*.txt"))
    peer, queue = times.pop(PEER), times.pop(QUEUE)
    to_index, to_search = seconds[0] / peer, statistics.median(times.values()) / peer
    print(f"Indexing takes {seconds[0]:.1f} s, {to_index:.1f} times the peer (target: {MOST_TO_INDEX} at most)")
    print(f"An update with nothing new takes {seconds[1]:.1f} s")
    print(f"The median search takes {to_search:.2f} times the peer (target: {MOST_TO_SEARCH} at most)")
    print(f"The first verdict takes {verdict:.2f} s, {verdict / peer:.2f} times the peer (target: {MOST_TO_A_VERDICT})")
    print(f"The backlog takes {queue / peer:.1f} times the peer (target: {MOST_FOR_A_BACKLOG} at most)")
    is_slow = to_index > MOST_TO_INDEX or to_search > MOST_TO_SEARCH
    return int(is_slow or verdict > MOST_TO_A_VERDICT * peer or queue > MOST_FOR_A_BACKLOG * peer)


if __name__ == "__main__":
    sys.exit(main())
