"""An error in a log."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from diagtools.facts.fact import Place

# In a long message, the line that says what went wrong.
TELLING = re.compile(
    r"(?i:\berror)[:\]] |\bfatal\b"  # a.cu:9:1: fatal error: x.h: No such file
    r"|: not found"  # /bin/sh: 1: nvcc: not found
    r"|cannot find -l|undefined reference"  # ld: cannot find -lcuda
    r"|code=137|^Killed"  # FAILED: [code=137] a.cuda.o
)
_LEFT_OPEN = re.compile(r"[,:;=(\[{]$|\b(?:the|a|an|of|to|is|are|not|but|and|or|got|with|for|in|because)$")
_GOES_ON = re.compile(
    r"[a-z][\w.]*[ =(]|(?:Reasons?|Cause|Caused by|Details?|Error|Original error|Expected|Got|Mismatched)\b"
)
_MOST_CONTINUED = 3

# root: it caused the crash. follow-on: it only says that something else failed.
# handled: the program went on. other: a further error of its own.
Role = Literal["root", "follow-on", "handled", "other"]


@dataclass(frozen=True)
class Frame:
    """One frame of a traceback or a stack.

    `file` starts at its package (`vllm/v1/engine/core.py`), so it names none of the reporter's folders.
    """

    file: str
    line: int
    function: str
    code: str | None = None

    @property
    def package(self) -> str | None:
        """The top-level package of the frame's file, or None if the file has a bare name."""
        return self.file.partition("/")[0] if "/" in self.file else None


@dataclass(frozen=True)
class Error:
    """One distinct error in a log, with its frames and the processes that printed it."""

    type: str | None  # None for an abort in native code that names no class
    message: str
    place: Place
    role: Role = "other"
    frames: tuple[Frame, ...] = ()
    processes: tuple[str, ...] = ()
    in_prose: bool = False  # quoted in a sentence, not seen in a log
    raising_line: str | None = None  # set if Ray thinned the traceback, so that this line's frame is unknown

    @cached_property
    def text(self) -> str:
        """The error as Python prints it: `Type: message`."""
        return f"{self.type}: {self.message}".rstrip(": ") if self.type else self.message

    @property
    def is_bare_stack(self) -> bool:
        """Whether this is a stack from a signal or a debugger, with no message that says why."""
        return self.type is None and self.role == "follow-on" and bool(self.frames)

    @property
    def headline(self) -> str:
        """The first line of the error's text."""
        return self.text.partition("\n")[0]

    @property
    def gist(self) -> tuple[str, ...]:
        """The headline, and then the telling line if there is one."""
        return tuple(filter(None, (self.headline, self.telling_line)))

    @property
    def telling_line(self) -> str | None:
        """The line that says why, if the first only says that something failed, or goes on in the next."""
        first, *rest = [line.strip() for line in self.text.splitlines() if line.strip()] or [""]
        if "Last error:" in rest[:-1]:
            return rest[rest.index("Last error:") + 1]
        if "inja" in first or "building extension" in first:
            return next((line for line in rest if len(line) < 600 and TELLING.search(line)), None)
        if self.type == "ValidationError" and rest:  # pydantic: the field, if any, and then what is wrong with it
            return " ".join(rest[:3]).partition(" [type=")[0]
        if self.type == "CompilationError":  # Triton quotes the kernel first, up to a caret
            return next((below for line, below in itertools.pairwise(rest) if line == "^"), None)
        more: list[str] = []
        for line in rest[:_MOST_CONTINUED]:
            if not (_LEFT_OPEN.search(more[-1] if more else first) or _GOES_ON.match(line)):
                break
            more.append(line)
        return " ".join(more) or None
