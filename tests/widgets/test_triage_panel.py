import json
import threading

import pytest
import replays
from lab import wait_until
from panels import answer_with, edit, finish, shown, upload
from support import STORED, dump, example, leaks_in, leaky_report, reproduced

import diagtools
from diagtools.output.views.blocks import Paragraph
from diagtools.tasks.leads.leads import Leads
from diagtools.widgets.saved_copy import STATE_KEY

MNNVL, PAGE, ENUM = "mnnvl-null-multicast", "trtllm-page-size", "op-schema-enum-default"
UNKNOWN = f"{dump('0.26.0', gpu='NVIDIA H100')}vllm serve org/m -tp 2\n{replays.TRACEBACK.replace(replays.MESSAGE, 'no such scale')}\n"


@pytest.fixture
def panel(opened):
    return opened("triage")


def reply_of(panel, folder):
    panel.share.copy.click()
    return max(folder.glob("reply*.md"), key=lambda path: (len(path.name), path.name)).read_text()


def test_an_upload_is_named_on_screen_and_a_telling_name_is_not_saved(panel):
    upload(panel.report, example(PAGE).encode("utf-16"), "tanager.log")
    assert f"Known failure: `{PAGE}`" in shown(panel) and "`<file-1>`, uploaded on" in shown(panel)
    assert "tanager.log" in panel._name.widget.value and "tanager" not in json.dumps(panel.link.outputs)


def test_a_path_is_read_again_by_diagnose(panel, tmp_path):
    (tmp_path / "server.log").write_text(example(PAGE))
    panel.report.path.value = '"server.log"'
    assert "`server.log`, read on" in shown(panel) and PAGE in shown(panel)
    (tmp_path / "server.log").write_text(example(ENUM))
    panel.diagnose.click()
    assert ENUM in shown(panel) and PAGE not in shown(panel)


@pytest.mark.parametrize(
    ("give", "reason"),
    [
        (lambda box: upload(box, b"\x89PNG\r\n\x1a\n"), "is an image"),
        (lambda box: setattr(box.path, "value", "-"), "cannot read"),
    ],
)
def test_a_refused_report_leaves_no_verdict_and_back_brings_the_last_one(panel, tmp_path, give, reason):
    panel.report.text.value = example(PAGE)
    give(panel.report)
    assert reason in panel.reading.status.text and "Known failure" not in shown(panel)
    panel.share.copy.click()
    assert reason in panel.share.step.status.text and list(tmp_path.iterdir()) == []
    panel.back.click()
    assert f"Known failure: `{PAGE}`" in shown(panel) and "KV page" in reply_of(panel, tmp_path)


@pytest.mark.parametrize(("key", "value"), [("tp", "<b>two"), ("tp", "999"), ("gpu", "banana"), ("others", "'x")])
def test_a_refused_fact_changes_nothing_and_nothing_is_written_until_it_is_mended(panel, tmp_path, key, value):
    before = shown(panel)
    panel.facts.boxes[key].value = value
    assert "Cannot do that" in panel.reading.status.text and "<b>" not in panel.reading.status.widget.value
    panel.share.copy.click()
    assert shown(panel) == before and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("first", ["the example at the start", "a chosen example", "a paste"])
def test_facts_set_for_one_report_do_not_reach_the_next(panel, first):
    if first == "a chosen example":
        panel.example.value = PAGE
    elif first == "a paste":
        panel.report.text.value = example(PAGE)
    panel.facts.boxes["gpu"].value = "8 B300"
    assert "8 x `B300`" in shown(panel)
    panel.report.text.value = example(ENUM)
    assert panel.facts.typed == {} and "B300" not in json.dumps(panel.link.outputs)


def test_a_fact_stays_through_diagnose_and_an_edit(panel):
    panel.clear.click()
    panel.facts.boxes["tp"].value = "4"
    panel.report.text.value = example(PAGE)
    panel.facts.boxes["gpu"].value = "B300"
    panel.diagnose.click()
    edit(panel.report, example(PAGE).replace(": 0.11.0", ": 0.10.2", 1))
    assert "The box has changed" in panel.reading.status.text
    panel.diagnose.click()
    report = panel.triage.diagnosis.report
    assert (report.setting("tensor_parallel_size").value, report.system.gpus[0].name) == ("4", "B300")
    assert report.system.package("vllm").value == "0.10.2"


def test_a_button_acts_on_what_is_in_the_box(panel, tmp_path):
    panel.example.value = PAGE
    panel.report.text.value = example(ENUM)
    assert "enum" in reply_of(panel, tmp_path)
    edit(panel.report, f"{example(ENUM)}\nexport HF_TOKEN=hf_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3h")
    assert "must be revoked" in reply_of(panel, tmp_path) and "must be revoked" in shown(panel)


