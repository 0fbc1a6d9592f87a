"""Let vLLM's executor wait, on its own message queue, for a worker that is slow to answer."""

from __future__ import annotations

import collections
import threading
from types import SimpleNamespace
from typing import Any

from diagtools.rules import NotApplicableError, Observation, Sandbox

STALL_SECONDS = 1
LIMIT = "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS"
QUEUES = "vllm.distributed.device_communicators.shm_broadcast"
ANSWER = "the step's output"


def run(sandbox: Sandbox, timeout: float = 0.1) -> Observation:
    home = sandbox.find(LIMIT, "vllm/v1/executor/multiproc_executor")
    if home is None:
        raise NotApplicableError(f"this build's executor does not read {LIMIT}")
    sandbox.stand_in(f"the worker, a thread that answers after {STALL_SECONDS} s")
    sandbox.stand_in("the executor's start-up: it is handed its queues, and starts no process")
    sandbox.stand_in(f"`{LIMIT}`, given as a fraction of a second where the default is 300")
    sandbox.stand_in("the queues' sockets, so only their shared memory is used", get_open_zmq_ipc_path=lambda: "none")
    sandbox.allow("vllm.envs", QUEUES)
    setattr(sandbox.load("vllm.envs"), LIMIT, timeout)
    module, queue_class = sandbox.load(home), sandbox.load(QUEUES).MessageQueue
    calls, answers = (queue_class(1, 1, max_chunk_bytes=4096) for _ in range(2))
    reader = queue_class.create_from_handle(answers.export_handle(), 0)
    executor = _executor(module, calls, reader)
    worker = threading.Timer(STALL_SECONDS, answers.enqueue, [(module.WorkerProc.ResponseStatus.SUCCESS.value, ANSWER)])
    # The reply is pickled, and the status must compare equal to what comes back.
    module.WorkerProc.ResponseStatus = SimpleNamespace(**{s.name: s.value for s in module.WorkerProc.ResponseStatus})
    observed = {"stall_seconds": STALL_SECONDS, "timeout_seconds": timeout}
    worker.start()
    try:
        output = executor.execute_model(None)
    except TimeoutError as error:
        if "RPC call to execute_model timed out" not in str(error):
            raise
        summary = f"the executor gave up after {timeout} s on a step that takes {STALL_SECONDS} s"
        return Observation(summary, "reported-error", observed, error)
    finally:
        worker.cancel()
        for queue in (calls, answers):
            queue.buffer.shared_memory.unlink()
    if output != ANSWER:
        raise RuntimeError(f"the executor returned {output!r}")
    return Observation(f"the executor waited out a step of {STALL_SECONDS} s", None, observed)


def _executor(module: Any, calls: Any, answers: Any) -> Any:
    executor = object.__new__(module.MultiprocExecutor)
    vars(executor).update(
        dict.fromkeys(("io_thread_pool", "kv_output_aggregator", "ec_output_aggregator", "shutdown_event")),
        is_failed=False,
        has_connector=False,
        parallel_config=SimpleNamespace(pipeline_parallel_size=1),
        scheduler_config=SimpleNamespace(async_scheduling=False),
        output_rank=0,
        rpc_broadcast_mq=calls,
        response_mqs=[answers],
        workers=[SimpleNamespace(worker_response_mq=answers)],
        futures_queue=collections.deque(),
    )
    return executor
