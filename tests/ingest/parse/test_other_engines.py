"""FlashInfer's own dumps, SGLang's launches, versions with no dump, and other vendors' machines."""

import runpy

import pytest
from support import ILLEGAL_ACCESS, dump, matrix, released, triage

import diagtools
from diagtools.output.views.terminal import Terminal


@pytest.fixture(scope="module", params=["0.6.16.post3"])
def collect_env_text(request, tmp_path_factory):
    """Laid out by FlashInfer's released code, from sections that we fill."""
    script = tmp_path_factory.mktemp("flashinfer") / "collect_env.py"
    script.write_text(released("flashinfer-python", request.param).read("flashinfer/collect_env.py"))
    code = runpy.run_path(str(script))
    sections = {
        "FlashInfer": {
            "flashinfer": "<import failed: RuntimeError: no luck>",
            "flashinfer-cubin": "0.6.13  ⚠ MISMATCH vs x",
            "flashinfer-jit-cache": "not installed",
        },
        "Python / Platform": code["_get_platform_info"]()
        | {"Python": "3.12.3 (main) [GCC 13.3.0]", "Platform": "Linux-6.8-aarch64-with-glibc2.39"},
        "GPU / Driver": {
            "Driver version": "580.65.06",
            "CUDA_VISIBLE_DEVICES": "2,3",
            **{f"GPU {i} (CUDA order)": "NVIDIA GB200 | SM100 | 152 SMs | 184.0 GiB" for i in (0, 1)},
        },
        "CUDA Toolkit": {
            "nvcc on PATH": "/usr/local/cuda/bin/nvcc",
            "CUDA toolkit resolved by flashinfer JIT": "/opt/cuda (version 12.9)",
            "nvcc version": "release 13.0, V13.0.88",
        },
        "PyTorch": {"torch": "2.11.0+cu130", "torch.version.cuda": "13.0"},
        "GPU Libraries: loaded vs on disk": {"libcudart": "\n    LOADED   /opt/lib/  [v13]"},
        "Relevant Packages": {
            "flashinfer-python": "0.6.16",
            "torch": "2.11.0",
            "vllm": "0.26.0  (declares flashinfer-python==0.6.14; installed 0.6.16)",
        },
        "Environment Variables": {"VLLM_API_KEY": "<redacted>", "NCCL_DEBUG": "INFO"},
        "GPU Topology": {"nvidia-smi topo -m": "\n" + matrix(4).strip()},
    }
    return code["format_report"](sections)


def test_flashinfers_collect_env(collect_env_text):
    result = triage(collect_env_text + "\n\nKeyError: 'k'")
    system = result["system"]
    assert system["packages"] == {
        "flashinfer-cubin": "0.6.13",
        "flashinfer-python": "0.6.16",
        "torch": "2.11.0+cu130",
        "vllm": "0.26.0",
    }
    assert [system[key] for key in ("python", "arch", "driver", "torch_cuda", "nvcc", "flashinfer_nvcc")] == [
        "3.12.3",
        "aarch64",
        "580.65.06",
        "13.0",
        "13.0.88",
        "12.9",
    ]
    assert [(gpu["index"], gpu["name"], gpu["compute_capability"]) for gpu in system["gpus"]] == [
        (i, "NVIDIA GB200", "10.0") for i in (2, 3)
    ]
    assert result["settings"] == {"CUDA_VISIBLE_DEVICES": "2,3", "VLLM_API_KEY": None, "NCCL_DEBUG": "INFO"}
    assert (result["topology"]["gpus"], result["root_error"]["type"], result["other_environments"]) == (
        4,
        "KeyError",
        [],
    )


SHOW_CONFIG = """=== Version Info ===
FlashInfer version: 0.6.6
flashinfer-cubin version: 0.6.4
flashinfer-jit-cache: Not installed
=== Torch Version Info ===
Torch version: 2.10.0+cu128
CUDA runtime available: Yes

=== Environment Variables ===
FLASHINFER_CUDA_ARCH_LIST: {(9, '0a')}
FLASHINFER_CUDA_VERSION: 12.8
CUDA_HOME: /usr/local/cuda
NVCC found: Yes

=== Artifact Path ===
"""


