"""Where the files of a launch's models come from."""

from pathlib import Path

import pytest

import diagtools
from diagtools.tasks.replay.model import launch_models
from diagtools.tasks.replay.replayed_launch import launch_of

COMMIT = "0123456789" * 4
WITH_A_DRAFT = """org/m --speculative-config '{"model": "org/draft", "revision": "v2"}'"""
DRAFT = "speculative_config.model"


@pytest.fixture
def asked(monkeypatch):
    calls = []

    def hub_model(repository, revision, *, progress):
        calls.append((repository, revision))
        return Path("hub", repository)

    monkeypatch.setattr(launch_models, "hub_model", hub_model)
    return calls


def models_of(arguments, model_dir=None, draft_dir=None):
    launch, notes = launch_of(diagtools.diagnose(f"vllm serve {arguments}", redact=False).report), []
    return *launch_models.models_of(launch, model_dir, draft_dir, notes, False), " ".join(notes)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("org/m --revision refs/pr/3", [("org/m", "refs/pr/3")]),
        (f"/cache/models--org--m/snapshots/{COMMIT}/", [("org/m", COMMIT)]),
        (WITH_A_DRAFT, [("org/m", None), ("org/draft", "v2")]),
        (WITH_A_DRAFT.replace("org/m", "/data/Qwen3-8B"), [("Qwen/Qwen3-8B", None), ("org/draft", "v2")]),
        ("/data/Qwen3-8B-acme", []),
    ],
)
def test_the_hub_is_asked_for_the_launchs_revision(asked, arguments, expected):
    models_of(arguments)
    assert asked == expected


def test_what_is_no_revision_is_named(asked):
    *_, notes = models_of("org/m --revision a..b")
    assert asked == [("org/m", None)] and "`a..b` is no revision" in notes


def test_a_drafts_folder_is_used(asked):
    launch, models, _, notes = models_of(WITH_A_DRAFT, draft_dir=Path("d"))
    assert models[DRAFT] == ("org/draft", Path("d")) and DRAFT in launch.options
    assert asked == [("org/m", None)] and not notes


def test_with_a_models_folder_the_hub_is_not_asked_for_the_draft(asked):
    launch, models, lacks_model, notes = models_of(WITH_A_DRAFT, model_dir=Path("m"))
    assert (models, lacks_model, asked) == ({"model": ("org/m", Path("m"))}, None, [])
    assert "`--draft-dir`" in notes and not launch.options and launch.ignored


def test_a_model_may_be_its_own_draft(asked):
    _, models, _, _ = models_of(WITH_A_DRAFT.replace("org/draft", "org/m"), model_dir=Path("m"))
    assert models[DRAFT] == models["model"]


@pytest.mark.parametrize("model", ["org/m-GGUF:Q4_K_M", "/models/m.gguf"])
def test_a_gguf_model_is_said_to_be_one(asked, model):
    _, _, lacks_model, _ = models_of(model)
    assert "it is a GGUF file" in lacks_model and not asked
