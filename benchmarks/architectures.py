"""Replay the newest checked vLLM on each architecture that it shares with Transformers, at its default configuration.

A default configuration is no published model: some are invalid, and vLLM is right to refuse those.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import diagtools
from diagtools.engines.registry import SERVERS
from diagtools.engines.release_tables import newest_checked
from diagtools.tasks.replay.replay import Run
from diagtools.upstream.environment.python_copy import python_copy
from diagtools.upstream.environment.release_environment import release_environment

TARGET = 140
RELEASE = str(newest_checked("vllm"))
# One card so large that no default configuration has to be split.
MACHINE = "1 x H100 4000GB"


def write_configurations(folder: Path) -> list[Path]:
    """Return a folder for each architecture, written by the Transformers that the release requires."""
    copy = python_copy("vllm", RELEASE, progress=True)
    environment = release_environment(SERVERS["vllm"], copy, {}, with_flashinfer=True, progress=True)
    script = Path(__file__).with_name("default_configurations.py")
    subprocess.run([sys.executable, "-I", "-S", script, folder, *environment.path], check=True)
    return sorted(folder.iterdir())


def replay(model: Path) -> Run:
    """Start a server on one configuration."""
    command = f"vllm serve default/{model.name}"
    return diagtools.replay_launch(command, model_dir=model, release=f"vllm=={RELEASE}", given={"gpu": MACHINE}).runs[0]


def main() -> int:
    """List those that do not start, and return 1 if too few do."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ARCHITECTURE", help="default: all")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:
        models = [m for m in write_configurations(Path(scratch)) if m.name in arguments.names or not arguments.names]
        for model, run in zip(models, pool.map(replay, models), strict=True):
            outcomes[run.outcome] += 1
            if run.outcome != "started":
                error = f"{run.error.site}: {run.error.type}: {run.error.message}" if run.error else run.why
                print(f"{model.name:42} {run.outcome:18} {run.stage or '':13} {textwrap.shorten(error or '', 260)}")
                sys.stdout.flush()
    print(f"\nvLLM {RELEASE}, {len(models)} architectures: {outcomes['started']} answer the probe,", end=" ")
    print(f"vLLM refuses {outcomes['other-error']}, the simulation stops {outcomes['simulation-stopped']},", end=" ")
    print(f"and {outcomes['hung']} hang")
    return int(not arguments.names and outcomes["started"] < TARGET)


if __name__ == "__main__":
    sys.exit(main())
