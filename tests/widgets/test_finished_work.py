"""In the triage panel, nothing passes from one report to the next, and nothing finished is lost on the way."""

import dataclasses
import json
import shutil

import pytest
import replays
from panels import (
    answer_with,
    conclusion,
    edit,
    investigate,
    runs_give,
    shown,
)
from support import STORED, dump, example, reproduced

import diagtools
from diagtools.ingest.read.source import Source
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.reproduce.reproduction import Reproduction, Run

TRACEBACK = replays.TRACEBACK.replace(replays.MESSAGE, "no such scale")
REPORT = f"It crashes at strat-up.\n{dump('0.26.0', gpu='NVIDIA H100')}vllm serve org/m -tp 2\n{TRACEBACK}\n"
OTHER = example("trtllm-page-size")
FIX = "Upgrade to vLLM `0.29.0`"


@pytest.fixture
def panel(opened):
    return opened("triage")


@pytest.fixture
def worked_on(panel, monkeypatch):
    """The panel with a report, a fact that was set by hand, and a finished replay."""
    runs_give(monkeypatch, replays.fixed())
    panel.intake.box.text.value = REPORT
    panel.intake.facts.boxes["flashinfer"].value = "0.6.11"
    investigate(panel, "reported")
    assert has_the_work(panel)
    return panel


def has_the_work(panel):
    return FIX in shown(panel) and "0.6.11" in shown(panel) and panel.intake.facts.typed == {"flashinfer": "0.6.11"}


def has_none_of_it(panel):
    saved = json.dumps(panel.link.outputs[0]) + shown(panel)
    return panel.triage and not panel.intake.facts.typed and "0.29.0" not in saved and "0.6.11" not in saved


@pytest.mark.parametrize("second", [REPORT.replace("org/m", "org/n"), f"{REPORT}Me too.", REPORT[:-1], REPORT])
def test_a_pasted_report_takes_nothing_from_the_last_however_alike(worked_on, second):
    edit(worked_on.intake.box, second, "replaced")
    assert has_none_of_it(worked_on)
    worked_on.intake.back.click()
    assert has_the_work(worked_on)


def test_a_change_that_the_browser_did_not_see_is_another_report(worked_on):
    edit(worked_on.intake.box, f"{REPORT} ")
    worked_on.intake.box.text.value = f"{REPORT}Me too."
    assert has_none_of_it(worked_on)


def test_the_facts_of_a_refused_edit_do_not_reach_the_next_report(worked_on):
    worked_on.intake.facts.boxes["tp"].value = "two"
    edit(worked_on.intake.box, f"{REPORT}Thanks.")
    worked_on.intake.read.click()
    assert worked_on.triage is None
    edit(worked_on.intake.box, example("trtllm-page-size"), "replaced")
    assert has_none_of_it(worked_on)


def test_a_url_with_another_digit_is_another_report(panel, monkeypatch):
    monkeypatch.setattr(type(diagtools.widgets.report_box.reader()), "paths", lambda *_: [Source("issue", REPORT)])
    panel.intake.box.text.value = "https://github.com/vllm-project/vllm/issues/1002"
    panel.intake.facts.boxes["flashinfer"].value = "0.6.11"
    edit(panel.intake.box, "https://github.com/vllm-project/vllm/issues/1004")
    panel.intake.read.click()
    assert has_none_of_it(panel)


def test_a_log_that_grows_is_the_same_report_and_one_that_is_overwritten_is_not(panel, monkeypatch, tmp_path):
    runs_give(monkeypatch, replays.fixed())
    (tmp_path / "server.log").write_text(REPORT)
    panel.intake.box.path.value = "server.log"
    panel.intake.facts.boxes["flashinfer"].value = "0.6.11"
    investigate(panel, "reported")
    (tmp_path / "server.log").write_text(f"{REPORT}INFO 01-01 00:00:00 [launcher.py:1] Shutting down.\n")
    panel.intake.read.click()
    assert has_the_work(panel)
    (tmp_path / "server.log").write_text(REPORT.replace("org/m", "org/n"))
    panel.intake.read.click()
    assert has_none_of_it(panel)


@pytest.mark.parametrize("edited", [REPORT.replace("strat-up", "start-up"), f"Hello,\n\n{REPORT}", f"{REPORT}Thanks."])
def test_an_edit_of_the_wording_keeps_the_work(worked_on, edited):
    edit(worked_on.intake.box, edited)
    worked_on.intake.read.click()
    assert has_the_work(worked_on)


def test_a_change_that_is_undone_brings_the_work_back(worked_on):
    panel, box = worked_on, worked_on.intake.box
    panel.intake.facts.boxes["tp"].value = "4"
    assert FIX not in shown(panel)
    panel.intake.facts.boxes["tp"].value = ""
    assert has_the_work(panel)

    for text in (REPORT.replace("-tp 2", "-tp 1"), REPORT):
        edit(box, text)
        panel.intake.read.click()
        assert has_the_work(panel) == (text == REPORT)

    for slip in (example("trtllm-page-size"), "x", ""):  # a paste, a key and a cut, each over the whole text
        edit(box, slip, "replaced")
        edit(box, REPORT, "undone")
        assert has_the_work(panel), slip

    panel.intake.facts.boxes["tp"].value = "two"
    edit(box, f"{REPORT}Thanks.")
    panel.intake.read.click()
    panel.intake.facts.boxes["tp"].value = ""
    assert has_the_work(panel)


