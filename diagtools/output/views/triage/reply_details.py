"""The fold under a reply: what the note rests on. It names no file of the triager's."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools.analysis.decisions.decide import Decision
from diagtools.analysis.matching.failure import Finding
from diagtools.output.views.leads import leads_page
from diagtools.output.views.render.blocks import Block, Folded, Items, Paragraph, Picture, Table, Verbatim
from diagtools.output.views.replay import replay_proof
from diagtools.output.views.reproduce import run_words
from diagtools.output.views.reproduce.reproduction_overview import overview
from diagtools.output.views.triage import clue_text, decision_section, stall_text, verdict_words
from diagtools.tasks.conclusion.conclusion import Conclusion
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code, shorten


def details(
    diagnosis: Diagnosis,
    conclusion: Conclusion,
    results: Sequence[Reproduction],
    leads: Leads | None,
    replay: Replay | None,
) -> list[Block]:
    """Return the error that was taken as the root, each finding's evidence, the runs, and the traces that matter."""
    blocks: list[Block] = []
    if root := diagnosis.report.root_error:
        blocks += [Paragraph("", "The first error:"), verdict_words.error_lines(root)]
    stall = diagnosis.stall
    said = [] if diagnosis.explanation else [*clue_text.where(diagnosis), *clue_text.regression(diagnosis)]
    if stall and not stall.is_telling:
        said += stall_text.sentences(stall)
    if said:
        blocks.append(Paragraph(" ".join(said)))
    for finding in diagnosis.findings:
        blocks += _finding(diagnosis, finding)
    if results:
        named = [f"{code(result.id)}: {text}" for result in results for text in run_words.stand_ins(result.runs)]
        blocks += overview(results, with_figure=False)
        if named:
            blocks.append(Folded("Simulated parts", [Items(named)]))
    return [
        *blocks,
        *replay_proof.basis(conclusion, replay),
        *leads_page.skew_reply(leads, in_the_error=False),
        *_traces(diagnosis.decisions),
    ]


def _finding(diagnosis: Diagnosis, finding: Finding) -> list[Block]:
    is_the_main_one = finding is diagnosis.main_finding
    sentence = f"{finding.title}." if is_the_main_one else verdict_words.aside(diagnosis, finding)
    blocks: list[Block] = [Paragraph(sentence, f"{code(finding.id)} ({finding.confidence}):")]
    if quoted := [shorten(quote.text, 400) for quote in finding.evidence if quote.signature != "error"]:
        blocks.append(Verbatim("\n".join(quoted)))
    if finding.details:
        blocks.append(Items(finding.details))
    if not is_the_main_one:
        blocks += verdict_words.warnings(finding)
    if finding.conditions:
        blocks.append(
            Table(["Condition", "Holds"], [[one.question, verdict_words.answer(one)] for one in finding.conditions])
        )
    return blocks


def _traces(found: Sequence[Decision]) -> list[Block]:
    """Only a trace that ends in an error, or that the log or a replay contradicts. The notebook has the others."""
    blocks: list[Block] = []
    for decision in found:
        if decision.overruled:
            blocks.append(Paragraph(" ".join(decision.replayed), f"{decision.title}."))
        elif decision.steps and (decision.outcome in ("crash", "error") or decision.disagrees):
            title = f"{decision.title}: {decision_section.summary(decision)}"
            blocks += [Paragraph("", title), Picture(bytes, title, decision_section.mermaid(decision))]
            if decision.notes:
                blocks.append(Items(decision.notes))
    return blocks
