"""Keep the engine off the network, out of other programs, and away from the user's files.

What keeps a report from naming code is `safe_options`. This is the second fence.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import os
import socket
import struct
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from diagtools.harness.simulation import ledger

_NEW_USER_AND_NETWORK = 0x10000000 | 0x40000000  # CLONE_NEWUSER | CLONE_NEWNET
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1  # SIOCSIFFLAGS, IFF_UP
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/usr/share", "/usr/lib", "/etc/os-release", "/etc/mime.types")
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_PROGRAMS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"}
_CONNECTIONS = {"socket.connect", "socket.sendto", "socket.sendmsg"}
_LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}
_CHANGES = {"os.mkdir": 1, "os.remove": 1, "os.rmdir": 1, "os.rename": 2, "os.truncate": 1, "shutil.rmtree": 1}
_THIS_HOST = (None, "", "localhost", "127.0.0.1", "0.0.0.0", "::", "::1")


def confine(code_folders: Sequence[str]) -> None:
    """From here on, this process reads only its code and its home, and writes only there."""
    _leave_the_network()
    home = f"{Path.home().resolve()}{os.sep}"
    code = tuple(os.path.realpath(folder) for folder in code_folders) + tuple(code_folders)
    readable = (home, *code, *_SYSTEM_FOLDERS)

    def check(path: Any, *, writes: bool) -> None:
        if isinstance(path, int):
            return
        whole = os.path.abspath(os.fsdecode(path))  # noqa: PTH100 (this runs for every import)
        if writes:
            allowed = f"{whole}/".startswith((home, "/dev/null/")) or (
                whole.startswith(code) and "__pycache__" in whole
            )
        else:
            allowed = whole.startswith(readable)
        if not allowed:
            code_number = errno.EACCES if writes else errno.ENOENT
            raise OSError(code_number, "outside the simulation", whole)

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            check(arguments[0], writes=bool(arguments[2] & _WRITES))
        elif event == "os.mkdir" and os.fsdecode(arguments[0]).startswith(code):
            return  # FlashInfer makes its own data folder as it is imported
        elif event in _CHANGES:
            for path in arguments[: _CHANGES[event]]:
                check(path, writes=True)
        elif event in _PROGRAMS:
            raise FileNotFoundError(errno.ENOENT, "no program runs in the simulation")
        elif event in _CONNECTIONS or (event in _LOOKUPS and arguments[0] not in _THIS_HOST):
            raise OSError(errno.ENETUNREACH, "the simulation has no network")
        elif event in ("os.kill", "os.killpg") and arguments[1] != 0:
            raise PermissionError(errno.EPERM, "no signal leaves the simulation")

    sys.addaudithook(watch)
    ledger.stand_in("no network, and no other program")


def _leave_the_network() -> None:
    """Where the kernel allows it, this also holds for compiled code. It must be done before any thread starts."""
    if sys.platform != "linux":
        return
    user, group = os.getuid(), os.getgid()
    if ctypes.CDLL(None).unshare(_NEW_USER_AND_NETWORK) != 0:
        return
    with contextlib.suppress(OSError):
        for name, text in {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}.items():
            Path("/proc/self", name).write_text(text, encoding="ascii")
    # The engines look for a free port on the loopback interface, which starts down.
    with contextlib.suppress(OSError), socket.socket() as probe:
        fcntl.ioctl(probe, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
