"""Before and after a pull request or a patch. Real git and uv, with a toy for the engine."""

import json

import pytest
from replays import H100, run, site_call
from repositories import FAILS, FILE, MESSAGE, REPORT, WORKS, github, report_on

import diagtools
from diagtools.facts.fact import Place
from diagtools.facts.logged_error import Error
from diagtools.tasks.replay.search.change_verdict import verdict_on_change
from diagtools.tasks.replay.search.proposals import Proposal

CALLS_A_KERNEL = (
    "TOLD = [{'rank': 0, 'kernel': {'function': 'paged_copy', 'arguments': {}, 'stack': []}}]\ndef take(): return 2\n"
)


@pytest.mark.parametrize(
    ("files", "verdict", "reason"),
    [
        ({FILE: WORKS}, "fixes", "starts and answers"),
        ({FILE: FAILS.replace("):", "(  ):").replace("((", "(")}, "does-not-fix", "entered the code"),
        ({"vllm/other.py": "A = 1\n"}, "cannot-tell", "never entered"),
        ({"docs/a.md": "words"}, "cannot-tell", "never entered"),
        ({FILE: "def take():\n    raise KeyError(1)\n"}, "cannot-tell", "did not end well"),
        ({FILE: "import absent_module\n"}, "cannot-tell", "simulation stopped"),
        ({FILE: f"# no block_size\n{WORKS}"}, "cannot-tell", "does not take `--block-size`"),
        ({FILE: CALLS_A_KERNEL, "csrc/a.cu": "void paged_copy() {}\n"}, "cannot-tell", "`csrc/a.cu` on the failing"),
        ({FILE: CALLS_A_KERNEL, "csrc/a.cu": "void another() {}\n"}, "fixes", "`csrc/a.cu` were not built"),
    ],
)
def test_the_verdict_follows_from_both_runs(project, files, verdict, reason):
    broken = project.commit("Break", {FILE: FAILS})
    head = project.pull_request(7, "Try", files)
    project.commit("Mend it another way", {FILE: WORKS})
    replay = diagtools.replay_launch(REPORT, git=project.folder, pr=7)
    assert (replay.change.verdict, [one.commit for one in replay.runs]) == (verdict, [broken, head])
    assert reason in replay.change.reason and replay.to_dict()["change"]["after"] == 1


def test_merged_ones_run_against_their_parents_in_one_table(project, cli, tmp_path):
    project.commit("Break (#5)", {FILE: FAILS})
    project.commit("A neighbour (#6)", {"vllm/other.py": ""})
    mended = project.merge(7, {FILE: WORKS})
    project.commit("Another neighbour (#8)", {"vllm/other.py": "A = 1\n"})
    (tmp_path / "report.txt").write_text(REPORT)
    flags = ["--pr", "5", "--pr", "#6", "--pr", "https://github.com/vllm-project/vllm/pull/7/files", "--pr", "pr/8"]
    status, out, _ = cli(
        "replay", tmp_path / "report.txt", "--git", project.folder, *flags, "--json", "-o", tmp_path / "t.md"
    )
    replay = diagtools.load(json.loads(out))
    assert [change.verdict for change in replay.changes] == ["breaks", "cannot-tell", "fixes", "cannot-tell"]
    assert status == 0 and replay.runs[replay.changes[2].after].commit == mended
    assert (tmp_path / "t.md").read_text().count("\n| <span>#</span>") == 4


def test_the_test_result_has_the_command_the_machine_both_outcomes_and_the_stand_ins(
    project, cli, tmp_path, monkeypatch
):
    project.commit("Break", {FILE: FAILS})
    project.git("branch", "release")
    project.git("checkout", "--quiet", "release")
    base = project.commit("Only for the release", {"vllm/other.py": ""})
    head = project.pull_request(7, "wip", {FILE: WORKS}, base="release")
    (tmp_path / "report.txt").write_text(REPORT)
    told = {"pulls/7": {"title": "Mend <b>@all</b>", "base": {"ref": "release", "sha": base}}}
    with github(project, monkeypatch, told):
        status, out, _ = cli(
            "replay", tmp_path / "report.txt", "--pr", 7, "--set", "gpu=4 x B200", "-o", tmp_path / "t.md"
        )
        assert "cannot be fetched" in cli("replay", tmp_path / "report.txt", "--pr", 8)[2]
    text = (tmp_path / "t.md").read_text()
    assert status == 0 and out.startswith("#7 fixes it.") and text.startswith("## Test Result")
    for part in (
        "--block-size=32",
        "B200",
        base[:9],
        head[:9],
        MESSAGE,
        "No GPU was used",
        "`Mend <b>@all</b>`",
        "torch",
    ):
        assert part in text


