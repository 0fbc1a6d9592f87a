"""Time each feature that starts no engine, through the command line, the Python API and the panel.

The inputs are real reports from a folder that you name, so nothing was tuned to them. The small input is the report
of median size among those with an error. The large one is all of them over and over, with other numbers each time.
A command is timed as a whole process. The API and the panel are timed in a process that has already imported them.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import itertools
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import diagtools
from benchmarks.timing import PEER, PEER_COMMAND, medians
from diagtools.widgets import triage_panel
from diagtools.widgets.step import Step

LARGE_MEGABYTES, SMALL_BACKLOG, LARGE_BACKLOG, ROUNDS = 20, 20, 1000, 3
LAUNCH = "vllm serve Qwen/Qwen3-32B -tp 2"
Use = Callable[[], object]


class Feature(NamedTuple):
    """One job, and how each interface does it. An interface that lacks the job is None."""

    command: list[str]
    api: Use | None = None
    panel: Use | None = None


def press(button: Any, step: Step) -> None:
    """Press a panel's button, and wait for its job. Stop if it did not work."""
    button.click()
    while step.is_busy:
        time.sleep(0.01)
    if "Cannot do that" in step.status.text or "diagtools failed" in step.status.text:
        raise SystemExit(f"{button.description} failed, so its time would mean nothing: {step.status.text}")


def with_other_numbers(text: str, turn: int) -> str:
    """Return a report whose process ids and times of day differ from those of any other turn."""
    text = re.sub(r"(?<=pid=)\d+", lambda pid: str(int(pid[0]) + turn), text)
    return re.sub(r"(?<=\d\d:\d\d:)\d\d", f"{turn % 60:02}", text)


def write_inputs(reports: list[str]) -> None:
    """Write `small.txt`, `large.txt` and the folders `small` and `large` into the current folder."""
    crashes = sorted((text for text in reports if "Traceback" in text), key=len)
    Path("small.txt").write_text(crashes[len(crashes) // 2])
    with Path("large.txt").open("w") as log:
        for turn, text in enumerate(itertools.cycle(crashes)):
            log.write(with_other_numbers(text, turn) + "\n")
            if log.tell() > LARGE_MEGABYTES << 20:
                break
    for folder, count in (("small", SMALL_BACKLOG), ("large", LARGE_BACKLOG)):
        Path(folder).mkdir()
        for turn, text in zip(range(count), itertools.cycle(reports)):
            Path(folder, f"{turn}.txt").write_text(with_other_numbers(text, turn))


def on_reports(size: str, panel: triage_panel.Panel) -> dict[str, Feature]:
    """Return the features that take a report, for the small or the large input."""
    name = f"{size}.txt"
    text, other = Path(name).read_text(), Path("small", "0.txt").read_text()
    turns = itertools.count()

    def open_in_the_panel() -> None:
        copy = Path(f"{size}-{next(turns)}.txt")  # the panel does not read the same path twice
        copy.hardlink_to(name)
        panel.intake.box.path.value = str(copy)

    def list_in_the_panel() -> None:
        panel.queue.path.value = size
        press(panel.queue.list, panel.queue.step)

    return {
        "triage": Feature(["triage", name], lambda: str(diagtools.diagnose(text)), open_in_the_panel),
        "triage to a reply": Feature(["triage", name, "-o", "out.md"]),
        "triage to HTML": Feature(["triage", name, "-o", "out.html"]),
        "triage to a notebook": Feature(["triage", name, "-o", "out.ipynb"]),
        "triage --source": Feature(
            ["triage", name, "--source"], lambda: diagtools.find_leads(diagtools.diagnose(text))
        ),
        "diff": Feature(["diff", name, "small/0.txt"], lambda: str(diagtools.compare({"a": text, "b": other}))),
        "redact": Feature(["redact", name, "-o", "out.txt"]),
        "backlog": Feature(["backlog", size], lambda: str(diagtools.triage_backlog(size)), list_in_the_panel),
    }


def with_no_input() -> dict[str, Feature]:
    """Return the features that take no report."""
    failure = "all2all-prepare-workspace"
    return {
        "failures": Feature(["failures"]),
        "collect --quick": Feature(["collect", "--quick"], lambda: str(diagtools.take_snapshot(quick=True))),
        "check --quick": Feature(
            ["check", "--quick", "--", LAUNCH], lambda: str(diagtools.check_launch(LAUNCH, quick=True))
        ),
        "reproduce --quick": Feature(
            ["reproduce", failure, "--quick"], lambda: diagtools.run_reproducers(failure, quick=True)
        ),
    }


def run_command(words: list[str]) -> None:
    """Run diagtools, and stop if it refused its input or crashed."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run([sys.executable, "-m", "diagtools", *words], capture_output=True, text=True, env=variables)
    if done.returncode == 2 or "Traceback (most recent call last)" in done.stderr:
        raise SystemExit(f"{words} failed, so its time would mean nothing:\n{done.stderr}")


def median_seconds(use: Use) -> float:
    """Return the median time of a few rounds, after one that warms the caches."""
    seconds = []
    for _ in range(ROUNDS + 1):
        started = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            use()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:])


def print_row(name: str, feature: Feature, peer: float) -> None:
    """Time one feature, and print its ratio to the peer in each interface."""
    uses = (lambda: run_command(feature.command), feature.api, feature.panel)
    cells = [f"{median_seconds(use) / peer:8.3f}" if use else " " * 8 for use in uses]
    print(f"{name:32}", *cells, flush=True)


def main() -> None:
    """Print one row for each feature and size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, help="a folder of real reports, as .txt files")
    paths = sorted(parser.parse_args().reports.glob("*.txt"))
    reports = [path.read_text(errors="replace") for path in paths]
    peer = medians({PEER: PEER_COMMAND}, ROUNDS, lambda *_: None)[PEER]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs(reports)
        panel = triage_panel.Panel()
        panel.start(None)
        print(f"The small report has {Path('small.txt').stat().st_size / 1000:.0f} kB.")
        print(f"{'Times the peer':32} {'command':>8} {'API':>8} {'panel':>8}")
        for size in ("small", "large"):
            for name, feature in on_reports(size, panel).items():
                print_row(f"{name}, {size}", feature, peer)
        for name, feature in with_no_input().items():
            print_row(name, feature, peer)


if __name__ == "__main__":
    main()
