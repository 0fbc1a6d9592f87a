"""Time each feature that starts an engine, through the command line, the Python API and the panel.

A replay is of the dense and of the large model of the benchmark `replay`, on vLLM 0.26.0. The proof and the
investigation are of the README's example, read from CLONE, a git folder of vLLM. The cache is warm, so an
investigation takes the results of its earlier runs, and a replay or a proof starts the engine again.
"""

from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path

import diagtools
from benchmarks.features import ROUNDS, Feature, press, print_row
from benchmarks.replay import MODELS, write_launch
from benchmarks.timing import PEER, PEER_COMMAND, medians
from diagtools.widgets.triage_panel import Panel

RELEASE, PULL_REQUEST = "0.26.0", "28561"
EXAMPLE = Path(__file__).parents[1] / "examples" / "b200"


def panel_with(report: Path, model_dir: Path) -> Panel:
    """Return a triage panel that has this report and its model."""
    panel = Panel()
    panel.start(None)
    panel.intake.box.path.value = str(report)
    panel.model_dir.value = str(model_dir)
    return panel


def replay_of(model: str) -> Feature:
    """Return the replay of one model's launch."""
    report, model_dir, gpus = write_launch(Path.cwd(), "vllm", model)
    panel = panel_with(report, model_dir)
    panel.bench.boxes["on"].value = RELEASE
    panel.bench.boxes["gpu"].value = gpus
    return Feature(
        ["replay", str(report), "--model-dir", str(model_dir), "--on", RELEASE, "--set", f"gpu={gpus}"],
        lambda: diagtools.replay_launch(report.read_text(), model_dir=model_dir, on=RELEASE, given={"gpu": gpus}),
        lambda: press(panel.bench.run, panel.bench.step),
    )


def on_commits(clone: Path) -> dict[str, Feature]:
    """Return the features that need a clone."""
    report, model_dir = EXAMPLE / "report.txt", EXAMPLE / "model"
    flags = [str(report), "--model-dir", str(model_dir), "--git", str(clone)]
    panel = panel_with(report, model_dir)
    panel.clone.value = str(clone)
    panel.bench.boxes["pull_request"].value = PULL_REQUEST
    return {
        "replay --pr": Feature(
            ["replay", *flags, "--pr", PULL_REQUEST],
            lambda: diagtools.replay_launch(report.read_text(), model_dir=model_dir, git=clone, pr=PULL_REQUEST),
            lambda: press(panel.bench.prove, panel.bench.step),
        ),
        "triage --investigate, again": Feature(
            ["triage", *flags, "--investigate"],
            lambda: diagtools.investigate(report.read_text(), model_dir=model_dir, git=clone),
            lambda: press(panel.timeline.investigate, panel.timeline.step),
        ),
    }


def main() -> None:
    """Print one row for each feature."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, metavar="CLONE")
    clone = parser.parse_args().clone.absolute()
    peer = medians({PEER: PEER_COMMAND}, ROUNDS, lambda *_: None)[PEER]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(f"{'Times the peer':32} {'command':>8} {'API':>8} {'panel':>8}")
        features = {f"replay, {model}": replay_of(model) for model in MODELS}
        for name, feature in (features | on_commits(clone)).items():
            print_row(name, feature, peer)


if __name__ == "__main__":
    main()
