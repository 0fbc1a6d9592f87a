"""Time `replay --pr` and a bisect against torch's collect_env, and measure what a further commit adds to the cache.

The repository is made from vLLM's wheel. Each of its 300 commits changes three files drawn at random, and two break the
launch: one writes the line that raises, as blame would find it, and one only sets a switch in another file. The
environment, the files and their bytecode are warm. The results of earlier runs are removed before each command.
"""

from __future__ import annotations

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.replay import DIAGTOOLS, cached_megabytes
from benchmarks.timing import PEER, PEER_COMMAND, medians
from diagtools.upstream.cache import replay_folder
from diagtools.upstream.environment.python_copy import python_copy

RELEASE, COMMITS, WORKER, SWITCH = "0.26.0", 300, "vllm/v1/worker/gpu_worker.py", "vllm/envs.py"
MESSAGE = "the worker has no room for its scratch page"
PR, PLAIN, HIDDEN = "--pr", "a bisect, where blame helps", "a bisect, where nothing helps"
MOST_TIMES_THE_PEER, MOST_MEGABYTES = {PR: 8, PLAIN: 40, HIDDEN: 40}, 50
CHECK = f"""
_init_device = Worker.init_device
def _check(worker):
    _init_device(worker)
    if getattr(envs, "TIGHT", False):
        raise ValueError({MESSAGE!r})
Worker.init_device = _check
"""


def make_repository(folder: Path, culprit: int) -> None:
    """Write two branches that break at the commit `culprit`: `main` by the switch, and `plain` by the line."""
    copy = python_copy("vllm", RELEASE, progress=True)
    assert copy.uploaded
    paths = (path for path in sorted((copy.folder / "vllm").rglob("*")) if "__pycache__" not in path.parts)
    released = {path.relative_to(copy.folder).as_posix(): path.read_bytes() for path in paths if path.is_file()}
    python_files = [path for path in released if path.endswith(".py")]
    switched, checked = {SWITCH: b"TIGHT = True\n"}, {WORKER: CHECK.encode()}
    script = []
    for branch, (first, second) in {"main": (checked, switched), "plain": (switched, checked)}.items():
        files, draw = dict(released), random.Random(27)
        for number in range(COMMITS + 2):
            added = dict.fromkeys(draw.sample(python_files, 3), b"# %d\n" % number)
            added |= {0: first, culprit: second, COMMITS + 1: {SWITCH: b"TIGHT = False\n"}}.get(number, {})
            files |= {path: files[path] + text for path, text in added.items()}
            when = int(copy.uploaded.timestamp()) - 600 * (COMMITS + 2 - number)
            script.append(b"commit refs/heads/%b\ncommitter - <> %d +0000\n" % (branch.encode(), when))
            script.append(_data(b"A change (#%d)" % number))
            script += [
                b"M 644 inline %b\n%b" % (path.encode(), _data(files[path])) for path in (added if number else files)
            ]
    subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", folder], check=True)
    subprocess.run(["git", "-C", folder, "fast-import", "--quiet"], input=b"".join(script), check=True)


def _data(content: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(content), content)


def main() -> int:
    """Print the timings and the size, and return 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--culprit", type=int, default=COMMITS // 3, help="the commit that breaks the launch")
    arguments = parser.parse_args()

    def check(name: str, output: str) -> None:
        shutil.rmtree(replay_folder("runs"), ignore_errors=True)
        if name != PEER:
            told = json.loads(output)
            is_right = (
                told["change"]["verdict"] == "fixes" if name == PR else told["caused_by"]["number"] == arguments.culprit
            )
            if not is_right:
                raise SystemExit(f"{name} gave a wrong answer, so its time would mean nothing:\n{output}")
            print(f"{name}: {len(told['runs'])} runs", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        folder, report = Path(scratch, "vllm.git"), Path(scratch, "report.txt")
        make_repository(folder, arguments.culprit)
        report.write_text(f"vllm serve\nValueError: {MESSAGE}\n", encoding="utf-8")
        replay = [*DIAGTOOLS, "replay", str(report), "--git", str(folder), "--json"]
        commands = {
            PEER: PEER_COMMAND,
            PR: [*replay, "--pr", str(COMMITS + 1)],
            PLAIN: [*replay, "--on", "plain~1", "--find-cause"],
            HIDDEN: [*replay, "--on", "main~1", "--find-cause"],
        }
        times = medians(commands, arguments.rounds, check)
        before = cached_megabytes()
        subprocess.run([*replay, "--on", f"plain~{random.randrange(2, COMMITS)}"], capture_output=True, check=True)
        added = cached_megabytes() - before
    print(f"A further commit adds {added:.0f} MB (target: under {MOST_MEGABYTES})")
    print("The targets, in times the peer:", MOST_TIMES_THE_PEER)
    return int(
        added >= MOST_MEGABYTES or any(times[name] > most * times[PEER] for name, most in MOST_TIMES_THE_PEER.items())
    )


if __name__ == "__main__":
    sys.exit(main())
