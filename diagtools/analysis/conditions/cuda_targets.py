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
_TARGET = r"""(?x)
    (?: \b(?P<kind>sm|compute)_   # sm_90
      | (?<![\w.]) (?=\d\d?\.)    # or 9.0
    )
    (?P<major>\d\d?) \.? (?P<minor>\d)
    (?P<suffix>[af]?)
    (?P<ptx>\+PTX)?
    (?![\w.])
"""


class Target(NamedTuple):
    """One architecture that CUDA code is compiled for, such as `sm_90a`."""

    capability: Pair
    suffix: str = ""  # "a" ties the code to exactly that GPU, and "f" to its family
    is_ptx: bool = False

    @property
    def name(self) -> str:
        """The target as nvcc spells it, such as `sm_90a`."""
        return f"sm_{self.capability[0]}{self.capability[1]}{self.suffix}"

    @property
    def first_toolkit(self) -> Pair | None:
        """The oldest CUDA toolkit that can compile for this target, or None if it is not in our table."""
        first = _FIRST_TOOLKIT.get(10 * self.capability[0] + self.capability[1])
        return max(first, _FIRST_WITH_SUFFIX[self.suffix]) if first else None

    def runs_on(self, gpu: Pair) -> bool:
        """Return whether code for this target runs on a GPU of this compute capability."""
        if self.suffix == "a":
            return gpu == self.capability
        return gpu >= self.capability and (gpu[0] == self.capability[0] or (self.is_ptx and not self.suffix))


def read_targets(text: str | None) -> list[Target]:
    """Return the targets in a list of architectures, in either of its two spellings.

    >>> [(target.name, target.is_ptx) for target in read_targets("sm_80 compute_90")]
    [('sm_80', False), ('sm_90', True)]
    >>> [(target.name, target.is_ptx) for target in read_targets("8.0;9.0a+PTX")]
    [('sm_80', False), ('sm_90a', True)]
    """
    targets = []
    for match in re.finditer(_TARGET, text or ""):
        is_ptx = match["kind"] == "compute" or bool(match["ptx"])
        targets.append(Target((int(match["major"]), int(match["minor"])), match["suffix"], is_ptx))
    return targets


def dotted(pair: Pair) -> str:
    """Return a version or a compute capability as text, such as `12.8`."""
    return f"{pair[0]}.{pair[1]}"
