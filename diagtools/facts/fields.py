"""The facts of a machine by JSON key and by the label that a dump gives them, for writer and reader alike."""

from __future__ import annotations

from typing import NamedTuple

from diagtools.engines.registry import SERVERS


class Field(NamedTuple):
    """One fact's label in a dump, and the type that its value has in JSON."""

    label: str
    kind: type = str
    varies: bool = False  # from minute to minute or between twin machines, so it is never a difference


# The sections of vLLM's collect_env, under its titles and labels.
SYSTEM = {
    "os": Field("OS"),
    "gcc": Field("GCC version"),
    "clang": Field("Clang version"),
    "cmake": Field("CMake version"),
    "libc": Field("Libc version"),
}
PYTORCH = {
    "torch_debug": Field("Is debug build", bool),
    "torch_cuda": Field("CUDA used to build PyTorch"),
    "torch_rocm": Field("ROCM used to build PyTorch"),
    "torch_xpu": Field("XPU used to build PyTorch"),
}
PYTHON = {"python": Field("Python version"), "python_platform": Field("Python platform")}
CUDA = {
    "cuda_available": Field("Is CUDA available", bool),
    "nvcc": Field("CUDA runtime version"),  # the nvcc on PATH, whatever the label says
    "cuda_module_loading": Field("CUDA_MODULE_LOADING set to"),
}
DRIVER = {
    "driver": Field("Nvidia driver version"),
    "cudnn": Field("cuDNN version"),
    "hip_runtime": Field("HIP runtime version"),
    "miopen_runtime": Field("MIOpen runtime version"),
    "xnnpack_available": Field("Is XNNPACK available", bool),
    "xpu_available": Field("Is XPU available", bool),
    "allocator_config": Field("Caching allocator config"),
}
XPU = {
    "xpu_runtime": Field("XPU runtime version"),
    "xpu_models": Field("Intel GPU models"),
    "oneapi_compiler": Field("oneAPI compiler version"),
    "sycl_version": Field("SYCL compiler build"),
    "oneccl_version": Field("oneCCL version"),
    "igc_version": Field("Intel Graphics Compiler (IGC)"),
    "igdgmm_version": Field("Intel GMM (libigdgmm)"),
    "level_zero_loader_version": Field("Level Zero loader version"),
    "level_zero_driver_version": Field("Level Zero driver version"),
    "xpu_kernels_version": Field("vLLM XPU kernels version"),
}
VLLM = {"rocm": Field("ROCM Version")}

# What only `diagtools collect` reports.
OUR_MARK = "nvml_status"  # our dump always has this field, so it identifies one
STACK = {
    OUR_MARK: Field("NVML starts"),
    "cuda_status": Field("CUDA driver starts"),
    "kernel_module": Field("NVIDIA kernel module"),
    "driver_cuda": Field("CUDA level of the driver"),
    "flashinfer_nvcc": Field("nvcc that FlashInfer uses"),
    "flashinfer_nvcc_path": Field("Path of that nvcc"),
    "visible_gpus": Field("GPUs visible to CUDA"),
    "torch_archs": Field("Architectures in torch"),
    "python_headers": Field("Python.h is installed", bool),
    **{f"{module}_import": Field(f"Importing {module}") for module in ("torch", *SERVERS)},
}
HOST = {
    "container": Field("Container runtime"),
    "host_memory_mib": Field("Host memory (MiB)", int, varies=True),
    "memory_limit_mib": Field("cgroup memory limit (MiB)", int),
    "cpu_limit": Field("cgroup CPU limit (cores)", float),
    "pids_limit": Field("cgroup process limit", int, varies=True),
    "memlock_limit_kib": Field("Locked memory limit (KiB)", int, varies=True),
    "open_files_limit": Field("Open files limit", int),
    "shm_size_mib": Field("/dev/shm size (MiB)", int),
    "shm_free_mib": Field("/dev/shm free (MiB)", int, varies=True),
    "iommu": Field("IOMMU mode"),
    "imex_channels": Field("Usable IMEX channels", int),
}
MACHINE = {
    "arch": Field("Architecture"),
    "cpu": Field("Model name"),
    **SYSTEM,
    **PYTORCH,
    **PYTHON,
    **CUDA,
    **DRIVER,
    **XPU,
    **VLLM,
    **STACK,
    **HOST,
}

GPU = {
    "status": Field("status"),
    "bus_id": Field("PCI address", varies=True),
    "compute_capability": Field("compute capability"),
    "memory_total_mib": Field("total memory (MiB)", int),
    "memory_free_mib": Field("free memory (MiB)", int, varies=True),
    "mig": Field("MIG enabled", bool),
    "ecc_errors": Field("uncorrected ECC errors", int, varies=True),
    "multicast": Field("multicast support", bool),
    "fabric_handle": Field("fabric handle support", bool),
    "fabric_state": Field("fabric state"),
    "fabric_clique": Field("fabric clique", int),
    "nvlinks_up": Field("NVLinks up", int),
    "nvlinks_inactive": Field("NVLinks inactive", int),
    "nvlinks_to_switch": Field("NVLinks to a switch", int),
    "nvlink_peers": Field("NVLink peers"),
    "nvlink_errors": Field("NVLink errors", varies=True),
    "memory_numa_node": Field("own NUMA ID", int),
}

OK = "ok"  # the value of a status whose probe went well; any other value is the error
NOT_INSTALLED = "Not installed"
