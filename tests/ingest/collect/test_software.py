import json
import os
import re
import subprocess
import sys

import pytest
from machines import environment, no_driver, switched
from support import released

import diagtools

TORCH_VERSION = "__version__ = '2.9.0+cu128'\ndebug = False\ncuda: Optional[str] = '12.8'\nhip = None\n"
ROCM_TORCH = """
import types
from types import SimpleNamespace as Names
version = Names(hip="6.4.4")
__config__ = Names(show=lambda: "  - HIP Runtime 6.4.43484\\n  - MIOpen 3.4.0\\n")
card = Names(name="AMD Instinct MI300X", gcnArchName="gfx942")
cuda = Names(is_available=lambda: True, device_count=lambda: 2, get_device_properties=lambda _: card)
"""


def test_every_field_of_torchs_collector_is_there_and_agrees():
    peer = subprocess.run([sys.executable, "-m", "torch.utils.collect_env"], capture_output=True, text=True).stdout
    theirs = dict(re.findall(r"(?m)^([^:\n]+): (.+)", peer.partition("\nCPU:")[0]))
    ours = dict(re.findall(r"(?m)^([^:\n]+?) *: (.+)", str(diagtools.take_snapshot())))
    assert len(theirs) > 20 and theirs.keys() <= ours.keys()
    for label in ("PyTorch version", "Is CUDA available", "Is XNNPACK available", "Python platform", "Libc version"):
        assert ours[label] == theirs[label]


def test_every_field_of_vllms_collector_is_there(collect, tmp_path):
    source = released("vllm", "0.27.0").read("vllm/collect_env.py")
    labels = set(re.findall(r"(?m)^(\w[^:\n]+?) *: \{\w+\}$", source))
    xpu_build = {"torch/version.py": "__version__ = '2.9.0+xpu'\nxpu = '20250101'\n"}
    dump = str(collect(no_driver(), python=environment(tmp_path, {"torch": "2.9.0"}, files=xpu_build)))
    assert len(labels) > 30 and labels <= set(re.findall(r"(?m)^([^:\n]+?) *:", dump))


def test_quick_guesses_nothing_that_only_torch_can_answer(collect):
    snapshot = collect(switched())
    assert "Is CUDA available            : Not checked (--quick)" in str(snapshot)
    assert snapshot.to_dict()["system"]["cuda_available"] is None


def test_another_environment_is_read_without_pip_and_left_as_it_was(collect, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    packages = {"vllm": "0.11.0", "torch": "2.9.0", "flashinfer-python": "0.3.1", "nvidia-cublas-cu12": "12.8.4.1"}
    requires = [
        "torch==2.8.0",
        "nvidia-cublas-cu12<12.8",
        "msgspec",
        'flashinfer-python==0.3.1; extra == "flashinfer"',
        'librosa; extra == "audio"',
        'six; python_version < "3"',
    ]
    python = environment(tmp_path, packages, requires, {"torch/version.py": TORCH_VERSION})
    before = sorted(tmp_path.rglob("*"))
    snapshot = collect(no_driver(), python=python, quick=False)
    system = snapshot.to_dict()["system"]
    assert system["packages"] == {**packages, "torch": "2.9.0+cu128"} and system["torch_cuda"] == "12.8"
    assert [(pin["package"], pin["installed_version"], pin["satisfied"]) for pin in system["pins"]] == [
        ("torch", "2.9.0", False),
        ("nvidia-cublas-cu12", "12.8.4.1", False),
        ("msgspec", None, False),
        ("flashinfer-python", "0.3.1", True),
    ]
    assert diagtools.diagnose(str(snapshot)).to_dict()["system"] == system
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("raise ImportError('libcudart.so.12: cannot open shared object file')", "ImportError: libcudart.so.12"),
        ("import os; os.abort()", "signal 6"),
        ("raise SystemExit(3)", "SystemExit: 3"),
    ],
)
def test_a_torch_that_does_not_import(collect, tmp_path, source, told):
    python = environment(tmp_path, {"torch": "2.9.0"}, files={"torch/__init__.py": source})
    snapshot = collect(switched(), python=python, quick=False)
    system = snapshot.to_dict()["system"]
    assert told in system["torch_import"] and system["cuda_available"] is None and len(system["gpus"]) == 8
    diagnosis = diagtools.diagnose(str(snapshot)).to_dict()
    assert diagnosis["root_error"] is None and told in " ".join(diagnosis["warnings"])


