"""A backend that lacks the model's head size, its sinks, the GPU or the experts' scheme."""

import pytest
from support import SHARED, causes, confidences, dump, example, finding, needs_shared

from diagtools.tasks.triage.diagnose import diagnose

HEAD, SINKS = "attention-head-dim", "attention-sinks-unsupported"
ARCH, MOE = "trtllm-gen-unsupported-arch", "moe-backend-unsupported"
SM120, ADA, HOPPER, B200 = "NVIDIA GeForce RTX 5090", "NVIDIA L40S", "NVIDIA H200", "NVIDIA B200"
SELECTED = "ValueError: Selected backend AttentionBackendEnum.FLASHINFER is not valid for this configuration. Reason: "
CONFIG = "cuda with AttentionSelectorConfig(head_size=72, dtype=torch.bfloat16, has_sink=True). Reasons: "
NONE_VALID = f"ValueError: No valid attention backend found for {CONFIG}"
DEBUG = "DEBUG 01-01 00:00:00 [cuda.py:1] "
INVALID = "RuntimeError: Error in function 'BatchPrefillWithPagedKVCacheDispatched' at prefill.cuh:2215: FlashInfer Internal Error: Invalid configuration : NUM_MMA_Q=1 NUM_MMA_D_QK={0} NUM_MMA_D_VO={0} NUM_MMA_KV=1"
RUNNER = (
    "Error in function 'TllmGenFmhaRunner' at /a/flashinfer/trtllm/fmha/fmhaRunner.cuh:37: Unsupported architecture"
)
REFUSED = "NvFp4 MoE backend 'FLASHINFER_CUTLASS' does not support the deployment configuration since kernel does not support MoEActivation.SWIGLUSTEP activation."
SGLANG = "python -m sglang.launch_server\n"


def advice(text, failure):
    return " ".join(finding(text, failure)["advice"])


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        (SELECTED + "['head_size not supported']", HEAD),
        (SELECTED + "['dtype not supported', 'head_size not supported']", HEAD),
        (NONE_VALID + "{FLASHINFER: [head_size not supported], TRITON_ATTN: [kv_cache_dtype not supported]}.", HEAD),
        ("ValueError: Head size 80 is not supported by FlashAttention. Supported head sizes are: [32, 64].", HEAD),
        ("ValueError: ('Only [64, 128, 256] are supported for head_dim,', 'received 96.')", HEAD),
        (INVALID.format(32), HEAD),
        (
            "RuntimeError: FlashInfer Internal Error: Invalid configuration : num_frags_x=1 num_frags_y=16 num_frags_z=1",
            HEAD,
        ),
        ("RuntimeError: Error in function 'BatchDecodeWithPagedKVCachePlan' at a.cu:1: Unsupported head_dim: 96", HEAD),
        ("RuntimeError: Error in function 'BatchPrefill' at prefill.cuh:1: Unsupported max_mma_kv: 0", HEAD),
        ("ValueError: Invalid head_dim: 512, must be divisible by 16 and in range [16, 256]", HEAD),
        ("RuntimeError: FlashAttention forward only supports head dimension at most 256", HEAD),
        ("AssertionError: Sinks are only supported in FlashAttention 3", SINKS),
        (
            "NotImplementedError: FlashInfer backend currently does not support attention sinks, please use trtllm",
            SINKS,
        ),
        (SELECTED + "['sink setting not supported']", SINKS),
        (NONE_VALID + "{FLASHINFER_MLA: [attention sinks not supported]}.", SINKS),
        ("AssertionError: GptOssForCausalLM requires one of ['triton', 'fa3'] attention backend, but got", SINKS),
        (f"RuntimeError: {RUNNER}", ARCH),
        (f"tvm.error.InternalError: {RUNNER}", ARCH),
        (f"Exception: Capture cuda graph failed: {RUNNER}", ARCH),
        (f"ValueError: {REFUSED}", MOE),
        (
            "ValueError: FP8 MoE backend FLASHINFER_TRTLLM does not support the deployment configuration since kernel does not support current device cuda.",
            MOE,
        ),
        ("NotImplementedError: No NvFp4 MoE backend supports the deployment configuration.", MOE),
        ("NotImplementedError: No W4A8 Int8 MoE backend supports the deployment configuration.", MOE),
        (
            "NotImplementedError: Found VLLM_USE_FLASHINFER_MOE_FP4=1, but no FlashInfer NVFP4 MoE backend supports the configuration.",
            MOE,
        ),
        (
            "ValueError: Model sets swiglu_limit=7.0, but the explicitly requested moe_backend='cutlass' does not apply the SwiGLU clamp.",
            MOE,
        ),
        ("ValueError: moe_backend='triton' is not supported for NvFP4 MoE. Expected one of ['cutlass'].", MOE),
        # Look-alikes
        (SELECTED + "['block_size not supported']", None),
        (SELECTED + "['kv_cache_dtype not supported']", None),
        (
            NONE_VALID
            + "{FLASHMLA: [head_size not supported, compute capability not supported, attention sinks not supported], TRITON_MLA: [sparse not supported]}.",
            None,
        ),
        (
            f"{DEBUG}Some attention backends are not valid for {CONFIG}{{FLASH_ATTN: [head_size not supported], FLASHINFER: [attention sinks not supported]}}.",
            None,
        ),
        ("RuntimeError: Expect (32 <= headDim <= 2048) && (numTokensPerPage <= 128), got headDimPerCtaV=%d", None),
        ("RuntimeError: failed to dispatch page size 544", None),
        (INVALID.format(8), None),
        ("RuntimeError: Error in function 'BatchQKApplyRotaryPosIds' at pos_enc.cuh:1: Unsupported head_dim: 96", None),
        ("ValueError: Unsupported head_dim: 96", None),
        ("INFO 01-01 00:00:00 [selector.py:1] Cannot use FlashAttention-2 backend for head size 88.", None),
        ('    assert flash_attn_supports_sinks(), "Sinks are only supported in FlashAttention 3"', None),
        ("RuntimeError: [TensorRT-LLM][ERROR] Assertion failed: Unsupported architecture (fmhaRunner.cpp:37)", None),
        ("nvcc fatal   : Unsupported gpu architecture 'compute_120a'", None),
        (DEBUG + REFUSED, None),
        (
            "INFO 01-01 00:00:00 [nvfp4.py:1] Using 'MARLIN' NvFp4 MoE backend out of potential backends: ['MARLIN'].",
            None,
        ),
        (
            "WARNING 01-01 00:00:00 [mxfp4.py:1] No Mxfp4 MoE backend supports activation=fp8 for the deployment configuration. Falling back to 'MARLIN'",
            None,
        ),
        ("WARNING 01-01 00:00:00 [marlin.py:1] Your GPU does not have native support for FP4 computation", None),
    ],
)
def test_signatures_and_look_alikes(text, failure):
    assert [name for name in causes(text) if name in (HEAD, SINKS, ARCH, MOE)] == ([failure] if failure else [])


