"""Run a backlog's jobs on a running Ray cluster, whose nodes have diagtools installed."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence

from diagtools.tasks.backlog.main_job import Done, Job, run_job
from diagtools.tasks.replay.replayer import BYTES_A_RUN
from diagtools.util.errors import InputError

_RETRIES = 2  # after its worker or its node died
_CHECK_SECONDS = 30


def on_ray(jobs: Sequence[Job]) -> Iterator[tuple[int, Done]]:
    """Yield each job's place and its result, as they end. Raises InputError if there is no cluster to run them."""
    try:
        import ray
    except ImportError as error:
        raise InputError("--ray needs Ray, in the version that the cluster has") from error
    try:
        # With no address Ray would start a new cluster.
        ray.init(address=os.environ.get("RAY_ADDRESS") or "auto", logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(f"no Ray cluster could be joined ({type(error).__name__}); RAY_ADDRESS names one") from None
    try:
        task = ray.remote(num_cpus=1, memory=BYTES_A_RUN, max_retries=_RETRIES)(run_job)
        pending = {task.remote(job): place for place, job in enumerate(jobs)}
        while pending:
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            if not any(node.get("CPU", 0) >= 1 and node.get("memory", 0) >= BYTES_A_RUN for node in nodes):
                raise InputError(f"no node of the Ray cluster has a CPU and {BYTES_A_RUN >> 30} GiB for a run")
            for ready in ray.wait(list(pending), timeout=_CHECK_SECONDS)[0]:
                try:
                    done = ray.get(ready)
                except ray.exceptions.RayError as error:  # its text would name the host
                    done = Done(why_not=f"Ray could not run it ({type(error).__name__}). Is diagtools on every node?")
                yield pending.pop(ready), done
    finally:
        ray.shutdown()
