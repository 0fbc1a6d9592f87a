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

MOST_TIMES_THE_PEER, MOST_MEGABYTES = 4, 500
DIAGTOOLS = [sys.executable, "-m", "diagtools"]
RELEASES = (f"vllm=={newest_checked('vllm')}", "vllm==0.26.0", f"sglang=={newest_checked('sglang')}", "sglang==0.5.10")
# Transformers' defaults fill in the rest: a dense model of 32 layers, and a hybrid MoE of 48 layers and 80B weights.
MODELS = {"dense": ("Qwen3ForCausalLM", "qwen3"), "80B MoE": ("Qwen3NextForCausalLM", "qwen3_next")}


def replay_command(folder: Path, release: str, model: str) -> list[str]:
    """Write a launch and its model's configuration, and return the command that replays them."""
    engine = release.partition("==")[0]
    architecture, kind = MODELS[model]
    (folder / kind).mkdir(exist_ok=True)
    configuration: dict[str, object] = {"architectures": [architecture], "model_type": kind, "torch_dtype": "bfloat16"}
    configuration |= {"full_attention_interval": 4} if kind == "qwen3_next" else {}  # SGLang has no default for it
    (folder / kind / "config.json").write_text(json.dumps(configuration), encoding="utf-8")
    report = folder / f"{engine}.txt"
    launch = "vllm serve org/m -tp 2" if engine == "vllm" else "sglang serve --model-path org/m --tp 2"
    report.write_text(launch, encoding="utf-8")
    flags = ["--release", release, "--model-dir", str(folder / kind), "--set", "gpu=2 x H200", "--json"]
    return [*DIAGTOOLS, "replay", str(report), *flags]


def check(name: str, output: str) -> None:
    """Stop if a replay ended before its forward pass did."""
    if name != PEER and json.loads(output)["runs"][0]["outcome"] != "started":
        raise SystemExit(f"{name} did not start, so its time would mean nothing:\n{output}")


def cached_megabytes() -> float:
    """Return the size of the cache on disk."""
    listed = subprocess.run([*DIAGTOOLS, "cache", "--json"], capture_output=True, check=True)
    return float(json.loads(listed.stdout)["bytes"] / 1e6)


def main() -> int:
    """Print the sizes and the timings, and return 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        folder, added = Path(scratch), []
        os.environ["DIAGTOOLS_CACHE"] = str(folder / "cache")
        for release in RELEASES:
            before = cached_megabytes()
            subprocess.run(replay_command(folder, release, "dense"), capture_output=True, check=True)
            added.append(cached_megabytes() - before)
            print(f"{release:40} adds {added[-1]:5.0f} MB", flush=True)
        commands = {f"{r}, {model}": replay_command(folder, r, model) for r in RELEASES for model in MODELS}
        times = medians({PEER: PEER_COMMAND, **commands}, rounds, check)
    slowest = max(times.values()) / times[PEER]
    print(f"The slowest replay takes {slowest:.1f} times the peer (target: {MOST_TIMES_THE_PEER} at most)")
    print(f"A further release adds up to {max(added[1:]):.0f} MB (target: under {MOST_MEGABYTES})")
    return int(slowest > MOST_TIMES_THE_PEER or max(added[1:]) >= MOST_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
