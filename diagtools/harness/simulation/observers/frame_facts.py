"""Whose code a frame runs, and how its file is named to the user."""

from __future__ import annotations

import functools
import linecache
import os
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import Any

_OURS = str(Path(__file__).resolve().parents[3])


def is_ours(frame: FrameType) -> bool:
    """Say whether the frame is the simulation's."""
    return frame.f_code.co_filename.startswith(_OURS)


def is_a_scripts(frame: FrameType) -> bool:
    """Say whether the frame is of the script or the client that is run."""
    return frame.f_code.co_filename in (f"{os.environ['HOME']}/script.py", f"{os.environ['HOME']}/client.py")


def is_torchs(frame: FrameType) -> bool:
    """Say whether the frame is torch's."""
    return package_of(frame) == "torch"


def package_of(frame: FrameType) -> str:
    """Return the top-level package of the frame's module."""
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def lines_in(error: BaseException) -> list[tuple[FrameType, int]]:
    """Return the frames of an error, each with the line that it was on, outermost first."""
    return [(frame, line or 0) for frame, line in traceback.walk_tb(error.__traceback__)]


def as_data(lines: Iterable[tuple[FrameType, int]]) -> list[list[Any]]:
    """Return the file, line, function and code of each frame that is not ours."""
    codes = [(frame.f_code, line) for frame, line in lines if not is_ours(frame)]
    return [
        [short(code.co_filename), line, code.co_name, linecache.getline(code.co_filename, line).strip()]
        for code, line in codes
    ]


@functools.lru_cache(4096)
def short(text: str) -> str:
    """Name files from their package on, since the folders above are this machine's."""
    folders = [*sys.path, os.path.dirname(_OURS), os.environ["HOME"]]  # noqa: PTH120 (as text)
    for folder in sorted(filter(None, folders), key=len, reverse=True):
        text = text.replace(f"{folder}{os.sep}", "")
    return text
