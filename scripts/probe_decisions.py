"""Make the table of vLLM's decisions, by running each release's own code in the sandbox."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from packaging.version import Version

from diagtools.engines.decision_table import Tree
from diagtools.tasks.reproduce.worker_process import Worker
from diagtools.upstream.build import Build, UnavailableError
from diagtools.upstream.cache import get_release

PROBES = ("all2all", "allreduce", "attention", "flashinfer", "hybrid_block")
_CHILD = Path(__file__).with_name("probes") / "child.py"
_SECONDS = 200


def probe_releases(releases: Iterable[Version]) -> dict[str, dict[str, Tree]]:
    """Return, for each question, the releases in which its answers changed.

    Raises UnavailableError if a probe does not run on a release.
    """
    table: dict[str, dict[str, Tree]] = {}
    consulted: list[set[str]] = []
    with contextlib.closing(Worker(sys.executable)) as worker:
        for release in releases:
            build = get_release("vllm", str(release))
            consulted.append(set())
            for probe in PROBES:
                observed = _run(worker, probe, build)
                consulted[-1].update(observed["consulted"])
                for question, tree in observed["trees"].items():
                    earlier = table.setdefault(question, {})
                    if list(earlier.values())[-1:] != [tree]:
                        earlier[str(release)] = tree
    # A placeholder is false and never fails, so a new one can steer vLLM unseen.
    if len(consulted) > 1 and (new := consulted[-1] - consulted[-2]):
        print(f"vLLM {release} is the first to use these, which were empty in the probes: {', '.join(sorted(new))}")
    return table


def _run(worker: Worker, probe: str, build: Build) -> dict[str, Any]:
    job = {"script": str(_CHILD), "builds": [dataclasses.asdict(build)], "settings": {"probe": probe}}
    answer = worker.run({**job, "time_limit": _SECONDS})
    if answer.get("outcome") != "healthy":
        why = (answer.get("error") or {}).get("traceback") or answer.get("reason") or answer
        raise UnavailableError(f"scripts/probes/{probe}.py does not run on {build.version}:\n{why}")
    return dict(answer["observed"])


def table_text(table: dict[str, dict[str, Tree]]) -> str:
    """Return the table as it is committed."""
    return _text(dict(table), "") + "\n"


def _text(tree: Tree, indent: str) -> str:
    """A tree has one line if that is short, and else one for each branch."""
    whole = json.dumps(tree)
    if isinstance(tree, str) or len(indent + whole) <= 80:
        return whole
    lines = [f"{indent}  {json.dumps(test)}: {_text(below, indent + '  ')}" for test, below in tree.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
