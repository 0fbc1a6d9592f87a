"""The failures of wheels, drivers and compilers that are predicted before anything has failed."""

import pytest
from support import confidences, released

import diagtools
from diagtools.engines.drivers import Cuda, cuda_of_driver
from diagtools.engines.release_tables import built_for

RTX, B200 = "NVIDIA GeForce RTX 5090", "NVIDIA B200"
OURS = "NVML starts: ok"  # marks a dump as diagtools' own
NO_NVCC = f"{OURS}\nnvcc that FlashInfer uses: N/A (not found)\n[pip3] flashinfer-python==0.6.13"
NO_KERNELS = "Not installed: flashinfer-cubin, flashinfer-jit-cache"
NO_COMPILER = "GCC version: Could not collect\nClang version: Could not collect\n[pip3] triton==3.6.0"
MIXED = "[pip3] flashinfer-python==0.6.13\n[pip3] nvidia-cuda-nvcc==13.3.33\n[pip3] nvidia-cuda-runtime==13.0.96"
SMALL = f"{OURS}\n[pip3] flashinfer-python==0.6.13\n{NO_KERNELS}\ncgroup memory limit (MiB): 32768"
LOGGED = "INFO 08-14 09:12:44 [__init__.py:216] "


def dump(more="", vllm="0.25.1", torch="2.11.0", cuda="13.0", gpu="NVIDIA H100 PCIe", driver="580.95.05", env=""):
    return (
        f"PyTorch version: {torch}\nCUDA used to build PyTorch: {cuda}\nPython platform: Linux-6.8.0-x86_64\n"
        f"GPU models and configuration: GPU 0: {gpu}\nNvidia driver version: {driver}\nvLLM Version: {vllm}\n"
        f"{more}\nEnvironment Variables\n{env}\n\n"
    )


def packages(python, **companions):
    rows = {"python": python, **companions}
    return "\n".join(f"[pip3] flashinfer-{name}=={version}" for name, version in rows.items())


# Each failure with a report that predicts it, then reports that differ in one thing and do not.
CASES = {
    "torch-abi-undefined-symbol": [
        dump(vllm="0.21.0", torch="2.10.0"),
        dump(vllm="0.21.0"),
        dump(vllm="0.21.0+cu130", torch="2.10.0"),
        dump(vllm="0.21.0", torch="2.10.0a0+b558c98"),
        dump(vllm="0.25.1", torch="2.13.0"),
        dump("Importing vllm: ok", vllm="0.21.0", torch="2.10.0"),
    ],
    "cuda-runtime-lib-missing": [
        dump(OURS, cuda="12.9"),
        dump(cuda="12.9"),
        dump(OURS, vllm="0.25.1+cu129", cuda="12.9"),
        dump(f"{OURS}\n[pip3] nvidia-cuda-runtime==13.0.96", cuda="12.9"),
        dump(f"{OURS}\nImporting vllm: ok", cuda="12.9"),
    ],
    "driver-too-old": [
        dump(driver="570.172.08"),
        dump(driver="535.104.05", cuda="12.9"),
        dump("Is CUDA available: True", driver="570.172.08"),
        dump(driver="570.172.08", env="LD_LIBRARY_PATH=/usr/local/cuda/compat"),
        dump(driver="Could not collect"),
    ],
    "ptx-unsupported-toolchain": [
        dump(vllm="0.16.0", torch="2.9.1", cuda="12.8", gpu=RTX, driver="570.172.08"),
        dump(vllm="0.16.0", torch="2.9.1", cuda="12.8", gpu=RTX, driver="575.57.08"),
        dump(vllm="0.16.0", torch="2.9.1", cuda="12.8", driver="570.172.08"),
    ],
    "cuda-compat-shadowing": [
        dump("CUDA driver starts: Error 803: system has unsupported display driver / cuda driver combination"),
        dump("CUDA driver starts: ok", env="LD_LIBRARY_PATH=/usr/local/cuda/compat"),
    ],
    "flashinfer-arch-not-detected": [
        dump("CUDA runtime version: 12.8.93", gpu=RTX),
        dump("CUDA runtime version: 12.9.86", gpu=RTX),
        dump("CUDA runtime version: 12.8.93"),
        dump("CUDA runtime version: 12.8.93", gpu=RTX, env="CUDA_HOME=/opt/cuda"),
        dump("CUDA runtime version: 12.8.93", gpu=RTX, env="VLLM_USE_FLASHINFER_SAMPLER=0"),
        dump("CUDA runtime version: 12.4.131", vllm="0.31.0", torch="2.13.0", gpu=RTX),
        dump(f"CUDA runtime version: 12.8.93\n{packages('0.7.1')}", gpu=RTX),
    ],
    "nvcc-not-found": [
        dump(f"{NO_NVCC}\n{NO_KERNELS}"),
        dump(f"{NO_NVCC}\n[pip3] flashinfer-jit-cache==0.6.13+cu130"),
        dump(f"{NO_NVCC}\n{NO_KERNELS}", vllm="0.34.0", torch="2.14.0"),
        dump(f"CUDA runtime version: Could not collect\n{packages('0.6.13')}"),
    ],
    "flashinfer-package-version-mismatch": [
        dump(packages("0.6.14", cubin="0.6.13")),
        dump(packages("0.6.14", jit_cache="0.6.14+cu130")),
        dump(packages("0.6.8", jit_cache="0.6.8.post1+cu130")),
        dump(packages("0.7.2", cubin="0.6.13")),
        dump(packages("0.0.0+unknown", cubin="0.6.13")),
        dump(packages("0.6.14", cubin="0.6.13"), env="FLASHINFER_DISABLE_VERSION_CHECK=1"),
        dump(packages("0.6.16", cubin="0.6.13"), env="FLASHINFER_CUBIN_DIR=/cubins"),
    ],
    "cubin-download-offline": [
        dump(f"{OURS}\n{NO_KERNELS}", gpu=B200, env="FLASHINFER_NO_DOWNLOAD=1"),
        dump(f"{OURS}\n{NO_KERNELS}", gpu=B200),
        dump(f"{OURS}\n{NO_KERNELS}", env="FLASHINFER_NO_DOWNLOAD=1"),
    ],
    "jit-toolkit-headers-mismatch": [
        dump(MIXED, env="CUDA_HOME=/venv/lib/python3.12/site-packages/nvidia/cu13"),
        dump(MIXED, env="CUDA_HOME=/usr/local/cuda"),
        dump(MIXED.replace("13.3.33", "13.0.88"), env="CUDA_HOME=/venv/lib/python3.12/site-packages/nvidia/cu13"),
    ],
    "jit-host-oom": [
        dump(f"{SMALL}\ncgroup CPU limit (cores): 16.0", gpu=RTX),
        dump(f"{SMALL}\ncgroup CPU limit (cores): 16.0", gpu=RTX, env="MAX_JOBS=4"),
        dump(SMALL, gpu=RTX),
    ],
    "triton-host-toolchain": [
        dump(NO_COMPILER),
        dump(NO_COMPILER, env="CC=/opt/bin/cc"),
        dump("[pip3] triton==3.6.0"),
        dump("[pip3] triton==3.6.0\nPython.h is installed: True"),
    ],
}


