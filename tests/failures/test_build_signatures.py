"""The failures of wheels, drivers and compilers: their wordings, their look-alikes and their advice."""

import pytest
from support import causes, example, finding

from diagtools.analysis.matching.catalogue import get_failure

ABI, RUNTIME, DRIVER = "torch-abi-undefined-symbol", "cuda-runtime-lib-missing", "driver-too-old"
PTX, COMPAT, ARCH = "ptx-unsupported-toolchain", "cuda-compat-shadowing", "flashinfer-arch-not-detected"
NVCC, COMPANION, CUBIN = "nvcc-not-found", "flashinfer-package-version-mismatch", "cubin-download-offline"
HEADERS, OOM, DSL, TRITON = "jit-toolkit-headers-mismatch", "jit-host-oom", "cutlass-dsl-skew", "triton-host-toolchain"
ALL = {ABI, RUNTIME, DRIVER, PTX, COMPAT, ARCH, NVCC, COMPANION, CUBIN, HEADERS, OOM, DSL, TRITON}

SITE = "/opt/venv/lib/python3.12/site-packages"
WARNING = "WARNING 08-14 09:12:44 [_custom_ops.py:21] "
CAME_UP = "\nINFO:     Application startup complete.\n"
NINJA = "RuntimeError: Ninja build failed. Ninja output:\n"
JIT = "2026-08-14 09:12:40,118 - {} - cubin_loader.py:121 - flashinfer.jit: "
SYMBOL = "undefined symbol: _ZN5torch3jit17parseSchemaOrNameERKSsb"
NO_FILE = "cannot open shared object file: No such file or directory"
SGL_KERNEL = (
    "ImportError: \n[sgl_kernel] CRITICAL: Could not load any common_ops library!\n\nGPU Info:\n- CUDA version: 13.0\n\n"
    "Error details from previous import attempts:\n- ImportError: {}\n- ModuleNotFoundError: No module named 'common_ops'\n"
)
TOO_OLD = "The NVIDIA driver on your system is too old (found version {})."
INSUFFICIENT = "RuntimeError: CUDA error: CUDA driver version is insufficient for CUDA runtime version"
ERROR_803 = "RuntimeError: Error 803: system has unsupported display driver / cuda driver combination"
PTX_ERROR = "RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain."
SM75 = "RuntimeError: FlashInfer requires GPUs with sm75 or higher"
SM12 = "Failed to get device capability: SM 12.x requires CUDA >= 12.9.\n"
STALE = "flashinfer-cubin version (0.6.13) does not match flashinfer version (0.7.8)."
GCC = "subprocess.CalledProcessError: Command '['/usr/bin/gcc', '/tmp/t/main.c', '-o', '/tmp/t/cuda_utils.so']' returned non-zero exit status 1."
NO_ATTRIBUTE = "AttributeError: module 'cutlass.cute.arch' has no attribute 'fmin'"


def machine(vllm="0.25.1", torch="2.11.0", cuda="13.0", gpu="NVIDIA H100 80GB HBM3", driver="580.95.05", more=""):
    return (
        f"PyTorch version: {torch}\nCUDA used to build PyTorch: {cuda}\nGPU models and configuration: GPU 0: {gpu}\n"
        f"Nvidia driver version: {driver}\nvLLM Version: {vllm}\n{more}\n\n"
    )


def ours(text):
    return {name: confidence for name, confidence in causes(text).items() if name in ALL}


