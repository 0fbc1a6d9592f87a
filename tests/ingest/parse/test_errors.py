import pytest
from support import ALL2ALL_ERROR, ILLEGAL_ACCESS, triage

TRACEBACK = """Traceback (most recent call last):
  File "/opt/venv/lib/python3.12/site-packages/vllm/v1/worker/gpu_worker.py", line 20, in load
    raise ValueError("no room")
  File "/opt/venv/lib/python3.12/site-packages/vllm/v1/executor/abstract.py", line 5, in call
    return f()
           ^^^
ValueError: no room
"""
DEAD = "vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue. See stack trace (above).\n"
CONTEXT = "\nDuring handling of the above exception, another exception occurred:\n\n"
CAUSE = "\nThe above exception was the direct cause of the following exception:\n\n"


def prefixed(prefix, text):
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


def root(text):
    error = triage(text)["root_error"]
    return (error["type"], error["message"]) if error else None


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "(EngineCore_DP0 pid=12) ",
        "(EngineCore pid=12) ERROR 01-22 09:14:05 [core.py:935] ",
        "(VllmWorker rank=1 pid=12) ERROR 01-22 09:14:05 worker.py:9] ",
        "(RayWorkerWrapper pid=12, ip=192.0.2.1) ERROR 04-28-2026-15:50:31.931 [worker.py:7] ",
        "\x1b[1;36m(Worker_TP0 pid=12)\x1b[0;0m ",
        "\ufffd[1;36m(Worker_TP0 pid=12)\ufffd[0;0m ",
        "[1;36m(Worker_TP0 pid=12)[0;0m ",
        "^[[0;36m(Worker_TP0 pid=12)^[[0;0m \x1b[31mERROR\x1b[0m \x1b[90m01-22 09:14:05\x1b[0m [core.py:1] ",
        "Apr  3 17:38:57 box app[1]: #033[1;36m(Worker pid=1)#033[0;0m ",
        "vllm-1  | 2025-11-10T09:50:25.135226169Z [rank0]: ",
        "(Worker_TP0) ERROR ... ",
        "2026-01-02 03:04:05,123 ERROR worker.py:12 -- ",
        "> ",
        "    ",
    ],
)
def test_the_root_error_is_found_under_any_prefix(prefix):
    result = triage(prefixed(prefix, TRACEBACK) + DEAD)
    error = result["root_error"]
    assert (error["type"], error["message"], error["line"]) == ("ValueError", "no room", 7)
    assert [frame["function"] for frame in error["frames"]] == ["load", "call"]
    assert result["crash_site"]["file"] == "vllm/v1/worker/gpu_worker.py"


def test_interleaved_ranks_give_one_error_with_its_own_frames():
    ranks = [prefixed(f"(Worker_TP{rank} pid={rank}) ", TRACEBACK).splitlines() for rank in range(3)]
    result = triage("\n".join(line for lines in zip(*ranks, strict=True) for line in lines))
    assert result["root_error"]["processes"] == ["Worker_TP0", "Worker_TP1", "Worker_TP2"]
    assert len(result["root_error"]["frames"]) == 2
    assert result["other_errors"] == []


def test_a_wrapper_printed_first_is_not_the_root():
    assert root(DEAD + "\n" + TRACEBACK) == ("ValueError", "no room")


@pytest.mark.parametrize(
    "text",
    [
        DEAD,
        "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}",
        "ERROR 04-27 18:09:47 [core_client.py:600] Engine core proc EngineCore_DP0 died unexpectedly, shutting down",
    ],
)
def test_wrappers_alone_mean_that_the_cause_is_not_in_the_log(text):
    result = triage(text)
    assert (result["status"], result["root_error"]) == ("cause-not-in-log", None)


@pytest.mark.parametrize("prefix", ["", "(Worker pid=1) ERROR 01-22 09:14:05 [core.py:935] "])
def test_a_message_may_start_on_the_line_after_its_class(prefix):
    assert root(prefixed(prefix, "RuntimeError: \nfirst\nsecond\n")) == ("RuntimeError", "first\nsecond")


def test_a_message_ends_at_the_next_log_record_or_paragraph():
    assert root("ValueError: one\ntwo\nINFO 01-22 09:14:05 [a.py:1] three") == ("ValueError", "one\ntwo")
    assert root("ValueError: one\n\nThanks for any help") == ("ValueError", "one")


