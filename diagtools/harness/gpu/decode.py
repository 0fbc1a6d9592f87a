"""A small batch for FlashInfer's paged decode. Scenarios that share its types share one compile."""

from __future__ import annotations

import importlib
from typing import Any

import torch

_BATCH, _PAGES, _PAGE, _KV_HEADS, _HEAD_DIM = 4, 128, 16, 4, 128
_TOLERANCE = 1e-2  # bfloat16 against float32
STAND_IN = "the engine's attention layer: we call FlashInfer's decode ourselves, on random keys and values"


class DecodeBatch:
    """A few requests with a paged KV cache, and the attention output that they should give."""

    def __init__(self, group_size: int = 4) -> None:
        torch.manual_seed(0)
        on_gpu: dict[str, Any] = {"device": "cuda", "dtype": torch.bfloat16}
        self._query = torch.randn(_BATCH, group_size * _KV_HEADS, _HEAD_DIM, **on_gpu)
        self._cache = tuple(torch.randn(2, _BATCH * _PAGES, _PAGE, _KV_HEADS, _HEAD_DIM, **on_gpu))
        self.pages = torch.arange(_BATCH * _PAGES, dtype=torch.int32, device="cuda")

    def decode(self, workspace_bytes: int = 128 << 20, use_tensor_cores: bool = False) -> Any:
        """Run FlashInfer's decode on the batch, and return its output."""
        workspace = torch.zeros(workspace_bytes, dtype=torch.uint8, device="cuda")
        make = importlib.import_module("flashinfer").BatchDecodeWithPagedKVCacheWrapper
        wrapper = make(workspace, "NHD", use_tensor_cores=use_tensor_cores)
        starts = torch.arange(_BATCH + 1, dtype=torch.int32, device="cuda") * _PAGES
        last = torch.full((_BATCH,), _PAGE, dtype=torch.int32, device="cuda")
        shape = (self._query.shape[1], _KV_HEADS, _HEAD_DIM, _PAGE)
        wrapper.plan(starts, self.pages, last, *shape, q_data_type=torch.bfloat16, kv_data_type=torch.bfloat16)
        return wrapper.run(self._query, self._cache)

    def agreement(self, output: torch.Tensor) -> str:
        """Say in words how close an output is to the reference. A wrong output is no fix, so it raises."""
        keys, values = (half.view(_BATCH, -1, _KV_HEADS, _HEAD_DIM).transpose(1, 2).float() for half in self._cache)
        query = self._query.float().view(_BATCH, _KV_HEADS, -1, _HEAD_DIM)
        expected = (torch.softmax(query @ keys.mT * _HEAD_DIM**-0.5, dim=-1) @ values).flatten(1, 2)
        error = float((output.float() - expected).norm() / expected.norm())
        if not error < _TOLERANCE:
            raise AssertionError(f"the decode's output is off by {error:.2g} of the float32 reference")
        return f"its relative error against float32 attention is {error:.1e}"
