import pytest
from support import SHARED, needs_shared, triage

TRACEBACK = [
    "Traceback (most recent call last):",
    '  File "/opt/site-packages/vllm/v1/engine/core.py", line 20, in step',
    "    self.load()",
    '  File "/opt/site-packages/vllm/v1/worker/gpu_worker.py", line 5, in load',
    "    raise ValueError(reason)",
    "ValueError: no room",
    "for the cache",
]
FRAMES = [("vllm/v1/engine/core.py", 20, "step"), ("vllm/v1/worker/gpu_worker.py", 5, "load")]
DEAD = "RuntimeError: Engine core initialization failed. See root cause above."
CUDA_WARNING = "/x/torch/cuda/__init__.py:182: UserWarning: CUDA initialization: CUDA unknown error"


def root(lines):
    error = triage(lines if isinstance(lines, str) else "\n".join(lines))["root_error"]
    if error is None:
        return None
    return error["type"], error["message"], [(f["file"], f["line"], f["function"]) for f in error["frames"]]


def stamped(lines, first=0):
    return [f"2026-01-02T03:04:{second:02}Z {line}" for second, line in enumerate(lines, first)]


@pytest.mark.parametrize("stamp", [stamped, list])
def test_a_log_that_runs_newest_first(stamp):
    log = stamp(["INFO 01-02 03:04:05 [a.py:1] starting", *TRACEBACK, "", DEAD])[::-1]
    assert root(["It fails:", "```", *log, "```", "Any idea?"]) == ("ValueError", "no room\nfor the cache", FRAMES)
    assert triage("\n".join(log))["root_error"]["line"] == 4


def test_records_that_run_newest_first_keep_their_own_order():
    records = [["INFO 01-02 03:04:05 [a.py:1] starting"], ["loading"], ["loaded"], TRACEBACK, ["KeyError: 'later'"]]
    log = []
    for second, record in enumerate(records):
        log = [*stamped(record[:1], second), *record[1:], *log]
    assert root(log) == ("ValueError", "no room\nfor the cache", FRAMES)


def test_midnight_turns_nothing_round():
    clocks = ["23:59:57", "23:59:58", "23:59:59", "00:00:01", "00:00:02"]
    assert root([f"{clock} KeyError: 'k{chr(97 + at)}'" for at, clock in enumerate(clocks)])[1] == "'ka'"


IPYTHON_8 = """ValueError                                Traceback (most recent call last)
Cell In[3], line 2
      1 from vllm import LLM
----> 2 llm = LLM("m")

File /opt/site-packages/vllm/v1/engine/core.py:20, in deprecate.<locals>.Core.step(self, model)
     19 if ready:
---> 20     self.load()
     21
   (...)
     23 raise KeyError("other")

File /opt/site-packages/vllm/v1/worker/gpu_worker.py:5, in Worker.load(self)
      1 a = 1
      2 b = 2
      3 c = 3
      4 d = 4
----> 5 raise ValueError(
      6     reason
      7 )
      8 e = 5
      9 f = 6

ValueError: no room"""
COLAB = """ValueError                                Traceback (most recent call last)
<ipython-input-3-1a2b> in <cell line: 2>()
----> 2 llm = LLM("m")

2 frames
[/opt/site-packages/vllm/v1/engine/core.py](https://localhost:8080/#) in step(self)
---> 20     self.load()

/opt/site-packages/vllm/v1/worker/gpu_worker.py in load(self)
----> 5 raise ValueError(reason)

ValueError: no room"""
PYTEST = """/opt/site-packages/vllm/v1/engine/core.py:20: in step
    self.load()
/opt/site-packages/vllm/v1/worker/gpu_worker.py:5: in load
    raise ValueError(reason)
E   ValueError: no room"""
RICH = """╭───── Traceback (most recent call last) ─────╮
│ /opt/site-packages/vllm/v1/engine/core.py:20 in step        │
│                                              │
│   19 │   if ready:                           │
│ ❱ 20 │   │   self.load()                     │
│                                              │
│ /opt/site-packages/vllm/v1/worker/gpu_worker.py:5 in load   │
│ ❱ 5 │   raise ValueError(reason)             │
╰──────────────────────────────────────────────╯
ValueError: no room"""


@pytest.mark.parametrize("text", [IPYTHON_8, COLAB, PYTEST, RICH, "\n".join(TRACEBACK[1:6])], ids=range(5))
def test_other_forms_of_traceback(text):
    kind, message, frames = root(text)
    assert (kind, message, frames[-2:]) == ("ValueError", "no room", FRAMES)
    assert triage(text)["crash_site"]["code"].startswith("raise ValueError(")


@pytest.mark.parametrize(
    "wrapper",
    [
        ["RuntimeError: Error raised in subprocess:"],
        [
            "torch.multiprocessing.spawn.ProcessRaisedException: ",
            "",
            "-- Process 1 terminated with the following error:",
        ],
        ["ray.exceptions.RayTaskError(ValueError): ray::Worker.execute_method() (pid=1)"],
    ],
)
def test_a_wrapper_gives_way_to_the_traceback_in_its_message(wrapper):
    outer = ["Traceback (most recent call last):", '  File "main.py", line 1, in <module>', "    run()"]
    inner = TRACEBACK[1:] if "Ray" in wrapper[0] else TRACEBACK
    result = triage("\n".join([*outer, *wrapper, *inner]))
    assert (result["root_error"]["type"], result["crash_site"]["function"]) == ("ValueError", "load")
    assert [error["role"] for error in result["other_errors"]] == ["follow-on"]


