"""Which NVIDIA driver goes with which CUDA, from NVIDIA's compatibility guide and toolkit release notes."""

from __future__ import annotations

import re
from typing import NamedTuple


class Cuda(NamedTuple):
    """A CUDA version, such as 12.8."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


# Machine code from any toolkit of a major version runs on this branch.
_OLDEST_BRANCH = {11: 450, 12: 525, 13: 580}
# The branch that came with each toolkit: the oldest that can compile its PTX.
_OWN_BRANCH = {
    (11, 0): 450,
    (11, 1): 455,
    (11, 2): 460,
    (11, 3): 465,
    (11, 4): 470,
    (11, 5): 495,
    (11, 6): 510,
    (11, 7): 515,
    (11, 8): 520,
    (12, 0): 525,
    (12, 1): 530,
    (12, 2): 535,
    (12, 3): 545,
    (12, 4): 550,
    (12, 5): 555,
    (12, 6): 560,
    (12, 8): 570,
    (12, 9): 575,
    (13, 0): 580,
    (13, 1): 590,
    (13, 2): 595,
    (13, 3): 610,
}
# The older branches that a toolkit's compatibility package works with, from NVIDIA_REQUIRE_CUDA in its images.
_COMPATIBLE_BRANCHES = {(13, 0): (535, 550, 565, 570, 575), (13, 2): (535, 570, 580, 590)}


def cuda_of(printed: str | None) -> Cuda | None:
    """Return the CUDA version in text such as `12.8` or `12.8.93`."""
    found = re.match(r"(\d{1,2})\.(\d{1,2})(?!\d)", printed or "")
    return Cuda(int(found[1]), int(found[2])) if found else None


def branch_of(driver: str | None) -> int | None:
    """Return a driver version's branch: 570 for `570.86.15`."""
    found = re.match(r"(\d{3})(?:\.|$)", driver or "")
    return int(found[1]) if found else None


def oldest_driver(cuda_major: int) -> int | None:
    """Return the oldest driver branch that runs machine code from this major version of CUDA."""
    return _OLDEST_BRANCH.get(cuda_major)


def driver_for_ptx(toolkit: Cuda) -> int | None:
    """Return the oldest driver branch that can compile this toolkit's PTX."""
    return _OWN_BRANCH.get(toolkit)


def cuda_of_driver(driver: str | None) -> Cuda | None:
    """Return the newest toolkit whose PTX a driver compiles. It is unknown for a branch outside the table."""
    branch = branch_of(driver)
    if branch is None or is_past_the_table(driver):
        return None
    return max((Cuda(*toolkit) for toolkit, own in _OWN_BRANCH.items() if own <= branch), default=None)


def is_past_the_table(driver: str | None) -> bool:
    """Say whether a driver is newer than all in the table. It then takes every listed toolkit, and more."""
    return (branch_of(driver) or 0) > max(_OWN_BRANCH.values())


def compatibility_admits(toolkit: Cuda | None, driver: str | None) -> bool | None:
    """Say whether a toolkit's `cuda-compat` package works with a driver. None is unknown."""
    branches = _COMPATIBLE_BRANCHES.get(toolkit) if toolkit else None
    branch = branch_of(driver)
    return branch in branches if branches and branch else None
