"""Hold a trace to the answers that the engine's own code gave in a replay."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools.analysis.decisions.choice import Choice
from diagtools.analysis.decisions.trace import Input, Walk
from diagtools.facts.fact import Fact
from diagtools.facts.report import ReplayedAnswer


def held_to(
    answers: Sequence[ReplayedAnswer], choice: Choice, inputs: dict[str, Input], walks: list[Walk]
) -> tuple[dict[str, Input], list[Walk]]:
    """Return the inputs and the walks that agree with each answer. If none does, they all end at that answer."""
    for one in answers:
        if one.decision != choice.id or one.step not in choice.stages or one.answer is None:
            continue
        if agreeing := [walk for walk in walks if _answer_of(walk, one.step) == one.answer]:
            walks = agreeing
            continue
        name = f"replayed {one.step}"
        inputs = {**inputs, name: Input("the replay", Fact(one.answer, origin="measured"), (one.answer,))}
        earlier = list(choice.stages)[: list(choice.stages).index(one.step)]
        for walk in walks:
            walk.answers = {step: answer for step, answer in walk.answers.items() if step in earlier}
            walk.answers[one.step] = (one.answer, (name,))
            walk.outcome, walk.notes = one.leads_to or walk.outcome, []
    return inputs, walks


def _answer_of(walk: Walk, step: str) -> str | None:
    return walk.answers[step][0].partition(",")[0] if step in walk.answers else None  # a page can have a remark
