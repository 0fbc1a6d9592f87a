"""Replays on released engines. `make test` fetches three releases, and CI more."""

import json

import pytest
from replays import MESSAGE
from support import NEWEST, SHARED, dump, model_folder, needs_shared, only_in_ci

import diagtools
from diagtools.upstream.hub_model import header_only

pytestmark = only_in_ci

FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
CRASH = f"""Traceback (most recent call last):
  File "/env/site-packages/vllm/model_executor/layers/quantization/fp8.py", line 563, in create_weights
    raise ValueError(
ValueError: {MESSAGE}
"""
SMALL = {"num_hidden_layers": 1, "hidden_size": 256, "intermediate_size": 512, "vocab_size": 1024}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 128}
WEIGHTS = {
    **dict.fromkeys(("model.embed_tokens", "lm_head"), (1024, 256)),
    "model.norm": (256,),
    **{f"model.layers.0.{name}_layernorm": (256,) for name in ("input", "post_attention")},
    **{f"model.layers.0.self_attn.{name}_proj": (256, 256) for name in "qkvo"},
    **{f"model.layers.0.self_attn.{name}_norm": (128,) for name in "qk"},
    **{f"model.layers.0.mlp.{name}_proj": (512, 256) for name in ("gate", "up")},
    "model.layers.0.mlp.down_proj": (256, 512),
}


def checkpoint(parent, weights):
    folder = model_folder(parent, "Qwen3ForCausalLM", "qwen3", **SMALL, **HEADS)
    header = {f"{name}.weight": {"dtype": "BF16", "shape": shape} for name, shape in weights.items()}
    (folder / "model.safetensors").write_bytes(header_only(json.dumps(header).encode()))
    return folder


def fp8_report(parent, release="0.26.0"):
    sizes = {"num_hidden_layers": 2, "moe_intermediate_size": 1536, "head_dim": 128}
    folder = model_folder(parent, "Qwen3MoeForCausalLM", "qwen3_moe", **sizes, quantization_config=FP8)
    return f"vLLM Version: {release}\nvllm serve org/m -tp 8\n{CRASH}", {
        "model_dir": folder,
        "given": {"gpu": "8 x H100"},
    }


def test_the_reports_error_comes_back_from_vllm(tmp_path):
    text, options = fp8_report(tmp_path)
    replay = diagtools.replay_launch(text, **options)
    (run,) = replay.runs
    assert (replay.verdict, run.outcome, run.stage, run.error.message) == ("reproduced", "same-error", "model", MESSAGE)
    assert run.error.site == "vllm/model_executor/layers/quantization/fp8.py:563 in create_weights"


@pytest.mark.newest_release
def test_the_newest_vllm_passes_the_place_of_that_crash(tmp_path):
    text, options = fp8_report(tmp_path, NEWEST["vllm"])
    replay = diagtools.replay_launch(text, **options)
    assert (replay.verdict, replay.runs[0].outcome, replay.runs[0].stage) == ("not-reproduced", "started", "request")


def test_a_checkpoint_goes_through_the_real_loader_and_what_names_code_is_ignored(tmp_path):
    weights = {name: shape for name, shape in WEIGHTS.items() if name != "model.norm"}
    launch = "PYTHONPATH=/x vllm serve org/m --worker-cls planted.Worker"
    (run,) = diagtools.replay_launch(
        launch, release="vllm==0.26.0", model_dir=checkpoint(tmp_path, weights), given={"gpu": "H100"}
    ).runs
    assert (run.outcome, run.stage) == ("other-error", "weights") and "model.norm.weight" in run.error.message
    assert set(run.ignored) == {"PYTHONPATH", "--worker-cls"}