@pytest.mark.parametrize(
    ("inner", "link", "outer", "expected"),
    [
        ("OSError: disk full", CAUSE, "RuntimeError: could not load", "OSError"),
        ("ImportError: no libcudart", CONTEXT, "ImportError: please install it", "ImportError"),
        ("subprocess.CalledProcessError: exit 1", CAUSE, "RuntimeError: Ninja build failed", "RuntimeError"),
        ("KeyError: 'x'", CONTEXT, "ValueError: unknown model type x", "ValueError"),
        ("KeyError: 'x'", CONTEXT, DEAD, "KeyError"),
    ],
)
def test_the_root_is_the_innermost_error_that_was_not_merely_handled(inner, link, outer, expected):
    assert root(f"{inner}\n{link}{outer}")[0] == expected


@pytest.mark.parametrize(
    "noise",
    [
        prefixed("WARNING 01-22 09:14:05 [utils.py:3] ", "Traceback (most recent call last):\nImportError: optional"),
        "Exception ignored in: <function X.__del__>\nTraceback (most recent call last):\nOSError: closed\n\n",
        "OSError: an earlier attempt\nINFO:     Application startup complete.\n",
        '  File "/x/site-packages/vllm/entrypoints/openai/serving_chat.py", line 1, in f\nTypeError: bad request\n\n',
    ],
)
def test_an_error_that_was_survived_is_not_the_root(noise):
    assert root(noise + TRACEBACK) == ("ValueError", "no room")


def test_an_earlier_attempt_does_not_explain_a_later_death():
    text = f"{ALL2ALL_ERROR}\nINFO:     Application startup complete.\n{DEAD}"
    assert triage(text)["status"] == "cause-not-in-log"


def test_an_abort_without_a_traceback_is_a_root_error():
    line = "Failed: Cuda error /src/custom_all_reduce.cuh:455 'an illegal memory access was encountered'"
    assert root(f"{line}\n{line}\n{DEAD}") == (None, line)


def test_a_python_exception_beats_the_watchdog_that_reports_it_first():
    watchdog = "[rank0]:[E611 01:51:09.94 ProcessGroupNCCL.cpp:1896] Process group watchdog thread terminated with exception: CUDA error\n"
    assert root(watchdog + ILLEGAL_ACCESS)[0] == "AcceleratorError"


def test_a_cuda_fault_beats_the_different_errors_that_follow_it():
    fault = "CUDA error: an illegal memory access was encountered"
    assert root(f"{fault}\n\nRuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED") == (None, fault)


def test_an_error_written_over_a_progress_bar_is_found():
    assert root("Capturing:  53%|███ | 27/51 [00:06<00:05, 4.1it/s]ValueError: no room") == ("ValueError", "no room")


@pytest.mark.parametrize("name", ["socket.gaierror", "torch._dynamo.exc.Unsupported"])
def test_a_class_with_an_unusual_name_counts_at_the_end_of_a_traceback(name):
    assert root(f'  File "a.py", line 1, in f\n    x\n{name}: why') == (name.rpartition(".")[2], "why")


def test_an_error_in_a_comment_does_not_replace_the_reporters():
    assert (
        root(f"{TRACEBACK}\nBefore submitting a new issue...\n\nsomeone commented\n{ALL2ALL_ERROR}")[0] == "ValueError"
    )
    assert triage(f"{DEAD}\nsomeone commented on Jan 3\n{ALL2ALL_ERROR}")["status"] == "cause-not-in-log"


@pytest.mark.parametrize(
    "text",
    [
        'raise ValueError("x")',
        "except ImportError:",
        "Error: see below",
        "INFO 01-22 09:14:05 [a.py:1] retrying after OSError: busy",
        f"Is this the same as {ALL2ALL_ERROR}?",
        f"I no longer get {ALL2ALL_ERROR}",
    ],
)
def test_code_and_talk_are_not_errors(text):
    assert triage(text)["status"] == "no-error-seen"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/data/ann/vllm/vllm/attention/layer.py", "vllm/attention/layer.py"),
        ("/home/ann/vllm/.venv/lib/python3.12/site-packages/torch/_ops.py", "torch/_ops.py"),
        ("C:\\src\\vllm\\vllm\\envs.py", "vllm/envs.py"),
        ("/src/vllm/flashinfer/flashinfer/prefill.py", "flashinfer/prefill.py"),
        ("/envs/vllm/lib/python3.12/weakref.py", "weakref.py"),
        ("/data/ann/run.py", "run.py"),
    ],
)
def test_frames_are_named_from_their_package(path, expected):
    assert triage(f'  File "{path}", line 1, in f\nValueError: x')["root_error"]["frames"][0]["file"] == expected
