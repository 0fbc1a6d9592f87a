"""A program whose four gloo ranks really stall: rank 2 waits for a file lock, and the others for it in an all-reduce.

Usage: python stalled_ranks.py FOLDER. Each rank writes its flight record and faulthandler's stacks there.
"""

import faulthandler
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

RANKS, LATE_RANK = 4, 2


def dump_once_stalled(folder, rank, stalling):
    import torch

    stalling.wait()
    while len(list(folder.glob("stalling_*"))) < RANKS:
        time.sleep(0.05)
    time.sleep(1)
    (folder / "records" / f"trace_{rank}").write_bytes(torch._C._distributed_c10d._dump_fr_trace())
    with (folder / f"rank{rank}.log").open("w") as log:
        faulthandler.dump_traceback(log)
    (folder / f"dumped_{rank}").touch()


def run_rank(folder, rank):
    import torch
    import torch.distributed as dist
    from torch.utils.file_baton import FileBaton

    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=RANKS)
    stalling = threading.Event()
    threading.Thread(target=dump_once_stalled, args=(folder, rank, stalling), daemon=True).start()
    for step in range(3):
        if step == 2:
            (folder / f"stalling_{rank}").touch()
            stalling.set()
            if rank == LATE_RANK:
                FileBaton(str(folder / "lock")).wait()
        dist.all_reduce(torch.ones(4))


def main(folder):
    (folder / "lock").touch()
    (folder / "records").mkdir()
    variables = {**os.environ, "TORCH_FR_BUFFER_SIZE": "100", "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen([sys.executable, __file__, folder], env={**variables, "RANK": str(rank)})
        for rank in range(RANKS)
    ]
    for process in ranks:
        process.wait()


if __name__ == "__main__":
    if "RANK" in os.environ:
        run_rank(Path(sys.argv[1]), int(os.environ["RANK"]))
    else:
        main(Path(sys.argv[1]))
