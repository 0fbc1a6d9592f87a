"""What cannot run, crashes or hangs is a result."""

import json
import os
import zipfile

import pytest
from support import example

import diagtools
from diagtools.tasks.reproduce.reproduction import Reproduction, Run, went_wrong

ALL2ALL = "all2all-prepare-workspace"


def cache_release(cache, version, top_of_module):
    (cache / "releases").mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(cache / f"releases/vllm-{version}.zip", "w") as archive:
        archive.writestr("vllm/model_executor/layers/fused_moe/x.py", "def flashinfer_alltoall_dispatch(): ...")
        archive.writestr("vllm/distributed/device_communicators/all2all.py", top_of_module)


def test_a_crash_and_a_hang_each_cost_only_their_own_run(offline):
    cache_release(offline, "0.11.0", "import os\nprint('last words', flush=True)\nos.kill(os.getpid(), 9)")
    cache_release(offline, "0.11.1", "while True: pass")
    (result,) = diagtools.run_reproducers(ALL2ALL, time_limit=2)
    crashed, hung = result.runs
    assert (crashed.outcome, hung.outcome, result.verdict) == ("other-error", "other-error", "incomplete")
    assert "signal 9" in crashed.reason
    assert "last words" in crashed.summary
    assert "time limit of 2 s" in hung.reason


def test_a_worker_that_is_killed_is_replaced(offline, cli):
    cache_release(offline, "0.11.0", "import os\nos.killpg(0, 9)")
    cache_release(offline, "0.11.1", "raise SystemExit(3)")
    status, out, _ = cli("reproduce", ALL2ALL, "--json")
    killed, exited = json.loads(out)["runs"]
    assert (status, killed["outcome"], exited["error"]["type"]) == (1, "other-error", "SystemExit")


def test_offline_the_diagnosis_still_comes(offline, cli, tmp_path):
    (tmp_path / "report.txt").write_text(example(ALL2ALL))
    status, out, _ = cli("triage", tmp_path / "report.txt", "--reproduce", "--json", "-o", tmp_path / "out.ipynb")
    result = json.loads(out)
    run = result["reproductions"][0]["runs"][0]
    assert (status, result["status"], result["reproductions"][0]["verdict"]) == (0, "known", "incomplete")
    assert (run["outcome"], run["evidence"]) == ("not-run", None)
    assert "vllm 0.11.0 is not in the cache" in run["reason"]


@pytest.mark.parametrize(
    ("torch_source", "reason"),
    [
        ("raise ModuleNotFoundError(name='torch')", "torch is not installed"),
        ("raise OSError('libcudart.so is missing')", "libcudart.so is missing"),
        ("import os; os._exit(7)", "crashes Python"),
    ],
)
def test_without_a_working_torch_the_run_says_so(offline, tmp_path, monkeypatch, torch_source, reason):
    (tmp_path / "torch.py").write_text(torch_source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    run = diagtools.run_reproducers(ALL2ALL)[0].runs[0]
    assert (run.outcome, reason in run.reason) == ("not-run", True)


def test_installed_without_the_package_says_so(offline):
    run = diagtools.run_reproducers(ALL2ALL, installed=True)[0].runs[0]
    if run.installed:
        pytest.skip("vLLM is installed here")
    assert (run.outcome, "vllm is not installed" in run.reason) == ("not-run", True)


@pytest.mark.parametrize(
    ("broken", "fixed", "verdict", "is_failure"),
    [
        ("failure-seen", "healthy", "reproduced-and-fixed", False),
        ("healthy", "healthy", "not-reproduced", True),
        ("failure-seen", "failure-seen", "fix-failed", True),
        ("failure-seen", "not-run", "incomplete", False),
        ("other-error", "healthy", "incomplete", True),
    ],
)
def test_verdicts(broken, fixed, verdict, is_failure):
    runs = Run("broken", {"vllm": "0.11.0"}, broken, ""), Run("fixed", {"vllm": "0.11.1"}, fixed, "")
    result = Reproduction(ALL2ALL, runs)
    assert (result.verdict, went_wrong(result)) == (verdict, is_failure)


@pytest.mark.parametrize(
    "options",
    [
        {"releases": {"requests": "1.0"}},
        {"releases": {"vllm": "../1"}},
        {"releases": {"flashinfer": "0.5.1"}},
        {"releases": {"vllm": "0.12.0"}, "installed": True},
        {"python": os.devnull},
        {"time_limit": 0},
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(options):
    with pytest.raises(diagtools.InputError):
        diagtools.run_reproducers(ALL2ALL, **options)
