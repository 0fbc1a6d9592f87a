"""Four gloo ranks that really stall, seen through py-spy, faulthandler and the flight recorder."""

import json
import os
import pickle
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from stalled_ranks import LATE_RANK, RANKS
from support import ROOT, only_in_ci

import diagtools

pytestmark = only_in_ci


@pytest.fixture(scope="module")
def stalled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stall")
    parent = subprocess.Popen([sys.executable, ROOT / "tests/stalled_ranks.py", folder], start_new_session=True)
    try:
        deadline = time.monotonic() + 180
        while len(list(folder.glob("dumped_*"))) < RANKS:
            assert parent.poll() is None and time.monotonic() < deadline, "the ranks did not come to their stall"
            time.sleep(0.1)
        yield parent.pid, folder
    finally:
        os.killpg(parent.pid, signal.SIGKILL)
        parent.wait()


def places(document):
    stall = document["stall"]
    return stall["odd_ranks"], [(group["ranks"], group["waiting_in"], group["waits_for"]) for group in stall["groups"]]


BY_STACKS = ([LATE_RANK], [([0, 1, 3], "all_reduce", "collective"), ([LATE_RANK], "wait", "jit-lock")])


def test_the_flight_records_name_the_rank_that_torchfrtrace_names(stalled, cli, tmp_path):
    records = sorted((stalled[1] / "records").iterdir())
    for path in records:
        # gloo files its group under an empty name, at which torchfrtrace stops with a KeyError.
        record = pickle.loads(path.read_bytes())
        record["pg_config"] = {"0": {**record["pg_config"][""], "name": "0", "desc": "default_pg"}}
        (tmp_path / path.name).write_bytes(pickle.dumps(record))
    command = [Path(sys.executable).with_name("torchfrtrace"), tmp_path]
    theirs = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True).stdout
    missing = [int(rank) for rank in re.findall(r"missing ranks: \{(\d+)\}", theirs)]
    number = int(re.search(r"joining collective, sequence number: (\d+)", theirs)[1])
    ours = json.loads(cli("triage", *records, "--json")[1])
    assert ours["stall"]["odd_ranks"] == missing == [LATE_RANK] and ours["stall"]["groups"][0]["number"] == number
    assert ours["report_kind"] == "hang" and places(ours)[1][0] == ([0, 1, 3], "all_reduce", "collective")


def test_faulthandlers_dumps_say_what_it_waits_for_alone_and_beside_the_records(stalled, cli):
    logs, records = sorted(stalled[1].glob("rank*.log")), (stalled[1] / "records").iterdir()
    assert places(json.loads(cli("triage", *logs, "--json")[1])) == BY_STACKS
    assert places(json.loads(cli("triage", *logs, *records, "--json")[1])) == BY_STACKS


def test_stacks_dumps_the_live_workers(stalled, cli):
    status, out, err = cli("stacks", stalled[0], "--json")
    if "ptrace is refused" in err:
        pytest.skip("this system lets no process read another")
    assert status == 0 and places(json.loads(out)) == BY_STACKS
    pasted = cli("stacks", stalled[0])[1]
    assert "Rank 2 is the odd one" in pasted and str(stalled[1]) not in pasted
    assert places(diagtools.diagnose(pasted).to_dict()) == BY_STACKS


def test_stacks_says_what_to_do_where_ptrace_is_refused(stalled, cli, tmp_path, monkeypatch):
    refusal = "Permission Denied: Try running again with elevated permissions by going 'sudo env \"PATH=$PATH\" !!'"
    (tmp_path / "py-spy").write_text(f"#!{sys.executable}\nraise SystemExit({refusal!r})\n")
    (tmp_path / "py-spy").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    status, _, err = cli("stacks", stalled[0])
    assert status == 2 and "SYS_PTRACE" in err


def test_stacks_refuses_a_process_that_is_not_there_or_is_no_python(cli):
    assert "there is no process" in cli("stacks", 2**22 + 1)[2]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        status, _, err = cli("stacks", other.pid)
    assert status == 2 and ("runs Python" in err or "ptrace is refused" in err)
