"""A check before launch as a page."""

from __future__ import annotations

from diagtools.output.views import decision_section, triage_page, words
from diagtools.output.views.blocks import Block, Heading, Items, Paragraph
from diagtools.tasks.machine.check import Check
from diagtools.util.text import code


def page(check: Check, *, brief: bool = False) -> list[Block]:
    """Return the verdict, then the risks, the problems and what vLLM will choose."""
    report = check.report
    problems = [seen.text for seen in check.uncovered_remarks if seen.is_problem]
    seen_for_sure = {check.covered_by(seen) for seen in check.remarks if seen.is_problem}
    risks = sum(finding.risk_only and finding.id not in seen_for_sure for finding in check.findings)
    count = len(problems) + len(check.findings) - risks
    judged = bool(report.system.package("vllm").value)
    if count:
        verdict = f"{count} problem{'s' * (count > 1)} found."
    elif not judged:
        verdict = "Not judged."
    else:
        verdict = "No problem found." if report.launches else "The machine and its packages look fine."
    verdict += f" {risks} risk{'s' * (risks > 1)} to know of." * bool(risks)
    if not judged:
        told = "Without vLLM, the known failures could not be looked for."
    elif report.launches:
        told = "Checked: this machine, its packages and the command."
    else:
        told = "No command was given, so no launch was checked."
    blocks: list[Block] = [
        Paragraph(told, verdict, "bad" if count else "good" if judged and report.launches else "plain"),
        Paragraph(words.machine(report)),
    ]
    for finding in check.findings:
        blocks += triage_page.prediction(finding)
    if problems:
        blocks += [Heading("Problems", 3), Items(problems)]
    if check.decisions:
        chosen = (
            [Items(decision_section.in_brief(check.decisions))] if brief else decision_section.section(check.decisions)
        )
        blocks += [Heading("What vLLM will choose", 3 if brief else 2), *chosen]
    if check.possible:
        hint = " Add `-- vllm serve ...` to settle it." * (not report.launches)
        blocks += [
            Heading("Not ruled out", 3),
            Paragraph(f"These releases have the failure, but a condition is unknown.{hint}"),
            Items([f"{code(found.id)}, if: {'; '.join(found.unknown)}." for found in check.possible]),
        ]
    if notes := [seen.text for seen in check.uncovered_remarks if not seen.is_problem]:
        blocks += [Heading("Notes", 3), Items(notes)]
    return blocks + (
        [] if brief or not report.topology else [Heading("NVLink topology", 3), *triage_page.topology_of(report)]
    )