@pytest.mark.parametrize(
    "release",
    [
        "0.5.10",
        "0.5.1",
        pytest.param(NEWEST["sglang"], marks=pytest.mark.newest_release),
    ],
)
def test_sglang_goes_through_every_stage(tmp_path, release):
    # With so small a model, the list of a whole card's free slots would take GBs.
    launch = "python -m sglang.launch_server --model-path org/m --tp 2 --max-total-tokens 65536"
    folder = checkpoint(tmp_path, WEIGHTS)
    (run,) = diagtools.replay_launch(
        launch, release=f"sglang=={release}", model_dir=folder, given={"gpu": "2 x H100"}
    ).runs
    assert (run.outcome, run.stage, run.skipped, run.chosen["attention"]) == ("started", "request", {}, "fa3")
    assert len(run.kv_cache_gib) == 2


def test_the_oldest_vllm_goes_through_every_stage_for_a_python_call(tmp_path):
    text = dump("0.10.0", gpu="NVIDIA H100 80GB HBM3") + 'llm = LLM("org/m", tensor_parallel_size=2)'
    (run,) = diagtools.replay_launch(text, model_dir=checkpoint(tmp_path, WEIGHTS)).runs
    assert (run.release, run.outcome, run.stage, run.skipped) == ("0.10.0", "started", "request", {})


def test_the_fix_is_a_release_that_started_just_after_one_that_failed(tmp_path):
    text, options = fp8_report(tmp_path)
    replay = diagtools.replay_launch(text, **options, find_fix=True)
    outcomes = {run.release: run.outcome for run in replay.runs if run.purpose != "workaround"}
    assert (replay.verdict, replay.fixed_in) == ("reproduced-and-fixed", {"vllm": "0.29.0"})
    assert (outcomes["0.28.0"], outcomes["0.29.0"]) == ("same-error", "started")
    assert replay.workarounds == ("without --tensor-parallel-size",)


def test_no_release_is_the_fix_for_a_misspelt_flag(tmp_path):
    options = {"model_dir": checkpoint(tmp_path, WEIGHTS), "given": {"gpu": "H100"}, "find_fix": True}
    replay = diagtools.replay_launch("vllm serve org/m --enforce-eagre", release="vllm==0.26.0", **options)
    assert [(run.outcome, run.stage) for run in replay.runs[:2]] == [("other-error", "arguments")] * 2
    assert (replay.fixed_in, replay.workarounds) == ({}, ("without --enforce-eagre",))


@needs_shared
@pytest.mark.parametrize(("release", "weights", "fits"), [("0.5.9", 64.5, False), ("0.5.10", 17.5, True)])
def test_a_pipeline_rank_that_builds_every_layer_shows_in_its_weights(release, weights, fits):
    launch, folder = "python -m sglang.launch_server --model-path org/m --pp-size 4", SHARED / "models/qwen3.5-moe"
    replay = diagtools.replay_launch(launch, release=f"sglang=={release}", model_dir=folder, given={"gpu": "4 x L20"})
    assert (round(replay.runs[0].weights_gib[0], 1), replay.weights_fit) == (weights, fits)


def test_a_regression_is_replayed_on_its_good_release_too(tmp_path):
    text = f"{dump('0.26.0', gpu='NVIDIA H100 80GB HBM3')}\nIt is slow on vLLM 0.26.0. vLLM 0.10.0 works fine.\n"
    replay = diagtools.replay_launch(f"{text}vllm serve org/m", model_dir=checkpoint(tmp_path, WEIGHTS))
    runs = [(run.release, run.purpose, run.outcome) for run in replay.runs]
    assert runs == [("0.26.0", "launch", "started"), ("0.10.0", "good", "started")]
    assert "What differs on 0.10.0" in " ".join(str(replay).split())


def test_a_launch_that_was_read_in_part_is_not_said_to_start(tmp_path):
    folder = model_folder(tmp_path, "Qwen3ForCausalLM", "qwen3", **SMALL, **HEADS)
    text = "vLLM Version: 0.26.0\nvllm serve org/m --host $(hostname -I | cut -f1) --max-model-len 64"
    whole, partial = (
        diagtools.replay_launch(text + more, model_dir=folder, given={"gpu": "H100"}) for more in ("", " $EXTRA")
    )
    assert "--max-model-len" in whole.command and str(whole).startswith("Starts in simulation")
    assert partial.unread == ("`$EXTRA`",) and str(partial).startswith("Only part of the launch was replayed")
