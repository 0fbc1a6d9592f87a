"""Flight records as NCCL writes them, and pickles that are something else. test_real_stall.py has real ones."""

import json
import os
import pickle
import random
import tracemalloc

import pytest

from diagtools.ingest.read.flight_record import flight_record_text
from diagtools.util.errors import InputError


def record(*calls, ranks=(0, 1, 2), protocol=2):
    """Each call is a group, a number, an operation and a state."""
    entries = [
        {"record_id": position, "process_group": (group, ""), "collective_seq_id": number, "state": state,
         "profiling_name": f"nccl:{operation}", "input_sizes": [[4, 8]], "retired": True, "is_p2p": False}
        for position, (group, number, operation, state) in enumerate(calls)
    ]  # fmt: skip
    config = {group: {"ranks": str(list(ranks))} for group in ("0", "1")}
    return pickle.dumps({"version": "2.10", "pg_config": config, "entries": entries}, protocol)


DONE, STUCK = ("0", 1, "all_reduce", "completed"), ("0", 2, "all_reduce", "scheduled")


def stall_of(cli, folder, *records):
    for rank, data in enumerate(records):
        (folder / f"nccl_trace_rank_{rank}").write_bytes(data)
    stall = json.loads(cli("triage", *sorted(folder.iterdir()), "--json")[1])["stall"]
    return stall and (stall["odd_ranks"], [group["waiting_in"] for group in stall["groups"]], stall["unheard_ranks"])


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([record(DONE, STUCK), record(DONE, protocol=5), record(DONE, STUCK)], ([1], ["all_reduce", None], [])),
        ([record(DONE, STUCK), record(), record(DONE, STUCK)], ([1], ["all_reduce", None], [])),
        ([record(DONE, STUCK), record(DONE, STUCK)], ([], ["all_reduce"], [2])),
        ([record(DONE)] * 3, None),
        (
            [record(DONE, STUCK), record(DONE, STUCK), record(DONE, ("1", 1, "_all_gather_base", "started"))],
            ([2], ["all_reduce", "all_gather"], []),
        ),
    ],
    ids=["late", "never called", "no file", "healthy", "in another group"],
)
def test_who_is_behind(cli, tmp_path, records, expected):
    assert stall_of(cli, tmp_path, *records) == expected


def with_a_batch(state, *later):
    """A send in a batch, after DONE. Its closing entry is not marked as point-to-point, and has no tensors."""
    document = pickle.loads(record(DONE, ("0", 1, "send 1->0", "scheduled"), ("0", 1, "coalesced", state), *later))
    document["entries"][1].update(is_p2p=True, p2p_seq_id=1)
    document["entries"][2].update(input_sizes=[], p2p_seq_id=1)
    return pickle.dumps(document)


@pytest.mark.parametrize(("state", "place"), [("completed", None), ("scheduled", "send")])
def test_a_batched_send_has_the_state_of_its_batch(cli, tmp_path, state, place):
    waiting = with_a_batch("completed", STUCK)
    assert stall_of(cli, tmp_path, waiting, with_a_batch(state), waiting) == ([1], ["all_reduce", place], [])


def test_a_collective_before_a_completed_one_has_ended(cli, tmp_path):
    assert stall_of(cli, tmp_path, *[record(STUCK, ("0", 3, "all_reduce", "completed"))] * 3) is None


@pytest.mark.parametrize("flood", [b"}", b"]", b"(", b"N", b"\x94", b"N\x85"])
def test_a_flood_of_objects_is_refused_in_little_memory(flood):
    data = b"\x80\x04}" + flood * 6_000_000
    tracemalloc.start()
    with pytest.raises(InputError, match="too many objects"):
        flight_record_text(data, "trace_0", "it")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000


def test_a_long_record_is_no_flood():
    assert "all_reduce number 2" in flight_record_text(record(*[DONE] * 5000, STUCK, protocol=5), "trace_0", "it")


def test_a_pickle_never_runs_code(cli, tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "trace_0").write_bytes(pickle.dumps({"pg_config": {}, "entries": [Planted()]}))
    status, _, err = cli("triage", tmp_path / "trace_0")
    assert status == 2 and "more than plain data" in err and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("trace", record(DONE), "must end in its rank"),
        ("trace_0", record(DONE)[:-9], "cannot be read"),
        ("trace_0", pickle.dumps([1]), "not a file of PyTorch"),
        ("trace_0", pickle.dumps({"pg_config": 1}), "layout that is not known"),
        ("trace_0", record(("0", float("inf"), "all_reduce", "started")), "layout that is not known"),
    ],
    ids=["no rank", "cut", "other", "layout", "inf"],
)
def test_what_cannot_be_used_is_refused_with_the_cause(cli, tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    status, _, err = cli("triage", tmp_path / name)
    assert status == 2 and cause in err


def test_a_damaged_record_is_read_or_refused():
    chance, refused = random.Random(0), 0
    for _ in range(2000):
        data = bytearray(record(DONE, STUCK))
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            assert flight_record_text(bytes(data), "trace_0", "it").startswith("Flight record of rank 0")
        except InputError:
            refused += 1
    assert 0 < refused < 2000
