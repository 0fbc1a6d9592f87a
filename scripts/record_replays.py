"""Replay and bisect the failures that have a walk-through, and store each result in the package.

A bisect needs the engine's history and takes minutes, so a walk-through shows what this script has recorded.
Each report is the failure's example, on the commit of the public report. The models are small ones of our own.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import tempfile
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import diagtools
from diagtools.analysis.matching.catalogue import example_of
from diagtools.tasks import recorded
from diagtools.tasks.replay.replay import Run
from diagtools.util.text import code

_DENSE: dict[str, Any] = {"architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3"}
_HYBRID = {"architectures": ["Qwen3NextForCausalLM"], "model_type": "qwen3_next"}
_MOE = {"architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe", "head_dim": 128}
_NVFP4 = {"quant_method": "modelopt", "quant_algo": "NVFP4", "group_size": 16, "ignore": ["lm_head"]}
_NVFP4 |= {"exclude_modules": ["lm_head"], "kv_cache_quant_algo": None}


class Case(NamedTuple):
    """What the example report lacks."""

    config: dict[str, Any]
    given: dict[str, str]
    engine: str = "vllm"
    on: tuple[str, ...] = ()  # where nothing fails in simulation, so that no search finds the fix


CASES = {
    "all2all-prepare-workspace": Case(
        {**_MOE, "quantization_config": _NVFP4}, {"vllm": "0.11.1rc3.dev47+g074475541", "dp": "2"}
    ),
    "trtllm-page-size": Case(_HYBRID, {"vllm": "0.11.0rc2.dev12+g3958b96bf"}),
    "op-schema-enum-default": Case(_DENSE, {"vllm": "0.14.0rc2.dev234+g8ebf271bb"}),
    "mnnvl-null-multicast": Case(_DENSE, {}, on=("0.26.0", "0.27.0")),
    "null-stop-token": Case(_DENSE, {"gpu": "1 x H100"}, "sglang"),
}


def record(name: str, clone: Path | None) -> None:
    """Run one case, and write its file."""
    case = CASES[name]
    with tempfile.TemporaryDirectory() as model:
        config = {**case.config, "num_hidden_layers": 4, "torch_dtype": "bfloat16"}
        Path(model, "config.json").write_text(json.dumps(config), encoding="utf-8")
        replay = diagtools.replay_launch(
            example_of(name),
            model_dir=model,
            given=case.given,
            on=case.on,
            git=clone or (),
            find_fix=True,
            find_cause=True,
        )
    small = f"The model is a {code(case.config['architectures'][0])} of four layers, and not the published one."
    # Upstream's code is never committed, and the link to the pull request leads to its diff.
    fix, cause = (one and dataclasses.replace(one, diff="") for one in (replay.fixed_by, replay.caused_by))
    assumed = (f"It was run on {date.today()}, with no GPU.", small, *replay.assumed)
    runs = tuple(map(_without_our_requests, replay.runs))
    document = dataclasses.replace(replay, runs=runs, assumed=assumed, fixed_by=fix, caused_by=cause).to_dict()
    path = Path(recorded.__file__).with_name(recorded.file_name("replay", name))
    path.write_text(json.dumps(document, separators=(",", ":")) + "\n", encoding="utf-8")
    print(replay, flush=True)


def _without_our_requests(run: Run) -> Run:
    """No page shows them for a run of a search, and they are most of the file."""
    telling = tuple(request for request in run.requests if request.has_failed or not request.is_ours)
    return run if run.purpose == "launch" else dataclasses.replace(run, requests=telling)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("failures", nargs="*", metavar="ID", help="by default all")
    for engine in ("vllm", "sglang"):
        parser.add_argument(f"--{engine}", type=Path, metavar="CLONE", help="in place of GitHub")
    arguments = parser.parse_args()
    for failure in arguments.failures or CASES:
        record(failure, getattr(arguments, CASES[failure].engine))
