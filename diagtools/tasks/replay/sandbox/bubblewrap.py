"""The command line that puts a program in bubblewrap's sandbox, and whether that works on this machine."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from diagtools.tasks.replay.sandbox.system_call_filter import filter_program
from diagtools.util.interpreter_files import own_files
from diagtools.util.locations import PACKAGE_FOLDER

IN_MEMORY = ("/tmp", "/dev/shm")  # the sandbox's own, and empty at first
_NAME = "replay"  # of the user and of the host
_SYSTEM = (
    *(f"{prefix}/{name}" for prefix in ("", "/usr") for name in ("bin", "sbin", "lib", "lib64")),
    *("/usr/libexec", "/usr/share", "/usr/local/lib", "/nix/store"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/mime.types", "/etc/os-release", "/etc/protocols", "/etc/services"),
    *("/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust"),  # HTTP clients load these even for plain HTTP
    *("/sys/devices/system/cpu", "/sys/devices/system/node"),  # torch counts the cores
)
_INSTALL = {
    "apt-get": "sudo apt-get install bubblewrap",
    "dnf": "sudo dnf install bubblewrap",
    "zypper": "sudo zypper install bubblewrap",
    "pacman": "sudo pacman -S bubblewrap",
}
_FOR_A_CONTAINER = (
    "start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
    "--security-opt systempaths=unconfined`"
)
_FOR_APPARMOR = (
    "let AppArmor allow it with `sudo apt-get install bubblewrap apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"
)
_TRIAL_SECONDS = 30


@functools.cache
def why_no_sandbox() -> str | None:
    """Return None if the sandbox works here, and else the cause with the command that mends it."""
    if sys.platform != "linux":
        return "the sandbox needs Linux"
    if not shutil.which("bwrap"):
        commands = (command for manager, command in _INSTALL.items() if shutil.which(manager))
        return f"bubblewrap is not installed; run `{next(commands, 'conda install -c conda-forge bubblewrap')}`"
    try:
        with tempfile.TemporaryDirectory() as name:
            trial, home = [sys.executable, "-I", "-S", "-c", ""], Path(name)
            with wrapped(trial, {}, home=home, folder=home, readable=(), scratch_bytes=1 << 20) as (command, files):
                done = _run(command, files)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap cannot be run ({type(error).__name__}); install it again"
    if done.returncode == 0:
        return None
    said = done.stderr.strip().partition("\n")[0].removeprefix("bwrap: ").partition(", likely because")[0]
    return f"bubblewrap does not work here ({said[:200] or f'status {done.returncode}'}); {_remedy()}"


def _remedy() -> str:
    if _is_in_a_container():
        return _FOR_A_CONTAINER
    if _kernel_setting("kernel/apparmor_restrict_unprivileged_userns") == "1":  # Ubuntu 24.04
        return _FOR_APPARMOR
    if _kernel_setting("kernel/unprivileged_userns_clone") == "0":
        return "allow user namespaces with `sudo sysctl kernel.unprivileged_userns_clone=1`"
    if _kernel_setting("user/max_user_namespaces") == "0":
        return "allow user namespaces with `sudo sysctl user.max_user_namespaces=15000`"
    return f"it needs user namespaces, so in Docker {_FOR_A_CONTAINER}"


def _is_in_a_container() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ or any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv")))


def _kernel_setting(name: str) -> str | None:
    try:
        return Path("/proc/sys", name).read_text(encoding="ascii").strip()
    except OSError:
        return None


@contextlib.contextmanager
def wrapped(
    command: Sequence[str],
    variables: Mapping[str, str],
    *,
    home: Path,
    folder: Path,
    readable: Sequence[str],
    scratch_bytes: int,
) -> Iterator[tuple[list[str], list[int]]]:
    """Yield the command in its sandbox, and the file descriptors that it must inherit.

    Start it with none of the user's variables, since it passes its own on.
    """
    program = shutil.which("bwrap") or "bwrap"
    words = [program, "--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--new-session", "--die-with-parent"]
    words += ["--hostname", _NAME, "--proc", "/proc", "--dev", "/dev"]
    # Ubuntu 22.04's bubblewrap has neither option.
    if "--disable-userns" in _help(program):
        words.append("--disable-userns")
    size = ["--size", str(scratch_bytes)] if "--size" in _help(program) else []
    for place in IN_MEMORY:
        words += [*size, "--tmpfs", place]
    words += _mounts([*_SYSTEM, *own_files(), PACKAGE_FOLDER, *readable], home)
    # Not as bubblewrap's own variables, or an LD_PRELOAD would run outside the sandbox.
    for name, value in variables.items():
        words += ["--setenv", name, value]
    with contextlib.ExitStack() as stack:
        descriptors: list[int] = []

        def passed(content: bytes) -> str:
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            file.write(content)
            file.seek(0)
            descriptors.append(file.fileno())
            return str(file.fileno())

        for path, text in _made_up_files(home).items():
            words += ["--ro-bind-data", passed(os.fsencode(text)), path]
        if system_calls := filter_program():
            words += ["--seccomp", passed(system_calls)]
        words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(folder)]
        yield [*words, "--", *command], descriptors


def _mounts(readable: Iterable[str], home: Path) -> list[str]:
    """Put each thing at its real path, and a link to that at the name by which it was given."""
    real = {path.absolute(): path.resolve() for path in (*map(Path, readable), home) if path.exists()}
    words: list[str] = []
    for target in sorted(set(real.values())):  # a folder comes before what is in it
        words += ["--bind" if target == home.resolve() else "--ro-bind", str(target), str(target)]
    present = set(real.values())
    for name, target in sorted(real.items()):
        if present.isdisjoint((name, *name.parents)) and ".." not in name.parts:
            words += ["--symlink", str(target), str(name)]
            present.add(name)
    return words


def _made_up_files(home: Path) -> dict[str, str]:
    return {
        "/etc/hosts": f"127.0.0.1 localhost {_NAME}\n",
        "/etc/nsswitch.conf": "hosts: files\npasswd: files\ngroup: files\n",
        "/etc/passwd": f"{_NAME}:x:{os.getuid()}:{os.getgid()}::{home}:/bin/sh\n",
        "/etc/group": f"{_NAME}:x:{os.getgid()}:\n",
    }


@functools.cache
def _help(program: str) -> str:
    return _run([program, "--help"]).stdout


def _run(command: list[str], descriptors: Sequence[int] = ()) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        env={},
        pass_fds=descriptors,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_TRIAL_SECONDS,
    )
