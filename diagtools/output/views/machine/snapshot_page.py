"""A snapshot as a page, and as the dump to paste into an issue."""

from __future__ import annotations

from diagtools.analysis.health import health_remarks
from diagtools.facts import fields
from diagtools.output.views.machine import machine_words
from diagtools.output.views.machine.snapshot_dump import to_dump
from diagtools.output.views.render.blocks import Block, Folded, Paragraph, Table, Verbatim
from diagtools.output.views.terminal import Terminal
from diagtools.output.views.triage import triage_sections
from diagtools.tasks.machine.snapshot import Snapshot
from diagtools.util.text import code

_OVERVIEW = ("driver", "driver_cuda", "torch_cuda", "flashinfer_nvcc", "python", "shm_size_mib")


def page(snapshot: Snapshot) -> list[Block]:
    """Return the main facts and the topology, with the whole dump folded below."""
    report = snapshot.report
    system = report.system
    facts = {"vLLM": system.package("vllm"), "FlashInfer": system.package("flashinfer-python")}
    facts |= {"torch": system.package("torch"), **{fields.MACHINE[key].label: system.fact(key) for key in _OVERVIEW}}
    rows = []
    for name, fact in facts.items():
        missing = "none" if fact.gap else "unknown"
        rows.append([name, code(fact.value) if fact.value else f"{missing}: {code(fact.note)}"])
    return [
        *(Paragraph(seen.text, "Problem." if seen.is_problem else "Note.") for seen in health_remarks(report)),
        Table(["", "Value"], [["GPUs", machine_words.gpus(report)], *rows]),
        *triage_sections.topology_of(report),
        Folded("The whole dump", [Verbatim(text(snapshot))]),
    ]


def text(snapshot: Snapshot, terminal: Terminal | None = None) -> str:
    """Return the dump. It is never wrapped or coloured, since programs read it."""
    return to_dump(snapshot.report, snapshot.printed, snapshot.version)
