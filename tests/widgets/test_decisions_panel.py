import json

import pytest
import replays
from panels import (
    finish,
    runs_give,
    shown,
)
from support import model_folder, only_in_ci

import diagtools
from diagtools.facts.storage import load_report
from diagtools.output.views.render.blocks import Paragraph
from diagtools.tasks.replay.simulated_gpus import simulated_machine


@pytest.fixture
def panel(opened):
    return opened("decisions")


def choose(panel, **values):
    for key, value in values.items():
        panel.controls[key].value = value


def test_the_charts_follow_the_controls(panel):
    assert panel.tabs.titles[0] == "All-reduce: crash" and "At risk of `mnnvl-null-multicast`" in shown(panel)
    choose(panel, vllm="0.27.0")
    assert "All-reduce: trtllm" in shown(panel) and "vLLM `0.27.0`" in shown(panel)
    choose(panel, multicast="present")
    assert "All-reduce: mnnvl" in shown(panel)


def test_multicast_follows_the_gpu(panel):
    choose(panel, gpu="B200", tp="8")
    assert "All-reduce: mnnvl" in shown(panel) and "At risk" not in shown(panel)
    choose(panel, gpu="H200 NVL", tp="2")
    assert "All-reduce: crash" in shown(panel)


def test_a_page_that_the_kernel_refuses_is_said_to_fail(panel):
    choose(panel, gpu="B200", vllm="0.11.0", model="Qwen/Qwen3-Next-80B-A3B-Instruct")
    assert panel.tabs.titles[1] == "Attention: FLASHINFER, which fails"


def test_the_releases_answer_is_kept_for_its_launch_alone(opened, panel, monkeypatch):
    answer = replays.replay(replays.run("started", chosen={"attention": "TRITON_ATTN"}))
    runs_give(monkeypatch, answer)
    choose(panel, gpu="H100")
    finish(panel.asking, panel.ask)
    assert "chose `TRITON_ATTN` in the replay. That outranks our trace" in shown(panel)
    later = opened("decisions", after=panel)
    assert shown(later) == shown(panel) and later.controls["gpu"].value == "H100"
    choose(later, tp="4")
    assert "TRITON_ATTN" not in shown(later)
    choose(later, tp="2")
    assert shown(later) == shown(panel)


def test_an_answer_for_a_model_folder_is_not_the_menus_models(opened, panel, monkeypatch):
    asked = runs_give(monkeypatch, replays.replay(replays.run("started", chosen={"attention": "TRITON_ATTN"})))
    panel.model_dir.value = "tiny"
    finish(panel.asking, panel.ask)
    for one in (panel, opened("decisions", after=panel)):
        assert "This answer is for the model in the folder `tiny`" in shown(one) and "outranks" not in shown(one)
    assert [facts["given"]["model"]["value"] for facts, _, _ in asked] == ["model-in-the-folder"]


def test_a_question_that_gets_no_answer_leaves_the_earlier_one(panel, monkeypatch):
    for outcome in ("started", "not-run"):
        runs_give(monkeypatch, replays.replay(replays.run(outcome)))
        said = finish(panel.asking, panel.ask)
    assert "No error in simulation" in shown(panel) and "does not name its model" in said and "which stays" in said


@only_in_ci
def test_the_real_release_is_asked(panel, tmp_path):
    folder = model_folder(tmp_path, "Qwen3ForCausalLM", "qwen3", num_hidden_layers=1)
    diagtools.replay_launch(
        "vllm serve --no-such-flag", release="vllm==0.26.0"
    )  # so that the release is fetched by now
    choose(panel, gpu="B200", attention="TRITON_ATTN")
    panel.model_dir.value = str(folder)
    finish(panel.asking, panel.ask)
    (run,) = panel.answer.replay.runs
    assert (run.release, run.outcome, run.chosen["attention"]) == ("0.26.0", "started", "TRITON_ATTN")
    assert (panel.answer.replay.machine.gpu, panel.answer.replay.machine.multicast) == ("B200", True)