@needs_shared
def test_a_missing_trtllm_kernel_is_none_of_these():
    found = confidences((SHARED / "reports/log-trtllm-gen-kernel-missing.txt").read_text())
    assert not {HEAD, ARCH} & found.keys()


def test_a_refusal_at_debug_level_does_not_explain_a_later_error():
    assert MOE not in causes(
        f"{DEBUG}{REFUSED}\nRuntimeError: Engine core initialization failed. See root cause above."
    )


@pytest.mark.parametrize(
    ("before", "error", "advised"),
    [
        (dump("0.19.1"), SELECTED + "['head_size not supported']", "--attention-backend TRITON_ATTN"),
        (dump("0.12.0"), SELECTED + "['head_size not supported']", "VLLM_ATTENTION_BACKEND=TRITON_ATTN`"),
        (dump("0.10.2"), INVALID.format(32), "VLLM_ATTENTION_BACKEND=FLEX_ATTENTION"),
        (dump("0.19.1"), SELECTED + "['head_size not supported', 'MLA not supported']", "with MLA"),
        (dump("0.24.0", "0.6.12"), INVALID.format(32), "FlashInfer 0.6.15"),
        (SGLANG, INVALID.format(32), "`--attention-backend triton`"),
        ("", INVALID.format(36), "BatchMLAPagedAttentionWrapper"),
    ],
)
def test_head_size_advice_suits_the_engine_and_release(before, error, advised):
    assert advised in advice(before + error, HEAD)


def test_the_head_size_is_decoded():
    assert finding(INVALID.format(14), HEAD)["values"] == {"head_size": 224}
    assert finding(NONE_VALID + "{FLASHINFER: [head_size not supported]}", HEAD)["values"] == {"head_size": 72}


def test_sinks_advice():
    refused = SELECTED + "['attention sinks not supported']"
    assert "TRITON_ATTN_VLLM_V1" in advice(
        dump("0.10.2") + "AssertionError: Sinks are only supported in FlashAttention 3", SINKS
    )
    assert "from 0.30.0" in advice(dump("0.27.0", gpu=HOPPER) + refused, SINKS)
    assert " from 0." not in advice(dump("0.27.0", gpu=ADA) + refused, SINKS)
    turned_off = f"{dump('0.14.1')}VLLM_USE_TRTLLM_ATTENTION=0 vllm serve m\n{refused}"
    assert advice(turned_off, SINKS).startswith("Remove `VLLM_USE_TRTLLM_ATTENTION=0`")


