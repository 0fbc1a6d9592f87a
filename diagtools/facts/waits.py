"""What the processes of a stalled engine were seen doing."""

from __future__ import annotations

from dataclasses import dataclass

from diagtools.facts.logged_error import Frame
from diagtools.facts.signature import Signature

# What an engine logs while it waits. vLLM also logs the first during a long compile, so it is no error.
NO_BROADCAST_BLOCK = Signature(
    "no-broadcast-block", ("No available shared memory broadcast",), r"No available shared memory broadcast block found"
)
NO_HEARTBEAT = Signature(
    "no-heartbeat", ("Health check failed",), r"Health check failed\. Server couldn't get a response from detokenizer"
)
# Matches: System error: Timed out waiting for object available to read. ObjectID: 00a1
# Matches: increase RAY_CGRAPH_get_timeout which is currently 300 seconds
CHANNEL_TIMEOUT = Signature(
    "ray-channel-timeout",
    ("RayChannelTimeoutError", "Timed out waiting for object available to read", "RAY_CGRAPH_get_timeout which is"),
    r"(?:RayChannelTimeoutError: .{0,200}?)?RAY_CGRAPH_get_timeout which is currently (?P<seconds>\d{1,9})"
    r"|RayChannelTimeoutError: |Timed out waiting for object available to read",
)
STALL_MESSAGES = (NO_BROADCAST_BLOCK, NO_HEARTBEAT, CHANNEL_TIMEOUT)
REPEATED_WAIT = "repeated-wait"  # the name under which a line is quoted if the log ends by repeating it


@dataclass(frozen=True)
class Stack:
    """The stack of one live process, outermost frame first, from py-spy or faulthandler."""

    frames: tuple[Frame, ...]
    name: str | None = None  # the part of its title or prefix that gives its ranks: `DP1_TP0`, `rank2`


@dataclass(frozen=True)
class Progress:
    """How far one rank came in one process group, from NCCL's watchdog or the flight recorder."""

    rank: int
    number: int | None  # of the collective that it waits in, or else of its last; None for a send or a receive
    is_waiting: bool
    operation: str | None = None
    size: str | None = None  # of the input
    group: str | None = None
    members: tuple[int, ...] = ()  # of the group, if they are known
    rank_in_group: int | None = None  # from the watchdog's line, which also has the global rank
    only_heard_of_it: bool | None = None  # True if it had not timed out when another rank's watchdog signalled
