"""The seccomp filter of the sandbox. It closes what namespaces leave open, and what the limits could not measure."""

from __future__ import annotations

import errno
import platform
import socket
import struct

# Each call's number on x86-64 and on Arm64, from the kernel's unistd.h.
_REFUSED = {
    # The user's keyring, which may hold Kerberos tickets, is shared with the sandbox.
    **{"add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219)},
    # These hold memory that belongs to no process.
    **{"shmget": (29, 194), "msgget": (68, 186), "memfd_create": (319, 279), "memfd_secret": (447, 447)},
    # io_uring would open sockets past this filter, and the others are common ways into the kernel.
    **{"io_uring_setup": (425, 425), "bpf": (321, 280), "perf_event_open": (298, 241), "userfaultfd": (323, 282)},
}
_SOCKET = (41, 198)
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # the place of its numbers, and its AUDIT_ARCH
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER_AT, _MACHINE_AT, _FIRST_ARGUMENT_AT = 0, 4, 16
_ALLOW, _REFUSE, _FIRST_OF_X32 = 0x7FFF0000, 0x00050000 | errno.ENOSYS, 0x40000000


def filter_program() -> bytes | None:
    """Return the filter as classic BPF, or None for a processor whose numbers are not known here."""
    if platform.machine() not in _MACHINES:
        return None
    place, machine = _MACHINES[platform.machine()]
    steps = [_step(_LOAD, _MACHINE_AT), _step(_IF_EQUAL, machine, skips_if_true=1), _step(_RETURN, _REFUSE)]
    steps += [_step(_LOAD, _NUMBER_AT), *_returning(_REFUSE, _IF_AT_LEAST, _FIRST_OF_X32)]
    for numbers in _REFUSED.values():
        steps += _returning(_REFUSE, _IF_EQUAL, numbers[place])
    steps += [_step(_IF_EQUAL, _SOCKET[place], skips_if_true=1), _step(_RETURN, _ALLOW)]
    # Other families, such as a virtual machine's sockets to its host, are not kept in by a network namespace.
    steps.append(_step(_LOAD, _FIRST_ARGUMENT_AT))
    for family in (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK):
        steps += _returning(_ALLOW, _IF_EQUAL, family)
    return b"".join([*steps, _step(_RETURN, _REFUSE)])


def _returning(answer: int, test: int, value: int) -> list[bytes]:
    return [_step(test, value, skips_if_false=1), _step(_RETURN, answer)]


def _step(operation: int, value: int, *, skips_if_true: int = 0, skips_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skips_if_true, skips_if_false, value)
