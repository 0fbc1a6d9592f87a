"""The sandbox and its limits, with a script in the place of the engine."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from support import ROOT

from diagtools.tasks.replay.sandbox import bubblewrap, confined_run
from diagtools.tasks.replay.sandbox.confined_run import Limits, confined, why_no_sandbox

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a replay needs Linux")
MIB = 1 << 20
PRELUDE = """
import json, mmap, os, pathlib, shutil, socket, time
def tell(value): print(json.dumps(value), flush=True)
def works(attempt):
    try: attempt()
    except OSError: return False
    return True
def fork(count):
    for _ in range(count):
        if os.fork() == 0:
            time.sleep(60)
            os._exit(0)
"""
# It leaves its parent, its group and its session. Its lock shows whether it lives.
DAEMON = """
import fcntl
fcntl.flock(lock := open("lock", "w"), fcntl.LOCK_EX)
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        tell("up")
        time.sleep(60)
    os._exit(0)
lock.close()
os.wait()
"""


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def sandboxed():
    if why_no_sandbox() and not os.environ.get("CI"):
        pytest.skip(why_no_sandbox())
    assert why_no_sandbox() is None


@pytest.fixture(params=["sandbox", "none"])
def either_way(request, monkeypatch):
    if request.param == "sandbox":
        request.getfixturevalue("sandboxed")
    else:
        monkeypatch.setattr(confined_run, "why_no_sandbox", lambda: "there is none")
    return request.param


@contextlib.contextmanager
def running(home, script, readable=(), **limits):
    command = [sys.executable, "-I", "-S", "-c", PRELUDE + textwrap.dedent(script)]
    with (home.parent / "log").open("w+b") as log:
        options = {"home": home, "folder": home, "readable": readable, "log": log, "limits": Limits(**limits)}
        with confined(command, {"GIVEN": "1"}, **options) as run:
            yield run


def answer(home, script, readable=()):
    with running(home, script, readable) as run:
        line = run.read_line(30)
    assert line, (home.parent / "log").read_text()
    return json.loads(line)


def daemon_lives(home):
    import fcntl

    with (home / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def soon(condition):
    deadline = time.monotonic() + 15
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def test_it_reads_only_what_it_is_given_and_writes_only_its_own(sandboxed, home, tmp_path):
    (tmp_path / "secret").write_text("x")
    (tmp_path / "cache/data").mkdir(parents=True)
    (tmp_path / "cache/code").write_text("x")
    (tmp_path / "link").symlink_to(tmp_path / "cache")
    script = f"""
        outside = pathlib.Path({str(tmp_path)!r})
        attempts = dict(
            own=lambda: open("own", "w"),
            scratch=lambda: open("/tmp/{tmp_path.name}-scratch", "w"),
            code=(outside / "link/code").read_text,
            folder_that_is_there=lambda: os.makedirs(outside / "link/data", exist_ok=True),  # as FlashInfer does
            secret=(outside / "secret").read_text,
            beside_our_package=pathlib.Path({str(ROOT)!r}, "pyproject.toml").read_text,
            change_code=lambda: open(outside / "link/code", "w"),
            add_code=lambda: open(outside / "cache/new", "w"),
        )
        tell([name for name, attempt in attempts.items() if works(attempt)])
        """
    assert answer(home, script, [str(tmp_path / "link")]) == ["own", "scratch", "code", "folder_that_is_there"]
    assert (home / "own").exists() and not Path(f"/tmp/{tmp_path.name}-scratch").exists()


def test_it_has_only_the_variables_that_it_is_given(either_way, home, monkeypatch):
    monkeypatch.setenv("USERS_TOKEN", "x")
    assert answer(home, "tell([os.environ.get(name) for name in ('GIVEN', 'USERS_TOKEN')])") == ["1", None]


def test_it_has_no_capability_and_sees_no_other_process(sandboxed, home):
    script = """
        status = dict(line.split(":\\t") for line in open("/proc/self/status"))
        tell([int(status["CapEff"], 16), sorted(filter(str.isdigit, os.listdir("/proc")))])
        """
    assert answer(home, script) == [0, ["1", "2"]]


def test_its_loopback_works_and_is_its_own(sandboxed, home):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        script = f"""
            reaches_ours = works(lambda: socket.create_connection({ours.getsockname()}))
            own = socket.create_server(("127.0.0.1", 0))
            names = ("localhost", socket.gethostname())
            tell([reaches_ours, *(works(lambda: socket.create_connection((n, own.getsockname()[1]))) for n in names)])
            """
        assert answer(home, script) == [False, True, True]


def test_no_process_outlives_the_block(either_way, home):
    with running(home, DAEMON + "time.sleep(60)") as run:
        assert run.read_line(30) and daemon_lives(home) and run.status is None
    assert not daemon_lives(home)


@pytest.mark.parametrize(("end", "status"), [("os._exit(3)", 3), ("os.kill(os.getpid(), 15)", -15)])
def test_the_run_ends_with_its_first_process(either_way, home, end, status):
    with running(home, DAEMON + end) as run:
        while line := run.read_line(15):
            pass
        assert (line, run.status, run.exceeded()) == ("", status, None)


def test_no_process_outlives_a_killed_parent(either_way, home):
    source = f"""
        import pathlib, sys, time
        from diagtools.tasks.replay.sandbox import confined_run
        if {either_way == "none"}:
            confined_run.why_no_sandbox = lambda: "there is none"
        home = pathlib.Path({str(home)!r})
        command = [sys.executable, "-I", "-S", "-c", {PRELUDE + DAEMON + "time.sleep(60)"!r}]
        with confined_run.confined(command, {{}}, home=home, folder=home, readable=(), log=sys.stderr.buffer) as run:
            print(run.read_line(30), flush=True)
            time.sleep(60)
        """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(source)], stdout=subprocess.PIPE, cwd=ROOT) as parent:
        try:
            assert b"up" in parent.stdout.readline() and daemon_lives(home)
        finally:
            parent.kill()
    assert soon(lambda: not daemon_lives(home))


@pytest.mark.parametrize(
    ("script", "limit", "phrase"),
    [
        (
            "os.fork(); os.fork(); x = b'x' * (40 << 20)",
            {"memory_bytes": 100 * MIB},
            "took more than 100 MiB of memory",
        ),
        ("fork(12)", {"processes": 10}, "started more than 10 processes"),
        ("os.mkdir('a'); open('a/b', 'wb').write(b'x' * (3 << 20))", {"written_bytes": MIB}, "wrote more than 1 MiB"),
        ("os.write(2, b'x' * (3 << 20))", {"written_bytes": MIB}, "wrote more than 1 MiB"),
    ],
    ids=["memory", "processes", "home", "log"],
)
def test_a_limit_ends_it(either_way, home, script, limit, phrase):
    with running(home, f"{script}; time.sleep(60)", **limit) as run:
        assert (run.read_line(15), run.exceeded(), run.status) == ("", f"it {phrase}", -signal.SIGKILL)


def test_files_in_memory_count_as_memory(sandboxed, home):
    script = """
        for folder in ("/tmp", "/dev/shm"):
            with open(f"{folder}/filler", "wb") as file:
                file.writelines(b"x" * (1 << 20) for _ in range(60))
        time.sleep(60)
        """
    with running(home, script, memory_bytes=100 * MIB) as run:
        assert (run.read_line(15), run.exceeded()) == ("", "it took more than 100 MiB of memory")


def test_what_is_shared_untouched_or_there_already_does_not_count_against_it(either_way, home):
    (home / "model").write_bytes(b"x" * 3 * MIB)
    script = "lazy = mmap.mmap(-1, 1 << 30); shared = b'x' * (50 << 20); fork(4); tell('up'); time.sleep(60)"
    with running(home, script, memory_bytes=150 * MIB, written_bytes=MIB) as run:
        assert run.read_line(30) and run.read_line(0.5) is None
        assert soon(lambda: run.peak_bytes > 50 * MIB) and run.peak_bytes < 100 * MIB


@pytest.mark.parametrize(
    ("programs", "settings", "phrases"),
    [
        (["dnf"], {}, ["is not installed", "`sudo dnf install bubblewrap`"]),
        (["bwrap"], {"kernel/apparmor_restrict_unprivileged_userns": "1"}, ["(no uid map)", "apparmor_parser -r"]),
        (["bwrap"], {}, ["(no uid map)", "seccomp=unconfined"]),
    ],
)
def test_without_a_sandbox_it_says_why_and_what_to_run(monkeypatch, tmp_path, programs, settings, phrases):
    for name in programs:
        (tmp_path / name).write_text("#!/bin/sh\necho 'bwrap: no uid map' >&2\nexit 1\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(bubblewrap, "_is_in_a_container", lambda: False)
    monkeypatch.setattr(bubblewrap, "_kernel_setting", settings.get)
    why = why_no_sandbox.__wrapped__()
    assert all(phrase in why for phrase in phrases), why
