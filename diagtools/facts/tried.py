"""What the reporter says they have tried already."""

from __future__ import annotations

from dataclasses import dataclass

# Things to try that are no setting.
NEW_ENVIRONMENT, NEWEST_RELEASE, KERNEL_LOG = "a new environment", "the newest release", "the kernel log"


@dataclass(frozen=True)
class Tried:
    """One run that the reporter tells of, by the setting that it changed."""

    name: str  # an option or a variable, or one of the names above
    value: str | None = None  # kept only if it is a number or a backend's name
    is_removed: bool = False  # the run was without it
    in_vain: bool = False  # they say that it changed nothing
