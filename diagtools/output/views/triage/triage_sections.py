"""The sections below a triage's verdict, each in full."""

from __future__ import annotations

from collections.abc import Callable

from diagtools.analysis.clues.stall import Stall, waiters_by_gpu
from diagtools.analysis.conditions.questions import version_fact
from diagtools.analysis.matching.failure import Finding
from diagtools.engines.registry import SERVERS, TITLES
from diagtools.facts.crash_site import crash_site
from diagtools.facts.fact import Fact, Origin, Place
from diagtools.facts.logged_error import Error
from diagtools.facts.report import Report
from diagtools.output.views.machine import machine_words, timing_page
from diagtools.output.views.machine.topology_figure import draw_topology
from diagtools.output.views.render.blocks import (
    Block,
    Folded,
    Heading,
    Items,
    Links,
    Paragraph,
    Picture,
    Table,
    Verbatim,
    labelled_list,
)
from diagtools.output.views.triage import clue_text, decision_section, verdict_words
from diagtools.output.views.triage.stall_figure import draw_stall
from diagtools.output.views.words import capitalised
from diagtools.tasks.bench.subjects import SUBJECTS
from diagtools.tasks.bench.timing import recorded_timing
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import clipped, code, listing, shorten

FRAMES_SHOWN = 5
MENTIONS_SHOWN = 10
_MESSAGE_LINES = 25
_SETTINGS_SHOWN = 120
_WHERE_RANKS_ARE_DRAWN = "Each rank is drawn on the visible GPU of its number, where an engine puts it by default."


def machine(diagnosis: Diagnosis) -> list[Block]:
    """Return the section on the reporter's GPUs, versions and settings."""
    report = diagnosis.report
    system = report.system
    engine = report.engine if report.engine in SERVERS else "vllm"
    facts = {
        TITLES[engine]: system.package(engine),
        "FlashInfer": version_fact(report, "flashinfer-python"),
        "torch": system.package("torch"),
        "Python": system.python,
        "NVIDIA driver": system.driver,
        "torch's CUDA build": system.torch_cuda,
        "OS": system.os,
        "CPU": system.cpu,
    }
    gpu_row = [
        "GPUs",
        machine_words.gpus(report),
        _basis("reported", system.gpus[0].place, None) if system.gpus else "",
    ]
    blocks: list[Block] = [Table(["", "Value", "From"], [gpu_row, *_rows(facts, plain_names=True)])]
    # The launch command's own settings come first; a dump's variables can run to hundreds.
    settings = {**report.given, **report.launch_settings, **report.logged} | report.settings
    if settings:
        table = Table(["Setting", "Value", "From"], _rows(settings)[:_SETTINGS_SHOWN])
        blocks.append(Folded(f"Settings in force ({len(settings)})", [table]))
    if report.mentioned:
        named = [code(f"{name}={fact.value}") for name, fact in list(report.mentioned.items())[:MENTIONS_SHOWN]]
        blocks.append(Paragraph(f"Only mentioned in the text, so not taken as set: {listing(named)}."))
    return blocks


def topology(diagnosis: Diagnosis) -> list[Block]:
    """Return the section on how the reporter's GPUs are linked."""
    return topology_of(diagnosis.report, diagnosis.stall)


def topology_of(report: Report, stall: Stall | None = None) -> list[Block]:
    """Return a sentence and a figure of how a report's GPUs are linked, or the reason that there is no figure."""
    if report.system.gpus == ():
        return [Paragraph("The machine has no GPU.")]
    if report.topology is None:
        return [Paragraph("The report has no `nvidia-smi topo -m` matrix.")]
    fabric = machine_words.fabric(report.environment)
    on_gpus = waiters_by_gpu(stall, report) if stall else {}

    picture = Picture(lambda: draw_topology(report, on_gpus), f"Topology: {fabric}")
    blocks: list[Block] = [Paragraph(f"{capitalised(fabric)}."), picture]
    return [*blocks, Paragraph(_WHERE_RANKS_ARE_DRAWN)] if on_gpus else blocks


def stall(diagnosis: Diagnosis) -> list[Block]:
    """Return the figure of where the ranks wait, if the report shows a stall."""
    found = diagnosis.stall
    if not (found and found.groups):
        return []

    return [Picture(lambda: draw_stall(found), "Where each rank waits, and under which callers")]


def error(diagnosis: Diagnosis) -> list[Block]:
    """Return the section with the root error's traceback and the other errors in the log."""
    report = diagnosis.report
    root, site = report.located_error, crash_site(report)
    blocks: list[Block] = [] if root else [Paragraph("The report shows no root error.")]
    if root:
        where = f"At {code(root.place)}" + (f", in {listing(map(code, root.processes[:8]))}" if root.processes else "")
        raised = f" Raised under {code(site.function)} ({code(f'{site.file}:{site.line}')})." if site else ""
        if root.raising_line:
            raised = f" The line {code(root.raising_line)} raised it. {clue_text.THINNED}"
        blocks += [Paragraph(f"{where}.{raised}"), Verbatim(_traceback(root))]
    roles = {"follow-on": "follows from another", "handled": "handled", "other": "a further error"}
    others = [[code(e.headline, 160), roles[e.role], code(e.place)] for e in report.errors if e is not root]
    return blocks + ([Table(["Also in the log", "Role", "At"], others)] if others else [])


