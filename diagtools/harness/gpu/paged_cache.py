"""Qwen3-Next's KV cache on the GPU, and FlashInfer's two decode kernels over any page that divides its block."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import torch

from diagtools.facts.model_shapes import QWEN3_NEXT as MODEL

TOLERANCE = 1e-2  # bfloat16 against float32
_WORKSPACE_BYTES = 256 << 20
_SCALE = MODEL.head_dim**-0.5


def is_refusal_of_page(error: Exception) -> bool:
    """Say whether an error is the TRTLLM kernel's refusal of a page size."""
    return any(words in str(error) for words in ("Invalid page_size", "numTokensPerPage"))


class PagedCache:
    """One KV cache that can be read with pages of several sizes, and the output that attention should give."""

    def __init__(self, batch: int, length: int, block: int) -> None:
        self._batch, self._length, self._block = batch, length, block
        blocks = batch * -(-length // block)
        on_gpu: dict[str, Any] = {"device": "cuda", "dtype": torch.bfloat16}
        self._query = torch.randn(batch, MODEL.query_heads, MODEL.head_dim, **on_gpu)
        self._keys, self._values = torch.randn(2, blocks, block, MODEL.kv_heads, MODEL.head_dim, **on_gpu)
        # Scattered, so that a wrong page table gives a wrong answer.
        self._table = torch.randperm(blocks, device="cuda").view(batch, -1)
        self._expected = torch.stack([self._reference(sequence) for sequence in range(batch)])
        self.bytes_read = 2 * batch * length * MODEL.kv_heads * MODEL.head_dim * self._keys.element_size()

    def _reference(self, sequence: int) -> Any:
        keys, values = (
            cache[self._table[sequence]].flatten(0, 1)[: self._length].transpose(0, 1).float()
            for cache in (self._keys, self._values)
        )
        query = self._query[sequence].float().view(MODEL.kv_heads, -1, MODEL.head_dim)
        return (torch.softmax(query @ keys.mT * _SCALE, dim=-1) @ values).flatten(0, 1)

    def error_of(self, output: torch.Tensor) -> float:
        """Return an output's error, relative to the reference."""
        return float((output.float() - self._expected).norm() / self._expected.norm())

    def _split(self, page: int) -> tuple[tuple[torch.Tensor, ...], torch.Tensor]:
        """The same memory as smaller pages, and the table expanded to match."""
        per_block = self._block // page
        table = (self._table[..., None] * per_block + torch.arange(per_block, device="cuda")).flatten(1)
        caches = tuple(cache.view(-1, page, *cache.shape[2:]) for cache in (self._keys, self._values))
        return caches, table[:, : -(-self._length // page)].int().contiguous()

    def trtllm_decode(self, page: int) -> Callable[[], Any]:
        """Return a call that runs the TRTLLM decode kernel with this page size."""
        decode = importlib.import_module("flashinfer.decode").trtllm_batch_decode_with_kv_cache
        caches, table = self._split(page)
        workspace = torch.zeros(_WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")
        lengths = torch.full((self._batch,), self._length, dtype=torch.int32, device="cuda")
        return lambda: decode(self._query, caches, workspace, table, lengths, self._length, _SCALE, kv_layout="NHD")

    def native_decode(self, page: int) -> Callable[[], Any]:
        """Return a call that runs FlashInfer's own decode kernel with this page size."""
        caches, table = self._split(page)
        workspace = torch.zeros(_WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")
        wrapper = importlib.import_module("flashinfer").BatchDecodeWithPagedKVCacheWrapper(workspace, "NHD")
        starts = torch.arange(self._batch + 1, dtype=torch.int32, device="cuda") * table.shape[1]
        last = torch.full((self._batch,), (self._length - 1) % page + 1, dtype=torch.int32, device="cuda")
        shape = (MODEL.query_heads, MODEL.kv_heads, MODEL.head_dim, page)
        wrapper.plan(starts, table.flatten(), last, *shape, q_data_type=torch.bfloat16, kv_data_type=torch.bfloat16)
        return lambda: wrapper.run(self._query, caches)
