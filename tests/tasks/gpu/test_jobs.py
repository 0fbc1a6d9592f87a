"""The GPU harness, on CPU ranks."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from machines import bridged, machine, no_driver
from support import cell_outputs, confidences, example, only_in_ci, wheel_bytes

import diagtools
from diagtools.analysis.matching.catalogue import all_failures
from diagtools.tasks.bench.timing import Row, Timing
from diagtools.tasks.gpu.jobs import Job, run_job
from diagtools.tasks.recorded import recorded_document
from diagtools.tasks.reproduce.reproduction import Reproduction, Run
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.gpu_wheels import Target, get_wheel, unpacked

pytestmark = only_in_ci

JOBS = """
import os, pathlib, subprocess, time

def hang(rank, note):
    # A session of its own, as torchrun gives its workers.
    compiler = subprocess.Popen(["sleep", "600"], start_new_session=True)
    pathlib.Path(note).write_text(f"{os.getpid()} {compiler.pid}\\n")
    time.sleep(600)

def die(rank):
    os.abort() if rank.index else time.sleep(600)
"""
PARENT = """
import signal, sys
from diagtools.tasks.gpu.jobs import Job, run_job
signal.signal(signal.SIGINT, signal.default_int_handler)
run_job(Job("job", "jobs:hang", {"note": sys.argv[1] + "/note"}, paths=[sys.argv[1]], on_cpu=True), sys.executable, 600, print)
"""


def is_alive(process):
    status = Path(f"/proc/{process}/stat")
    return status.exists() and status.read_text().rpartition(") ")[2][0] != "Z"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_its_parent(tmp_path, ending):
    (tmp_path / "jobs.py").write_text(JOBS)
    note = tmp_path / "note"
    with subprocess.Popen([sys.executable, "-c", PARENT, tmp_path], stderr=subprocess.DEVNULL) as parent:
        wait_until(lambda: note.exists() and note.read_text().endswith("\n"))
        processes = note.read_text().split()
        assert all(map(is_alive, processes))
        parent.send_signal(ending)
    wait_until(lambda: not any(map(is_alive, processes)))


def test_a_rank_that_dies_ends_the_job(tmp_path):
    (tmp_path / "jobs.py").write_text(JOBS)
    job = Job("job", "jobs:die", paths=[str(tmp_path)], ranks=2, on_cpu=True)
    assert "signal 6" in run_job(job, sys.executable, 100, print).trouble


def test_the_allreduce_harness_through_torchrun_with_gloo(cli):
    status, out, _ = cli("bench", "allreduce-rmsnorm", "--cpu-ranks", "2", "--json")
    timing = json.loads(out)
    timed = [row for row in timing["rows"] if row["variant"] == "unfused"]
    assert (status, timing["evidence"], timing["experimental"], timing["machine"]["ranks"]) == (0, "cpu", True, "2")
    assert len(timed) == 4 and all(0 < row["error"] < 0.01 and row["p10_us"] <= row["p90_us"] for row in timed)


def test_a_wrong_output_is_not_timed(tmp_path):
    source = """
from diagtools.harness.timings import time_allreduce as allreduce
def run(rank):
    rank.join("gloo")
    return allreduce._row(rank, lambda own, residual, weight: own, 4, "cpu")
