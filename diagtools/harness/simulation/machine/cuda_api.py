"""`torch.cuda` and `torch.accelerator`: the queries, streams, events and graphs of a GPU that runs nothing."""

from __future__ import annotations

import collections
import contextlib
import itertools
import types
from typing import Any

import torch

from diagtools.harness.simulation.machine.card import Card
from diagtools.harness.simulation.machine.gpu_memory import CONTEXT_BYTES, GPU
from diagtools.harness.simulation.machine.inert import inert
from diagtools.harness.simulation.patching import returning

_DO_NOTHING = (
    *("_lazy_init", "init", "synchronize", "empty_cache"),
    *("set_stream", "ipc_collect", "manual_seed", "manual_seed_all", "set_rng_state"),
    *("set_sync_debug_mode", "set_per_process_memory_fraction", "empty_host_cache", "_sleep"),
)
_CONTEXTS = ("device", "device_index", "stream", "StreamContext", "graph", "use_mem_pool")
_POOL_CALLS = (
    *("_cuda_beginAllocateCurrentThreadToPool", "_cuda_beginAllocateToPool", "_cuda_releasePool"),
    *("_cuda_endAllocateToPool", "_cuda_endAllocateCurrentStreamToPool"),
)
_HANDLES = itertools.count()


class _Idle(contextlib.nullcontext[Any]):
    """A stream, an event, a graph or a memory pool. All work on it is done at once."""

    cuda_event = device_index = priority = 0
    wait_stream = returning(None)  # SGLang wraps it on the class
    id = (0, 0)
    default_capture_stream = None
    device = property(lambda self: torch.device("cuda", GPU.device))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(self)
        self.cuda_stream = self.native_handle = self.stream_id = next(_HANDLES)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        answers = {"query": True, "elapsed_time": 1.0, "record_event": self, "priority_range": (0, -1)}
        return returning(answers.get(name, 0))


def install(card: Card) -> None:
    """Make torch say that it has these GPUs."""
    properties = types.SimpleNamespace(
        name=card.name,
        major=card.major,
        minor=card.minor,
        total_memory=card.memory,
        multi_processor_count=card.multiprocessors,
        max_threads_per_multi_processor=card.max_threads_per_multiprocessor,
        regs_per_multiprocessor=65536,
        max_threads_per_block=1024,
        warp_size=32,
        L2_cache_size=card.l2_bytes,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=card.shared_memory_per_block,
        shared_memory_per_multiprocessor=card.shared_memory_per_block + 1024,
        is_integrated=card.is_integrated,
        gcnArchName=card.name,
        uuid="00000000-0000-0000-0000-000000000000",
    )
    stream = _Idle()

    def free_and_total(*args: Any, **kwargs: Any) -> tuple[int, int]:
        return max(0, card.memory - CONTEXT_BYTES - GPU.held), card.memory

    constants: dict[str, Any] = {
        **dict.fromkeys(_DO_NOTHING),
        "current_blas_handle": 0,
        **dict.fromkeys(("current_stream", "default_stream"), stream),
        **dict.fromkeys(("device_count", "_device_count_nvml"), card.count),
        **dict.fromkeys(("is_available", "_is_compiled", "can_device_access_peer"), True),
        "is_current_stream_capturing": False,
        "is_bf16_supported": card.major >= 8,
        "get_device_name": card.name,
        "get_device_capability": (card.major, card.minor),
        "get_device_properties": properties,
        "get_arch_list": [f"sm_{card.level}"],
        "get_sync_debug_mode": 0,
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        "graph_pool_handle": (0, 0),
        "memory_snapshot": [],
        "get_allocator_backend": "native",
        "_snapshot": {"segments": [], "allocator_settings": collections.defaultdict(int)},
        "current_accelerator": torch.device("cuda"),
    }
    functions = {
        **{name: returning(value) for name, value in constants.items()},
        **dict.fromkeys(("memory_allocated", "memory_reserved"), lambda *args, **kwargs: GPU.held),
        **dict.fromkeys(("max_memory_allocated", "max_memory_reserved"), lambda *args, **kwargs: GPU.peak),
        **dict.fromkeys(("current_device", "current_device_index", "current_device_idx"), lambda: GPU.device),
        **dict.fromkeys(("set_device", "set_device_index", "set_device_idx"), _set_device),
        "reset_peak_memory_stats": lambda *args, **kwargs: setattr(GPU, "peak", GPU.held),
        **dict.fromkeys(("mem_get_info", "get_memory_info"), free_and_total),
        **{name: type(name, (_Idle,), {}) for name in (*_CONTEXTS, "Stream", "ExternalStream", "Event", "CUDAGraph")},
        "MemPool": _Idle,
        "memory_stats": _statistics,
        "cudart": returning(inert("libcudart")),
    }
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.graphs, torch.accelerator, torch.accelerator.memory):
        for name in functions.keys() & vars(module).keys():
            setattr(module, name, functions[name])
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, returning(None))
    vars(torch).update(Event=functions["Event"], Stream=functions["Stream"], Generator=_Generator)
    vars(torch).update(get_device_module=returning(torch.cuda))
    vars(torch.cuda).update(default_generators=(_Generator(),) * card.count)
    # Older releases call this, which newer torch has dropped.
    vars(torch._C._cpu).setdefault("_is_amx_tile_supported", returning(False))  # noqa: SLF001
    vars(torch.version).update(cuda=card.cuda)
    vars(torch.cuda.nccl).update(version=returning((2, 28, 9)))
    vars(torch.backends.cudnn).update(version=returning(91900))
    for name in (
        "_accelerator_setAllocatorSettings",
        "_cuda_getCurrentRawStream",
        "_host_emptyCache",
        "_cuda_clearCublasWorkspaces",
    ):
        setattr(torch._C, name, returning(0))  # noqa: SLF001
    vars(torch._C).update(_cuda_getDeviceCount=returning(card.count), _accelerator_getAllocatorSettings=returning(""))  # noqa: SLF001
    for name in (*_POOL_CALLS, "_cuda_setStream"):
        setattr(torch._C, name, returning(None))  # noqa: SLF001
        setattr(torch.cuda.memory, name, returning(None))


def _set_device(device: Any) -> None:
    GPU.device = device if isinstance(device, int) else torch.device(device).index or 0


def _statistics(*args: Any, **kwargs: Any) -> dict[str, int]:
    figures: dict[str, int] = collections.defaultdict(int)
    for kind in ("allocated", "reserved"):
        figures.update({f"{kind}_bytes.all.current": GPU.held, f"{kind}_bytes.all.peak": GPU.peak})
    return figures


class _Generator(torch.Generator):
    def __new__(cls, device: Any = None) -> _Generator:
        return super().__new__(cls)

    def __init__(self, device: Any = None) -> None:
        self._state = torch.zeros(16, dtype=torch.uint8)  # a CUDA generator's seed and offset

    def get_state(self) -> torch.Tensor:
        return self._state

    def set_state(self, new_state: torch.Tensor) -> _Generator:
        return self
