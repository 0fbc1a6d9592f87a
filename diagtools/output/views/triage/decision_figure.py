"""A decision as a flow chart: a row for each question, its answers side by side, and the path taken lit up."""

from __future__ import annotations

import textwrap
from typing import Any

from diagtools.analysis.decisions.attention import OVER_LIMIT
from diagtools.analysis.decisions.decide import Decision
from diagtools.analysis.decisions.trace import Step
from diagtools.output.views.render.canvas import Axes, Figure, render_png
from diagtools.output.views.triage.decision_checks import is_bound_to_fail, is_certain
from diagtools.util.drawing import BAD, GOOD, NEUTRAL, blank_axes
from diagtools.util.text import listing, printable, shorten

_WIDTH, _ROW, _LEFT, _ANSWERS = 7.8, 0.62, 3.1, 4.6  # inches; it must be legible beside the controls of its panel
_FAINT = "#9A9A9A"
_FATAL = ("crash", "error")
_MOST_ANSWERS = 5


def draw_decision(decision: Decision) -> bytes:
    """Return a PNG of the decision as a flow chart."""
    steps = [step for step in decision.steps if step.reached != "never"]
    height = _ROW * (len(steps) + 1) + 0.45

    def draw(figure: Figure) -> None:
        axes = blank_axes(figure)
        axes.text(0.15, 0.25, f"{decision.title} in vLLM {listing(decision.releases)}", weight="bold", va="center")
        if not all(map(is_certain, steps)):
            legend = "dashed: open, since an input is unknown"
            axes.text(_WIDTH - 0.15, 0.25, legend, ha="right", va="center", color=NEUTRAL, fontsize=8.5)
        boxes = _outcomes(axes, decision, 0.8 + _ROW * len(steps))
        for row, step in enumerate(steps):
            _question(axes, step, 0.8 + _ROW * row, row)
            boxes |= _answers(axes, step, 0.8 + _ROW * row, is_last=step is steps[-1])
        for step in steps:
            for edge in step.edges:
                ends = boxes.get((step.id, edge.answer)), boxes.get((edge.step, edge.then))
                # An answer that ends the decision early names its outcome, so no arrow must cross the chart.
                if all(ends) and (edge.step or step is steps[-1]):
                    _arrow(axes, *ends, certain=is_certain(step) and len(step.edges) == 1)

    return render_png((_WIDTH, height), draw)


def _question(axes: Axes, step: Step, y: float, row: int) -> None:
    axes.axhspan(y - _ROW / 2, y + _ROW / 2, color="#F4F4F4" if row % 2 == 0 else "white", linewidth=0, zorder=0)
    # The inputs that were given explain most; the defaults are in the table.
    given = [used for used in step.inputs if used.origin != "default"]
    detail = ", ".join(f"{used.name.rpartition('.')[2]} = {used.value or '?'}" for used in given)
    if step.inputs and not given:
        detail = "by default"
    lines = textwrap.wrap(printable(detail).replace(" = ", "\xa0=\xa0"), 52, max_lines=2, placeholder="…")
    axes.text(0.15, y - 0.17, step.question, va="center", fontsize=9.5)
    axes.text(0.15, y - 0.05, "\n".join(lines), va="top", fontsize=7.8, color=NEUTRAL)


def _box(axes: Axes, x: float, y: float, text: str, colour: str, state: str, size: float = 9) -> Any:
    """Draw one answer or outcome. `state` is "taken", "open" (it may be taken) or "passed" (it is not)."""
    frame = {
        "boxstyle": "round,pad=0.35",
        "facecolor": colour if state == "taken" else "white",
        "edgecolor": _FAINT if state == "passed" else colour,
        "linestyle": "--" if state == "open" else "-",
        "linewidth": 0.6 if state == "passed" else 1.5,
    }
    ink = {"taken": "white", "open": colour, "passed": _FAINT}[state]
    weight = "bold" if state == "taken" else "normal"
    return axes.text(
        x, y, printable(text), ha="center", va="center", color=ink, weight=weight, fontsize=size, bbox=frame, zorder=3
    )


def _answers(axes: Axes, step: Step, y: float, *, is_last: bool) -> dict[tuple[str | None, str], Any]:
    options = step.options if len(step.options) <= _MOST_ANSWERS else step.possible[:_MOST_ANSWERS]
    boxes: dict[tuple[str | None, str], Any] = {}
    for position, answer in enumerate(options):
        state = "passed"
        if answer in step.possible:
            state = "taken" if is_certain(step) else "open"
        ends = [edge.then for edge in step.edges if edge.answer == answer and edge.step is None]
        colour = BAD if set(ends) & set(_FATAL) or OVER_LIMIT in answer else GOOD
        text = textwrap.fill(shorten(answer, 44), 48 // len(options) + 2, break_long_words=False)
        if ends and not is_last:
            text += f" → {shorten(' or '.join(ends), 20)}"
        boxes[step.id, answer] = _box(axes, _LEFT + _ANSWERS * (position + 0.5) / len(options), y, text, colour, state)
    return boxes


def _arrow(axes: Axes, source: Any, target: Any, *, certain: bool) -> None:
    style = {
        "arrowstyle": "-|>",
        "color": GOOD,
        "linewidth": 1.8 if certain else 0.9,
        "linestyle": "-" if certain else "--",
    }
    ends = {"patchA": source.get_bbox_patch(), "patchB": target.get_bbox_patch(), "shrinkA": 1, "shrinkB": 1}
    axes.annotate("", target.get_position(), source.get_position(), arrowprops=style | ends, zorder=4)


def _outcomes(axes: Axes, decision: Decision, y: float) -> dict[tuple[str | None, str], Any]:
    edges = [edge for step in decision.steps for edge in step.edges if edge.step is None]
    outcomes = list(dict.fromkeys(edge.then for edge in edges))[:_MOST_ANSWERS]
    label = f"Our trace; the log says {shorten(decision.outcome, 24)}" if decision.disagrees else "Outcome"
    axes.text(0.15, y, printable(label), va="center", fontsize=10, weight="bold")
    is_fatal = is_bound_to_fail(decision)
    state, size = ("taken", 11) if len(outcomes) == 1 else ("open", 9.5)
    boxes: dict[tuple[str | None, str], Any] = {}
    for position, outcome in enumerate(outcomes):
        text = shorten(outcome, 32) + (", which fails on this page" if is_fatal and outcome not in _FATAL else "")
        colour = BAD if is_fatal or outcome in _FATAL else GOOD
        x = _LEFT + _ANSWERS * (position + 0.5) / len(outcomes)
        boxes[None, outcome] = _box(axes, x, y, text, colour, state, size)
    return boxes
