"""The panels without a browser: their outputs are caught where they would be published."""

import importlib

import nbformat
import pytest
from lab import wait_until
from machines import bridged
from support import ROOT, cell_outputs, example, figures_in, is_drawn

import diagtools
from scripts.refresh_notebooks import refreshed

NOTEBOOKS = ROOT / "notebooks"
SHIPPED = sorted(path for path in NOTEBOOKS.glob("**/*.ipynb") if ".ipynb_checkpoints" not in path.parts)


@pytest.fixture
def opened(monkeypatch, tmp_path):
    """A function that opens a panel by name. It returns the panel, and a function that gives the text shown."""
    outputs = {}

    def publish(bundle, metadata=None, *, transient=None, update=False):
        outputs[(transient or {}).get("display_id")] = bundle

    for module in ("stage", "controls"):
        monkeypatch.setattr(f"diagtools.widgets.{module}.publish_display_data", publish)
    monkeypatch.chdir(tmp_path)

    def open_panel(name):
        panel = importlib.import_module(f"diagtools.widgets.{name}_panel").Panel()
        panel.open()
        return panel, lambda: "\n".join(bundle["text/plain"] for bundle in outputs.values())

    return open_panel


def finish(panel, button):
    """Click a button, wait for its job to end, and return the status line."""
    button.click()
    wait_until(lambda: not button.disabled)
    return panel._status.widget.value


def upload(box, content):
    """Give a report box a file with these bytes, as a browser would."""
    file = {"name": "log.txt", "type": "", "size": len(content), "content": memoryview(content), "last_modified": 0}
    box.upload.set_state({"value": [file]})


def test_an_upload_is_diagnosed_and_a_picture_is_refused(opened):
    panel, shown = opened("triage")
    upload(panel.report, example("trtllm-page-size").encode("utf-16"))
    assert "Known failure: `trtllm-page-size`" in shown() and "an example" not in shown()
    upload(panel.report, b"\x89PNG\r\n\x1a\n")
    assert "is an image" in panel._status.widget.value


def test_a_fact_that_cannot_be_used_leaves_no_stale_verdict(opened):
    panel, shown = opened("triage")
    panel.facts["tp"].value = "<b>two"
    assert "&lt;b&gt;two" in panel._status.widget.value and "Known failure" not in shown()
    assert "there is no diagnosis" in finish(panel, panel.reply)


def test_facts_set_for_one_report_do_not_carry_over_to_the_next(opened):
    panel, _ = opened("triage")
    for failure in ("trtllm-page-size", "op-schema-enum-default"):
        panel.facts["tp"].value = "4"
        panel.report.text.value = example(failure)
        panel.diagnose.click()
    assert panel.facts["tp"].value == ""


def test_a_second_reply_does_not_overwrite_the_first(opened, tmp_path):
    panel, _ = opened("triage")
    panel.reply.click()
    panel.reply.click()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["reply-2.md", "reply.md"]


def test_the_flow_chart_follows_the_controls(opened):
    panel, shown = opened("decisions")
    assert "All-reduce: `crash`" in shown()
    panel.controls["vllm"].value = "0.27.0"
    assert "All-reduce: `trtllm`" in shown() and "`vllm=0.27.0`" in shown()
    panel.controls["multicast"].value = "present"
    assert "All-reduce: `mnnvl`" in shown()


def test_known_failures_against_an_installed_build_that_is_not_there(opened):
    panel, shown = opened("failures")
    assert "recorded" in shown()
    panel.place.value = "Against the installed build"
    assert "Done" in finish(panel, panel.run) and "vllm is not installed" in shown()


def test_this_machine(opened, plug_in):
    plug_in(bridged())
    panel, shown = opened("machine")
    assert "Bridged NVLink islands" in shown()
    panel.command.value = "rm -rf x"
    assert "does not start vLLM" in finish(panel, panel.check)
    panel.report.text.value = example("trtllm-page-size")
    panel.compare.click()
    assert "| `GPUs` | `4 x NVIDIA H100 NVL` |" in shown()


@pytest.mark.parametrize(
    "path", [path for path in SHIPPED if path.stem != "example-triage"], ids=lambda path: path.stem
)
def test_a_committed_notebook_is_executed_and_runs_again(path):
    committed = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in committed.cells if cell.cell_type == "code")
    assert cell_outputs(path, "image/png") and "widget-view" not in path.read_text()
    again = nbformat.writes(refreshed(path))
    assert ("reproduced-and-fixed" in again) == (path.parent.name == "walk-throughs")
    for text in (path.read_text(), again):
        assert {is_drawn(png) for png in figures_in(text)} == {True}


def test_lab_copies_the_notebooks_and_keeps_the_users_own(cli, tmp_path):
    (tmp_path / "1-triage.ipynb").write_text("mine")
    assert cli("lab", "--copy-only", "--folder", tmp_path)[0] == 0
    assert (
        len(list(tmp_path.glob("**/*.ipynb"))) == len(SHIPPED) and (tmp_path / "1-triage.ipynb").read_text() == "mine"
    )


def test_a_name_that_is_not_known_is_refused():
    with pytest.raises(diagtools.InputError, match="the panels are"):
        diagtools.panel("other")
