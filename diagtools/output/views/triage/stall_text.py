"""A stall in sentences."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools.analysis.clues.stall import Stall, Waiters
from diagtools.facts.report import Report
from diagtools.facts.waits import CHANNEL_TIMEOUT, NO_BROADCAST_BLOCK, NO_HEARTBEAT, REPEATED_WAIT
from diagtools.util.text import code, listing, ranges

_GROUPS_SHOWN, _CALLERS_SHOWN = 4, 3
_DOING = {
    "jit-lock": "waiting for a JIT build's lock, in",
    "lock": "waiting for a file lock, in",
    "compile": "compiling, in",
    "device": "waiting for the GPU, in",
    "message": "waiting for a message, in",
}
_MESSAGE_MEANS = {
    NO_BROADCAST_BLOCK: "The engine core is waiting for a worker, which hangs or is busy with something slow.",
    NO_HEARTBEAT: "The health check got no answer: the scheduler or the detokenizer hangs, or is busy.",
    CHANNEL_TIMEOUT: "Ray's compiled graph got no answer in time from a worker, which hangs or is slow.",
}


def from_messages(report: Report) -> list[str]:
    """Return sentences on what the log's own messages say of a stall."""
    said = [meaning for message, meaning in _MESSAGE_MEANS.items() if report.quoted(message.name)]
    return said or [f"The log ends by repeating {code(quote.text, 160)}." for quote in report.quoted(REPEATED_WAIT)]


def sentences(stall: Stall) -> list[str]:
    """Return which ranks are the odd ones, and then a sentence for each place where ranks wait."""
    said = []
    if stall.odd_ranks:
        verb = "is the odd one" if len(stall.odd_ranks) == 1 else "are the odd ones"
        said.append(f"{_ranks(stall.odd_ranks)} {verb}.")
    groups = odd_first(stall)
    said += [_where(group, stall.groups) for group in groups[:_GROUPS_SHOWN]]
    if rest := groups[_GROUPS_SHOWN:]:
        said.append(f"{sum(group.processes for group in rest)} more are in other places.")
    if stall.unheard_ranks:
        said.append(f"The report has nothing from {_ranks(stall.unheard_ranks).lower()}.")
    return said


def is_odd(group: Waiters, stall: Stall) -> bool:
    """Say whether a group has one of the ranks that hold the others up."""
    return not set(group.ranks).isdisjoint(stall.odd_ranks)


def odd_first(stall: Stall) -> list[Waiters]:
    """Return the groups, the odd ones first."""
    return sorted(stall.groups, key=lambda group: not is_odd(group, stall))


def advice(stall: Stall) -> list[str]:
    """Return what to do about the stall, if it shows enough to say."""
    kinds = {group.waits_for for group in stall.groups}
    if "compile" in kinds:
        return ["A first compile can take many minutes. If a compiler is still busy, wait, or raise the timeout."]
    if "jit-lock" in kinds:
        return [
            "Look for the process that holds the lock, such as a compiler or an earlier engine. "
            "If there is none, the lock is stale: start the engine again with an empty JIT cache."
        ]
    if unseen := [rank for group in stall.groups if group.waits_for is None for rank in group.ranks]:
        return [f"Take `py-spy dump` of {_ranks(unseen).lower()} while it hangs, and read that rank's own log."]
    return []


def _ranks(ranks: Sequence[int]) -> str:
    return f"Rank {ranks[0]}" if len(ranks) == 1 else f"Ranks {ranges(ranks)}"


def who(group: Waiters) -> str:
    """Return a group's ranks or, if the dumps name none, the number of its processes."""
    unnamed = "A process" if group.processes == 1 else f"{group.processes} processes"
    return _ranks(group.ranks) if group.ranks else unnamed


def _where(group: Waiters, groups: Sequence[Waiters]) -> str:
    is_one = group.processes == 1
    if group.waits_for is None:
        return f"{who(group)} {'has' if is_one else 'have'} not started the collective that the others are in."
    place = code(group.waiting_in, 60) if group.waiting_in else "collective"
    if group.number is not None:
        place += f" number {group.number}"
    if group.size and len({other.size for other in groups if other.size and other.number == group.number}) > 1:
        place += f", with size {code(group.size, 40)}"
    if group.process_group and len({other.process_group for other in groups} - {None}) > 1:
        place += f" of group {code(group.process_group, 20)}"
    if callers := telling_callers(group, groups):
        place += f", under {listing(code(caller, 60) for caller in callers)}"
    return f"{who(group)} {'is' if is_one else 'are'} {_DOING.get(group.waits_for, 'in')} {place}."


def telling_callers(group: Waiters, groups: Sequence[Waiters]) -> list[str]:
    """Return the nearest callers. If only one further out tells this group from another, it takes the last place."""
    nearest = list(group.callers[:_CALLERS_SHOWN])
    alike = [other for other in groups if other is not group and list(other.callers[:_CALLERS_SHOWN]) == nearest]
    own = [caller for caller in group.callers if any(caller not in other.callers for other in alike)]
    return [*nearest[:-1], own[0]] if own else nearest