def test_a_run_under_other_facts_stays_in_the_list_with_those_facts(worked_on):
    worked_on.intake.facts.boxes["flashinfer"].value = "0.6.12"
    assert conclusion(worked_on) == "No conclusion." and FIX not in shown(worked_on)
    (earlier,) = worked_on._views["results"].blocks
    assert "with other facts. Reproduced" in earlier.title and "`flashinfer=0.6.11`" in earlier.blocks[0].text


@pytest.mark.parametrize("second", ["only the first run", "not run", "no later release"])
def test_a_second_run_that_gives_less_leaves_the_first(worked_on, monkeypatch, second):
    runs = [replays.run("not-run" if second == "not run" else "same-error")]
    if second == "no later release":
        runs += [replays.run("not-run", "0.35.0", purpose="release"), replays.run("same-error", "0.27.0")]
    runs_give(monkeypatch, replays.replay(*runs, verdict="incomplete" if second == "not run" else "reproduced"))
    investigate(worked_on)
    assert has_the_work(worked_on) and len(worked_on.triage.records) == 2


def test_a_second_replay_with_another_answer_counts_and_names_its_folder(worked_on, monkeypatch):
    runs_give(monkeypatch, replays.replay(replays.run("started"), verdict="not-reproduced"))
    worked_on.model_dir.value = "tiny"
    investigate(worked_on, "reported")
    assert FIX not in shown(worked_on) and "came from a folder that the triager chose" in shown(worked_on)


def test_a_reproduction_that_does_not_run_leaves_the_finished_one(panel, monkeypatch):
    name = "op-schema-enum-default"
    not_run = [Run(path, {}, "not-run", "no index", reason="no index") for path in ("broken", "fixed")]
    panel.intake.example.value = name
    for result in (reproduced((name,))[name], Reproduction(name, tuple(not_run))):
        answer_with(monkeypatch, lambda *_, result=result: result.to_dict())
        investigate(panel, "reproducer")
    assert panel.triage.results[0].verdict == "reproduced-and-fixed" and len(panel.triage.records) == 2


@pytest.mark.parametrize("second", ["without the text", "with the index gone", "with as much to go on"])
def test_a_search_that_has_less_to_go_on_leaves_the_lead(opened, panel, monkeypatch, tmp_path, second):
    def search(panel, leads):
        runs_give(monkeypatch, leads=leads)
        investigate(panel, "index")
        return conclusion(panel)

    lead = diagtools.load(json.loads((STORED / "leads-1-fixes.json").read_text()))
    panel.intake.box.text.value = REPORT
    assert search(panel, Leads()) == "No conclusion."
    assert search(panel, lead).startswith("Probably fixed by")
    if second == "without the text":
        shutil.rmtree(tmp_path / "triaged")
        panel = opened("triage", after=panel)
    less = dataclasses.replace(lead, fixes=(), searched=() if second == "with the index gone" else lead.searched)
    assert search(panel, less).startswith("Probably fixed by") == (second != "with as much to go on")


@pytest.mark.parametrize("joined", [REPORT + OTHER, OTHER + REPORT])
def test_a_second_report_that_is_pasted_beside_the_first_is_taken_alone_and_can_be_joined(worked_on, joined):
    edit(worked_on.intake.box, joined)
    assert has_none_of_it(worked_on) and worked_on.intake.box.text.value == OTHER
    worked_on.intake.join.click()
    assert worked_on.intake.box.text.value == joined and len(worked_on.triage.records) == 1


def test_a_log_that_is_pasted_below_a_dump_is_more_of_the_same_report(panel):
    panel.intake.box.text.value = dump("0.26.0")
    edit(panel.intake.box, dump("0.26.0") + TRACEBACK)
    report = panel.current().whole.report
    assert report.root_error and report.system.package("vllm").value == "0.26.0"


def test_a_prediction_that_the_replay_overrules_goes_and_comes_back_with_other_facts(opened, panel, monkeypatch):
    runs_give(monkeypatch, replays.replay(replays.run("started", chosen={"fusion": []})))
    panel.intake.box.text.value = dump("0.26.0", "0.6.14", gpu="NVIDIA H100 NVL", link="NV12") + "vllm serve m -tp 2"
    investigate(panel, "reported")
    for one in (opened("triage", after=panel), panel):
        for others, is_at_risk in (("", False), ("dtype=half", True), ("", False)):
            one.intake.facts.boxes["others"].value = others
            assert ("mnnvl-null-multicast" in shown(one)) == is_at_risk
