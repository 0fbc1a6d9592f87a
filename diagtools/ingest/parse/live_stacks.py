"""The stacks of live processes, as py-spy and faulthandler dump them: by thread, innermost frame first."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from diagtools.facts.logged_error import Frame
from diagtools.facts.waits import Stack
from diagtools.ingest.parse.frames import package_path
from diagtools.ingest.parse.report_lines import Line, Lines
from diagtools.ingest.parse.stacks import python_frame

WORDS = ('"MainThread"', "Thread 0x", "thread 0x")  # one of these is in every dump
MOST_PROCESSES = 1024
_MOST_FRAMES = 60
_LABEL_REACH = 4  # a reporter's own "rank 3:" stands at most this many lines above its stack
# Matches: Process 700: VLLM::Worker_TP0_EP0
_PROCESS = re.compile(r"Process \d{1,9}: (?P<title>.*)")
# Matches: Thread 700 (active+gil): "MainThread"
_SPIED_THREAD = re.compile(r'Thread (?:0x)?[0-9A-Fa-f]{1,16} \([a-z+]{1,12}\)(?:: "(?P<name>.{0,200})")?')
# Matches: FileBaton.wait (torch/utils/file_baton.py:50)
_SPIED_FRAME = re.compile(r"(?P<function>[\w.<>]{1,300}) \((?P<path>[^()]{1,1000}\.py|<\w+>):(?P<line>\d{1,9})\)")
# Matches: Thread 0x00007f0000002740 (most recent call first):
_HANDLED_THREAD = re.compile(r"(?:Current t|T)hread 0x[0-9a-f]+ (?:\[[^\]]{1,40}\] )?\(most recent call first\):")
_COORDINATE = re.compile(r"(?<![A-Za-z])(?<!ATTN_)(?<!MOE_)[DPT]P\d{1,4}(?!\d)")
_RANK = re.compile(r"(?<![a-z-])rank[ =_-]?(\d{1,6})(?!\d)", re.IGNORECASE)


@dataclass
class _Process:
    name: str | None
    has_crashed: bool = False
    main: list[Frame] | None = None
    threads: list[list[Frame]] = field(default_factory=list)


def read_stacks(lines: Lines) -> tuple[Stack, ...]:
    """Return one stack for each dumped process. A dump at a fatal signal is a crash, and is left out.

    >>> texts = ['Process 7: sglang::scheduler_TP1', 'Thread 7 (idle): "MainThread"', '  recv (a.py:3)']
    >>> read_stacks(Lines([Line("log", number, text) for number, text in enumerate(texts)]))
    (Stack(frames=(Frame(file='a.py', line=3, function='recv', code=None),), name='TP1'),)
    """
    writers = {(line.source, line.sender) for line in lines.holding(WORDS)}
    if not writers:
        return ()
    processes: list[_Process] = []
    readers = {writer: _DumpReader(processes) for writer in writers}
    for line in lines.all:
        if reader := readers.get((line.source, line.sender)):
            reader.read(line)
    stacks = (Stack(tuple(reversed(_working_thread(one))), one.name) for one in processes if not one.has_crashed)
    return tuple(stack for stack in stacks if stack.frames)[-MOST_PROCESSES:]


def rank_name(text: str) -> str | None:
    """Return the part of a title that says which rank it is, or None if it names no rank or several.

    >>> rank_name("VLLM::Worker_DP1_TP0_EP4"), rank_name("VllmWorker rank=3"), rank_name("TP0 and TP1")
    ('DP1_TP0', 'rank3', None)
    """
    if coordinates := _COORDINATE.findall(text):
        return "_".join(coordinates) if len({one[:2] for one in coordinates}) == len(coordinates) else None
    ranks = _RANK.findall(text)
    return f"rank{int(ranks[0])}" if len(ranks) == 1 else None


def _working_thread(process: _Process) -> list[Frame]:
    """The main thread, unless it only waits for another that runs the model, as in SGLang's overlap mode."""
    main = process.main or []
    if main and main[0].file in ("threading.py", "queue.py"):
        for thread in process.threads:
            if any(frame.function.startswith("forward_batch") for frame in thread):
                return thread[:_MOST_FRAMES]
    return main[:_MOST_FRAMES]


class _DumpReader:
    """Reads the lines of one writer."""

    def __init__(self, processes: list[_Process]) -> None:
        self._processes = processes
        self._process: _Process | None = None
        self._thread: list[Frame] | None = None
        self._above: list[Line] = []  # the last lines that were no part of a dump

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if titled := _PROCESS.fullmatch(text):
            # A command line may hold `--node-rank 1` or a folder `TP8`, so only a title that was set counts.
            title = titled["title"]
            self._start(line, rank_name(title) if len(title.split()) <= 2 and "/" not in title else None)
        elif spied := _SPIED_THREAD.fullmatch(text):
            self._start_thread(line, is_main=spied["name"] == "MainThread")
        elif _HANDLED_THREAD.fullmatch(text):
            self._start_handled_thread(line)
        elif self._thread is not None and (frame := python_frame(text) or _spied_frame(text)):
            self._thread.append(frame)
        elif text and not (self._thread is not None and line.text.startswith((" ", "\t"))):  # native frames, locals
            self._thread = None
            self._above = [*self._above[1 - _LABEL_REACH :], line]

    def _start(self, line: Line, name: str | None) -> _Process:
        said = [
            f"{one.process or ''} {one.record or ''}" for one in (line, *self._above[-1:]) if _is_of_a_dump(one, line)
        ]
        labels = [above.text for above in reversed(self._above) if len(above.text) < 40 and not above.prefix]
        name = name or next(filter(None, map(rank_name, [*said, *labels, line.source])), None)
        self._process = _Process(name, any("Fatal Python error" in above.text for above in self._above))
        self._processes.append(self._process)
        self._thread, self._above = None, []
        return self._process

    def _start_thread(self, line: Line, *, is_main: bool) -> None:
        process = self._process
        if process is None or (is_main and process.main is not None):
            process = self._start(line, None)
        self._thread, self._above = [], []
        if is_main:
            process.main = self._thread
        else:
            process.threads.append(self._thread)

    def _start_handled_thread(self, line: Line) -> None:
        """faulthandler names no thread, but lists the main one last, and only the others start in `threading`."""
        process, last = self._process, self._thread
        if process is None or last is None or (last and last[-1].file != "threading.py"):
            process = self._start(line, None)
        self._thread = process.main = []
        process.threads.append(self._thread)


def _is_of_a_dump(candidate: Line, first: Line) -> bool:
    """SGLang puts its prefix only on the line that announces the dump."""
    return candidate is first or "spy dump" in candidate.text


def _spied_frame(text: str) -> Frame | None:
    found = _SPIED_FRAME.match(text)
    if found is None:
        return None
    path = found["path"]  # py-spy has shortened it already, unless it was asked for full names
    file = package_path(path) if path.startswith("/") else path
    return Frame(file, int(found["line"]), found["function"].rpartition(".")[2])
