"""What `--on` names, where it comes from, and what it may install. Real git and uv, with a toy for the engine."""

import os
from pathlib import Path

import pytest
from repositories import FAILS, FILE, REPORT, WORKS, Repository, github, report_on, write_wheel

import diagtools
from diagtools.engines.registry import SERVERS
from diagtools.upstream.revisions.requirements import requirements_of


def everything_in(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_a_report_runs_on_its_commit_with_its_versions_and_the_git_folder_is_only_read(project):
    broken = project.commit("Break (#5)", {FILE: FAILS})
    project.commit("Mend (#6)", {FILE: WORKS})
    before = everything_in(project.folder)
    replay = diagtools.replay_launch(report_on(broken, "[pip3] helper==1.0\n"), git=project.folder)
    (run,), (environment,) = replay.runs, project.toy.started
    assert (replay.verdict, run.commit, run.name) == ("reproduced", broken, broken[:9])
    assert environment.packages["helper"] == "1.0" and f"Reproduced on vLLM {broken[:9]}" in str(replay).replace(
        "`", ""
    )
    assert Path(environment.path[0], "vllm/_version.py").read_text() == "BUILT = True"
    assert everything_in(project.folder) == before


def test_a_clones_own_main_counts_where_it_is_ahead_of_its_remotes(project):
    project.git("update-ref", "refs/remotes/origin/main", "main")
    mine = project.commit("Mine", {FILE: FAILS})
    assert diagtools.replay_launch(REPORT, git=project.folder, on="main").runs[0].commit == mine
    project.git("update-ref", "refs/remotes/origin/main", theirs := project.pull_request(7, "Theirs", {}, "main~1"))
    assert diagtools.replay_launch(REPORT, git=project.folder, on="main").runs[0].commit == theirs


def test_main_is_built_on_the_newest_release_though_an_older_line_was_released_last(project, tmp_path):
    write_wheel(tmp_path, "vllm", "0.25.1", {FILE: WORKS}, ["helper"])
    project.others(1)
    project.git("tag", "v0.25.1")
    project.others(1)
    (run,) = diagtools.replay_launch(REPORT, on="main", git=project.folder).runs
    assert run.release.startswith("0.26.0+g")


def test_without_git_the_releases_beside_the_commit_run(project):
    replay = diagtools.replay_launch(report_on(project.commit("Break", {FILE: FAILS})))
    assert [(run.name, run.commit) for run in replay.runs] == [("0.26.0", None)]
    assert replay.verdict == "incomplete" and "cannot be fetched" in replay.notes[0]


def test_a_report_cannot_choose_a_commit_that_is_not_the_projects(project):
    strangers = project.pull_request(7, "Break", {FILE: FAILS})
    replay = diagtools.replay_launch(report_on(strangers), git=project.folder)
    assert replay.runs[0].commit is None and f"--on {strangers[:9]}" in replay.notes[0]
    assert diagtools.replay_launch(report_on(strangers), git=project.folder, on=strangers[:9]).verdict == "reproduced"


def test_without_the_sandbox_no_commit_runs(project, monkeypatch):
    for module in ("replayer", "replay_options"):
        monkeypatch.setattr(f"diagtools.tasks.replay.{module}.why_no_sandbox", lambda: "bubblewrap is not installed")
    broken = project.commit("Break", {FILE: FAILS})
    (run,) = diagtools.replay_launch(REPORT, git=project.folder, on="main").runs
    assert (run.outcome, project.toy.started) == ("not-run", []) and "only in the sandbox" in run.why
    assert diagtools.replay_launch(report_on(broken), git=project.folder).runs[0].name == "0.26.0"


def test_every_kind_of_revision_side_by_side_from_github(project, monkeypatch):
    broken = project.commit("Break", {FILE: FAILS})
    mended = project.pull_request(7, "Mend", {FILE: WORKS})
    project.git("branch", "release/next", mended)
    elsewhere = project.pull_request(8, "In a fork", {"vllm/new.py": ""})
    names = ["0.26.0", "main", "main~1", "pr/7", "release/next", broken[:8].upper(), elsewhere[:9]]
    with github(project, monkeypatch, {f"commits/{elsewhere[:9]}": {"sha": elsewhere}}):
        replay = diagtools.replay_launch(REPORT, on=names)
    first = project.git("rev-parse", "main~1").strip()
    assert [run.commit for run in replay.runs] == [None, broken, first, mended, mended, broken, elsewhere]
    assert [run.outcome == "same-error" for run in replay.runs] == [False, True, False, False, False, True, True]
    assert "pr/7" in str(replay)


def test_a_first_use_fetches_only_the_files_that_run_and_the_index_shares_the_clone(project, monkeypatch, offline, cli):
    project.commit("Add a film", {"docs/film.txt": os.urandom(1_000_000).hex(), FILE: f"# old\n{WORKS}"})
    broken = project.commit("Break (#5)", {FILE: FAILS})
    clone = offline / "tracker/vllm.git"

    def size():
        return sum(path.stat().st_size for path in (clone / "objects").rglob("*") if path.is_file())

    with github(project, monkeypatch) as asked:
        assert diagtools.replay_launch(report_on(broken)).verdict == "reproduced" and size() < 100_000
        asked.clear()
        assert diagtools.replay_launch(report_on(broken)).verdict == "reproduced" and not asked
        project.commit("Edit the film (#6)", {"docs/film.txt": (project.folder / "docs/film.txt").read_text() + "\n!"})
        (offline / "none.jsonl").touch()
        status, out, _ = cli("index", "vllm", "--from", offline / "none.jsonl")
    assert status == 0 and "4 commits" in out and size() > 1_000_000
    replay = diagtools.replay_launch(REPORT, on="main")  # GitHub is gone
    assert replay.runs[0].commit == project.head and "may be out of date" in replay.notes[0]


def test_a_checkout_runs_with_its_uncommitted_changes_and_shows_no_other_file(project, tmp_path):
    (tmp_path / "secret.py").write_text("KEY = 1")
    project.commit("More", {"vllm/gone.py": "", "vllm/folder/secret.py": "", ".gitignore": "ignored.py\n"})
    project.write({FILE: FAILS, "vllm/new.py": "", "vllm/ignored.py": ""})
    (project.folder / "vllm/gone.py").unlink()
    (project.folder / "vllm/link.py").symlink_to(tmp_path / "secret.py")
    (project.folder / "vllm/folder/secret.py").unlink()
    (project.folder / "vllm/folder").rmdir()
    (project.folder / "vllm/folder").symlink_to(tmp_path)
    (run,) = diagtools.replay_launch(REPORT, on=project.folder).runs
    assert (run.outcome, run.name) == ("same-error", f"{project.head[:9]} + uncommitted")
    files = {path.name for path in Path(project.toy.started[0].path[0], "vllm").rglob("*")}
    assert files == {"__init__.py", "_version.py", "pool.py", "new.py"}


def test_only_the_main_branch_can_add_a_package_and_none_an_index(project):
    asks = {"requirements/cuda.txt": "--extra-index-url https://host.example\nhelper[more]==1.0\nstranger\n"}
    project.pull_request(7, "Add", asks)
    (run,) = diagtools.replay_launch(REPORT, git=project.folder, on="pr/7").runs
    assert project.toy.started[0].packages == {"vllm": "0.26.0", "helper": "1.0"}
    assert any("`helper[more]` and `stranger`" in sentence for sentence in run.stand_ins)
    project.commit("Add", asks)
    diagtools.replay_launch(REPORT, git=project.folder, on="main")
    assert project.toy.started[1].packages == {"vllm": "0.26.0", "helper": "1.0", "stranger": "1.0"}


def test_a_commit_runs_without_a_requirement_that_has_no_wheel_and_says_so(project):
    project.commit("Add", {"requirements/cuda.txt": "helper\nno-wheel>=2\n"})
    (run,) = diagtools.replay_launch(REPORT, git=project.folder, on="main").runs
    assert run.outcome == "started" and "An empty module in place of no-wheel 2" in " ".join(run.stand_ins)
    assert "no_wheel" in project.toy.started[0].missing_modules


def test_commits_share_their_files_and_a_damaged_one_is_fetched_again(project):
    project.others(2)
    diagtools.replay_launch(REPORT, git=project.folder, on=["0.26.0", "main", "main~1"])
    files = [Path(environment.path[0], FILE) for environment in project.toy.started]
    assert len({file.stat().st_ino for file in files}) == 1 and len(set(files)) == 3
    files[0].write_text(FAILS)
    assert diagtools.replay_launch(REPORT, git=project.folder, on="main").runs[0].outcome == "started"


def test_flashinfer_can_be_a_revision_too(project, tmp_path):
    write_wheel(tmp_path, "flashinfer_python", "0.6.3", {"flashinfer/data/csrc/a.cu": ""})
    files = {"flashinfer/__init__.py": "OLD", "version.txt": "0.6.3\n", "requirements.txt": "stranger\n"}
    library = Repository(tmp_path / "library", project.now, files)
    mended = library.commit("Mend (#12)", {"flashinfer/__init__.py": "NEW"})
    asks_it = FAILS.replace("\n", "\n    if open(PATH[1] + '/flashinfer/__init__.py').read() == 'NEW': return 1\n", 1)
    project.commit("Break", {FILE: asks_it})
    folders = {"git": [project.folder, library.folder], "on": "main"}
    replay = diagtools.replay_launch(REPORT, flashinfer="main", **folders)
    (run,) = replay.runs
    assert replay.notes[0].startswith("FlashInfer is `main`")
    assert (run.outcome, run.packages["flashinfer-python"]) == ("started", f"0.6.3+g{mended[:9]}")
    assert Path(project.toy.started[0].path[1], "flashinfer/data/csrc").is_dir()
    assert diagtools.replay_launch(REPORT, pr="flashinfer#12", **folders).change.verdict == "fixes"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--on", "0123456789ab"], "has no commit or branch '0123456789ab'"),
        (["--on", "no-such-branch"], "has no commit or branch"),
        (["--on=--output=x"], "is no release, commit, branch"),
        (["--on", "0.9.0"], "replayed from 0.10.0 on"),
        (["--on", "./nowhere"], "is not a folder"),
        (["--on", "~nobody-here/vllm"], "is not a folder"),
        (["--pr", "99"], "has no #99"),
        (["--pr", "soon"], "a pull request is named as"),
        (["--pr", "https://github.com/sgl-project/sglang/pull/3"], "the pull request is of SGLang"),
        (["--git", "."], "is not a git folder of vLLM"),
        (["--patch", "absent.diff"], "cannot read absent.diff"),
    ],
)
def test_what_cannot_be_found_is_a_clear_error(project, cli, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    Path("report.txt").write_text(REPORT)
    status, _, error = cli("replay", "report.txt", "--git", project.folder, *flags)
    assert (status, project.toy.started) == (2, []) and cause in error


def test_requirements_are_read_as_each_engine_writes_them():
    files = {
        "requirements/cuda.txt": "-r common.txt\n# why\nb == 2 # why\ngit+https://host.example/c\n-e .\n",
        "requirements/common.txt": "a>=1; python_version > '3.9'\n-r cuda.txt\n-r ../../outside.txt\n",
        "setup.py": '"flashinfer": ["flashinfer-python==0.3.1"],',
        "python/pyproject.toml": '[project]\ndependencies = ["a"]\n[project.optional-dependencies]\nsrt = ["b==2"]',
    }
    of_vllm = ["b==2", 'a>=1; python_version > "3.9"', 'flashinfer-python==0.3.1; extra == "flashinfer"']
    assert list(map(str, requirements_of(SERVERS["vllm"], files.get))) == of_vllm
    assert list(map(str, requirements_of(SERVERS["sglang"], files.get))) == ["a", 'b==2; extra == "srt"']
