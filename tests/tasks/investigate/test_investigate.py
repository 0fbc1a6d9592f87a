"""`triage --investigate`, to each of its endings. Real git, uv and index, with a toy for the engine."""

import json
import time

import pytest
from histories import item
from repositories import FAILS, FILE, HOUR, MESSAGE, REPORT, WORKS, report_on, write_wheel
from support import STORED, example

import diagtools
from diagtools.output.export.static_page import render_document
from diagtools.output.views.triage.conclusion_text import headline
from diagtools.tasks.replay.model import launch_models
from diagtools.tasks.replay.model.made_up_model import write_plain_model

REFUSES = "def take():\n    if 'enforce_eager' in OPTIONS: raise ValueError('{}')\n"


@pytest.fixture
def broken(project):
    """The commit of the report. #5 broke it."""
    project.others(3)
    project.commit("Speed up (#5)", {FILE: FAILS})
    project.others(3)
    return project.head


def investigated(project, text, **options):
    return diagtools.investigate(text, git=project.folder, **options)


def reply_to(found):
    return render_document(".md", found, [], found.leads, found.replay)


def issue(text, number=50):
    address = f"https://github.com/vllm-project/vllm/issues/{number}"
    return item(number, "[Bug]: no room in the pool", text, day=700, state="open", html_url=address)


def open_pull(number, body):
    return item(number, "Make room in the pool", body, day=701, state="open", pull_request={"merged_at": None})


def index(cli, project, *items):
    (export := project.folder.with_name("items.jsonl")).write_text("".join(f"{json.dumps(one)}\n" for one in items))
    assert cli("index", "vllm", "--git", project.folder, "--from", export)[0] == 0


def test_fixed_by_a_pull_request_in_a_release(project, broken, tmp_path):
    project.commit("Mend (#7)", {FILE: WORKS})
    project.others(2)
    project.git("tag", "v0.27.0")
    write_wheel(tmp_path, "vllm", "0.27.0", {FILE: WORKS}, ["helper"])
    seen = []
    found = investigated(project, report_on(broken), on_step=lambda so_far: seen.append(so_far.conclusion.verdict))
    assert (headline(found.conclusion), found.conclusion.next_action) == ("Fixed by #7, in vLLM `0.27.0`.", "close")
    assert [step.name for step in found.steps] == ["rules", "index", "reported", "newest", "fix"]
    assert seen == ["unknown", "unknown", "reproduced", "fixed", "fixed"]
    assert reply_to(found).startswith(
        "**Fixed by <span>#</span>7, in vLLM `0.27.0`.**"
    ) and "please send" not in reply_to(found)
    assert diagtools.load(json.loads(json.dumps(found.to_dict()))) == found


def test_still_on_main_with_its_cause(project, broken, cli, tmp_path):
    project.others(2)
    (report := tmp_path / "report.txt").write_text(report_on(broken))
    status, printed, _ = cli("triage", report, "--investigate", "--git", project.folder, "-o", tmp_path / "page.html")
    labels = [line[:10].strip() for line in printed.splitlines()]
    assert status == 0 and "Conclusion: Still on main, caused by #5." in printed
    assert sorted(["Index", "Reported", "Newest", "Cause"], key=labels.index) == [
        "Index",
        "Reported",
        "Newest",
        "Cause",
    ]
    assert 'caused by <a href="https://github.com/vllm-project/vllm/issues/5"' in (tmp_path / "page.html").read_text()

    runs = len(project.toy.started)
    result = json.loads(cli("triage", report, "--investigate", "--git", project.folder, "--json")[1])
    assert (result["conclusion"]["cause"]["number"], result["conclusion"]["next_action"]) == (5, "assign")
    assert len(project.toy.started) == runs  # each run was kept


def test_a_clone_that_is_behind_the_newest_release_is_not_taken_for_main(project, broken, tmp_path):
    project.git("checkout", "--quiet", "--detach")
    project.now += 100 * HOUR
    project.commit("Mend (#7)", {FILE: WORKS})
    project.git("tag", "v0.27.0")
    project.git("checkout", "--quiet", "main")
    write_wheel(tmp_path, "vllm", "0.27.0", {FILE: WORKS}, ["helper"])
    found = investigated(project, report_on(broken))
    assert (found.conclusion.verdict, found.conclusion.fixed_in) == ("fixed", {"vllm": "0.27.0"})
    said = " ".join(str(found).split())
    assert "The rest was not run." in said and "ends before 0.27.0 was released" in said and "Not run." not in said


def test_each_pull_request_that_claims_it_is_run_and_the_run_outranks_the_claim(project, broken, cli):
    project.pull_request(60, "Reword", {FILE: FAILS + "    pass\n"})
    project.pull_request(61, "Mend", {FILE: WORKS})
    report = issue(report_on(broken))
    index(cli, project, report, open_pull(60, "Fixes #50"), open_pull(61, "Fixes #50"), open_pull(62, "Fixes #50"))
    found = investigated(project, json.dumps(report))
    assert {one.number: one.verdict for one in found.replay.changes} == {60: "does-not-fix", 61: "fixes"}
    assert (headline(found.conclusion), found.conclusion.next_action) == ("Pull request #61 fixes it.", "review")
    assert "#62 was not run" in str(found)


