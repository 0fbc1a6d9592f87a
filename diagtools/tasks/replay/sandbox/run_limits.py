"""How much a run may take, and the measuring of it.

The kernel's own limits will not do: the engines map many GB that they never touch, root has no limit on its
processes, and few users may make a cgroup.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from diagtools.util.process_tree import proportional_bytes

_GIB = 1 << 30
_LEAST_FILE_BYTES = 4096  # so that empty files count too
# PSS is slow to read, so it gets a fiftieth of one core, unless the run may be over its limit.
_REST_PER_SECOND_MEASURED, _LONGEST_REST = 50, 2.0


def _most_of_the_memory() -> int:
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _cgroup_limit_files():
        with contextlib.suppress(OSError, ValueError):  # it may say "max"
            sizes.append(int(file.read_bytes()))
    return min(sizes) * 3 // 4


def _cgroup_limit_files() -> list[Path]:
    files = []
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text(encoding="utf-8").splitlines():
            _, controller, own = line.split(":", 2)
            if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
                group = Path(own.lstrip("/"))
                files += [Path("/sys/fs/cgroup", controller, above, name) for above in (group, *group.parents)]
    return files


@dataclass(frozen=True)
class Limits:
    """What all the processes of a run may take together."""

    memory_bytes: int = field(default_factory=_most_of_the_memory)
    processes: int = 200
    written_bytes: int = 2 * _GIB  # to its home and its log


class Meter:
    """Holds a run against its limits. Make it before the run starts, as what its home has by then is not counted."""

    def __init__(self, limits: Limits, home: Path, log: IO[bytes], in_memory: Sequence[str]) -> None:
        self.peak_bytes = 0
        self._limits, self._home, self._log, self._in_memory = limits, home, log, in_memory
        self._written_before = self._written(())
        self._next_measure = 0.0

    def what_is_exceeded(self, resident: Mapping[int, int]) -> str | None:
        """Return the limit that these processes are over, if any. They come with their resident bytes."""
        limits, began = self._limits, time.monotonic()
        if len(resident) > limits.processes:
            return f"it started more than {limits.processes} processes"
        in_files = self._held_in_files(resident)
        if began < self._next_measure and sum(resident.values()) + in_files <= limits.memory_bytes:
            return None
        held = sum(proportional_bytes(process, size) for process, size in resident.items())
        self.peak_bytes = max(self.peak_bytes, held)
        if held + in_files > limits.memory_bytes:
            return f"it took more than {_in_words(limits.memory_bytes)} of memory"
        if self._written(resident) - self._written_before > limits.written_bytes:
            return f"it wrote more than {_in_words(limits.written_bytes)}"
        self._next_measure = began + min(_LONGEST_REST, (time.monotonic() - began) * _REST_PER_SECOND_MEASURED)
        return None

    def _held_in_files(self, processes: Iterable[int]) -> int:
        """Return the size of the sandbox's folders in memory, which show only through one of its processes."""
        for process in processes if self._in_memory else ():
            root = Path(f"/proc/{process}/root")
            with contextlib.suppress(OSError):
                if not root.samefile("/"):
                    return sum(shutil.disk_usage(f"{root}{folder}").used for folder in self._in_memory)
        return 0

    def _written(self, processes: Iterable[int]) -> int:
        log = os.fstat(self._log.fileno())
        sizes = {log.st_ino: log.st_size}  # by inode, as the log may lie in the home
        folders = [str(self._home)]
        while folders:
            with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    sizes[entry.inode()] = max(_LEAST_FILE_BYTES, entry.stat(follow_symlinks=False).st_blocks * 512)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        return sum({**_deleted_files(processes, log.st_dev), **sizes}.values())


def _deleted_files(processes: Iterable[int], device: int) -> dict[int, int]:
    """Return the size of each file that is still open and has no name. It takes room all the same."""
    sizes = {}
    for process in processes:
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{process}/fd").iterdir():
                with contextlib.suppress(OSError):
                    file = link.stat()
                    if file.st_dev == device and not file.st_nlink:
                        sizes[file.st_ino] = file.st_blocks * 512
    return sizes


def _in_words(size: int) -> str:
    return f"{size / _GIB:.3g} GiB" if size >= _GIB else f"{size >> 20} MiB"
