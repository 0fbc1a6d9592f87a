"""The reply to paste into the issue: verdict, fix, evidence, trace, and what to ask."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools._version import __version__
from diagtools.analysis.clues.to_ask import ASK_DUMP_OF, ASK_LAUNCH
from diagtools.analysis.decisions.decide import Decision
from diagtools.analysis.decisions.shared_inputs import ASK_DUMP
from diagtools.output.views import (
    clue_text,
    decision_section,
    first_screen,
    leads_page,
    replay_proof,
    triage_page,
    words,
)
from diagtools.output.views.blocks import Block, Folded, Heading, Items, Links, Paragraph, Picture, Verbatim
from diagtools.output.views.replay_against_trace import Difference, differences
from diagtools.output.views.reproduction_overview import overview
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code

NO_URL = "DIAGTOOLS_GIT_URL"  # stands in the reply where diagtools' own URL is not known


def reply(
    diagnosis: Diagnosis,
    results: Sequence[Reproduction],
    source: str | None,
    leads: Leads | None = None,
    replay: Replay | None = None,
) -> list[Block]:
    """Return the blocks of the reply to a report. `source` is the URL where the reporter can get diagtools.

    Of a `replay` it holds only what that proves, and of the `leads` only what is strong or certain.
    """
    known = diagnosis.explanation
    links = [Links(known.links)] if known and known.links else []
    return [
        *first_screen.opening(diagnosis, leads, replay, to_reporter=True),
        *links,
        *_evidence(diagnosis, results),
        *replay_proof.basis(diagnosis, replay),
        *leads_page.skew_reply(leads),
        *_traces(diagnosis.decisions, differences(diagnosis.report, diagnosis.decisions, replay)),
        *([] if first_screen.offers_a_fix(leads, replay) else _questions(diagnosis, source)),
        Paragraph(f"Triaged with diagtools {__version__}."),
    ]


def _evidence(diagnosis: Diagnosis, results: Sequence[Reproduction]) -> list[Block]:
    blocks: list[Block] = [Heading("Evidence", 3), Paragraph(words.machine(diagnosis.report))]
    for finding in diagnosis.findings:
        blocks.append(Paragraph(finding.cause, f"{code(finding.id)}:"))
        blocks += triage_page.evidence(finding)
        if finding.conditions:
            blocks.append(Folded("Its conditions", [triage_page.conditions(finding)]))
    if diagnosis.report.errors:
        blocks.append(Folded("The root error", triage_page.error(diagnosis)))
    if results:
        named = [f"{code(result.id)}: {text}" for result in results for text in words.stand_ins(result.runs)]
        blocks += overview(results)
        if named:
            blocks.append(Folded("Stand-ins", [Items(named)]))
    return blocks


def _traces(found: Sequence[Decision], corrections: Sequence[Difference]) -> list[Block]:
    blocks: list[Block] = []
    for decision in found:
        if overruled := [one.sentence for one in corrections if one.decision == decision.id and one.overrules]:
            blocks.append(Paragraph(" ".join(overruled), f"{decision.title}."))
            continue
        if not decision.steps or decision.outcome == "not-applicable":
            continue
        title, chart = f"{decision.title}: {decision_section.summary(decision)}", decision_section.mermaid(decision)
        trace: list[Block] = [Picture(bytes, title, chart)]
        if decision.notes:
            trace.append(Items(decision.notes))
        urgent = decision.outcome in ("crash", "error") or decision.disagrees
        blocks += [Paragraph("", title), *trace] if urgent else [Folded(title, trace)]
    return [Heading("What vLLM chooses here", 3), *blocks] if blocks else []


def _questions(diagnosis: Diagnosis, source: str | None) -> list[Block]:
    report = diagnosis.report
    general = []
    if not diagnosis.explanation:
        general = clue_text.to_ask(diagnosis)
    elif not report.shows_launch:
        general = [ASK_LAUNCH]
    # The command below takes the place of the engine's own dump.
    wanted = [question for question in general if not question.startswith(ASK_DUMP_OF)]
    for finding in diagnosis.findings:
        wanted += [
            f"Whether this holds: {condition.question}." for condition in finding.conditions if condition.holds is None
        ]
        if finding.version_status == "unknown" and finding.explains_root_error and report.system.package("vllm").value:
            wanted.append("The commit of this dev build, and whether a release fails too.")
    forks = [fork for decision in diagnosis.decisions for fork in decision.forks] if not diagnosis.explanation else []
    if unknown := dict.fromkeys(code(fork.input) for fork in forks if not fork.ask.startswith(ASK_DUMP)):
        wanted.append(f"The value of: {', '.join(unknown)}.")
    blocks: list[Block] = [Heading("What we need from you", 3)]
    if wanted:
        blocks.append(Items(list(dict.fromkeys(wanted))))
    if not asks_to_collect(diagnosis):
        return blocks if wanted else []
    ask = "Please run this where it fails, and paste the output. It leaves your environment alone, and hides secrets."
    return [*blocks, Paragraph(ask), Verbatim(collect_command(source))]


def asks_to_collect(diagnosis: Diagnosis, leads: Leads | None = None, replay: Replay | None = None) -> bool:
    """Return whether the reply asks the reporter to run `diagtools collect`. With a fix to try, it asks nothing."""
    return not (diagnosis.report.system.from_our_collector or first_screen.offers_a_fix(leads, replay))


def collect_command(source: str | None) -> str:
    """Return the shell command that runs `diagtools collect` from the URL `source`."""
    # uvx gives diagtools an environment of its own. The shell finds the reporter's Python before that is on PATH.
    return f"uvx --from '{source or NO_URL}' diagtools collect --python \"$(command -v python3)\""
