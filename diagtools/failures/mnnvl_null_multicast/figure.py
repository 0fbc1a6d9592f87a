from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes

from diagtools.util.drawing import draw_rows


def draw(axes: Axes, observed: dict[str, Any]) -> None:
    if "fault" in observed:  # a run on the GPU
        kernel = {True: "illegal memory access", False: "ran, with no fault", None: "not run"}[observed["fault"]]
        choice = ("vLLM's choice", _choice(observed), observed["backend"] != "mnnvl")
        draw_rows(
            axes, [choice, ("All-reduce kernel", kernel, False if observed["fault"] else None)][: 2 - bool(choice[2])]
        )
        return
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
