"""Ask a question in every cell of a grid, and fold the answers into a tree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from diagtools.engines.decision_table import OTHER, Tree, in_words

NO_YES = (False, True)
# A GPU that is not here is traced as unknown, wherever the GPU matters.
GPUS = (
    *((6, 0), (6, 1), (7, 0), (7, 5), (8, 0), (8, 6), (8, 7), (8, 9)),
    *((9, 0), (10, 0), (10, 3), (10, 7), (11, 0), (12, 0), (12, 1)),
)


class AnyOther:
    """A value of the grid that stands for all those that the grid does not list."""

    def __init__(self, value: object) -> None:
        self.value = value


ONE_OR_MORE = (1, AnyOther(2))


def tree(question: Callable[..., object], **grid: Sequence[Any]) -> Tree:
    """Return the answers for all cells. The trace will read the inputs in the order that they have here.

    >>> tree(lambda dp, ep, tp: dp > 1 and tp < 8, dp=ONE_OR_MORE, ep=NO_YES, tp=(2, 4, 8))
    {'dp=1': 'no', 'dp=other': {'tp=2|4': 'yes', 'tp=8': 'no'}}
    """
    return _below(question, list(grid.items()), {})


def _below(question: Callable[..., object], rest: list[tuple[str, Sequence[Any]]], cell: dict[str, Any]) -> Tree:
    if not rest:
        return in_words(question(**cell))
    name, values = rest[0]
    by_value: dict[str, Tree] = {}
    for value in values:
        word, tried = (OTHER, value.value) if isinstance(value, AnyOther) else (in_words(value), value)
        by_value[word] = _below(question, rest[1:], {**cell, name: tried})
    branches: dict[str, Tree] = {}
    for below in by_value.values():
        alike = [word for word in by_value if by_value[word] == below]
        if len(alike) == len(by_value):
            return below  # this input does not matter here
        branches[f"{name}={OTHER if OTHER in alike else '|'.join(alike)}"] = below
    return branches
