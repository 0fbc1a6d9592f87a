from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes

from diagtools.failures.drawing import draw_rows


def draw(axes: Axes, observed: dict[str, Any]) -> None:
    cases = {
        "One node, default": observed,
        "Two nodes, default": observed["two_nodes"],
        "MNNVL requested": observed["mnnvl_requested"],
    }
    draw_rows(axes, [(label, _choice(case), case["backend"] != "mnnvl") for label, case in cases.items()])


def _choice(case: dict[str, Any]) -> str:
    if case["backend"] == "mnnvl":
        return f"mnnvl kept, mc_ptr == {case['mc_ptr']}"
    result = "fusion off" if case["backend"] == "off" else case["backend"]
    return f"destroyed → {result}" if case["destroyed"] else result