def predicted(text):
    return {name: confidence for name, confidence in confidences(text).items() if name in CASES}


@pytest.mark.parametrize("failure", CASES)
def test_it_is_predicted_only_when_every_condition_holds(failure):
    exposed, *safe = CASES[failure]
    assert predicted(exposed) == {failure: "at-risk"}
    assert [predicted(text) for text in safe] == [{}] * len(safe)


@pytest.mark.parametrize("failure", CASES)
def test_a_log_that_got_further_rules_it_out(failure):
    exposed = CASES[failure][0]
    assert predicted(f"{exposed}{LOGGED}Avg prompt throughput: 12.0 tokens/s") == {}
    assert predicted(f"{exposed}KeyError: 'weight'") == {}
    assert failure in predicted(f"{LOGGED}Automatically detected platform cuda.\n{exposed}")
    assert failure in predicted(f"{exposed}{LOGGED}Loading\nRuntimeError: Engine core initialization failed.")


@pytest.mark.parametrize(
    ("failure", "error"),
    [
        ("torch-abi-undefined-symbol", "/v/vllm/_C.abi3.so: undefined symbol: _ZN3c104cuda9SetDeviceEa"),
        ("cuda-runtime-lib-missing", "libcudart.so.13: cannot open shared object file: No such file or directory"),
    ],
)
def test_an_import_that_our_collector_tried_counts(failure, error):
    assert predicted(dump(f"{OURS}\nImporting vllm: ImportError: {error}")) == {failure: "at-risk"}


def test_the_tables_say_nothing_of_what_they_do_not_list():
    assert built_for("vllm", "0.26.0", "torch") == "2.11.0" and built_for("sglang", "0.4.5.post3", "torch") == "2.6.0"
    assert [built_for("vllm", version, "torch") for version in ("99.0.0", "0.26.1rc1", "x", None)] == [None] * 4
    drivers = ("535.104.05", "576.52", "999.1", "390.1", None)
    assert list(map(cuda_of_driver, drivers)) == [Cuda(12, 2), Cuda(12, 9), None, None, None]


@pytest.mark.parametrize("release", ["0.11.0", "0.15.0", "0.26.0"])
def test_the_toolkit_is_the_one_that_the_release_names(release):
    assert f'VLLM_MAIN_CUDA_VERSION: str = "{built_for("vllm", release, "cuda_toolkit")}"' in released(
        "vllm", release
    ).read("vllm/envs.py")


def test_the_release_that_the_rules_call_lenient_is():
    released("flashinfer-python", "0.7.2")
    results = diagtools.run_reproducers(
        ["flashinfer-package-version-mismatch", "flashinfer-arch-not-detected"], releases={"flashinfer-python": "0.7.2"}
    )
    assert [result.runs[0].outcome for result in results] == ["healthy", "healthy"]
    assert "Ignoring incompatible" in results[0].runs[0].log[0]
    assert predicted("\n".join(line.removeprefix("WARNING ") for line in results[0].runs[0].log)) == {}
