import json
import re

import pytest
from machines import no_driver
from panels import answer_with, finish, shown
from support import cell_outputs, released, reproduced

from diagtools.analysis.matching.catalogue import all_failures
from diagtools.tasks.reproduce.reproduction import Reproduction, Run

THREE = ("all2all-prepare-workspace", "op-schema-enum-default", "trtllm-page-size")


@pytest.fixture
def panel(opened):
    return opened("failures")


def test_every_failure_is_listed_with_its_cause_and_its_fix_and_none_is_ticked(panel):
    assert panel.listed == [failure.id for failure in all_failures()]
    for name, row in panel._rows.items():
        assert all(label in row.children[1].value for label in ("Cause.", "Releases.", "The fix", "Reproducer.")), name
    assert "tick at least one" in finish(panel.running, panel.run)


def test_ticks_outlive_a_search_and_are_named(panel):
    for words in ("prepare_workspace attribute", "Attention SINKS", "802"):
        panel.search.value = words
        panel.tick_listed.click()
    assert panel._ticked() == ["all2all-prepare-workspace", "attention-sinks-unsupported"]
    assert "`all2all-prepare-workspace` and `attention-sinks-unsupported`" in panel._count.text


def test_cancel_keeps_what_has_finished_and_so_does_the_next_kernel(opened, panel, monkeypatch):
    results = reproduced(THREE)

    def answer(job, arguments):
        if arguments[1] == THREE[2]:
            panel.running.cancel_button.click()
        return results[arguments[1]].to_dict()

    answer_with(monkeypatch, answer)
    panel._tick(THREE)
    assert finish(panel.running, panel.run) == "Cancelled."
    assert [result.id for result in panel.results] == list(THREE[:2]) and "2 of 3 ticked" in shown(panel)
    assert shown(opened("failures", after=panel)) == shown(panel)


def test_the_written_notebook_opens_with_the_overview(panel, monkeypatch, tmp_path):
    results = reproduced(THREE)
    answer_with(monkeypatch, lambda job, arguments: results[arguments[1]].to_dict())
    panel._tick(THREE)
    finish(panel.running, panel.run)
    assert "failures.ipynb" in finish(panel.running, panel.notebook)
    first = json.loads((tmp_path / "failures.ipynb").read_text())["cells"][1]["outputs"][0]
    assert "The runs of each failure" in "".join(first["data"]["text/plain"])
    assert len(cell_outputs(tmp_path / "failures.ipynb", "image/png")) >= 4


def test_against_an_installed_build_that_is_not_there(panel):
    assert "recorded" in shown(panel)
    panel._tick(THREE[:1])
    panel.place.value = "against the installed build"
    assert finish(panel.running, panel.run) == "Done."
    assert "vllm is not installed" in shown(panel) and "name another Python" in shown(panel)


def test_the_caption_says_what_ran_and_not_what_was_asked_for(panel, plug_in):
    plug_in(no_driver())
    released("vllm", "0.11.0"), released("vllm", "0.11.1")
    panel._tick(["cuda-oom", THREE[0]])
    panel.place.value = "on the GPU"
    finish(panel.running, panel.run)
    caption = panel.running.result.blocks[0].text
    assert "1 run on the CPU" in caption and "1 not run" in caption and "GPU" not in caption


@pytest.mark.parametrize("ending", ["cancelled", "not run", "whole"])
def test_only_a_whole_run_takes_the_place_of_earlier_results(opened, panel, monkeypatch, ending):
    def answer(job, arguments):
        if ending == "cancelled" and arguments[1] == THREE[1]:
            panel.running.cancel_button.click()
        runs = (Run("probe", {"vllm": None}, "not-run", "vllm is not installed"),)
        return (Reproduction(arguments[1], runs) if ending == "not run" else results[arguments[1]]).to_dict()

    results = reproduced(THREE)
    answer_with(monkeypatch, lambda job, arguments: results[arguments[1]].to_dict())
    panel._tick(THREE)
    finish(panel.running, panel.run)
    answer_with(monkeypatch, answer)
    panel._tick(THREE[:2])
    finish(panel.running, panel.run)
    for one in (panel, opened("failures", after=panel)):
        kept = [name for name in THREE if f"{name}: reproduced and fixed" in re.sub("`|</?code>", "", shown(one))]
        assert kept == list(THREE[:2] if ending == "whole" else THREE)