def test_trtllm_gen_advice_and_a_gpu_that_should_have_the_kernels():
    sparse = example(ARCH).replace("trtllm_mla_backend.py", "dsa_backend.py")
    assert "--dsa-prefill-backend tilelang" in advice(sparse, ARCH)
    assert "use_trtllm_attention=0" in advice(f"{dump('0.19.1', gpu=SM120)}RuntimeError: {RUNNER}", ARCH)
    assert confidences(f"{dump('0.19.1', gpu=B200)}RuntimeError: {RUNNER}")[ARCH] == "unexpected"


def test_moe_advice_names_what_forced_the_backend():
    forced = finding(
        f"{dump('0.22.0', gpu=SM120)}vllm serve m --moe-backend FLASHINFER_CUTLASS\nValueError: {REFUSED}", MOE
    )
    assert forced["advice"][0].startswith("Remove `--moe-backend`,") and "marlin" in forced["advice"][1]
    assert forced["values"]["reason"] == "kernel does not support MoEActivation.SWIGLUSTEP activation"
    assert "--moe-backend" not in advice(f"{dump('0.16.0')}ValueError: {REFUSED}", MOE)
    assert advice(example(MOE), MOE).startswith("Upgrade to vLLM 0.15.1")
    assert "DEBUG" in advice("NotImplementedError: No FP8 MoE backend supports the deployment configuration.", MOE)


GEMMA, OSS = "google/gemma-4-31B-it --attention-backend", "openai/gpt-oss-20b --attention-backend"
TRTLLM = "--moe-backend flashinfer_trtllm"


@pytest.mark.parametrize(
    ("vllm", "gpu", "command", "failure"),
    [
        ("0.19.1", SM120, f"{GEMMA} FLASHINFER", HEAD),
        ("0.19.1", HOPPER, f"{GEMMA} FLASH_ATTN", HEAD),
        ("0.22.0", B200, f"{GEMMA} FLASHINFER", None),
        ("0.19.1", SM120, "google/gemma-4-31B-it", None),
        ("0.19.1", SM120, "google/medgemma-4b-it --attention-backend FLASHINFER", None),
        ("0.27.0", SM120, f"{OSS} FLASHINFER", SINKS),
        ("0.28.0", SM120, f"{OSS} FLASHINFER", None),
        ("0.35.0", ADA, f"{OSS} FLASH_ATTN", SINKS),
        ("0.27.0", HOPPER, f"{OSS} FLASH_ATTN", None),
        ("0.27.0", B200, f"{OSS} FLASHINFER", None),
        ("0.27.0", ADA, "openai/gpt-oss-20b", None),
        ("0.27.1.dev3+g0123456ab", SM120, f"{OSS} FLASHINFER", None),
        ("0.27.0", SM120, f"nvidia/Qwen3-30B-A3B-NVFP4 {TRTLLM}", MOE),
        ("0.27.0", B200, f"nvidia/Qwen3-30B-A3B-NVFP4 {TRTLLM}", None),
        ("0.27.0", SM120, f"nvidia/Qwen3-8B-NVFP4 {TRTLLM}", None),
        ("0.27.0", "NVIDIA Unheard-Of", f"nvidia/Qwen3-30B-A3B-NVFP4 {TRTLLM}", None),
    ],
)
def test_predictions(vllm, gpu, command, failure):
    found = confidences(f"{dump(vllm, gpu=gpu)}vllm serve {command}")
    assert {name: found[name] for name in (HEAD, SINKS, MOE) if name in found} == (
        {failure: "at-risk"} if failure else {}
    )


@pytest.mark.parametrize(
    ("gpu", "backend", "predicted"),
    [(SM120, "trtllm_mla", True), (B200, "trtllm_mla", False), (SM120, "triton", False)],
)
def test_sglangs_trtllm_mla_is_a_risk_on_sm120(gpu, backend, predicted):
    machine = (
        f"PyTorch version: 2.9.1\nGPU models and configuration:\nGPU 0: {gpu}\nNvidia driver version: 580.95.05\n\n"
    )
    assert (ARCH in diagnose(machine + SGLANG, given={"attention_backend": backend}).failure_ids) == predicted


def test_a_log_with_another_error_gets_no_prediction_about_the_start():
    launch = f"{dump('0.27.0', gpu=SM120)}vllm serve {OSS} FLASHINFER\n"
    assert SINKS in confidences(launch) and SINKS not in confidences(f"{launch}IndexError: list index out of range")
