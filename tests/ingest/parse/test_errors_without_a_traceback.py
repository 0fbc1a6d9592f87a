"""Errors that Python did not print in its usual way."""

import json
import textwrap

import pytest
from support import SHARED, dump, needs_shared, printed, triage

SITE = "/venv/lib/python3.12/site-packages"
TRACEBACK = f"""Traceback (most recent call last):
  File "{SITE}/vllm/v1/engine/core.py", line 10, in step
    self.pool.take()
  File "{SITE}/vllm/v1/core/block_pool_of_a_long_name.py", line 20, in take_a_free_block
    return free.pop()
IndexError: pop from empty list
"""
FAULTHANDLER = f"""Fatal Python error: Segmentation fault

Thread 0x00007f0000001700 (most recent call first):
  File "{SITE}/vllm/usage/usage_lib.py", line 5 in report

Current thread 0x00007f0000002740 (most recent call first):
  File "{SITE}/flashinfer/norm.py", line 30 in rmsnorm
  File "{SITE}/vllm/model.py", line 40 in forward
"""
GDB = """Thread 1 "python" received signal SIGSEGV, Segmentation fault.
#0  0x00007f000000ae06 in ncclCommGetAsyncError () from /usr/lib/libnccl.so.2
#1  0x00007f000000af00 in void c10d::poll<int>(int) () from /venv/lib/libtorch_cuda.so
"""
LAST_WORDS = [
    "python3: error while loading shared libraries: libnuma.so.1: cannot open shared object file",
    "vllm serve: error: argument --dtype: invalid choice: 'fp16' (choose from 'auto', 'half')",
    "launch_server.py: error: unrecognized arguments: --tp_size 2",
    "thread 'main' panicked at src/router.rs:12:9: no workers",
    "No matching distribution found for flashinfer-cubin==9.9",
    "error: command '/usr/bin/gcc' failed with exit code 1",
    "[Errno 98] error while attempting to bind on address ('0.0.0.0', 8000): address already in use",
]
NATIVE = ["Check failed: (rows <= 8) is false", "python: /src/a.cc:12: void f(): Assertion `n > 0' failed."]


def root(text):
    error = triage(text)["root_error"]
    if error is None:
        return None
    return error["type"], error["message"], [frame["function"] for frame in error["frames"]]


def each_line(prefix, text=TRACEBACK):
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


def wrapped(width, **options):
    return "\n".join(piece for line in TRACEBACK.splitlines() for piece in textwrap.wrap(line, width, **options))


@pytest.mark.parametrize("line", [*LAST_WORDS, *NATIVE])
def test_a_programs_last_line_is_the_error(line):
    assert root(f"Starting.\n{line}\n") == (None, line, [])


@pytest.mark.parametrize("line", LAST_WORDS)
def test_but_it_gives_way_to_an_exception(line):
    assert root(f"{line}\nStarting.\n{TRACEBACK}") == root(TRACEBACK)


@pytest.mark.parametrize(
    "text",
    [
        each_line("2026-03-01 10:00:00.123 | INFO     | launcher:relay:88 - "),
        each_line("INFO 03-01 10:00:00 [launcher.py:88] "),
        "pod-0  | " + json.dumps({"level": "ERROR", "message": TRACEBACK}),
        wrapped(70, break_long_words=False, break_on_hyphens=False),
        wrapped(60, drop_whitespace=False, break_on_hyphens=False),
        f"{TRACEBACK}\nray.exceptions.RayTaskError(IndexError): ray::Worker.step() (pid=7)\n",
    ],
    ids=["loguru", "relayed at INFO", "a record behind a prefix", "wrapped at spaces", "wrapped anywhere", "ray"],
)
def test_a_traceback_in_disguise(text):
    assert root(text) == root(TRACEBACK)


def test_a_traceback_at_info_that_the_server_outlived_is_no_root():
    assert root(each_line("INFO 03-01 10:00:00 [x.py:1] ") + "INFO:     Application startup complete.\n") is None


@pytest.mark.parametrize(("text", "function"), [(FAULTHANDLER, "rmsnorm"), (GDB, "ncclCommGetAsyncError")])
def test_a_stack_shows_where_and_not_why(text, function):
    output = printed(text)
    assert "A stack, but no error message" in output and function in output
    assert "usage_lib" not in output
    assert ("PYTHONFAULTHANDLER" in output) == (text is GDB)  # the other is what that variable gives


def test_what_worked_before_is_the_command_that_fails_now():
    assert triage(f"{dump()}This worked before:\nvllm serve m -tp 2\n{TRACEBACK}")["settings"]["tensor_parallel_size"]
    assert not triage(f"{dump()}This one works:\nvllm serve m -tp 2\n{TRACEBACK}")["settings"].get("model")


@needs_shared
def test_the_sample_cases_of_errors(cli):
    labels = [json.loads(line) for line in (SHARED / "cases/labels.jsonl").read_text().splitlines()]
    for label in (label for label in labels if label["topic"] == "error"):
        path, expected = SHARED / "cases" / label["file"], label["expect"]
        result, output = triage(path.read_text()), " ".join(cli("triage", path)[1].split())
        error, site = result["root_error"] or {}, result["crash_site"] or {}
        causes = [found["id"] for found in result["findings"] if found["confidence"] not in ("at-risk", "elsewhere")]
        got = {"error_type": error.get("type"), "site_file": site.get("file"), "site_function": site.get("function")}
        assert all(expected.get(key, value) == value for key, value in got.items()), path.name
        assert expected.get("cause", "none") in ("none", *causes[:1]), path.name
        assert expected.get("error_contains", "") in error.get("message", ""), path.name
        assert all(words in output for words in expected.get("shows", ())), path.name
        assert not any(words in output for words in expected.get("omits", ())), path.name
