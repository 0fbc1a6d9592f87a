"""Failures that a kernel or its launch reports."""

import pytest
from support import ILLEGAL_ACCESS, causes, dump, example, finding, triage

ACCESS, ASSERT, FORK = "illegal-memory-access", "device-side-assert", "fork-cuda-reinit"
WORKSPACE, GROUP = "attention-workspace-overflow", "decode-group-size"
HINT = "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."
TRIGGERED = "RuntimeError: CUDA error: device-side assert triggered"
REINIT = "RuntimeError: Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, you must"
WARNED = "WARNING 01-01 00:00:00 [a.py:1] "


def asserted(check):
    return (
        f"../aten/src/ATen/native/cuda/A.cu:9: kernel: block: [1,0,0], thread: [64,0,0] Assertion `{check}` failed.\n"
    )


def overflow(name="batch_prefill_tmp_v", size=536346624, left=413138944):
    return (
        f"RuntimeError: Buffer overflow when allocating memory for {name} with size {size} and alignment 16, "
        f"but only {left} bytes available in AlignedAllocator. Increase the workspace buffer size."
    )


def through(file, error):
    return f'Traceback (most recent call last):\n  File "/x/site-packages/{file}", line 1, in f\n    f()\n{error}\n'


def sglang(version):
    return f"Python: 3.12.3\nCUDA available: True\nPyTorch: 2.8.0+cu128\nsglang: {version}\nsgl_kernel: 0.3.1\n\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{ILLEGAL_ACCESS}\n{HINT}", {ACCESS: "symptom"}),
        ("RuntimeError: Triton Error [CUDA]: an illegal memory access was encountered", {ACCESS: "symptom"}),
        ("Failed: Cuda error /a.cuh:455 'an illegal memory access was encountered'", {ACCESS: "symptom"}),
        ("RuntimeError: cudaErrorIllegalAddress", {ACCESS: "symptom"}),
        (f"RuntimeError: CUDA error: an illegal instruction was encountered\n{HINT}", {}),
        ("RuntimeError: HIP error: an illegal memory access was encountered", {}),
        ("Could it be that an illegal memory access was encountered?", {}),
        (f"{TRIGGERED}\n{HINT}", {ASSERT: "symptom"}),
        (asserted("srcIndex < srcSelectDimSize"), {ASSERT: "symptom"}),
        (asserted("a < b") + "RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED", {ASSERT: "symptom"}),
        ("python: /src/a.cpp:9: void f(): Assertion `a < b' failed.", {}),
        (REINIT, {FORK: "confirmed"}),
        (f"{WARNED}We must use the `spawn` multiprocessing start method. Reasons: CUDA is initialized", {}),
        ("RuntimeError: An attempt has been made to start a new process before the bootstrapping phase.", {}),
        ('# would fail with "Cannot re-initialize CUDA in forked subprocess".', {}),
        (overflow(), {WORKSPACE: "confirmed"}),
        (
            "RuntimeError: Failed to allocate memory for batch_prefill_tmp_v with size 9 and alignment 16 "
            "in AlignedAllocator",
            {WORKSPACE: "confirmed"},
        ),
        ("RuntimeError: RuntimeError: Out of workspace memory in AlignedAlloactor", {WORKSPACE: "confirmed"}),
        (f"{WARNED}Failed to initialize FlashInfer All Reduce workspace: no memory", {}),
        ("batch_decode.cu:63: Unsupported group_size: 7", {GROUP: "confirmed"}),
        (through("flashinfer/decode.py", "ValueError: Unsupported group_size: 5"), {GROUP: "confirmed"}),
        ("RuntimeError: BatchDecodeWithPagedKVCache failed to dispatch group_size 6", {GROUP: "confirmed"}),
        (
            "RuntimeError: Please set `use_tensor_cores=True` in BatchDecodeWithPagedKVCacheWrapper for group size 7",
            {GROUP: "confirmed"},
        ),
        (through("vllm/model_executor/layers/quantization/gptq.py", "ValueError: Unsupported group_size: 16"), {}),
        ("ValueError: Marlin does not support group_size = 7.", {}),
    ],
)
def test_signatures_and_look_alikes(text, expected):
    assert causes(text) == expected