def test_a_pull_request_that_a_run_refutes_is_not_offered(project, broken, cli):
    project.pull_request(60, "Reword", {FILE: FAILS + "    pass\n"})
    index(cli, project, report := issue(report_on(broken)), open_pull(60, "Fixes #50"))
    seen = []
    investigated(project, json.dumps(report), on_step=lambda so_far: seen.append(headline(so_far.conclusion)))
    assert (seen[1], seen[-1]) == ("Pull request #60 may fix it.", "Still on main, caused by #5.")


def test_a_refusal_is_no_crash_and_gets_what_works(project):
    refusal = "eager mode is not supported together with this pool"
    commit = project.commit("Refuse (#5)", {FILE: REFUSES.format(refusal)})
    found = investigated(project, report_on(commit).replace(MESSAGE, refusal))
    assert headline(found.conclusion) == "The engine refuses this on purpose, and starts without `--enforce-eager`."
    assert "cause" not in [step.name for step in found.steps]


def test_an_older_open_issue_with_the_same_crash_makes_it_a_duplicate(project, broken, cli):
    index(cli, project, issue(REPORT, 40), report := issue(report_on(broken)))
    assert headline(investigated(project, json.dumps(report)).conclusion) == "A duplicate of #40."


def test_what_does_not_fail_here_is_never_called_fixed(project):
    conclusion = investigated(project, f"vLLM Version: 0.26.0\n{REPORT}").conclusion
    assert (conclusion.verdict, conclusion.why, conclusion.fixed_in) == ("unknown", "no-model", {})


@pytest.mark.parametrize(("pool", "verdict"), [(FAILS, "still-on-main"), ("def take():\n    1 / 0\n", "unknown")])
def test_without_the_model_only_the_reports_own_error_counts(project, pool, verdict):
    needs_a_model = pool.replace("\n", "\n    if not HAS_MODEL: raise OSError('no config.json')\n", 1)
    commit = project.commit("Change (#5)", {FILE: needs_a_model})
    found = investigated(project, report_on(commit).replace("vllm serve", "vllm serve /data/mine"))
    assert found.conclusion.verdict == verdict and "made-up Llama" in str(found)
    assert "ZeroDivisionError" not in json.dumps(found.to_dict())


@pytest.mark.parametrize(("folder", "asked"), [("/data/Qwen3-8B", ["Qwen/Qwen3-8B"]), ("/data/Qwen3-8B-acme", [])])
def test_a_folder_that_is_named_after_a_published_model_gets_its_files(project, monkeypatch, tmp_path, folder, asked):
    (tmp_path / "model").mkdir()
    write_plain_model(tmp_path / "model")
    names = []
    monkeypatch.setattr(launch_models, "hub_model", lambda name, *_, **__: names.append(name) or tmp_path / "model")
    text = f"vLLM Version: 0.26.0\n{REPORT}".replace("vllm serve", f"vllm serve {folder}")
    found = investigated(project, text, redact=False)
    assert names == asked and (found.replay.lacks_model is None) == bool(asked)
    assert any("by the name of its folder" in sentence for sentence in found.replay.assumed) == bool(asked)


def test_a_known_failure_runs_nothing_and_a_reports_script_is_only_listed(project):
    found = investigated(project, example("all2all-prepare-workspace"))
    assert (found.conclusion.verdict, found.replay, project.toy.started) == ("fixed", None, [])
    script = "```python\nimport vllm\nprint(vllm.__version__)\n```\n"
    found = investigated(project, f"vLLM Version: 0.26.0\n{script}{REPORT}")
    assert [block.has_run for block in found.replay.blocks] == [False]
    assert found.conclusion.values_of("run-script") == ["1"]


def test_at_the_time_limit_it_ends_with_what_it_has(project, broken, monkeypatch):
    clock, late = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 1000 * len(late))

    def use_up_the_time(so_far):
        if so_far.steps[-1].name == "newest":
            late.append(len(project.toy.started))

    found = investigated(project, report_on(broken), on_step=use_up_the_time)
    assert (headline(found.conclusion), [len(project.toy.started)]) == ("Still on main.", late)
    assert "goes on from here" in " ".join(str(found).split())


@pytest.mark.parametrize(
    ("flags", "said"), [(["--script", "1"], "goes with --replay"), (["--model-dir", "absent"], "not a folder")]
)
def test_a_bad_flag_is_refused_before_any_run(cli, tmp_path, flags, said):
    (report := tmp_path / "report.txt").write_text(REPORT)
    status, _, error = cli("triage", report, "--investigate", *flags)
    assert status == 2 and said in error


def test_a_format_1_result_opens_whole():
    stored = json.loads((STORED / "investigation-1.json").read_text())
    opened = diagtools.load(stored)
    assert opened.to_dict()["steps"] == stored["steps"] and opened.conclusion.verdict == stored["conclusion"]["verdict"]
    with pytest.raises(diagtools.InputError, match="damaged"):
        diagtools.load({**stored, "replay": None})