def test_a_failure_that_needs_the_reporters_versions_is_proven_with_them(project, tmp_path):
    needs_old = FAILS.replace("\n", "\n    if PACKAGES['helper'] != '1.0': return 1\n", 1)
    project.commit("Break", {FILE: needs_old})
    project.commit("Mend (#6)", {FILE: WORKS})
    replay = diagtools.replay_launch(f"vLLM Version: 0.26.0\n[pip3] helper==1.0\n{REPORT}", git=project.folder, pr=6)
    assert replay.change.verdict == "fixes"


@pytest.mark.parametrize(
    "saved",
    [
        lambda diff: diff.encode(),
        lambda diff: diff.replace("\n", "\r\n").encode("utf-16"),
        lambda diff: diff.rstrip().encode("utf-8-sig"),
        lambda diff: diff.replace(" a/", " ").replace(" b/", " ").encode(),
        lambda diff: f"Try this:\n```diff\n{diff}```\n".encode(),
    ],
)
def test_a_patch_as_people_save_it_runs_on_the_reporters_commit(project, tmp_path, saved):
    broken = project.commit("Break", {FILE: FAILS, "tests/a.py": "old\n"})
    project.write({FILE: WORKS, "tests/a.py": "new\n"})
    (tmp_path / "fix.diff").write_bytes(saved(project.git("diff")))
    replay = diagtools.replay_launch(report_on(broken), git=project.folder, patch=tmp_path / "fix.diff")
    assert (replay.change.verdict, [one.name for one in replay.runs]) == (
        "fixes",
        [broken[:9], f"{broken[:9]} + patch"],
    )


def test_a_patch_needs_no_git_on_a_release_and_one_that_does_not_apply_is_refused(project, tmp_path):
    project.commit("Break", {FILE: FAILS, "vllm/new.py": "A = 1\n"})
    patch = tmp_path / "fix.diff"
    patch.write_text(project.git("show"))
    assert diagtools.replay_launch(REPORT, on="0.26.0", patch=patch).change.verdict == "breaks"
    assert diagtools.replay_launch(REPORT, on="0.26.0").runs[0].outcome == "started"  # the store is unharmed
    patch.write_text(project.git("show", "-R", "--", FILE))
    with pytest.raises(diagtools.InputError, match=r"does not apply to vLLM 0.26.0 \(vllm/pool.py"):
        diagtools.replay_launch(REPORT, on="0.26.0", patch=patch)
    patch.write_text("no diff at all")
    with pytest.raises(diagtools.InputError, match="cannot be read as a diff"):
        diagtools.replay_launch(REPORT, on="0.26.0", patch=patch)


@pytest.mark.parametrize(
    ("page", "not_built", "verdict"),
    [(32, {}, "changes-answer"), (544, {}, "cannot-tell"), (32, {"csrc/a.cu": ""}, "cannot-tell")],
)
def test_a_crash_in_a_kernel_is_never_called_fixed(page, not_built, verdict):
    reported = Error("RuntimeError", "Expect numTokensPerPage <= 128, got %d256256256544", Place("report", 1))
    proposal, after = Proposal("#1", None, None, not_built=not_built), run("reached-site", site_call=site_call(page))
    assert verdict_on_change(proposal, run("reached-site"), after, reported, H100)[0] == verdict


@pytest.mark.parametrize(("is_merged", "concluded"), [(True, ("fixed", "close")), (False, ("pull-request", "review"))])
def test_only_an_open_one_is_left_to_review(project, cli, tmp_path, is_merged, concluded):
    project.commit("Break (#5)", {FILE: FAILS})
    if is_merged:
        project.merge(7, {FILE: WORKS})
    else:
        project.pull_request(7, "Try", {FILE: WORKS})
    (tmp_path / "report.txt").write_text(REPORT)
    flags = ["--replay", "--git", project.folder, "--pr", "7", "--json"]
    conclusion = json.loads(cli("triage", tmp_path / "report.txt", *flags)[1])["conclusion"]
    assert (conclusion["verdict"], conclusion["next_action"], conclusion["change"]["number"]) == (*concluded, 7)


def test_our_flags_are_for_the_triager_and_stay_out_of_what_is_posted(project, cli, tmp_path):
    project.commit("Break (#5)", {FILE: FAILS})
    project.merge(7, {FILE: WORKS})
    (tmp_path / "report.txt").write_text(REPORT)
    for command in (["replay"], ["triage", "--replay"]):
        flags = ["--git", project.folder, "--pr", "7", "-o", tmp_path / "posted.md"]
        printed = cli(*command, tmp_path / "report.txt", *flags)[1]
        posted = (tmp_path / "posted.md").read_text()
        assert "--set" in printed and "an H100 is simulated." in posted and "--set" not in posted
