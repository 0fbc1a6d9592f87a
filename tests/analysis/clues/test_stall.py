"""Stacks and watchdog lines, grouped by where the ranks wait."""

import re

import pytest
from support import dump, figures_in

import diagtools
from diagtools.analysis.clues.stall import waiters_by_gpu
from diagtools.output.export.minimal import only_what_is_needed
from diagtools.output.export.static_page import render_document

STEP = ["forward (vllm/model_executor/models/llama.py:9)", "execute_model (vllm/v1/worker/gpu_worker.py:3)"]
REDUCE = ["all_reduce (torch/distributed/distributed_c10d.py:30)", *STEP]
LOCK = ["acquire (filelock/_api.py:344)", "build_and_load (flashinfer/jit/core.py:300)", *STEP]
COMPILE = ["_try_wait (subprocess.py:20)", "run_ninja (flashinfer/jit/cpp_ext.py:5)", *STEP]
BARRIER = ["barrier (torch/distributed/distributed_c10d.py:40)", "save (vllm/a.py:1)"]
LOADING = ["load_weights (vllm/model_executor/models/llama.py:90)"]


def spied(title, frames):
    lines = "".join(f"    {frame}\n" for frame in frames)
    return f'Process 70: {title}\nPython v3.12.1 (/bin/python)\n\nThread 70 (idle): "MainThread"\n{lines}\n'


def workers(*stacks):
    return "".join(spied(f"VLLM::Worker_TP{rank}", frames) for rank, frames in enumerate(stacks))


def timeout(rank, number, operation="ALLREDUCE", size=4):
    return (
        f"[rank{rank}]:[E214 06:46:21.34 ProcessGroupNCCL.cpp:616] [Rank {rank % 4}] Watchdog caught collective "
        f"operation timeout: WorkNCCL(SeqNum={number}, OpType={operation}, NumelIn={size}, NumelOut=4, "
        "Timeout(ms)=600000) ran for 600013 milliseconds before timing out.\n"
    )


def status(rank, enqueued, completed, group=3):
    return (
        f"[rank{rank}]:[E214 06:46:21.34 ProcessGroupNCCL.cpp:1834] [PG ID 2 PG GUID {group} Rank {rank}] Timeout at "
        f"NCCL work: 9, last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}.\n"
    )


def seen(text):
    stall = diagtools.diagnose(text).to_dict()["stall"]
    return stall and (stall["odd_ranks"], [(group["ranks"], group["waits_for"]) for group in stall["groups"]])


@pytest.mark.parametrize(
    ("stacks", "expected"),
    [
        ((REDUCE, REDUCE, LOCK, REDUCE), ([2], [([0, 1, 3], "collective"), ([2], "jit-lock")])),
        ((LOCK, COMPILE, LOCK), ([1], [([0, 2], "jit-lock"), ([1], "compile")])),
        ((REDUCE, BARRIER, REDUCE), ([1], [([0, 2], "collective"), ([1], "collective")])),
        ((BARRIER, LOADING, LOADING), ([1, 2], [([1, 2], "other"), ([0], "collective")])),
        ((REDUCE, BARRIER), ([], [([0], "collective"), ([1], "collective")])),
        ((REDUCE, [frame.replace(":9)", ":12)") for frame in REDUCE]), ([], [([0, 1], "collective")])),
    ],
    ids=["lock", "compile", "another collective", "still working", "a tie", "all alike"],
)
def test_the_odd_rank_of_some_stacks(stacks, expected):
    assert seen(workers(*stacks)) == expected


@pytest.mark.parametrize(
    ("log", "odd"),
    [
        (timeout(0, 9) + timeout(1, 8) + timeout(2, 9), [1]),
        (timeout(4, 9) + timeout(5, 8), [5]),
        (timeout(0, 9) + timeout(1, 9, "_ALLGATHER_BASE") + timeout(2, 9), [1]),
        (timeout(0, 9) + timeout(1, 9) + timeout(2, 9, size=8), [2]),
        (timeout(0, 9, "SEND") + timeout(1, 4, "RECV"), []),
        (timeout(0, 9) + timeout(1, 9) + timeout(1, 10), []),
        (timeout(0, 9) + status(0, 40, 8) + status(1, 8, 8) + status(2, 12, 8), [1]),
        (timeout(0, 9) + status(0, 9, 8) + status(1, 2, 2, group=0), []),
    ],
    ids=["behind", "global rank", "another call", "another size", "send", "queued", "never came", "another group"],
)
def test_the_odd_rank_of_watchdog_lines(log, odd):
    assert seen(log)[0] == odd


