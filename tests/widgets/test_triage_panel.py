import json
import shutil
import threading

import pytest
import replays
from histories import busy_project
from lab import wait_until
from panels import (
    answer_with,
    copied,
    edit,
    finish,
    investigate,
    runs_give,
    shown,
    upload,
    work_in_this_process,
)
from support import STORED, dump, example, leaks_in, leaky_report, reproduced

import diagtools
from diagtools.output.views.render.blocks import Paragraph
from diagtools.tasks.investigate.investigation import Step
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.reproduce.reproduction import Reproduction, Run
from diagtools.util.errors import InputError
from diagtools.widgets.background_command import CancelledError, Job
from diagtools.widgets.saved_copy import STATE_KEY

MNNVL, PAGE, ENUM = "mnnvl-null-multicast", "trtllm-page-size", "op-schema-enum-default"
UNKNOWN = f"{dump('0.26.0', gpu='NVIDIA H100')}vllm serve org/m -tp 2\n{replays.TRACEBACK.replace(replays.MESSAGE, 'no such scale')}\n"


@pytest.fixture
def panel(opened):
    return opened("triage")


def test_an_upload_is_named_on_screen_and_a_telling_name_is_not_saved(panel):
    upload(panel.intake.box, example(PAGE).encode("utf-16"), "tanager.log")
    assert f"Known failure: `{PAGE}`" in shown(panel) and "`<file-1>`, uploaded on" in shown(panel)
    assert "tanager.log" in panel._views["conclusion"].widget.value and "tanager" not in json.dumps(panel.link.outputs)


def test_a_path_is_read_again_by_diagnose(panel, tmp_path):
    (tmp_path / "server.log").write_text(example(PAGE))
    panel.intake.box.path.value = '"server.log"'
    assert "`server.log`, read on" in shown(panel) and PAGE in shown(panel)
    (tmp_path / "server.log").write_text(example(ENUM))
    panel.intake.read.click()
    assert ENUM in shown(panel) and PAGE not in shown(panel)


@pytest.mark.parametrize(
    ("give", "reason"),
    [
        (lambda box: upload(box, b"\x89PNG\r\n\x1a\n"), "is an image"),
        (lambda box: setattr(box.path, "value", "-"), "cannot read"),
    ],
)
def test_a_refused_report_leaves_no_verdict_and_back_brings_the_last_one(panel, tmp_path, give, reason):
    panel.intake.box.text.value = example(PAGE)
    give(panel.intake.box)
    assert reason in panel.intake.step.status.text and "Known failure" not in shown(panel)
    panel.reply.copy.click()
    assert reason in panel.reply.step.status.text and not list(tmp_path.rglob("*.md"))
    panel.intake.back.click()
    assert f"Known failure: `{PAGE}`" in shown(panel) and "KV page" in copied(panel)


@pytest.mark.parametrize(("key", "value"), [("tp", "<b>two"), ("tp", "999"), ("gpu", "banana"), ("others", "'x")])
def test_a_refused_fact_changes_nothing_and_nothing_is_written_until_it_is_mended(panel, tmp_path, key, value):
    before = shown(panel)
    panel.intake.facts.boxes[key].value = value
    assert "Cannot do that" in panel.intake.step.status.text and "<b>" not in panel.intake.step.status.widget.value
    panel.reply.copy.click()
    assert shown(panel) == before and not list(tmp_path.rglob("*.md"))


@pytest.mark.parametrize("first", ["the example at the start", "a chosen example", "a paste"])
def test_facts_set_for_one_report_do_not_reach_the_next(panel, first):
    if first == "a chosen example":
        panel.intake.example.value = PAGE
    elif first == "a paste":
        panel.intake.box.text.value = example(PAGE)
    panel.intake.facts.boxes["gpu"].value = "8 B300"
    assert "8 x `B300`" in shown(panel)
    panel.intake.box.text.value = example(ENUM)
    assert panel.intake.facts.typed == {} and "B300" not in json.dumps(panel.link.outputs)