@pytest.mark.parametrize(
    "line",
    [
        "vllm.engine.MQEngineDeadError: Engine loop is not running. Inspect the stacktrace to find the original error: IndexError('no row').",
        "ERROR 01-02 03:04:05 engine.py:135] IndexError('no row')",
    ],
)
def test_a_cause_that_is_only_quoted(line):
    assert root(line) == ("IndexError", "no row", [])


def test_the_verdict_in_pages_of_compiler_output_is_kept():
    warnings = ["a.cuh(3): warning #177-D: unused", "  int x;", "      ^", ""] * 300
    log = [
        "RuntimeError: Ninja build failed. Ninja output:",
        *warnings,
        "b.cuh:9:1: fatal error: x.h: No such file",
        *warnings,
    ]
    message = root([*log, "ninja: build stopped: subcommand failed.", "", "What can I do?"])[1]
    assert "fatal error: x.h" in message and "What can I do" not in message
    assert root(["RuntimeError: Ninja build failed.", "", "That is all it says."])[1] == "Ninja build failed."


def test_a_warning_is_the_root_only_where_nothing_was_raised_and_the_server_did_not_come_up():
    assert root([CUDA_WARNING, DEAD])[:2] == ("UserWarning", "CUDA initialization: CUDA unknown error")
    assert root([CUDA_WARNING, *TRACEBACK])[0] == "ValueError"
    assert root([CUDA_WARNING, "INFO:     Application startup complete."]) is None
    assert root("/x/a.py:1: FutureWarning: The pynvml package is deprecated.") is None


@pytest.mark.parametrize(
    "line",
    [
        "./start.sh: line 4:  28 Killed     python3 -m sglang.launch_server",
        "[1]+  Killed                  vllm serve m",
        "Bus error (core dumped)",
        "vllm-1 exited with code 137",
        "      Reason:       OOMKilled",
        "  exitcode  : -11 (pid: 4)",
        "!!!!!!! Segfault encountered !!!!!!!",
    ],
)
def test_a_signal_alone_is_not_a_cause(line):
    assert triage(line)["status"] == "cause-not-in-log"


@pytest.mark.parametrize(
    "line", ["INFO 01-02 03:04:05 [a.py:1] Aborted request 1.", "Killed it by hand.", "vllm-1 exited with code 0"]
)
def test_lines_that_only_look_like_a_death(line):
    assert triage(line)["status"] == "no-error-seen"


@pytest.mark.parametrize(
    "prefix", ["(EngineCore pid=1) (RayWorkerWrapper pid={}) ", "node-{}  | ", "[pod/a-{}/vllm] ", "{}: [rank0]: "]
)
def test_writers_that_differ_only_in_an_inner_or_outer_prefix_are_kept_apart(prefix):
    assert root([prefix.format(writer) + line for line in TRACEBACK for writer in (2, 3)])[2] == FRAMES


def test_sglang_names_its_ranks_on_the_first_line_only():
    log = [
        line
        for rank in (1, 0)
        for line in (f"[2026-01-02 03:04:05 TP{rank}] Scheduler hit an exception: {TRACEBACK[0]}", *TRACEBACK[1:])
    ]
    assert triage("\n".join(log))["root_error"]["processes"] == ["TP1", "TP0"]


@needs_shared
def test_the_sample_that_runs_newest_first_has_its_frames():
    result = triage((SHARED / "reports/log-nccl-shm-reversed-order.txt").read_text())
    assert result["crash_site"]["function"] == "get_available_gpu_memory"
    assert result["settings"]["tensor_parallel_size"] == "8"


@pytest.mark.parametrize("start", ['File "/x/dist-packages/vllm-0.6.6-py3.10.egg/', 'ile "/x/site-packages/', "ages/"])
def test_a_frame_in_an_egg_or_cut_at_its_start(start):
    assert root([f'{start}vllm/v1/worker/gpu_worker.py", line 5, in load', *TRACEBACK[4:6]])[2] == FRAMES[1:]


@pytest.mark.parametrize(
    "prefix",
    [
        "2026-01-02 03:04:{n:02} | ERROR | stderr | ",
        "#4 35{n}.9 ",
        "[ERROR] [MainThread] >>> ",
        "│ ",
        " | [2026-01-02T03:04:05Z] (Worker pid=1) ",
    ],
)
def test_a_prefix_that_nobody_has_seen_is_learned_from_the_frames(prefix):
    assert root([prefix.format(n=n) + line for n, line in enumerate(TRACEBACK[:6], 8)]) == (
        "ValueError",
        "no room",
        FRAMES,
    )


def test_a_traceback_that_markdown_rendered():
    text = [
        "File \u201c/x/site-packages/vllm/init.py\u201d, line 1, in",
        'File "/x/site-packages/vllm/a.py", line 2, in init',
        "KeyError: 1",
    ]
    assert root(text)[2] == [("vllm/__init__.py", 1, "<module>"), ("vllm/a.py", 2, "__init__")]


def test_a_wrapper_around_an_empty_message_is_no_cause():
    assert (
        triage("RuntimeError: Worker failed with error '', please check the stack trace")["status"]
        == "cause-not-in-log"
    )


def test_what_the_client_saw_gives_way_to_the_servers_own_error():
    assert root(["openai.InternalServerError: Error code: 500", "", *TRACEBACK])[0] == "ValueError"


@pytest.mark.parametrize("between", ["Exception in ModelRpcClient:", "and on the other node:"])
def test_a_colon_before_the_next_traceback_makes_no_wrapper(between):
    assert root([*TRACEBACK[:5], "KeyError", between, *TRACEBACK])[:2] == ("KeyError", "")
    assert root([*TRACEBACK[:5], "KeyError: 'k'", between, *TRACEBACK])[0] == "KeyError"
