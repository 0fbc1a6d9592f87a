"""The sections of a triage page."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from diagtools.analysis.clues.stall import Stall, waiters_by_gpu
from diagtools.analysis.conditions.questions import version_fact
from diagtools.analysis.matching.failure import Finding
from diagtools.engines.registry import SERVERS, TITLES
from diagtools.facts.crash_site import crash_site
from diagtools.facts.fact import Fact, Origin, Place
from diagtools.facts.logged_error import Error
from diagtools.facts.report import Report
from diagtools.output.views import clue_text, timing_page, words
from diagtools.output.views import decision_section as decision_views
from diagtools.output.views.blocks import Block, Folded, Heading, Items, Links, Paragraph, Picture, Table, Verbatim
from diagtools.output.views.terminal import Terminal
from diagtools.tasks.bench.subjects import SUBJECTS
from diagtools.tasks.bench.timing import recorded_timing
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.errors import InputError
from diagtools.util.text import clipped, code, listing, shorten

if TYPE_CHECKING:
    from diagtools.output.views.replay_against_trace import Difference

FRAMES_SHOWN = 5
MENTIONS_SHOWN = 10
_MESSAGE_LINES = 25
_SETTINGS_SHOWN = 120
_CHANGES_SHOWN = 20


def verdict(diagnosis: Diagnosis, *, is_searched: bool = False, advice_label: str = "What to do.") -> list[Block]:
    """Return the top of a triage page: the verdict, the error, and what to do or ask."""
    label, sentence = words.verdict(diagnosis)
    blocks: list[Block] = [Paragraph(sentence, label, "bad" if diagnosis.findings else "plain")]
    if root := diagnosis.report.root_error:
        blocks.append(Verbatim("\n".join(shorten(line, 400) for line in (root.headline, root.telling_line) if line)))
    known = diagnosis.explanation or diagnosis.symptom
    if known and known.version_note:
        blocks.append(Paragraph(known.version_note, "Version."))
    if not diagnosis.explanation:
        blocks += _clues(diagnosis)
    if steps := words.next_steps(diagnosis, is_searched=is_searched):
        blocks += [Paragraph("", advice_label), Items(steps)]
    if not diagnosis.explanation and (questions := clue_text.to_ask(diagnosis)):
        blocks += [Paragraph("", "What to ask."), Items(questions)]
    if known:
        blocks += [Paragraph(caution, "Warning.") for caution in known.cautions]
    blocks += [
        Paragraph(words.aside(diagnosis, other), f"{other.confidence.capitalize()}: {code(other.id)}.")
        for other in diagnosis.findings
        if other is not known
    ]
    return blocks + [Paragraph(warning, "Note.") for warning in diagnosis.warnings]


def _clues(diagnosis: Diagnosis) -> list[Block]:
    said = {
        "Where.": " ".join(clue_text.where(diagnosis)),
        "Stall.": " ".join(clue_text.stall(diagnosis)),
        "Suspects.": " ".join(clue_text.suspects(diagnosis)),
        "Regression.": " ".join(clue_text.regression(diagnosis)),
        "Not the defaults:": clue_text.changed(diagnosis, _CHANGES_SHOWN),
    }
    return [Paragraph(text, label) for label, text in said.items() if text]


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
    gpu_row = ["GPUs", words.gpus(report), _basis("reported", system.gpus[0].place, None) if system.gpus else ""]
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
    fabric, on_gpus = words.fabric(report.environment), waiters_by_gpu(stall, report) if stall else {}
    sentence = f"{fabric[0].upper()}{fabric[1:]}."
    if on_gpus:
        sentence += " Each rank is drawn on the visible GPU of its number, which is where an engine puts it by default."

    def draw() -> bytes:
        from diagtools.output.views.topology_figure import draw_topology

        return draw_topology(report, on_gpus)

    return [Paragraph(sentence), Picture(draw, f"Topology: {fabric}")]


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
    known = diagnosis.findings
    return [block for found in known for block in _finding(found)] or [Paragraph("No known failure fits.")]


def decisions(diagnosis: Diagnosis) -> list[Block]:
    """Return the section on what vLLM chooses for this launch."""
    return decision_views.section(diagnosis.decisions)


def timings(diagnosis: Diagnosis) -> list[Block]:
    """Return the recorded timings that are relevant to the findings. The reporter's own machine may differ."""
    blocks: list[Block] = []
    for name in _timed(diagnosis):
        blocks += timing_page.page(recorded_timing(name))
        blocks.append(Paragraph(f"To measure it on a machine with GPUs: `diagtools bench {name}`."))
    return blocks or [Paragraph("No timing is relevant to this report.")]