"""
    (tmp_path / "jobs.py").write_text(source)
    answer = run_job(Job("job", "jobs:run", paths=[str(tmp_path)], on_cpu=True), sys.executable, 100, print)
    assert answer.value == {"reason": "its output is wrong", "wrong": True}


def test_the_user_learns_where_the_fallback_is_slower():
    times = {("unfused", 8): 20, ("unfused", 512): 50, ("trtllm", 8): 10, ("trtllm", 512): 500}
    rows = tuple(Row(variant, {"kib": kib}, us, us, us, 31) for (variant, kib), us in times.items())
    timing = Timing("allreduce-rmsnorm", "hardware", machine={"gpu": "made up"}, rows=rows)
    assert "trtllm is slower than no fusion at 512 KiB: it takes 0.5 to 10 times" in " ".join(str(timing).split())
    assert "data:image/png" in timing._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize(
    ("described", "reason"),
    [
        (no_driver(), "no NVIDIA GPU"),
        (machine(1, lambda _: [], "Tesla T4", (7, 5)), "compute capability 9.0"),
        (machine(1, lambda _: [], "NVIDIA H200", free_mib=300), "has 300 free"),
    ],
)
def test_what_cannot_run_says_why_and_shows_the_recording(plug_in, described, reason):
    plug_in(described)
    result = diagtools.run_reproducers("trtllm-page-size", gpu=True)[0].to_dict()
    assert result["verdict"] == "incomplete" and reason in result["runs"][0]["reason"]
    assert [run["evidence"] for run in result["runs"]] == [None, None, "recorded", "recorded"]
    timing = diagtools.run_timings("attention-pages")[0].to_dict()
    assert timing["evidence"] == "recorded" and reason in timing["reason"] and timing["machine"]["gpu"]


def test_two_ranks_never_share_a_gpu_for_a_timing(plug_in):
    plug_in(machine(1, lambda _: [], "NVIDIA H200"))
    timing = diagtools.run_timings("allreduce-rmsnorm")[0].to_dict()
    assert (timing["evidence"], timing["rows"]) == (None, []) and "needs 2 GPUs" in timing["reason"]


def test_a_machine_with_a_gpu_is_told_of_the_flag(cli, plug_in, offline):
    for described, told in ((bridged(), True), (no_driver(), False)):
        plug_in(described)
        assert ("--gpu" in cli("reproduce", "topk-weights-int32")[2]) == told


def test_the_fault_needs_both_flags(cli):
    assert "needs --gpu" in cli("reproduce", "mnnvl-null-multicast", "--allow-gpu-fault")[2]


def test_a_machine_with_multicast_is_not_affected():
    runs = tuple(Run(path, {}, "not-applicable", "", machine_is_immune=True) for path in ("broken", "fixed"))
    assert Reproduction("mnnvl-null-multicast", runs).verdict == "not-affected"


def test_every_gpu_reproducer_has_a_recording_from_hardware():
    for failure in (failure for failure in all_failures() if failure.gpu_scenario):
        document = recorded_document("reproduction", failure.id)
        scenario = failure.gpu_scenario
        ran = [(run["packages"], run.get("settings", {})) for run in document["runs"]]
        assert ran == [(scenario.releases(path), scenario.settings(path)) for path in ("broken", "fixed")]
        assert all(run["evidence"] == "hardware" and run["date"] and run["machine"]["gpu"] for run in document["runs"])


def test_triage_names_the_recorded_fault():
    run = recorded_document("reproduction", "mnnvl-null-multicast")["runs"][0]
    assert "mnnvl-null-multicast" in confidences("\n".join([*run["log"], run["error"]["traceback"]]))


def test_the_notebook_shows_the_decisions_and_timings_of_its_report(cli, plug_in, tmp_path):
    plug_in(no_driver())
    (tmp_path / "report.txt").write_text(example("trtllm-page-size"))
    assert cli("triage", tmp_path / "report.txt", "--reproduce", "--gpu", "-o", tmp_path / "out.ipynb")[0] == 0
    page = "".join(cell_outputs(tmp_path / "out.ipynb", "text/html"))
    assert all(
        text in page for text in ("Attention: ", "at page 544", "<strong>Recorded</strong>", "Recorded on a GPU")
    )
    assert "routing weights" not in page


def test_wheels_are_fetched_for_another_python_and_unpacked_on_first_use(offline, monkeypatch, tmp_path):
    for python in ("cp311", "cp312"):
        wheel = tmp_path / f"apache_tvm_ffi-0.1.16-{python}-{python}-manylinux_2_28_aarch64.whl"
        wheel.write_bytes(wheel_bytes({"tvm_ffi/__init__.py": python, "../outside.py": ""}))
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    fetched = get_wheel("apache-tvm-ffi", "0.1.16", Target((3, 12), "aarch64"))
    assert not (offline / "unpacked").exists()
    monkeypatch.delenv("PIP_FIND_LINKS")
    assert get_wheel("apache-tvm-ffi", "0.1.16", Target((3, 12), "aarch64")) == fetched
    assert (unpacked(fetched) / "tvm_ffi/__init__.py").read_text() == "cp312"
    assert [path.name for path in (offline / "unpacked").iterdir() if path.is_dir()] == [fetched.stem]
    with pytest.raises(UnavailableError, match=r"Python 3\.12 on x86_64 is not in the cache"):
        get_wheel("apache-tvm-ffi", "0.1.16", Target((3, 12), "x86_64"))
