"""Time the controls of the panels against collect_env, with an issue loaded and with a log of 50 MB.

Each report has the results of a bisect. A time is the kernel's, from the control to the end of its callback: the
screen, the saved copy and the report's folder. The browser's own drawing is not in it.
"""

from __future__ import annotations

import dataclasses
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks import corpus
from benchmarks.timing import PEER, PEER_COMMAND, medians
from diagtools.tasks.recorded import recorded_document
from diagtools.tasks.replay.replay import Replay
from diagtools.widgets import decisions_panel, failures_panel, triage_panel
from diagtools.widgets.background_command import Job
from diagtools.widgets.records import Record

MOST, ROUNDS, MEGABYTES = 0.25, 5, 50
Controls = Mapping[str, Callable[[int], object]]  # each gets the number of the round, so that none repeats itself


def of_a_report(panel: triage_panel.Panel) -> Controls:
    """Return the controls that work on the report that the panel has."""
    bisect = Replay.from_dict(recorded_document("replay", "all2all-prepare-workspace"))

    def add_a_result(turn: int) -> None:
        replay = dataclasses.replace(bisect, notes=(f"Round {turn}.",))
        panel.add(Job(print), Record(panel.current().ran_on("investigation"), replay=replay))

    def open_the_bench(_: int) -> None:
        panel.tabs.selected_index = triage_panel.TABS.index("Bench")
        panel.tabs.selected_index = 0

    def away_and_back(_: int) -> None:
        panel.intake.back.click()

    return {
        "a result arrives": add_a_result,
        "open the bench": open_the_bench,
        "type in the reply": lambda turn: setattr(panel.reply.text, "value", f"{turn} {panel.reply.text.value}"),
        "copy the reply": lambda _: panel.reply.copy.click(),
        "set a fact": lambda turn: setattr(panel.intake.facts.boxes["sglang"], "value", f"0.5.{turn}"),
        "Back": away_and_back,
    }


def timed(title: str, controls: Controls, peer: float, panel: triage_panel.Panel | None = None) -> list[float]:
    """Print and return the median ratio of each control. An even number of Back ends on the same report."""
    ratios = []
    for name, use in controls.items():
        seconds = []
        for turn in range(ROUNDS + 1):
            started = time.perf_counter()
            use(turn)
            seconds.append(time.perf_counter() - started)
        if panel and (panel.triage is None or "Cannot do that" in panel.intake.step.status.text):
            raise SystemExit(f"{name} was refused, so its time would mean nothing")
        median = statistics.median(seconds[1:])
        print(f"{title:10} {name:22} {median:6.3f} s  {median / peer:.3f} x  (the first time: {seconds[0]:.3f} s)")
        ratios.append(median / peer)
    return ratios


def main() -> int:
    """Print the timings, and return 1 if a control misses the target."""
    peer = medians({PEER: PEER_COMMAND}, 3, lambda *_: None)[PEER]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        panel, decisions, failures = triage_panel.Panel(), decisions_panel.Panel(), failures_panel.Panel()
        for one in (panel, decisions, failures):
            one.start(None)
        paste: Controls = {"paste it": lambda turn: setattr(panel.intake.box.text, "value", corpus.issue(turn))}
        ratios = timed("An issue", {**paste, **of_a_report(panel)}, peer, panel)

        corpus.write_log(log := Path("0.log"), MEGABYTES)
        for turn in range(1, ROUNDS + 1):
            Path(f"{turn}.log").hardlink_to(log)
        load: Controls = {"read it": lambda turn: setattr(panel.intake.box.path, "value", f"{turn}.log")}
        timed(f"{MEGABYTES} MB", load, peer, panel)  # the target is for what follows
        ratios += timed(f"{MEGABYTES} MB", of_a_report(panel), peer, panel)

        releases = decisions.controls["vllm"]
        others: Controls = {
            "choose a release": lambda turn: setattr(releases, "index", turn + 1),
            "search the catalogue": lambda turn: setattr(failures.search, "value", corpus.issue(turn)),
        }
        ratios += timed("Others", others, peer)
    print(f"The slowest control takes {max(ratios):.2f} times the peer (target: {MOST} at most)")
    return int(max(ratios) > MOST)


if __name__ == "__main__":
    sys.exit(main())
