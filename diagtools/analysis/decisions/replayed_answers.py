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
        stage = "backend" if one.step == "outcome" else one.step
        if one.decision != choice.id or stage not in choice.stages or one.answer is None:
            continue
        if agreeing := [walk for walk in walks if _agrees(walk, one)]:
            walks = agreeing
            continue
        name = f"replayed {stage}"
        inputs = {**inputs, name: Input("the replay", Fact(one.answer, origin="measured"), (one.answer,))}
        earlier = list(choice.stages)[: list(choice.stages).index(stage)]
        for walk in walks:
            walk.answers = {step: answer for step, answer in walk.answers.items() if step in earlier}
            walk.answers[stage] = (one.answer, (name,))
            walk.outcome = one.leads_to or walk.outcome
            walk.notes = []
    return inputs, walks


def _agrees(walk: Walk, one: ReplayedAnswer) -> bool:
    if one.step == "outcome":  # the backend that is tried first need not be the one that stays
        return walk.outcome == one.leads_to
    # A page can have a remark after it.
    return one.step in walk.answers and walk.answers[one.step][0].partition(",")[0] == one.answer