@pytest.mark.parametrize(
    ("titles", "ranks"),
    [
        ([f"VLLM::Worker_DP{data}_TP{tensor}" for data in (0, 1) for tensor in (0, 1)], [0, 1, 2, 3]),
        (["sglang::scheduler_DP0_TP0_EP0", "sglang::scheduler_DP1_TP1_EP1"], [0, 1]),
        (["VLLM::EngineCore_DP1", "VLLM::Worker_TP0"], [0]),
        (["python -m sglang.launch_server --node-rank 1"], []),
    ],
)
def test_ranks_come_from_the_titles(titles, ranks):
    assert seen("".join(spied(title, REDUCE) for title in titles))[1][0][0] == ranks


def test_a_rank_can_be_named_by_the_reporter_or_by_sglangs_watchdog():
    bare = spied("x", REDUCE).partition("\n\n")[2]
    text = f"rank 3:\n```\n{bare}```\n[2025-10-03 20:42:19 TP1] Pyspy dump for PID 7:\n{spied('python', REDUCE)}"
    assert seen(text)[1] == [([1, 3], "collective")]


def test_the_thread_that_runs_the_model_stands_for_one_that_waits_for_it():
    forward = "".join(f"    {frame}\n" for frame in (*LOCK, "forward_batch_generation (tp_worker.py:2)"))
    text = f'{spied("sglang::scheduler_TP0", ["wait (threading.py:3)"])}Thread 71 (idle): "Thread-2"\n{forward}'
    assert seen(text)[1] == [([0], "jit-lock")]


def test_a_crash_is_no_stall():
    stack = 'Current thread 0x00007f (most recent call first):\n  File "/a/vllm/b.py", line 3 in step\n'
    assert seen(stack) and not seen(f"Fatal Python error: Segmentation fault\n\n{stack}")
    assert not seen(f"torch.OutOfMemoryError: CUDA out of memory.\n{timeout(0, 9)}{timeout(1, 8)}")


HANDLED = 'Thread 0x00007f (most recent call first):\n  File "/a/vllm/b.py", line 3 in step\n'


@pytest.mark.parametrize(
    "text",
    [
        f"tests/test_a.py ....Fatal Python error: Segmentation fault\n\n{HANDLED}",
        "....Fatal Python error: Aborted\n" + "other output\n" * 9 + HANDLED,
        f"Fatal Python error: Bus error\n\n{HANDLED}\n{HANDLED}\n{HANDLED}",
        f"(Worker_TP0 pid=7) Loading:  50%|#  |Fatal Python error: Segmentation fault\n\n{HANDLED}",
        f"It says `Fatal Python error: Aborted`, and then\n```\n{HANDLED}```\n",
        f"{HANDLED}\nExtension modules: torch._C (total: 1)\n",
        f"Fatal Python error: Segmentation fault\n\n{HANDLED}\n{workers(REDUCE, REDUCE)}",
    ],
    ids=["dots", "far above", "several", "another writer", "in prose", "cut", "the survivors"],
)
def test_stacks_after_a_fatal_signal_are_no_stall(text):
    diagnosis = diagtools.diagnose(text)
    assert (diagnosis.stall, diagnosis.report_kind == "hang") == (None, False)


@pytest.mark.parametrize("later", [f"Timeout (0:05:00)!\n{HANDLED}", workers(REDUCE)])
def test_a_dump_of_another_run_than_the_crashed_one_counts(later):
    text = f"```\nFatal Python error: Aborted\n\n{HANDLED}```\nWith eager mode:\n```\n{later}```\n"
    assert len(diagtools.diagnose(text).report.stacks) == 1


def thread(heading, frames):
    return "\n    ".join([heading, *frames]) + "\n"


HELPER = ["wait (threading.py:3)", "run (tqdm/_monitor.py:60)", "_bootstrap (threading.py:9)"]


@pytest.mark.parametrize(
    "pasted",
    [
        lambda frames: thread('Thread 9 (idle): "Thread-4 (forward_thread_func)"', frames),
        lambda frames: thread("Thread 8 (idle)", HELPER) + thread("Thread 9 (active)", frames),
        lambda frames: thread('Thread 8 (idle): "Thread-1"', HELPER) + thread('Thread 9 (idle): "MainThread"', frames),
        lambda frames: thread("```", frames) + "```\n",
    ],
    ids=["one thread", "no names", "main thread last", "frames alone"],
)
def test_a_dump_with_no_process_line(pasted):
    ranks = "".join(f"rank {rank}:\n{pasted(frames)}" for rank, frames in enumerate((REDUCE, LOCK, REDUCE)))
    assert seen(f"py-spy shows this.\n{ranks}") == ([1], [([0, 2], "collective"), ([1], "jit-lock")])


