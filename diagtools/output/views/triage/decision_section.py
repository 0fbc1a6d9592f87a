"""A decision in words, as a table of its steps, and as a Mermaid chart."""

from __future__ import annotations

import re
from collections.abc import Sequence

from diagtools.analysis.decisions.decide import Decision
from diagtools.analysis.decisions.trace import Fork, Used
from diagtools.output.views.render.blocks import Block, Folded, Heading, Items, Paragraph, Picture, Table
from diagtools.output.views.triage.decision_checks import is_certain
from diagtools.output.views.triage.decision_figure import draw_decision
from diagtools.util.text import code, listing, shorten

_ORIGINS = {"user": "set by you"}
_MOST_KEPT = 64
_drawn: dict[str, bytes] = {}


def summary(decision: Decision) -> str:
    """Return the outcome of a decision as a phrase, with whether the log agrees."""
    if decision.disagrees:
        return f"{code(decision.outcome)} in the log, where our trace gives {_any_of(decision.possible)}"
    if decision.outcome == "unknown":
        known = [outcome for outcome in decision.possible if outcome != "unknown"]
        return f"unknown ({_any_of(decision.possible)})" if known else "unknown"
    phrase = code(decision.outcome)
    if decision.observed not in (None, decision.outcome):
        phrase += f" (the log shows {code(decision.observed)})"
    elif decision.observed:
        phrase += " (the log agrees)" if decision.predicted != "unknown" else " (from the log)"
    page = decision.step("page")
    phrase += f", page {code(page.value)}" if page and page.value else ""
    return f"{phrase}, as the replay shows" if decision.overruled else phrase


def _any_of(outcomes: Sequence[str]) -> str:
    return listing(map(code, outcomes), "or")


def in_brief(decisions: Sequence[Decision]) -> list[str]:
    """Return one sentence for each decision whose outcome is known, and one for all the fallbacks in the log."""
    sentences = []
    for decision in decisions:
        is_traced = decision.steps and decision.outcome != "unknown"
        if not decision.is_fallback and decision.outcome != "not-applicable" and (is_traced or decision.observed):
            sentences.append(f"{decision.title}: {summary(decision)}.")
    if fallbacks := [f"{decision.title} ({code(decision.outcome)})" for decision in decisions if decision.is_fallback]:
        sentences.append(f"Fallbacks in the log: {', '.join(fallbacks)}.")
    return sentences


def section(decisions: Sequence[Decision]) -> list[Block]:
    """Return each traced decision with its chart and steps, then a table of the fallbacks in the log."""
    if not decisions:
        return [Paragraph("Decisions are traced only for vLLM on CUDA.")]
    traced = [decision for decision in decisions if not decision.is_fallback]
    blocks: list[Block] = []
    if any(decision.steps or decision.observed for decision in traced):
        blocks += [block for decision in traced for block in _decision(decision)]
    elif traced:
        blocks.append(Paragraph(" ".join([*traced[0].notes, *(fork.ask for fork in traced[0].forks)])))
    return blocks + _fallbacks([decision for decision in decisions if decision.is_fallback])


def _fallbacks(decisions: Sequence[Decision]) -> list[Block]:
    rows = [
        [d.title, code(d.outcome), f"{code(d.evidence.text, 200)} ({code(d.evidence.place)})", " ".join(d.notes)]
        for d in decisions
        if d.evidence
    ]
    blocks: list[Block] = [
        Heading("Fallbacks in the log", 3),
        Paragraph(
            "Here the engine continued without something that it normally uses. A later error may follow from that."
        ),
        Table(["What", "Now", "The log says", "Meaning"], rows),
    ]
    return blocks if rows else []


def _decision(decision: Decision) -> list[Block]:
    def draw() -> bytes:
        # A chart is slow to draw, and a panel shows the same ones again after most changes.
        if (key := repr(decision)) not in _drawn:
            if len(_drawn) >= _MOST_KEPT:
                _drawn.clear()
            _drawn[key] = draw_decision(decision)
        return _drawn[key]

    blocks: list[Block] = [Heading(f"{decision.title}: {summary(decision)}", 3)]
    blocks += map(Paragraph, decision.replayed)
    if decision.evidence:
        label = "The log disagrees with our trace, so we follow the log." if decision.disagrees else ""
        blocks.append(Paragraph(f"{code(decision.evidence.place)} says {code(decision.evidence.text)}", label))
    reached = [step for step in decision.steps if step.reached != "never"]
    if reached and decision.outcome != "not-applicable":
        blocks.append(Picture(draw, f"{decision.title}: {decision.outcome}", mermaid(decision)))
    if remarks := [*map(_fork, decision.forks), *decision.notes]:
        blocks.append(Items(remarks))
    rows = [[step.question, _any_of(step.possible), "; ".join(map(_used, step.inputs))] for step in reached]
    title = f"The steps and their inputs, for vLLM {listing(decision.releases)}"
    return blocks + ([Folded(title, [Table(["Step", "Answer", "Inputs"], rows)])] if rows else [])


def _fork(fork: Fork) -> str:
    branches = "; ".join(f"{code(values)} → {_any_of(outcomes[:4])}" for values, outcomes in fork.branches.items())
    unknown = f"Unknown: {code(fork.input)}."
    return f"{unknown} {branches}. {fork.ask}" if branches else f"{unknown} {fork.ask}"


def _used(used: Used) -> str:
    if used.value is None:
        return f"{code(used.name)} is unknown"
    if used.place and used.origin != "inferred":
        basis: str | None = code(used.place)
    else:
        basis = _ORIGINS.get(used.origin or "", used.origin)
    note = f": {used.note}" if used.note else ""
    return f"{code(used.name)} = {code(used.value, 60)} ({basis}{note})"


def mermaid(decision: Decision) -> str:
    """Return a decision as a Mermaid flow chart.

    Thick arrows are the path taken. Dotted arrows are paths that are possible because an input is unknown.
    """
    reached = [step for step in decision.steps if step.reached != "never"]
    lines = ["flowchart TD"]
    ends: dict[str, str] = {}
    for step in reached:
        lines.append(f'    ask_{step.id}["{_label(step.question)}"]')
        arrow = "==>" if is_certain(step) else "-.->"
        targets = []
        for edge in step.edges:
            target = f"ask_{edge.step}" if edge.step else ends.setdefault(edge.then, f"outcome_{len(ends)}")
            targets.append((edge.answer, target))
        for answer, target in dict.fromkeys(targets):
            lines.append(f'    ask_{step.id} {arrow}|"{_label(answer)}"| {target}')
    lines += [f'    {node}(["{_label(outcome)}"])' for outcome, node in ends.items()]
    return "\n".join(lines)


def _label(text: str) -> str:
    # A name may come from the report, and Mermaid takes HTML and directives in a label.
    return re.sub(r"[^A-Za-z0-9 _.,?'-]", " ", shorten(text, 60))