def test_a_symptom_leaves_the_error_unknown_and_yields_to_its_cause():
    assert triage(ILLEGAL_ACCESS)["status"] == "unknown-error"
    assert ACCESS not in causes(example("mnnvl-null-multicast"))


def test_a_rerun_is_asked_only_with_what_the_run_lacked():
    def shown(launch):
        found = finding(f"{launch}\n\n{ILLEGAL_ACCESS}", ACCESS)
        return " ".join([*found["details"], *found["advice"]])

    assert all(words in shown("vllm serve m") for words in ("unrelated", "BLOCKING=1", "--enforce-eager"))
    assert "eager" not in shown("vllm serve m --enforce-eager")
    assert not any(w in shown("CUDA_LAUNCH_BLOCKING=1 vllm serve m --enforce-eager") for w in ("unrelated", "rerun"))
    assert "`--disable-cuda-graph`" in shown(sglang("0.5.5"))
    assert "`--disable-cuda-graph`" not in shown(sglang("1.0.1"))


@pytest.mark.parametrize(
    ("check", "kind", "bound"),
    [
        ("srcIndex < srcSelectDimSize", "index", None),
        ('idx_dim >= 0 && idx_dim < index_size && "index out of bounds"', "index", None),
        ("index out of bounds: 0 <= tl.broadcast_to(tmp34, [XBLOCK]) < 131072", "index", 131072),
        ("probability tensor contains either `inf`, `nan` or element < 0", "not-finite", None),
        ("page_size > 0", "other", None),
    ],
)
def test_the_kernels_own_assertion_is_shown(check, kind, bound):
    found = finding(asserted(check) + through("vllm/a.py", TRIGGERED), ASSERT)
    assert found["values"] == {"assertion": check, "kind": kind, "bound": bound}
    assert check in found["evidence"][0]["text"] and "unrelated" in found["details"][1]


def test_a_missing_assertion_is_asked_for():
    found = finding(TRIGGERED, ASSERT)
    assert found["values"]["assertion"] is None and "`Assertion`" in found["advice"][0]


def test_spawn_is_not_advised_to_those_who_use_it():
    assert "MULTIPROC_METHOD=spawn" in finding(dump() + REINIT, FORK)["advice"][0]
    for text in (dump(variables="VLLM_WORKER_MULTIPROC_METHOD=spawn"), sglang("0.5.5")):
        assert "MULTIPROC" not in str(finding(text + REINIT, FORK)["advice"])


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (dump("0.20.0") + overflow(), "Set `VLLM_FLASHINFER_WORKSPACE_BUFFER_SIZE=671088640`"),
        (dump("0.11.0") + overflow(), "Upgrade to vLLM 0.11.1"),
        (
            sglang("0.5.5") + overflow("batch_prefill_tmp_s", 3141632, 0),
            "Set `SGLANG_FLASHINFER_WORKSPACE_SIZE=1073741824`",
        ),
        (sglang("0.5.3") + overflow(), "Upgrade to SGLang 0.5.4"),
        (dump("0.20.0") + overflow("batch_prefill_merge_indptr"), "Lower `--max-num-seqs`"),
    ],
)
def test_the_workspace_that_is_advised(text, advice):
    assert finding(text, WORKSPACE)["advice"][0].startswith(advice)


def test_sglang_users_learn_that_the_variable_may_be_overwritten():
    assert "overwrites" in finding(sglang("0.5.5") + overflow(), WORKSPACE)["cautions"][0]


@pytest.mark.parametrize(
    ("machine", "size", "advice"),
    [
        (dump("0.9.2"), 7, "VLLM_FLASHINFER_FORCE_TENSOR_CORES=1"),
        (dump("0.11.0"), 7, "use_tensor_cores=True"),
        (sglang("0.5.5"), 5, "SGLANG_FLASHINFER_USE_TENSOR_CORE=true"),
        (dump("0.26.0", "0.6.14"), 6, "FlashInfer 0.6.18"),
    ],
)
def test_how_tensor_cores_are_turned_on(machine, size, advice):
    assert advice in str(finding(f"{machine}batch_decode.cu:63: Unsupported group_size: {size}", GROUP)["advice"])
