import pytest
from support import ILLEGAL_ACCESS, dump, triage

import diagtools
from diagtools.output.export.static_page import render_document
from diagtools.output.views.terminal import Terminal

MODEL = "vllm/model_executor/models/llama.py:forward"


def crash(*frames, error="KeyError: 'k'", prefix="", code="call()"):
    """Return a traceback through these frames, each given as `file:function`."""
    lines = ["Traceback (most recent call last):"]
    for file, function in (frame.split(":") for frame in frames):
        if "/" in file:
            folder = "/opt/site-packages"
        elif file == "queue.py":
            folder = "/usr/lib/python3.12"
        else:
            folder = "/srv"
        lines += [f'  File "{folder}/{file}", line 7, in {function}', f"    {code}"]
    return "".join(f"{prefix}{line}\n" for line in (*lines, *error.splitlines()))


def clues(text):
    """Return the clues of a report, as JSON data."""
    return triage(text)["clues"]


@pytest.mark.parametrize(
    "plumbing",
    [
        "vllm/compilation/cuda_graph.py:__call__",
        "vllm/_custom_ops.py:rms_norm",
        "vllm/v1/serial_utils.py:run_method",
        "torch/_ops.py:__call__",
    ],
)
def test_the_site_is_past_the_plumbing(plumbing):
    assert triage(crash("vllm/v1/engine/core.py:step", MODEL, plumbing))["crash_site"]["function"] == "forward"


def test_plumbing_is_the_site_of_its_own_checks():
    text = crash(
        "vllm/v1/engine/core.py:__init__",
        "vllm/v1/executor/multiproc_executor.py:_init_executor",
        error="AssertionError",
        code="assert size == ranks",
    )
    assert triage(text)["crash_site"]["function"] == "_init_executor"


@pytest.mark.parametrize(
    ("text", "package"),
    [
        (crash(MODEL), "vllm"),
        (crash(MODEL, "transformers/utils.py:get"), "transformers"),
        (crash(MODEL, "queue.py:get"), "vllm"),
        (crash(MODEL, "modeling_own.py:forward"), None),
        (crash(MODEL, "torch/_ops.py:__call__", code="torch.ops.sgl_kernel.rmsnorm(x)"), "sgl_kernel"),
        (crash(MODEL, "torch/_ops.py:__call__", code="torch.ops._C.rms_norm(x)"), "vllm"),
        (
            crash(MODEL, error="RuntimeError: Error in function 'f' at /x/flashinfer/data/include/a.cuh:3: no"),
            "flashinfer",
        ),
        ("KeyError: 'k'", None),
    ],
)
def test_the_package_that_really_raised(text, package):
    assert clues(text)["raised_by"] == package


@pytest.mark.parametrize(
    ("frames", "phase"),
    [
        (["main.py:<module>", "vllm/config/model.py:<module>"], "import"),
        (
            ["vllm/entrypoints/openai/api_server.py:<module>", "vllm/engine/arg_utils.py:create_engine_config"],
            "start-up",
        ),
        (["vllm/v1/engine/core.py:__init__", "vllm/v1/worker/gpu_worker.py:load_model"], "load"),
        (["vllm/v1/worker/gpu_model_runner.py:profile_run", "torch/_dynamo/convert_frame.py:_compile"], "compile"),
        (["vllm/v1/worker/gpu_model_runner.py:profile_run", "torch/_dynamo/eval_frame.py:_fn", MODEL], "warm-up"),
        (
            [
                "vllm/v1/worker/gpu_worker.py:compile_or_warm_up_model",
                "vllm/v1/worker/gpu_model_runner.py:capture_model",
            ],
            "graph capture",
        ),
        (["sglang/srt/managers/scheduler.py:event_loop_normal"], "serving"),
        ([MODEL], None),
    ],
)
def test_the_phase(frames, phase):
    assert clues(crash(*frames))["phase"] == phase


