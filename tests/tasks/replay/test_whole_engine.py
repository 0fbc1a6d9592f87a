"""The released server on the simulated machine: it fails closed, and shows the founding failures with no code for them."""

import dataclasses
import json
import os
import shutil
from pathlib import Path

import pytest
from support import NEWEST, SHARED, example, model_folder, needs_shared, only_in_ci

import diagtools
from diagtools.tasks.replay import replayer
from diagtools.tasks.replay.sandbox import bubblewrap

pytestmark = only_in_ci

SMALL = {"num_hidden_layers": 2, "hidden_size": 512, "num_attention_heads": 4, "num_key_value_heads": 4}
EXPERTS = {**SMALL, "num_experts": 8, "num_experts_per_tok": 2, "head_dim": 128}
NVFP4 = {"quant_method": "modelopt", "quant_algo": "NVFP4", "group_size": 16, "ignore": ["lm_head", "*mlp.gate"]}


def moe(parent, **more):
    return model_folder(parent, "Qwen3MoeForCausalLM", "qwen3_moe", **EXPERTS, **more)


def on_changed_vllm(tmp_path, monkeypatch, old, new):
    """Replay a copy of 0.26.0 in which some text is replaced, wherever it stands."""
    released = replayer.release_environment

    def changed(*args, **options):
        environment = released(*args, **options)
        copy = Path(shutil.copytree(environment.path[0], tmp_path / "vllm"))
        files = [file for file in copy.rglob("*.py") if old in file.read_text()]
        assert files
        for file in files:
            file.write_text(file.read_text().replace(old, new))
        return dataclasses.replace(environment, path=(str(copy), *environment.path[1:]))

    monkeypatch.setattr(replayer, "release_environment", changed)
    return diagtools.replay_launch(
        "vllm serve org/m", release="vllm==0.26.0", model_dir=moe(tmp_path), given={"gpu": "H100"}
    )


def test_an_error_planted_in_a_custom_operator_is_the_outcome(tmp_path, monkeypatch):
    operator = "def _moe_forward_fake("
    planted = "_real = _moe_forward\n@__import__('functools').wraps(_real)\ndef _moe_forward(*args, **kwargs):\n"
    planted += "    _real(*args, **kwargs)\n    raise ValueError('planted')\n"
    replay = on_changed_vllm(tmp_path, monkeypatch, operator, planted + operator)
    assert (replay.runs[0].outcome, replay.runs[0].error.message) == ("other-error", "planted")
    assert "planted" in str(replay)


def test_a_release_that_renames_a_hooked_method_answers_and_is_not_started(tmp_path, monkeypatch):
    (run,) = on_changed_vllm(tmp_path, monkeypatch, "determine_available_memory", "measure_free_memory").runs
    assert (run.outcome, run.requests[0].status) == ("simulation-stopped", 200)
    assert "Worker.determine_available_memory" in run.why


def test_a_worker_that_waits_for_ever_is_hung_long_before_the_time_limit(tmp_path, monkeypatch):
    method = "    def compile_or_warm_up_model(self"
    waits = f"{method}):\n        __import__('threading').Event().wait()\n\n    def unused(self"
    (run,) = on_changed_vllm(tmp_path, monkeypatch, method, waits).runs
    assert (run.outcome, run.stage) == ("hung", "forward") and run.seconds < replayer.SECONDS_A_RUN / 3
    assert any("in compile_or_warm_up_model" in stack for stack in run.stacks.values())


def test_with_no_model_named_a_small_one_answers_and_the_result_says_so():
    replay = diagtools.replay_launch("vllm serve -tp 2", release="vllm==0.26.0", given={"gpu": "2 x H100"})
    (run,) = replay.runs
    assert run.outcome == "started" and json.loads(run.requests[0].body)["usage"]["completion_tokens"] == 3
    assert "made up" in " ".join(replay.assumed) and "made-up tokenizer" in " ".join(run.stand_ins)


def test_without_the_sandbox_a_release_replays_and_a_chat_template_is_refused(tmp_path, monkeypatch):
    folder = moe(tmp_path)
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    without_bubblewrap = [part for part in os.get_exec_path() if not Path(part, "bwrap").exists()]
    monkeypatch.setenv("PATH", os.pathsep.join(without_bubblewrap))
    bubblewrap.why_no_sandbox.cache_clear()
    try:
        launch = "vllm serve org/m -tp 2 --trust-remote-code"
        (run,) = diagtools.replay_launch(
            launch, release="vllm==0.26.0", model_dir=folder, given={"gpu": "2 x H100"}
        ).runs
    finally:
        bubblewrap.why_no_sandbox.cache_clear()
    assert (run.outcome, run.ignored) == ("started", ("--trust-remote-code",))
    assert any("chat template" in line and "install" in line and "bubblewrap" in line for line in run.stand_ins)