def test_helpers_of_one_name_are_no_further_processes():
    feeder = thread('Thread 8 (idle): "QueueFeederThread"', HELPER)
    assert seen(thread('Thread 9 (idle): "MainThread"', LOCK) + feeder * 3) == ([], [([], "jit-lock")])


def test_a_chain_of_calls_that_someone_typed_is_no_dump():
    assert not seen(thread("The wrong value comes from:", LOCK))


# As py-spy shows an actor of Ray 2.61 that runs a compiled graph.
RAYS_LOOP = ["Worker.main_loop (ray/_private/worker.py:1067)", "<module> (ray/_private/workers/default_worker.py:329)"]
RAYS_GRAPH = [
    "do_exec_tasks (ray/dag/compiled_dag_node.py:246)",
    "FunctionActorManager._make_actor_method_executor.<locals>.actor_method_executor (ray/_private/function_manager.py:7)",
]


def as_faulthandler(frames):
    parts = (re.fullmatch(r"(?:.*\.)?(.+) \((.+):(\d+)\)", frame).groups() for frame in frames)
    lines = (f'File "/env/site-packages/{file}", line {line} in {function}' for function, file, line in parts)
    return thread("Thread 0x00007f (most recent call first):", lines) + "\n"


@pytest.mark.parametrize(
    "dumped",
    [
        lambda frames: spied("ray::RayWorkerWrapper.__ray_call__", RAYS_LOOP) + thread('Thread 7 (idle): "Dummy-1"', frames),
        lambda frames: as_faulthandler(frames) + as_faulthandler(RAYS_LOOP),
    ],
    ids=["py-spy", "faulthandler"],
)  # fmt: skip
def test_rays_compiled_graph_runs_the_model_in_another_thread(dumped):
    stacks = (REDUCE, REDUCE, LOCK)
    text = "".join(f"rank {rank}:\n{dumped([*frames, *RAYS_GRAPH])}" for rank, frames in enumerate(stacks))
    assert seen(text) == ([2], [([0, 1], "collective"), ([2], "jit-lock")])


def test_a_channel_that_timed_out_is_a_hang():
    error = "ray.exceptions.RayChannelTimeoutError: System error: Timed out waiting for object available to read."
    assert diagtools.diagnose(f"vllm serve org/m -pp 2\n{error}\n").report_kind == "hang"


def test_a_channel_that_timed_out_is_a_known_symptom():
    error = (
        "ray.exceptions.RayChannelTimeoutError: System error: If the execution is expected to take a long time, increase "
        "RAY_CGRAPH_get_timeout which is currently 10 seconds. Otherwise, this may indicate that the execution is hanging."
    )
    (found,) = diagtools.diagnose(f"vllm serve org/m -pp 2\n{error}\n").to_dict()["findings"]
    assert found["id"] == "engine-hang-watchdog" and "`RAY_CGRAPH_get_timeout=40`" in found["advice"][-1]


def logged(message, times=3):
    return "".join(f"INFO 09-17 18:0{minute}:39 [utils.py:70] {message}\n" for minute in range(times))


NO_TOKENS = "Avg prompt throughput: 0.0 tokens/s, Avg generation throughput: 0.0 tokens/s, Running: {} reqs"
ENGINES = "Waiting for 1 local, 0 remote core engine proc(s) to start."


@pytest.mark.parametrize(
    ("log", "is_a_hang"),
    [
        (logged(ENGINES), True),
        (logged(NO_TOKENS.format(4)) + 'INFO:     127.0.0.1:5 - "GET /health HTTP/1.1" 200 OK\n', True),
        ("[2025-10-03 20:42:19 TP1] No available block found in 60 second.\n" * 3, True),
        (logged(ENGINES, 2), False),
        (logged(ENGINES) + logged("Loading weights took 3 seconds", 1), False),
        (logged(NO_TOKENS.format(0)), False),
        (logged(ENGINES) + "ValueError: no room\n", False),
        ("".join(f"(Worker_TP{rank} pid={rank}) {logged(ENGINES, 1)}" for rank in range(4)), False),
    ],
    ids=["engines", "no tokens", "queue", "twice", "it goes on", "idle", "a crash", "once in each rank"],
)
def test_a_log_that_ends_by_repeating_that_it_waits(log, is_a_hang):
    diagnosis = only_what_is_needed(diagtools.diagnose(f"vllm serve org/m\n{log}"))
    assert (diagnosis.report_kind == "hang", "ends by repeating" in str(diagnosis)) == (is_a_hang, is_a_hang)


