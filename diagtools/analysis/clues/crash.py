"""Who raised the root error, in which process and when."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence

from diagtools.facts.logged_error import Error, Frame
from diagtools.facts.report import Report

# A kernel went wrong while it ran, and the device says so at some later call.
_DEVICE_FAULT = (
    r"illegal (?:memory access|instruction)|misaligned address|unspecified launch failure|assert triggered"
    r"|invalid program counter|hardware stack error|uncorrectable (?:ECC|NVLink) error|launch timed out"
    r"|CUDA error: unknown error|CUBLAS_STATUS_(?:EXECUTION_FAILED|INTERNAL_ERROR)|CUDNN_STATUS_EXECUTION_FAILED"
    r"|Memory access fault by GPU|Since the operator is called asynchronously"
)
_DISPATCH = ("torch/_ops.py", "torch/_library/", "torch/_tensor.py", "torch/utils/_", "torch/overrides.py", "tvm_ffi/")
_NATIVE_SOURCE = (
    r"/(flashinfer|sgl[-_]kernel|deep_?ep|deep_?gemm|flash[-_]attn|xgrammar)[^/\s]{0,20}/"
    r"\S{0,300}?\.(?:cuh?|cpp|hp{0,2}|so)\b"
)
_OP_OWNERS = {"_C": "vllm", "_moe_C": "vllm", "_C_cache_ops": "vllm", "_C_custom_ar": "vllm", "aten": "torch"}

# The first that fits a frame. Compiling happens within the later ones, and loading within start-up.
_PHASES = (
    (
        "compile",
        r"^torch/_dynamo/(?!eval_frame|external_utils)|^torch/_inductor/(?:compile_fx|graph|codecache|async_compile)"
        r"|^triton/(?:compiler/|backends/\w+/compiler|runtime/build)|^flashinfer/jit/(?:core|cpp_ext)|cpp_extension\.py"
        r"|^tvm_ffi/cpp/|^vllm/compilation/(?:backends|compiler_interface)\.py:(?:compile|__call__)",
    ),
    (
        "graph capture",
        r":_?(?:capture(?:_model|_cudagraphs|_one_batch_size)?|init_(?:cuda|device)_graphs|profile_cudagraph\w*)$",
    ),
    ("load", r":_?(?:load_(?:model|weights|module)|get_model|initialize_model|process_weights_after_loading)$"),
    (
        "warm-up",
        r":_?(?:profile_run|determine_(?:available_memory|num_available_blocks)|compile_or_warm_up_model|kernel_warmup"
        r"|initialize_kv_caches?|init_memory_pool)$",
    ),
    (
        "serving",
        r":_?(?:execute_model(?:_async)?|sample_tokens|step\w*|run_busy_loop|run_engine_loop|event_loop_\w+|run_batch"
        r"|generate(?:_request)?|add_request|create_(?:chat_)?completion|output_handler)$|^(?:starlette|fastapi)/(?!.*lifespan)",
    ),
    (
        "start-up",
        r":_?(?:init_device|init_worker\w*|init_executor|init_(?:torch_)?distributed\w*|create_(?:engine|model)_config"
        r"|from_(?:engine_args|vllm_config)|prepare_server_args|launch_subprocesses|init_app_state)$"
        r"|(?:engine/core|managers/scheduler|entrypoints/llm)\.py:__init__$",
    ),
)
_PHASE_BY_FOLLOW_ON = (("start-up", r"initialization failed|failed to start"), ("serving", r"EngineDeadError"))
# By a process's name, and else by the outermost frame that fits.
_PROCESSES = (
    ("worker", r"Worker|^rank\d", r":worker_(?:busy_loop|main)$|:_run_worker_process$"),
    ("engine core", r"EngineCore", r":run_engine_core$|:run_mp_engine$"),
    ("scheduler", r"^[A-Z]P\d", r":run_scheduler_process$"),
    ("API server", r"APIServer|ApiServer", r"^(?:uvicorn|starlette|fastapi)/|/(?:api|http)_server\.py:"),
    ("client", r"$^", r"^openai/"),
)
_SIGNALS = (
    ("SIGKILL", r"\bKilled\b|OOMKilled|SIGKILL|code:? {0,9}:? ?(?:-9|137)\b"),
    ("SIGSEGV", r"Segmentation fault|Segfault|SIGSEGV|code:? {0,9}:? ?(?:-11|139)\b"),
    ("SIGBUS", r"Bus error|SIGBUS|code:? {0,9}:? ?(?:-7|135)\b"),
    ("SIGILL", r"Illegal instruction|SIGILL|code:? {0,9}:? ?(?:-4|132)\b"),
    ("SIGABRT", r"\bAborted\b|SIGABRT|code:? {0,9}:? ?(?:-6|134)\b"),
)


def raised_by(error: Error) -> str | None:
    """The package of the code that raised it. Compiled code has no frame, but may name its source or its op."""
    if named := re.search(_NATIVE_SOURCE, error.headline[:600]):
        return named[1].replace("-", "_")
    frames = [frame for frame in error.frames if frame.package and not frame.file.startswith("<")]
    if not frames or (error.frames[-1].package is None and _is_the_reporters(error.frames)):
        return None
    caller = next((frame for frame in reversed(frames) if not frame.file.startswith(_DISPATCH)), frames[-1])
    if caller is not frames[-1] and (op := re.search(r"torch\.ops\.(\w+)\.", caller.code or "")):
        return _OP_OWNERS.get(op[1], "vllm" if op[1].startswith("_vllm") else op[1])
    # An op that is called through torch is, as a rule, its caller's own.
    return caller.package if frames[-1].file.startswith(("torch/_ops.py", "tvm_ffi/")) else frames[-1].package


def _is_the_reporters(frames: Sequence[Frame]) -> bool:
    """Whether the last frame is in a script or a model's own code, and not in the standard library."""
    name = frames[-1].file.removesuffix(".py")
    return name.isidentifier() and name not in sys.stdlib_module_names and not name.startswith("_")


