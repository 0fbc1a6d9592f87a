"""kv-cache-too-small and free-memory-on-startup, which want the share moved in opposite ways."""

import dataclasses

import pytest
from machines import environment, pcie
from support import SHARED, causes, confidences, dump, finding, needs_shared

import diagtools
from diagtools.analysis.matching.findings import find_failures
from diagtools.facts.fact import Fact
from diagtools.facts.launch import Launch
from diagtools.facts.report import Report
from diagtools.facts.system import Environment, Gpu, System

KV, FREE = "kv-cache-too-small", "free-memory-on-startup"
INFO = "INFO 01-01 00:00:00 [gpu_worker.py:1] "
H100 = "NVIDIA H100 80GB HBM3"
TOO_LONG = "ValueError: To serve at least one request with the models's max seq len (131072), (16.00 GiB KV cache is needed, which is larger than the available KV cache memory (14.50 GiB). Based on the available memory, the estimated maximum model length is 118784. Try increasing `gpu_memory_utilization`."
NONE_LEFT = "ValueError: No available memory for the cache blocks. Try increasing `gpu_memory_utilization` when initializing the engine."
OLD = "ValueError: The model's max seq len (32768) is larger than the maximum number of tokens that can be stored in KV cache (3664). Try increasing `gpu_memory_utilization`."
NO_ROOM = "ValueError: Loaded weights leave no GPU memory for the KV cache under --mem-fraction-static=0.6. Raise --mem-fraction-static above 0.743 (minimum viable = 1 - (available - reserved)/pre = 0.7421)."
TAKEN = "ValueError: Free memory on device {}({}/79.18 GiB) on startup is less than desired GPU memory utilization (0.99, 78.39 GiB)."
UNBALANCED = "The memory capacity is unbalanced. Some GPUs may be occupied by other processes. min_per_gpu_memory=20.5401611328125, local_gpu_memory=78.1, local_gpu_memory * 0.9=70.29"


def advice(text, failure):
    return " ".join(finding(text, failure)["advice"])


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        (TOO_LONG, KV),
        (TOO_LONG.replace("models's", "model's"), KV),
        (TOO_LONG.removeprefix("ValueError: "), KV),
        (OLD, KV),
        (NONE_LEFT, KV),
        (NO_ROOM, KV),
        ("RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.", KV),
        (TAKEN.format("", 10.5), FREE),
        (TAKEN.format("cuda:3 ", 0.0), FREE),
        (f"ValueError: {UNBALANCED}", FREE),
        (f"{INFO}Available KV cache memory: 8.72 GiB", None),
        (
            f"{INFO}Free memory on device (78.6/79.18 GiB) on startup. Desired GPU memory utilization is (0.9, 71.26 GiB).",
            None,
        ),
        (
            "AssertionError: Error in memory profiling. Initial free memory 70.0 GiB, current free memory 75.0 GiB.",
            None,
        ),
        (f"WARNING 01-01 00:00:00 [model_runner.py:1] {UNBALANCED}", None),
        ('    raise ValueError("No available memory for the cache blocks. "', None),
        ("Why would it say No available memory for the cache blocks?", None),
        (TAKEN.format("", 0).replace("79.18", "0"), None),
    ],
)
def test_signatures_and_look_alikes(text, failure):
    assert [name for name in causes(text) if name in (KV, FREE)] == ([failure] if failure else [])


@needs_shared
def test_real_reports_get_their_own_numbers():
    assert "--max-model-len 121840" in advice((SHARED / "reports/log-kv-cache-too-small.txt").read_text(), KV)
    assert "--gpu-memory-utilization 0.66" in advice(
        (SHARED / "reports/log-free-memory-at-startup.txt").read_text(), FREE
    )


def test_the_length_that_fits_and_auto_only_where_it_exists():
    assert "--max-model-len 3664" in advice(OLD, KV)
    assert "--max-model-len 118784" in advice(dump("0.13.0") + TOO_LONG, KV)
    assert "--max-model-len auto" not in advice(dump("0.13.0") + TOO_LONG, KV)
    assert "--max-model-len auto" in advice(dump("0.14.0") + TOO_LONG, KV)
    assert "--max-model-len" not in advice(NONE_LEFT, KV)


@pytest.mark.parametrize(
    ("vllm", "flags", "share"),
    [
        ("0.19.1", "", 0.92),  # 1.5 GiB is 2% of the card
        ("0.20.0", "", 0.94),
        ("0.20.0", "--gpu-memory-utilization 0.5", 0.52),
        ("0.20.0", "--gpu-memory-utilization 0.94", None),
        ("0.20.0", "--gpu-memory-utilization $SHARE", None),
        ("0.20.0", "--kv-cache-memory-bytes 15569256448", None),
        ("0.35.0", "", None),
    ],
)
def test_the_share_that_would_suffice(vllm, flags, share):
    text = f"{dump(vllm, gpu=H100)}vllm serve m {flags}\n{TOO_LONG}"
    assert finding(text, KV)["values"]["gpu_memory_utilization"] == share


