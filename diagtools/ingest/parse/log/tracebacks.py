"""Find the errors in a log: Python exceptions, with or without their traceback, native aborts and serious warnings.

>>> def show(*texts):
...     for error in find_errors(Lines([Line("log", number, text) for number, text in enumerate(texts, 1)])):
...         print(error.kind, error.type, repr(error.text), [frame.function for frame in error.frames])
>>> show(
...     "Traceback (most recent call last):",
...     '  File "/venv/site-packages/vllm/v1/engine/core.py", line 20, in step',
...     "    self.load()",
...     "torch.OutOfMemoryError: CUDA out of memory.",
... )
exception OutOfMemoryError 'CUDA out of memory.' ['step']
>>> show("Check failed: (rows <= 8) is false")
native None 'Check failed: (rows <= 8) is false' []
>>> show("vllm serve: error: unrecognized arguments: --tp_size 2")
last words None 'vllm serve: error: unrecognized arguments: --tp_size 2' []
>>> show("/venv/torch/cuda/__init__.py:182: UserWarning: CUDA initialization: CUDA unknown error")
warning UserWarning 'CUDA initialization: CUDA unknown error' []
>>> show("vllm-1 exited with code 137")
death None 'vllm-1 exited with code 137' []
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

from diagtools.facts.logged_error import TELLING, Frame
from diagtools.ingest.parse.lines.report_lines import TIME, Line, Lines
from diagtools.ingest.parse.log import frames, stacks
from diagtools.util.lazy_pattern import lazy_pattern

MAX_MESSAGE_LINES = 200
_MAX_BUILD_LINES = 3000  # how far a compiler's output is followed; past the message's limit only its verdicts are kept

# One of these is in every line that is an error, or announces one.
WORDS = (
    *("Error", "Exception", "Traceback (most", "Interrupt", "SystemExit", "error: ", "terminate called", "what():"),
    *("terminated with exception", "Failed: ", ".cu:", ".cuh:", "CUDA initialization: ", "NCCL WARN"),
    *(
        "died unexpectedly",
        "Received sigquit",
        "Segmentation fault",
        "Segfault",
        "Killed",
        "Aborted (core",
        "Aborted  ",
        "Bus error",
    ),
    *("Illegal instruction", "exited with code", "exit code", "exitcode"),
    *("Check failed: ", "' failed.", "error while ", "' panicked at", "with error : HSA"),
    *("No matching distribution", "No solution found", "cannot find -l"),
    " signal SIG",
    *stacks.WORDS,
)
# In a short report these are worth a look too.
_LESSER_WORDS = (*frames.WORDS, "bove exception", "CUDA_ERROR_", "Aborted", ".cpp:", ".cc:", ".h:")

_EXCEPTION = lazy_pattern(
    r"""(?: E[ ]{3,9} )?            # pytest
        (?: [A-Za-z_]\w*\. )*       # its module
        (?P<type> [A-Z_]\w* | [a-z]*error | [a-z]\w*Error )
        (?: \(\w+\) )?              # RayTaskError(KeyError)
        (?: (?P<colon>:)
            (?: [ ](?P<message>.*) | (?!:)(?P<unspaced_message>\D.*) )?
        )?""",
    re.VERBOSE,
)
_ERROR_CLASS = lazy_pattern(r"\w(?:Error|Exception|Exit|Interrupt)$|^Exception$|^ExceptionGroup$")
# An exception in the middle of a line: `Request failed with torch.OutOfMemoryError: no room`.
_EMBEDDED = lazy_pattern(r"(?<![\w.])(?:[a-z_]\w{0,40}\.){0,6}(?P<type>[A-Z]\w{1,60}Error): (?P<message>.+)")
# As repr() prints it, in a log line or in the message of the error that wraps it: IndexError('no row')
REPR = lazy_pattern(r"""(?<!\w)(?P<type>[A-Z]\w{1,60}Error)\((?P<quote>["'])(?P<message>.{1,4000})(?P=quote)\)""")
# The reporter's words before an exception: `The error is: KeyError: 'k'`.
_LEAD_IN = lazy_pattern(
    r"(?:the |full )?error(?: message)?(?: is)?: +(?=[\w.]{2,80}(?:Error|Exception): )", re.IGNORECASE
)
_LINKS = {"The above exception was the direct cause": "cause", "During handling of the above exception": "context"}
_LINK_WORDS = tuple(_LINKS)
# The start of a line that is not part of the message above it.
_ENDS_MESSAGE = lazy_pattern(
    r"```|~~~|#+ "  # Markdown's fences and headings
    r"|[\^~]{4,}$"  # the carets under a line of source
    r"|Before submitting"  # the issue template
    r"|File \""  # a Python frame
    r"|Exception raised from|frame #\d"  # torch's C++ stack
    r"|Process \S+:$"  # Process EngineCore_DP0:
    r"|Exception (?:ignored|in )|terminate called"  # another error
    r"|-{20,}$"  # a dividing line
    r"|\[[WE]\d{3,4} "  # [W611 01:51:09 ...
    r"|\S+\.py:\d+: \w+Warning"  # a.py:1: FutureWarning
    r"|.{0,200}\d%\|"  # a progress bar
)
_BUILD = lazy_pattern(r"Ninja build failed|ninja exited with|Error building extension")
_ENDS_BUILD = lazy_pattern(r"```|##+ |Before submitting|Process \S+:$")
_NATIVE = lazy_pattern(
    r"Failed: (?:Cuda error )?\S+:\d+ '.+'"  # Failed: Cuda error a.cuh:455 'invalid argument'
    r"|\S+\.(?:cu|cuh|cpp|cc|h):\d+: (?!warning|note).+"  # a.cu:12: no kernel for this shape
    r"|(?:CUDA|HIP) error: .+"
    r"|Check failed: .+"
    r"|Error in function '\w{1,200}' at \S{1,400}:\d+: .+"  # FlashInfer
    r"|\S{1,100}: \S{1,400}:\d+: .{1,2000}: Assertion `.+' failed\."  # python: a.cc:12: f(): Assertion `n' failed.
    r"|\S*rocdevice\.cpp .{1,200} aborting with error : HSA.+"  # ROCm's runtime
)
# What a program that has no traceback says as it gives up.
_LAST_WORDS = lazy_pattern(
    r"\S{1,400}: (?:error while loading shared libraries|symbol lookup error):.+"  # the loader
    r"|[\w.-]{1,80}(?: [\w.-]{1,80}){0,3}: error: "  # argparse
    r"(?:argument \S+:|unrecognized arguments:|ambiguous option:|the following arguments).+"
    r"|thread '[^']{1,200}' (?:\(\d+\) )?panicked at .+"  # Rust
    r"|No matching distribution found for .+"  # pip
    r"|\u00d7 No solution found .+"  # uv
    r"|\S+(?:\(\d+\)|:\d+:\d+): (?:fatal |catastrophic )?error: .+|\S*ld: cannot find -l.+"  # a compiler, the linker
    r"|error: command '[^']{1,400}' failed.+"  # setuptools
    r"|\[Errno \d+\] error while attempting to bind .+"  # uvicorn
)
_PYTHON_WARNING = lazy_pattern(r"(?:\S+\.py|<[\w .]+>):\d+: \w+Warning")
_WATCHDOG = lazy_pattern(r"watchdog thread terminated with exception: (.+)")
_TERMINATE = lazy_pattern(r"terminate called after throwing an instance of '(?:\w+::)*(\w+)'")
# Only these warnings count, since healthy logs start with others too.
_SERIOUS_WARNING = lazy_pattern(
    r"(?:\S+:\d+: (?P<type>UserWarning)|(?:\[W \S+\] )?Warning): "  # from Python or from C++
    r"(?P<cuda>CUDA initialization: .+)"
    r"|(?:\S+ ){0,5}"  # box:12:34 [0] init.cc:9 NCCL WARN Cuda failure 'out of memory'
    r"(?P<nccl>NCCL WARN (?:Cuda failure|Duplicate GPU|Error while creating).+)"
)
_DEATH = lazy_pattern(r"died unexpectedly|Received sigquit from a child|Segmentation fault|Segfault encountered")
# What a shell, Docker, Kubernetes or torchrun says of a process that a signal ended.
_ENDED_BY_SIGNAL = lazy_pattern(
    r"(?:\S+: line \d+: +\d+ |\[\d+\]\+? +(?:\d+ )?|!+ )?"  # `start.sh: line 4: 28`, `[1]+` or `!!!`, and then:
    r"(?:Killed(?:$|  | python| vllm)"
    r"|(?:Aborted|Bus error|Illegal instruction)(?:$| +\(core)"
    r"|Segfault encountered)"
    r"|.{1,400}?: line \d+: +\d+ (?:Killed|Aborted|Bus error|Illegal instr|Segmentation)"  # also after an open line
    r"|Reason: +OOMKilled"  # Kubernetes
    r"|[\w.-]+ exited with code 13[2-9]"  # docker compose
    r"|exitcode +: -\d"  # torchrun
    r"|(?:Program|Thread .{1,80}) (?:received|terminated with) signal SIG(?:SEGV|ABRT|BUS|ILL|FPE)"  # gdb
)
# A sentence may give only the name of CUDA's error: "warm-up ends with `cudaErrorIllegalAddress`".
_NAMED_IN_PROSE = lazy_pattern(
    r"(?i:\b(?:end|fail|crash|die|abort|hit|get|got|raise|throw|see|report)\w*)\W(?:[\w `'-]{0,40}\W)?"
    r"(?P<name>cudaError[A-Z]\w+|CUDA_ERROR_[A-Z_]+)(?![\w)]*;)"
)
_TRITON_QUOTES = lazy_pattern(r"at \d+:\d+:$")  # the kernel's source follows, blank lines included
_FATAL = lazy_pattern(r"(?<![`\"'])Fatal Python error: .+")
_BUILD_OUTPUT = lazy_pattern(r"FAILED: |ninja: |\[\d+/\d+\] |std(?:out|err):")
_RANK = lazy_pattern(r"(?: [A-Z_]+\d+)+")

# An echo is an exception as a watchdog or a logger repeats it, with no traceback.
Kind = Literal["exception", "native", "echo", "last words", "warning", "death", "prose"]


@dataclass(eq=False)
class Raised:
    """One copy of an error, as one process printed it."""

    line: Line
    type: str | None
    message: list[str]
    kind: Kind = "exception"
    frames: list[Frame] = field(default_factory=list)
    inner: Raised | None = None
    link: str | None = None  # how `inner` led to this one: "cause" or "context"
    ignored: bool = False  # raised in a destructor or at exit
    quotes_next: bool = False  # its message is another process's traceback
    raising_line: str | None = None  # see `Error`
    rank: str | None = None  # where only the traceback's first line names it

    @property
    def text(self) -> str:
        """The whole message."""
        return "\n".join(self.message).strip()

    @property
    def first_line(self) -> str:
        """The first line of the message that is not blank."""
        return next((line.strip() for line in self.message if line.strip()), "")

    @property
    def process(self) -> str | None:
        """The name of the process or rank that printed the error, without its pid."""
        return self.line.process.partition(" pid=")[0] if self.line.process else self.rank


def find_errors(lines: Lines) -> list[Raised]:
    """Return every copy of every error in the lines, in order.

    Processes interleave their output, so the lines of each are read separately.
    """
    found: list[Raised] = []
    streams: dict[str, _Stream] = {}
    notable, source = set(lines.index.holding((*WORDS, *_LESSER_WORDS))), None
    for position, line in enumerate(lines.all):
        if line.after_gap or line.source != source:
            streams, source = {}, line.source
        stream = streams.get(line.sender)
        if position in notable:
            stream = stream or streams.setdefault(line.sender, _Stream(found))
            stream.read(line)
        elif stream and stream.is_in_an_error:
            stream.read_plain(line)
    return found


def _announces_a_traceback(error: Raised) -> bool:
    """A later line that ends in a colon is more often another writer's, or the reporter's."""
    said = [line for line in error.text.splitlines() if not _PYTHON_WARNING.match(line)]
    return error.text.endswith("following error:") or (len(said) == 1 and said[0].endswith(":"))


class _Stream:
    def __init__(self, found: list[Raised]) -> None:
        self._found = found
        self._frames: list[Frame] = []
        self._since_frame = 0
        self._frameless_code: str | None = None  # the last line of source, if Ray dropped its `File` line
        self._has_listing = False
        self._above_frames: Raised | None = None  # an error that stands right above frames with no heading
        self._open: Raised | None = None  # the error whose message may go on
        self._build_lines_left = 0
        self._last: Raised | None = None
        self._link: str | None = None
        self._ignored = False
        self._abort_type: str | None = None
        self._rank: str | None = None
        self._signal: Raised | None = None  # the last death, whose stack may follow
        self._stack: Raised | None = None  # the one whose stack is being read

    @property
    def is_in_an_error(self) -> bool:
        return bool(self._open or self._stack or (self._frames and self._since_frame < 8))

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if self._in_stack(line, text):
            return
        if "Traceback (most recent call last)" in text:
            if self._open and _announces_a_traceback(self._open):
                self._open.quotes_next = True
            self._open, self._frames, self._above_frames = None, [], None
            if line.record:
                self._rank = line.record.strip() if _RANK.fullmatch(line.record) else None
        elif text.startswith(_LINK_WORDS):
            self._open = None
            self._link = next(kind for words, kind in _LINKS.items() if text.startswith(words))
        elif self._in_build_output(line, text):
            pass
        elif framed := frames.read_frame(text):
            frame, self._has_listing = framed
            if self._open and self._open.kind == "exception" and not (self._open.frames or self._frames):
                # People quote the error first. The frames are its own, unless another error ends them.
                self._above_frames, self._open.frames = self._open, self._frames
            self._open, self._since_frame, self._frameless_code = None, 0, None
            self._frames.append(frame)
        elif not (
            self._in_listing(text)
            or self._exception(line, text)
            or self._continues(line, text)
            or self._native(line, text)
        ):
            self._other(line, text)

    def read_plain(self, line: Line) -> None:
        """A line with none of the words, which can only go on with what came before."""
        text = line.text.strip()
        if self._in_stack(line, text):
            return
        if self._open:
            if not self._in_build_output(line, text):
                self._continues(line, text)
        elif not (self._in_listing(text) or (self._since_frame and self._exception(line, text))):
            self._other(line, text)

    def _in_stack(self, line: Line, text: str) -> bool:
        """A stack that no exception comes with belongs to the signal before it, if the log shows one."""
        starts_gdb_stack = text.startswith("#0  ") and stacks.gdb_frame(text)
        if starts_gdb_stack or (self._signal and stacks.CRASHING_THREAD.fullmatch(text)):
            if self._signal is None and any(error.kind == "death" and error.frames for error in self._found[-1:]):
                return False  # another thread's
            self._stack = self._signal or Raised(line, None, ["A backtrace from gdb"], "death")
            if self._signal is None:
                self._found.append(self._stack)
            self._open = self._signal = None
            if not starts_gdb_stack:
                return True
        frame = (stacks.python_frame(text) or stacks.gdb_frame(text)) if self._stack else None
        if self._stack is None or frame is None or len(self._stack.frames) == MAX_MESSAGE_LINES:
            self._stack = None
            return False
        self._stack.frames.insert(0, frame)
        return True

    def _in_listing(self, text: str) -> bool:
        listed = frames.LISTING.match(text) if self._has_listing and self._frames else None
        if listed and listed["arrow"]:
            last = self._frames[-1]
            self._frames[-1] = Frame(
                last.file, int(listed["number"]), last.function, (listed["code"] or "").strip(" │┃")
            )
            self._since_frame = 1
        return bool(listed)

    def _exception(self, line: Line, text: str) -> bool:
        if lead_in := _LEAD_IN.match(text):
            text = text[lead_in.end() :]
        match = _EXCEPTION.fullmatch(text)
        if match is None:
            return False
        name = match["type"]
        message = match["message"] or match["unspaced_message"] or ""
        after_frames = bool(self._frames) and self._since_frame < 8
        if _ERROR_CLASS.search(name):
            if not (after_frames or message or line.from_logger or (match["colon"] and name != "Exception")):
                return False
        elif not (after_frames and self._since_frame and ("." in text.partition(":")[0] or name == "StopIteration")):
            return False
        if self._open and not self._frames and self._open.text.endswith(":") and self._same_record(line):
            # "backend='inductor' raised:" and the like go on with the error that they wrap.
            return False
        error = Raised(line, name, [message], rank=self._rank)
        if after_frames:
            error.frames, error.raising_line = self._frames, self._frameless_code
            if self._above_frames and self._above_frames.frames is self._frames:
                self._above_frames.frames = []
        self._add(error)
        if not match["colon"]:  # with no colon there is no message
            self._open = None
        return True

    def _add(self, error: Raised) -> None:
        if self._link and self._last:
            error.inner, error.link, error.ignored = self._last, self._link, self._last.ignored
        error.ignored = error.ignored or self._ignored
        self._found.append(error)
        self._open = self._last = error
        self._build_lines_left = _MAX_BUILD_LINES if _BUILD.search(error.message[0]) else 0
        self._frames, self._link, self._ignored = [], None, False

    def _same_record(self, line: Line) -> bool:
        assert self._open
        return line.record is None or (line.record == self._open.line.record and line.record != TIME)

    def _in_build_output(self, line: Line, text: str) -> bool:
        """A compiler's output has blank lines and carets, and its verdict may come after pages of warnings."""
        error = self._open
        if error is None or not self._build_lines_left:
            return False
        starts = len(error.message) > 1 or not text or error.message[0].endswith(":") or "ninja" in error.message[0]
        if not (starts and self._same_record(line)) or line.post != error.line.post or _ENDS_BUILD.match(text):
            self._build_lines_left = 0
            return False
        if not any(error.message[1:]) and not error.message[0].endswith(":") and not line.prefix and not text:
            error.message.append("")
            return True
        if (
            error.message[1:]
            and not any(error.message[1:])
            and not error.message[0].endswith(":")
            and not line.prefix
            and not _BUILD_OUTPUT.match(text)
        ):
            self._open, self._build_lines_left = None, 0  # the message was all there is, and prose follows
            return False
        room = MAX_MESSAGE_LINES - len(error.message)
        if room > MAX_MESSAGE_LINES // 4 or (room > 0 and TELLING.search(text[:600])):
            error.message.append(line.text)
        self._build_lines_left = 0 if text.startswith("ninja: build stopped") else self._build_lines_left - 1
        return True

    def _continues(self, line: Line, text: str) -> bool:
        error = self._open
        if error is None:
            return False
        # Under a logger's prefix a blank line is part of the message; in a bare paste, prose follows it.
        is_empty = not any(error.message)
        is_in_a_kernel = _TRITON_QUOTES.match(error.first_line) and not any(t.strip() == "^" for t in error.message)
        goes_on = (
            self._same_record(line)
            and (bool(line.prefix) == bool(error.line.prefix) or is_empty)
            and line.post == error.line.post
            and (bool(text or line.record or line.process or is_in_a_kernel) or is_empty)
            and not (_ENDS_MESSAGE.match(text) or _FATAL.search(text))
            and not _ENDED_BY_SIGNAL.match(text)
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
            self._add(Raised(line, None, [watchdog[1]], "echo"))
        elif fatal := _FATAL.search(text):  # it may follow pytest's dots, or any line that was left open
            self._found.append(Raised(line, None, [fatal[0]], "death"))
        elif _NATIVE.fullmatch(text):
            self._found.append(Raised(line, None, [text], "native"))
        elif _LAST_WORDS.fullmatch(text):
            self._found.append(Raised(line, None, [text], "last words"))
            self._open = self._found[-1] if text.endswith(":") else None
        elif warning := _SERIOUS_WARNING.fullmatch(text):
            self._found.append(Raised(line, warning["type"], [warning["cuda"] or warning["nccl"]], "warning"))
        elif _ENDED_BY_SIGNAL.match(text) or ((death := _DEATH.search(text)) and (line.prefix or death.start() == 0)):
            self._found.append(Raised(line, None, [text], "death"))
        else:
            return False
        if self._found and self._found[-1].line is line and self._found[-1].kind == "death":
            self._signal = self._found[-1]
        return True

    def _other(self, line: Line, text: str) -> None:
        if text.startswith("Exception ignored"):
            self._ignored = True
        elif self._frames and self._since_frame < 8:
            if text and self._since_frame == 0 and self._frames[-1].code is None:
                last = self._frames[-1]
                self._frames[-1] = Frame(last.file, last.line, last.function, text)
            elif line.is_merged and line.text.startswith("  ") and text.strip("^~ "):
                # Ray merges lines that differ only in words with digits, as many `File` lines do. Which of the
                # lines of source under the one that it kept belongs to that frame is then unknown.
                last = self._frames[-1]
                self._frames[-1] = Frame(last.file, last.line, last.function)
                self._frameless_code = text
            # Lines of another logger call are interleaved, not a sign that the traceback has ended.
            if text.strip("^~ ") and (line.level in (None, "ERROR") or self._frames[-1].code is text):
                self._since_frame += 1
        elif "Error: " in text and (embedded := _EMBEDDED.search(text)):
            if line.level in ("ERROR", "CRITICAL"):
                self._found.append(Raised(line, embedded["type"], [embedded["message"]]))
            elif not (line.from_logger or line.prefix.startswith("[20")):
                self._found.append(Raised(line, embedded["type"], [embedded["message"].partition("`")[0]], "prose"))
        elif line.level in ("ERROR", "CRITICAL") and (printed := REPR.fullmatch(text)):
            self._found.append(Raised(line, printed["type"], printed["message"].split("\\n"), "echo"))
        elif not line.prefix and (named := _NAMED_IN_PROSE.search(text[:1000])):
            self._found.append(Raised(line, None, [named["name"]], "prose"))
