"""What a reporter has enclosed besides logs and dumps, so that it is not asked for again."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools.facts.report import Enclosure
from diagtools.ingest.read.source import Source
from diagtools.util.lazy_pattern import lazy_pattern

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
    "script": ("```python", "```py\n"),
    # Of any program, so it may be all that there is to run.
    "command": (
        "sglang generate",
        "sglang serve",
        "vllm serve",
        "_router",
        "docker ",
        "pytest",
        "def test_",
        "def setUpClass",
        "pip install",
        "\nmake ",
    ),
    "patch": ("```diff", "diff --git a/"),
}
# A heading or a label of its own, as in `## Root cause` or `**Proposed fix:**`, or a sentence that says so.
_GIVES_THE_CAUSE = lazy_pattern(
    r"""(?imx)
      ^ [#*\d. ]{0,8} (?:
          root[ ]cause (?:[ ]analysis)? | (?:(?:proposed|suggested|minimal|the)[ ])? (?:fix|patch)
        | (?:proposed|suggested)[ ]solution | 根因(?:分析)? | 根本原因 | 修复方案
      ) \** (?:[:\uff1a]|[ ]\(|[ ]*\r?$)
    | \b the[ ]root[ ]cause[ ]is[ ](?!(?:still[ ])?(?:un|not[ ]))
    | \b the[ ](?:problem|bug)[ ]is[ ]here\b
    | \b I(?:[ ]have|'ve)?[ ](?:opened|submitted|prepared|made|created|have|sent)
      [ ]a[ ](?:fix|patch|PR|pull[ ]request)\b
    """
)
_WORDS_OF_A_CAUSE = (
    " is here",
    "oot cause",
    "oot Cause",
    "Fix",
    "fix",
    "atch",
    "olution",
    " PR",
    "pull request",
    "根",
    "修复",
)
_MOST_SEARCHED = 40_000  # characters at either end of a post; a log lies between


def enclosures_in(sources: Sequence[Source]) -> tuple[Enclosure, ...]:
    """Return the kinds of thing that the report holds."""
    text = "\n".join(source.text for source in sources if not source.post)
    found = [kind for kind, words in _SIGNS.items() if any(word in text for word in words)]
    ends = text if len(text) < 2 * _MOST_SEARCHED else f"{text[:_MOST_SEARCHED]}\n{text[-_MOST_SEARCHED:]}"
    lines = (line for line in ends.splitlines() if any(word in line for word in _WORDS_OF_A_CAUSE))
    if any(map(_GIVES_THE_CAUSE.search, lines)):
        found.append("cause")
    return tuple(found)