@pytest.mark.parametrize(
    ("failure", "text"),
    [
        (ABI, f"{SITE}/vllm/_C.abi3.so: undefined symbol: _ZNK3c106SymInt6sym_neERKS0_"),
        (ABI, f"OSError: {SITE}/vllm/_C_stable_libtorch.abi3.so: undefined symbol: torch_list_size"),
        (ABI, f"{WARNING}Failed to import from vllm._C with ImportError('{SITE}/vllm/_C.abi3.so: {SYMBOL}')"),
        (
            ABI,
            f"{WARNING}Failed to import from vllm._C: ImportError('/v/vllm/_C.abi3.so: {SYMBOL}')\n"
            "AttributeError: '_OpNamespace' '_C' object has no attribute 'rms_norm'",
        ),
        (ABI, SGL_KERNEL.format(f"{SITE}/sgl_kernel/sm90/common_ops.abi3.so: {SYMBOL}")),
        (RUNTIME, f"libcudart.so.11.0: {NO_FILE}"),
        (RUNTIME, f"OSError: libnvrtc.so.13: {NO_FILE}"),
        (RUNTIME, SGL_KERNEL.format(f"libnvrtc.so.12: {NO_FILE}")),
        (DRIVER, f"x.py:1: UserWarning: CUDA initialization: {TOO_OLD.format(12040)}\nRuntimeError: No CUDA GPUs are available"),
        (DRIVER, machine(driver="570.172.08") + INSUFFICIENT),
        (DRIVER, machine("0.6.3", "2.4.0", "12.1", driver="470.82.01") + "ImportError: /v/_C.abi3.so: undefined symbol: cuTensorMapEncodeTiled"),
        (PTX, "CUDA error: the provided PTX was compiled with an unsupported toolchain."),
        (PTX, "RuntimeError: launch failed: cudaErrorUnsupportedPtxVersion"),
        (COMPAT, "RuntimeError: Error 804: forward compatibility was attempted on non supported HW"),
        (ARCH, f"{SM75}. Detected TARGET_CUDA_ARCHS=[]."),
        (ARCH, SM12 + SM75),
        (ARCH, SM12 + "RuntimeError: No supported CUDA architectures found for major versions [12]."),
        (ARCH, "RuntimeError: FlashInfer top-p/top-k sampling unavailable: SM 12.1+ requires CUDA >= 12.9. Unset it."),
        (ARCH, machine() + "RuntimeError: FlashInfer requires sm75+"),
        (NVCC, "RuntimeError: Could not find nvcc"),
        (NVCC, "FileNotFoundError: [Errno 2] No such file or directory: 'nvcc'"),
        (NVCC, "FileNotFoundError: [Errno 2] No such file or directory: ':/usr/local/cuda/bin/nvcc'"),
        (NVCC, "RuntimeError: nvcc not found and PyTorch is not built with CUDA support."),
        (NVCC, "RuntimeError: Could not find CUDA installation. Please set CUDA_HOME environment variable."),
        (NVCC, f"{NINJA}FAILED: [code=127] a.o\n/bin/sh: line 1: /opt/cuda/bin/nvcc: No such file or directory"),
        (COMPANION, "flashinfer-jit-cache version (0.6.6+cu130) does not match flashinfer version (0.6.8.post1)."),
        (CUBIN, "AssertionError: BatchedGemmEnums.h not found"),
        (CUBIN, "RuntimeError: Artifact not found locally: a/fmha/k.cubin (looked at /c/k.cubin)."),
        (CUBIN, JIT.format("ERROR") + "Max retries reached. Download failed."),
        (HEADERS, f"{NINJA}ptxas /tmp/a.ptx, line 9; fatal : Unsupported .version 9.3; current version is '9.0'"),
        (OOM, f"{NINJA}FAILED: a.o\nnvcc error   : 'cicc' died due to signal 9 (Kill signal)"),
        (OOM, f"{NINJA}FAILED: a.o\nc++: fatal error: Killed signal terminated program cc1plus"),
        (DSL, NO_ATTRIBUTE),
        (DSL, "ImportError: cannot import name 'ProxyKind' from 'cutlass.cute.arch' (/a/__init__.py)"),
        (TRITON, "torch._inductor.exc.InductorError: RuntimeError: Failed to find C compiler. Please specify via CC"),
        (TRITON, f"/usr/bin/ld: cannot find -lcuda: No such file or directory\n{GCC}"),
        (TRITON, "/tmp/tmp91qfilw7/main.c:5:10: fatal error: Python.h: No such file or directory"),
        (TRITON, "AssertionError: libcuda.so cannot found!"),
    ],
)  # fmt: skip
def test_each_wording_is_known_and_explains_the_error(failure, text):
    assert causes(text) == {failure: "confirmed"}
    assert finding(text, failure)["explains_root_error"]


@pytest.mark.parametrize(
    ("failure", "text"),
    [
        (DRIVER, INSUFFICIENT),
        (DRIVER, machine(cuda="12.8", driver="570.172.08") + INSUFFICIENT),
        (COMPAT, ERROR_803),
        (ARCH, SM75),
        (TRITON, GCC),
    ],
)
def test_a_message_with_other_causes_is_only_likely(failure, text):
    assert ours(text) == {failure: "likely"}