def findings(diagnosis: Diagnosis) -> list[Block]:
    """Return the section with each finding, its evidence and its advice."""
    blocks: list[Block] = []
    for finding in diagnosis.findings:
        blocks += [Heading(f"{code(finding.id)}: {finding.confidence}", 3), *in_full(finding)]
    return blocks or [Paragraph("No known failure fits.")]


def decisions(diagnosis: Diagnosis) -> list[Block]:
    """Return the section on what vLLM chooses for this launch."""
    return decision_section.section(diagnosis.decisions)


def timings(diagnosis: Diagnosis) -> list[Block]:
    """Return the recorded timings that are relevant to the findings. The reporter's own machine may differ."""
    subjects = [subject for subject in SUBJECTS if not set(subject.bears_on).isdisjoint(diagnosis.failure_ids)]
    blocks = [block for subject in subjects for block in timing(subject.id)]
    return blocks or [Paragraph("No timing is relevant to this report.")]


def timing(name: str) -> list[Block]:
    """Return one recorded timing, and how to measure it again."""
    again = Paragraph(f"To measure it on a machine with GPUs: `diagtools bench {name}`.")
    return [*timing_page.page(recorded_timing(name)), again]


SECTIONS: dict[str, Callable[[Diagnosis], list[Block]]] = {
    "machine": machine,
    "topology": topology,
    "error": error,
    "findings": findings,
    "decisions": decisions,
    "timings": timings,
}


def prediction(finding: Finding) -> list[Block]:
    """Return the blocks that warn of a failure that `check` predicts."""
    return [
        Heading(f"At risk of {code(finding.id)}", 3),
        Paragraph(f"{finding.title}. {finding.cause}"),
        *evidence(finding),
        *advice(finding),
        *links(finding),
    ]


def in_full(finding: Finding) -> list[Block]:
    """Return a finding's cause, evidence, advice and threads."""
    return [cause(finding), *evidence(finding), *advice(finding), *links(finding)]


def cause(finding: Finding) -> Paragraph:
    """Return a finding's cause, and how sure it is."""
    label = "" if finding.confidence == "symptom" else f"{finding.confidence}: "
    return Paragraph(f"{finding.cause} It is {label}{verdict_words.CONFIDENCE[finding.confidence]}.")


def evidence(finding: Finding, *, shown: Error | None = None) -> list[Block]:
    """Return the lines that a finding rests on, and its conditions. The error that is `shown` is not quoted again."""
    quotes = [quote for quote in finding.evidence if shown is None or quote.place != shown.place]
    blocks: list[Block] = []
    if quotes:
        blocks.append(Verbatim("\n".join(f"{quote.place}: {shorten(quote.text, 400)}" for quote in quotes)))
    if finding.details:
        blocks.append(Items(finding.details))
    if finding.conditions:
        blocks.append(_conditions(finding))
    return blocks


def advice(finding: Finding) -> list[Block]:
    """Return what a finding says of the version, what to do, and its warnings."""
    blocks: list[Block] = []
    if finding.about_the_version:
        blocks.append(Paragraph(finding.about_the_version, "Version."))
    return [*blocks, *labelled_list("What to do.", finding.advice), *verdict_words.warnings(finding)]


def links(finding: Finding) -> list[Block]:
    """Return a finding's upstream threads, if it has any."""
    return [Links(finding.links)] if finding.links else []


def _conditions(finding: Finding) -> Table:
    """Return a table of a finding's conditions: whether each holds, and where its value comes from."""
    rows = [
        [
            c.question,
            verdict_words.answer(c),
            "" if c.value is None else code(c.value, 80),
            _basis(c.origin, c.place, c.note),
        ]
        for c in finding.conditions
    ]
    return Table(["Condition", "Holds", "Value", "From"], rows)


def _rows(facts: dict[str, Fact], *, plain_names: bool = False) -> list[list[str]]:
    return [
        [name if plain_names else code(name), _value(fact), _basis(fact.origin, fact.place, fact.note)]
        for name, fact in facts.items()
    ]


def _value(fact: Fact) -> str:
    if fact.value is not None:
        return code(fact.value, 120)
    return "none" if fact.gap == "absent" else "unknown"


def _basis(origin: Origin | None, place: Place | None, note: str | None) -> str:
    marked = origin if origin in ("inferred", "default") and not (note or "").startswith("inferred") else None
    remark = ": ".join(filter(None, (marked, note)))
    return "; ".join(filter(None, (code(place) if place else None, remark)))


def _traceback(root: Error) -> str:
    hidden = len(root.frames) - FRAMES_SHOWN
    lines = [f"  ({hidden} outer frames left out)"] if hidden > 0 else []
    for frame in root.frames[-FRAMES_SHOWN:]:
        lines.append(f'  File "{frame.file}", line {frame.line}, in {frame.function}')
        if frame.code:
            lines.append(f"    {frame.code}")
    return clipped("\n".join([*lines, root.text]), len(lines) + _MESSAGE_LINES)
