"""`--find-fix`, `--find-cause` and `--shrink`. Real git and uv, with a toy for the engine."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from repositories import FAILS, FILE, REPORT, WORKS, report_on, write_wheel

import diagtools
from diagtools.output.export.static_page import render_results
from diagtools.tasks.replay.search.bisection import last_turn, next_places

# The fault is in another file, so that no commit stands out as likely.
ASKS = FAILS.replace("\n", "\n    exec(open(PATH[0] + '/vllm/state.py').read(), globals())\n    if OK: return 1\n", 1)
GOOD, BAD, BROKEN = ({"vllm/state.py": text} for text in ("OK = True", "OK = False", "import absent_module"))


@pytest.fixture
def broken(project):
    """The commit of the report. `project.cause` is the one that broke it."""
    project.commit("Ask", {FILE: ASKS, **GOOD})
    project.others(9)
    project.cause = project.commit("Speed up (#5)", BAD)
    project.others(7)
    return project.head


def search(project, commit, **asked):
    return diagtools.replay_launch(report_on(commit), git=project.folder, **asked)


def ran(replay, culprit):
    return [(replay.runs[place].commit, replay.runs[place].outcome) for place in (culprit.before, culprit.after)]


def test_both_commits_are_named_once_they_and_their_parents_have_run(project, broken):
    project.others(20)
    fix = project.merge(7, GOOD)
    project.others(10)
    replay = search(project, broken, find_fix=True, find_cause=True)
    parents = [project.git("rev-parse", f"{commit}^").strip() for commit in (fix, project.cause)]
    assert ran(replay, replay.fixed_by) == [(parents[0], "same-error"), (fix, "started")]
    assert ran(replay, replay.caused_by) == [(parents[1], "started"), (project.cause, "same-error")]
    assert (replay.fixed_by.number, replay.caused_by.number, replay.caused_by.title) == (7, 5, "Speed up")
    assert "+OK = False" in replay.caused_by.diff and sum(len(one.steps) for one in replay.searches) < 20
    assert "fixed by #7, on main only; caused by #5." in str(replay)
    assert diagtools.load(replay.to_dict()) == replay
    assert render_results(".html", [replay]).count("The commits that were run") == 2


def test_it_goes_on_from_the_release_to_the_commit(project, broken, tmp_path):
    for release, state in (("0.27.0", BAD), ("0.28.0", BAD), ("0.29.0", GOOD)):
        project.commit("Mend (#7)" if state is GOOD else "Nothing", state)
        project.others(4)
        project.git("tag", f"v{release}")
        write_wheel(tmp_path, "vllm", release, {FILE: ASKS, **state}, ["helper"])
    replay = diagtools.replay_launch(f"vLLM Version: 0.27.0\n{REPORT}", git=project.folder, find_fix=True)
    assert (replay.fixed_in, replay.fixed_by.number, replay.searches[0].only_on_main) == ({"vllm": "0.29.0"}, 7, False)


def test_a_release_that_works_without_the_fix_is_not_said_to_have_it(project, broken, tmp_path):
    project.commit("Mend (#7)", GOOD)
    project.git("tag", "v0.26.1", project.pull_request(8, "A patch release", {}, base=f"{project.cause}^"))
    write_wheel(tmp_path, "vllm", "0.26.1", {FILE: WORKS}, ["helper"])
    replay = search(project, broken, find_fix=True)
    assert (replay.fixed_in, replay.fixed_by.number) == ({"vllm": "0.26.1"}, 7)
    assert "never had the bug" in replay.searches[0].sentences[-1]


def test_a_likely_commit_is_tried_first(project):
    project.others(30)
    cause = project.commit("Speed up (#5)", {FILE: FAILS})
    project.others(30)
    replay = search(project, project.head, find_cause=True)
    assert (replay.caused_by.commit, len(replay.searches[0].steps)) == (cause, 2)


def test_the_indexs_lead_is_tried_first(project, broken, cli, tmp_path):
    project.others(20)
    fix = project.commit("Give the pool of blocks room (#7)", GOOD)
    project.others(20)
    project.git("tag", "v0.27.0")
    write_wheel(tmp_path, "vllm", "0.27.0", {FILE: ASKS, **GOOD}, ["helper"])
    assert len(search(project, broken, find_fix=True).searches[0].steps) > 2
    (tmp_path / "none.jsonl").touch()
    assert cli("index", "vllm", "--git", project.folder, "--from", tmp_path / "none.jsonl")[0] == 0
    replay = search(project, broken, find_fix=True)
    assert (replay.fixed_by.commit, len(replay.searches[0].steps)) == (fix, 2)


def test_a_fix_that_was_reverted_is_not_the_fix(project, broken):
    first = project.commit("Mend (#6)", GOOD)
    project.others(25)
    revert = project.revert(first)
    assert "still fails on main" in str(search(project, broken, find_fix=True))
    second = project.commit("Mend again (#8)", GOOD)
    project.others(2)
    assert search(project, broken, find_fix=True).fixed_by.commit == second
    assert search(project, revert, find_cause=True).caused_by.commit == revert


def test_commits_that_do_not_import_are_stepped_over(project, broken):
    project.others(3)
    project.commit("Need a library", BROKEN)
    project.others(8)
    project.commit("Do without it", BAD)
    fix = project.commit("Mend (#7)", GOOD)
    project.others(6)
    replay = search(project, broken, find_fix=True)
    assert replay.fixed_by.commit == fix and "unclear" in [step.sign for step in replay.searches[0].steps]


def test_commits_that_cannot_run_leave_a_range(project):
    project.commit("Ask", {FILE: ASKS, **GOOD})
    inside = [project.commit("Need a library", BROKEN)]
    project.commit("Only words", {"docs/a.md": ""})
    inside.append(project.commit("Do without it", BAD))
    replay = search(project, project.head, find_cause=True)
    assert (replay.caused_by.commit, list(replay.caused_by.candidates)) == (None, inside)
    assert "the cause is one of 2 commits" in str(replay)


def test_a_commit_is_not_blamed_for_the_newer_packages_that_come_with_the_next_release(project, tmp_path):
    write_wheel(tmp_path, "vllm", "0.27.0", {FILE: WORKS, "vllm/_version.py": "NEWER"}, ["helper"])
    asks = "\n    if 'NEWER' not in open(PATH[0] + '/vllm/_version.py').read(): return 1\n"
    project.git("tag", "--force", "v0.26.0", project.commit("Ask", {FILE: FAILS.replace("\n", asks, 1)}))
    project.others(4)
    project.git("tag", "v0.27.0")
    replay = search(project, project.head, find_cause=True)
    assert replay.caused_by is None and "No commit is the cause" in replay.searches[0].sentences[0]


def test_another_error_is_neither_the_failure_nor_its_fix(project, broken):
    project.commit("Fail in another way", {"vllm/state.py": "raise KeyError('other')"})
    project.others(3)
    replay = search(project, broken, find_fix=True)
    assert (replay.fixed_by, replay.searches[0].ending) == (None, "no-answer") and "KeyError" in str(replay)


def test_a_launch_that_was_never_valid_before_has_no_cause(project):
    project.commit("Before the flag", {FILE: f"# no block_size\n{WORKS}"})
    project.git("tag", "--force", "v0.26.0")
    project.git("replace", "--graft", "HEAD")
    project.others(5)
    project.commit("Add --block-size (#5)", {FILE: FAILS})
    project.others(5)
    replay = search(project, project.head, find_cause=True)
    assert (replay.caused_by, replay.searches[0].ending) == (None, "as-old-as-the-feature")
    assert "(#5)" in str(replay) and "does not take" in str(replay)


def test_an_interrupted_bisect_goes_on_where_it_was(project, broken):
    def interrupt():
        if len(project.toy.started) == 4:
            raise KeyboardInterrupt

    project.toy.before_a_run = interrupt
    with pytest.raises(KeyboardInterrupt):
        search(project, broken, find_cause=True)
    project.toy.before_a_run, done = lambda: None, project.toy.started[1:]
    project.toy.started = []
    replay = search(project, broken, find_cause=True)
    assert replay.caused_by.commit == project.cause and sum(run.is_from_earlier for run in replay.runs) >= 3
    assert not [environment for environment in project.toy.started[1:] if environment in done]
    project.toy.started = []
    search(project, broken, find_cause=True, given={"block_size": 16})
    assert len(project.toy.started) == len(replay.runs) - 1  # another launch is another run


def test_shrink_keeps_only_what_the_error_needs(project):
    needs = "int(OPTIONS.get('tensor_parallel_size', 1)) < 2 or 'block_size' not in OPTIONS"
    project.commit("Break", {FILE: FAILS.replace("\n", f"\n    if {needs}: return 1\n", 1)})
    replay = search(project, project.head, shrink=True)
    assert replay.shrunk.command == "vllm serve --tensor-parallel-size=2 --block-size=32"
    assert (replay.shrunk.gpus, replay.shrunk.removed) == (2, ("--enforce-eager", "--max-num-seqs"))
    assert replay.runs[replay.shrunk.run].outcome == "same-error" and str(replay).endswith(replay.shrunk.command)


@given(st.data(), st.integers(1, 300), st.integers(1, 8))
def test_whatever_the_weights_and_the_gaps_the_turn_is_never_lost(data, length, count):
    turn, places = data.draw(st.integers(1, length)), st.integers(1, length)
    unclear, heavy = data.draw(st.sets(places, max_size=9)) - {length}, data.draw(st.sets(places, max_size=3))
    signs = {0: "fails", length: "works"}
    while new := next_places(*last_turn(signs, ["fails"], "works"), signs, lambda at: 50 if at in heavy else 1, count):
        assert len(set(new)) == len(new) <= count and not set(new) & set(signs)
        signs |= {at: "unclear" if at in unclear else "fails" if at < turn else "works" for at in new}
    low, high = last_turn(signs, ["fails"], "works")
    assert low < turn <= high and set(range(low + 1, high)) <= unclear


def test_a_crash_in_a_kernel_is_followed_by_the_size_that_its_message_names(project):
    caller = [FILE, 2, "take", "attend(cache)"]
    told = (
        "TOLD = [{'rank': 0, 'kernel': {'function': 'attend', 'arguments': {'cache': {'shape': %s}}, 'stack': [%s]}}]\n"
    )
    broken = project.commit("Start", {FILE: told % ([800, 544, 256], caller) + WORKS})
    project.commit("More blocks (#6)", {FILE: told % ([900, 544, 256], caller) + WORKS})
    project.commit("Smaller pages (#7)", {FILE: told % ([900, 32, 256], caller) + WORKS})
    project.others(3)
    report = report_on(broken).partition("    raise")[0] + "    attend(cache)\nRuntimeError: page <= 128, got 256544\n"
    replay = diagtools.replay_launch(report, git=project.folder, find_fix=True)
    assert (replay.fixed_by.number, replay.verdict) == (7, "incomplete") and "fixed by" not in str(replay)
    assert "the kernel gets 32 in place of 544" in replay.searches[0].sentences[0]


def test_a_stored_replay_that_names_a_run_which_it_lacks_is_refused(project, broken):
    stored = search(project, broken, find_cause=True).to_dict()
    with pytest.raises(diagtools.InputError, match="names a run that it lacks"):
        diagtools.load({**stored, "runs": stored["runs"][:2]})
