"""What users stored, and programs they wrote, keep working. The files in stored/ are never regenerated."""

import json
import lzma
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from histories import DESCRIPTION, FIX, MENDED, POOL, REPORT, busy_project
from support import ROOT, released

import diagtools
from diagtools.engines.vllm import VLLM
from diagtools.output.export.execute import execute
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.upstream.tracker.index_file import index_path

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
    names |= {"run_again"}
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
    names |= {"Replay", "replay_launch", "show_reproductions", "Investigation", "investigate"}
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


def test_a_format_1_replay_opens_whole():
    """It is what `replay --find-fix --json` printed at commit 4b79665, for the report of the unknown error."""
    stored = json.loads((STORED / "replay-1.json").read_text())
    replay = diagtools.load(stored)
    assert contains(replay.to_dict(), stored)
    assert (replay.verdict, replay.fixed_in) == ("reproduced-and-fixed", {"vllm": "0.27.0"})
    assert replay.workarounds == ("without --enable-prefix-caching", "without --max-num-batched-tokens")


def test_a_format_1_index_is_searched_and_updated(offline, tmp_path, cli):
    """It is what `index` wrote at commit 4b79665, for the history that is made again below and for issue 1400."""
    index_path(VLLM).parent.mkdir(parents=True)
    index_path(VLLM).write_bytes(lzma.decompress((STORED / "index-1.sqlite.xz").read_bytes()))

    def found():
        leads = diagtools.find_leads(diagtools.diagnose(REPORT.replace("[Bug]: Mamba", "The mamba")))
        return leads.strong_fix.number, leads.strong_fix.release, [issue.number for issue in leads.similar]

    assert found() == (400, "0.3.0", [1400])
    project = busy_project(tmp_path / "clone.git")
    project.merge(400, FIX, 22, {POOL: MENDED}, DESCRIPTION)
    project.name("tags/v0.3.0")
    project.merge(401, "Tidy the docs", 23)
    assert "303 commits, 302 merged and 0 open pull requests, 301 issues" in project.index(cli)[1]
    assert found() == (400, "0.3.0", [1400])


@pytest.mark.parametrize("name", ["timing-1", "reproduction-1-gpu", "leads-1-fixes"])
def test_a_later_format_1_result_opens_whole(name):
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


def test_a_stored_notebook_is_read_and_runs_again(cli):
    """It is what `triage --reproduce -o` wrote at commit 1454183, without its outputs."""
    path = STORED / "triage-1.ipynb"
    assert json.loads(cli("triage", path, "--json")[1])["findings"][0]["id"] == "all2all-prepare-workspace"
    released("vllm", "0.11.0")
    results = execute(nbformat.read(path, as_version=4))
    assert [result.verdict for result in results] == ["reproduced-and-fixed"] * 2


def test_a_stored_plug_in_finds_and_reproduces_its_failure(monkeypatch):
    """It is what `failures --new` wrote at commit 1454183."""
    monkeypatch.setenv("DIAGTOOLS_FAILURES", str(STORED / "plug-in-1"))
    assert diagtools.diagnose((STORED / "plug-in-1/old_sample/example.txt").read_text()).failure_ids == ["old-sample"]
    released("vllm", "0.27.0")
    assert diagtools.run_reproducers("old-sample")[0].verdict == "reproduced"  # two settings on one release


def test_a_bare_checkout_opens_a_recording():
    """A GPU host with no network has torch and `packaging`, and none of our other dependencies."""
    script = f"""
import json, sys, packaging.version
sys.path[:] = [{str(ROOT)!r}, *(folder for folder in sys.path if "-packages" not in folder)]
import diagtools
print(diagtools.load(json.load(open({str(STORED / "reproduction-1-gpu.json")!r}))).verdict)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert printed.stdout.startswith("reproduced"), printed.stderr
