"""The settings that differ from a release's defaults, and the tables against the released code."""

import pytest
from packaging.version import Version
from support import dump, released

import diagtools
from diagtools.analysis.settings.changed import COMPUTED, UNSET, changed_settings
from diagtools.facts.fact import Fact, Place
from diagtools.facts.launch import Launch
from diagtools.facts.report import Report
from diagtools.facts.system import Environment, System
from diagtools.upstream.release_files import Sources
from scripts.read_defaults import read_defaults

CONFIG = (
    "INFO 01-01 00:00:00 [core.py:1] Initializing a V1 LLM engine (v0.11.0) with config: model='m', dtype=torch.bfloat16, "
    "tensor_parallel_size=2, pipeline_parallel_size=1, data_parallel_size=1, quantization=None, enforce_eager=False, "
    "kv_cache_dtype=auto, enable_prefix_caching=True\n"
)


def changed(text):
    """Return the report's changed settings as tuples."""
    return [tuple(setting) for setting in changed_settings(diagtools.diagnose(text).report)]


def report_of(engine, version, launched=(), logged=()):
    """Return a report with these settings in its command and in its log."""
    system = System(packages={engine: Fact(version)})
    launch = Launch("serve", {name: Fact(value, Place("r", 1)) for name, value in dict(launched).items()})
    stated = {name: Fact(value, Place("r", 9)) for name, value in dict(logged).items()}
    return Report(engine=engine, environments=(Environment(system),), launches=(launch,), logged=stated)


def test_what_repeats_a_default_or_only_says_where_is_left_out():
    command = (
        "vllm serve m -tp 2 -pp 1 --dtype auto --gpu-memory-utilization 0.90 --port 1 --host h --served-model-name n"
    )
    assert changed(f"{dump()}VLLM_USE_V1=1 {command} --enforce-eager --made-up 3") == [
        ("model", "m", None),
        ("tensor_parallel_size", "2", "1"),
        ("enforce_eager", "true", "false"),
        ("made_up", "3", None),
    ]


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("0.11.0", []),
        ("0.27.0", [("gpu_memory_utilization", "0.9", "0.92")]),
        ("0.11.1rc3.dev47", []),
        ("0.19.1rc1.dev5", [("gpu_memory_utilization", "0.9", None)]),  # it changed in 0.20.0
        (None, [("gpu_memory_utilization", "0.9", None)]),
    ],
)
def test_the_default_is_that_of_the_reporters_release(version, expected):
    assert changed_settings(report_of("vllm", version, {"gpu_memory_utilization": "0.9"})) == expected


@pytest.mark.parametrize("version", ["99.0", "0.2.0"])
def test_a_release_outside_the_table_has_no_known_defaults(version):
    assert changed_settings(report_of("vllm", version, {"dtype": "half"})) == [("dtype", "half", None)]


def test_of_a_dump_only_the_variables_that_an_engine_reads_count():
    variables = "NCCL_VERSION=2.2\nNVIDIA_PRODUCT_NAME=CUDA\nLD_LIBRARY_PATH=/x\nNCCL_P2P_DISABLE=1\nVLLM_USE_V1=0"
    assert changed(dump(variables=variables)) == [("NCCL_P2P_DISABLE", "1", None), ("VLLM_USE_V1", "0", "1")]


def test_what_the_engine_worked_out_is_not_the_reporters_choice():
    assert changed(CONFIG) == [("model", "m", None), ("tensor_parallel_size", "2", "1")]
    assert ("dtype", "bfloat16", "auto") in changed("vllm serve m --dtype bfloat16\n" + CONFIG)


def test_sglangs_logged_options():
    logged = {"tensor_parallel_size": "8", "data_parallel_size": "1", "dtype": "auto", "random_seed": "77"}
    logged |= {"mem_fraction_static": "0.83", "context_length": "4096", "disable_radix_cache": "false"}
    expected = [("tensor_parallel_size", "8", "1"), ("context_length", "4096", UNSET)]
    assert changed_settings(report_of("sglang", "0.5.5", logged=logged)) == expected


@pytest.mark.parametrize(
    ("project", "version", "read_by_eye"),
    [
        ("vllm", "0.11.0", {"kv_cache_dtype": "auto", "VLLM_FLASHINFER_MOE_BACKEND": "throughput", "swap_space": "4"}),
        ("vllm", "0.35.0", {"seed": "0", "VLLM_CACHE_ROOT": COMPUTED, "compilation_config.custom_ops": "[]"}),
        ("sglang", "0.5.9", {"max_prefill_tokens": "16384", "tensor_parallel_size": "1", "context_length": UNSET}),
    ],
)
def test_the_table_agrees_with_the_released_code(project, version, read_by_eye):
    released(project, version)
    with Sources(budget=0) as sources:
        real = read_defaults(sources.release(project, Version(version)))
    assert real.items() >= read_by_eye.items()
    listed = changed_settings(report_of(project, version, dict.fromkeys(real.keys() - {"model"}, "other")))
    assert len(listed) > 300
    assert {name: default or COMPUTED for name, _, default in listed}.items() <= real.items()
