"""What a compiled operator returns, where the engine has no shape function for it and its caller needs a result."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any

import torch

from diagtools.harness.simulation.machine import tensors
from diagtools.harness.simulation.machine.card import Card
from diagtools.harness.simulation.machine.shapes import tensors_in
from diagtools.harness.simulation.observers import made_up

# The oldest compute capability that has the number format. The real answer also depends on how the wheel was built.
_NEEDS = (("fp4", 100), ("block_fp8", 90), ("group_gemm", 90), ("sparse", 90), ("fp8", 89))
_ALL_REDUCE = re.compile(r"all_?reduce(?:_inbox|_)?$")
_A_SIZE = re.compile(
    r"(?:workspace|buffer|scratch|metadata)_?(?:size|bytes)|_size_hint$|^get_\w+_(?:size|bytes)$", re.I
)
_WORKSPACE_BYTES, _LATENT_WIDTH = 1 << 20, 512
# It gets the most tokens that one step can give a request, and returns each request's.
DRAFT_CHECKERS: list[Callable[[int], list[list[int]]]] = []


def _attention(
    query: torch.Tensor, values: torch.Tensor, out: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """FlashAttention's output, and its log-sum-exp for each head and token."""
    if out is None:
        out = query.new_empty((*query.shape[:-1], values.shape[-1]))
    return out, query.new_empty(query.shape[:-1][::-1], dtype=torch.float32)