def test_a_release_with_no_answer_says_why_outside_the_fold(panel, monkeypatch):
    stopped = replays.run("simulation-stopped")
    runs_give(monkeypatch, replays.replay(stopped))
    finish(panel.asking, panel.ask)
    assert Paragraph(stopped.why) in panel.asking.result.blocks


def test_the_tab_and_the_risk_follow_an_answer_that_overrules_the_trace(panel, monkeypatch):
    runs_give(monkeypatch, replays.replay(replays.run("started", chosen={"fusion": []})))
    finish(panel.asking, panel.ask)
    assert panel.tabs.titles[0] == "All-reduce: off" and "At risk" not in shown(panel)


def test_the_answer_names_the_all_reduce_backend_and_does_not_start_above_a_crash(panel, monkeypatch):
    runs_give(monkeypatch, replays.replay(replays.null_multicast().runs[0]))
    finish(panel.asking, panel.ask)
    assert panel.tabs.titles[0] == "All-reduce: crash" and "flashinfer mnnvl" in shown(panel)
    assert panel.asking.result.blocks[0].label.startswith("Passes a null pointer")


def test_a_start_that_leaves_the_traced_crash_standing_is_not_called_a_start(panel, monkeypatch):
    runs_give(monkeypatch, replays.replay(replays.run("started")))
    finish(panel.asking, panel.ask)
    assert panel.tabs.titles[0] == "All-reduce: crash"
    assert panel.asking.result.blocks[0].label.startswith("No error in simulation")


def test_links_decide_the_multicast_and_reach_the_run(panel, monkeypatch):
    asked = runs_give(monkeypatch, replays.replay(replays.run("started")))
    for links, title, has_nvlink in (("NVSwitch", "mnnvl", True), ("NVLink bridges", "crash", False)):
        choose(panel, gpu="H100", count="4", tp="4", links=links)
        assert panel.tabs.titles[0] == f"All-reduce: {title}"
        finish(panel.asking, panel.ask)
        machine, _ = simulated_machine(load_report(asked[-1][0]), 4)
        assert (machine.count, machine.nvlink, machine.multicast) == (4, has_nvlink, has_nvlink)


def test_any_revision_gets_no_trace_and_every_answer_is_kept(opened, panel, monkeypatch):
    asked = runs_give(monkeypatch, replays.replay(replays.run("started", chosen={"attention": "TRITON_ATTN"})))
    choose(panel, revision="main", model="org/any", flags="--api-key Zq8vN3kPx7LmW2tR --block-size 32")
    assert "Only a run can say" in shown(panel) and "All-reduce" not in shown(panel)
    finish(panel.asking, panel.ask)
    facts, _, options = asked[0]
    assert options.on == ["main"] and facts["given"]["block_size"]["value"] == "32"
    choose(panel, revision="")
    assert "Zq8vN3kPx7LmW2tR" not in json.dumps(panel.link.outputs) and "TRITON_ATTN`." not in shown(panel)
    later = opened("decisions", after=panel)
    choose(later, revision="main")
    assert "**Attention:** `TRITON_ATTN`." in shown(later)


@only_in_ci
def test_the_real_sglang_is_asked_and_gives_its_reason(panel, tmp_path):
    folder = model_folder(tmp_path, "Qwen3ForCausalLM", "qwen3", num_hidden_layers=1)
    diagtools.replay_launch(
        "sglang serve --no-such-flag", release="sglang==0.5.11"
    )  # so that the release is fetched by now
    choose(panel, engine="SGLang", revision="0.5.11", gpu="H100")
    panel.model_dir.value = str(folder)
    finish(panel.asking, panel.ask)
    (run,) = panel.answer.replay.runs
    assert (run.outcome, run.chosen["attention"], len(run.weights_gib)) == ("started", "fa3", 2)
    assert "Use fa3 backend by default" in shown(panel) and "**All-reduce:**" in shown(panel)
