"""Join the running Ray cluster, and run `diagtools collect` on each node. The nodes need not have diagtools."""

from __future__ import annotations

import io
import json
import logging
import os
import time
import zipfile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from diagtools.ingest.collect.probes.run_probe import Reply

_START_SECONDS = 20  # for a node to start a worker


def probe(reply: Reply, package: str, bindings: str, seconds: str, *flags: str) -> None:
    """Send the list of nodes, then each node's snapshot as it arrives."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # With no address Ray would start a new cluster.
    ray.init(address=os.environ.get("RAY_ADDRESS") or "auto", logging_level=logging.ERROR, log_to_driver=False)
    nodes = ray.nodes()
    reply.tell("nodes", [_describe(node) for node in nodes])
    # Older Ray hides the GPUs from a task that asks for none.
    keep_gpus = {f"RAY_EXPERIMENTAL_NOSET_{name}_VISIBLE_DEVICES": "1" for name in ("CUDA", "HIP", "ROCR")}
    task = ray.remote(num_cpus=0, max_retries=0, runtime_env={"env_vars": keep_gpus})(_collect)
    bundle = ray.put(_bundle(package, bindings))
    pending = {}
    for name in (node["NodeID"] for node in nodes if node["Alive"]):
        pinned = task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(name, soft=False))
        pending[pinned.remote(bundle, ["--time-limit", seconds, *flags])] = name
    deadline = time.monotonic() + float(seconds) + _START_SECONDS
    while pending and (ready := ray.wait(list(pending), timeout=max(0, deadline - time.monotonic()))[0]):
        try:
            reply.tell(pending[ready[0]], *ray.get(ready[0]))
        except Exception as error:
            reply.tell(pending[ready[0]], None, type(error).__name__)  # its text would name the host
        del pending[ready[0]]
    for name in pending.values():
        reply.tell(name, None, f"no answer within {float(seconds) + _START_SECONDS:g} s")
    ray.shutdown()


def _describe(node: dict[str, Any]) -> dict[str, Any]:
    head = "node:__internal_head__" in node["Resources"]
    return {"id": node["NodeID"], "host": node["NodeManagerHostname"], "alive": node["Alive"], "head": head}


def _bundle(package: str, bindings: str) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as bundle:
        for folder, _, names in os.walk(package):
            for path in (os.path.join(folder, name) for name in names if not name.endswith(".pyc")):
                bundle.write(path, os.path.relpath(path, os.path.dirname(package)))
        if bindings:
            bundle.write(bindings, "pynvml.py")
    return buffer.getvalue()


def _collect(bundle: bytes, flags: list[str]) -> tuple[Any, str | None]:
    """Runs on the node, in the environment that Ray's workers have there."""
    import subprocess
    import sys
    import tempfile

    with tempfile.TemporaryDirectory(prefix="diagtools-") as folder:
        zipfile.ZipFile(io.BytesIO(bundle)).extractall(folder)
        paths = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), folder)))
        command = [sys.executable, "-m", "diagtools", "collect", "--json", *flags]
        variables = {**os.environ, "PYTHONPATH": paths}
        finished = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=variables)
    if finished.returncode:
        return None, (finished.stderr.strip().splitlines() or [f"it exited with status {finished.returncode}"])[-1]
    return json.loads(finished.stdout.splitlines()[-1]), None