def _routing(scores: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The weights and the numbers of each token's experts."""
    shape = (len(scores), count)
    return scores.new_empty(shape, dtype=torch.float32), scores.new_empty(shape, dtype=torch.int32)


def check_drafts(
    predicts: Any, accept_index: Any, accept_token_num: Any, candidates: Any, *rest: Any, **more: Any
) -> bool:
    """SGLang's check of draft tokens. Only in a chain, and not in a tree, is it known which draft follows which."""
    requests, width = candidates.shape
    depth = width if accept_index.shape[1] == width else 1
    predicts.zero_()
    for row, tokens in enumerate((DRAFT_CHECKERS and DRAFT_CHECKERS[0](depth)) or [[0]] * requests):
        places = torch.arange(len(tokens), device="cuda") + row * width
        predicts[places] = torch.tensor(tokens, dtype=predicts.dtype, device="cuda")
        accept_index[row, : len(tokens)] = places
        accept_token_num[row] = len(tokens) - 1
    return True


def _product(a: torch.Tensor, b: torch.Tensor, scales_a: Any, scales_b: Any, dtype: Any, *rest: Any) -> torch.Tensor:
    return a.new_empty((len(a), b.shape[1]), dtype=dtype)


def _hyper_connection(residual: torch.Tensor, *rest: Any) -> tuple[Any, ...]:
    """The next layer's input, a gate for each stream, the streams themselves, and no FP8 copy."""
    gates = residual.new_empty(residual.shape[:-1], dtype=torch.float32)
    return torch.empty_like(residual[:, 0]), gates, torch.empty_like(residual), None, None


def _latent_attention(query: torch.Tensor, width: int) -> tuple[torch.Tensor, torch.Tensor]:
    """FlashMLA's output, and its log-sum-exp."""
    return query.new_empty((*query.shape[:-1], width)), query.new_empty(query.shape[:-1], dtype=torch.float32)


def _sparse_attention(query: torch.Tensor, width: int) -> tuple[torch.Tensor, ...]:
    """The same, with the largest logits between them."""
    out, sums = _latent_attention(query, width)
    return out, torch.empty_like(sums), sums


def _mla_schedule(lengths: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, torch.Tensor]:
    parts = torch.cuda.get_device_properties(0).multi_processor_count
    return lengths.new_empty((parts, 8)), lengths.new_empty(len(lengths) + 1)


def _packed_scales(sf: torch.Tensor, rows: int | None = None, columns: int | None = None) -> torch.Tensor:
    """DeepGEMM on Blackwell packs four scales into an integer, and keeps the rows next to each other."""
    *groups, usual_rows, usual_columns = sf.shape
    packed = (*groups, -(-(columns or usual_columns) // 4), rows or usual_rows)
    return sf.new_empty(packed, dtype=torch.int32).transpose(-1, -2)


def _scales_for(card: Card, sf: torch.Tensor, mn: int, k: int, *args: Any, **options: Any) -> torch.Tensor:
    is_packed = card.major >= 10 and sf.is_floating_point() and not options.get("disable_ue8m0_cast")
    return _packed_scales(sf, rows=mn) if is_packed else sf


def _indexer_logits(q: Any, kv: Any, weights: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
    return weights.new_empty((len(weights), options.get("max_seqlen_k") or len(kv[0])), dtype=torch.float32)


def _paged_indexer_logits(q: Any, cache: Any, weights: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
    longest = options.get("max_context_len") or args[3]
    return weights.new_empty((len(weights), longest), dtype=torch.float32)


_RESULTS: dict[str, Callable[..., Any]] = {
    "weak_ref_tensor": lambda tensor: tensor,
    "get_cuda_view_from_cpu_tensor": tensors.seen_from_the_gpu,
    "varlen_fwd": lambda q, k, v, out=None, *rest, **more: _attention(q, v, out),
    "fwd": lambda q, k, v, *rest, out=None, **more: (*_attention(q, v, rest[3] if rest[3:] else out), None, None),
    "get_mn_major_tma_aligned_tensor": lambda sf: sf,
    "get_mn_major_tma_aligned_packed_ue8m0_tensor": _packed_scales,
    **dict.fromkeys(("fp8_mqa_logits", "fp8_fp4_mqa_logits"), _indexer_logits),
    **dict.fromkeys(("fp8_paged_mqa_logits", "fp8_fp4_paged_mqa_logits"), _paged_indexer_logits),
    "get_paged_mqa_logits_metadata": lambda lengths, page, count, *rest, **more: lengths.new_empty((count + 1, 2)),
    "get_mla_decoding_metadata": _mla_schedule,
    "fwd_kvcache_mla": lambda q, cache, width, *rest, **more: _latent_attention(q, width),
    "sparse_prefill_fwd": lambda q, kv, indices, scale, width, *rest: _sparse_attention(q, width),
    "flash_mla_with_kvcache": lambda q, *rest, head_dim_v=_LATENT_WIDTH, **more: _latent_attention(q, head_dim_v),
    "flash_mla_sparse_fwd": lambda q, *rest, d_v=_LATENT_WIDTH, **more: _sparse_attention(q, d_v),
    "grouped_topk": lambda scores, groups, chosen_groups, count, *rest: _routing(scores, count),
    "moe_fused_gate": lambda scores, bias, groups, chosen_groups, count, *rest: _routing(scores, count),
    "kimi_k2_moe_fused_gate": lambda scores, bias, count, *rest: _routing(scores, count),
    **dict.fromkeys(("fp8_scaled_mm", "fp8_blockwise_scaled_mm", "int8_scaled_mm"), _product),
    # These three have no shape functions in SGLang. Marlin packs tiles of 16 rows.
    "gptq_marlin_gemm": lambda a, *rest: a.new_empty(rest[9:11]),
    "gptq_marlin_repack": lambda weight, order, k, n, bits: weight.new_empty((k // 16, n * bits // 2)),
    "awq_marlin_repack": lambda weight, k, n, bits: weight.new_empty((k // 16, n * bits // 2)),
    "awq_dequantize": lambda weight, scales, *rest: scales.new_empty((len(weight), weight.shape[1] * 8)),
    "fast_hadamard_transform": lambda x, *rest: torch.empty_like(x),
    "get_mk_alignment_for_contiguous_layout": lambda: 128,
    "fused_deepseek_v4_qnorm_rope_kv_rope_quant_insert": lambda q, *rest: q.new_empty((len(q), rest[5], q.shape[-1])),
    **dict.fromkeys(("verify_tree_greedy", "tree_speculative_sampling_target_only"), check_drafts),
    "hy_v4_ihc_boundary": _hyper_connection,
    # Mooncake's engine, which returns a status.
    **dict.fromkeys(("initialize", "register_memory", "batch_register_memory"), lambda *args: 0),
    "meta_size": lambda: 0,
    "init_custom_ar": lambda *args: 0,
    "allocate_shared_buffer_and_handle": lambda size: (0, torch.zeros(64, dtype=torch.uint8)),
    "open_mem_handle": lambda handle: 0,
    "get_graph_buffer_ipc_meta": lambda pointer: ([], []),
}


def _marked(result: Any, name: str, given: list[torch.Tensor]) -> Any:
    """Our idea of a result's shape may be wrong, so an error that depends on it is not surely the engine's."""
    for tensor in tensors_in((result,)):
        if not any(tensor is argument for argument in given):
            vars(tensor)["_shaped_for"] = name
    return result


def result_of(name: str, card: Card, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Return a result for the kernel, or None if what it returns is not known."""
    given = tensors_in((*args, *kwargs.values()))
    known = functools.partial(_scales_for, card) if name == "transform_sf_into_required_layout" else _RESULTS.get(name)
    if known:
        with contextlib.suppress(TypeError):  # another library's kernel of the same name takes other arguments
            return _marked(known(*args, **kwargs), name, given)
    if name in ("get_max_shared_memory_per_block_device_attribute", "get_smem_capacity_in_bytes"):
        return card.shared_memory_per_block
    if name == "get_max_active_clusters":
        return card.multiprocessors // (args[0] if args and isinstance(args[0], int) else 1)
    if _ALL_REDUCE.search(name) and given:
        return given[0]
    if name.endswith("_num_sm_parts"):
        return card.multiprocessors
    if _A_SIZE.search(name):
        made_up.guess(name)
        return _WORKSPACE_BYTES
    if re.search(r"_support(?:s|ed)", name):
        made_up.guess(name)
        return card.level >= next((level for word, level in _NEEDS if word in name), 0)
    return None
