"""CUDA's compile targets: which toolkit knows each, and which GPUs its code runs on."""

from __future__ import annotations

import re
from typing import NamedTuple

Pair = tuple[int, int]
OLDEST_IN_CUDA_13: Pair = (7, 5)
_FIRST_TOOLKIT = {
    **dict.fromkeys((89, 90), (11, 8)),
    **dict.fromkeys((100, 101, 120), (12, 8)),
    **dict.fromkeys((103, 121), (12, 9)),
    110: (13, 0),
}
_FIRST_WITH_SUFFIX = {"": (0, 0), "a": (12, 0), "f": (12, 9)}


class Target(NamedTuple):
    capability: Pair
    suffix: str = ""  # "a" ties the code to that very GPU, and "f" to its family
    is_ptx: bool = False

    @property
    def name(self) -> str:
        return f"sm_{self.capability[0]}{self.capability[1]}{self.suffix}"

    @property
    def first_toolkit(self) -> Pair | None:
        first = _FIRST_TOOLKIT.get(10 * self.capability[0] + self.capability[1])
        return first and max(first, _FIRST_WITH_SUFFIX[self.suffix])

    def runs_on(self, gpu: Pair) -> bool:
        if self.suffix == "a":
            return gpu == self.capability
        return gpu >= self.capability and (gpu[0] == self.capability[0] or (self.is_ptx and not self.suffix))


def read_targets(text: str | None) -> list[Target]:
    """From `sm_80 compute_90`, or from `8.0;9.0a+PTX`."""
    found = re.findall(r"(?:\b(sm|compute)_|(?<![\w.])(?=\d\d?\.))(\d\d?)\.?(\d)([af]?)(\+PTX)?(?![\w.])", text or "")
    return [
        Target((int(major), int(minor)), suffix, kind == "compute" or bool(ptx))
        for kind, major, minor, suffix, ptx in found
    ]


def dotted(pair: Pair) -> str:
    return f"{pair[0]}.{pair[1]}"
