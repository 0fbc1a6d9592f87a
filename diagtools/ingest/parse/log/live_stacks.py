"""The stacks of live processes, as py-spy and faulthandler dump them: by thread, innermost frame first."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from diagtools.facts.logged_error import Frame
from diagtools.facts.waits import Stack
from diagtools.ingest.parse.lines.report_lines import Line, Lines
from diagtools.ingest.parse.log.frames import package_path
from diagtools.ingest.parse.log.root_error import CAME_UP
from diagtools.ingest.parse.log.stacks import python_frame
from diagtools.util.lazy_pattern import lazy_pattern

WORDS = ('"MainThread"', "Thread 0x", "thread 0x", " (idle)", " (active)", " (active+gil)")  # of a thread's heading
MOST_PROCESSES = 1024
_MOST_FRAMES = 60
_LABEL_REACH = 4  # a reporter's own "rank 3:" stands at most this many lines above its stack
# Matches: Process 700: VLLM::Worker_TP0_EP0
_PROCESS = lazy_pattern(r"Process \d{1,9}: (?P<title>.*)")
# Matches: Thread 700 (active+gil): "MainThread"
_SPIED_THREAD = lazy_pattern(r'Thread (?:0x)?[0-9A-Fa-f]{1,16} \([a-z+]{1,12}\)(?:: "(?P<name>[^"]{0,200})"|$)')
# Matches: FileBaton.wait (torch/utils/file_baton.py:50)
_SPIED_FRAME = lazy_pattern(r"(?P<function>[\w.<>]{1,300}) \((?P<path>[^()]{1,1000}\.py|<\w+>):(?P<line>\d{1,9})\)")
# Matches: Thread 0x00007f0000002740 (most recent call first):
_HANDLED_THREAD = lazy_pattern(r"(?:Current t|T)hread 0x[0-9a-f]+ (?:\[[^\]]{1,40}\] )?\(most recent call first\):")
_SPIED_FRAME_END = lazy_pattern(r"\.py:\d{1,9}\)")
_SPY = lazy_pattern(r"py.?spy", re.IGNORECASE)
_FEWEST_BARE_FRAMES = 3
# Python, Ray, UCX and tvm-ffi at a fatal signal. Whatever was printed last may stand before these on the line.
_FATAL = lazy_pattern(
    r"Fatal Python error|Windows fatal exception|SIG(?:SEGV|ABRT|BUS|ILL|FPE) received"
    r"|Caught signal (?:4|6|7|8|11) |Segfault encountered"
)
_AFTER_A_FATAL_DUMP = lazy_pattern(r"Extension modules: |.{0,200}\(core dumped\)")
_TIMER = lazy_pattern(r"Timeout \(\d+:\d\d:\d\d[.\d]*\)!")  # faulthandler.dump_traceback_later
# Functions under which the model runs: SGLang's overlap thread, vLLM's workers, and Ray's compiled graph.
_RUNS_THE_MODEL = ("forward_batch", "execute_model", "do_exec_tasks")
_COORDINATE = lazy_pattern(r"(?<![A-Za-z])(?<!ATTN_)(?<!MOE_)[DPT]P\d{1,4}(?!\d)")
_RANK = lazy_pattern(r"(?<![a-z-])rank[ =_-]?(\d{1,6})(?!\d)", re.IGNORECASE)


@dataclass
class _Process:
    name: str | None
    is_titled: bool = False
    is_bare: bool = False  # frames with no heading at all
    has_crashed: bool = False
    main: list[Frame] | None = None
    threads: list[list[Frame]] = field(default_factory=list)
    thread_names: set[str] = field(default_factory=set)


@dataclass
class _Above:
    """What one file has shown so far. All its writers share it, since a dying process prints with no prefix."""

    fatal_signal: bool = False
    fatal_signal_in_this_block: bool = False
    spy: bool = False

    def read(self, text: str) -> None:
        if _FATAL.search(text):
            self.fatal_signal = self.fatal_signal_in_this_block = True
        elif text.startswith("```"):
            self.fatal_signal_in_this_block = False
        elif text.startswith(CAME_UP):  # a later run
            self.fatal_signal = self.fatal_signal_in_this_block = False
        elif _TIMER.match(text) and not self.fatal_signal_in_this_block:
            self.fatal_signal = False
        self.spy = self.spy or bool(_SPY.search(text))


def read_stacks(lines: Lines) -> tuple[Stack, ...]:
    """Return one stack for each dumped process. Those at or after a fatal signal show a crash, and are left out.

    >>> texts = ['Process 7: sglang::scheduler_TP1', 'Thread 7 (idle): "MainThread"', '  recv (a.py:3)']
    >>> read_stacks(Lines([Line("log", number, text) for number, text in enumerate(texts)]))
    (Stack(frames=(Frame(file='a.py', line=3, function='recv', code=None),), name='TP1'),)
    """
    with_frames = [lines.all[position] for position in lines.index.matching([_SPIED_FRAME_END])]
    writers = {(line.source, line.sender) for line in (*lines.holding(WORDS), *with_frames)}
    if not writers:
        return ()
    processes: list[_Process] = []
    above = {source: _Above() for source, _ in writers}
    readers = {(source, sender): _DumpReader(processes, above[source]) for source, sender in writers}
    for line in lines.all:
        if line.source in above:
            above[line.source].read(line.text.strip())
        if reader := readers.get((line.source, line.sender)):
            reader.read(line)
    stacks = (
        Stack(tuple(reversed(_working_thread(process)[:_MOST_FRAMES])), process.name)
        for process in processes
        if not process.has_crashed and not (process.is_bare and len(process.main or ()) < _FEWEST_BARE_FRAMES)
    )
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
    """Return the main thread, unless it only waits for another that runs the model, or was not pasted."""
    main = process.main or []
    if main and not _only_waits(main[0]):
        return main
    others = [thread for thread in process.threads if thread and thread is not main]
    for thread in others:
        if any(frame.function.startswith(_RUNS_THE_MODEL) for frame in thread):
            return thread
    if main:
        return main
    if len(others) == 1:  # the reporter chose it
        return others[0]
    # py-spy cannot always read the threads' names.
    return next((thread for thread in others if not _is_of_a_helper(thread)), [])


def _only_waits(innermost: Frame) -> bool:
    is_rays_loop = innermost.function == "main_loop" and innermost.file.endswith("worker.py")
    return is_rays_loop or innermost.file in ("threading.py", "queue.py", "selectors.py")


def _is_of_a_helper(thread: list[Frame]) -> bool:
    """Python's threads start in `threading`, and Ray starts its own outside Python."""
    return thread[-1].file == "threading.py" or thread[-1].function == "actor_method_executor"


