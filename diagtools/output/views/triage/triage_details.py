"""What follows a triage's verdict and proof. What bears on the report is open, and the rest is folded."""

from __future__ import annotations

import re
from collections.abc import Sequence

from diagtools.analysis.decisions.decide import Decision
from diagtools.facts.fabric import fabric_of
from diagtools.output.views.machine import machine_words
from diagtools.output.views.render.blocks import Block, Folded, Paragraph, under_headings
from diagtools.output.views.triage import decision_checks, decision_section, triage_sections
from diagtools.tasks.bench.subjects import SUBJECTS
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code

# A trace bears on a report whose error, frames, stall or known failure has one of its words.
_ALL_REDUCE, _ALL_TO_ALL = r"all.?reduce|mnnvl", r"all.?(?:2|to).?all|prepare_finalize|deep.?ep"
_TOPICS = {"allreduce": _ALL_REDUCE, "all2all": _ALL_TO_ALL, "attention": r"attention|attn|\bpage\b|fmha"}
_BETWEEN_GPUS = f"{_ALL_REDUCE}|{_ALL_TO_ALL}|nccl|nvlink|nvshmem|p2p|peer|multicast|symm|all.?gather|reduce.?scatter"


def details(
    diagnosis: Diagnosis, decisions: Sequence[Decision] | None = None, *, with_the_stall: bool = True
) -> list[Block]:
    """Return the sections that have something to say, with all the `decisions` or only those given."""
    sections = {
        "Where the ranks wait": triage_sections.stall(diagnosis) if with_the_stall else [],
        "The cause" if diagnosis.main_finding else "Known failures to rule out": _findings(diagnosis),
        "The errors in the log": triage_sections.error(diagnosis) if diagnosis.report.errors else [],
        "The reporter's machine": _machine(diagnosis),
        "Fallback decisions": _decisions(diagnosis, diagnosis.decisions if decisions is None else decisions),
        "Timings": _timings(diagnosis),
    }
    return under_headings(sections)


def _is_about(topic: str, diagnosis: Diagnosis) -> bool:
    error, stall, finding = diagnosis.report.located_error, diagnosis.stall, diagnosis.main_finding
    texts = [finding.title] if finding else []
    if error:
        innermost = error.frames[-triage_sections.FRAMES_SHOWN :]
        texts += [error.text[:1000], *(f"{frame.file} {frame.function}" for frame in innermost)]
    if stall:
        texts += [group.waiting_in or "" for group in stall.groups]
    return diagnosis.report_kind == "slow" or bool(re.search(topic, " ".join(texts), re.IGNORECASE))


def _findings(diagnosis: Diagnosis) -> list[Block]:
    blocks: list[Block] = []
    if main := diagnosis.main_finding:  # the verdict has its advice
        evidence = triage_sections.evidence(main, shown=diagnosis.report.root_error)
        blocks += [triage_sections.cause(main), *evidence, *triage_sections.links(main)]
    for other in diagnosis.findings:
        if other is not main:
            blocks.append(Folded(f"More on {code(other.id)}", triage_sections.in_full(other)))
    return blocks


def _machine(diagnosis: Diagnosis) -> list[Block]:
    report = diagnosis.report
    blocks: list[Block] = [Paragraph(machine_words.machine(report) or "The report names no GPU and no version.")]
    if report.topology and report.topology.gpus > 1:
        picture = triage_sections.topology(diagnosis)[1:]  # the line above has named the links
        fabric = fabric_of(report.environment)
        if diagnosis.stall or fabric.dropped or fabric.degraded or _is_about(_BETWEEN_GPUS, diagnosis):
            blocks += picture
        else:
            blocks.append(Folded("The NVLink topology", picture))
    return [*blocks, Folded("Versions and settings, and where each comes from", triage_sections.machine(diagnosis))]


def _decisions(diagnosis: Diagnosis, decisions: Sequence[Decision]) -> list[Block]:
    shown: list[Decision] = []
    folds: list[Block] = []
    for decision in decisions:
        is_telling = decision.is_fallback or decision.disagrees or decision_checks.is_bound_to_fail(decision)
        if is_telling or decision.replayed:
            shown.append(decision)
        elif not (decision.steps or decision.observed):
            continue  # nothing was traced
        elif decision.outcome != "not-applicable" and _is_about(_TOPICS[decision.id], diagnosis):
            shown.append(decision)
        else:
            title = f"{decision.title}: {decision_section.summary(decision)}"
            folds.append(Folded(title, decision_section.section([decision])[1:]))
    if not shown:
        return folds
    return [*folds, *decision_section.section(shown)]


def _timings(diagnosis: Diagnosis) -> list[Block]:
    main = diagnosis.main_finding
    blocks: list[Block] = []
    for subject in SUBJECTS:
        if main and main.id in subject.bears_on:
            blocks += triage_sections.timing(subject.id)
        elif not set(subject.bears_on).isdisjoint(diagnosis.failure_ids):
            blocks.append(Folded(subject.title, triage_sections.timing(subject.id)[1:]))
    return blocks
