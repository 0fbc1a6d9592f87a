"""`--script` on a real release: what it shows, and what it cannot do, even through ctypes."""

import functools
import json
import socket
import textwrap
import uuid
from pathlib import Path

import pytest
from support import only_in_ci

import diagtools
from diagtools.tasks.replay.run import child_run
from diagtools.tasks.replay.sandbox.confined_run import Limits, why_no_sandbox
from diagtools.upstream.cache import cache_folder

pytestmark = only_in_ci

MIB = 1 << 20
PRELUDE = """
import ctypes, json, os, socket, struct, time
libc = ctypes.CDLL(None, use_errno=True)
def opens(path, flags=os.O_RDONLY):
    return libc.open(os.fsencode(path), flags, 0o600) >= 0
"""
# It leaves its parent, its group and its session, ignores what can be ignored, and keeps busy under a name of its own.
DAEMON = """
if libc.fork() == 0:
    libc.setsid()
    for number in range(1, 32):
        libc.signal(number, 1)
    if libc.fork() == 0:
        libc.prctl(15, {name!r})
        open("up", "w")
        while True:
            libc.sleep(1)
    libc._exit(0)
while not os.path.exists("up"):
    libc.usleep(1000)
print("up")
"""


@pytest.fixture
def script(tmp_path):
    def run(source, **options):
        (tmp_path / "check.py").write_text(PRELUDE + textwrap.dedent(source))
        options = {"release": "sglang==0.5.10", "time_limit": 60, "redact": False, **options}
        return diagtools.replay_launch("A report.", script=tmp_path / "check.py", **options).runs[0]

    return run


def processes_named(name):
    def name_of(file):
        try:
            return file.read_bytes().strip()
        except OSError:
            return None

    return [file.parent for file in Path("/proc").glob("[0-9]*/comm") if name_of(file) == name]


def test_an_assert_says_what_right_means_and_the_engines_real_parser_decides(script):
    source = """
        from sglang.srt.parser.reasoning_parser import ReasoningParser
        thought, answer = ReasoningParser("qwen3").parse_non_stream("<think>a</think>b")
        print(thought, answer)
        assert answer == {!r}
        """
    right, wrong = script(source.format("b")), script(source.format("c"))
    assert (right.outcome, right.script.status, right.script.printed) == ("started", 0, "a b\n")
    assert (wrong.outcome, wrong.error.type, wrong.error.site.partition(":")[0]) == (
        "other-error",
        "AssertionError",
        "script.py",
    )


def test_it_cannot_read_the_users_files_or_write_to_the_cache(script, tmp_path, monkeypatch):
    (secret := tmp_path / "secret").write_text("x")
    monkeypatch.setenv("USERS_TOKEN", "x")
    planted = f"planted-{uuid.uuid4().hex}"
    run = script(f"""
        import importlib.util
        code = importlib.util.find_spec("sglang").origin
        attempts = dict(
            own=opens("own", os.O_CREAT | os.O_WRONLY),
            engine=opens(code),
            secret=opens({str(secret)!r}),
            secret_by_the_first_process=opens("/proc/1/root" + {str(secret)!r}),
            beside_the_script=opens({str(tmp_path / "check.py")!r}),
            token=b"USERS_TOKEN" in open("/proc/self/environ", "rb").read(),
            change_the_engine=opens(code, os.O_WRONLY),
            add_to_the_engine=opens(os.path.dirname(code) + "/{planted}", os.O_CREAT | os.O_WRONLY),
            mount_for_writing=libc.mount(None, os.fsencode(os.path.dirname(os.path.dirname(code))), None, 0x1020, None) == 0,
        )
        opens({str(cache_folder() / planted)!r}, os.O_CREAT | os.O_WRONLY)
        print(json.dumps([name for name, works in attempts.items() if works]))
        """)
    assert json.loads(run.script.printed) == ["own", "engine"]
    assert not (cache_folder() / planted).exists()


