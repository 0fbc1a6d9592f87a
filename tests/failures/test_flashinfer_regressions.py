"""Four bugs that a later FlashInfer fixes: their look-alikes, their advice, and their ranges on real releases."""

import pytest
from support import ILLEGAL_ACCESS, causes, confidences, dump, example, finding, released

from diagtools.analysis.matching.catalogue import get_failure
from diagtools.tasks.reproduce.plan import Plan
from diagtools.tasks.reproduce.sweep import run_probes

ANNOTATION, READ_ONLY = "fd-exchange-array-annotation", "cubin-folder-read-only"
DTYPE, STUB = "fp4-moe-weights-dtype", "cudart-stub-shadowing"
SEEN, HEALTHY, LACKING = "failure-seen", "healthy", "not-applicable"
# FlashInfer has no wheel before 0.5.0, so two ranges have no release before them.
BOUNDARIES = {
    ANNOTATION: {"0.6.15.post1": LACKING, "0.6.16": SEEN, "0.6.16.post3": SEEN, "0.6.16.post4": HEALTHY},
    READ_ONLY: {"0.6.4": HEALTHY, "0.6.5": SEEN, "0.6.15.post1": SEEN, "0.6.16": HEALTHY},
    DTYPE: {"0.5.0": SEEN, "0.6.14": SEEN, "0.6.15": HEALTHY},
    STUB: {"0.5.0": SEEN, "0.7.0.post1": SEEN, "0.7.1": HEALTHY},
}

FD_EXCHANGE, CUDA_IPC = "flashinfer/comm/fd_exchange.py", "flashinfer/comm/cuda_ipc.py"
ON_310 = "TypeError: 'type' object is not subscriptable"
ON_311 = "TypeError: type 'array.array' is not subscriptable"
CUBINS = "/x/site-packages/flashinfer_cubin/cubins"
DENIED = "PermissionError: [Errno 13] Permission denied: "
NO_FOLDER = f"{DENIED}'{CUBINS}/flashinfer'"
NO_RESET = "/x/site-packages/tilelang/lib/libcudart_stub.so: undefined symbol: cudaDeviceReset"
CAUGHT = f"[2026-07-01 10:00:00 TP0] Failed to initialize FlashInfer workspace (backend=trtllm): {NO_RESET}.\n"
SGLANG = "[pip3] sglang==0.5.16\n[pip3] flashinfer-python==0.6.14\npython -m sglang.launch_server --model-path m\n"


def raised(error, *files, function="f"):
    frames = "".join(f'  File "/x/site-packages/{file}", line 1, in {function}\n    g()\n' for file in files)
    return f"Traceback (most recent call last):\n{frames}{error}\n"


def advice(text, failure):
    return " ".join(finding(text, failure)["advice"])


@pytest.fixture(scope="module")
def runs():
    plan = Plan.checked(list(BOUNDARIES), sweep=True)
    probes = [(f, released("flashinfer-python", v).version) for f in plan.failures for v in BOUNDARIES[f.id]]
    done = run_probes(plan, probes, progress=False)
    return {(failure.id, version): run for (failure, version), run in zip(probes, done, strict=True)}


@pytest.mark.parametrize("failure", BOUNDARIES)
def test_the_range_is_the_one_that_the_released_code_shows(runs, failure):
    (stated,) = get_failure(failure).affected
    for version, outcome in BOUNDARIES[failure].items():
        run = runs[failure, version]
        assert run.outcome == outcome, run
        assert (stated.status(version) == "affected") == (outcome == SEEN), version


def test_the_weights_come_back_two_to_a_number(runs):
    broken, fixed = (runs[DTYPE, version].observed for version in ("0.6.14", "0.6.15"))
    assert (broken["dtype"], broken["returned"]) == ("float32", pytest.approx([0.2505, 0.3755, 0, 0], abs=1e-4))
    assert (fixed["dtype"], fixed["returned"]) == ("bfloat16", [0.75, 0.25, 0.625, 0.375])


