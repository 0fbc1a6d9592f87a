"""Time a call on the device. Results are in microseconds."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

WARM_UP, SAMPLES = 5, 31


def spread(samples: list[float]) -> dict[str, Any]:
    """Return the median of the samples, with their 10th and 90th percentile."""
    low, *_, high = statistics.quantiles(samples, n=10, method="inclusive")
    median = statistics.median(samples)
    return {"median_us": round(median, 3), "p10_us": round(low, 3), "p90_us": round(high, 3), "samples": len(samples)}


def as_graph(call: Callable[[], Any], calls: int = 1) -> Callable[[], None]:
    """Capture the calls in a CUDA graph, and return its replay.

    A replay has none of Python's cost, as in vLLM's decode.
    """
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()
    return graph.replay


def on_gpu(call: Callable[[], Any], calls: int = 1, before: Callable[[], Any] = lambda: None) -> list[float]:
    """Time a call between CUDA events. `call` does the work `calls` times; `before` is not timed."""
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(WARM_UP + SAMPLES)]
    for start, end in events:
        before()
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return [1000 * start.elapsed_time(end) / calls for start, end in events[WARM_UP:]]


def on_cpu(call: Callable[[], Any], before: Callable[[], Any]) -> list[float]:
    """Time a call by the wall clock. `before` is not timed."""
    samples = []
    for _ in range(WARM_UP + SAMPLES):
        before()
        started = time.perf_counter()
        call()
        samples.append(1e6 * (time.perf_counter() - started))
    return samples[WARM_UP:]
