"""A stall as a row for each group of ranks: the calls that lead to where it waits."""

from __future__ import annotations

from diagtools.analysis.clues.stall import Stall, Waiters
from diagtools.output.views.render.canvas import Figure, rectangle, render_png
from diagtools.output.views.triage import stall_text
from diagtools.util.drawing import BAD, NEUTRAL, blank_axes, wrapped_name
from diagtools.util.text import printable, shorten

_MOST_GROUPS, _CELLS = 6, 3
# In inches.
_NAME, _CELL, _GAP, _TOP, _ROW = 1.25, 1.45, 0.2, 0.35, 0.6


def draw_stall(stall: Stall) -> bytes:
    """Return a PNG with the odd ranks first. What only they have is coloured."""
    groups = stall_text.odd_first(stall)[:_MOST_GROUPS]
    rows = [_calls(group, stall) for group in groups]
    usual = {
        call for group, row in zip(groups, rows, strict=True) if not stall_text.is_odd(group, stall) for call in row
    }
    across = max(map(len, rows))

    def draw(figure: Figure) -> None:
        axes = blank_axes(figure)
        axes.text(_NAME + (_CELL + _GAP) * (across - 1) + _CELL / 2, 0.22, "waits in", ha="center", fontsize=9)
        for line, (group, calls) in enumerate(zip(groups, rows, strict=True)):
            top, is_odd = _TOP + _ROW * line, stall_text.is_odd(group, stall)
            name = shorten(stall_text.who(group), 16) + ("\n(odd)" if is_odd else "")
            axes.text(_NAME - 0.1, top + 0.24, name, ha="right", va="center", fontsize=9, weight="bold")
            for column, call in enumerate(calls, across - len(calls)):
                left = _NAME + (_CELL + _GAP) * column
                stands_out = is_odd and call not in usual
                axes.add_patch(rectangle((left, top), _CELL, 0.48, fc=BAD if stands_out else "white", ec=NEUTRAL))
                text = wrapped_name(printable(call), 19)
                ink = "white" if stands_out else "black"
                axes.text(left + _CELL / 2, top + 0.24, text, ha="center", va="center", fontsize=8, color=ink)
                if column < across - 1:
                    axes.text(left + _CELL + _GAP / 2, top + 0.24, "→", ha="center", va="center", color=NEUTRAL)

    return render_png((_NAME + (_CELL + _GAP) * across, _TOP + _ROW * len(groups)), draw)


def _calls(group: Waiters, stall: Stall) -> list[str]:
    if group.waits_for is None:
        return ["has not come"]
    parts = [group.waiting_in or "collective", "" if group.number is None else f"number {group.number}", group.size]
    callers = stall_text.telling_callers(group, stall.groups)[: _CELLS - 1]
    return [*reversed(callers), " ".join(filter(None, parts))]
