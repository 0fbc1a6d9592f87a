"""The features in use that are worth turning off first, for trouble that leaves no error."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from diagtools.analysis.conditions.graph_flags import by_engine, graphs_off, has_run_without_graphs
from diagtools.analysis.settings.changed import ChangedSetting
from diagtools.facts.launch import flag_of, is_variable
from diagtools.facts.report import Report, ReportKind
from diagtools.util.text import code

_MOST_NAMED = 3
_OFF = ("0", "false", "none", "auto", "null", "", "bfloat16", "bf16", "float16")


class Suspect(NamedTuple):
    """A feature, and the words that complete "Run it ..." to turn it off."""

    feature: str
    rerun: str


# Each feature has a pattern for the settings that turn it on. The order is a judgement, and was not measured:
# first what changes the numbers or the order of work, then what only swaps a kernel.
_SPECULATION = ("speculative decoding", r"speculative_(?:algorithm|algo|config|model)\b")
_OFFLOADED_CACHE = ("the offloaded KV cache", r"enable_(?:hierarchical_cache|lmcache)$|kv_offloading_size$")
_ALL_TO_ALL = ("the all-to-all backend", r"moe_a2a_backend$|enable_deepep_moe$|all2all_backend$|VLLM_ALL2ALL_BACKEND$")
_DP_ATTENTION = ("DP attention", r"enable_dp_attention$")
_BATCH_OVERLAP = ("overlapped batches", r"enable_two_batch_overlap$|enable_dbo$|async_scheduling$")
_COMPILE = ("torch.compile", r"enable_torch_compile$")
_FUSED_ALL_REDUCE = ("the special all-reduce", r"enable_(?:flashinfer_allreduce_fusion|symm_mem|mscclpp|nccl_nvls)$")
_LORA = ("LoRA", r"enable_lora$|lora_paths$")
_FEATURES: dict[ReportKind, tuple[tuple[str, str], ...]] = {
    "wrong-output": (
        ("the quantized KV cache", r"kv_cache_dtype$"),
        _SPECULATION,
        _OFFLOADED_CACHE,
        _ALL_TO_ALL,
        _BATCH_OVERLAP,
        _DP_ATTENTION,
        _COMPILE,
        _FUSED_ALL_REDUCE,
        (
            "the chosen MoE kernel",
            r"moe_(?:runner_)?backend$|enable_ep_moe$|VLLM_USE_FLASHINFER_MOE_FP4$|VLLM_USE_FLASHINFER_MOE_FP8$",
        ),
        ("the chosen attention backend", r"(?:\w+_)?attention_backend$|VLLM_ATTENTION_BACKEND$"),
        _LORA,
    ),
    "hang": (_OFFLOADED_CACHE, _SPECULATION, _BATCH_OVERLAP, _FUSED_ALL_REDUCE, _ALL_TO_ALL, _DP_ATTENTION, _COMPILE),
    "slow": (
        ("blocking launches or tracing", r"CUDA_LAUNCH_BLOCKING$|VLLM_TRACE_FUNCTION$"),
        ("eager mode", r"enforce_eager$|disable_(?:decode_)?cuda_graph$"),
        ("offloaded weights", r"cpu_offload_gb$"),
        ("a disabled fast link", r"NCCL_(?:P2P|IB|SHM)_DISABLE$|disable_custom_all_reduce$"),
        ("deterministic kernels", r"enable_deterministic_inference$|VLLM_BATCH_INVARIANT$"),
        _OFFLOADED_CACHE,
        _LORA,
    ),
}


def suspects_of(report: Report, kind: ReportKind, changed: Sequence[ChangedSetting]) -> list[Suspect]:
    """Return the first few features to turn off, one at a time. Only what the reporter turned on is named."""
    if kind not in _FEATURES:
        return []
    # In a logged configuration the engine has filled in its own choices, which no flag of the reporter's undoes.
    typed = report.launch_settings if report.shows_launch and report.launches else None
    turned_on = [
        setting.name
        for setting in changed
        if setting.value.lower() not in _OFF
        and (is_variable(setting.name) or (setting.name in typed if typed else "backend" not in setting.name))
    ]
    suspects = []
    for feature, pattern in _FEATURES[kind]:
        if name := next((name for name in turned_on if re.match(pattern, name)), None):
            if name in report.blamed:
                return []  # the reporter has narrowed it down already
            if any(re.match(pattern, one.name) and (one.is_removed or one.in_vain) for one in report.tried):
                continue
            flag = flag_of(name.partition(".")[0])
            suspects.append(Suspect(feature, f"without {code(flag)}"))
    if kind == "wrong-output" and report.shows_launch:
        suspects += _on_by_default(report)
    return suspects[:_MOST_NAMED]


def _on_by_default(report: Report) -> list[Suspect]:
    suspects = [] if has_run_without_graphs(report) else [Suspect("CUDA graphs", f"with {graphs_off(report)}")]
    is_off = report.setting("disable_radix_cache").switch or report.setting("enable_prefix_caching").switch is False
    if not (is_off or report.has_tried("disable_radix_cache", "no_enable_prefix_caching")):
        flag = by_engine(report, "`--no-enable-prefix-caching`", "`--disable-radix-cache`")
        suspects.append(Suspect("prefix caching", f"with {flag}"))
    return suspects
