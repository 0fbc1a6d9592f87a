"""The scenario that the worker runs, by its path: one probe on one release."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path

from diagtools.harness.sandbox import Sandbox
from diagtools.upstream.observation import Observation


def run(sandbox: Sandbox, probe: str) -> Observation:
    """Return the tree of each of a probe's questions, and the empty placeholders that vLLM called or tested."""
    sys.path.append(str(Path(__file__).parents[2]))  # the worker knows only of `diagtools`
    trees = importlib.import_module(f"scripts.probes.{probe}").ask(sandbox)
    return Observation("ran", observed={"trees": trees, "consulted": sorted(sandbox.consulted)})
