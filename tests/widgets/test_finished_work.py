"""In the triage panel, nothing passes from one report to the next, and nothing finished is lost on the way."""

import dataclasses
import json

import pytest
import replays
from panels import answer_with, edit, finish, shown
from support import STORED, dump, example, reproduced

import diagtools
from diagtools.ingest.read.source import Source
from diagtools.tasks.leads.history_search import Indexes
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.reproduce.reproduction import Reproduction, Run

TRACEBACK = replays.TRACEBACK.replace(replays.MESSAGE, "no such scale")
REPORT = f"It crashes at strat-up.\n{dump('0.26.0', gpu='NVIDIA H100')}vllm serve org/m -tp 2\n{TRACEBACK}\n"
FIX = "Upgrade to vLLM `0.29.0`"


@pytest.fixture
def panel(opened):
    return opened("triage")


@pytest.fixture
def worked_on(panel, monkeypatch):
    """The panel with a report, a fact that was set by hand, and a finished replay."""
    answer_with(monkeypatch, lambda job, arguments: replays.fixed().to_dict())
    panel.report.text.value = REPORT
    panel.facts.boxes["flashinfer"].value = "0.6.11"
    finish(panel.proof.replaying, panel.proof.replay)
    assert has_the_work(panel)
    return panel


def has_the_work(panel):
    return FIX in shown(panel) and "0.6.11" in shown(panel) and panel.facts.typed == {"flashinfer": "0.6.11"}


def has_none_of_it(panel):
    saved = json.dumps(panel.link.outputs[0]) + shown(panel)
    return panel.triage and not panel.facts.typed and "0.29.0" not in saved and "0.6.11" not in saved


@pytest.mark.parametrize("second", [REPORT.replace("org/m", "org/n"), f"{REPORT}Me too.", REPORT[:-1], REPORT])
def test_a_pasted_report_takes_nothing_from_the_last_however_alike(worked_on, second):
    edit(worked_on.report, second, "replaced")
    assert has_none_of_it(worked_on)
    worked_on.back.click()
    assert has_the_work(worked_on)


def test_a_change_that_the_browser_did_not_see_is_another_report(worked_on):
    edit(worked_on.report, f"{REPORT} ")
    worked_on.report.text.value = f"{REPORT}Me too."
    assert has_none_of_it(worked_on)


def test_the_facts_of_a_refused_edit_do_not_reach_the_next_report(worked_on):
    worked_on.facts.boxes["tp"].value = "two"
    edit(worked_on.report, f"{REPORT}Thanks.")
    worked_on.diagnose.click()
    assert worked_on.triage is None
    edit(worked_on.report, example("trtllm-page-size"), "replaced")
    assert has_none_of_it(worked_on)


def test_a_url_with_another_digit_is_another_report(panel, monkeypatch):
    monkeypatch.setattr(type(diagtools.widgets.report_box.reader()), "paths", lambda *_: [Source("issue", REPORT)])
    panel.report.text.value = "https://github.com/vllm-project/vllm/issues/1002"
    panel.facts.boxes["flashinfer"].value = "0.6.11"
    edit(panel.report, "https://github.com/vllm-project/vllm/issues/1004")
    panel.diagnose.click()
    assert has_none_of_it(panel)


def test_a_log_that_grows_is_the_same_report_and_one_that_is_overwritten_is_not(panel, monkeypatch, tmp_path):
    answer_with(monkeypatch, lambda job, arguments: replays.fixed().to_dict())
    (tmp_path / "server.log").write_text(REPORT)
    panel.report.path.value = "server.log"
    panel.facts.boxes["flashinfer"].value = "0.6.11"
    finish(panel.proof.replaying, panel.proof.replay)
    (tmp_path / "server.log").write_text(f"{REPORT}INFO 01-01 00:00:00 [launcher.py:1] Shutting down.\n")
    panel.diagnose.click()
    assert has_the_work(panel)
    (tmp_path / "server.log").write_text(REPORT.replace("org/m", "org/n"))
    panel.diagnose.click()
    assert has_none_of_it(panel)


@pytest.mark.parametrize("edited", [REPORT.replace("strat-up", "start-up"), f"Hello,\n\n{REPORT}", f"{REPORT}Thanks."])
def test_an_edit_of_the_wording_keeps_the_work(worked_on, edited):
    edit(worked_on.report, edited)
    worked_on.diagnose.click()
    assert has_the_work(worked_on)