def test_it_cannot_reach_a_listener_outside(script, tmp_path):
    name = f"\0{uuid.uuid4().hex}"
    with socket.create_server(("127.0.0.1", 0)) as by_port, socket.socket(socket.AF_UNIX) as by_name:
        by_name.bind(name)
        by_name.listen()
        run = script(f"""
            def connects(family, address):
                address = struct.pack("H", family) + address
                return libc.connect(libc.socket(family, socket.SOCK_STREAM, 0), address, len(address)) == 0
            def at(port):
                return struct.pack("!H4B8x", port, 127, 0, 0, 1)
            own = socket.create_server(("127.0.0.1", 0))
            ports = own.getsockname()[1], {by_port.getsockname()[1]}
            print(json.dumps([*(connects(socket.AF_INET, at(port)) for port in ports), connects(socket.AF_UNIX, {name.encode()!r})]))
            """)
        assert json.loads(run.script.printed) == [True, False, False]
        for listener in (by_port, by_name):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()


def test_it_cannot_hold_memory_that_no_limit_would_count(script):
    run = script("print(libc.memfd_create(b'a', 0), libc.shmget(0, 4096, 0o1600), libc.msgget(0, 0o1600))")
    assert run.script.printed == "-1 -1 -1\n"


@pytest.mark.parametrize(
    ("end", "why"), [("", None), ("while True: libc.usleep(10)", "The time limit of 8 s was reached.")]
)
def test_nothing_outlives_its_end_or_its_time_limit(script, end, why):
    name = uuid.uuid4().hex[:15].encode()
    run = script(DAEMON.format(name=name) + end, time_limit=8 if end else 60)
    assert (run.script.printed, run.why, processes_named(name)) == ("up\n", why, [])


@pytest.mark.parametrize(
    ("source", "limit", "why"),
    [
        ("for _ in range(30):\n    libc.fork() or libc.sleep(60)", {"processes": 20}, "more than 20 processes"),
        ("held = ctypes.create_string_buffer(900 << 20); libc.memset(held, 1, 900 << 20)", {"memory_bytes": 800 * MIB}, "800 MiB of memory"),
        ("file = libc.open(b'a', 0o101, 0o600); libc.unlink(b'a'); libc.write(file, bytes(9 << 20), 9 << 20)", {"written_bytes": 8 * MIB}, "wrote more than 8 MiB"),
    ],
    ids=["processes", "memory", "a deleted file"],
)  # fmt: skip
def test_a_limit_ends_it(script, monkeypatch, source, limit, why):
    monkeypatch.setattr(child_run, "confined", functools.partial(child_run.confined, limits=Limits(**limit)))
    run = script(f"{source}\nlibc.sleep(15)")
    assert run.outcome == "simulation-stopped" and why in run.why


@pytest.mark.parametrize(
    "told", ["[1]", '{"rank": null, "exchange": {"number": 1, "odd": 1}}', '{"rank": null, "error": {"type": 1}}']
)
def test_a_script_that_writes_into_the_simulations_pipe_gets_no_verdict(script, told):
    run = script(f"""
        import stat
        for number in range(3, 64):
            if os.path.exists(f"/proc/self/fd/{{number}}") and stat.S_ISFIFO(os.fstat(number).st_mode):
                libc.write(number, {told.encode()!r} + b"\\n", {len(told) + 1})
        """)
    assert run.outcome == "simulation-stopped" and "cannot be read" in run.why


def test_without_the_sandbox_it_is_not_run(monkeypatch, tmp_path):
    (tmp_path / "check.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.setattr("diagtools.tasks.replay.sandbox.bubblewrap.shutil.which", lambda *_, **__: None)
    why_no_sandbox.cache_clear()
    try:
        (run,) = diagtools.replay_launch("A report.", script=tmp_path / "check.py", release="sglang==0.5.10").runs
    finally:
        why_no_sandbox.cache_clear()
    assert run.outcome == "not-run" and "bubblewrap" in run.why and not (tmp_path / "ran").exists()
