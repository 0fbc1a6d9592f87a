"""The two ways to get float32 from routing weights that came back as int32."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from diagtools.harness.timings import clock

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank

TOKENS, TOP_K, CALLS = (16, 256, 4096, 65536, 1048576), 8, 50


def measure(rank: Rank) -> dict[str, Any]:
    """Time `.view` and `.to` at each number of tokens, and return the rows."""
    torch.manual_seed(0)
    rows = []
    for tokens in TOKENS:
        weights = torch.rand(tokens, TOP_K)
        bits = weights.view(torch.int32).cuda()
        # `.to` is checked as the conversion that it is; as a repair of the weights it is wrong.
        ways: dict[str, Any] = {
            ".view": (bits.view, weights),
            ".to": (bits.to, weights.view(torch.int32).double().float()),
        }
        for name, (method, expected) in ways.items():
            rows.append({"variant": name, "case": {"tokens": tokens}, **_row(method, expected)})
    return {"rows": rows}


def _row(method: Callable[[torch.dtype], torch.Tensor], expected: torch.Tensor) -> dict[str, Any]:
    if not torch.equal(method(torch.float32).cpu(), expected):
        return {"reason": "its output is wrong", "wrong": True}

    def repeat() -> None:
        for _ in range(CALLS):
            method(torch.float32)

    # No graph: `.view` launches nothing, so its whole cost is the host's.
    return {**clock.spread(clock.on_gpu(repeat, CALLS, before=torch.cuda.synchronize)), "error": 0.0}
