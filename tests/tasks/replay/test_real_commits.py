"""The real engine, on commits of a repository that is made from its wheel and served by a GitHub on loopback."""

import os
import signal
import subprocess
import sys
import time

import pytest
from real_project import BREAKS, REPORT, WORKER, real_project
from support import only_in_ci

import diagtools

pytestmark = only_in_ci


@pytest.fixture
def project(tmp_path, monkeypatch):
    with real_project(tmp_path, monkeypatch) as repository:
        yield repository


def test_pull_requests_are_told_apart_by_the_lines_that_ran(project):
    failing = project.whole + BREAKS
    project.commit("Break (#5)", {WORKER: failing})
    project.pull_request(6, "Mend", {WORKER: failing.replace("    _check(worker)\n", "")})
    project.pull_request(
        7, "Try", {WORKER: failing.replace("    _init(worker)\n", "    _init(worker)\n    del worker.rank\n")}
    )
    project.pull_request(
        8, "Elsewhere", {WORKER: failing.replace("_unused():\n    return 1", "_unused():\n    return 2")}
    )
    replay = diagtools.replay_launch(REPORT, pr=[6, 7, 8])
    assert [change.verdict for change in replay.changes] == ["fixes", "does-not-fix", "cannot-tell"]
    assert "never entered" in replay.changes[2].reason


def test_a_bisect_is_interrupted_and_then_steps_over_a_commit_that_does_not_import(project, tmp_path):
    # The fault is outside the crashing file, so that no commit stands out.
    asks = BREAKS.replace("    _check(worker)", "    if __import__('vllm.state').state.BAD: _check(worker)")
    project.commit("Ask", {WORKER: project.whole + asks, "vllm/state.py": "BAD = False"})
    project.git("tag", "v0.10.0")  # as far back as a search goes
    project.revert(project.commit("A first try (#4)", {"vllm/state.py": "BAD = True # first"}))
    project.commit("Need a library", {"vllm/state.py": "import absent_module"})
    project.commit("Do without it", {"vllm/state.py": "BAD = False # again"})
    project.commit("Need it again", {"vllm/state.py": "import absent_module # again"})
    project.commit("Do without it again", {"vllm/state.py": "BAD = False # once more"})
    cause = project.merge(5, {"vllm/state.py": "BAD = True"})
    project.git("tag", "v0.26.0")
    (tmp_path / "report.txt").write_text(REPORT)
    command = [sys.executable, "-m", "diagtools", "replay", tmp_path / "report.txt", "--on", "main", "--find-cause"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as first:
        try:
            starts = (line for line in first.stderr if line.startswith("Starting"))
            assert all(next(starts) for _ in range(4))  # so the launch, and then at least one commit, are done
            time.sleep(1)
            first.send_signal(signal.SIGINT)
            assert first.wait(10) == 130
        finally:
            if first.poll() is None:
                os.killpg(first.pid, signal.SIGKILL)
    replay = diagtools.replay_launch(REPORT, on="main", find_cause=True)
    assert (replay.caused_by.commit, replay.caused_by.number) == (cause, 5)
    assert "unclear" in [step.sign for step in replay.searches[0].steps]
    assert sum(run.is_from_earlier for run in replay.runs) >= 2
