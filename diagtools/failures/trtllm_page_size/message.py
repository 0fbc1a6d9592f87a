"""Read the numbers that the error runs together."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import combinations


@dataclass(frozen=True)
class KernelShape:
    head_dim_per_cta_v: int
    head_dim_qk: int
    head_dim_v: int
    page: int


def decode_shape(message: str) -> KernelShape | None:
    """The check appends its four numbers instead of filling in `%d`; None unless they split one way only."""
    tail = re.search(r"numTokensPerPage=%d((?: ?\d{1,20}){1,4})", message)
    if tail is None:
        return None
    numbers = tail[1].split()
    digits = "".join(numbers)[:20]
    cuts = combinations(range(1, len(digits)), 3)
    splits = (
        [numbers] if len(numbers) == 4 else [[digits[:a], digits[a:b], digits[b:c], digits[c:]] for a, b, c in cuts]
    )
    shapes = [KernelShape(*map(int, split)) for split in splits if not any(part[0] == "0" for part in split)]
    shapes = [shape for shape in shapes if len(numbers) == 4 or _is_plausible(shape)]
    return shapes[0] if len(shapes) == 1 else None


def _is_plausible(shape: KernelShape) -> bool:
    heads = (shape.head_dim_per_cta_v, shape.head_dim_qk, shape.head_dim_v)
    return (
        all(32 <= head <= 2048 and head % 8 == 0 for head in heads)
        and shape.head_dim_v % shape.head_dim_per_cta_v == 0
        and shape.page % 8 == 0
    )
