"""Failures of code that is built for the wrong GPU, or cannot be built."""

import pytest
from support import causes, confidences, dump, finding

from diagtools.rules.cuda_versions import read_targets

IMAGE, NINJA = "no-kernel-image", "jit-ninja-build-failed"
COMPILER, FP8 = "compiler-too-old-for-gpu", "fp8-unsupported-arch"
NO_IMAGE = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
TORCH_WARNS = (
    "NVIDIA GeForce RTX 5090 with CUDA capability sm_120 is not compatible with the current PyTorch installation.\n"
)
NO_E4M3 = "ValueError: type fp8e4nv not supported in this architecture. The supported fp8 dtypes are ('fp8e5',)"
NO_PYTHON_H = "/tmp/tmpab12cd/main.c:5:10: fatal error: Python.h: No such file or directory\n"
H100, A100 = "NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-80GB"


def ninja(line):
    return (
        "RuntimeError: Ninja build failed. Ninja output:\nninja: Entering directory `/c/flashinfer/90a/cached_ops'\n"
        f"[1/3] nvcc -c a.cu\n{line}\nninja: build stopped: subcommand failed.\n"
    )


def lacks(header):
    return f"/s/a.cuh:20:10: fatal error: {header}: No such file or directory"


def ours(gpu, *lines, packages=""):
    """A dump of our own collector's."""
    facts = "\n".join(["NVML starts: ok", *lines, packages, "vLLM Version"])
    return dump("0.26.0", "0.6.14", gpu=gpu).replace("vLLM Version", facts)


def mine(found):
    return {name: confidence for name, confidence in found.items() if name in (IMAGE, NINJA, COMPILER, FP8)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (NO_IMAGE, IMAGE),
        (
            "RuntimeError: RMSNorm failed with error code no kernel image is available for execution on the device",
            IMAGE,
        ),
        ("CUDA error (/s/hopper/flash_fwd_launch_template.h:167): no kernel image is available for execution", IMAGE),
        ("cupy.CUDARuntimeError: cudaErrorNoKernelImageForDevice", IMAGE),
        ("RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain.", None),
        (ninja(lacks("curand_kernel.h")), NINJA),
        (ninja("/usr/include/c++/11/cmath:45:15: fatal error: math.h: 没有那个文件或目录"), NINJA),
        (ninja("/usr/bin/ld: cannot find -lcudart: No such file or directory"), NINJA),
        (ninja(lacks("nv/target")), NINJA),
        (ninja("gcc: fatal error: cannot execute 'cc1plus': execvp: No such file or directory"), NINJA),
        (ninja(lacks("Python.h")), NINJA),
        (ninja("x\n" * 400 + lacks("cuda_fp8.h")), NINJA),
        (ninja("FAILED: [code=137] a.cuda.o"), None),
        (ninja("c++: fatal error: Killed signal terminated program cc1plus"), None),
        (ninja('error: #error "CUDA compiler and CUDA toolkit headers are incompatible"'), None),
        ("RuntimeError: Ninja build failed.", None),
        (NO_PYTHON_H + "subprocess.CalledProcessError: Command '['gcc']' returned non-zero exit status 1.", None),
        (f"Building wheel for vllm\n{lacks('cuda_fp8.h')}\nninja: build stopped: subcommand failed.", None),
        (ninja("nvcc fatal   : Unsupported gpu architecture 'compute_90a'"), COMPILER),
        ("nvcc fatal : Unsupported gpu architecture 'compute_120f'", COMPILER),
        ("ptxas fatal   : Value 'sm_121a' is not defined for option 'gpu-name'", COMPILER),
        (ninja("nvcc fatal   : Unsupported gpu architecture 'compute_70'"), None),
        ("Why do I get nvcc fatal : Unsupported gpu architecture 'compute_120a'?", None),
        (NO_E4M3, FP8),
        ("AssertionError: fp8e4nv data type is not supported on CUDA arch < 89", FP8),
        ("ValueError: FP8 KV cache is not supported on A100; native FP8 (fp8e4nv) requires SM89+.", FP8),
        (NO_E4M3.replace("'fp8e5',", "'fp8e4b8', 'fp8e5'"), None),
        ("ValueError: No valid attention backend found. Reasons: {FLASH_ATTN: [kv_cache_dtype not supported]}", None),
    ],
)
def test_signatures_and_look_alikes(text, cause):
    assert mine(causes(text)) == ({cause: "confirmed"} if cause else {})


@pytest.mark.parametrize(
    ("listed", "gpu", "runs"),
    [
        ("sm_80 sm_90", (8, 9), True),
        ("sm_86", (8, 0), False),
        ("sm_80 sm_90", (12, 0), False),
        ("sm_90 compute_90", (12, 0), True),
        ("8.0;9.0+PTX", (10, 0), True),
        ("9.0a 10.0a", (10, 3), False),
        ("12.0f", (12, 1), True),
        ("sm_100 compute_120", (7, 5), False),
    ],
)
def test_which_code_runs_on_which_gpu(listed, gpu, runs):
    assert any(target.runs_on(gpu) for target in read_targets(listed)) == runs