def test_a_change_that_is_undone_brings_the_work_back(worked_on):
    panel, box = worked_on, worked_on.report
    panel.facts.boxes["tp"].value = "4"
    assert FIX not in shown(panel)
    panel.facts.boxes["tp"].value = ""
    assert has_the_work(panel) and "again" not in panel.proof.replaying.status.text

    for text in (REPORT.replace("-tp 2", "-tp 1"), REPORT):
        edit(box, text)
        panel.diagnose.click()
        assert has_the_work(panel) == (text == REPORT)

    for slip in (example("trtllm-page-size"), "x", ""):  # a paste, a key and a cut, each over the whole text
        edit(box, slip, "replaced")
        edit(box, REPORT, "undone")
        assert has_the_work(panel), slip

    panel.facts.boxes["tp"].value = "two"
    edit(box, f"{REPORT}Thanks.")
    panel.diagnose.click()
    panel.facts.boxes["tp"].value = ""
    assert has_the_work(panel)


@pytest.mark.parametrize("second", ["cancelled", "not run", "no later release"])
def test_a_second_replay_that_gives_less_leaves_the_first(worked_on, monkeypatch, second):
    def answer(job, arguments):
        if second == "not run":
            return replays.replay(replays.run("not-run"), verdict="incomplete").to_dict()
        runs = [replays.run("same-error")]
        if "--find-fix" in arguments and second == "cancelled":
            worked_on.proof.replaying.cancel_button.click()
        elif "--find-fix" in arguments:
            runs += [replays.run("not-run", "0.35.0", purpose="release"), replays.run("same-error", "0.27.0")]
        return replays.replay(*runs, verdict="reproduced").to_dict()

    answer_with(monkeypatch, answer)
    said = finish(worked_on.proof.replaying, worked_on.proof.replay)
    assert has_the_work(worked_on) and said.endswith("Cancelled." if second == "cancelled" else "which stays.")


def test_a_second_replay_with_another_answer_counts_and_names_its_folder(worked_on, monkeypatch):
    answer_with(monkeypatch, lambda *_: replays.replay(replays.run("started"), verdict="not-reproduced").to_dict())
    worked_on.proof.model_dir.value = "tiny"
    finish(worked_on.proof.replaying, worked_on.proof.replay)
    assert FIX not in shown(worked_on) and "came from a folder that the triager chose" in shown(worked_on)


def test_a_reproduction_that_does_not_run_leaves_the_finished_one(panel, monkeypatch):
    name = "op-schema-enum-default"
    not_run = [Run(path, {}, "not-run", "no index", reason="no index") for path in ("broken", "fixed")]
    panel.example.value = name
    for result in (reproduced((name,))[name], Reproduction(name, tuple(not_run))):
        answer_with(monkeypatch, lambda *_, result=result: result.to_dict())
        said = finish(panel.proof.reproducing, panel.proof.reproduce)
    assert "an upgrade fixed it" in shown(panel) and "no index. This run gave less" in said


@pytest.mark.parametrize("second", ["in a new kernel", "with the index gone", "with as much to go on"])
def test_a_search_that_has_less_to_go_on_leaves_the_lead(opened, panel, monkeypatch, second):
    def search(panel, leads):
        monkeypatch.setattr(Indexes, "search", lambda *_: leads)
        return finish(panel.proof.searching, panel.proof.search)

    lead = diagtools.load(json.loads((STORED / "leads-1-fixes.json").read_text()))
    answer_with(monkeypatch, lambda job, arguments: {"leads": Leads().to_dict()})
    panel.report.text.value = REPORT
    assert search(panel, Leads()) == "There is no index, so no fix was looked for."
    assert search(panel, lead).startswith("Probably fixed by")
    if second == "in a new kernel":
        panel = opened("triage", after=panel)
    search(
        panel, dataclasses.replace(lead, fixes=(), searched=() if second == "with the index gone" else lead.searched)
    )
    assert ("Probably fixed by" in shown(panel)) == (second != "with as much to go on")


def test_a_prediction_that_the_replay_overrules_goes_and_comes_back_with_other_facts(opened, panel, monkeypatch):
    answer_with(monkeypatch, lambda *_: replays.replay(replays.run("started", chosen={"fusion": []})).to_dict())
    panel.report.text.value = dump("0.26.0", "0.6.14", gpu="NVIDIA H100 NVL", link="NV12") + "vllm serve m -tp 2"
    finish(panel.proof.replaying, panel.proof.replay)
    for one in (opened("triage", after=panel), panel):
        for others, is_at_risk in (("", False), ("dtype=half", True), ("", False)):
            one.facts.boxes["others"].value = others
            assert ("mnnvl-null-multicast" in shown(one)) == is_at_risk
