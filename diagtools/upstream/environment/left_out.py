"""Which of a release's requirements are not installed, and under which names they would be imported."""

from __future__ import annotations

import re
from collections.abc import Iterable

# Every release runs on one copy of these.
SHARED = ("torch", "torchvision", "triton")
# Their Python code checks arguments and allocates results, so it is copied as the engine's is.
COPIED = ("flashinfer-python", "sgl-kernel", "sglang-kernel")
_NEEDS_CUDA = re.compile(
    r"nvidia-(?!ml-py$).*|cuda-.*|cupy.*|nvshmem.*|nccl.*|flashinfer-(?:cubin|jit-cache).*|flash-attn.*|sgl-.*"
    r"|.*-kernels|tilelang|tokenspeed-.*|xformers|fastsafetensors|instanttensor|pynvvideocodec|nvtx"
    r"|kernels|torchaudio|torchcodec|torchao|torch-memory-saver|torch-c-dlpack-ext"
)
# Large, and only for video, sound, data sets or clusters.
_SELDOM_USED = (
    *("av", "datasets", "decord", "decord2", "modelscope", "numba", "opencv-python-headless", "py-spy", "ray"),
    *("scipy", "soundfile", "soxr", "librosa", "ipython", "hf-xet", "tml-renderers", "zstandard"),
    "scikit-learn",  # Transformers imports it if it is there, and it cannot be imported without scipy
)
# The engines import these without requiring them, since a package that is left out brings them in.
BROUGHT_IN = ("cloudpickle", "dill", "jsonschema", "xxhash")
_OPTIONAL = {
    **{"deepep": "deep_ep", "mooncake": "mooncake", "disaggregation": "mooncake", "pplx": "pplx_kernels"},
    **{"nixl": "nixl", "lmcache": "lmcache", "bitsandbytes": "bitsandbytes"},
}
# Those whose import name is not their own name. One with no name has no Python module.
_MODULES = {
    "cuda-python": "cuda",
    "cuda-tile": "cuda",
    "cuda-toolkit": "",
    "decord2": "decord",
    "flash-attn-4": "flash_attn",
    "flashinfer-cubin": "",
    "flashinfer-python": "flashinfer",
    "humming-kernels": "humming",
    "ipython": "IPython",
    "nccl4py": "nccl",
    "nvidia-cudnn-frontend": "cudnn",
    "nvidia-cutlass-dsl": "cutlass cuda",  # it brings cuda-python in
    "nvidia-modelopt": "modelopt",
    "opencv-python-headless": "cv2",
    "pynvvideocodec": "PyNvVideoCodec",
    "quack-kernels": "quack",
    "scikit-learn": "sklearn",
    "sgl-deep-ep": "deep_ep",
    "sgl-deep-gemm": "deep_gemm",
    "sgl-flash-mla": "flash_mla",
    "sglang-kernel": "sgl_kernel",
}


def named_by(settings: Iterable[str]) -> list[str]:
    """Return the modules of the optional libraries that a launch asks for, which the reporter must have had."""
    words = " ".join(settings).lower()
    return [module for word, module in _OPTIONAL.items() if word in words]


def is_left_out(package: str) -> bool:
    """Say whether an empty stand-in takes a package's place."""
    return package in _SELDOM_USED or (package not in COPIED and bool(_NEEDS_CUDA.fullmatch(package)))


def modules_of(package: str) -> list[str]:
    """Return the top-level modules that an install of the package would add."""
    return _MODULES.get(package, "" if package.startswith("nvidia-") else package.replace("-", "_")).split()


def never_resolved(required: list[str]) -> list[str]:
    """Return what the resolver must leave out, also where only another requirement asks for it."""
    return sorted({*SHARED, *COPIED, *_SELDOM_USED, "torch-c-dlpack-ext", *filter(is_left_out, required)})
