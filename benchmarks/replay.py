"""Time a warm replay against torch's collect_env, and measure what each further release adds to an empty cache."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import PEER, PEER_COMMAND, medians
from diagtools.engines.release_tables import newest_checked

MOST_MEGABYTES, MOST_GIGABYTES_OF_MEMORY = 500, 8
DIAGTOOLS = [sys.executable, "-m", "diagtools"]
RELEASES = (f"vllm=={newest_checked('vllm')}", "vllm==0.26.0", f"sglang=={newest_checked('sglang')}", "sglang==0.5.10")
# Transformers' defaults fill in the rest: a dense model of 32 layers, and a hybrid MoE of 48 layers and 80B weights.
# Each has its ranks, and the most times the peer that it may take.
MODELS = {"dense": ("Qwen3ForCausalLM", "qwen3", 2, 4), "80B MoE": ("Qwen3NextForCausalLM", "qwen3_next", 8, 6)}
MEMORY: dict[str, float] = {}  # the most that the processes of each run held together, in GB


def write_launch(folder: Path, engine: str, model: str) -> tuple[Path, Path, str]:
    """Write a launch and its model's configuration. Return the report, the model's folder and the GPUs."""
    architecture, kind, ranks, _ = MODELS[model]
    (folder / kind).mkdir(exist_ok=True)
    configuration: dict[str, object] = {"architectures": [architecture], "model_type": kind, "torch_dtype": "bfloat16"}
    configuration |= {"full_attention_interval": 4} if kind == "qwen3_next" else {}  # SGLang has no default for it
    (folder / kind / "config.json").write_text(json.dumps(configuration), encoding="utf-8")
    report = folder / f"{engine}-{kind}.txt"
    launch = f"vllm serve org/m -tp {ranks}" if engine == "vllm" else f"sglang serve --model-path org/m --tp {ranks}"
    report.write_text(launch, encoding="utf-8")
    return report, folder / kind, f"{ranks} x H200"


def replay_command(folder: Path, release: str, model: str) -> list[str]:
    """Write a launch, and return the command that replays it."""
    report, model_dir, gpus = write_launch(folder, release.partition("==")[0], model)
    flags = ["--release", release, "--model-dir", str(model_dir), "--set", f"gpu={gpus}", "--json"]
    return [*DIAGTOOLS, "replay", str(report), *flags]


def check(name: str, output: str) -> None:
    """Stop if a replay ended before its probe was answered."""
    if name == PEER:
        return
    (run,) = json.loads(output)["runs"]
    if run["outcome"] != "started":
        raise SystemExit(f"{name} did not start, so its time would mean nothing:\n{output}")
    MEMORY[name] = max(MEMORY.get(name, 0), run["host_gib"] * 1.074)


def cached_megabytes() -> float:
    """Return the size of the cache on disk."""
    listed = subprocess.run([*DIAGTOOLS, "cache", "--json"], capture_output=True, check=True)
    return float(json.loads(listed.stdout)["bytes"] / 1e6)


def main() -> int:
    """Print the sizes and the timings, and return 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep-cache", action="store_true", help="use your cache, and do not measure sizes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, added = Path(scratch), []
        if not arguments.keep_cache:
            os.environ["DIAGTOOLS_CACHE"] = str(folder / "cache")
        for release in () if arguments.keep_cache else RELEASES:
            before = cached_megabytes()
            subprocess.run(replay_command(folder, release, "dense"), capture_output=True, check=True)
            added.append(cached_megabytes() - before)
            print(f"{release:40} adds {added[-1]:5.0f} MB", flush=True)
        commands = {f"{r}, {model}": replay_command(folder, r, model) for r in RELEASES for model in MODELS}
        times = medians({PEER: PEER_COMMAND, **commands}, arguments.rounds, check)
    misses = max(added[1:], default=0) >= MOST_MEGABYTES
    for model, (*_, target) in MODELS.items():
        ratio = max(times[f"{release}, {model}"] for release in RELEASES) / times[PEER]
        memory = max(MEMORY[f"{release}, {model}"] for release in RELEASES)
        print(f"{model}: up to {ratio:.1f} times the peer (target: {target}), in {memory:.1f} GB", end=" ")
        print(f"(target: under {MOST_GIGABYTES_OF_MEMORY})")
        misses |= ratio > target or memory >= MOST_GIGABYTES_OF_MEMORY
    return int(misses)


if __name__ == "__main__":
    sys.exit(main())