def test_the_same_reply_is_one_file_and_another_does_not_overwrite_it(panel, tmp_path):
    first = reply_of(panel, tmp_path)
    assert reply_of(panel, tmp_path) == first
    panel.example.value = PAGE
    reply_of(panel, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["reply-2.md", "reply.md"]
    assert (tmp_path / "reply.md").read_text() == first


def test_a_changed_fact_keeps_the_reproduction_and_drops_the_replay(panel, monkeypatch):
    results = {"reproduce": reproduced((ENUM,))[ENUM], "replay": replays.fixed()}
    answer_with(monkeypatch, lambda job, arguments: results[arguments[0]].to_dict())
    panel.report.text.value = example(ENUM)
    finish(panel.proof.reproducing, panel.proof.reproduce)
    finish(panel.proof.replaying, panel.proof.replay)
    assert "an upgrade fixed it" in shown(panel) and "Upgrade to vLLM `0.29.0`" in shown(panel)
    panel.facts.boxes["tp"].value = "4"
    assert "an upgrade fixed it" in shown(panel) and "0.29.0" not in shown(panel)
    assert "must be run again" in panel.proof.replaying.status.text


@pytest.mark.parametrize("stop", ["cancel", "another report"])
def test_a_job_that_ends_after_its_report_or_its_cancel_changes_nothing(panel, monkeypatch, stop):
    may_end, threads = threading.Event(), []

    def answer(job, arguments):
        threads.append(threading.current_thread())
        may_end.wait(60)
        return replays.fixed().to_dict()

    answer_with(monkeypatch, answer)
    panel.report.text.value = UNKNOWN
    panel.proof.replay.click()
    wait_until(lambda: threads)
    if stop == "cancel":
        panel.proof.replaying.cancel_button.click()
    else:
        panel.report.text.value = example(PAGE)
    may_end.set()
    threads[0].join()
    assert panel.triage.replay is None and "0.29.0" not in shown(panel) and not panel.proof.replay.disabled


def test_a_failure_with_no_reproducer_says_so(panel):
    panel.example.value = "fabric-manager-802"
    assert "`fabric-manager-802` has no reproducer" in finish(panel.proof.reproducing, panel.proof.reproduce)


def test_advice_names_the_buttons(panel, monkeypatch):
    panel.report.text.value = UNKNOWN
    assert "Press Search" in shown(panel)
    answer_with(monkeypatch, lambda job, arguments: {"leads": Leads().to_dict()})
    monkeypatch.setenv("DIAGTOOLS_CACHE", "cache")
    finish(panel.proof.searching, panel.proof.search)
    assert "update the index" in shown(panel) and "`diagtools triage" not in shown(panel)


def test_the_next_kernel_goes_on_with_all_that_was_found(opened, panel, monkeypatch, tmp_path):
    results = {
        "reproduce": reproduced((MNNVL,))[MNNVL].to_dict(),
        "replay": replays.fixed().to_dict(),
        "triage": {"leads": Leads().to_dict()},
    }
    answer_with(monkeypatch, lambda job, arguments: results[arguments[0]])
    panel.report.text.value = leaky_report()
    panel.facts.boxes["tp"].value = "4"
    finish(panel.proof.reproducing, panel.proof.reproduce)
    finish(panel.proof.searching, panel.proof.search)
    finish(panel.proof.replaying, panel.proof.replay)
    assert leaks_in(json.dumps(panel.link.outputs)) == []
    later = opened("triage", after=panel)
    assert shown(later) == shown(panel) and reply_of(later, tmp_path) == reply_of(panel, tmp_path)
    assert later.triage.results and later.triage.leads and later.triage.replay == replays.fixed()
    later.facts.boxes["vllm"].value = "0.25.0"
    assert "vLLM `0.25.0` is affected" in shown(later)


def test_what_the_first_releases_panel_saved_is_taken_up(opened, panel):
    panel.report.text.value = example(PAGE)
    del panel.link.outputs[0]["metadata"][STATE_KEY]
    assert f"Known failure: `{PAGE}`" in shown(opened("triage", after=panel))


def test_what_a_later_release_saved_is_not_replaced(opened, panel):
    panel.link.outputs[0]["metadata"][STATE_KEY]["format"] = 2
    with pytest.raises(diagtools.InputError, match="a later diagtools saved this panel"):
        opened("triage", after=panel)


def test_a_format_1_panel_is_taken_up_whole(opened, panel):
    stored = json.loads((STORED / "panel-1/metadata.json").read_text())
    panel.link.outputs[0]["metadata"] = stored
    later = opened("triage", after=panel)
    assert "Known failure: `all2all-prepare-workspace`" in shown(later)
    assert [result.id for result in later.triage.results] == [one["id"] for one in stored[STATE_KEY]["reproductions"]]
    assert later.triage.results[0].verdict == "reproduced-and-fixed"


def test_the_menu_of_examples_says_what_it_is_before_and_after_a_choice(panel):
    labels = [panel.example.label]
    panel.example.value = PAGE
    assert [*labels, panel.example.label] == ["Or an example…"] * 2
    assert panel.example.index == 0


def test_nothing_is_asked_once_a_replay_has_found_a_fix(panel, monkeypatch):
    answer_with(monkeypatch, lambda job, arguments: replays.fixed().to_dict())
    panel.report.text.value = UNKNOWN.replace("vllm serve org/m -tp 2", "vllm serve").replace("0.26.0", "")
    assert "What to ask." in shown(panel)
    finish(panel.proof.replaying, panel.proof.replay)
    assert "What to try." in shown(panel) and "What to ask." not in shown(panel)


def test_a_replay_with_no_answer_says_why_outside_its_fold(panel, monkeypatch):
    stopped = replays.run("simulation-stopped")
    answer_with(monkeypatch, lambda job, arguments: replays.replay(stopped).to_dict())
    panel.report.text.value = UNKNOWN
    finish(panel.proof.replaying, panel.proof.replay)
    assert Paragraph(stopped.why) in panel.proof.replaying.result.blocks
