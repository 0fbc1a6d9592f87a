"""One rank of any world size. Every other rank is taken to hold what this one holds."""

from __future__ import annotations

import concurrent.futures
import types
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric_memory
from torch.testing._internal.distributed.fake_pg import FakeStore

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.card import Card
from diagtools.harness.simulation.import_hooks import after_import
from diagtools.harness.simulation.inert import inert
from diagtools.harness.simulation.patching import answer, around, returning

_NO_EFFECT = (
    *("broadcast", "barrier", "monitored_barrier", "reduce", "reduce_scatter", "reduce_scatter_tensor"),
    *("send", "recv", "isend", "irecv", "all_to_all", "all_to_all_single", "gather", "broadcast_object_list"),
)


def install(card: Card) -> None:
    """Let the engine form its groups, and answer every collective at once."""
    ledger.stand_in("the other ranks: torch's fake process group, where no data is exchanged")

    @around(dist, "init_process_group")
    def init(original: Callable[..., Any], *args: Any, world_size: int = 1, rank: int = 0, **options: Any) -> None:
        original("fake", store=FakeStore(), world_size=world_size, rank=rank)

    @around(dist, "new_group")
    def new_group(original: Callable[..., Any], ranks: Any = None, *args: Any, **options: Any) -> Any:
        return original(ranks, backend="fake")

    def all_gather(outputs: list[torch.Tensor], tensor: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        for output in outputs:
            if output.shape == tensor.shape:
                output.copy_(tensor)

    def all_gather_into_tensor(output: torch.Tensor, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        if tensor.numel() and output.is_contiguous():
            output.view(-1, tensor.numel()).copy_(tensor.reshape(1, -1))

    def all_gather_object(outputs: list[Any], value: Any, *args: Any, **kwargs: Any) -> None:
        outputs[:] = [value] * len(outputs)

    def all_reduce(tensor: torch.Tensor, op: Any = None, group: Any = None, async_op: bool = False) -> Any:
        # vLLM's data-parallel ranks each fill in their own column of a table, and add the tables up.
        is_a_table = tensor.dtype == torch.int32 and tensor.shape[-1:] == (dist.get_world_size(group),)
        if is_a_table and not tensor[..., 1:].any():
            tensor.copy_(tensor[..., :1].clone())
        return done

    done = types.SimpleNamespace(wait=returning(True))
    answer(dist, **dict.fromkeys(_NO_EFFECT, done), is_nccl_available=True)
    vars(dist).update(all_reduce=all_reduce, all_gather=all_gather, all_gather_object=all_gather_object)
    vars(dist).update(all_gather_into_tensor=all_gather_into_tensor, all_gather_single=all_gather_into_tensor)
    handle = inert("symmetric memory")
    handle.multicast_ptr = int(card.multicast)
    answer(symmetric_memory, rendezvous=handle, enable_symm_mem_for_group=None)
    vars(symmetric_memory).update(empty=torch.empty)
    _work_in_this_thread()

    @after_import("zmq")
    def no_sockets(zmq: Any) -> None:
        answer(zmq.Socket, bind=None, connect=None, bind_to_random_port=1)


def _work_in_this_thread() -> None:
    """The simulated GPU exists in one thread only, and the loaders copy weights in pools of threads."""

    def submit(pool: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future

    concurrent.futures.ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]
