"""A machine as the JSON that every command gives for one."""

from __future__ import annotations

import re
from typing import Any

from diagtools.facts import fields
from diagtools.facts.fabric import fabric_of
from diagtools.facts.fact import Fact
from diagtools.facts.report import Report
from diagtools.facts.storage import to_data
from diagtools.facts.system import CORE_FACTS, UNNAMED, Environment, Gpu
from diagtools.facts.topology import SAME_SWITCH


def describe_run(report: Report) -> dict[str, Any]:
    """Return a report's engine, platform, machine and settings as JSON data."""
    return {
        "engine": report.engine,
        "platform": report.platform,
        **describe(report.environment),
        "settings": {name: fact.value for name, fact in report.settings.items()},
        "visible_gpus": to_data(report.visible_gpus),
    }


def describe(environment: Environment) -> dict[str, Any]:
    """Return a machine as JSON data: its system, its topology, and the reason for each missing fact."""
    system = environment.system
    # The visible GPUs have a key of their own, as a list.
    keys = [key for key in (*CORE_FACTS, *system.details) if key in fields.MACHINE and key != "visible_gpus"]
    facts = {key: system.fact(key) for key in keys}
    missing = {key: fact.note for key, fact in facts.items() if fact.value is None}
    missing |= {f"packages.{name}": system.package(name).note for name in system.absent_packages}
    missing |= {name: system.details[name].note for name in ("gpus", "topology") if name in system.details}
    for gpu in system.gpus or ():
        missing |= {f"gpus.{gpu.index}.{key}": fact.note for key, fact in gpu.details.items() if fact.value is None}
    return {
        "system": {
            **{key: _typed(fact, fields.MACHINE[key]) for key, fact in facts.items()},
            "packages": {name: fact.value for name, fact in system.packages.items()},
            "gpus": None if system.gpus is None else [_gpu(gpu, environment) for gpu in system.gpus],
            "pins": to_data(system.pins),
        },
        "topology": _topology(environment),
        "missing": missing,
    }


def _typed(fact: Fact, field: fields.Field) -> Any:
    if field.kind is bool:
        return fact.switch
    if field.kind is float:
        return float(fact.value or "") if re.fullmatch(r"\d{1,9}(\.\d+)?", fact.value or "") else None
    return fact.number if field.kind is int else fact.value


def _gpu(gpu: Gpu, environment: Environment) -> dict[str, Any]:
    details = {key: _typed(fact, fields.GPU[key]) for key, fact in gpu.details.items() if key in fields.GPU}
    topology = environment.topology
    if details and topology and gpu.index < topology.gpus:
        cells = topology.nic_links[gpu.index] if topology.nics else ()
        near = [nic for nic, cell in zip(topology.nics, cells, strict=True) if cell in SAME_SWITCH]
        details |= {"numa_node": topology.numa[gpu.index], "nics": near}
    return {"index": gpu.index, "name": None if gpu.name == UNNAMED else gpu.name, **details}


def _topology(environment: Environment) -> dict[str, Any] | None:
    topology, fabric = environment.topology, fabric_of(environment)
    if topology is None:
        return None
    return {
        "gpus": topology.gpus,
        "nvlink_islands": topology.nvlink_islands,
        "complete": topology.complete,
        "fabric": fabric.kind,
        "dropped": list(fabric.dropped),
        "degraded": list(fabric.degraded),
        **{key: to_data(getattr(topology, key)) for key in ("links", "numa", "nics", "nic_links")},
        "p2p": to_data(topology.p2p) or None,
    }