@pytest.mark.parametrize(
    "text",
    [
        "ImportError: /v/vllm/_C.abi3.so: undefined symbol: _Z24silu_and_mul_nvfp4_quantRN2at6TensorES1_S1_S1_",
        "ImportError: /v/vllm/_C.abi3.so: undefined symbol: numa_get_membind",
        f"image.py:13: UserWarning: Failed to load image Python extension: '{SITE}/torchvision/image.so: {SYMBOL}'",
        f"{WARNING}Failed to import from vllm._C with ImportError('/v/_C.abi3.so: {SYMBOL}'){CAME_UP}",
        f"host:1:1 [0] NCCL INFO NET/Plugin : dlerror=libnccl-net.so: {NO_FILE}",
        f"ImportError: libnuma.so.1: {NO_FILE}",
        f"W dso_loader.cc:64] Could not load dynamic library 'libcudart.so.11.0'; dlerror: libcudart.so.11.0: {NO_FILE}",
        f"Ignore import error when loading sglang.srt.models.a: libcudart.so.12: {NO_FILE}",
        f"{NINJA}/usr/bin/ld: cannot find -lcudart: No such file or directory",
        f"{NINJA}/usr/bin/ld: cannot find -lcuda: No such file or directory",
        f"{NINJA}FAILED: [code=1] a.o\n/c/cached_ops/a.cu:1:10: fatal error: Python.h: No such file or directory",
        "csrc/a.cpp:1:10: fatal error: Python.h: No such file or directory\nerror: command 'gcc' failed",
        machine() + INSUFFICIENT,
        machine() + "ImportError: /v/_C.abi3.so: undefined symbol: cuTensorMapEncodeTiled",
        machine(more="NVML starts: Driver/library version mismatch") + ERROR_803,
        "RuntimeError: CUDA error: no kernel image is available for execution on the device",
        "RuntimeError: Internal Triton PTX codegen error:\nptxas fatal : Unsupported .version 8.7; current version is '8.4'",
        machine(gpu="Tesla V100-SXM2-32GB") + SM75,
        f"{SM75}. Detected TARGET_CUDA_ARCHS=[(7, '0')].",
        "RuntimeError: No supported CUDA architectures found for major versions [10, 12].",
        SM12,
        SM12 + "KeyError: 'weight'",
        f"{WARNING}FlashInfer top-p/top-k sampling unavailable: SM 12.x requires CUDA >= 12.9; falling back.",
        "setup.py:95: UserWarning: flash_attn was requested, but nvcc was not found.  Are you sure?",
        f"{WARNING}FlashInfer kernels are disabled: flashinfer-cubin is not installed and nvcc (CUDA_HOME) is missing.",
        "$ nvcc --version\nbash: nvcc: command not found\n\nValueError: bad shape",
        f"Ignoring incompatible flashinfer-cubin package (cubins will be downloaded on demand to /c): {STALE}",
        JIT.format("WARNING") + "Downloading https://h.example/k.cubin: attempt 1 failed: timed out\n"
        + JIT.format("INFO") + "File downloaded successfully: https://h.example/k.cubin -> /c/k.cubin",
        JIT.format("ERROR") + "Max retries reached. Download failed." + CAME_UP,
        "ERROR:root:Max retries reached. Download failed.",
        f"{WARNING}Failed to connect to NVIDIA artifactory: timed out",
        "[2026-08-14 09:12:44] Using another kernel: Could not find CUDA installation. Please set CUDA_HOME environment variable.",
        "[2026-08-14 09:12:44] Skipping the warm-up: Failed to find C compiler. Please specify via CC",
        "$ nvcc --version\nbash: nvcc: command not found\n\n" + NINJA + "a.cu:1: error: bad",
        "vllm exited with code 137\nKilled",
        "ModuleNotFoundError: No module named 'cutlass'",
        "[2026-08-14 09:12:44] Ignore import error when loading sglang.srt.models.a: " + NO_ATTRIBUTE[16:],
        '  File "flashinfer/jit/core.py", line 108, in f\n    raise RuntimeError("FlashInfer requires GPUs with sm75 or higher")',
        "Could it be that the provided PTX was compiled with an unsupported toolchain?",
    ],
)  # fmt: skip
def test_a_look_alike_is_not_named(text):
    assert ours(text) == {}


