"""Tensors that say they are on a GPU.

A small one is a real CPU tensor, since the engines read their indices and scales. A large one is a meta tensor, which
has a shape and no values. A mark on the storage says where the engine thinks that it is.
"""

from __future__ import annotations

import mmap
import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.utils._device
from torch.overrides import TorchFunctionMode

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.inert import StandIn
from diagtools.harness.simulation.shapes import on_shapes, tensors_in, with_zeros

_GPU, _CPU, _META = torch.device("cuda", 0), torch.device("cpu"), torch.device("meta")
_DEVICES = {"cuda": _GPU, "cpu": _CPU, "meta": _META}
_MOST_VALUES = 1 << 14
_MOST_INDEX_BYTES = 1 << 25  # block tables and free lists
_MOST_HOST_BYTES = 1 << 27
_INDEX_TYPES = (torch.int32, torch.int64, torch.bool)
_Tensor = torch.Tensor
_SIZED = {torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn, torch.randint, torch.empty_strided}
_FACTORIES = torch.utils._device._device_constructors()  # noqa: SLF001
_FROM_VALUES = {torch.tensor, torch.as_tensor, torch.asarray}
_LIKE = {
    *(torch.empty_like, torch.zeros_like, torch.ones_like, torch.full_like, torch.rand_like, torch.randn_like),
    *(torch.randint_like, _Tensor.new_empty, _Tensor.new_zeros, _Tensor.new_ones, _Tensor.new_full),
    *(_Tensor.new_tensor, _Tensor.new_empty_strided),
}
# These need values. For a tensor that has none, they get zeros.
_READS = {
    *("item", "tolist", "numpy", "__bool__", "__int__", "__float__", "__index__", "__array__", "__format__"),
    *("equal", "allclose", "is_nonzero", "nonzero", "unique", "unique_consecutive", "masked_select", "bincount"),
}
_ONLY_SHAPES = {"size", "dim", "numel", "stride", "is_contiguous", "element_size", "storage_offset", "data_ptr"}
_ON_GPU: weakref.WeakValueDictionary[int, torch.UntypedStorage] = weakref.WeakValueDictionary()
# Custom operators are called through their Python code, where the dispatcher would pick the meta kernel.
OPERATORS: dict[Any, Callable[..., Any]] = {}


def install() -> None:
    """From here on, this thread's tensors may be put on "cuda"."""
    context = torch.utils._device.DeviceContext  # noqa: SLF001

    # It would put itself below our mode, which then could not see the device that it adds.
    def enter(self: Any) -> None:
        self.old_device, _Mode.default = _Mode.default, self.device.type

    def leave(self: Any, *error: object) -> None:
        _Mode.default = self.old_device

    context.__enter__, context.__exit__ = enter, leave  # type: ignore[method-assign]
    vars(torch).update(get_default_device=lambda: _DEVICES[_Mode.default], set_default_device=_set_default)
    MODE.__enter__()  # type: ignore[no-untyped-call]


def bytes_on_gpu() -> int:
    """Return the size of all live tensors on the GPU."""
    return sum(storage.nbytes() for storage in list(_ON_GPU.values()))


def parameter_bytes(model: torch.nn.Module) -> int:
    """Return the size of a model's parameters on the GPU. Tied ones count once."""
    with torch._C.DisableTorchFunction():  # noqa: SLF001
        storages = [parameter.untyped_storage() for parameter in model.parameters() if _place(parameter) == "cuda"]
    return sum({id(storage): storage.nbytes() for storage in storages}.values())


def fill_with_ones(model: torch.nn.Module) -> None:
    """With no checkpoint to load, give the small parameters a value that is valid for a scale."""
    with torch._C.DisableTorchFunction():  # noqa: SLF001
        for parameter in model.parameters():
            if not parameter.is_meta and parameter.is_floating_point():
                parameter.data.fill_(1)