def _timed(diagnosis: Diagnosis) -> list[str]:
    return [subject.id for subject in SUBJECTS if not set(subject.bears_on).isdisjoint(diagnosis.failure_ids)]


SECTIONS: dict[str, tuple[str, Callable[[Diagnosis], list[Block]]]] = {
    "machine": ("The reporter's machine", machine),
    "topology": ("NVLink topology", topology),
    "error": ("The root error", error),
    "findings": ("Known failures", findings),
    "decisions": ("Fallback decisions", decisions),
    "timings": ("Timings", timings),
}


def parts_of(diagnosis: Diagnosis) -> list[str]:
    """Return the names of the sections that have something to say."""
    wanted = {"decisions": bool(diagnosis.decisions), "timings": bool(_timed(diagnosis))}
    return [part for part in SECTIONS if wanted.get(part, True)]


def page(diagnosis: Diagnosis) -> list[Block]:
    """Return the verdict, then each section that has something to say."""
    return [*verdict(diagnosis), *details(diagnosis)]


def part(diagnosis: Diagnosis, name: str) -> list[Block]:
    """Return the verdict or one section, for `diagnosis.show(name)`."""
    if name == "verdict":
        return verdict(diagnosis)
    if name.startswith("decisions:"):  # only those with the ids that follow
        ids = name.partition(":")[2].split(",")
        return decision_views.section([decision for decision in diagnosis.decisions if decision.id in ids])
    if name not in SECTIONS:
        raise InputError(f"there is no part called {name!r}; the parts are verdict, {', '.join(SECTIONS)}")
    return SECTIONS[name][1](diagnosis)


def text(diagnosis: Diagnosis, terminal: Terminal) -> str:
    """Return the one-screen summary that `triage` prints."""
    return terminal.diagnosis(diagnosis)


def details(diagnosis: Diagnosis, differences: Sequence[Difference] = ()) -> list[Block]:
    """Return the sections below the verdict, each under its heading. `differences` correct the decisions."""
    blocks: list[Block] = []
    for name in parts_of(diagnosis):
        title, section = SECTIONS[name]
        shown = decision_views.section(diagnosis.decisions, differences) if name == "decisions" else section(diagnosis)
        blocks += [Heading(title), *shown]
    return blocks


def prediction(finding: Finding) -> list[Block]:
    """Return the blocks that warn of a failure that `check` predicts."""
    return [
        Heading(f"At risk of {code(finding.id)}", 3),
        Paragraph(f"{finding.title}. {finding.cause}"),
        *_evidence_and_advice(finding),
    ]


def _finding(finding: Finding) -> list[Block]:
    return [
        Heading(f"{code(finding.id)}: {finding.confidence}", 3),
        Paragraph(f"{finding.cause} It is {finding.confidence}: {words.CONFIDENCE[finding.confidence]}."),
        *_evidence_and_advice(finding),
    ]


def _evidence(finding: Finding) -> list[Block]:
    quoted = "\n".join(f"{quote.place}: {shorten(quote.text, 400)}" for quote in finding.evidence)
    blocks: list[Block] = []
    if quoted:
        blocks.append(Verbatim(quoted))
    if finding.details:
        blocks.append(Items(finding.details))
    return blocks


def _evidence_and_advice(finding: Finding) -> list[Block]:
    blocks = _evidence(finding)
    if finding.conditions:
        blocks.append(conditions(finding))
    if finding.version_note:
        blocks.append(Paragraph(finding.version_note, "Version."))
    blocks += [Paragraph("", "What to do."), Items(finding.advice)]
    blocks += [Paragraph(caution, "Warning.") for caution in finding.cautions]
    if finding.links:
        blocks.append(Links(finding.links))
    return blocks


def conditions(finding: Finding) -> Table:
    """Return a table of a finding's conditions: whether each holds, and where its value comes from."""
    rows = [
        [c.question, words.answer(c), "" if c.value is None else code(c.value, 80), _basis(c.origin, c.place, c.note)]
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