def test_a_fact_stays_through_diagnose_and_an_edit(panel):
    panel.intake.clear.click()
    panel.intake.facts.boxes["tp"].value = "4"
    panel.intake.box.text.value = example(PAGE)
    panel.intake.facts.boxes["gpu"].value = "B300"
    panel.intake.read.click()
    edit(panel.intake.box, example(PAGE).replace(": 0.11.0", ": 0.10.2", 1))
    assert "The box has changed" in panel.intake.step.status.text
    panel.intake.read.click()
    report = panel.triage.diagnosis.report
    assert (report.setting("tensor_parallel_size").value, report.system.gpus[0].name) == ("4", "B300")
    assert report.system.package("vllm").value == "0.10.2"


def test_a_button_acts_on_what_is_in_the_box(panel, tmp_path):
    panel.intake.example.value = PAGE
    panel.intake.box.text.value = example(ENUM)
    assert "enum" in copied(panel)
    edit(panel.intake.box, f"{example(ENUM)}\nexport HF_TOKEN=hf_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3h")
    assert "must be revoked" in copied(panel) and "must be revoked" in shown(panel)


@pytest.mark.parametrize("stop", ["cancel", "another report"])
def test_a_job_that_ends_after_its_report_or_its_cancel_changes_nothing(panel, monkeypatch, stop):
    may_end, threads = threading.Event(), []

    def call(job, doing, on_message, *_):
        threads.append(threading.current_thread())
        may_end.wait(60)
        on_message(((Step("rules"), Step("reported", runs=(0,))), None, replays.fixed()))

    monkeypatch.setattr(Job, "call", call)
    panel.intake.box.text.value = UNKNOWN
    panel.timeline.investigate.click()
    wait_until(lambda: threads)
    if stop == "cancel":
        panel.timeline.step.cancel_button.click()
    else:
        panel.intake.box.text.value = example(PAGE)
    may_end.set()
    threads[0].join()
    assert panel.triage.replay is None and "0.29.0" not in shown(panel) and not panel.timeline.investigate.disabled


def test_only_a_failure_with_a_reproducer_has_that_step(panel):
    for name, display in ((ENUM, None), ("fabric-manager-802", "none")):
        panel.intake.example.value = name
        assert panel.timeline._rows["reproducer"].layout.display == display


def test_advice_names_the_buttons(panel, monkeypatch):
    panel.intake.box.text.value = UNKNOWN
    assert "Press Investigate" in shown(panel)
    monkeypatch.setenv("DIAGTOOLS_CACHE", "cache")
    runs_give(monkeypatch, leads=Leads(not_indexed=("vllm",), without_git=("vllm",)))
    investigate(panel, "index")
    assert "Press “Update the index”" in shown(panel) and "“Git clone”" in shown(panel)
    assert not any(words in shown(panel) for words in ("`diagtools triage", "`diagtools index", "`--git`"))


def test_folders_that_are_typed_before_there_is_a_report_are_for_the_next(panel):
    panel.model_dir.value = "of-the-example"
    panel.intake.clear.click()
    assert panel.model_dir.value == ""
    panel.model_dir.value, panel.clone.value = "models/qwen", "clones/vllm"
    upload(panel.intake.box, b"\x89PNG\r\n\x1a\n")  # which is refused
    panel.intake.box.text.value = UNKNOWN
    options = panel.options(panel.triage)
    assert (options.model_dir, options.git) == ("models/qwen", ["clones/vllm"])
    assert (panel.model_dir.value, panel.clone.value) == ("models/qwen", "clones/vllm")
    panel.intake.box.text.value = example(PAGE)
    assert panel.options(panel.triage).model_dir is None