@pytest.mark.parametrize(
    ("text", "risk"),
    [
        (ours("NVIDIA GeForce RTX 5090", "Architectures in torch: sm_80 sm_90"), IMAGE),
        (ours(H100, "Architectures in torch: sm_80 sm_90"), None),
        (dump(gpu="Tesla V100-SXM2-32GB").replace("PyTorch: 12.8", "PyTorch: 13.0"), IMAGE),
        (dump(gpu="Tesla V100-SXM2-32GB"), None),
        (dump(gpu=H100, variables="FLASHINFER_CUDA_ARCH_LIST=8.0"), IMAGE),
        (dump(gpu=H100, variables="FLASHINFER_CUDA_ARCH_LIST=8.0 9.0a"), None),
        (ours("NVIDIA B200", "nvcc that FlashInfer uses: 12.4.131"), COMPILER),
        (ours("NVIDIA B200", "nvcc that FlashInfer uses: 12.8.93"), None),
        (ours("NVIDIA B200", "nvcc that FlashInfer uses: 12.4", packages="[pip3] flashinfer-jit-cache==0.6.14"), None),
        (ours(H100, "Path of that nvcc: /v/lib/python3.12/site-packages/nvidia/cu13/bin/nvcc"), NINJA),
        (ours(H100, "Path of that nvcc: /usr/local/cuda/bin/nvcc"), None),
        (ours("NVIDIA GB10", packages="[pip3] triton==3.5.0"), COMPILER),
        (ours("NVIDIA GB10", packages="[pip3] triton==3.5.0") + "TRITON_PTXAS_PATH=/p vllm serve m", None),
        (ours("NVIDIA GB10", packages="[pip3] triton==3.6.0"), None),
        (dump("0.20.0", gpu=A100) + "vllm serve m --kv-cache-dtype fp8 --attention-backend TRITON_ATTN", FP8),
        (dump("0.11.0", gpu=A100) + "vllm serve Qwen/Qwen3-8B --kv-cache-dtype fp8", FP8),
        (dump("0.20.0", gpu=A100) + "vllm serve m --kv-cache-dtype fp8 --attention-backend FLASHINFER", None),
        (dump("0.20.0", gpu=H100) + "vllm serve m --kv-cache-dtype fp8 --attention-backend TRITON_ATTN", None),
    ],
)
def test_predictions(text, risk):
    assert mine(confidences(text)) == ({risk: "at-risk"} if risk else {})


def test_torchs_warning_names_the_gpu_but_explains_no_other_error():
    assert finding(TORCH_WARNS + NO_IMAGE, IMAGE)["values"] == {"compute_capability": "12.0", "lacking": "torch"}
    assert confidences(TORCH_WARNS + "\nKeyError: 'weight'")[IMAGE] == "at-risk"


@pytest.mark.parametrize(
    ("text", "failure", "advice"),
    [
        (dump(gpu="NVIDIA GB10") + NO_IMAGE, IMAGE, "CUDA 12.9 or later: this torch is for 12.8"),
        (dump(gpu="NVIDIA B200") + NO_IMAGE, IMAGE, "kernel packages that includes `sm_100`"),
        (dump(gpu="Tesla V100-SXM2-32GB") + NO_IMAGE, IMAGE, "older CUDA 12 build"),
        (dump(gpu=H100, variables="FLASHINFER_CUDA_ARCH_LIST=8.0") + NO_IMAGE, IMAGE, "Unset `FLASHINFER_CUDA"),
        (ninja(lacks("curand_kernel.h")), NINJA, "complete CUDA toolkit"),
        (ninja(lacks("cutlass/cutlass.h")), NINJA, "Reinstall FlashInfer"),
        (ninja("/usr/bin/ld: cannot find -lcudart"), NINJA, "`libcudart.so`"),
        (ninja("/usr/bin/ld: cannot find -lcuda"), NINJA, "`stubs`"),
        (ninja("nvcc fatal   : Unsupported gpu architecture 'compute_90a'"), COMPILER, "CUDA 12.0 or later"),
        (ninja("nvcc fatal   : Unsupported gpu architecture 'compute_120f'"), COMPILER, "CUDA 12.9 or later"),
        (ninja("nvcc fatal   : Unsupported gpu architecture 'compute_990'"), COMPILER, "a newer CUDA toolkit"),
        ("ptxas fatal : Value 'sm_121a' is not defined for option 'gpu-name'", COMPILER, "Set `TRITON_PTXAS_PATH`"),
        (
            "ptxas-blackwell fatal : Value 'sm_110a' is not defined for option 'gpu-name'",
            COMPILER,
            "Set `TRITON_PTXAS_BL",
        ),
        (f"vllm serve m --kv-cache-dtype fp8\n\n{NO_E4M3}", FP8, "Drop `--kv-cache-dtype`"),
        (f"vllm serve m --kv-cache-dtype auto\n\n{NO_E4M3}", FP8, "not FP8"),
    ],
)
def test_the_first_advice(text, failure, advice):
    assert advice in finding(text, failure)["advice"][0]


def test_fp8_refused_on_a_gpu_that_has_it_is_unexpected():
    assert causes(dump(gpu=H100) + NO_E4M3) == {FP8: "unexpected"}
