"""Which places of a history to run next. Several run at once, likely ones come first, and some give no answer."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping
from itertools import accumulate, pairwise

from diagtools.tasks.replay.search.commit_results import Sign

# What lies between two places that gave no answer is mostly broken in the same way.
_BETWEEN_UNANSWERED = 0.2


def last_turn(signs: Mapping[int, Sign], old: Collection[Sign], new: Sign) -> tuple[int, int] | None:
    """Return the last two places between which the sign turns from an old one to the new one.

    >>> last_turn({0: "fails", 3: "works", 5: "fails", 6: "unclear", 8: "works", 9: "works"}, ["fails"], "works")
    (5, 8)
    """
    answered = [place for place in sorted(signs) if signs[place] in (*old, new)]
    turns = [(low, high) for low, high in pairwise(answered) if signs[low] in old and signs[high] == new]
    return turns[-1] if turns else None


def next_places(low: int, high: int, tried: Collection[int], weight: Callable[[int], float], count: int) -> list[int]:
    """Return up to `count` untried places between `low` and `high`, which cut the weight there into equal parts.

    A place's weight says how likely it is that the sign turns there. It must be over 0.

    >>> next_places(0, 9, [], lambda place: 1, 2), next_places(0, 9, [], lambda place: 99 if place == 7 else 1, 2)
    ([3, 6], [6, 7])
    """
    ends = sorted({low, high, *(place for place in tried if low < place < high)})
    sums = {
        (first, last): list(accumulate(map(weight, range(first + 1, last + 1))))
        for first, last in pairwise(ends)
        if last - first > 1
    }
    cuts = dict.fromkeys(sums, 0)

    def worth(gap: tuple[int, int]) -> float:
        share = 1 if low in gap or high in gap else _BETWEEN_UNANSWERED
        return share * sums[gap][-1] / (cuts[gap] + 1)

    for _ in range(count):
        if with_room := [gap for gap in sums if cuts[gap] < gap[1] - gap[0] - 1]:
            cuts[max(with_room, key=worth)] += 1
    return sorted(place for gap, number in cuts.items() for place in _cut(gap[0], sums[gap], number))


def _cut(first: int, sums: list[float], count: int) -> list[int]:
    chosen: list[int] = []
    for part in range(1, count + 1):
        target = sums[-1] * part / (count + 1)
        at = bisect_left(sums, target)
        near = range(max(0, at - count), min(len(sums) - 1, at + count + 1))
        free = (index for index in near if index not in chosen)
        chosen.append(min(free, key=lambda index: (abs(sums[index] - target), abs(index - at))))
    return [first + 1 + index for index in chosen]