@pytest.mark.parametrize(("whole_job", "kept"), [(False, 1), (True, 0)])
def test_after_a_cancelled_reproducer_the_next_one_runs(panel, monkeypatch, whole_job, kept):
    def answer(job, arguments):
        asked.append(arguments[1])
        if len(asked) == 1:
            (panel.timeline.step.cancel_button if whole_job else panel.timeline.cancel_one).click()
            raise CancelledError  # as the stopped command does
        return Reproduction(arguments[1], (Run("broken", {}, "not-run", "It is offline."),)).to_dict()

    asked = []
    answer_with(monkeypatch, answer)
    panel.intake.example.value = "all2all-prepare-workspace"
    said = investigate(panel, "reproducer")
    assert len(panel.triage.results) == kept and len(asked) == 1 + kept
    assert said == ("Cancelled." if whole_job else f"Done, without the reproducer of `{asked[0]}`.")


@pytest.mark.parametrize("problem", [None, "the disk is full"])
def test_after_the_index_is_updated_the_search_is_done_again(panel, cli, offline, monkeypatch, tmp_path, problem):
    def index(job, doing, arguments):
        assert arguments == ["index", "vllm-project/vllm"] and project.index(cli)[0] == 0
        if problem:
            raise InputError(problem)
        return "", ""

    project = busy_project(tmp_path / "clone.git")
    project.merge(400, "Fix a hang of the mamba pool with chunked prefill", 22, body="Jamba stops.")
    work_in_this_process(monkeypatch)
    monkeypatch.setattr(Job, "command", index)
    panel.intake.box.text.value = f"[Bug]: mamba pool hangs with chunked prefill\n\n{dump('0.2.0')}Jamba stops."
    investigate(panel, "index")
    assert panel.triage.leads.not_indexed and "#400" not in shown(panel)
    assert (problem or "Done.") in finish(panel.timeline.step, panel.timeline.index)
    assert "#400" in shown(panel) and "Update the index" not in " ".join(panel.timeline._found["index"].sentences)


@pytest.mark.parametrize("has_its_folder", [True, False])
def test_the_next_kernel_goes_on_with_all_that_was_found(opened, panel, monkeypatch, tmp_path, has_its_folder):
    result = reproduced((MNNVL,))[MNNVL]
    answer_with(monkeypatch, lambda *_: result.to_dict())
    runs_give(monkeypatch, replays.fixed(), Leads())
    panel.intake.box.text.value = leaky_report()
    panel.intake.facts.boxes["tp"].value = "4"
    investigate(panel)
    assert leaks_in(json.dumps(panel.link.outputs)) == []
    reply = copied(panel)
    if not has_its_folder:
        shutil.rmtree(tmp_path / "triaged")
    later = opened("triage", after=panel)
    assert shown(later) == shown(panel).replace(" Set by hand: `tp=4`.", " Set by hand: `tp=4`." * has_its_folder, 1)
    assert copied(later) == reply and later.intake.facts.typed == ({"tp": "4"} if has_its_folder else {})
    assert later.triage.results and later.triage.leads and later.triage.replay == replays.fixed()
    later.intake.facts.boxes["vllm"].value = "0.25.0"
    assert "vLLM `0.25.0` is affected" in shown(later)


def test_what_the_first_releases_panel_saved_is_taken_up(opened, panel):
    panel.intake.box.text.value = example(PAGE)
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
    labels = [panel.intake.example.label]
    panel.intake.example.value = PAGE
    assert [*labels, panel.intake.example.label] == ["An example…"] * 2
    assert panel.intake.example.index == 0


def test_nothing_is_asked_once_a_replay_has_found_a_fix(panel, monkeypatch):
    runs_give(monkeypatch, replays.fixed())
    panel.intake.box.text.value = UNKNOWN.replace("vllm serve org/m -tp 2", "vllm serve").replace("0.26.0", "")
    assert "What to ask." in shown(panel)
    investigate(panel, "reported")
    assert "What to try." in shown(panel) and "What to ask." not in shown(panel)


def test_a_replay_with_no_answer_says_why_outside_its_fold(panel, monkeypatch):
    stopped = replays.run("simulation-stopped")
    runs_give(monkeypatch, replays.replay(stopped))
    panel.intake.box.text.value = UNKNOWN
    investigate(panel, "reported")
    assert Paragraph(stopped.why) in panel._views["proof"].blocks
