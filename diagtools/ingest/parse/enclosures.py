"""What a reporter has enclosed besides logs and dumps, so that it is not asked for again."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools.facts.report import Enclosure
from diagtools.ingest.read.source import Source

_BENCHMARK = (
    "bench_serving",
    "bench_one_batch",
    "bench_offline",
    "vllm bench",
    "benchmark_",
    "evalscope",
    "genai-bench",
)
_EVALUATION = ("lm_eval", "lm-eval", "bench_sglang", "few_shot_gsm8k", "run_eval")
_CLIENT = ("curl ", "completions.create", "requests.post", ".generate(", '"messages"', '"prompt"', '"input_ids"')
_SIGNS: dict[Enclosure, tuple[str, ...]] = {
    "request": (*_CLIENT, *_BENCHMARK, *_EVALUATION),
    "benchmark": (*_BENCHMARK, "Serving Benchmark Result"),
    "model config": ('"architectures"',),
    "kernel log": ("NVRM: Xid", "Killed process"),
    "picture": ("<img ", "![image]", "![Image]"),
}


def enclosures_in(sources: Sequence[Source]) -> tuple[Enclosure, ...]:
    """Return the kinds of thing that the report holds."""
    text = "\n".join(source.text for source in sources if not source.post)
    return tuple(kind for kind, words in _SIGNS.items() if any(word in text for word in words))
