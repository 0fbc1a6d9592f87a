"""How far each rank came, from the lines of NCCL's watchdog and of a flight record."""

from __future__ import annotations

import dataclasses
import re

from diagtools.facts.waits import Progress
from diagtools.ingest.parse.lines.report_lines import Line, Lines
from diagtools.ingest.read.flight_record import LINE_START
from diagtools.util.lazy_pattern import lazy_pattern

WORDS = ("Watchdog caught collective", "ast enqueued ", LINE_START)
_MOST_KEPT = 8192
_POINT_TO_POINT = ("send", "recv", "coalesced")  # the last is a batch of them, as a rule
# Matches: [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=48, OpType=ALLREDUCE, NumelIn=4
_TIMEOUT = lazy_pattern(
    r"\[Rank (?P<rank>\d{1,6})\] Watchdog caught collective operation timeout: "
    r"WorkNCCL\(SeqNum=(?P<number>\d{1,12}), OpType=(?P<operation>\w{1,40})(?:, NumelIn=(?P<size>\d{1,20}))?"
)
# Matches: [PG ID 2 PG GUID 3(tp) Rank 16]
_GROUP = lazy_pattern(r"\[PG (?:ID \d{1,6} PG GUID )?(?P<group>\w{1,64})[^\]]{0,80} Rank (?P<rank>\d{1,6})\]")
# Matches: last enqueued NCCL work: 9301, last completed NCCL work: 9300
_STATUS = lazy_pattern(
    r"[Ll]ast enqueued (?:NCCL )?work: (?P<enqueued>-?\d{1,12}), last completed (?:NCCL )?work: (?P<done>-?\d{1,12})"
)
# Matches: Received a dump signal due to a collective timeout from  rank 0
_SIGNAL_FROM_ANOTHER = lazy_pattern(r"dump signal .{0,40}?from +rank \d")
# Matches: Flight record of rank 0, group 0 of [0, 1]: waits in all_reduce number 3 of size 4x8
_RECORDED = lazy_pattern(
    rf"{LINE_START}(?P<rank>\d{{1,6}}), group (?P<group>\w{{1,64}}) of \[(?P<members>[\d, ]*)\]: "
    r"(?P<state>waits in|ended) (?P<operation>\w{1,40})(?: number (?P<number>\d{1,12}))?(?: of size (?P<size>\S+))?"
)


def read_progress(lines: Lines) -> tuple[Progress, ...]:
    """Return what the log says of each rank's collectives, once for each rank and group.

    >>> text = "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=48, OpType=ALLREDUCE"
    >>> (seen,) = read_progress(Lines([Line("log", 1, text)]))
    >>> seen.rank, seen.number, seen.operation
    (1, 48, 'all_reduce')
    """
    by_group: dict[tuple[int, str | None, bool], Progress] = {}
    timeouts: dict[int, Progress] = {}
    found = lines.holding(WORDS)
    # Where Ray has merged the ranks' lines, a rank with no time-out of its own may have had one.
    is_complete = not any(line.is_merged for line in found)
    for line in found:
        if recorded := _RECORDED.fullmatch(line.text):
            progress = _from_a_record(recorded)
            by_group[progress.rank, progress.group, progress.number is None] = progress
        elif timeout := _TIMEOUT.search(line.text):
            rank = _global_rank(line, timeout["rank"])
            operation = operation_name(timeout["operation"])
            named = _GROUP.search(line.text)
            printed, in_group = int(timeout["number"]), int(timeout["rank"])
            progress = Progress(rank, printed, True, operation, timeout["size"], rank_in_group=in_group)
            first = timeouts.setdefault(rank, progress)  # those queued behind it time out too
            if named and first.number == progress.number:
                timeouts[rank] = dataclasses.replace(first, group=named["group"])
        elif (status := _STATUS.search(line.text)) and (named := _GROUP.search(line.text)):
            rank, done = _global_rank(line, named["rank"]), max(int(status["done"]), 0)
            is_waiting = int(status["enqueued"]) > done
            # Only the default group's thread listens for the signal, so that line has the default group's counts.
            only_heard = True if is_complete and _SIGNAL_FROM_ANOTHER.search(line.text) else None
            progress = Progress(rank, done + is_waiting, is_waiting, group=named["group"], only_heard_of_it=only_heard)
            by_group.setdefault((rank, progress.group, False), progress)
    waiting_at = {(one.rank, one.number): one for one in by_group.values() if one.is_waiting}
    for rank, timed_out in timeouts.items():
        same = waiting_at.get((rank, timed_out.number))
        if not (same and same.operation):  # a flight record says more
            group = timed_out.group or (same.group if same else None)
            # Sends and receives are counted apart on each rank, so their numbers cannot be compared.
            number = None if timed_out.operation in _POINT_TO_POINT else timed_out.number
            by_group[rank, group, False] = dataclasses.replace(timed_out, group=group, number=number)
    return tuple(by_group.values())[:_MOST_KEPT]


def operation_name(printed: str) -> str:
    """Return a collective's name as Python calls it.

    >>> operation_name("_ALLGATHER_BASE"), operation_name("all_reduce"), operation_name("ALLTOALL_BASE")
    ('all_gather', 'all_reduce', 'all_to_all')
    """
    name = printed.lower().strip("_").removesuffix("_base")
    return re.sub(r"^all(?=reduce|gather)", "all_", name).replace("alltoall", "all_to_all")


def _global_rank(line: Line, in_group: str) -> int:
    """The message counts within its group, and torch's prefix over all ranks."""
    prefixed = re.search(r"\[rank(\d{1,6})\]:", line.prefix)
    return int(prefixed[1] if prefixed else in_group)


def _from_a_record(found: re.Match[str]) -> Progress:
    return Progress(
        rank=int(found["rank"]),
        number=int(found["number"]) if found["number"] else None,
        is_waiting=found["state"] == "waits in",
        operation=operation_name(found["operation"]) if found["number"] != "0" else None,
        size=found["size"],
        group=found["group"],
        members=tuple(map(int, re.findall(r"\d{1,6}", found["members"]))),
    )
