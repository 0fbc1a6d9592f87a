"""Tensors that say they are on a GPU.

A small one is a real CPU tensor, since the engines read their indices and scales. A large one is a meta tensor, which
has a shape and no values. A mark on the storage says where the engine thinks that it is.
"""

from __future__ import annotations

import ctypes
import mmap
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.utils._device
from torch.overrides import TorchFunctionMode

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.machine.gpu_memory import GPU, Allocation, new_address
from diagtools.harness.simulation.machine.inert import StandIn
from diagtools.harness.simulation.machine.shapes import on_shapes, tensors_in, with_zeros
from diagtools.harness.simulation.observers import made_up
from diagtools.harness.simulation.patching import answer, around

_CPU, _META = torch.device("cpu"), torch.device("meta")
_MOST_VALUES = 1 << 14
_MOST_INDEX_BYTES = 1 << 25  # block tables and free lists
_MOST_HOST_BYTES, _MOST_FILLED_BYTES = 1 << 27, 1 << 20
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
_NO_TENSOR = ("_parse_to", "device")  # these take a device, and make none
_ONLY_SHAPES = {"size", "dim", "numel", "stride", "is_contiguous", "element_size", "storage_offset", "__len__"}
# Those whose address the engine has asked for, and so may hand to a kernel as a number.
ADDRESSED: weakref.WeakValueDictionary[int, torch.UntypedStorage] = weakref.WeakValueDictionary()
# Custom operators are called through their Python code, where the dispatcher would pick the meta kernel.
OPERATORS: dict[Any, Callable[..., Any]] = {}


class _Default(threading.local):
    place = "cpu"


_DEFAULT = _Default()


