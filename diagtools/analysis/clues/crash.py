"""Who raised the root error, in which process and when."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence

from diagtools.facts.logged_error import Error, Frame
from diagtools.facts.report import Report

# A kernel failed while it ran, and the device reports that at some later call.
# Matches: RuntimeError: CUDA error: misaligned address
_DEVICE_FAULT = "|".join(
    (
        "illegal (?:memory access|instruction)",
        "misaligned address",
        "unspecified launch failure",
        "assert triggered",
        "invalid program counter",
        "hardware stack error",
        "uncorrectable (?:ECC|NVLink) error",
        "launch timed out",
        "CUDA error: unknown error",
        "CUBLAS_STATUS_(?:EXECUTION_FAILED|INTERNAL_ERROR)",
        "CUDNN_STATUS_EXECUTION_FAILED",
        "Memory access fault by GPU",
        "Since the operator is called asynchronously",
    )
)
_DISPATCH = ("torch/_ops.py", "torch/_library/", "torch/_tensor.py", "torch/utils/_", "torch/overrides.py", "tvm_ffi/")
# Matches: Error in function 'run' at /opt/flashinfer/data/include/decode.cuh:31
_NATIVE_SOURCE = r"""(?x)
    /(?P<package> flashinfer | sgl[-_]kernel | deep_?ep | deep_?gemm | flash[-_]attn | xgrammar )
    [^/\s]{0,20}/  # rest of the folder's name
    \S{0,300}? \.(?: cuh? | cpp | hp{0,2} | so )\b
"""
_OP_OWNERS = {"_C": "vllm", "_moe_C": "vllm", "_C_cache_ops": "vllm", "_C_custom_ar": "vllm", "aten": "torch"}

# These patterns are searched for in the frames, each written as `file:function`.
# Matches: torch/_dynamo/convert_frame.py:_compile
COMPILE = r"""(?x)
      ^torch/_dynamo/ (?! eval_frame | external_utils )
    | ^torch/_inductor/ (?: compile_fx | graph | codecache | async_compile )
    | ^triton/ (?: compiler/ | backends/\w+/compiler | runtime/build )
    | ^flashinfer/jit/ (?: core | cpp_ext )
    | cpp_extension\.py
    | ^tvm_ffi/cpp/
    | ^vllm/compilation/ (?: backends | compiler_interface ) \.py: (?: compile | __call__ )
"""
# Matches: vllm/v1/worker/gpu_model_runner.py:capture_model
_GRAPH_CAPTURE = r"""(?x)
    :_?(?:
          capture (?: _model | _cudagraphs | _one_batch_size )?
        | init_(?:cuda|device)_graphs
        | profile_cudagraph\w*
    )$
"""
# Matches: vllm/v1/worker/gpu_worker.py:load_model
_LOAD = r"""(?x)
    :_?(?:
          load_(?:model|weights|module)
        | get_model | initialize_model
        | process_weights_after_loading
    )$
"""
# Matches: vllm/v1/worker/gpu_model_runner.py:profile_run
_WARM_UP = r"""(?x)
    :_?(?:
          profile_run | determine_(?:available_memory|num_available_blocks)
        | compile_or_warm_up_model | kernel_warmup
        | initialize_kv_caches? | init_memory_pool
    )$
"""
# vLLM also does this while it measures what its graphs will take, and with or without graphs.
_PLANS_THE_CACHE = r":_?(?:init_minimal_kv_cache\w*|get_kv_cache_(?:groups|configs?|specs?)|initialize_kv_cache)$"
# Matches: sglang/srt/managers/scheduler.py:event_loop_normal
_SERVING = r"""(?x)
    :_?(?:
          execute_model(?:_async)? | sample_tokens | step\w*
        | run_busy_loop | run_engine_loop | event_loop_\w+ | run_batch
        | generate(?:_request)? | add_request | create_(?:chat_)?completion | output_handler
    )$
    | ^(?:starlette|fastapi)/ (?!.*lifespan)
"""
# Matches: vllm/engine/arg_utils.py:create_engine_config
_START_UP = r"""(?x)
    :_?(?:
          init_device | init_worker\w* | init_executor | init_(?:torch_)?distributed\w*
        | create_(?:engine|model)_config | from_(?:engine_args|vllm_config)
        | prepare_server_args | launch_subprocesses | init_app_state
    )$
    | (?: engine/core | managers/scheduler | entrypoints/llm ) \.py:__init__$