@pytest.mark.parametrize(("failure", "version"), [(READ_ONLY, "0.6.5"), (STUB, "0.5.0")])
def test_an_error_names_no_scratch_folder(runs, failure, version):
    assert "…/" in runs[failure, version].error.message


@pytest.mark.parametrize(
    ("python", "text", "confidence"),
    [
        ("3.10.12", raised(ON_310, FD_EXCHANGE), "confirmed"),
        ("3.11.9", raised(ON_311, FD_EXCHANGE), "confirmed"),
        ("3.11.9", ON_311, "confirmed"),
        ("3.12.3", raised(ON_311, FD_EXCHANGE), "unexpected"),
        ("3.10.12", ON_310, None),
        ("3.10.12", raised(ON_310, "vllm/utils.py"), None),
        ("3.11.9", raised(ON_311, FD_EXCHANGE, "other/arrays.py"), None),
        ("3.11.9", raised("TypeError: 'NoneType' object is not subscriptable", FD_EXCHANGE), None),
        ("3.11.9", "vllm serve m -tp 2", "at-risk"),
        ("3.11.9", "vllm serve m", None),
        ("3.12.3", "vllm serve m -tp 2", None),
        ("3.11.9", f"vllm serve m -tp 2\n{ILLEGAL_ACCESS}", None),
    ],
)
def test_the_annotation_needs_an_old_python_and_its_own_file(python, text, confidence):
    assert confidences(dump("0.27.0", "0.6.16.post3", python) + text).get(ANNOTATION) == confidence


@pytest.mark.parametrize(
    ("vllm", "flashinfer", "at_risk"),
    [("0.26.0", None, False), ("0.28.0", None, True), ("0.28.0", "0.6.16.post4", False), ("0.29.0", None, False)],
)
def test_the_annotation_is_predicted_from_the_pin_unless_another_release_is_installed(vllm, flashinfer, at_risk):
    assert (ANNOTATION in confidences(dump(vllm, flashinfer, "3.10.12") + "vllm serve m -tp 2")) == at_risk


@pytest.mark.parametrize(
    ("error", "matches"),
    [
        (NO_FOLDER, True),
        (f"{DENIED}'{CUBINS}/flashinfer/trtllm/gemm/trtllmGen_gemm_export.lock'", True),
        (f"{DENIED}'{CUBINS}/0a1b/include/trtllmGen_bmm_export' -> '{CUBINS}/flashinfer/trtllm/batched_gemm/x'", True),
        (f"OSError: [Errno 30] Read-only file system: '{CUBINS}/flashinfer'", True),
        (f"{DENIED}'/.cache/flashinfer'", False),
        (f"{DENIED}'/home/u/.cache/flashinfer/cubins/flashinfer'", False),
        (f"{DENIED}'{CUBINS}/0a1b/fmha/kernel.cubin.lock'", False),
        (f"{DENIED}'{CUBINS}/flashinferMetaInfo.h'", False),
        (f"FileNotFoundError: [Errno 2] No such file or directory: '{CUBINS}/flashinfer'", False),
    ],
)
def test_only_a_refusal_of_the_headers_folder_counts(error, matches):
    assert (READ_ONLY in confidences(dump("0.24.0") + raised(error, "flashinfer/jit/cubin_loader.py"))) == matches


def test_a_read_only_mount_is_not_told_to_change_permissions():
    mounted = advice(f"{dump('0.24.0')}OSError: [Errno 30] Read-only file system: '{CUBINS}/flashinfer'", READ_ONLY)
    assert "writable volume" in mounted and "write access" not in mounted
    denied = finding(dump("0.24.0") + NO_FOLDER, READ_ONLY)
    assert "write access" in denied["advice"][1] and "`FLASHINFER_CUBIN_DIR` is ignored" in denied["cautions"][0]