def test_a_torch_that_hangs(collect, tmp_path):
    python = environment(tmp_path, {"torch": "2.9.0"}, files={"torch/__init__.py": "import time; time.sleep(600)"})
    result = collect(no_driver(), python=python, quick=False, time_limit=3).to_dict()
    assert result["missing"]["torch_import"] == result["missing"]["cuda_available"] == "no answer within 3 s"


def test_the_engines_compiled_part_is_imported_too(collect, tmp_path):
    python = environment(tmp_path, {"vllm": "0.11.0"}, files={"vllm/_C.py": "raise ImportError('undefined symbol')"})
    assert "undefined symbol" in collect(no_driver(), python=python, quick=False).to_dict()["system"]["vllm_import"]


def test_rocm(collect, tmp_path):
    files = {"torch/__init__.py": ROCM_TORCH, "torch/version.py": "cuda = None\nhip = '6.4.4'\n"}
    result = collect(no_driver(), python=environment(tmp_path, {"torch": "2.9.0"}, files=files), quick=False).to_dict()
    assert (result["platform"], result["system"]["hip_runtime"]) == ("rocm", "6.4.43484")
    assert [gpu["name"] for gpu in result["system"]["gpus"]] == ["AMD Instinct MI300X (gfx942)"] * 2


def test_macos_and_a_path_with_no_programs(collect, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr("platform.mac_ver", lambda: ("15.1", ("", "", ""), "arm64"))
    monkeypatch.setenv("PATH", str(tmp_path))
    result = collect(no_driver()).to_dict()
    assert result["system"]["os"].startswith("macOS 15.1") and result["system"]["packages"]["torch"]
    assert (result["missing"]["shm_size_mib"], result["missing"]["gcc"]) == ("Linux only", "not found")


def test_the_three_cuda_levels_are_kept_apart(collect, monkeypatch, tmp_path):
    for folder, release in (("on-path", "12.4"), ("home", "12.9")):
        nvcc = tmp_path / folder / "bin" / "nvcc"
        nvcc.parent.mkdir(parents=True)
        nvcc.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V{release}.1'\n")
        nvcc.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/on-path/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    python = environment(tmp_path / "env", {"torch": "2.9.0"}, files={"torch/version.py": TORCH_VERSION})
    system = collect(switched(), python=python).to_dict()["system"]
    levels = [system[key] for key in ("driver_cuda", "torch_cuda", "nvcc", "flashinfer_nvcc")]
    assert levels == ["13.0", "12.8", "12.4.1", "12.9.1"]


def test_no_secret_user_or_host_is_printed(collect, monkeypatch):
    monkeypatch.setattr("platform.node", lambda: "tanager.lab.example")
    planted = {
        "USER": "marguerite",
        "HF_TOKEN": "plain-one",
        "DATABASE_URL": "plain-two",
        "VLLM_API_KEY": "plain-three",
        "VLLM_S3_SECRET_ACCESS_KEY_OLD": "plain-four",
        "VLLM_USAGE_STATS_SERVER": "https://bob:plain-five@stats.corp.example/x",
        "VLLM_HOST_IP": "10.1.2.3",
        "NCCL_COMM_ID": "wren7:2345",
        "VLLM_CACHE_ROOT": "/data/marguerite_cache/vllm",
        "NCCL_DEBUG_FILE": "nccl-tanager.log",
    }
    kept = {
        "VLLM_MAX_TOKENS_PER_EXPERT_FP4_MOE": "163840",
        "VLLM_USE_PER_TOKEN_QUANT": "1",
        "CUBLAS_VERSION": "12.9.1.4",
    }
    for name, value in (planted | kept).items():
        monkeypatch.setenv(name, value)
    snapshot = collect(no_driver())
    for text in (str(snapshot), json.dumps(snapshot.to_dict())):
        assert not re.search(r"plain-|marguerite|tanager|wren7|10\.1\.2\.3|corp\.example|bob|DATABASE", text)
    assert snapshot.to_dict()["settings"].items() >= kept.items()
    unredacted = str(collect(no_driver(), redact=False))
    assert "10.1.2.3" in unredacted and "plain-three" not in unredacted


@pytest.mark.parametrize("python", ["/no/such/python", "true"])
def test_a_python_that_is_none_is_refused(cli, python):
    status, out, err = cli("collect", "--quick", "--python", python)
    assert (status, out) == (2, "") and "is not a Python interpreter" in err


def test_the_parent_loads_neither_torch_nor_a_driver():
    script = "import sys, diagtools; diagtools.take_snapshot(quick=True); print({'torch', 'pynvml', 'ctypes'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
