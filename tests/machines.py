"""Machines for the fake driver, and Python environments to inspect."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import venv
from pathlib import Path

DRIVER = Path(__file__).parent / "ingest" / "collect" / "fake_driver"


def machine(count, links, name, capability=(9, 0), **more):
    """`links` gives a GPU's links: "switch", a peer's index as text, or None for one that is down."""
    gpus = [
        {
            "name": name,
            "uuid": f"GPU-{index + 10:02x}c0ffee-1111-2222-3333-444455556666",
            "capability": capability,
            "numa": 2 * index // count,
            "links": links(index),
        }
        for index in range(count)
    ]
    return {"gpus": gpus, **more}


def switched(**more):
    return machine(
        8, lambda _: ["switch"] * 18, "NVIDIA H100 80GB HBM3", **{"multicast": True, "fabric_state": 3, **more}
    )


def bridged(**more):
    return machine(4, lambda index: [str(index ^ 1)] * 12, "NVIDIA H100 NVL", **more)


def pcie(**more):
    return machine(4, lambda _: [], "NVIDIA L40S", (8, 9), **more)


def cube_mesh():
    return machine(8, lambda index: [str(index ^ step) for step in (1, 2, 3, 3, 4, 4)], "Tesla V100-SXM2-32GB", (7, 0))


def no_driver():
    return {"gpus": [], "lacks": ["nvml", "cuda"]}


def environment(folder, packages=None, requires=(), files=None):
    """A virtual environment with no pip. `requires` are the engine's."""
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/python*/site-packages"))
    sources = {}
    for name, version in (packages or {}).items():
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires if name == "vllm")]
        sources[f"{name.replace('-', '_')}-{version}.dist-info/METADATA"] = "\n".join(lines) + "\n\nVersion: 0\n"
        sources[f"{name.replace('-', '_')}/__init__.py"] = ""
    for path, text in (sources | (files or {})).items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_text(text)
    return str(folder / "bin" / "python")


@contextlib.contextmanager
def ray_cluster(monkeypatch, nodes):
    """Start a Ray node on loopback for each dict of variables, and yield the process that holds them."""
    loopback_only = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    # With a token of its own, Ray writes none into the home folder.
    for name, value in {**loopback_only, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}.items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, Path(__file__).with_name("ray_nodes_on_loopback.py"), *map(json.dumps, nodes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ) as ray:
        monkeypatch.setenv("RAY_ADDRESS", next(line for line in ray.stdout if line.startswith("address")).split()[1])
        yield ray
