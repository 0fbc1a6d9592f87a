"""An error in a log."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from diagtools.facts.fact import Place

ENGINE_PACKAGES = ("vllm", "sglang", "flashinfer")

# root: it caused the crash. follow-on: it only says that something else failed.
# handled: the program went on. other: a further error of its own.
Role = Literal["root", "follow-on", "handled", "other"]


@dataclass(frozen=True)
class Frame:
    """`file` starts at its package (`vllm/v1/engine/core.py`), so it names no folder of the reporter's."""

    file: str
    line: int
    function: str
    code: str | None = None

    @property
    def package(self) -> str | None:
        return self.file.partition("/")[0] if "/" in self.file else None


@dataclass(frozen=True)
class Error:
    type: str | None  # None for an abort in native code that names no class
    message: str
    place: Place
    role: Role = "other"
    frames: tuple[Frame, ...] = ()
    processes: tuple[str, ...] = ()
    in_prose: bool = False  # quoted in a sentence, not seen in a log

    @property
    def text(self) -> str:
        return f"{self.type}: {self.message}".rstrip(": ") if self.type else self.message

    @property
    def headline(self) -> str:
        return self.text.partition("\n")[0]
