"""Run a torch function on shapes alone. Called inside the mode of `tensors`, so torch shows each tensor as it is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

_MOST_ZERO_BYTES = 1 << 30
_CHANGES_THE_SHAPE = ("resize_", "resize_as_", "squeeze_", "unsqueeze_", "transpose_", "t_", "set_", "as_strided_")
# torch works out most shapes in Python, which is slow, and a model's layers and experts repeat the same calls.
_KNOWN: dict[Any, tuple[Any, ...] | str] = {}


def on_shapes(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Return what the function gives for tensors with no values. It still raises if their shapes do not fit."""
    kwargs.pop("generator", None)
    if name in ("__getitem__", "__setitem__"):
        index = _mapped(lambda tensor: with_zeros(tensor) if tensor.dtype == torch.bool else tensor, args[1])
        shaped = (_without_values(args[0]), index, *_without_values(args[2:]))
        indices = tensors_in((index,))
        if name == "__getitem__" and type(index).__name__ == "ndarray" and index.dtype == bool:
            return func(shaped[0], tuple(map(torch.from_numpy, index.nonzero())))  # NumPy's mask would lose its values
        # A plain slice is quick, and what a mask selects depends on its values.
        if not indices or any(tensor.dtype == torch.bool for tensor in indices):
            return func(*shaped)
    call = (func, _signature(args), _signature(tuple(kwargs.items())))
    known = _KNOWN.get(call)
    if isinstance(known, tuple):
        return torch.empty_strided(known[0], known[1], dtype=known[2], device="meta")
    if known is not None:
        return kwargs["out"] if known == "out" else args[0]
    shaped = _without_values(args)
    options = {key: _without_values(value) for key, value in kwargs.items()}
    try:
        result = func(*shaped, **options)
    except (RuntimeError, TypeError, ValueError, AssertionError) as error:
        return _on_zeros(error, func, args, kwargs)
    if kwargs.get("out") is not None:
        _KNOWN[call] = "out"
        return kwargs["out"]
    if shaped and result is shaped[0]:
        if name not in _CHANGES_THE_SHAPE and name != "requires_grad_":
            _KNOWN[call] = "in place"
        return args[0]
    inputs = tensors_in((*shaped, *options.values()))
    if type(result) is torch.Tensor and all(result.untyped_storage() is not t.untyped_storage() for t in inputs):
        _KNOWN[call] = (result.shape, result.stride(), result.dtype)
    return result


def _on_zeros(refusal: Exception, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Real tensors show whether it is the shapes that do not fit, or only the values that are missing."""
    if sum(tensor.nbytes for tensor in tensors_in((*args, *kwargs.values()))) > _MOST_ZERO_BYTES:
        raise refusal
    try:
        result = func(*with_zeros(args), **{key: with_zeros(value) for key, value in kwargs.items()})
    except NotImplementedError:  # on a CPU
        raise refusal from None
    except Exception as error:
        vars(error)["_as_traced"] = str(refusal)
        error.__context__ = None
        raise
    return _without_values(result)


def tensors_in(values: Any) -> list[torch.Tensor]:
    """Return the tensors among some arguments, and in their lists."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, tuple | list):
            found += tensors_in(value)
    return found


def with_zeros(value: Any) -> Any:
    """Return a tensor or some arguments, with zeros in place of the values that are missing."""
    return _mapped(_zeros_if_meta, value)


def _signature(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype
    if isinstance(value, tuple | list):
        return tuple(map(_signature, value))
    return repr(value)


def _mapped(change: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) in (tuple, list):
        return type(value)([_mapped(change, item) for item in value])
    return value


def _without_values(value: Any) -> Any:
    return _mapped(lambda tensor: tensor if tensor.is_meta else tensor.to("meta"), value)


def _zeros_if_meta(tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_meta:
        return tensor
    if tensor.nbytes > _MOST_ZERO_BYTES:
        raise NotImplementedError("the simulation has no values for a large tensor")
    return torch.zeros(tensor.shape, dtype=tensor.dtype)
