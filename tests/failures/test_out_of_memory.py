import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import causes, dump, finding

OOM, CAPTURE = "cuda-oom", "oom-capture-warmup"
SERVE = dump("0.20.0", gpu="NVIDIA H100 80GB HBM3", count=4) + "vllm serve m -tp 2 --gpu-memory-utilization 0.95\n\n"
LOGGED = "INFO 03-27 10:29:03 [model_runner.py:1442] "
CAPTURING = (
    f"{LOGGED}Capturing cudagraphs for decoding. If out-of-memory error occurs during cudagraph capture, "
    "consider decreasing `gpu_memory_utilization`.\n"
)
CAPTURED = f"{LOGGED}Graph capturing finished in 9 secs, took 0.46 GiB\n"


def message(asked="512.00 MiB", free="100.00 MiB", holders=None, allocated="78.00 GiB", idle="50.00 MiB"):
    holders = "Including non-PyTorch memory, this process has 79.00 GiB memory in use. " if holders is None else holders
    return (
        f"CUDA out of memory. Tried to allocate {asked}. GPU 0 has a total capacity of 79.25 GiB of which {free} is "
        f"free. {holders}Of the allocated memory {allocated} is allocated by PyTorch, and {idle} is reserved by "
        "PyTorch but unallocated. If reserved but unallocated memory is large try setting PYTORCH_CUDA_ALLOC_CONF"
    )


def raised(*functions, error=None, package="vllm", code="step()"):
    frames = "".join(f'  File "/x/site-packages/{package}/a.py", line 1, in {name}\n    {code}\n' for name in functions)
    return f"Traceback (most recent call last):\n{frames}{error or 'torch.OutOfMemoryError: ' + message()}\n"


def process(size, pid=7):
    return f"Process {pid} has {size} memory in use. "


@pytest.mark.parametrize(
    ("text", "shortage"),
    [
        (message(), "full"),
        (message().replace("capacity", "capacty"), "full"),
        (message(asked="2.00 MiB", free="0 bytes", idle="300.00 MiB"), "full"),
        (message(allocated="70.00 GiB", idle="8.00 GiB"), "fragmentation"),
        (message(asked="9.00 GiB", allocated="76.00 GiB", idle="2.00 GiB"), "full"),
        (message(asked="128.00 GiB"), "oversized"),
        (message(holders=process("79.00 GiB")), "full"),
        (message(holders=process("520.00 MiB") + process("78.50 GiB", 8)), "full"),
        (message(holders=process("70.00 GiB") + process("9.00 GiB", 8), allocated="8.00 GiB"), "other-process"),
        (message(holders=process("9.00 GiB"), allocated="8.00 GiB"), "other-process"),
        (message(holders=process("79.00 GiB"), allocated="107.09 GiB"), "full"),  # sleep mode counts unmapped memory
        (message(holders="", allocated="8.00 GiB"), "full"),
        (message(free="70.00 GiB", holders="8.00 GiB allowed; ", allocated="7.80 GiB"), "capped"),
        (message(allocated="70.00 GiB", idle="8.00 GiB").replace(" GPU 0", "\nGPU 0"), "fragmentation"),
        (
            "CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 23.69 GiB total capacity; 18.00 GiB already "
            "allocated; 500.00 MiB free; 22.50 GiB reserved in total by PyTorch)",
            "fragmentation",
        ),
        ("CUDA out of memory. Tried to allocate 896.00 MiB. GPU", None),
        ("CUDA error: out of memory", None),
        ("Triton Error [CUDA]: out of memory", None),
    ],
)
def test_the_figures_tell_the_kind_of_shortage(text, shortage):
    found = finding(f"RuntimeError: {text}", OOM)
    shows_the_cause = shortage in ("fragmentation", "other-process", "capped")  # an engine's bug fills a GPU too
    assert found["confidence"] == ("confirmed" if shows_the_cause else "symptom")
    assert found["values"]["shortage"] == shortage


def test_the_first_advice_follows_the_kind_of_shortage():
    def found(**figures):
        return finding(SERVE + f"torch.OutOfMemoryError: {message(**figures)}", OOM)

    assert "from 0.95 to 0.9," in found()["advice"][0]
    assert found(asked="8.00 GiB")["values"]["suggested_fraction"] == 0.75
    assert "expandable" not in str(found()["advice"])
    fragmented = found(allocated="70.00 GiB", idle="8.00 GiB")
    assert "expandable_segments:True" in fragmented["advice"][0] and "custom all-reduce" in fragmented["cautions"][0]
    shared = found(holders=process("9.00 GiB"), allocated="8.00 GiB")
    assert "nvidia-smi" in shared["advice"][0] and "70.2 GiB" in shared["details"][0]


