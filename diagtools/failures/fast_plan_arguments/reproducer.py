"""Plan a decode twice through vLLM's shortcut, and count what FlashInfer and vLLM pass to the compiled planner."""

from __future__ import annotations

import contextlib
import traceback
from types import SimpleNamespace
from typing import Any

import torch

from diagtools.rules import NotApplicableError, Observation, Sandbox, call_with_known

_BACKEND = "vllm.v1.attention.backends.flashinfer"
_WORKSPACE_BYTES = 128 << 20


def run(sandbox: Sandbox) -> Observation:
    calls: list[tuple[Any, ...]] = []
    planner = SimpleNamespace(plan=lambda *arguments: calls.append(arguments))
    sandbox.stand_in(
        "FlashInfer's compiled planner, which only notes its arguments", get_batch_prefill_module=lambda *_: planner
    )
    _stand_in_for_cuda(sandbox)
    sandbox.allow("flashinfer.utils", "flashinfer.page")
    query, keys = torch.zeros(2, 8, 128, dtype=torch.bfloat16), torch.zeros(4, 16, 2, 128, dtype=torch.bfloat16)
    try:
        plan_twice(sandbox, sandbox.load("flashinfer.decode"), query, keys)
    except TypeError as error:
        if not is_shifted_argument(error):
            raise
        return shifted(error)
    own, shortcut = map(len, calls)
    observed = {"flashinfer_passes": own, "shortcut_passes": shortcut}
    if own != shortcut:
        summary = (
            f"FlashInfer passes its compiled planner {own} arguments, and vLLM's shortcut passes {shortcut}; "
            "the planner's own check needs a GPU and was not run"
        )
        return Observation(summary, "precondition", observed)
    return Observation(f"both FlashInfer and vLLM's shortcut pass the planner {own} arguments", None, observed)


def plan_twice(sandbox: Sandbox, decode: Any, query: torch.Tensor, keys: torch.Tensor) -> Any:
    """Plan a batch with full pages as vLLM does for a CUDA graph, and return FlashInfer's wrapper.

    vLLM sends the first call to FlashInfer's own `plan`, and takes its shortcut from the second on.
    """
    if sandbox.find("def fast_plan_decode(", _BACKEND.replace(".", "/")) is None:
        raise NotApplicableError("this build has no `fast_plan_decode`")
    fast_plan_decode = sandbox.load(_BACKEND).fast_plan_decode
    sandbox.stand_in("vLLM's metadata builder: we make the decode wrapper for a CUDA graph, and plan one batch twice")
    (batch, query_heads, head_dim), (page_count, page_size, kv_heads, _) = query.shape, keys.shape
    starts = torch.arange(batch + 1, dtype=torch.int32) * (page_count // batch)
    pages = torch.arange(page_count, dtype=torch.int32, device=query.device)
    last_page = torch.full((batch,), page_size, dtype=torch.int32)
    wrapper = decode.BatchDecodeWithPagedKVCacheWrapper(
        torch.zeros(_WORKSPACE_BYTES, dtype=torch.uint8, device=query.device),
        "NHD",
        use_cuda_graph=True,
        use_tensor_cores=True,
        paged_kv_indptr_buffer=torch.zeros_like(starts, device=query.device),
        paged_kv_indices_buffer=pages.clone(),
        paged_kv_last_page_len_buffer=torch.zeros_like(last_page, device=query.device),
    )
    for _ in range(2):
        wrapper._plan_info = None  # so that a later decode can only use the second plan
        call_with_known(
            fast_plan_decode,
            self=wrapper,
            indptr_cpu=starts,
            indices=pages,
            last_page_len_cpu=last_page,
            seq_lens_cpu=(starts[1:] - starts[:-1]) * page_size,
            num_qo_heads=query_heads,
            num_kv_heads=kv_heads,
            head_dim=head_dim,
            page_size=page_size,
            q_data_type=query.dtype,
            kv_data_type=keys.dtype,
        )
    return wrapper


def is_shifted_argument(error: TypeError) -> bool:
    """Say whether FlashInfer's `plan` got None for `non_blocking`, because vLLM's arguments were one place off."""
    in_flashinfer = traceback.extract_tb(error.__traceback__)[-1].filename.endswith("flashinfer/decode.py")
    return in_flashinfer and "argument 'non_blocking' must be bool, not NoneType" in str(error)


def shifted(error: TypeError) -> Observation:
    """Describe the error of a first plan whose arguments were one place off."""
    summary = "vLLM passes its arguments by position, and this FlashInfer's `plan` has one more among them"
    return Observation(summary, "related-error", {}, error)


def _stand_in_for_cuda(sandbox: Sandbox) -> None:
    empty = torch.empty
    vars(torch)["empty"] = lambda *shape, pin_memory=False, **options: empty(*shape, **options)
    vars(torch.cuda)["device"] = contextlib.nullcontext
    sandbox.stand_in("pinned memory and the choice of a CUDA device: every tensor is an ordinary one on the CPU")
