"""What kind of trouble a reporter describes."""

from __future__ import annotations

import re
from collections.abc import Iterable

from diagtools.facts.opening import Opening
from diagtools.facts.report import ReportKind
from diagtools.ingest.parse.prose.telling_text import telling_text
from diagtools.util.lazy_pattern import lazy_pattern

_PROSE_READ = 1500  # characters; later on a reporter lists what else was tried
_SIGNS: dict[ReportKind, str] = {
    "hang": r"\bhang(?:s|ing|ed)?\b|\bhung\b|dead-?lock|\bstuck\b|\bstall(?:s|ed|ing)?\b|\bfreez|\bfrozen\b|卡住|卡死"
    r"|never (?:finish|return|complete|respond)|(?:blocks?|waits?) (?:forever|indefinitely)"
    r"|unresponsive|stops? responding",
    "wrong-output": r"gibberish|garbage(?! coll)|garbled|nonsens|accuracy|\bnans?\b|乱码|精度"
    r"|!{5,}|differs? from (?:the )?(?:reference|hf|transformers|torch)"
    r"|(?:random|meaningless|repeated) (?:tokens|text|words|characters|output)|quality (?:drop|degrad|regress)"
    r"|(?:wrong|incorrect|corrupt\w*|repetitive|inconsistent|different) (?:\w+ )?"
    r"(?:output|result|answer|token|logit|logprob)s?\b"
    r"|(?:outputs?|results?|repl\w+|answers?) (?:is |are )?(?:wrong|incorrect|corrupt)",
    "slow": r"\bslow|\bperf(?:ormance)?\b|throughput|(?<!low.)latency|\bttft\b|\btpot\b|性能|很慢"
    r"|cache miss|hit rate",
    "install": r"\binstall(?:ing|ation)?\b|no module name|(?:fail\w* to|cannot|can't) import|安装"
    r"|build(?:ing)? from source|(?:docker|image) build|dockerfile|\bwheels?\b",
    "crash": r"\bcrash|\boom\b|out of memory|illegal memory|seg(?:mentation )?fault|core dump|报错|崩溃"
    r"|\werror\b|no attribute|\bassert|\bfail(?:s|ed)? (?:to|with)\b|\bdies\b",
}
_ANY_SIGN = lazy_pattern("|".join(f"(?P<{kind.replace('-', '_')}>{signs})" for kind, signs in _SIGNS.items()))
_FILLERS = {"enable", "disable", "enforce", "dtype", "algorithm", "algo", "config", "method", "paths"}
_NICKNAMES = {r"\b(?:eagle\d?|mtp|nextn)\b": "speculative", r"hi[ -]?cache": "hierarchical cache"}
_DENIED = lazy_pattern(r"(?:\bno|\bnot|n't|\bwithout|\bnever)(?: \w+){0,2} $")
_IS_OVER = lazy_pattern(r"\w*(?: (?:of|in|on|from) \S+)? (?:is|was|are|has been) (?:now )?(?:gone|fixed|resolved)")


def described_trouble(opening: Opening, *, has_error: bool) -> ReportKind | None:
    """Return the trouble that the title names or, if it names none and there is no error to go by, the first prose.

    >>> described_trouble(Opening("It does not crash, but hangs at TP 2"), has_error=False)
    'hang'
    """
    if not has_error and re.search(r"(?i)\b(?:memory|VRAM) leak", opening.title):
        return None  # it may end in a crash, whose error would say nothing
    if not has_error and re.search(r"(?i)\bbench_\w+.{0,80}\b(?:incorrect|wrong|calculat)", opening.title):
        return None  # a benchmark's own sums, and not the engine's speed
    if named := _named_in(opening.title):
        # "Hangs, and then crashes" is a hang, but "the latency benchmark crashes" is no complaint of speed.
        return "crash" if "crash" in named and named[0] not in ("hang", "wrong-output") else named[0]
    if has_error:
        return None
    # Prose mentions an install or a speed in passing, so only the unmistakable kinds count there.
    named = _named_in(telling_text(opening.text[: 20 * _PROSE_READ])[:_PROSE_READ])
    return next((kind for kind in named if kind in ("hang", "wrong-output", "crash")), None)


def blamed_settings(opening: Opening, names: Iterable[str]) -> tuple[str, ...]:
    """Return the settings whose feature is in the title.

    >>> blamed_settings(Opening("Accuracy drops with DP attention"), ["enable_dp_attention", "kv_cache_dtype"])
    ('enable_dp_attention',)
    """
    title = opening.title.lower()
    for nickname, name in _NICKNAMES.items():
        title = re.sub(nickname, name, title)
    said = set(re.findall(r"[a-z0-9]+", title))
    return tuple(name for name in names if (own := set(re.split(r"[_.]", name.lower())) - _FILLERS) and own <= said)


def _named_in(text: str) -> list[ReportKind]:
    lowered = text.lower()
    kinds = {kind.replace("-", "_"): kind for kind in _SIGNS}
    meant = (
        found
        for found in _ANY_SIGN.finditer(lowered)
        if not _DENIED.search(lowered[max(0, found.start() - 30) : found.start()])
        and not _IS_OVER.match(lowered, found.end())
    )
    return [kinds[found.lastgroup or ""] for found in meant]