def test_the_process():
    assert clues(crash(MODEL, prefix="(EngineCore_DP0 pid=1) "))["process"] == "engine core"
    assert clues(crash("sglang/srt/managers/scheduler.py:run_scheduler_process"))["process"] == "scheduler"
    assert clues(crash(MODEL))["process"] is None


def test_a_late_error_may_blame_a_bystander():
    fault, caveat = (
        crash(MODEL, error=ILLEGAL_ACCESS),
        "\nCUDA kernel errors might be asynchronously reported at some other API call",
    )
    assert clues(fault)["may_be_bystander"]
    assert clues("CUDA_LAUNCH_BLOCKING=1 vllm serve m\n" + fault)["may_be_bystander"]
    assert not clues("CUDA_LAUNCH_BLOCKING=1 vllm serve m --enforce-eager\n" + fault)["may_be_bystander"]
    assert not clues(crash(MODEL, error="RuntimeError: CUDA error: invalid device ordinal" + caveat))[
        "may_be_bystander"
    ]
    other = diagtools.diagnose(crash(MODEL, error="RuntimeError: CUDA error: misaligned address" + caveat))
    assert "may not be the cause" in " ".join(Terminal().diagnosis(other).split())


@pytest.mark.parametrize(
    ("text", "has", "lacks"),
    [
        (
            crash(MODEL, error="RuntimeError: CUDA error: misaligned address"),
            "`CUDA_LAUNCH_BLOCKING=1` and `--enforce-eager`",
            "NCCL",
        ),
        ("vllm serve m --enforce-eager\n" + crash(MODEL, error=ILLEGAL_ACCESS), "CUDA_LAUNCH_BLOCKING=1", "eager"),
        (
            crash(MODEL, error="RuntimeError: HIP error: an illegal memory access was encountered"),
            "AMD_SERIALIZE_KERNEL=3",
            "CUDA",
        ),
        (crash(MODEL, error="RuntimeError: NCCL error: invalid usage"), "NCCL_DEBUG=INFO", "eager"),
        (
            "NCCL_DEBUG=INFO vllm serve m\n" + crash(MODEL, error="RuntimeError: NCCL error: invalid usage"),
            "newest",
            "NCCL",
        ),
        (crash("sglang/srt/model_executor/cuda_graph_runner.py:capture"), "--disable-cuda-graph", "--enforce-eager"),
        ("Segmentation fault (core dumped)", "PYTHONFAULTHANDLER=1", "eager"),
    ],
)
def test_the_one_rerun(text, has, lacks):
    assert has in clues(text)["rerun"] and lacks not in clues(text)["rerun"]


def test_only_what_is_missing_is_asked_for():
    loading = crash("vllm/v1/worker/gpu_worker.py:load_model")
    assert [question.split()[1] for question in clues(loading)["ask"]] == ["output", "whole", "checkpoint's"]
    assert len(clues(dump() + "vllm serve m -tp 2\n" + loading)["ask"]) == 1


def test_a_signal_is_explained_only_where_no_error_does():
    assert clues("vllm-1 exited with code 137")["signal"] == "SIGKILL"
    assert clues(crash(MODEL) + "Killed\n")["signal"] is None


def test_the_reply_has_the_clues_and_the_questions():
    text = dump("0.11.0") + "vllm serve m --port 1 --block-size 32 --gpu-memory-utilization 0.9 --kv-cache-dtype fp8\n"
    reply = render_document(
        ".md", diagtools.diagnose(text + crash(MODEL, error="RuntimeError: NCCL error: invalid usage")), []
    )
    assert all(part in reply for part in ("llama.py:7", "NCCL_DEBUG=INFO")) and "kv_cache_dtype" not in reply
    assert "gpu_memory_utilization" not in reply and "port=" not in reply
    assert "py-spy dump" in render_document(".md", diagtools.diagnose(f"It hangs\n\n{text}"), [])
