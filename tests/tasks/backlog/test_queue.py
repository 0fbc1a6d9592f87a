"""The morning's queue: one next action for each report, and `--replay` with a toy for the engine."""

import json
import os
import signal
from pathlib import Path

import pytest
from histories import BODY, DESCRIPTION, FIX, MENDED, POOL, TITLE, busy_project, item
from machines import ray_cluster
from repositories import FAILS, FILE, MESSAGE, WORKS, report_on
from support import ILLEGAL_ACCESS, STORED, only_in_ci

import diagtools

ON_A_NODE = """
import os, signal, sys
if any("default_worker" in word for word in sys.orig_argv):
    import pathlib, pytest, repositories
    folder = pathlib.Path(os.environ["TOY_FOLDER"])

    def die_once():
        try:
            (folder / "died").touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    repositories.use_a_toy(folder, pytest.MonkeyPatch()).before_a_run = die_once
"""


def crash(function, message):
    frame = f'  File "/venv/site-packages/vllm/core/{function}.py", line 4, in {function}\n    do_{function}()'
    return f"vllm==0.2.0\nvllm serve m\nTraceback (most recent call last):\n{frame}\n{message}\n"


def lines_of(cli, *arguments):
    status, printed, told = cli("backlog", *arguments, "--json")
    assert status == 0, told
    return {line["source"]: line for line in map(json.loads, printed.splitlines())}


def test_each_open_issue_of_the_index_has_one_next_action(offline, cli, tmp_path):
    clone = busy_project(tmp_path / "clone.git")
    clone.merge(400, FIX, 22, {POOL: MENDED}, f"Fixes #2000. {DESCRIPTION}")
    clone.name("tags/v0.3.0")
    no_slot = crash("place", "KeyError: 'no slot for the draft tokens'")
    reports = {
        2000: (TITLE, BODY),
        2002: ("[Bug]: router fails", crash("route", "TypeError: the router table is no list")),
        2004: ("[Bug]: no slot", f"{no_slot}\n### Root cause\nThe slot is freed twice."),
        2006: ("[Bug]: no slot again", no_slot),
        2008: ("[Bug]: it crashes", "The server crashes at once. ![image](a.png)"),
        2010: ("[Bug]: fault", crash("attend", ILLEGAL_ACCESS)),
        2012: ("A wish", "Please add a dashboard."),
    }
    clone.items += [item(number, title, body, 20, state="open") for number, (title, body) in reports.items()]
    clone.items.append(item(2003, "Mend the router", "Fixes #2002", 21, state="open", pull_request={"merged_at": None}))
    clone.index(cli)
    actions = ["close", "review", "assign", "duplicate", "ask", "gpu", "look"]
    lines = lines_of(cli, "vllm-project/vllm")
    assert [line["next_action"] for line in lines.values()] == actions
    assert [lines[f"#{number}"]["conclusion"]["change"]["number"] for number in (2000, 2002, 2006)] == [400, 2003, 2004]
    backlog = diagtools.triage_backlog("vllm")
    assert "Has a pull request to review (1)" in str(backlog) and diagtools.load(backlog.to_dict()) == backlog


def test_the_oldest_report_is_the_original_whatever_the_order(offline, cli, tmp_path):
    text = crash("place", "KeyError: 'no slot for the draft tokens'")
    issues = [
        item(number, "[Bug]: no slot", text, state="closed" if number == 2 else "open") for number in (8, 6, 4, 2)
    ]
    (listed := tmp_path / "issues.json").write_text(json.dumps(issues))
    found = [(name, line["next_action"], line["duplicate_of"]) for name, line in lines_of(cli, listed).items()]
    assert found == [("#8", "duplicate", "#4"), ("#6", "duplicate", "#4"), ("#4", "look", None), ("#2", None, None)]


def test_without_an_index_a_project_is_refused_with_the_command(offline, cli):
    status, _, error = cli("backlog", "sgl-project/sglang")
    assert status == 2 and "diagtools index sgl-project/sglang" in error


