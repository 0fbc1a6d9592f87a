"""Read the four numbers that the TRTLLM kernel's error prints, sometimes with no spaces between them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import combinations


@dataclass(frozen=True)
class KernelShape:
    """The three head sizes and the page size that the kernel was given."""

    head_dim_per_cta_v: int
    head_dim_qk: int
    head_dim_v: int
    page: int


def decode_shape(message: str) -> KernelShape | None:
    """Return the four numbers in the kernel's error, or None unless the digits split in exactly one plausible way.

    The kernel's check appends its numbers instead of filling in `%d`.

    >>> decode_shape("numTokensPerPage=%d256256256544")
    KernelShape(head_dim_per_cta_v=256, head_dim_qk=256, head_dim_v=256, page=544)
    """
    tail = re.search(r"numTokensPerPage=%d(?P<numbers>(?: ?\d{1,20}){1,4})", message)
    if tail is None:
        return None
    numbers = tail["numbers"].split()
    if len(numbers) == 4:
        splits = [numbers]
    else:
        digits = "".join(numbers)[:20]
        cuts = combinations(range(1, len(digits)), 3)
        splits = [[digits[:a], digits[a:b], digits[b:c], digits[c:]] for a, b, c in cuts]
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
