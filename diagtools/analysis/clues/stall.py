"""Group the ranks of a stalled engine by where they wait, and name the odd ones."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from diagtools.analysis.clues.waiting_place import WaitingPlace, WaitsFor, waiting_place
from diagtools.facts.report import Report
from diagtools.facts.waits import Progress

# In the others, ranks may well pass inputs of different sizes.
_SAME_SIZE_EVERYWHERE = ("all_reduce", "broadcast")
_MOST_RANKS = 1024


@dataclass(frozen=True)
class Waiters:
    """The ranks that wait in one place."""

    ranks: tuple[int, ...]  # empty if the dumps do not name them
    waiting_in: str | None  # a function or a collective; None for a rank that is in no collective, and has no stack
    waits_for: WaitsFor | None
    processes: int
    callers: tuple[str, ...] = ()  # nearest first
    number: int | None = None  # of the collective, in its process group
    size: str | None = None
    process_group: str | None = None


@dataclass(frozen=True)
class Stall:
    """Where the ranks wait, the largest group first. `odd_ranks` is empty if none stands out."""

    odd_ranks: tuple[int, ...]
    groups: tuple[Waiters, ...]
    unheard_ranks: tuple[int, ...] = ()  # known to exist, and absent from the dumps and the log

    @property
    def is_telling(self) -> bool:
        """Whether it shows more than that everybody waits."""
        return bool(self.odd_ranks) or any(group.waits_for in ("jit-lock", "compile") for group in self.groups)


def find_stall(report: Report) -> Stall | None:
    """Return what the report's stacks, watchdog lines and flight records show, or None if it has none."""
    ranks = _ranks_of([stack.name for stack in report.stacks], report)
    places = [waiting_place(stack.frames) for stack in report.stacks]
    by_rank = {rank: place for rank, place in zip(ranks, places, strict=True) if rank is not None}  # its last dump
    counted = _by_collectives(report, by_rank)
    # Counts show who is behind even where all stacks look alike, since a collective on a GPU returns at once.
    if counted and (counted.odd_ranks or not by_rank):
        return counted
    if by_rank:
        return _by_stacks(by_rank, report)
    groups = [_at(place, processes) for place, processes in Counter(places).items()]
    return Stall((), _largest_first(groups)) if groups else None


class RankOnGpu(NamedTuple):
    """A rank of a stall, as it is drawn."""

    rank: int
    waiters: Waiters
    is_odd: bool


def waiters_by_gpu(stall: Stall, report: Report) -> dict[int, RankOnGpu]:
    """Return the rank on each GPU. It is empty where the ranks may not be on this node's visible GPUs, in order."""
    gpus = report.visible_gpus or range(report.topology.gpus if report.topology else 0)
    ranks = [RankOnGpu(rank, group, rank in stall.odd_ranks) for group in stall.groups for rank in group.ranks]
    is_moved = report.setting("base_gpu_id").number or (report.setting("gpu_id_step").number or 1) > 1
    if is_moved or report.nodes.number != 1 or any(one.rank >= len(gpus) for one in ranks):
        return {}
    return {gpus[one.rank]: one for one in ranks}


def _ranks_of(names: Sequence[str | None], report: Report) -> list[int | None]:
    """Number the processes as torch does: by data-parallel rank, then pipeline stage, then tensor-parallel rank."""
    named = [{axis: int(number) for axis, number in re.findall(r"([DPT]P|rank)(\d+)", name or "")} for name in names]

    def size(axis: str, setting: str) -> int:
        return max([report.setting(setting).number or 1, *(one.get(axis, 0) + 1 for one in named)])

    tensor = size("TP", "tensor_parallel_size")
    pipeline = size("PP", "pipeline_parallel_size")
    # With SGLang's DP attention, the TP number already runs over all data-parallel ranks.
    pairs = {(one["DP"], one["TP"]) for one in named if "DP" in one and "TP" in one}
    tp_says_all = report.engine != "vllm" and len({tp for _, tp in pairs}) == len(pairs) > 1
    tp_says_all = tp_says_all or bool(report.setting("enable_dp_attention").switch)
    has_workers = any("TP" in one for one in named)
    ranks: list[int | None] = []
    for one in named:
        if "rank" in one:
            ranks.append(one["rank"])
        elif not one or (has_workers and "TP" not in one):  # such as an engine core beside its workers
            ranks.append(None)
        else:
            data = 0 if tp_says_all else one.get("DP", 0)
            ranks.append((data * pipeline + one.get("PP", 0)) * tensor + one.get("TP", 0))
    return ranks


def _at(place: WaitingPlace, processes: int = 0) -> Waiters:
    return Waiters((), place.function, place.waits_for, processes, place.callers)


def _by_stacks(by_rank: dict[int, WaitingPlace], report: Report) -> Stall:
    groups = _grouped((rank, _at(place)) for rank, place in by_rank.items())
    return Stall(_ranks_in(_odd_stacks(groups, report)), groups, _unheard(by_rank, (), report))


def _odd_stacks(groups: Sequence[Waiters], report: Report) -> Sequence[Waiters]:
    # Whoever compiles holds the lock that others wait for, and whoever waits for a lock holds up a collective.
    for kinds in (("compile",), ("jit-lock", "lock")):
        if 0 < len(blocked := [group for group in groups if group.waits_for in kinds]) < len(groups):
            return blocked
    if (report.setting("pipeline_parallel_size").number or 1) > 1 or any("PP" in (s.name or "") for s in report.stacks):
        return ()  # stages wait in different places when all is well
    elsewhere = [group for group in groups if group.waits_for != "collective"]
    if 0 < len(elsewhere) < len(groups) and all(group.waits_for == "other" for group in elsewhere):
        return elsewhere
    return _minority(groups)