@pytest.mark.parametrize(
    ("functions", "phase", "advice"),
    [
        (["init_device"], "start", "nvidia-smi"),
        (["wake_up"], "waking", "nvidia-smi"),
        (["load_model", "create_weights"], "weights", "--tensor-parallel-size 4"),
        (["determine_available_memory", "profile_run", "execute_model"], "profiling", "--max-num-batched-tokens"),
        (["initialize_kv_cache"], "kv-cache", "--gpu-memory-utilization"),
        (["execute_model"], "serving", "--gpu-memory-utilization"),
    ],
)
def test_the_fraction_is_advised_only_once_there_is_a_kv_cache(functions, phase, advice):
    found = finding(SERVE + raised(*functions), OOM)
    assert found["values"]["phase"] == phase and advice in found["advice"][0]
    assert ("utilization" in str(found["advice"])) == (phase in ("kv-cache", "serving"))


def test_the_fraction_starts_from_the_releases_default_or_from_sglangs_flag():
    assert (
        finding(SERVE.replace(" --gpu-memory-utilization 0.95", "") + raised("f"), OOM)["values"]["suggested_fraction"]
        == 0.87
    )
    launch = "python -m sglang.launch_server --model-path m --mem-fraction-static 0.85\n\n"
    assert finding(launch + raised("run_batch", package="sglang"), OOM)["values"]["suggested_fraction"] == 0.8


def test_sglang_gets_its_own_flags():
    assert "gpu-memory" not in str(finding(raised("run_batch", package="sglang"), OOM)["advice"])
    advice = " ".join(finding(raised("init_cuda_graphs", package="sglang"), CAPTURE)["advice"])
    assert "--mem-fraction-static" in advice and "--cuda-graph-max-bs" in advice and "eager" not in advice


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (raised("compile_or_warm_up_model", "capture_model"), CAPTURE),
        (raised("capture_end", error="RuntimeError: CUDA error: out of memory"), CAPTURE),
        (f"Exception: Capture cuda graph failed: {message()}", CAPTURE),
        (f"Exception: Capture prefill CUDA graph failed: {message()}", CAPTURE),
        (
            "RuntimeError: CUDA out of memory occurred when warming up pooler (task=embed) with 8 dummy requests.",
            CAPTURE,
        ),
        (f"{CAPTURING}torch.OutOfMemoryError: {message()}", CAPTURE),
        (f"{CAPTURING}{CAPTURED}torch.OutOfMemoryError: {message()}", OOM),
        (CAPTURING + raised("execute_model"), OOM),
        (f"{CAPTURING}{CAPTURED}", None),
        ("Exception: Capture cuda graph failed: x\nPossible solutions:\n1. set --mem-fraction-static to less", None),
        (
            raised("_allocate_kv_cache", error="RuntimeError: CUDA error: out of memory", code="f(pin_memory=True)"),
            None,
        ),
        (
            raised("run", error="ValueError: x", code='raise RuntimeError("CUDA out of memory. Tried to allocate")'),
            None,
        ),
        (raised("allocate_cpu_cache", error="RuntimeError: CUDA error: out of memory"), None),
        ("torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB.", None),
        ("ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.", None),
        (f"WARNING 01-01 00:00:00 [tuner.py:1] Skipping a tactic: {message()}", None),
        ("Is this what they call CUDA error: out of memory?", None),
    ],
)
def test_capture_is_told_from_other_shortages_and_from_look_alikes(text, cause):
    assert [name for name in causes(text) if name in (OOM, CAPTURE)] == ([cause] if cause else [])


@pytest.mark.parametrize(("outer", "fraction"), [("profile_run", None), ("compile_or_warm_up_model", 0.9)])
def test_the_sampler_warm_up_names_its_own_batch(outer, fraction):
    wrapper = "RuntimeError: CUDA out of memory occurred when warming up sampler with 1024 dummy requests."
    link = "\nThe above exception was the direct cause of the following exception:\n\n"
    found = finding(SERVE + raised("_dummy_sampler_run") + link + raised(outer, error=wrapper), CAPTURE)
    assert "from 1024 to 512" in found["advice"][0] and found["values"]["suggested_fraction"] == fraction


sizes = st.builds("{} {}".format, st.sampled_from(["0", "0.00", "1.5", "9" * 12]), st.sampled_from(["bytes", "GiB"]))


@given(sizes, sizes, sizes, sizes, sizes, st.sampled_from(["0", "0.01", "1", "nan", "9e99", "$F"]))
def test_any_figures_give_a_usable_fraction_or_none(asked, total, free, allocated, idle, fraction):
    text = message(asked, free, process(allocated), allocated, idle).replace("79.25 GiB", total)
    found = finding(f"vllm serve m --gpu-memory-utilization {fraction}\n\nRuntimeError: {text}", OOM)
    assert found["advice"] and 0.3 <= (found["values"]["suggested_fraction"] or 0.5) < 1