def test_a_stored_backlog_without_conclusions_gets_them_from_its_rows():
    backlog = diagtools.load(json.loads((STORED / "backlog-1.json").read_text()))
    assert sum(map(len, backlog.queue.values())) == sum(row.status != "unreadable" for row in backlog.reports)
    assert all(row.conclusion.fixed_in == row.closed_by for row in backlog.reports if row.conclusion)


@pytest.fixture
def morning(project, tmp_path):
    """The flags for three issues: one that main has fixed, one that it has not, and one with nothing to run."""
    other = "the table of pages has no entry for a scratch_page"
    old = project.commit("Break (#5)", {FILE: FAILS})
    project.commit("Mend (#7)", {FILE: WORKS})
    project.commit(
        "Break it for a draft (#8)", {FILE: f"def take():\n    if 'seed' in OPTIONS: raise ValueError({other!r})\n"}
    )
    texts = [report_on(old), report_on(project.head).replace(MESSAGE, other).replace("-tp 4", "--seed 1"), "A wish."]
    issues = [item(2 * number, "[Bug]: it fails", text, state="open") for number, text in enumerate(texts, 1)]
    issues[2]["title"] = "A wish"
    (tmp_path / "issues.json").write_text(json.dumps(issues))
    return tmp_path / "issues.json", "--replay", "--git", project.folder


def verdicts(lines):
    return [(line["conclusion"]["verdict"], line["next_action"]) for line in lines.values()]


EXPECTED = [("fixed", "close"), ("still-on-main", "assign"), ("unknown", "look")]


def test_the_next_morning_runs_only_what_changed(project, morning, cli):
    def to_run():
        status, printed, told = cli("backlog", *morning, "--json")
        assert status == 0 and verdicts({line: json.loads(line) for line in printed.splitlines()}) == EXPECTED
        return int(told.partition("To run on main: ")[2].partition(".")[0])

    project.commit("Start another module", {"vllm/other.py": ""})
    assert (to_run(), to_run()) == (2, 0)
    project.others(1)
    project.commit("Say more", {"README.md": "More."})
    assert to_run() == 0
    project.commit("Touch what ran", {FILE: (project.folder / FILE).read_text() + "# more\n"})
    assert to_run() == 2
    morning[0].write_text(morning[0].read_text().replace("--seed 1", "--seed 2"))
    assert to_run() == 1


def test_a_run_that_kills_its_worker_costs_only_itself_and_is_tried_again(project, morning, cli):
    def die_on_the_first_report():
        if "seed" not in project.toy.job["options"]:
            os.kill(os.getpid(), signal.SIGKILL)

    project.toy.before_a_run = die_on_the_first_report
    lines = lines_of(cli, *morning, "-j", "2")
    assert "died" in lines["#2"]["why_not_run"] and verdicts(lines)[1:] == EXPECTED[1:]
    project.toy.before_a_run = lambda: None
    assert verdicts(lines_of(cli, *morning)) == EXPECTED


@only_in_ci
def test_on_a_ray_cluster_whose_worker_is_killed(morning, cli, monkeypatch, tmp_path):
    (tmp_path / "node").mkdir()
    (tmp_path / "node" / "sitecustomize.py").write_text(ON_A_NODE)
    paths = os.pathsep.join([str(tmp_path / "node"), str(Path(__file__).parents[2])])
    node = {"PYTHONPATH": paths, "TOY_FOLDER": str(tmp_path), "CPUS": "1", "DIAGTOOLS_CACHE": str(tmp_path / "its own")}
    with ray_cluster(monkeypatch, [node, node]):
        assert verdicts(lines_of(cli, *morning, "--ray")) == EXPECTED
    assert (tmp_path / "died").exists()
    assert verdicts(lines_of(cli, *morning, "--ray")) == EXPECTED  # all is kept here, so no cluster is needed
