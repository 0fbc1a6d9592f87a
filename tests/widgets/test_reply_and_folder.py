"""The reply that can be edited, each report's folder, and the ways back to it."""

import dataclasses
import json
import shutil
import stat
from pathlib import Path

import pytest
import replays
from panels import conclusion, copied, finish, investigate, runs_give, shown
from support import STORED, dump, example, leaks_in, leaky_report

import diagtools
from diagtools.analysis.matching.catalogue import bundled_failures
from diagtools.output.export.static_page import render_document
from diagtools.widgets.triage_state import example_triage

REPORT = f"{dump('0.26.0', gpu='NVIDIA H100')}vllm serve org/m -tp 2\n{replays.TRACEBACK.replace(replays.MESSAGE, 'no such scale')}\n"
TOKEN = "hf_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3h"
FIXED = "Fixed in vLLM `0.29.0`."


@pytest.fixture
def panel(opened):
    return opened("triage")


def issue(number, body=REPORT):
    url = f"https://github.com/vllm-project/vllm/issues/{number}"
    return {"number": number, "title": f"[Bug]: the scale of {number}", "body": body, "html_url": url}


@pytest.fixture
def worked_on(panel, monkeypatch):
    runs_give(monkeypatch, replays.fixed())
    panel.intake.box.text.value = json.dumps(issue(1002))
    panel.intake.facts.boxes["flashinfer"].value = "0.6.11"
    investigate(panel)
    return panel


def test_what_is_copied_is_what_is_shown_and_is_redacted_once_more(worked_on):
    reply = worked_on.reply
    assert copied(worked_on) == reply.text.value
    reply.text.value = f"Thanks! I ran it with HF_TOKEN={TOKEN}.\n\n{reply.text.value}"
    text = copied(worked_on)
    assert text == reply.text.value and text.startswith("Thanks!") and "had to be redacted" in reply.step.status.text
    assert TOKEN not in text + reply.preview.value + json.dumps(worked_on.link.outputs)
    assert sorted(path.name for path in Path("triaged/vllm-1002").glob("*.md")) == [
        "vllm-1002-reply-2.md",
        "vllm-1002-reply.md",
    ]
    assert copied(worked_on) == text and len(list(Path("triaged").rglob("*.md"))) == 2


def test_the_second_redaction_leaves_our_own_words_and_no_reply_names_our_flags():
    for failure in bundled_failures():
        triage = example_triage(failure.id)
        text = render_document(".md", triage.diagnosis, ())
        assert triage.redactor.text(text) == text and "--set" not in text, failure.id


def test_an_edit_outlasts_a_new_result_and_a_new_kernel_and_is_never_thrown_away(opened, panel, monkeypatch):
    runs_give(monkeypatch, replays.fixed())
    panel.intake.box.text.value = REPORT
    panel.reply.text.value = "My own words."
    investigate(panel)
    later = opened("triage", after=panel)
    for one in (panel, later):
        assert one.reply.text.value == "My own words." and "More has been found" in one.reply.step.status.text
    later.reply.start_again.click()
    assert "0.29.0" in later.reply.text.value
    assert [path.read_text() for path in Path("triaged").rglob("*.md")] == ["My own words."]


def test_a_candidate_goes_above_the_details(panel, monkeypatch):
    leads = diagtools.load(json.loads((STORED / "leads-1-fixes.json").read_text()))
    weak = dataclasses.replace(leads.fixes[0], strength="weak")
    runs_give(monkeypatch, leads=dataclasses.replace(leads, fixes=(weak,)))
    panel.intake.box.text.value = REPORT
    investigate(panel)
    assert weak.url not in panel.reply.text.value
    panel.reply.candidate.label = next(
        label for label, _ in panel.reply.candidate.options if f"#{weak.number}:" in label
    )
    assert weak.url in copied(panel).partition("<details>")[0]


def test_the_preview_loads_and_runs_nothing(worked_on):
    worked_on.reply.text.value = (
        "<script>a()</script>\n\n<b onclick=a()>x</b> ![](http://127.0.0.1:1/i) [x](javascript:a())"
    )
    html = worked_on.reply.preview.value
    assert (
        not [part for part in ("<script", "<b onclick", "<img", 'href="javascript') if part in html] and "a()" in html
    )