def on_host(shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    """Return a tensor of a checkpoint: ones if it is small, so that a scale is valid, and else no values."""
    with torch._C.DisableTorchFunction():  # noqa: SLF001
        tensor = torch.empty(shape, dtype=dtype, device=_META)
        return _marked(torch.ones(shape, dtype=dtype) if tensor.numel() <= _MOST_VALUES else tensor, "cpu")


def _set_default(device: Any) -> None:
    _Mode.default = _kind(device) or "cpu"


class _Mode(TorchFunctionMode):
    default = "cpu"

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name == "__get__":
            return _attribute(func, args[0])
        if name in _ONLY_SHAPES:
            return func(*args, **kwargs)
        if func in OPERATORS:
            with self:
                return OPERATORS[func](*args, **kwargs)
        with torch._C.DisableTorchFunctionSubclass():  # noqa: SLF001
            if name == "__set__":
                return _assign(func, *args)
            if func in _FACTORIES or func in _LIKE:
                return _create(func, args, kwargs)
            if name in _MOVES and isinstance(args[0], _Tensor):
                return _MOVES[name](*args, **kwargs)
            return _compute(func, name, args, kwargs)


MODE = _Mode()


def _kind(device: Any) -> str | None:
    if device is None:
        return None
    return "cuda" if isinstance(device, int) else torch.device(device).type


def _place(tensor: torch.Tensor) -> str:
    try:
        return str(tensor.untyped_storage().place)  # type: ignore[attr-defined]
    except (AttributeError, RuntimeError):  # not marked, or a kind of tensor that has no storage
        return "cuda" if tensor.is_meta else "cpu"


def _marked(tensor: torch.Tensor, place: str) -> torch.Tensor:
    storage = tensor.untyped_storage()
    if not hasattr(storage, "place"):
        storage.place = place  # type: ignore[attr-defined]
        if place == "cuda":
            _ON_GPU[id(storage)] = storage
    return tensor


def _attribute(getter: Any, tensor: torch.Tensor) -> Any:
    name = getattr(getter.__self__, "__name__", "")
    with torch._C.DisableTorchFunctionSubclass():  # noqa: SLF001
        if name == "device":
            return _DEVICES[_place(tensor)]
        if name in ("is_cuda", "is_cpu", "is_meta"):
            return _place(tensor) == name[3:]
        return getter(tensor)


def _assign(setter: Any, tensor: torch.Tensor, value: Any) -> None:
    if getattr(setter.__self__, "__name__", "") == "data" and tensor.is_meta != value.is_meta:
        torch._C._swap_tensor_impl(tensor, value.detach())  # noqa: SLF001
    else:
        setter(tensor, value)


def _keeps_values(shaped: torch.Tensor, place: str) -> bool:
    if place == "cpu":
        return shaped.nbytes <= _MOST_HOST_BYTES
    # While a model is built, large integer tensors are packed weights. None is packed into 64 bits.
    is_building = ledger.STATE.stage in ("model", "weights", "post-load")
    is_index = shaped.dtype == torch.int64 if is_building else shaped.dtype in _INDEX_TYPES
    return place == "cuda" and (shaped.numel() <= _MOST_VALUES or (is_index and shaped.nbytes <= _MOST_INDEX_BYTES))


def _create(func: Any, args: Any, kwargs: dict[str, Any]) -> torch.Tensor:
    source = args[0] if args and isinstance(args[0], _Tensor) else None
    follows = source is not None and (func in _LIKE or func in _FROM_VALUES)
    place = _kind(kwargs.get("device")) or (_place(source) if follows and source is not None else _Mode.default)
    is_a_table = func is torch.zeros and place == "cpu" and kwargs.get("pin_memory")
    kwargs = {name: value for name, value in kwargs.items() if name not in ("device", "pin_memory")}
    if func in _FROM_VALUES and source is not None:
        return _to(source, device=place, dtype=kwargs.get("dtype"), copy=func is torch.tensor)
    if func in _FROM_VALUES or func is _Tensor.new_tensor or (place == "cpu" and func not in _SIZED | _LIKE):
        made = func(*args, **kwargs, device=_META if place == "meta" else _CPU)
        return _marked(made, place)
    made = func(*args, **kwargs, device=_META)
    if is_a_table and not _keeps_values(made, place):
        # vLLM keeps each request's tokens in one. Pages that are never written take no memory.
        made = torch.frombuffer(mmap.mmap(-1, made.nbytes, mmap.MAP_PRIVATE), dtype=made.dtype).view(made.shape)
    elif _keeps_values(made, place):
        if "empty" in func.__name__:  # the same on every run
            made = torch.empty_strided(made.shape, made.stride(), dtype=made.dtype, requires_grad=made.requires_grad)
            made.untyped_storage().fill_(0)  # type: ignore[attr-defined]
        else:
            made = func(
                *(with_zeros(args) if func in _LIKE and "new_" not in func.__name__ else args), **kwargs, device=_CPU
            )
    return _marked(made, place)


def _to(tensor: torch.Tensor, *args: Any, copy: bool = False, **kwargs: Any) -> torch.Tensor:
    device, dtype = kwargs.get("device"), kwargs.get("dtype")
    for argument in args:
        if isinstance(argument, _Tensor):
            device, dtype = _place(argument), argument.dtype
        elif isinstance(argument, torch.dtype):
            dtype = argument
        elif argument is not None and not isinstance(argument, bool):
            device = argument
    here = _place(tensor)
    there = _kind(device) or here
    layout = kwargs.get("memory_format") or torch.preserve_format
    if there == here:
        return _marked(tensor.to(dtype=dtype, copy=copy, memory_format=layout), here)
    if not _keeps_values(tensor, there) or (
        tensor.is_meta and tensor.numel() > _MOST_VALUES and tensor.dtype not in _INDEX_TYPES
    ):
        return _marked(tensor.to(_META, dtype, copy=True, memory_format=layout), there)
    return _marked(with_zeros(tensor).to(dtype=dtype, copy=True, memory_format=layout), there)


_MOVES: dict[str, Callable[..., Any]] = {
    "to": _to,
    "cuda": lambda tensor, *args, **kwargs: _to(tensor, "cuda"),
    "cpu": lambda tensor, *args, **kwargs: _to(tensor, "cpu"),
    "type_as": lambda tensor, other: _to(tensor, other),
    "pin_memory": lambda tensor, *args, **kwargs: tensor,
    "is_pinned": lambda tensor, *args, **kwargs: _place(tensor) == "cpu",
    "record_stream": lambda tensor, stream: None,
    "get_device": lambda tensor: 0 if _place(tensor) == "cuda" else -1,
}


def _compute(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    given = tensors_in((*args, *kwargs.values()))
    if not given:
        return _create(func, args, kwargs) if "device" in kwargs and name != "_parse_to" else func(*args, **kwargs)
    if name in ("__setitem__", "copy_") and isinstance(args[-1], StandIn):  # a kernel's result
        return args[0]
    places = [_place(tensor) for tensor in given]
    place = "cuda" if "cuda" in places else "meta" if "meta" in places else "cpu"
    if place != "cpu" and "cpu" in places:  # or a host tensor that is changed in place would be marked as a result
        for tensor in given:
            _marked(tensor, _place(tensor))
    if not any(tensor.is_meta for tensor in given):
        try:
            result = func(*args, **kwargs)
        except (RuntimeError, IndexError):
            # The CPU lacks many kernels, and an index may come from one that did not run. A wrong shape raises again.
            if place != "cuda":
                raise
            result = on_shapes(func, name, args, kwargs)
    elif name in _READS or (name == "where" and len(args) == 1):
        result = func(*with_zeros(args), **kwargs)
    else:
        result = on_shapes(func, name, args, kwargs)
    for tensor in tensors_in((result,)):
        _marked(tensor, place)
    return result
