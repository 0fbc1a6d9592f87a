"""The runner and its real children, on a machine with no GPU. Only the GPU's answers come from the recordings."""

import pytest
from machines import DRIVER, machine
from support import ROOT

import diagtools
from diagtools.analysis.matching.catalogue import all_failures, file_of, get_failure
from diagtools.tasks.gpu.gpu_host import Host
from diagtools.tasks.recorded import file_name, recorded_document
from diagtools.tasks.reproduce import scenario_runner
from diagtools.upstream.build import Build

TORCH = """import types
__version__ = "2.11.0"
cuda = types.SimpleNamespace(
    is_available=lambda: True, device_count=lambda: 1, set_device=lambda _: None, get_device_name=lambda: "NVIDIA H200"
)
"""
VERDICTS = {"release": "reproduced-and-fixed", "workaround": "reproduced-and-avoided", "demonstration": "demonstration"}


@pytest.fixture
def without_kernels(plug_in, offline, monkeypatch, tmp_path):
    """Just enough of torch and of each FlashInfer for a child to start."""

    def flashinfer_paths(host, version):
        (tmp_path / version / "flashinfer/jit").mkdir(parents=True, exist_ok=True)
        (tmp_path / version / "flashinfer/__init__.py").write_text(f"__version__ = {version!r}")
        (tmp_path / version / "flashinfer/jit/core.py").write_text("class JitSpec:\n    build_and_load = None")
        return [str(tmp_path / version)]

    plug_in(machine(1, lambda _: [], "NVIDIA H200"))
    (tmp_path / "torch.py").write_text(TORCH)
    monkeypatch.setenv("PYTHONPATH", f"{DRIVER}:{tmp_path}")
    monkeypatch.setattr(Host, "flashinfer_paths", flashinfer_paths)
    monkeypatch.setattr(scenario_runner, "get_release", lambda name, version, **_: Build(name, version, str(tmp_path)))
    monkeypatch.setattr(scenario_runner, "file_of", lambda *_: ROOT / "tests/recorded_gpu.py")


def what_the_gpu_gave(document):
    keys = ("path", "packages", "settings", "outcome", "saw", "summary", "observed", "log", "evidence")
    errors = [run["error"] and (run["error"]["type"], run["error"]["message"]) for run in document["runs"]]
    return [{key: run[key] for key in keys} for run in document["runs"]], errors


@pytest.mark.parametrize("name", [failure.id for failure in all_failures() if failure.gpu_scenario])
def test_recorded_on_a_gpu(without_kernels, monkeypatch, name):
    monkeypatch.setenv("RECORDING", str(ROOT / "diagtools/tasks/recorded" / file_name("reproduction", name)))
    monkeypatch.setenv("REPRODUCER", str(file_of(get_failure(name), "gpu_reproducer.py")))
    (result,) = diagtools.run_reproducers(name, gpu=True, allow_gpu_fault=True, redact=False, time_limit=120)
    recording = recorded_document("reproduction", name)
    assert what_the_gpu_gave(result.to_dict()) == what_the_gpu_gave(recording)
    assert result.verdict == recording["verdict"] == VERDICTS[get_failure(name).contrast]