def _minority(groups: Sequence[Waiters]) -> Sequence[Waiters]:
    return groups[1:] if groups[0].processes > sum(group.processes for group in groups[1:]) else ()


def _by_collectives(report: Report, stacks: dict[int, WaitingPlace]) -> Stall | None:
    in_group = defaultdict(list)
    for progress in report.progress:
        if progress.number is not None:
            in_group[progress.group, progress.members].append(progress)
    waiting = {progress.rank: progress for progress in report.progress if progress.is_waiting}
    stalls = [stall for ranks in in_group.values() if (stall := _in_one_group(ranks, waiting, stacks, report))]

    def promise(stall: Stall) -> tuple[bool, bool, int]:
        """A late rank that waits in another group is itself held up, so one that waits nowhere is nearer the cause."""
        is_free = any(rank not in waiting for rank in stall.odd_ranks)
        return is_free, bool(stall.odd_ranks), -len(stall.odd_ranks)

    if waiting and not stalls:  # only sends and receives
        return Stall((), _grouped((rank, _in_collective(progress)) for rank, progress in waiting.items()))
    return max(stalls, key=promise, default=None)


def _in_one_group(
    ranks: Sequence[Progress], waiting: dict[int, Progress], stacks: dict[int, WaitingPlace], report: Report
) -> Stall | None:
    newest = max(progress.number or 0 for progress in ranks)
    late = [one for one in ranks if not one.is_waiting and one.number != newest]
    late += _alive_and_not_in_it(ranks, report)
    # If some wait in a collective, the others have ended it. If none does, gloo may have timed out and moved on.
    someone_waits = any(one.is_waiting for one in ranks)
    inside = [one for one in ranks if one.is_waiting or (not someone_waits and one.number == newest)]
    calls = _same_calls(inside)
    if not (someone_waits or late or len(calls) > 1):
        return None
    odd = tuple(sorted(one.rank for one in late)) or _ranks_in(_minority(calls))
    if not odd and len({call.number for call in calls}) > 1:
        odd = _ranks_in([min(calls, key=lambda call: call.number or 0)])
    outside = _grouped((one.rank, _where_else(one.rank, waiting, stacks)) for one in late)
    groups = _largest_first([*calls, *outside])
    heard = [*ranks, *late, *(one for one in report.progress if one.only_heard_of_it)]
    return Stall(odd, groups, _unheard((one.rank for one in heard), ranks[0].members, report))


def _alive_and_not_in_it(ranks: Sequence[Progress], report: Report) -> list[Progress]:
    """Return the members of a group that heard of its time-out and had none. They log nothing in that group."""
    timed_out = [one for one in ranks if one.rank_in_group is not None]
    first_ranks = {one.rank - (one.rank_in_group or 0) for one in timed_out}
    if len(first_ranks) != 1:  # the group is not a run of ranks, so its members are not known
        return []
    (first,) = first_ranks
    size = max(report.setting("tensor_parallel_size").number or 0, max(one.rank for one in timed_out) - first + 1)
    placed = {one.rank for one in ranks} | {one.rank for one in report.progress if one.rank_in_group is not None}
    late = {
        one.rank: one
        for one in report.progress
        if one.only_heard_of_it and first <= one.rank < first + size and one.rank not in placed
    }
    # The first watchdog to fire signals all. If it is nearly alone, the others may only have been about to fire.
    return list(late.values()) if len(late) <= len(timed_out) else []


def _where_else(rank: int, waiting: dict[int, Progress], stacks: dict[int, WaitingPlace]) -> Waiters:
    if rank in waiting:
        return _in_collective(waiting[rank])
    return _at(stacks[rank]) if rank in stacks else Waiters((), None, None, 0)


def _in_collective(progress: Progress) -> Waiters:
    size = progress.size if progress.operation in _SAME_SIZE_EVERYWHERE else None
    return Waiters((), progress.operation, "collective", 0, (), progress.number, size, progress.group)


def _same_calls(ranks: Sequence[Progress]) -> tuple[Waiters, ...]:
    # A status line names no operation, and a cut line no size. Neither is a different call.
    whole = {one.number: one for one in sorted(ranks, key=lambda one: (bool(one.operation), bool(one.size)))}
    calls = []
    for one in ranks:
        like = whole[one.number]
        is_partial = one.operation is None or (one.size is None and one.operation == like.operation)
        calls.append((one.rank, _in_collective(like if is_partial else one)))
    return _grouped(calls)


def _grouped(places: Iterable[tuple[int, Waiters]]) -> tuple[Waiters, ...]:
    """Given each rank with its place, return each place once, with its ranks filled in."""
    ranks_at = defaultdict(list)
    for rank, place in places:
        ranks_at[place].append(rank)
    return _largest_first(
        dataclasses.replace(place, ranks=tuple(sorted(ranks)), processes=len(ranks))
        for place, ranks in ranks_at.items()
    )


def _unheard(heard: Iterable[int], members: Sequence[int], report: Report) -> tuple[int, ...]:
    seen = set(heard)
    size = report.setting("tensor_parallel_size").number or 0
    if not members and max(seen) < size <= _MOST_RANKS:
        members = range(size)
    return tuple(rank for rank in members if rank not in seen)


def _largest_first(groups: Iterable[Waiters]) -> tuple[Waiters, ...]:
    return tuple(sorted(groups, key=lambda group: (-group.processes, group.ranks)))


def _ranks_in(groups: Iterable[Waiters]) -> tuple[int, ...]:
    return tuple(sorted(rank for group in groups for rank in group.ranks))
