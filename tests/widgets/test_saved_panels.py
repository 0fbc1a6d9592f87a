"""Panels that come back from a notebook on disk."""

import json

import pytest
import replays
from panels import (
    investigate,
    runs_give,
    shown,
    through_a_notebook,
)
from support import STORED, dump

import diagtools
from diagtools.widgets import decisions_panel, failures_panel, triage_panel
from diagtools.widgets.saved_copy import saved_in_notebook


@pytest.fixture
def saved_earlier(monkeypatch, tmp_path):
    """A function from a cell of panel-1/panels.ipynb to its panel. Commit 4b79665 ran and saved each."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JPY_SESSION_NAME", str(STORED / "panel-1/panels.ipynb"))

    def take_up(module, cell):
        panel = module.Panel()
        panel.start(saved_in_notebook(panel.name, cell))
        return shown(panel)

    return take_up


def test_a_saved_replay_is_of_the_engine(saved_earlier):
    text = saved_earlier(triage_panel, "replayed")
    assert "Reproduced on vLLM `0.26.0`" in text and "Upgrade to vLLM `0.27.0`" in text and "on FlashInfer" not in text


def test_a_saved_reproduction_keeps_its_packages_in_place(saved_earlier):
    assert "vLLM 0.26.0 with FlashInfer 0.6.14 gave" in saved_earlier(triage_panel, "reproduced")


def test_a_saved_caption_does_not_claim_a_gpu_that_was_not_there(saved_earlier):
    text = saved_earlier(failures_panel, "no-gpu")
    assert ": 1 not run." in text and "run on the GPU" not in text


def test_a_saved_answer_is_not_taken_for_the_menus_model(saved_earlier):
    text = saved_earlier(decisions_panel, "asked")
    assert "on vLLM `0.26.0`" in text and "did not note if it was for the menu's model" in text


def test_the_screen_and_the_reply_are_the_same_in_the_next_kernel(opened, monkeypatch, tmp_path):
    panel = opened("triage")
    runs_give(monkeypatch, diagtools.load(json.loads((STORED / "replay-1.json").read_text())))
    launch = "NCCL_DEBUG=INFO vllm serve org/m --swap-space 2 -tp 2 --enforce-eager --dtype half"
    panel.intake.box.text.value = f"{dump('0.26.0', '0.6.14')}{launch}\n{replays.TRACEBACK.replace('192', 'odd')}"
    investigate(panel, "reported")
    before = shown(panel)
    panel.link.outputs = through_a_notebook(panel.link.outputs, tmp_path / "saved.ipynb")
    assert shown(opened("triage", after=panel)) == before and "Upgrade to vLLM `0.27.0`" in before
