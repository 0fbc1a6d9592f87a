from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes

from diagtools.util.drawing import draw_rows


def draw(axes: Axes, observed: dict[str, Any]) -> None:
    if "fault" in observed:  # a run on the GPU
        avoids_mnnvl = observed["backend"] != "mnnvl"
        rows: list[tuple[str, str, bool | None]] = [("vLLM's choice", _choice(observed), avoids_mnnvl)]
        if not avoids_mnnvl:
            rows.append(_kernel_row(observed["fault"]))
        draw_rows(axes, rows)
        return
    cases = {
        "One node, default": observed,
        "Two nodes, default": observed["two_nodes"],
        "MNNVL requested": observed["mnnvl_requested"],
    }
    draw_rows(axes, [(label, _choice(case), case["backend"] != "mnnvl") for label, case in cases.items()])


def _kernel_row(fault: bool | None) -> tuple[str, str, bool | None]:
    if fault:
        return "All-reduce kernel", "illegal memory access", False
    return "All-reduce kernel", "not run" if fault is None else "ran, with no fault", None


def _choice(case: dict[str, Any]) -> str:
    if case["backend"] == "mnnvl":
        return f"mnnvl kept, mc_ptr == {case['mc_ptr']}"
    result = "fusion off" if case["backend"] == "off" else case["backend"]
    return f"destroyed → {result}" if case["destroyed"] else result
