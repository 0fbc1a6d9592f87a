"""Where a stand-in gave an answer that the real thing might not give."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.observers.frame_facts import is_ours

# The engines' functions that make a choice. A guess below one of them may have decided it.
_CHOOSERS = {
    "attention": re.compile(r"get_attn_backend|default_attn_backend|_attention_backend_compat|get_flash_attn_version"),
    "moe": re.compile(r"(?:select|get)_\w*(?:moe|mxfp4)\w*_backend|detect_nvfp4_moe"),
    "linear": re.compile(r"(?:choose|init|select)_\w*linear_(?:kernel|backend)|dispatch_w8a8"),
}


@dataclass(frozen=True)
class Guess:
    """One made-up answer."""

    what: str
    is_a_lack: bool  # we said that something is not there, and the reporter may have it


BY_LINE: dict[tuple[str, int], Guess] = {}  # each line that was running when we guessed
ASKED_ON_LINE: dict[tuple[str, int], Guess] = {}  # the innermost of those, which got the answer itself
BY_FUNCTION: dict[str, Guess] = {}  # and each function's name, since its result may be cached and used again
FAILED_IMPORTS: dict[str, BaseException] = {}  # by file; the engines pass over these
BEHIND_THE_SCHEDULER: set[str] = set()  # the packages whose books lack the steps that were skipped
_NEAREST = 6
_REACH = 9  # an answer is taken to be handed up through so many callers
_PLACES: set[tuple[Any, ...]] = set()
_STEERED: set[tuple[str, str]] = set()
_CACHED_ASKERS: set[Any] = set()


def guess(what: str, *, is_a_lack: bool = False) -> None:
    """Record that the running code got a made-up answer about `what`."""
    made = Guess(what, is_a_lack)
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001
    while frame is not None and is_ours(frame):
        frame = frame.f_back
    # Each layer of each pass guesses at the same places, and a whole stack takes long to walk.
    place = (what, ledger.STATE.stage, *_nearest_callers(frame))
    if place in _PLACES:
        return
    _PLACES.add(place)
    if frame is not None:
        ASKED_ON_LINE[frame.f_code.co_filename, frame.f_lineno] = made
    reach = _REACH
    while frame is not None:
        code = frame.f_code
        # What comes out of a module is a tensor, which carries its own mark.
        reach = 0 if code.co_name == "_call_impl" else reach - (not is_ours(frame))
        if reach > 0:
            BY_LINE[code.co_filename, frame.f_lineno] = BY_FUNCTION[code.co_name] = made
        _note_a_choice(frame, what)
        if code.co_name == "<module>":
            break
        frame = frame.f_back


def ask_again() -> None:
    """The engines cache what they learn of a library. Asked again, it shows in the next choices too."""
    for function in _CACHED_ASKERS:
        function.cache_clear()


def _nearest_callers(frame: FrameType | None) -> list[int]:
    found: list[int] = []
    while frame is not None and len(found) < _NEAREST:
        found.append(id(frame.f_code) + frame.f_lasti)
        frame = frame.f_back
    return found


def _note_a_choice(frame: FrameType, what: str) -> None:
    name = frame.f_code.co_name
    asker = frame.f_globals.get(name)
    if name.startswith(("has_", "is_", "_has_")) and hasattr(type(asker), "cache_clear"):
        _CACHED_ASKERS.add(asker)
    for choice, chooser in _CHOOSERS.items():
        if chooser.search(name) and (choice, what) not in _STEERED:
            _STEERED.add((choice, what))
            ledger.tell(steered={choice: what})