def signalled(rank, by=" rank 0"):
    return (
        f"[rank{rank}]:[E214 06:46:22.34 ProcessGroupNCCL.cpp:1870] [PG ID 0 PG GUID 0(default_pg) Rank {rank}] Received "
        f"a dump signal due to a collective timeout from {by} and we will try our best to dump the debug info. "
        "Last enqueued NCCL work: -1, last completed NCCL work: -1.This is most likely caused by incorrect usages\n"
    )


def stuck(*ranks):
    return "".join(timeout(rank, 9) + signalled(rank, "this local rank") for rank in ranks)


@pytest.mark.parametrize(
    ("log", "odd"),
    [
        (stuck(0, 1, 3) + signalled(2), [2]),
        ("vllm serve org/m -tp 4\n" + stuck(0, 1, 2) + signalled(3), [3]),
        ("vllm serve org/m -tp 4 -pp 2\n" + stuck(4, 6, 7) + "".join(map(signalled, (0, 1, 2, 3, 5))), [5]),
        (stuck(0, 1, 3) + signalled(2, "this local rank"), []),
        (stuck(0, 1, 3) + signalled(2) + timeout(2, 9), []),
        ("vllm serve org/m -tp 4\n" + stuck(0) + signalled(1) + signalled(2) + signalled(3), []),
        (stuck(0, 3) + timeout(1, 9).replace("\n", " [repeated 2x across cluster]\n") + signalled(2), []),
        (timeout(0, 9, "SEND") + status(0, 9, 8) + timeout(1, 4, "COALESCED") + status(1, 4, 3), []),
    ],
    ids=["late", "the last", "not another stage", "cut", "a moment later", "the first alone", "merged", "sends"],
)
def test_a_rank_that_only_heard_of_the_timeout(log, odd):
    assert seen(log)[0] == odd


def test_a_large_log_keeps_every_rank():
    filler = "INFO 01-01 00:00:00 [loggers.py:1] Running: 0 reqs\n" * 20_000
    lines = "".join(timeout(rank, 9 - (rank == 5)) + filler[:51_000] for rank in range(16))
    assert seen(filler + lines + filler) == seen(lines.replace(filler[:51_000], ""))
    stacks = workers(*[REDUCE] * 5, LOCK, REDUCE).replace("Process", f"{filler[:51_000]}Process")
    assert seen(filler + stacks + filler)[0] == [5]


def test_the_odd_rank_is_drawn_on_its_gpu_and_stored():
    launch = "CUDA_VISIBLE_DEVICES=4,5,6,7 vllm serve org/m -tp 4\n"
    diagnosis = diagtools.diagnose(dump(count=8) + launch + workers(REDUCE, REDUCE, LOCK, REDUCE))
    assert [gpu for gpu, one in waiters_by_gpu(diagnosis.stall, diagnosis.report).items() if one.is_odd] == [6]
    pages = [render_document(".html", one, []) for one in (diagnosis, diagtools.diagnose(dump(count=8) + launch))]
    assert figures_in(pages[0])[0] != figures_in(pages[1])[0]
    assert diagtools.load(diagnosis.to_dict()).stall == diagnosis.stall
    assert diagnosis.worth_posting and "Rank 2 is the odd one" in render_document(".md", diagnosis, [])


def test_ranks_of_several_nodes_are_not_drawn_on_one():
    diagnosis = diagtools.diagnose(f"{dump(count=2)}vllm serve org/m -tp 4\n{workers(REDUCE, LOCK)}")
    assert diagnosis.stall.unheard_ranks == (2, 3) and not waiters_by_gpu(diagnosis.stall, diagnosis.report)


def test_a_shared_notebook_keeps_what_shows_the_hang_and_no_idle_stack():
    waiting = "INFO 09-17 18:01:39 [shm_broadcast.py:705] No available shared memory broadcast block found in 60 s\n"
    assert "waiting for a worker" in str(only_what_is_needed(diagtools.diagnose(f"It hangs\n\n{waiting}")))
    assert only_what_is_needed(diagtools.diagnose(workers(REDUCE, LOCK))).stall.odd_ranks == (1,)
    crashed = diagtools.diagnose(f"ValueError: no room\n\n{workers(REDUCE, LOCK)}")
    assert crashed.report.stacks and not only_what_is_needed(crashed).report.stacks
