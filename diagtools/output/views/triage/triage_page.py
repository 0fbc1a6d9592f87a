"""A diagnosis as a page: the verdict, and then the details."""

from __future__ import annotations

from collections.abc import Mapping

from diagtools.facts.report import LIVE_SECRET
from diagtools.output.views.render.blocks import Block, Paragraph, labelled_list
from diagtools.output.views.terminal import Terminal
from diagtools.output.views.triage import clue_text, conclusion_text, decision_section, verdict_words
from diagtools.output.views.triage.triage_details import details
from diagtools.output.views.triage.triage_sections import SECTIONS
from diagtools.tasks.conclusion.conclusion import ActionKind, Conclusion
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.errors import InputError
from diagtools.util.text import code

_CHANGES_SHOWN = 20


def verdict(
    diagnosis: Diagnosis, conclusion: Conclusion, phrases: Mapping[ActionKind, str] = conclusion_text.BY_COMMAND
) -> list[Block]:
    """Return the top of a triage page: the rules' verdict, the error, and what the conclusion says to do or ask."""
    label, sentence = verdict_words.verdict(diagnosis)
    blocks: list[Block] = [Paragraph(sentence, label, "bad" if diagnosis.findings else "plain")]
    if root := diagnosis.report.root_error:
        blocks.append(verdict_words.error_lines(root))
    known = diagnosis.main_finding
    if known and known.about_the_version:
        blocks.append(Paragraph(known.about_the_version, "Version."))
    if not diagnosis.explanation:
        blocks += _clues(diagnosis)
    blocks += labelled_list("What to do.", verdict_words.next_steps(diagnosis, conclusion, phrases))
    blocks += labelled_list("What to ask.", conclusion.values_of("send"))
    if known:
        blocks += verdict_words.warnings(known)
    if LIVE_SECRET in diagnosis.warnings:
        blocks.append(Paragraph(LIVE_SECRET, "Warning."))
    return blocks


def asides(diagnosis: Diagnosis) -> list[Block]:
    """Return a line for each finding that the verdict is not about, and the notes on the report."""
    blocks: list[Block] = [
        Paragraph(verdict_words.aside(diagnosis, other), f"{other.confidence.capitalize()}: {code(other.id)}.")
        for other in diagnosis.findings
        if other is not diagnosis.main_finding
    ]
    return blocks + [Paragraph(warning, "Note.") for warning in diagnosis.warnings if warning != LIVE_SECRET]


def _clues(diagnosis: Diagnosis) -> list[Block]:
    said = {
        "Where.": " ".join(clue_text.where(diagnosis)),
        "Stall.": " ".join(clue_text.stall(diagnosis)),
        "Suspects.": " ".join(clue_text.suspects(diagnosis)),
        "Regression.": " ".join(clue_text.regression(diagnosis)),
        "Not the defaults:": clue_text.changed(diagnosis, _CHANGES_SHOWN),
    }
    return [Paragraph(text, label) for label, text in said.items() if text]


def page(diagnosis: Diagnosis) -> list[Block]:
    """Return the verdict, then the details."""
    return [*part(diagnosis, "verdict"), *details(diagnosis)]


def part(diagnosis: Diagnosis, name: str) -> list[Block]:
    """Return the verdict, the details or one section, for `diagnosis.show(name)`."""
    kind, has_ids, ids = name.partition(":")
    decisions = [decision for decision in diagnosis.decisions if not has_ids or decision.id in ids.split(",")]
    if name == "verdict":
        return [*verdict(diagnosis, diagnosis.conclusion), *asides(diagnosis)]
    if kind == "details":
        return details(diagnosis, decisions=decisions)
    if kind == "decisions":
        return decision_section.section(decisions)
    if name not in SECTIONS:
        raise InputError(f"there is no part called {name!r}; the parts are verdict, details, {', '.join(SECTIONS)}")
    return SECTIONS[name](diagnosis)


def text(diagnosis: Diagnosis, terminal: Terminal) -> str:
    """Return the one-screen summary that `triage` prints."""
    return terminal.diagnosis(diagnosis)
