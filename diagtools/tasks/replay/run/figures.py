"""The choices and the sizes that a run reported, for all ranks of the launch."""

from __future__ import annotations

from typing import Any

from diagtools.tasks.replay.kernel_site import as_call
from diagtools.tasks.replay.run.logged_reasons import logged_reasons
from diagtools.tasks.replay.run.observed import Observed

_GIB = 1 << 30


def figures_of(observed: Observed) -> dict[str, Any]:
    """Return the fields of a `Run` that need no judgement."""
    facts = observed.main.facts
    ranks = [observed.ranks[rank] for rank in sorted(observed.ranks)]
    chosen, rejected = dict(observed.main.chosen), dict(observed.main.rejected)
    for rank in reversed(ranks):
        chosen.update(rank.chosen)
        rejected.update(rank.rejected)
    tokens = [rank.facts.get("kv_cache_tokens") for rank in ranks]
    return {
        "chosen": chosen,
        "rejected": {choice: reasons for choice, reasons in rejected.items() if reasons},
        "reasons": logged_reasons(observed.log),
        "steered": {choice: tuple(sorted(names)) for choice, names in observed.steered.items() if choice in chosen},
        "weights_gib": _of_each_rank(observed, "weight_bytes"),
        "kv_cache_gib": _of_each_rank(observed, "kv_cache_bytes"),
        "kv_cache_tokens": min(filter(None, tokens)) if tokens and all(tokens) else None,
        "peak_gib": round(facts.get("peak_bytes", 0) / _GIB, 2) or None,
        "host_gib": round(observed.host_bytes / _GIB, 2) or None,
        "null_pointers": tuple(as_call(call) for rank in ranks[:1] for call in rank.facts.get("null_pointers", ())),
        "stacks": facts.get("stacks", {}),
        "seconds": observed.seconds,
        "stage_seconds": _stage_seconds(observed),
    }


def _stage_seconds(observed: Observed) -> dict[str, float]:
    """A stage lasts until the next one starts. Before the first, Python starts and imports torch."""
    if not observed.stage_starts:
        return {}
    names = ["imports", *observed.stage_starts]
    starts = [0, *observed.stage_starts.values()]
    ends = [*starts[1:], max(observed.seconds, starts[-1])]
    return {name: round(end - start, 2) for name, start, end in zip(names, starts, ends, strict=True)}


def _of_each_rank(observed: Observed, key: str) -> tuple[float, ...]:
    """A copied rank has the figure of its original. With one figure missing, none is given."""
    originals = observed.main.facts.get("originals", ())
    if not all(rank in observed.ranks and key in observed.ranks[rank].facts for rank in originals):
        return ()
    return tuple(round(observed.ranks[rank].facts[key] / _GIB, 2) for rank in originals)