class _DumpReader:
    """Reads the lines of one writer."""

    def __init__(self, processes: list[_Process], in_the_file: _Above) -> None:
        self._processes, self._in_the_file = processes, in_the_file
        self._process: _Process | None = None
        self._thread: list[Frame] | None = None
        self._above: list[Line] = []  # the last lines that were no part of a dump

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if titled := _PROCESS.fullmatch(text):
            # A command line may hold `--node-rank 1` or a folder `TP8`, so only a title that was set counts.
            title = titled["title"]
            name = rank_name(title) if len(title.split()) <= 2 and "/" not in title else None
            self._start(line, name).is_titled = True
        elif spied := _SPIED_THREAD.match(text):
            self._start_thread(line, spied["name"])
        elif _HANDLED_THREAD.fullmatch(text):
            self._start_handled_thread(line)
        elif self._thread is not None and (frame := python_frame(text) or _spied_frame(text)):
            self._thread.append(frame)
        elif self._in_the_file.spy and (frame := _spied_frame(text)):
            # People write a chain of calls in this form too, so with no heading it counts only after "py-spy".
            process = self._start(line, None)
            process.is_bare = True
            self._thread = process.main = [frame]
        elif self._thread is not None and self._process and _AFTER_A_FATAL_DUMP.match(text):
            self._process.has_crashed, self._thread = True, None  # its first line was not pasted
        elif text and not (self._thread is not None and line.text.startswith((" ", "\t"))):  # native frames, locals
            self._thread = None
            self._above = [*self._above[1 - _LABEL_REACH :], line]

    def _start(self, line: Line, name: str | None) -> _Process:
        name = name or self._name_above(line) or rank_name(line.source)
        self._process = _Process(name, has_crashed=self._in_the_file.fatal_signal_in_this_block)
        self._processes.append(self._process)
        self._thread, self._above = None, []
        return self._process

    def _name_above(self, line: Line) -> str | None:
        said = [
            f"{one.process or ''} {one.record or ''}" for one in (line, *self._above[-1:]) if _is_of_a_dump(one, line)
        ]
        labels = [
            above.text
            for above in reversed(self._above)
            if not above.prefix and (len(above.text) < 40 or (len(above.text) < 100 and above.text.endswith(":")))
        ]
        return next(filter(None, map(rank_name, [*said, *labels])), None)

    def _start_thread(self, line: Line, name: str | None) -> None:
        process = self._process
        if process is None or self._is_of_another(process, line, name):
            process = self._start(line, None)
        self._thread, self._above = [], []
        process.threads.append(self._thread)
        if name:
            process.thread_names.add(name)
        if name == "MainThread":
            process.main = self._thread

    def _is_of_another(self, process: _Process, line: Line, thread_name: str | None) -> bool:
        """Say whether a thread starts the next dump, whose own first line was not pasted."""
        if thread_name == "MainThread" and process.main is not None:
            return True
        if process.threads and self._above and self._name_above(line) not in (None, process.name):
            return True
        if process.is_titled:
            return False
        if thread_name is None:
            return process.is_bare or bool(self._above)
        # Helpers of one process may share a name, so beside a main thread it also takes some text between them.
        is_repeated = thread_name in process.thread_names and (process.main is None or bool(self._above))
        return process.is_bare or is_repeated

    def _start_handled_thread(self, line: Line) -> None:
        """faulthandler names no thread, but lists the main one last."""
        process, last = self._process, self._thread
        if process is None or last is None or (last and not _is_of_a_helper(last)):
            process = self._start(line, None)
        # A reporter may quote the fatal line in a sentence, and paste its stacks in a block further down.
        process.has_crashed |= self._in_the_file.fatal_signal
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