def install() -> None:
    """From here on, this thread's tensors may be put on "cuda"."""
    context = torch.utils._device.DeviceContext  # noqa: SLF001

    # It would put itself below our mode, which then could not see the device that it adds.
    def enter(self: Any) -> None:
        self.old_device, _DEFAULT.place = _DEFAULT.place, self.device.type

    def leave(self: Any, *error: object) -> None:
        _DEFAULT.place = self.old_device

    @around(torch.UntypedStorage, "data_ptr")
    def address(original: Callable[..., int], storage: Any) -> int:
        # The engines tell tensors apart by their addresses, and a meta tensor's is always 0.
        if storage.device != _META:
            ADDRESSED[id(storage)] = storage
            return original(storage)
        if not hasattr(storage, "address"):
            storage.address = new_address(storage.nbytes())
        return int(storage.address)

    @around(_Tensor, "set_")  # which no mode sees
    def take_over(original: Callable[..., Any], tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1 or not isinstance(args[0], _Tensor) or has_values(tensor) == has_values(args[0]):
            return original(tensor, *args, **kwargs)
        tensor.data = args[0]
        return tensor

    @around(_Tensor, "__reduce_ex__")  # nor this. SGLang's pipeline pickles its logprobs.
    def pickled(original: Callable[..., Any], tensor: torch.Tensor, protocol: int) -> Any:
        if has_values(tensor) or tensor.numel() > _MOST_VALUES:
            return original(tensor, protocol)
        made_up.guess("a tensor's values")
        with torch._C.DisableTorchFunction():  # noqa: SLF001
            return original(with_zeros(tensor), protocol)

    context.__enter__, context.__exit__ = enter, leave  # type: ignore[method-assign]
    vars(torch).update(get_default_device=_get_default, set_default_device=_set_default)
    answer(_Tensor, record_stream=None)  # torch would refuse our stream before the mode saw it
    MODE.__enter__()  # type: ignore[no-untyped-call]


def values_of(tensor: torch.Tensor) -> torch.Tensor | None:
    """Return a plain copy on the host, or None if the tensor has no values."""
    with torch._C.DisableTorchFunction():  # noqa: SLF001
        return None if tensor.is_meta else tensor.detach().clone()


def has_values(tensor: torch.Tensor) -> bool:
    """Say whether the tensor is really in the host's memory."""
    with torch._C.DisableTorchFunction():  # noqa: SLF001
        return not tensor.is_meta


def handed_to_a_kernel(arguments: Any) -> None:
    """The kernel does not run, so what it would have written into these is made up."""
    with torch._C.DisableTorchFunction():  # noqa: SLF001
        for tensor in tensors_in(arguments):
            tensor.untyped_storage().is_made_up = True  # type: ignore[attr-defined]


def seen_from_the_gpu(tensor: torch.Tensor) -> torch.Tensor:
    """Return a GPU tensor that shares a pinned tensor's memory, as unified addressing gives."""
    with torch._C.DisableTorchFunction():  # noqa: SLF001
        if tensor.is_meta or not tensor.numel():
            view = torch.empty_like(tensor)
        else:
            storage = tensor.untyped_storage()
            memory = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
            vars(memory)["owner"] = storage
            whole = torch.frombuffer(memory, dtype=tensor.dtype)
            view = whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        view.untyped_storage().place = "cuda"  # type: ignore[attr-defined]
        return view


def on_host(shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    """Return a tensor of a checkpoint: ones if it is small, so that a scale is valid, and else no values."""
    with torch._C.DisableTorchFunction():  # noqa: SLF001
        tensor = torch.empty(shape, dtype=dtype, device=_META)
        return _marked(torch.ones(shape, dtype=dtype) if tensor.numel() <= _MOST_VALUES else tensor, "cpu")


def _get_default() -> torch.device:
    # `with torch.device(...)` puts a mode of its own above ours.
    modes = torch.overrides._get_current_function_mode_stack()  # noqa: SLF001
    return next((mode.device for mode in reversed(modes) if hasattr(mode, "device")), _device(_DEFAULT.place))


def _set_default(device: Any) -> None:
    _DEFAULT.place = _kind(device) or "cpu"


class _Mode(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name == "__get__":
            return _attribute(func, args[0])
        if name in _ONLY_SHAPES:
            return func(*args, **kwargs)
        if name == "data_ptr":
            return args[0].untyped_storage().data_ptr() + args[0].storage_offset() * args[0].element_size()
        if func in OPERATORS:
            with self:
                return OPERATORS[func](*args, **kwargs)
        with torch._C.DisableTorchFunctionSubclass():  # noqa: SLF001
            if name == "__set__":
                return _assign(func, *args)
            try:
                if func in _FACTORIES or func in _LIKE:
                    return _create(func, args, kwargs)
                if name in _MOVES and args and isinstance(args[0], _Tensor):
                    return _MOVES[name](*args, **kwargs)
                return _compute(func, name, args, kwargs)
            except Exception as error:
                _say_whose(error, args, kwargs)
                raise


MODE = _Mode()


def _say_whose(error: Exception, args: Any, kwargs: dict[str, Any]) -> None:
    """A shape that does not fit is the engine's error on any device. Most other errors may be this device's."""
    if any(isinstance(value, StandIn) for value in (*args, *kwargs.values())):
        vars(error)["_ours"] = "a simulated part was used as a value"
    elif isinstance(error, NotImplementedError | AssertionError) and not vars(error).get("_as_traced"):
        vars(error).setdefault("_ours", "torch cannot do this without a GPU")
    else:
        vars(error)["_is_of_shapes"] = True


def _device(place: str) -> torch.device:
    return torch.device("cuda", GPU.device) if place == "cuda" else torch.device(place)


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
            storage.allocation = Allocation(storage.nbytes())  # type: ignore[attr-defined]
    return tensor


def _attribute(getter: Any, tensor: torch.Tensor) -> Any:
    name = getattr(getter.__self__, "__name__", "")
    with torch._C.DisableTorchFunctionSubclass():  # noqa: SLF001
        if name == "device":
            return _device(_place(tensor))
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
    # SGLang's pipeline passes its pickled requests through the GPU.
    is_index |= ledger.STATE.stage == "request" and shaped.dtype == torch.uint8 and shaped.dim() == 1
    return place == "cuda" and (shaped.numel() <= _MOST_VALUES or (is_index and shaped.nbytes <= _MOST_INDEX_BYTES))


def _create(func: Any, args: Any, kwargs: dict[str, Any]) -> torch.Tensor:
    source = args[0] if args and isinstance(args[0], _Tensor) else None
    follows = source is not None and (func in _LIKE or func in _FROM_VALUES)
    place = _kind(kwargs.get("device")) or (_place(source) if follows and source is not None else _DEFAULT.place)
    is_a_table = place == "cpu" and kwargs.get("dtype") in _INDEX_TYPES
    kwargs = {name: value for name, value in kwargs.items() if name not in ("device", "pin_memory")}
    if func in _FROM_VALUES and source is not None:
        return _to(source, device=place, dtype=kwargs.get("dtype"), copy=func is torch.tensor)
    if func in _FROM_VALUES or func is _Tensor.new_tensor or (place == "cpu" and func not in _SIZED | _LIKE):
        made = func(*args, **kwargs, device=_META if place == "meta" else _CPU)
        return _marked(made, place)
    made = func(*args, **kwargs, device=_META)
    if place == "cuda" and made.is_floating_point():
        ledger.SHARED.progress += 1
    is_large_and_zero = func in (torch.zeros, torch.empty) and made.nbytes > _MOST_FILLED_BYTES and made.is_contiguous()
    if is_large_and_zero and (is_a_table or _keeps_values(made, place)):
        # Pages that are never written take no memory and no time. vLLM keeps each request's tokens in a huge table.
        made = torch.frombuffer(mmap.mmap(-1, made.nbytes, mmap.MAP_PRIVATE), dtype=made.dtype).view(made.shape)
    elif _keeps_values(made, place):
        if "empty" in func.__name__:  # the same on every run
            made = torch.empty_strided(made.shape, made.stride(), dtype=made.dtype, requires_grad=made.requires_grad)
            made.untyped_storage().fill_(0)  # type: ignore[attr-defined]
            made.untyped_storage().is_made_up = True  # type: ignore[attr-defined]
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
    is_too_large_to_fill = tensor.is_meta and tensor.numel() > _MOST_VALUES and tensor.dtype not in _INDEX_TYPES
    if not _keeps_values(tensor, there) or is_too_large_to_fill:
        return _marked(tensor.to(_META, dtype, copy=True, memory_format=layout), there)
    moved = with_zeros(tensor).to(dtype=dtype, copy=True, memory_format=layout)
    moved.untyped_storage().is_made_up = _is_made_up(tensor)
    return _marked(moved, there)


def _is_made_up(tensor: torch.Tensor) -> bool:
    return tensor.is_meta or (tensor.layout == torch.strided and getattr(tensor.untyped_storage(), "is_made_up", False))


def _dummy_weight(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    """The dummy loaders draw weights around 0. Only 1 is valid for every scale, and the same on every run."""
    if not tensor.is_meta:
        tensor.data.fill_(1 if ledger.STATE.stage == "model" else 0.5).untyped_storage().is_made_up = True  # type: ignore[attr-defined]
    return tensor


_MOVES: dict[str, Callable[..., Any]] = {
    "to": _to,
    "cuda": lambda tensor, *args, **kwargs: _to(tensor, "cuda"),
    "cpu": lambda tensor, *args, **kwargs: _to(tensor, "cpu"),
    "type_as": lambda tensor, other: _to(tensor, other),
    "pin_memory": lambda tensor, *args, **kwargs: tensor,
    "is_pinned": lambda tensor, *args, **kwargs: _place(tensor) == "cpu",
    "uniform_": _dummy_weight,
    "get_device": lambda tensor: GPU.device if _place(tensor) == "cuda" else -1,
}


def _compute(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    given = tensors_in((*args, *kwargs.values()))
    if not given:
        return _create(func, args, kwargs) if "device" in kwargs and name not in _NO_TENSOR else func(*args, **kwargs)
    if name in ("__setitem__", "copy_") and isinstance(args[-1], StandIn):  # a kernel's result
        return args[0]
    places = [_place(tensor) for tensor in given]
    if "cuda" in places:
        place = "cuda"
    elif "meta" in places:
        place = "meta"
    else:
        place = "cpu"
    if place != "cpu" and "cpu" in places:  # or a host tensor that is changed in place would be marked as a result
        for tensor in given:
            _marked(tensor, _place(tensor))
    is_made_up = any(map(_is_made_up, given))
    is_read = name in _READS or (name == "where" and len(args) == 1)
    if is_made_up and is_read:
        made_up.guess("a tensor's values")
    if not any(tensor.is_meta for tensor in given):
        try:
            result = func(*args, **kwargs)
        except (RuntimeError, IndexError):
            # The CPU lacks many kernels, and an index may come from one that did not run. A wrong shape raises again.
            if place != "cuda":
                raise
            result, is_made_up = on_shapes(func, name, args, kwargs), True
    elif is_read:
        result = func(*with_zeros(args), **kwargs)
    else:
        ledger.SHARED.progress += 1
        result = on_shapes(func, name, args, kwargs)
    if type(result) is _Tensor and place == "cuda" and _is_a_new_index(result):
        result = with_zeros(result)  # sampled tokens, which the engine goes on to read and to change
    for tensor in tensors_in((result,)):
        _marked(tensor, place)
        if is_made_up and not tensor.is_meta:
            tensor.untyped_storage().is_made_up = True  # type: ignore[attr-defined]
    return result


def _is_a_new_index(tensor: torch.Tensor) -> bool:
    is_small_index = tensor.is_meta and tensor.dtype in _INDEX_TYPES and tensor.numel() <= _MOST_VALUES
    return is_small_index and not hasattr(tensor.untyped_storage(), "place")
