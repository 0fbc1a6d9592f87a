"""One rank's file from PyTorch's flight recorder, as a few lines of text that are then read as any log is."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from diagtools.ingest.read.plain_pickle import plain_data
from diagtools.util.errors import InputError

LINE_START = "Flight record of rank "
MAX_BYTES = 64 << 20
_MOST_ENTRIES = 250_000
_PICKLE = re.compile(rb"\x80[\x02-\x05][}(\]\x95c]")
_RANK_IN_NAME = re.compile(r"(?<!\d)(\d{1,6})(?:\.[a-z]{1,6})?$")
_USED = ("process_group", "collective_seq_id", "profiling_name", "input_sizes", "is_p2p", "retired")
_MOST_GROUPS, _MOST_DIMENSIONS, _LONGEST_RANK_LIST = 256, 8, 10_000


def is_a_pickle(start: bytes) -> bool:
    """Say whether a file that starts with these bytes is a pickle."""
    return bool(_PICKLE.match(start))


def flight_record_text(data: bytes, name: str, label: str) -> str:
    """Return a line for each process group: the collective that the rank waits in, or else its last."""

    try:
        record = plain_data(data)
    except ValueError as error:
        raise InputError(f"{label} is a pickle that cannot be read ({error}); nothing in it was run") from error
    if not (isinstance(record, dict) and "pg_config" in record):
        raise InputError(f"{label} is a pickle, but not a file of PyTorch's flight recorder")
    rank = _RANK_IN_NAME.search(name)
    if rank is None:
        raise InputError(f"{label} is a flight record, whose name must end in its rank, as in trace_3")
    try:
        lines = [f"{LINE_START}{int(rank[1])}, {group}\n" for group in _groups(record)]
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{label} is a flight record of a layout that is not known") from error
    return "".join(lines) or f"{LINE_START}{int(rank[1])} is empty.\n"


def _groups(record: dict[str, Any]) -> Iterator[str]:
    entries = record.get("entries", [])
    if len(entries) > _MOST_ENTRIES:
        raise ValueError
    telling: dict[tuple[str, bool], dict[str, Any]] = {}
    for entry in _with_batches_settled(entries):  # oldest first
        key = _word(entry["process_group"][0]), bool(entry.get("is_p2p"))
        # NCCL runs a group's collectives in order, so a completed one shows that all before it have ended.
        ends_the_earlier = entry.get("state") == "completed" and not entry.get("is_p2p")
        if key not in telling or not _is_pending(telling[key]) or ends_the_earlier:
            telling[key] = entry
    used = {group for group, _ in telling}
    if len(used) > _MOST_GROUPS or len(record["pg_config"]) > _MOST_GROUPS:
        raise ValueError
    members = {_word(group): _ranks(config["ranks"]) for group, config in record["pg_config"].items()}
    # gloo files every group under an empty name, so that list can be trusted only where there is one group.
    if (unnamed := members.pop("", None)) and used <= {"0"}:
        members.setdefault("0", unnamed)
    for (group, is_point_to_point), entry in telling.items():
        state = "waits in" if _is_pending(entry) else "ended"
        operation = _word(entry["profiling_name"].partition(":")[2].partition(" ")[0])
        number = "" if is_point_to_point else f" number {int(entry['collective_seq_id'])}"
        yield f"group {group} of {members.get(group, [])}: {state} {operation}{number}{_size(entry)}"
    # The recorder is a ring. Only if it has lost nothing does a group with no entry mean that there was no call.
    if not entries or entries[0].get("record_id") == 0:
        yield from (f"group {group} of {members[group]}: ended nothing number 0" for group in members.keys() - used)


def _with_batches_settled(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The calls of a batch stay "scheduled" for ever. One more entry, which has no tensors, holds their state."""
    settled: list[dict[str, Any]] = []
    closers: dict[tuple[str, int, int], dict[str, Any]] = {}
    with_members = set()
    for entry in reversed(entries):
        batch = _word(entry["process_group"][0]), int(entry["collective_seq_id"]), int(entry.get("p2p_seq_id", 0))
        if entry["profiling_name"].endswith("coalesced") and not entry.get("input_sizes"):
            closers[batch] = entry
            settled.append(entry)
        elif batch in closers and entry["state"] == "scheduled":
            with_members.add(id(closers[batch]))
            settled.append({**{key: entry[key] for key in _USED if key in entry}, "state": closers[batch]["state"]})
        else:
            settled.append(entry)
    return [entry for entry in reversed(settled) if id(entry) not in with_members]


def _is_pending(entry: dict[str, Any]) -> bool:
    if entry["profiling_name"].startswith("gloo:"):  # its state stays "scheduled" for ever
        return not entry["retired"]
    return bool(entry["state"] != "completed")


def _word(text: str) -> str:
    return re.sub(r"\W", "_", text[:40], flags=re.ASCII)


def _ranks(listed: str) -> list[int]:
    return [int(rank) for rank in json.loads(listed)] if len(listed) < _LONGEST_RANK_LIST else []


def _size(entry: dict[str, Any]) -> str:
    first_input = (entry.get("input_sizes") or [[]])[0][:_MOST_DIMENSIONS]
    return f" of size {'x'.join(str(int(length)) for length in first_input)}" if first_input else ""
