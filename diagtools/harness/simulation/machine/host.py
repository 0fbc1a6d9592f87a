"""The host's processes and threads. Each is a fork or a thread of this one, and so has the simulated machine."""

from __future__ import annotations

import _posixshmem  # type: ignore[import-not-found]
import gc
import multiprocessing.context
import multiprocessing.resource_tracker
import os
import resource
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.import_hooks import after_import
from diagtools.harness.simulation.machine import tensors
from diagtools.harness.simulation.machine.card import Card
from diagtools.harness.simulation.patching import answer, around, returning

_HOST_MEMORY = 2 << 40
_NAP = 0.002


def install(card: Card) -> None:
    """Make the engine's children forks, give its threads the GPU, and let them sleep while they wait."""
    contexts = vars(multiprocessing.context)["_concrete_contexts"]
    contexts.update(spawn=contexts["fork"], forkserver=contexts["fork"])
    # The engines collect garbage often, and need not look at what was imported.
    os.register_at_fork(before=gc.freeze)
    gc.unfreeze = returning(None)
    answer(resource, setrlimit=None)  # the engines ask for more open files than the sandbox may give
    _keep_shared_memory_at_home()
    _sleep_while_polling()

    @around(threading.Thread, "_bootstrap_inner")
    def run_thread(original: Callable[..., Any], thread: threading.Thread) -> None:
        with tensors.MODE:
            original(thread)

    @after_import("psutil")
    def large_host(psutil: Any) -> None:
        usual = psutil.virtual_memory()

        def memory() -> Any:
            # The engines ask the host for the free memory of a GPU that shares it.
            free, total = torch.cuda.mem_get_info() if card.is_integrated else (_HOST_MEMORY, _HOST_MEMORY)
            return usual._replace(total=total, available=free, free=free, used=total - free)

        psutil.virtual_memory = memory
        ledger.stand_in("the host's memory, which is taken to be ample")


def _keep_shared_memory_at_home() -> None:
    """A killed run cannot clean /dev/shm, and its home is removed in any case."""
    folder = Path.home() / "shm"
    folder.mkdir()
    _posixshmem.shm_open = lambda path, flags, mode=0o600: os.open(folder / path.lstrip("/"), flags, mode)
    _posixshmem.shm_unlink = lambda path: (folder / path.lstrip("/")).unlink()
    os.memfd_create = lambda name, flags=0: tempfile.mkstemp()[0]  # the sandbox refuses what it cannot measure
    answer(multiprocessing.resource_tracker, register=None, unregister=None, ensure_running=None)


def _sleep_while_polling() -> None:
    """A waiting worker spins on a core of its own, and a laptop has few."""
    sleep = time.sleep
    os.sched_yield = lambda: sleep(_NAP)
    time.sleep = lambda seconds: sleep(max(float(seconds), _NAP))

    @after_import("zmq")
    def nothing_to_read(zmq: Any) -> None:
        seen = [0]

        @around(zmq.Socket, "recv")
        def receive(original: Callable[..., Any], socket: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return original(socket, *args, **kwargs)
            except zmq.Again:
                if ledger.SHARED.progress == seen[0]:  # or it only looks between two steps of its work
                    sleep(_NAP)
                seen[0] = ledger.SHARED.progress
                raise