"""
# The first match wins, because compiling happens inside the later phases, and loading inside start-up.
_PHASES = (
    ("compile", COMPILE),
    ("warm-up", _PLANS_THE_CACHE),
    ("graph capture", _GRAPH_CAPTURE),
    ("load", _LOAD),
    ("warm-up", _WARM_UP),
    ("serving", _SERVING),
    ("start-up", _START_UP),
)
_PHASE_BY_FOLLOW_ON = (("start-up", r"initialization failed|failed to start"), ("serving", r"EngineDeadError"))
# Each kind of process, a pattern for its name, and a pattern for its frames. The name is tried first.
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
    """Return the package whose code raised the error.

    Compiled code has no frame, but the error may name its source file or its op.
    """
    if named := re.search(_NATIVE_SOURCE, error.headline[:600]):
        return named["package"].replace("-", "_")
    frames = [frame for frame in error.frames if frame.package and not frame.file.startswith("<")]
    if error.raising_line or not frames or (error.frames[-1].package is None and _ends_in_user_code(error.frames)):
        return None
    caller = next((frame for frame in reversed(frames) if not frame.file.startswith(_DISPATCH)), frames[-1])
    if caller is not frames[-1] and (op := re.search(r"torch\.ops\.(?P<namespace>\w+)\.", caller.code or "")):
        namespace = op["namespace"]
        return "vllm" if namespace.startswith("_vllm") else _OP_OWNERS.get(namespace, namespace)
    # An op that is called through torch usually belongs to its caller.
    return caller.package if frames[-1].file.startswith(("torch/_ops.py", "tvm_ffi/")) else frames[-1].package


def _ends_in_user_code(frames: Sequence[Frame]) -> bool:
    """Whether the last frame is in a script or a model's own code, and not in the standard library."""
    name = frames[-1].file.removesuffix(".py")
    return name.isidentifier() and name not in sys.stdlib_module_names and not name.startswith("_")


def is_device_fault(error: Error) -> bool:
    """Return whether the error says that a kernel failed on the device."""
    return bool(re.search(_DEVICE_FAULT, error.text[:1000]))


def is_reported_late(error: Error) -> bool:
    """Return whether the error may come from an earlier call than the one in its traceback.

    That is so for a device fault, and for a failed launch, which is also noticed only at the next check.
    torch adds its warning about late reports to some errors that are never late.
    """
    is_at_once = re.search(
        r"out of memory|invalid device ordinal|busy or unavailable|not yet initialized", error.headline
    )
    return is_device_fault(error) or ("might be asynchronously reported" in error.message and not is_at_once)


def phase_of(report: Report) -> str | None:
    """Return what the engine was doing when it crashed, such as "load" or "serving"."""
    error = report.located_error
    frames = error.frames if error else ()
    if error and (error.type in ("ImportError", "ModuleNotFoundError") or any(map(_imports, frames[1:]))):
        return "import"
    if error and "Capture cuda graph failed" in error.message:
        return "graph capture"
    places = [f"{frame.file}:{frame.function}" for frame in frames]
    follow_ons = [other.headline for other in report.errors if other.role == "follow-on"]
    return _first_phase(_PHASES, places) or _first_phase(_PHASE_BY_FOLLOW_ON, follow_ons)


def _first_phase(phases: Sequence[tuple[str, str]], lines: list[str]) -> str | None:
    if not lines:
        return None
    text = "\n".join(lines)
    return next((phase for phase, pattern in phases if re.search(pattern, text, re.MULTILINE)), None)


def _imports(frame: Frame) -> bool:
    entry_point = frame.file.endswith(("/api_server.py", "/launch_server.py", "/__main__.py", "/main.py"))
    return frame.function == "<module>" and frame.package is not None and not entry_point


def process_of(error: Error) -> str | None:
    """Return the kind of process that raised the error, such as "worker" or "API server"."""
    if error.processes:
        for kind, pattern, _ in _PROCESSES:
            if re.search(pattern, error.processes[0]):
                return kind
    places = "\n".join(f"{frame.file}:{frame.function}" for frame in error.frames)
    return next((kind for kind, _, pattern in _PROCESSES if re.search(f"(?m){pattern}", places)), None)


def signal_of(report: Report) -> str | None:
    """Return the signal that ended the process, if the report has no root error.

    After a root error a signal means nothing, because an engine kills its own processes after a crash.
    """
    if report.root_error or not report.errors:
        return None
    text = "\n".join(error.text[:2000] for error in report.errors)
    return next((name for name, pattern in _SIGNALS if re.search(pattern, text)), None)