@pytest.mark.parametrize(
    ("failure", "text", "says", "omits"),
    [
        (ABI, example(ABI), "`torch==2.8.0`", "another build"),
        (ABI, machine("0.11.0", "2.8.0+cu126") + f"ImportError: {SITE}/vllm/_C.abi3.so: {SYMBOL}", "another build", "torch=="),
        (ABI, machine() + f"ImportError: {SITE}/flash_attn_2_cuda.cpython-312.so: {SYMBOL}", "`flash_attn_2_cuda`", "fresh"),
        (ABI, f"sglang   0.5.9\ntorch   2.10.0\n\nImportError: {SITE}/sgl_kernel/common_ops.abi3.so: {SYMBOL}", "torch==2.9.1", "vLLM"),
        (ABI, machine("0.26.1.dev3+gabcdef123") + f"ImportError: /src/vllm/_C.abi3.so: {SYMBOL}", "build it again", "torch=="),
        (RUNTIME, example(RUNTIME), "CUDA 12 up to 0.19.1", "torch's build for CUDA 13"),
        (RUNTIME, machine() + f"ImportError: libcudart.so.12: {NO_FILE}", "last frame", "Install a build of vLLM"),
        (RUNTIME, machine() + f"ImportError: libcudart.so.13: {NO_FILE}", "LD_LIBRARY_PATH", "Install a build"),
        (DRIVER, example(DRIVER), "580 or later", "525"),
        (DRIVER, example(DRIVER), "`VLLM_ENABLE_CUDA_COMPATIBILITY=1`", "LD_LIBRARY_PATH"),
        (DRIVER, machine("0.16.0", driver="570.86.15") + "RuntimeError: " + TOO_OLD.format(12080), "LD_LIBRARY_PATH", "VLLM_ENABLE"),
        (DRIVER, machine(driver="560.35.03") + "RuntimeError: " + TOO_OLD.format(12060), "580", "cuda-compat"),
        (DRIVER, machine(cuda="13.1", driver="560.35.03") + "RuntimeError: " + TOO_OLD.format(12060), "some driver branches only", "525"),
        (PTX, machine(driver="620.12") + PTX_ERROR, "until `nvidia-smi` shows", "or later"),
        (CUBIN, machine("0.18.0", more="[pip3] flashinfer-python==0.6.14") + "AssertionError: BatchedGemmEnums.h not found", "flashinfer-cubin==0.6.14 --index-url", "flashinfer-cubin==0.6.14`"),
        (DRIVER, machine(gpu="NVIDIA RTX A6000") + "RuntimeError: " + TOO_OLD.format(12080), "580", "cuda-compat"),
        (PTX, example(PTX), "575 or later", "cuda-compat"),
        (PTX, machine("0.35.0") + PTX_ERROR, "595 or later", "--attention-backend"),
        (PTX, machine() + PTX_ERROR, "stops at 13.0", "or later"),
        (COMPAT, example(COMPAT), "off `LD_LIBRARY_PATH`", "Upgrade"),
        (ARCH, example(ARCH), "VLLM_USE_FLASHINFER_SAMPLER=0", "ARCH_LIST"),
        (ARCH, machine() + "RuntimeError: FlashInfer requires sm75+", "`TORCH_CUDA_ARCH_LIST=9.0`", "CUDA_HOME"),
        (NVCC, example(NVCC), "flashinfer-jit-cache==0.6.13", "download-kernels"),
        (NVCC, machine("0.33.0") + "RuntimeError: Could not find nvcc", "vllm download-kernels", "SAMPLER"),
        (CUBIN, machine("0.18.0") + "AssertionError: BatchedGemmEnums.h not found", "to 0.6.8", "==0.6.6"),
        (HEADERS, example(HEADERS), "'nvidia-cuda-nvcc==13.0.*'", "13.3"),
        (OOM, machine(more="Host memory (MiB): 32768") + f"{NINJA}FAILED: [code=137] a.o", "`MAX_JOBS=2`", "jit-cache"),
        (OOM, f"MAX_JOBS=4 vllm serve m\n{NINJA}FAILED: [code=137] a.o", "`MAX_JOBS=2`", "=4"),
        (DSL, example(DSL), "'nvidia-cutlass-dsl[cu13]==4.5.2'", "upper limit"),
        (DSL, machine("0.19.1") + NO_ATTRIBUTE, "no upper limit", "pip install"),
        (TRITON, example(TRITON), "python3.12-dev", "gcc"),
    ],
)  # fmt: skip
def test_the_advice_suits_the_report(failure, text, says, omits):
    advice = " ".join(finding(text, failure)["advice"])
    assert says in advice and omits not in advice


@pytest.mark.parametrize("failure", sorted(ALL))
@pytest.mark.parametrize("odd", ["0", "9" * 5000, "1!2.x; rm"], ids=["zero", "huge", "text"])
def test_odd_numbers_break_no_rule(failure, odd):
    log = example(failure).partition("The server does not start")[2]
    more = f"[pip3] nvidia-cutlass-dsl=={odd}\n[pip3] flashinfer-python=={odd}\nHost memory (MiB): {odd}"
    found = finding(machine(odd, odd, odd, driver=odd, more=more) + f"MAX_JOBS={odd}\n{log}", failure)
    assert found["title"] == get_failure(failure).title and max(map(len, found["advice"])) < 400