def is_device_fault(error: Error) -> bool:
    return bool(re.search(_DEVICE_FAULT, error.text[:1000]))


def is_reported_late(error: Error) -> bool:
    """A launch that fails is noticed only at the next check too. torch adds its caveat to errors that are not."""
    is_at_once = re.search(
        r"out of memory|invalid device ordinal|busy or unavailable|not yet initialized", error.headline
    )
    return is_device_fault(error) or ("might be asynchronously reported" in error.message and not is_at_once)


def phase_of(report: Report) -> str | None:
    error = report.located_error
    frames = error.frames if error else ()
    if error and (error.type in ("ImportError", "ModuleNotFoundError") or any(map(_imports, frames[1:]))):
        return "import"
    if error and "Capture cuda graph failed" in error.message:
        return "graph capture"
    places = [f"{frame.file}:{frame.function}" for frame in frames]
    said = [other.headline for other in report.errors if other.role == "follow-on"]
    for texts, phases in ((places, _PHASES), (said, _PHASE_BY_FOLLOW_ON)):
        for phase, pattern in phases if texts else ():
            if re.search(f"(?m){pattern}", "\n".join(texts)):
                return phase
    return None


def _imports(frame: Frame) -> bool:
    entry_point = frame.file.endswith(("/api_server.py", "/launch_server.py", "/__main__.py", "/main.py"))
    return frame.function == "<module>" and frame.package is not None and not entry_point


def process_of(error: Error) -> str | None:
    for name in error.processes[:1]:
        if kind := next((kind for kind, pattern, _ in _PROCESSES if re.search(pattern, name)), None):
            return kind
    places = "\n".join(f"{frame.file}:{frame.function}" for frame in error.frames)
    return next((kind for kind, _, pattern in _PROCESSES if re.search(f"(?m){pattern}", places)), None)


def signal_of(report: Report) -> str | None:
    """Only where no error explains it: an engine kills its own processes after a crash."""
    said = "" if report.root_error else "\n".join(error.text[:2000] for error in report.errors)
    return next((name for name, pattern in _SIGNALS if said and re.search(pattern, said)), None)