def test_flashinfers_show_config():
    source = released("flashinfer-python", "0.6.14").read("flashinfer/__main__.py")
    assert all(
        f'"{label}' in source
        for label in (
            "=== Version Info ===",
            "FlashInfer version:",
            "Torch version:",
            "NVCC found:",
            "FLASHINFER_CUDA_VERSION",
        )
    )
    result = triage(SHOW_CONFIG)
    assert result["system"]["packages"] == {
        "flashinfer-python": "0.6.6",
        "flashinfer-cubin": "0.6.4",
        "torch": "2.10.0+cu128",
    }
    assert (result["system"]["flashinfer_nvcc"], result["settings"]) == ("12.8", {})  # those were worked out, not set
    assert triage(SHOW_CONFIG.replace("found: Yes", "found: No"))["system"]["flashinfer_nvcc"] is None


def test_nvlink_status():
    text = "GPU 0: NVIDIA H100 NVL (UUID: x)\n\t Link 0: 26.562 GB/s\n\t Link 1: <inactive>\nGPU 1: NVIDIA H100 NVL (UUID: y)\nNVML: Unable to retrieve NVLink information as all links are inActive\n"
    assert [(gpu["nvlinks_up"], gpu.get("nvlinks_inactive")) for gpu in triage(text)["system"]["gpus"]] == [
        (1, 1),
        (0, None),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "python3 -m sglang.launch_server --model-path org/m \\\n --tp 4 --mem-fraction-static 0.8",
        "sglang serve --model org/m --tp-size=4 --mem-fraction-static 0.8",
        "docker run --gpus all lmsysorg/sglang:v0.5.2-cu126 python3 -m sglang.launch_server --model-path org/m --tp 4 --mem-fraction-static 0.8",
        "engine = sgl.Engine(model_path='org/m', tp_size=4, mem_fraction_static=0.8)",
        "[2026-01-02 03:04:05] server_args=ServerArgs(model_path='org/m', revision=None, tp_size=4, mem_fraction_static=0.8, enable_x=False)",
    ],
)
def test_sglangs_launches(text):
    result = triage(text)
    settings = {name: value for name, value in result["settings"].items() if name != "image"}
    assert (result["engine"], settings) == (
        "sglang",
        {"model": "org/m", "tensor_parallel_size": "4", "mem_fraction_static": "0.8"},
    )
    assert result["system"]["packages"] == ({"sglang": "0.5.2"} if "docker" in text else {})


@pytest.mark.parametrize(
    ("text", "packages"),
    [
        ("vllm==0.8.5\ntorch==2.6.0\n", {"vllm": "0.8.5", "torch": "2.6.0"}),
        ("Name: vllm\nVersion: 0.8.5.post1\n", {"vllm": "0.8.5.post1"}),
        ("- vLLM: v0.9.1\n- PyTorch version is 2.7.0, on Linux\n", {"vllm": "0.9.1", "torch": "2.7.0"}),
        ("ninja: Entering directory `/root/.cache/flashinfer/0.5.2/90a/cached_ops'", {"flashinfer-python": "0.5.2"}),
        ("vllm 0.9.1, which works.\n", {}),
        ("vllm 0.9.1\nvllm 0.9.2\n", {}),
        ("Is it fixed in vllm 0.9.1?\n", {}),
        ("pip install vllm==0.8.5\n", {"vllm": "0.8.5"}),
    ],
)
def test_versions_with_no_dump(text, packages):
    assert triage(text)["system"]["packages"] == packages


def test_a_dump_beats_a_sentence():
    assert triage("vllm 0.9.1\n" + dump("0.11.0"))["system"]["packages"]["vllm"] == "0.11.0"


@pytest.mark.parametrize(
    ("text", "platform"),
    [
        ("INFO 01-02 03:04:05 [__init__.py:207] Platform plugin ascend is activated", "ascend"),
        ('  File "/w/vllm-ascend/vllm_ascend/worker.py", line 1, in f', "ascend"),
        ("[2026-01-02 03:04:05] server_args=ServerArgs(model_path='m', device='npu', tp_size=2)", "ascend"),
        ("PyTorch version: 2.7.0+rocm6.3", "rocm"),
        ("torch.OutOfMemoryError: HIP out of memory.", "rocm"),
        ("docker run rocm/vllm:latest --model m", "rocm"),
        ("[pip3] habana-torch-plugin==1.21.0", "hpu"),
        ("INFO 01-02 03:04:05 [__init__.py:1] Automatically detected platform tpu.", "tpu"),
    ],
)
def test_other_platforms_get_no_cuda_advice(text, platform):
    result = triage(f"{text}\n{ILLEGAL_ACCESS}")
    assert (result["platform"], result["findings"], result["decisions"]) == (platform, [], [])


def test_an_sglang_report_shows_its_own_version():
    assert "SGLang 0.5.2" in Terminal().diagnosis(diagtools.diagnose("sglang==0.5.2\n"))
