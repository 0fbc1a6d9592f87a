"""A snapshot of each node of a Ray cluster, and the node that is unlike the rest."""

from __future__ import annotations

import dataclasses
import importlib.util
import sys
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from diagtools.facts.storage import to_data
from diagtools.ingest.collect.answers import Answers
from diagtools.ingest.collect.identity import redactor_for_this_machine
from diagtools.ingest.collect.probe_processes import Children
from diagtools.ingest.collect.start_probes import time_limit_of
from diagtools.tasks.machine.comparison import Comparison, compare_reports
from diagtools.tasks.machine.snapshot import Snapshot
from diagtools.tasks.result import Result
from diagtools.util.errors import InputError
from diagtools.util.interpreters import find_python
from diagtools.util.locations import PACKAGE_FOLDER

_CONNECT_SECONDS = 30
_SPARE_SECONDS = 60  # to connect, and to start a worker on each node


@dataclass(frozen=True)
class Node:
    """One node of a Ray cluster, with its snapshot or the reason why it has none."""

    name: str
    id: str  # the start of Ray's id, by which `ray list nodes` finds it
    head: bool
    snapshot: Any = None  # as stored
    error: str | None = None


@dataclass(frozen=True, repr=False)
class Cluster(Result):
    """The snapshots of a Ray cluster's nodes, the head node first. Made by `snapshot_cluster` or `load`."""

    nodes: tuple[Node, ...]

    @cached_property
    def snapshots(self) -> dict[str, Snapshot]:
        """The snapshot of each node that gave one, by the node's name."""
        return {node.name: Snapshot.from_dict(node.snapshot) for node in self.nodes if node.snapshot}

    @cached_property
    def comparison(self) -> Comparison | None:
        """The comparison of the nodes' snapshots, or None if there are fewer than two."""
        reports = {name: snapshot.report for name, snapshot in self.snapshots.items()}
        # A head that only coordinates is meant to be unlike the workers.
        for head in (node.name for node in self.nodes if node.head and node.name in reports):
            if reports[head].system.gpus == () and len(reports) > 2 and any(r.system.gpus for r in reports.values()):
                del reports[head]
        return compare_reports(reports) if len(reports) > 1 else None

    @cached_property
    def odd_facts(self) -> dict[str, list[str]]:
        """Each node with the facts in which it is in the minority. A tie goes to the node listed first."""
        odd: dict[str, list[str]] = {}
        if self.comparison is None:
            return odd
        for difference in self.comparison.differences:
            usual = Counter(value for value in difference.values if value is not None).most_common(1)[0][0]
            for name, value in zip(self.comparison.sources, difference.values, strict=True):
                if value not in (usual, None):
                    odd.setdefault(name, []).append(difference.key)
        return odd

    @property
    def odd_nodes(self) -> list[str]:
        """The nodes that differ from most; of two nodes, the one that is not the head."""
        return list(self.odd_facts)

    @classmethod
    def from_dict(cls, document: Any) -> Cluster:
        """Open a stored cluster, with the snapshot of each node."""
        cluster = super().from_dict(document)
        _ = cluster.snapshots  # opens each snapshot, so that a damaged one fails here
        return cluster

    def _contents(self) -> dict[str, Any]:
        return {
            "nodes": to_data(self.nodes),
            "odd_nodes": self.odd_nodes,
            "comparison": self.comparison.to_dict() if self.comparison else None,
        }

    def __repr__(self) -> str:
        return f"<Cluster: {len(self.nodes)} nodes>"


def snapshot_cluster(
    *, quick: bool = False, python: str | None = None, time_limit: float | None = None, redact: bool = True
) -> Cluster:
    """Take a snapshot of each node of the running Ray cluster.

    `python` names an environment that has the cluster's Ray.
    """
    seconds = time_limit_of(time_limit, quick=quick)
    bindings = importlib.util.find_spec("pynvml")
    bindings_path = bindings.origin if bindings else None
    arguments = [PACKAGE_FOLDER, bindings_path or "", f"{seconds:g}"]
    if quick:
        arguments.append("--quick")
    if not redact:
        arguments.append("--no-redact")
    with Children(seconds + _SPARE_SECONDS) as children:
        child = children.probe([find_python(python) if python else sys.executable], "ray_nodes", *arguments)
        # Ray tries a dead address for minutes.
        if child.is_running(after=_CONNECT_SECONDS) and not any(line.startswith("['nodes'") for line in child.lines):
            raise InputError(f"the Ray cluster did not answer within {_CONNECT_SECONDS} s")
        answers = Answers(child)
    if answers.get("nodes") is None:
        if "No module named 'ray'" in (answers.trouble or ""):
            raise InputError("Ray is not installed here: add the `ray` extra, or name its Python (--python)")
        raise InputError(f"cannot join a Ray cluster: {answers.reason('nodes')}")
    listed = sorted(answers.get("nodes"), key=lambda node: (not node["head"], not node["alive"], node["host"]))
    nodes = [_node(number, node, answers, redact) for number, node in enumerate(listed, start=1)]
    return Cluster(tuple(nodes))


def _node(number: int, listed: dict[str, Any], answers: Answers, redact: bool) -> Node:
    name = f"node-{number}" if redact else f"node-{number} ({listed['host']})"
    node = Node(name, listed["id"][:8], listed["head"], answers.get(listed["id"]))
    if node.snapshot:
        return node
    error = answers.reason(listed["id"]) if listed["alive"] else "Ray lists this node as dead"
    redactor = redactor_for_this_machine()
    redactor.know("host", listed["host"])
    return dataclasses.replace(node, error=redactor.text(error) if redact else error)
