"""Find the errors in a log: Python exceptions, with or without their traceback, and native aborts."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from diagtools.facts.error import ENGINE_PACKAGES, Frame
from diagtools.parse.lines import Line

MAX_MESSAGE_LINES = 200

_FRAME = re.compile(r'File "([^"]+)", line (\d{1,9})(?:, in (\S+))?$')
_EXCEPTION = re.compile(r"(?:[A-Za-z_]\w*\.)*([A-Z_]\w*|[a-z]*error)(?:(:)(?: (.*)|(?!:)(\D.*))?)?")
_ERROR_CLASS = re.compile(r"\w(?:Error|Exception|Exit|Interrupt)$|^Exception$|^ExceptionGroup$")
_EMBEDDED = re.compile(r"(?<![\w.])(?:[a-z_]\w{0,40}\.){0,6}([A-Z]\w{1,60}Error): (.+)")
_LEAD_IN = re.compile(
    r"(?:the |full )?error(?: message)?(?: is)?: +(?=[\w.]{2,80}(?:Error|Exception): )", re.IGNORECASE
)
_LINKS = {"The above exception was the direct cause": "cause", "During handling of the above exception": "context"}
_ENDS_MESSAGE = re.compile(
    r"```|~~~|#+ |[\^~]{4,}$|Before submitting|File \"|Exception raised from|frame #\d|Process \S+:$"
    r"|Exception ignored|terminate called|Fatal Python error|-{20,}$|\[[WE]\d{3,4} |\S+\.py:\d+: \w+Warning|.*\d+%\|"
)
_NATIVE = re.compile(
    r"Failed: (?:Cuda error )?\S+:\d+ '.+'|\S+\.(?:cu|cuh|cpp|cc|h):\d+: (?!warning|note).+|Fatal Python error: .+"
    r"|CUDA error: .+"
)
_WATCHDOG = re.compile(r"watchdog thread terminated with exception: (.+)")
_TERMINATE = re.compile(r"terminate called after throwing an instance of '(?:\w+::)*(\w+)'")
_DEATH = re.compile(r"died unexpectedly|Received sigquit from a child|Segmentation fault|^Killed$|^Aborted \(core")
_STDLIB = re.compile(r"/python\d\.\d+/")


@dataclass(eq=False)
class Raised:
    """One copy of an error, as one process printed it."""

    line: Line
    type: str | None
    message: list[str]
    kind: Literal["exception", "native", "watchdog", "death", "prose"] = "exception"
    frames: list[Frame] = field(default_factory=list)
    inner: Raised | None = None
    link: str | None = None  # how `inner` led to this one: "cause" or "context"
    ignored: bool = False  # raised in a destructor or at exit

    @property
    def text(self) -> str:
        return "\n".join(self.message).strip()

    @property
    def first_line(self) -> str:
        return self.text.partition("\n")[0]


def find_errors(lines: Iterable[Line]) -> list[Raised]:
    """Processes interleave their output, so each is read on its own."""
    found: list[Raised] = []
    streams: dict[tuple[str, str | None], _Stream] = {}
    for line in lines:
        key = (line.source, line.process)
        if key not in streams:
            streams[key] = _Stream(found)
        streams[key].read(line)
    return found


def package_path(path: str) -> str:
    """A frame's file from its package down, or its bare name where no package shows."""
    path = path.replace("\\", "/")
    if "-packages/" in path:
        return path.rpartition("-packages/")[2]
    parts = path.split("/")
    starts = [position for position, part in enumerate(parts[:-1]) if part in ENGINE_PACKAGES]
    if starts and not _STDLIB.search(path):
        return "/".join(parts[starts[-1] :])  # the last, since a checkout repeats the name
    return path if path.startswith(("torch/", "<")) else parts[-1]


