"""A machine's GPUs, their links and its versions, in words."""

from __future__ import annotations

from collections import Counter

from diagtools.engines.registry import ENGINES
from diagtools.facts.fabric import fabric_of
from diagtools.facts.report import Report
from diagtools.facts.system import Environment
from diagtools.output.views.words import capitalised, plural
from diagtools.util.text import code, listing


def gpus(report: Report) -> str:
    """Return the count and model of the GPUs, and which are visible if some are hidden."""
    listed = report.system.gpus
    if not listed:
        return "GPUs unknown" if listed is None else "no GPU"
    words = listing(f"{count} x {code(name)}" for name, count in Counter(gpu.name for gpu in listed).items())
    visible = report.gpus_in_use
    if len(visible) < len(listed):
        verb = "is" if len(visible) == 1 else "are"
        words += f", of which only GPU {listing(gpu.index for gpu in visible)} {verb} visible"
    return words


def fabric(environment: Environment) -> str:
    """Return a phrase for how the GPUs are linked. The environment must have a topology."""
    topology, found = environment.topology, fabric_of(environment)
    assert topology
    islands = topology.nvlink_islands or []
    linked = [island for island in islands if len(island) > 1]
    unsure = "" if found.measured else " (inferred)"
    words = {
        None: "the matrix has gaps, so the NVLink fabric is unknown",
        "single-gpu": "a single GPU",
        "pcie": "no NVLink, PCIe only",
        "nvswitch": f"NVSwitch fabric{unsure}, {max(found.switch_links, default=0)} links from each GPU",
        "bridged-islands": f"bridged NVLink {plural('island', len(linked))} "
        + listing("+".join(map(str, island)) for island in linked),
        "direct-mesh": f"direct NVLink between all GPUs, with no switch{unsure}",
        "cube-mesh": "NVLink cube mesh: each GPU reaches four others directly",
        "partial-mesh": "direct NVLink between some pairs of GPUs",
        "nvlink": f"NVLink joins the {topology.gpus} GPUs, by a switch or directly",
    }[found.kind]
    lone = [island[0] for island in islands if len(island) == 1] if linked else list(found.dropped)
    if lone:
        words += f"; no NVLink on GPU {listing(lone)}"
    if found.degraded:
        words += f"; links missing on GPU {listing(found.degraded)}"
    return words


def machine(report: Report) -> str:
    """Return one sentence with the GPUs, their links and the main versions. It is empty if none is known."""
    system = report.system
    versions = {
        **{engine.title: system.package(engine.package) for engine in ENGINES},
        "torch": system.package("torch"),
        "Python": system.python,
    }
    known = [f"{name} {code(fact.value)}" for name, fact in versions.items() if fact.value]
    parts = [
        "" if system.gpus is None else gpus(report),
        fabric(report.environment) if report.topology else "",
        listing(known),
    ]
    sentence = "; ".join(filter(None, parts))
    if sentence and not sentence.startswith(("vLLM", "torch")):
        sentence = capitalised(sentence)
    return f"{sentence}." if sentence else ""
