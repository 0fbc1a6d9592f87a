"""Versions and GPUs that a reporter typed."""

import pytest
from support import dump

import diagtools


def system(text):
    return diagtools.diagnose(text).report.system


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("**vLLM**: v0.26.0", "0.26.0"),
        ("# - vLLM: v0.23.1rc1.dev9+g2afa3f7e9, from source", "0.23.1rc1.dev9+g2afa3f7e9"),
        ("vllm.__version__ = '0.26.0'", "0.26.0"),
        ("vllm 版本\uff1a0.26.0", "0.26.0"),
        ("| vLLM | `0.26.0` |", "0.26.0"),
        ("I ran `pip install vllm[audio]==0.26.0`.", "0.26.0"),
        ("Image: vllm/vllm-openai:v0.26.0-cu129", "0.26.0"),
        ("We are on vLLM 0.26, to be exact vllm==0.26.0.", "0.26.0"),
        ("It works on vLLM 0.25.1, but fails on vLLM 0.26.0.", "0.26.0"),
        ("| vLLM | torch | Result |\n|--|--|--|\n| 0.25.1 | 2.9.0 | Works |\n| 0.26.0 | 2.9.0 | Fails |", "0.26.0"),
        ("vLLM 0.26", None),
        ("vLLM 0.25.1 and vLLM 0.26.0", None),
        ("It worked after a downgrade to vllm==0.25.1.", None),
        ("Could you try vLLM 0.26.0?", None),
        ("The plug-in requires vllm==0.26.0", None),
        ("However, vLLM 0.26.0 only takes 1 GB.", None),
        ("vllm>=0.26.0", None),
        ("vllm-ascend 0.26.0", None),
        ("RuntimeError: this was built for vllm 0.26.0", None),
        ("INFO 01-22 09:14:05 [a.py:1] Checkpoint saved by vllm 0.26.0", None),
    ],
)
def test_a_version(text, version):
    assert system(f"{text}\n").package("vllm").value == version


@pytest.mark.parametrize(
    ("text", "gpus"),
    [
        ("GPU: 8x A100 (80GB)", ["A100 80GB"] * 8),
        ("显卡\uff1a2 x NVIDIA GeForce RTX 4090", ["NVIDIA GeForce RTX 4090"] * 2),
        ("on h20*4", ["H20"] * 4),
        ("2x8xH200, two nodes", ["H200"] * 8),
        ("It is fine on 8xH100, but crashes on 2xL40S.", ["L40S"] * 2),
        ("GPU models and configuration : GPU 0-3: NVIDIA H200 (141 GiB each)", ["NVIDIA H200"] * 4),
        ("CUDA available: True\nGPU 0,1: NVIDIA L40S\nPyTorch: 2.8.0", ["NVIDIA L40S"] * 2),
        ("Hardware: B200", None),  # how many is not said
        ("16x H100", None),  # nor how many each machine has
        ("8xH100 and 4xA100", None),
        ("Mixtral 8x7B and Qwen3-30B-A3B x 2", None),
    ],
)
def test_gpus(text, gpus):
    listed = system(f"{text}\n").gpus
    assert (listed and [gpu.name for gpu in listed]) == gpus


@pytest.mark.parametrize(
    ("text", "driver"),
    [
        ("- NVIDIA driver: `595.71.05`", "595.71.05"),
        ("| NVIDIA-SMI 610.43.02   KMD Version: 610.43.02   CUDA UMD Version: 13.3 |", "610.43.02"),
        ("CUDA driver version: 12.4", None),
    ],
)
def test_the_driver(text, driver):
    assert system(f"{text}\n").driver.value == driver


def test_a_dump_outranks_what_is_typed_and_a_comment_is_another_machine():
    typed = "It fails on 4x A100 with vllm==0.26.0 and flashinfer 0.6.14.\n"
    mixed = system(f"{typed}\n{dump('0.11.0')}")
    assert (mixed.package("vllm").value, len(mixed.gpus), mixed.package("flashinfer-python").value) == (
        "0.11.0",
        2,
        "0.6.14",
    )
    issue = f'{{"title": "Help", "body": "It stops.", "comments": [{{"user": {{"login": "b"}}, "body": "{typed.strip()}"}}]}}'
    assert system(issue).gpus is None