def test_an_issue_goes_on_in_its_folder_from_the_list_and_from_a_new_paste(opened, worked_on):
    worked_on.intake.box.text.value = json.dumps(issue(1004))
    other_notebook = opened("triage")
    labels = [label for label, _ in other_notebook.intake.recent.options[1:]]
    assert labels == ["vllm-1004: No conclusion.", "vllm-1002: Fixed in vLLM 0.29.0."]
    other_notebook.intake.recent.value = "vllm-1002"
    worked_on.intake.box.text.value = json.dumps(issue(1002, f"Hello.\n{REPORT}"))
    for one in (other_notebook, worked_on):
        assert conclusion(one) == FIXED and one.intake.facts.typed == {"flashinfer": "0.6.11"}
    other_notebook.intake.facts.boxes["flashinfer"].value = ""
    assert "0.6.11" not in json.dumps(other_notebook.triage.diagnosis.to_dict())


def test_the_reports_text_can_be_read_with_its_line_numbers_and_is_not_saved(panel):
    panel.tabs.selected_index = 3
    panel.intake.box.text.value = f"Tanager saw this.\nTwice.\n{REPORT}"
    assert "   2 Twice." in panel._views["text"].widget.value and "Tanager" not in json.dumps(panel.link.outputs)


def test_two_kernels_on_one_report_lose_no_result(opened, worked_on):
    other = opened("triage", after=worked_on)
    investigate(other)
    investigate(worked_on)
    assert len(opened("triage", after=worked_on).triage.records) == 3


def test_only_the_private_part_has_the_text_and_it_can_be_left_out(opened, panel, monkeypatch):
    def leaking():
        return {path.parent.name for path in Path("triaged").rglob("*.*") if leaks_in(path.read_text())}

    runs_give(monkeypatch, replays.fixed())
    panel.intake.box.text.value = leaky_report()
    investigate(panel, "reported")
    copied(panel)
    (private,) = Path("triaged").glob("*/unredacted")
    assert leaking() == {"unredacted"} and stat.S_IMODE(private.stat().st_mode) == 0o700
    panel.keeps_text.value = False
    later = opened("triage", after=panel)
    assert not leaking() and not later.keeps_text.value and later.triage.replay == replays.fixed()


@pytest.mark.parametrize("harm", ["about.json", "unredacted/report.json", "results", "deleted text", "a file"])
def test_the_notebook_still_has_the_results_of_a_damaged_folder(opened, worked_on, harm):
    folder = Path("triaged/vllm-1002")
    if harm == "a file":
        shutil.rmtree("triaged")
        Path("triaged").write_text("mine")
    elif harm == "deleted text":
        shutil.rmtree(folder / "unredacted")
    else:
        (next((folder / harm).iterdir()) if harm == "results" else folder / harm).write_text("{cut")
    later = opened("triage", after=worked_on)
    assert conclusion(later) == FIXED
    assert (f"{folder}/{harm}" in later.intake.step.status.text) == (harm in ("unredacted/report.json", "results"))
    assert ("Only this notebook keeps" in later._not_kept.text) == (harm == "a file")


def test_a_format_1_folder_opens_whole(opened):
    shutil.copytree(STORED / "report-folder-1", "triaged")
    panel = opened("triage")
    panel.intake.recent.value = "vllm-1002"
    assert conclusion(panel) == FIXED and panel.reply.text.value == "My own words."
    assert panel.intake.facts.typed == {"flashinfer": "0.6.11"} and "no such scale" in panel.intake.box.text.value


def test_a_row_of_the_queue_opens_its_report(panel, offline):
    Path("issues.json").write_text(json.dumps([issue(1002), issue(1004, example("trtllm-page-size"))]))
    panel.queue.path.value = "issues.json"
    assert finish(panel.queue.step, panel.queue.list) == "Click a row to open it."
    assert panel.queue.group.options == ("Can be closed (1)", "Needs a look (1)")
    for group, name, text in ((0, "vllm-1004", "trtllm-page-size"), (1, "vllm-1002", "no such scale")):
        panel.queue.group.index = group
        panel.queue.rows.index = 0
        assert panel.triage.folder.name == name and text in shown(panel)
    panel.queue.path.value = "absent"
    assert "cannot read absent" in finish(panel.queue.step, panel.queue.list)


def test_the_recent_reports_are_listed_again_only_when_they_may_have_changed(opened, monkeypatch, tmp_path):
    def labels():
        return [label for label, _ in panel.intake.recent.options[1:]]

    panel, listings = opened("triage"), []
    newest_first = panel.folders._newest_first
    monkeypatch.setattr(panel.folders, "_newest_first", lambda: listings.append(1) or newest_first())
    panel.intake.box.text.value = example("trtllm-page-size")
    assert len(labels()) == 1 and "trtllm-page-size: Fixed in vLLM" in labels()[0]
    listings.clear()
    panel.model_dir.value = "models/qwen"
    assert not listings
    opened("triage").intake.box.text.value = example("op-schema-enum-default")  # as in another kernel
    panel.model_dir.value = ""
    assert len(labels()) == 2 and "op-schema-enum-default" in labels()[0]
