"""A check before launch as a page."""

from __future__ import annotations

from diagtools.output.views.machine import machine_words
from diagtools.output.views.render.blocks import Block, Heading, Items, Paragraph, Tone
from diagtools.output.views.triage import decision_section, triage_sections
from diagtools.output.views.words import counted
from diagtools.tasks.machine.check import Check
from diagtools.util.text import code


def page(check: Check, *, brief: bool = False) -> list[Block]:
    """Return the verdict, then the risks, the problems and what vLLM will choose."""
    report = check.report
    problems = [seen.text for seen in check.uncovered_remarks if seen.is_problem]
    blocks: list[Block] = [_verdict(check, len(problems))]
    if check.unchecked:
        blocks.append(Items([remark.text for remark in check.unchecked]))
    if machine := machine_words.machine(report):
        blocks.append(Paragraph(machine))
    for finding in check.findings:
        blocks += triage_sections.prediction(finding)
    if problems:
        blocks += [Heading("Problems", 3), Items(problems)]
    if check.decisions and not brief:
        blocks += [Heading("What vLLM will choose"), *decision_section.section(check.decisions)]
    elif settled := decision_section.in_brief(check.decisions):
        blocks += [Heading("What vLLM will choose", 3), Items(settled)]
    if check.possible:
        hint = "" if report.launches else " The launch command would settle it (`-- vllm serve ...`)."
        blocks += [
            Heading("Not ruled out", 3),
            Paragraph(f"These releases have the failure, but a condition is unknown.{hint}"),
            Items([f"{code(found.id)}, if: {'; '.join(found.unknown)}." for found in check.possible]),
        ]
    if notes := [seen.text for seen in check.uncovered_remarks if not seen.is_problem and seen not in check.unchecked]:
        blocks += [Heading("Notes", 3), Items(notes)]
    if report.topology and not brief:
        blocks += [Heading("NVLink topology", 3), *triage_sections.topology_of(report)]
    return blocks


def _verdict(check: Check, other_problems: int) -> Paragraph:
    seen_for_sure = {check.covered_by(seen) for seen in check.remarks if seen.is_problem}
    risks = sum(finding.risk_only and finding.id not in seen_for_sure for finding in check.findings)
    problems = other_problems + len(check.findings) - risks
    tone: Tone = "plain"
    if problems:
        verdict, tone = f"{counted(problems, 'problem')} found.", "bad"
    elif not _has_the_engine(check):
        verdict = "Not judged."
    elif check.unchecked:
        verdict = "Only part of the command was checked."
    elif check.report.launches:
        verdict, tone = "No problem found.", "good"
    else:
        verdict = _without_a_command(check)
    if risks:
        verdict += f" {counted(risks, 'risk')} to know of."
    return Paragraph(_scope(check), verdict, tone)


def _has_the_engine(check: Check) -> bool:
    return bool(check.report.system.package(check.engine.package).value)


def _without_a_command(check: Check) -> str:
    if check.saw_packages:
        return "The machine and its packages look fine."
    return "The machine looks fine for this release." if check.saw_machine else "No problem is known for these GPUs."


def _scope(check: Check) -> str:
    if not _has_the_engine(check):
        lacking = check.engine.title if check.saw_packages else f"a release of {check.engine.title}"
        return f"Without {lacking}, the known failures could not be looked for."
    if not check.report.launches:
        return "No command was given, so no launch was checked."
    if check.saw_packages:
        return "Checked: this machine, its packages and the command."
    if check.saw_machine:
        return "Checked: this machine and the command, for this release. The packages installed here do not count."
    return "Checked: the command, for this release and these GPUs. No machine was inspected."
