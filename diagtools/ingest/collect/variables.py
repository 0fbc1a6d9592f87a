"""The environment variables that a report may show. Any other is never read."""

from __future__ import annotations

import re
from collections.abc import Mapping

from diagtools.facts.fact import Fact
from diagtools.ingest.collect.answers import HERE
from diagtools.util.text import printable

_FAMILIES = (
    *("VLLM_", "SGLANG_", "SGL_", "FLASHINFER_", "TORCH", "PYTORCH", "TRITON_"),
    *("CUDA_", "CUBLAS", "CUDNN", "NVIDIA_", "NCCL_", "NVSHMEM_", "GLOO_", "UCX_", "OMP_", "MKL_"),
    *("HIP_", "ROCM_", "ROCR_", "HSA_", "RCCL_", "ZE_", "ONEAPI_", "SYCL_", "IGC_", "CCL_", "I_MPI_"),
)
_NAMES = {
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "MAX_JOBS",
    "NVCC_THREADS",
    "CMAKE_BUILD_TYPE",
    "CC",
    "CXX",
    "NEOReadDebugKeys",
}
# TOKENS and TOKENIZER are no secrets, and neither is a switch such as VLLM_USE_PER_TOKEN_QUANT=1.
_SECRET = re.compile(
    r"""(?: KEYS? | TOKEN | AUTH | PASS | PWD | PAT | JWT | DSN | HEADERS? ) (?: _ | \d | $ )  # VLLM_API_KEY
      | SECRET | PASSW | PASSPHRASE | CREDENTIAL | COOKIE | AUTHORIZATION""",
    re.IGNORECASE | re.VERBOSE,
)
_SWITCH = re.compile(r"[01]?|true|false", re.IGNORECASE)
HIDDEN = "<hidden>"


def allowed_variables(variables: Mapping[str, str]) -> dict[str, Fact]:
    """Return those of the environment variables that a report may show."""
    allowed = sorted(name for name in variables if re.fullmatch(r"\w+", name, re.ASCII) and _is_allowed(name))
    return {name: Fact(_shown(name, variables[name]), HERE, "measured") for name in allowed}


def _is_allowed(name: str) -> bool:
    return name.startswith(_FAMILIES) or name in _NAMES


def _shown(name: str, value: str) -> str:
    """A secret's value is dropped here, so it stays out even with --no-redact."""
    holds_secret = _SECRET.search(name) and not re.search("_PATH$|_DIR$", name) and not _SWITCH.fullmatch(value)
    return HIDDEN if holds_secret else " ".join(printable(value).split())
