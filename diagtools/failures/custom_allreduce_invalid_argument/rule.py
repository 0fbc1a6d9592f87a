import re

from diagtools.rules import Assessment, Condition, Error, Fact, Failure, Report, Signature, may_predict, sight
from diagtools.rules.hardware import GROUP_INPUTS, advertises_p2p, nvlink_in_group, several_gpus, tensor_parallel

_ABORT = Signature(
    "custom-allreduce-abort", ("custom_all_reduce.cuh",), r"custom_all_reduce\.cuh:\d{1,5} 'invalid argument'"
)
_REGISTERING = ("register_graph_buffers", "get_graph_buffer_ipc_meta")
_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
_GROUP_SIZES = (2, 4, 6, 8)


def assess(report: Report) -> Assessment | None:
    seen, raised = sight(report, _ABORT), _raised_while_registering(report)
    name = next((name for name in _VARIABLES if "expandable_segments" in f"{report.setting(name).value}"), None)
    if not (seen or raised or name):
        return None
    option = report.setting(name) if name else Fact(None, note="the report does not show it")
    is_on = Condition.on("`expandable_segments` is on", option, lambda text: bool(re.search(r"segments: ?True", text)))
    conditions = [is_on]
    if not (seen or raised):
        if not (is_on.holds and _registers_buffers(report)):
            return None
        conditions += [
            several_gpus(report),
            Condition("Custom all-reduce and CUDA graphs are on", True, "not turned off", "default"),
        ]
    unset = f"Take `expandable_segments:True` out of `{name or _VARIABLES[0]}`" + (
        "." if name else ", if the image or the launcher sets it."
    )
    disable = "Start it with `--disable-custom-all-reduce`, which costs a little speed."
    if is_on.holds:
        advice = [unset, "Or keep it, and pass `--disable-custom-all-reduce`."]
    elif is_on.holds is None:
        advice = [disable, unset]
    else:
        advice = [disable]
    return Assessment(conditions, advice, seen, error=None if seen else raised)


def _raised_while_registering(report: Report) -> Error | None:
    """SGLang's kernels raise where vLLM's print and exit."""
    for error in report.errors:
        registering = any(frame.function in _REGISTERING for frame in error.frames[-4:])
        if registering and error.role != "handled" and "invalid argument" in error.headline:
            return error
    return None


def _registers_buffers(report: Report) -> bool:
    """Whether vLLM's custom all-reduce will take part in graph capture. SGLang's newer one copes with the option."""
    size, nvlink = tensor_parallel(report), nvlink_in_group(report).value
    turned_off = ("disable_custom_all_reduce", "enforce_eager", "VLLM_BATCH_INVARIANT", "sleep_mode_offload_cudagraph")
    return (
        report.engine == "vllm"
        and size in _GROUP_SIZES
        and (nvlink == "all" or (size == 2 and advertises_p2p(report) is True))
        and report.nodes.number == 1
        and not any(report.setting(name).switch for name in turned_off)
        and report.setting("optimization_level").value != "0"
        and report.setting("compilation_config.cudagraph_mode").value not in ("NONE", "none", "0")
        and may_predict(report)
    )


FAILURE = Failure(
    id="custom-allreduce-invalid-argument",
    title="Custom all-reduce dies right after CUDA graph capture",
    cause="It shares the graphs' buffers between ranks by CUDA IPC, which refuses the memory that "
    "`expandable_segments:True` allocates.",
    links=(
        "https://github.com/vllm-project/vllm/pull/56193",
        "https://github.com/vllm-project/vllm/issues/42609",
        "https://github.com/sgl-project/sglang/issues/9706",
    ),
    assess=assess,
    predicts=True,
    signatures=(_ABORT,),
    risk_only=True,  # vllm#42609 has it both failing and working at TP 2
    version_note="No release of vLLM up to 0.35.0 guards against it.",
    why_no_reproducer="it needs two GPUs with peer access",
    depends_on=(*GROUP_INPUTS, *_VARIABLES, "disable_custom_all_reduce", "enforce_eager"),
)