def test_the_share_is_not_raised_where_that_does_nothing():
    for text in (
        f"vllm serve m --gpu-memory-utilization 0.98\n{TOO_LONG}",
        f"vllm serve m --kv-cache-memory-bytes 1000\n{TOO_LONG}",
        NONE_LEFT.replace("gpu_memory_utilization", "VLLM_CPU_KVCACHE_SPACE"),
        NONE_LEFT.partition("Try")[0] + "The extensible KV cache already takes all device memory left after the model",
    ):
        assert "--gpu-memory-utilization" not in advice(text, KV)


def test_sglang_gets_its_own_flag():
    assert "`--mem-fraction-static` from 0.6 to well above 0.743" in advice(NO_ROOM, KV)
    assert "No share is high enough" in advice(NO_ROOM.replace("0.743", "0.993"), KV)
    assert finding(f"RuntimeError: {UNBALANCED}", FREE)["values"] == {"free_gib": 20.5401, "free_gib_elsewhere": 78.1}


@pytest.mark.parametrize(
    ("free", "share", "first"), [(78.2, 0.98, "Lower"), (60, 0.75, "Lower"), (12, 0.15, "Stop"), (0.4, None, "Stop")]
)
def test_the_share_that_fits_in_free_memory(free, share, first):
    found = finding(TAKEN.format("", free), FREE)
    assert (found["values"]["gpu_memory_utilization"], found["advice"][0].split()[0]) == (share, first)


def checked(vllm, free_mib, total_mib=81559, whole=True, visible=None, **settings):
    """What `check` would hold of a machine with these GPUs."""
    gpus = tuple(
        Gpu(index, "a GPU", details={"memory_free_mib": Fact(str(free)), "memory_total_mib": Fact(str(total_mib))})
        for index, free in enumerate(free_mib)
    )
    variables = {"CUDA_VISIBLE_DEVICES": Fact(visible)} if visible else {}
    machine = Environment(System(packages={"vllm": Fact(vllm)}, gpus=gpus), variables=variables)
    launch = Launch("vllm serve", {name: Fact(str(value)) for name, value in settings.items()}, whole=whole)
    report = Report(engine="vllm", platform="cuda", environments=(machine,), launches=(launch,))
    return {found.id: dataclasses.asdict(found) for found in find_failures(report) if found.id in (KV, FREE)}


@pytest.mark.parametrize(
    ("vllm", "free", "options", "predicted"),
    [
        ("0.27.0", [60000], {}, True),
        ("0.27.0", [60000], {"gpu_memory_utilization": 0.7}, False),
        ("0.27.0", [81000], {}, False),
        ("0.27.0", [81000, 100], {}, False),
        ("0.27.0", [81000, 100], {"tensor_parallel_size": 2}, True),
        ("0.27.0", [81000, 100], {"visible": "1"}, True),
        ("0.27.0", [100, 81000], {"visible": "GPU-5eed"}, False),
        ("0.27.0", [100, 81000], {"distributed_executor_backend": "ray"}, False),
        ("0.27.0", [100], {"whole": False}, False),
        ("0.34.0", [100], {"gpu_memory_utilization": 0.9}, False),
    ],
)
def test_too_little_free_memory_is_predicted_for_the_gpus_of_the_launch(vllm, free, options, predicted):
    assert (FREE in checked(vllm, free, model="m", **options)) == predicted


LLAMA = "meta-llama/Llama-3.1-8B-Instruct"


@pytest.mark.parametrize(
    ("total", "options", "predicted"),
    [
        (24564, {}, True),
        (24564, {"max_model_len": 8192}, False),
        (24564, {"max_model_len": "auto"}, False),
        (24564, {"tensor_parallel_size": 2}, False),
        (24564, {"quantization": "fp8"}, False),
        (24564, {"cpu_offload_gb": 10}, False),
        (24564, {"model": f"{LLAMA}-AWQ"}, False),
        (81559, {}, False),
        (81559, {"gpu_memory_utilization": 0.3}, True),
    ],
)
def test_a_cache_that_cannot_fit_is_predicted(total, options, predicted):
    assert (KV in checked("0.27.0", [total] * 2, total, **{"model": LLAMA, **options})) == predicted


def test_a_pasted_command_without_the_gpus_size_predicts_nothing():
    assert KV not in confidences(f"{dump('0.27.0', gpu='NVIDIA GeForce RTX 4090')}vllm serve {LLAMA}")


def test_check_predicts_from_what_the_driver_measures(plug_in, tmp_path):
    plug_in(pcie())
    python = environment(tmp_path / "env", {"vllm": "0.27.0"})
    result = diagtools.check_launch("vllm serve Qwen/Qwen3-32B --gpu-memory-utilization 0.5", python=python, quick=True)
    assert (result.status, result.failure_ids) == ("problem", [KV])
