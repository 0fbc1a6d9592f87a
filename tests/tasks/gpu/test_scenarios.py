"""What the runner asks of a GPU child. The children's real answers are the recordings."""

import argparse
import contextlib
import json
import sys

import pytest
from machines import machine

import diagtools
from diagtools.analysis.matching.catalogue import file_of, get_failure
from diagtools.cli.commands import record
from diagtools.tasks.gpu.gpu_host import Host
from diagtools.tasks.gpu.jobs import Answer
from diagtools.tasks.recorded import recorded_document
from diagtools.tasks.reproduce import scenario_runner
from diagtools.tasks.reproduce.worker_process import Worker
from diagtools.util.errors import InputError


@pytest.fixture
def jobs(plug_in, offline, monkeypatch):
    """Each job is noted, and answered with the outcome that its path should have."""
    noted = []

    def answer(job, *_):
        noted.append(job)
        return Answer({"outcome": "failure-seen" if job.label.endswith("broken") else "healthy", "summary": "made up"})

    plug_in(machine(1, lambda _: [], "NVIDIA H200"))
    monkeypatch.setattr(scenario_runner, "run_job", answer)
    return noted


def test_a_scenario_on_torch_alone_fetches_nothing(jobs):
    diagtools.run_reproducers("fork-cuda-reinit", gpu=True)
    assert [job.arguments["start_method"] for job in jobs] == ["fork", "spawn"]
    assert not any(job.flashinfer or job.paths or job.variables for job in jobs)


def test_a_setting_in_capitals_is_a_variable_and_no_keyword(jobs, monkeypatch):
    monkeypatch.setattr(Host, "flashinfer_paths", lambda _, version: [version])
    diagtools.run_reproducers("no-kernel-image", gpu=True)
    assert [job.variables for job in jobs] == [{"FLASHINFER_CUDA_ARCH_LIST": "8.0"}, {}]
    assert (jobs[0].arguments.keys(), jobs[0].paths) == ({"script", "builds"}, ["0.6.13"])


def test_a_fault_comes_last(jobs):
    diagtools.run_reproducers(["device-side-assert", "cuda-oom"], gpu=True, allow_gpu_fault=True)
    assert (jobs[-1].label, jobs[-1].arguments["allow_fault"]) == ("device-side-assert, broken", True)


def test_without_leave_no_fault_is_run():
    worker = Worker(sys.executable)
    with contextlib.closing(worker):
        for failure in map(get_failure, ("device-side-assert", "illegal-memory-access")):
            settings = {**failure.gpu_scenario.broken_with, "rank": None, "allow_fault": False}
            job = {"script": str(file_of(failure, "gpu_reproducer.py")), "builds": [], "time_limit": 60}
            answer = worker.run({**job, "settings": settings})
            assert answer["outcome"] == "not-run" and "--allow-gpu-fault" in answer["reason"]


def test_what_a_child_declines_is_no_evidence_and_shows_the_recording(jobs, monkeypatch):
    monkeypatch.setattr(scenario_runner, "run_job", lambda *_: Answer({"outcome": "not-run", "reason": "it faults"}))
    runs = diagtools.run_reproducers("device-side-assert", gpu=True)[0].runs
    assert [run.evidence for run in runs] == [None, None, "recorded", "recorded"] and runs[0].reason == "it faults"


def test_without_the_flag_a_gpu_reproducer_asks_for_it():
    assert "--gpu" in diagtools.run_reproducers("cuda-oom")[0].runs[0].reason


def test_record_takes_ids(jobs, tmp_path):
    def recorded(*ids):
        options = {"python": None, "time_limit": None, "allow_gpu_fault": False}
        return record.run(argparse.Namespace(folder=str(tmp_path), ids=list(ids), **options))

    assert recorded("cuda-oom") == 0
    assert [json.loads(path.read_text())["id"] for path in tmp_path.glob("*.json")] == ["cuda-oom"]
    with pytest.raises(InputError, match="not a timing or a GPU reproducer"):
        recorded("op-schema-enum-default")


def test_the_real_allocators_message_is_read_as_fragmentation():
    error = recorded_document("reproduction", "cuda-oom")["runs"][0]["error"]
    assert diagtools.diagnose(error["traceback"]).to_dict()["findings"][0]["values"]["shortage"] == "fragmentation"


def test_fetch_wants_nothing_for_a_scenario_on_torch_alone(cli, offline):
    assert cli("fetch", "cuda-oom")[:2] == (0, "Nothing needs fetching for that.\n")