@pytest.mark.parametrize(
    ("release", "launch"),
    [
        ("vllm==0.26.0", "vllm serve org/m -tp 2 -pp 2"),
        (f"vllm=={NEWEST['vllm']}", "vllm serve org/m -tp 2 -dp 2 --enable-expert-parallel"),
        ("sglang==0.5.10", "sglang serve --model-path org/m --tp 2 --pp-size 2"),
        (f"sglang=={NEWEST['sglang']}", "sglang serve --model-path org/m --tp 4 --attn-dp-size 2"),
    ],
)
def test_ranks_that_differ_run_together_and_answer(tmp_path, release, launch):
    (run,) = diagtools.replay_launch(launch, release=release, model_dir=moe(tmp_path), given={"gpu": "4 x H100"}).runs
    assert (run.outcome, len(run.weights_gib), run.ignored) == ("started", 4, ())


def test_a_release_starts_whose_requirements_bring_in_scikit_learn():
    (run,) = diagtools.replay_launch("sglang serve", release="sglang==0.5.17").runs
    assert run.outcome == "started"


def test_the_all2all_example_fails_on_its_release_and_starts_on_the_next(tmp_path):
    text, folder = example("all2all-prepare-workspace"), moe(tmp_path, quantization_config=NVFP4)
    (broken,) = diagtools.replay_launch(text, model_dir=folder, given={"dp": 2}).runs
    (fixed,) = diagtools.replay_launch(text, model_dir=folder, given={"dp": 2}, release="vllm==0.11.1").runs
    assert (broken.release, broken.outcome, broken.error.type) == ("0.11.0", "same-error", "AttributeError")
    assert (fixed.outcome, fixed.chosen["all_to_all"]) == ("started", "flashinfer_all2allv")


@needs_shared
@pytest.mark.parametrize(("release", "page"), [("0.11.0", 544), ("0.11.1", 32)])
def test_the_page_size_report_reaches_its_kernel_with_the_page_of_each_release(release, page):
    text = (SHARED / "reports/issue-trtllm-page-size.txt").read_text()
    replay = diagtools.replay_launch(text, release=f"vllm=={release}", model_dir=SHARED / "models/qwen3-next")
    (run,) = replay.runs
    assert (replay.verdict, run.outcome) == ("incomplete", "reached-site")
    assert (run.site_call.function, run.site_call.arguments["kv_cache"]["shape"][3]) == (
        "trtllm_batch_context_with_kv_cache",
        page,
    )


def bridged(tmp_path, release):
    folder = model_folder(tmp_path, "Qwen3ForCausalLM", "qwen3", **SMALL)
    return diagtools.replay_launch(
        "vllm serve org/m -tp 4", release=release, model_dir=folder, given={"gpu": "4 x H200 NVL"}
    )


def test_with_no_multicast_one_release_keeps_a_null_pointer(tmp_path):
    replay = bridged(tmp_path, "vllm==0.26.0")
    assert [call.arguments for call in replay.runs[0].null_pointers] == [{"mc_ptr": 0}]
    assert replay.runs[0].chosen["all_reduce"].startswith("flashinfer mnnvl") and "null pointer" in str(replay)


def test_with_no_multicast_the_next_release_falls_back(tmp_path):
    (run,) = bridged(tmp_path, "vllm==0.27.0").runs
    assert (run.outcome, run.null_pointers) == ("started", ())
    assert run.chosen["all_reduce"].startswith("flashinfer trtllm") and "multicast" in run.fallbacks[0]


@needs_shared
@pytest.mark.parametrize(
    "name",
    ["online-fp8-weights", "placeholder-value", "draft-model-files", "k8s-args-refused-flag", "mm-budget-no-processor"],
)
def test_a_labelled_replay(name):
    labels = map(json.loads, (SHARED / "replays/labels.jsonl").read_text().splitlines())
    label = next(label for label in labels if label["file"] == f"{name}.txt")
    model, draft = (label.get(key) and SHARED / "models" / label[key] for key in ("model", "draft_model"))
    run = diagtools.replay_launch(
        (SHARED / "replays" / label["file"]).read_text(), model_dir=model, draft_dir=draft
    ).runs[0]
    assert run.outcome == label["expect"]["replay"]
    assert max(run.weights_gib, default=0) >= label["expect"].get("weights_gib_at_least", 0)
