"""Read a pickle as plain data. Python's unpickler is never used: a short file can make it run code or fill memory."""

from __future__ import annotations

import pickletools
from typing import Any

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_VALUES = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE"}
_TUPLE_SIZES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
# Each of these is one byte of the file and about a hundred of memory. A flight record has one in 5 to 15 bytes.
_COSTLY = {"EMPTY_DICT", "EMPTY_LIST", "TUPLE", *_TUPLE_SIZES, "BINPUT", "LONG_BINPUT", "MEMOIZE"}
_FEWEST_BYTES_EACH, _ALWAYS_ALLOWED, MOST_OBJECTS = 3, 10_000, 1_000_000
_DEEPEST, _LONGEST_STACK = 100, 250_000


def plain_data(pickled: bytes) -> Any:
    """Return the dicts, lists, strings and numbers in a pickle; tuples become lists. Anything else is a ValueError.

    >>> import pickle
    >>> plain_data(pickle.dumps({"group": ("0", None)}))
    {'group': ['0', None]}
    """
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    objects = 0

    def taken(start: int) -> list[Any]:
        items = stack[start:]
        del stack[start:]
        return items

    try:
        for opcode, value, position in pickletools.genops(pickled):
            name = opcode.name
            if name in _COSTLY:
                objects += 1
                if objects > min(MOST_OBJECTS, _ALWAYS_ALLOWED + (position or 0) // _FEWEST_BYTES_EACH):
                    raise ValueError("it holds too many objects")
            if len(stack) > _LONGEST_STACK or len(marks) > _DEEPEST:
                raise ValueError("it holds too many objects")
            if name in _VALUES:
                stack.append(value)
            elif name in ("BINGET", "LONG_BINGET"):
                stack.append(memo[value])
            elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
                memo[len(memo) if value is None else value] = stack[-1]
            elif name == "MARK":
                marks.append(len(stack))
            elif name in ("EMPTY_DICT", "EMPTY_LIST"):
                stack.append({} if name == "EMPTY_DICT" else [])
            elif name in ("SETITEMS", "SETITEM"):
                items = taken(marks.pop() if name == "SETITEMS" else -2)
                stack[-1].update(zip(items[::2], items[1::2], strict=True))
            elif name in ("APPENDS", "APPEND"):
                items = taken(marks.pop() if name == "APPENDS" else -1)
                stack[-1].extend(items)
            elif name == "TUPLE" or name in _TUPLE_SIZES:
                stack.append(taken(marks.pop() if name == "TUPLE" else len(stack) - _TUPLE_SIZES[name]))
            elif name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            elif name not in ("PROTO", "FRAME", "STOP"):
                raise ValueError(f"it holds more than plain data: {name}")
        return stack[-1]
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("it is damaged") from error
