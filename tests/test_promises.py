"""What users stored, and programs they wrote, keep working. The files in stored/ are never regenerated."""

import json
from pathlib import Path

import pytest

import diagtools
from diagtools.tasks.reproduce.reproduction import Reproduction

STORED = Path(__file__).with_name("stored")


def contains(new, old):
    """Whether `new` has everything in `old`: keys may be added, and none may be lost or changed."""
    if isinstance(old, dict):
        return all(key in new and contains(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


def test_the_public_api():
    names = {"Diagnosis", "InputError", "Reproduction", "__version__", "diagnose", "load", "run_reproducers"}
    names |= {
        "Check",
        "Cluster",
        "Comparison",
        "Snapshot",
        "check_launch",
        "compare",
        "snapshot_cluster",
        "take_snapshot",
    }
    names |= {"Timing", "run_timings", "explain", "panel", "Leads", "find_leads", "Backlog", "triage_backlog"}
    assert set(diagtools.__all__) == names
    assert all(getattr(diagtools, name) for name in names)


def test_a_format_1_diagnosis_opens_whole():
    stored = json.loads((STORED / "diagnosis-1.json").read_text())
    opened = diagtools.load(stored).to_dict()
    assert opened.keys() >= stored.keys()
    for key in ("facts", "status", "system", "topology", "settings", "root_error", "crash_site"):
        assert contains(opened[key], stored[key]), key
    assert opened["findings"][0].keys() >= stored["findings"][0].keys()


def test_a_format_1_reproduction_opens_whole():
    stored = json.loads((STORED / "reproduction-1.json").read_text())
    assert contains(Reproduction.from_dict(stored).to_dict(), stored)


@pytest.mark.parametrize("name", ["timing-1", "reproduction-1-gpu"])
def test_a_format_1_result_from_a_gpu_opens_whole(name):
    stored = json.loads((STORED / f"{name}.json").read_text())
    stored.pop("method", None)  # our own words, which may improve
    assert contains(diagtools.load(stored).to_dict(), stored)


@pytest.mark.parametrize("kind", ["snapshot", "cluster", "check", "comparison"])
def test_a_format_1_result_of_the_live_machine_opens_whole(kind):
    stored = json.loads((STORED / f"{kind}-1.json").read_text())
    result = diagtools.load(stored)
    # What a check concludes may improve; what it saw may not change.
    conclusions = ("status", "findings", "possible", "problems", "notes") if kind == "check" else ()
    assert result.to_dict().keys() >= stored.keys()
    assert contains(result.to_dict(), {key: value for key, value in stored.items() if key not in conclusions})
    assert "H100" in str(result)


@pytest.mark.parametrize("part", ["verdict", "machine", "topology", "error", "findings", "decisions", "timings"])
def test_the_parts_that_stored_notebooks_show_are_still_there(part, monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.publish_display_data", lambda bundle, metadata: shown.append(bundle))
    diagtools.load(json.loads((STORED / "diagnosis-1.json").read_text())["facts"]).show(part)
    assert shown[0]["text/html"]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"kind": "facts", "format": 2}, "upgrade"),
        ({"kind": "facts", "format": 1, "errors": [{"type": 3}]}, "damaged"),
        ({"kind": "other"}, "not a diagtools document"),
    ],
)
def test_facts_that_cannot_be_read_are_refused_clearly(document, cause):
    with pytest.raises(diagtools.InputError, match=cause):
        diagtools.load(document)
