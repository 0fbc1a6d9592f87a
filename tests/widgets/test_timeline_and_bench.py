"""Investigate, its single steps and the bench. Real git and uv, with a toy for the engine."""

import json

import pytest
from panels import conclusion, finish, investigate, shown, work_in_this_process
from repositories import FAILS, FILE, WORKS, report_on

from diagtools.output.views.render.blocks import Table

NEEDS_A_FLAG = FAILS.replace("    raise", "    if 'enforce_eager' in OPTIONS: raise")
ECHOES = f"{WORKS}def answer(body):\n    return {{'got': body}}\n"


@pytest.fixture
def panel(opened, project, monkeypatch):
    """With a report on a commit after #5, which broke a launch with `--enforce-eager`."""
    work_in_this_process(monkeypatch)
    project.others(2)
    project.commit("Speed up (#5)", {FILE: NEEDS_A_FLAG})
    project.others(2)
    panel = opened("triage")
    panel.intake.box.text.value = report_on(project.head)
    panel.clone.value = str(project.folder)
    return panel


def states(panel):
    return {name: found.state for name, found in panel.timeline._found.items()}


def bench(panel, button="run", **typed):
    for name, box in panel.bench.boxes.items():
        box.value = typed.get(name, "")
    return finish(panel.bench.step, getattr(panel.bench, button))


def side_by_side(panel):
    """Each row's cells, with a star on those that are marked."""
    table = next(block for block in panel.bench.step.result.blocks if isinstance(block, Table))
    return {
        row[0]: [cell + "*" * ((line, column) in table.marked) for column, cell in enumerate(row)][1:]
        for line, row in enumerate(table.rows)
    }


def test_each_finding_is_shown_before_the_next_step_runs(panel, project):
    seen = []
    project.toy.before_a_run = lambda: seen.append((panel.timeline._running[1], list(states(panel))))
    assert investigate(panel) == "Done." and conclusion(panel) == "Still on main, caused by #5."
    assert seen[0] == ("reported", ["rules", "index"]) and seen[-1][0] == "cause" and "workarounds" in seen[-1][1]
    assert "without `--enforce-eager`" in panel.timeline._found["workarounds"].sentences[0]


def test_a_step_runs_alone_and_the_next_adds_to_it(panel):
    investigate(panel, "cause")
    assert list(states(panel)) == ["rules", "reported", "cause"] and conclusion(panel) == "Reproduced, caused by #5."
    investigate(panel, "newest")
    assert "workarounds" not in states(panel) and conclusion(panel) == "Still on main, caused by #5."


def test_a_step_that_needs_a_failure_says_so(panel):
    panel.intake.box.text.value = panel.intake.box.text.value.replace("--enforce-eager", "")
    investigate(panel, "cause")
    assert states(panel)["cause"] == "not-run" and "did not show, so there is nothing to go by" in shown(panel)


def test_after_a_cancelled_step_the_next_one_runs_and_after_cancel_none(panel, monkeypatch):
    def cancel_at(step, button):
        def set_running(running):
            usual(running)
            if running and running[1] == step:
                button.click()

        monkeypatch.setattr(panel.timeline, "_set_running", set_running)
        return investigate(panel)

    usual = panel.timeline._set_running
    assert cancel_at("workarounds", panel.timeline.step.cancel_button) == "Cancelled."
    assert conclusion(panel) == "Still on main." and "cause" not in states(panel)
    assert cancel_at("workarounds", panel.timeline.cancel_one) == "Done."
    assert conclusion(panel) == "Still on main, caused by #5." and states(panel)["workarounds"] == "not-run"


def test_runs_line_up_with_their_differences_marked_and_leave_the_conclusion_alone(panel, project):
    investigate(panel, "reported")
    bench(panel, without="--enforce-eager", flags="VLLM_USE_V1=1 --block-size=64")
    options = project.toy.job["options"]
    assert options["block_size"] == "64" and "enforce_eager" not in options and options["max_num_seqs"] == "8"
    bench(panel, gpu="4 x B200")
    bench(panel, on="0.26.0")
    rows = side_by_side(panel)
    assert rows["Result"] == [
        "the report's error",
        "starts in simulation*",
        "the report's error",
        "starts in simulation*",
    ]
    assert [cell.endswith("*") for cell in rows["GPUs"]] == [False, False, True, False]
    assert rows["Leave out"][1] == "`--enforce-eager`*" and rows["Revision"][3] == "vLLM `0.26.0`*"
    assert conclusion(panel) == "Reproduced."


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ({"flags": "tp 4"}, "a flag starts with --"),
        ({"flags": "--x 'y"}, "no closing quotation"),
        ({"without": "--dtype"}, "does not have --dtype"),
        ({"gpu": "banana"}, "takes a GPU's model"),
        ({"request": "{oops"}, "not valid JSON"),
        ({"on": "no-such-branch"}, "no-such-branch"),
    ],
)
def test_what_cannot_be_run_is_refused_with_its_cause(panel, project, typed, said):
    assert said in bench(panel, **typed) and not project.toy.started and not panel.triage.records


def test_a_pull_request_counts_only_on_the_reporters_own_case(panel, project):
    project.pull_request(6, "Mend", {FILE: WORKS})
    investigate(panel)
    bench(panel, "prove", pull_request="6", flags="--block-size 64")
    assert "6 fixes it" in shown(panel) and conclusion(panel) == "Still on main, caused by #5."
    bench(panel, "prove", pull_request="#6")
    assert conclusion(panel) == "Pull request #6 fixes it." and panel.triage.conclusion.cause.number == 5


def test_an_edited_request_is_sent_and_its_words_are_in_no_notebook(panel, project):
    curl = """curl localhost:8000/v1/completions -d '{"prompt": "Ring Tanager Quillfeather", "seed": 1}'"""
    head = project.commit("Echo", {FILE: ECHOES})
    panel.intake.box.text.value = f"vLLM Version: 0.26.1.dev3+g{head[:9]}\nvllm serve\n\n{curl}\n"
    panel.tabs.selected_index = 1
    panel.bench.edit_request.click()
    bench(panel, request=panel.bench.boxes["request"].value.replace('"seed": 1', '"seed": 2'), say="Hi")
    workload = project.toy.job["workload"]
    assert json.loads(workload["requests"][0]["sent"]) == {"prompt": "Ring Tanager Quillfeather", "seed": 2}
    assert workload["say"] == "Hi" and '"seed": 2' in shown(panel)
    assert "Quillfeather" not in json.dumps(panel.link.outputs)


def test_a_script_runs_only_as_it_was_shown(panel, project):
    script = "import vllm  # \u202e hidden\nprint('Quillfeather', vllm)\n"
    panel.intake.box.text.value = f"{report_on(project.head)}```python\n{script}```\n"
    panel.tabs.selected_index = 1
    investigate(panel)
    assert project.toy.job["workload"]["script"] is None
    assert "choose its script" in finish(panel.bench.step, panel.bench.run_script)
    panel.bench.script.value = 1
    assert "\\u202e hidden" in panel.bench.source.widget.value and "Quillfeather" not in json.dumps(panel.link.outputs)
    finish(panel.bench.step, panel.bench.run_script)
    assert project.toy.job["workload"]["script"].strip() == script.strip()

    project.toy.job = None
    panel.intake.box.watcher.receive({"kind": "edit", "changed": True})
    panel.intake.box.text.value = panel.intake.box.text.value.replace("print(", "exit(")
    assert "read it again" in finish(panel.bench.step, panel.bench.run_script) and project.toy.job is None