class _Stream:
    def __init__(self, found: list[Raised]) -> None:
        self._found = found
        self._frames: list[Frame] = []
        self._since_frame = 0
        self._open: Raised | None = None  # the error whose message may go on
        self._last: Raised | None = None
        self._link: str | None = None
        self._ignored = False
        self._abort_type: str | None = None

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if "Traceback (most recent call last)" in text:
            self._open, self._frames = None, []
        elif link := next((kind for words, kind in _LINKS.items() if text.startswith(words)), None):
            self._open, self._link = None, link
        elif frame := _FRAME.match(text):
            self._open, self._since_frame = None, 0
            self._frames.append(Frame(package_path(frame[1]), int(frame[2]), frame[3] or "<module>"))
        elif not (self._exception(line, text) or self._continues(line, text) or self._native(line, text)):
            self._other(line, text)

    def _exception(self, line: Line, text: str) -> bool:
        if lead_in := _LEAD_IN.match(text):
            text = text[lead_in.end() :]
        match = _EXCEPTION.fullmatch(text)
        if match is None:
            return False
        name, message = match[1], match[3] or match[4] or ""
        after_frames = bool(self._frames) and self._since_frame < 8
        if _ERROR_CLASS.search(name):
            if not (after_frames or message or line.logged or (match[2] and name != "Exception")):
                return False
        elif not (after_frames and self._since_frame and ("." in text.partition(":")[0] or name == "StopIteration")):
            return False
        if self._open and not self._frames and self._open.text.endswith(":") and self._same_record(line):
            # "backend='inductor' raised:" and the like go on with the error that they wrap.
            return False
        self._add(Raised(line, name, [message], frames=self._frames if after_frames else []))
        return True

    def _add(self, error: Raised) -> None:
        if self._link and self._last:
            error.inner, error.link, error.ignored = self._last, self._link, self._last.ignored
        error.ignored = error.ignored or self._ignored
        self._found.append(error)
        self._open = self._last = error
        self._frames, self._link, self._ignored = [], None, False

    def _same_record(self, line: Line) -> bool:
        assert self._open
        return line.record is None or (line.record == self._open.line.record and line.record != "time")

    def _continues(self, line: Line, text: str) -> bool:
        error = self._open
        if error is None:
            return False
        # Under a logger's prefix a blank line is part of the message; in a bare paste, prose follows it.
        prefixed = bool(line.record or line.process)
        goes_on = (
            self._same_record(line)
            and (line.logged == error.line.logged or not error.text)
            and line.post == error.line.post
            and (bool(text) or prefixed or not error.text)
            and not _ENDS_MESSAGE.match(text)
            and (error.kind == "exception" or not _NATIVE.fullmatch(text))
            and len(error.message) < MAX_MESSAGE_LINES
        )
        if goes_on:
            error.message.append(line.text)
        else:
            self._open = None
        return goes_on

    def _native(self, line: Line, text: str) -> bool:
        if abort := _TERMINATE.search(text):
            self._abort_type = abort[1]
        elif text.startswith("what():"):
            self._add(Raised(line, self._abort_type, [text.removeprefix("what():").strip()], "native"))
        elif watchdog := _WATCHDOG.search(text):
            self._add(Raised(line, None, [watchdog[1]], "watchdog"))
        elif _NATIVE.fullmatch(text):
            self._found.append(Raised(line, None, [text], "death" if text.startswith("Fatal") else "native"))
        elif (death := _DEATH.search(text)) and (line.logged or death.start() == 0):
            self._found.append(Raised(line, None, [text], "death"))
        else:
            return False
        return True

    def _other(self, line: Line, text: str) -> None:
        if text.startswith("Exception ignored"):
            self._ignored = True
        elif self._frames and text:
            if self._since_frame == 0 and self._frames[-1].code is None:
                last = self._frames[-1]
                self._frames[-1] = Frame(last.file, last.line, last.function, text)
            # Lines of another logger call are interleaved, not a sign that the traceback has ended.
            self._since_frame += line.level in (None, "ERROR")
        elif "Error: " in text and (embedded := _EMBEDDED.search(text)):
            if line.level in ("ERROR", "CRITICAL"):
                self._found.append(Raised(line, embedded[1], [embedded[2]]))
            elif not line.logged:
                self._found.append(Raised(line, embedded[1], [embedded[2].partition("`")[0]], "prose"))