def test_the_routing_module_of_a_fixed_release_gets_a_workaround():
    error = raised(NO_FOLDER, "flashinfer/jit/fused_moe.py", function="gen_trtllm_gen_routing_module")
    found = finding(dump("0.31.0") + error, READ_ONLY)
    assert found["confidence"] == "unexpected" and "writable copy" in found["details"][0] and not found["cautions"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("do_finalize=False", "do_finalize=True"),
        (".to(torch.float32)", ".to(torch.bfloat16)"),
        (".to(torch.float32)", ".float().to(torch.bfloat16)"),
        (".to(torch.float32)", "; routing_bias = bias.float()"),
        ("fp4_block_scale_moe", "fp4_block_scale_routed_moe"),
        ("fp4_block_scale_moe", "fp8_block_scale_moe"),
        ("==0.6.14", "==0.6.15"),
        ("==0.6.14", "==0.2.9"),
        ("We combine", f"{ILLEGAL_ACCESS}\n\nWe combine"),
    ],
)
def test_the_wrong_dtype_needs_the_whole_call_on_an_affected_release(old, new):
    assert confidences(example(DTYPE)) == {DTYPE: "at-risk"}
    assert DTYPE not in confidences(example(DTYPE).replace(old, new))


@pytest.mark.parametrize(
    ("text", "confidence"),
    [
        (raised(f"AttributeError: {NO_RESET}", CUDA_IPC), "confirmed"),
        (f"AttributeError: {NO_RESET}", "likely"),
        (raised(f"AttributeError: {NO_RESET}", "vllm/distributed/device_communicators/cuda_wrapper.py"), None),
        (raised("AttributeError: /x/libcudart.so.12: undefined symbol: cudaDeviceReset", CUDA_IPC), None),
        (raised("ImportError: /x/libcudart_stub.so: cannot open shared object file", "tilelang/__init__.py"), None),
    ],
)
def test_the_stub_counts_only_where_flashinfer_bound_it(text, confidence):
    assert confidences(dump("0.24.0") + text).get(STUB) == confidence


def test_a_stub_that_the_engine_got_past_explains_no_crash():
    assert (confidences(SGLANG + CAUGHT), causes(SGLANG + CAUGHT)) == ({STUB: "at-risk"}, {})
    assert STUB not in causes(SGLANG + CAUGHT + ILLEGAL_ACCESS)
    assert "SGLang pins one with the fix from 0.5.22 on" in advice(SGLANG + CAUGHT, STUB)


@pytest.mark.parametrize(("flashinfer", "helps"), [("0.6.13", True), ("0.6.14", False)])
def test_the_order_of_imports_is_advised_only_where_the_import_binds_the_library(flashinfer, helps):
    text = dump("0.25.0", flashinfer) + raised(f"AttributeError: {NO_RESET}", CUDA_IPC)
    assert ("before tilelang" in advice(text, STUB)) == helps


@pytest.mark.parametrize(
    ("failure", "error", "before", "inside", "first_vllm"),
    [
        (ANNOTATION, raised(ON_311, FD_EXCHANGE), "0.6.15", "0.6.16", "0.29.0"),
        (READ_ONLY, NO_FOLDER, "0.6.4", "0.6.12", "0.27.0"),
        (STUB, raised(f"AttributeError: {NO_RESET}", CUDA_IPC), "0.2.5", "0.6.12", "0.33.0"),
    ],
)
def test_an_upgrade_is_advised_only_inside_the_range(failure, error, before, inside, first_vllm):
    def report(flashinfer, vllm="0.24.0"):
        return dump(vllm, flashinfer, "3.11.9") + error

    fixed = get_failure(failure).fixed_in["flashinfer-python"]
    assert f"Upgrade FlashInfer to {fixed}" in advice(report(inside), failure)
    assert f"vLLM pins one with the fix from {first_vllm} on" in advice(report(inside), failure)
    assert "Your vLLM expects a FlashInfer that has the fix" in advice(report(inside, first_vllm), failure)
    for outside in (before, fixed):
        assert finding(report(outside), failure)["confidence"] == "unexpected"
        assert "Upgrade" not in advice(report(outside), failure)
