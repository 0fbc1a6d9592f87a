"""GPUs in a row: NVLink above them, NUMA nodes and their NICs below."""

from __future__ import annotations

from collections import Counter
from itertools import combinations, groupby

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Arc, FancyBboxPatch

from diagtools.facts.report import Report
from diagtools.facts.topology import Topology
from diagtools.failures.drawing import BAD, GOOD, NEUTRAL
from diagtools.text import printable, shorten
from diagtools.views.canvas import render_png

_TOP, _HALF_WIDTH = 0.55, 0.4
_SWITCH_Y = 1.15
_NEAR = ("PIX", "PXB")  # behind the same PCIe switch
_DASHES = ("solid", (0, (4, 2)), (0, (1, 1.5)), (0, (5, 2, 1, 2)))


def draw_topology(report: Report) -> bytes:
    topology = report.topology
    assert topology
    order = sorted(range(topology.gpus), key=lambda gpu: (len(topology.numa[gpu] or ""), topology.numa[gpu] or "", gpu))
    x = {gpu: float(position) for position, gpu in enumerate(order)}
    switched = [island for island in topology.nvlink_islands or () if topology.is_switched(island)]
    on_switch = {gpu for island in switched for gpu in island}
    pairs = [(a, b) for a, b in combinations(range(topology.gpus), 2) if topology.nvlinks(a, b) and a not in on_switch]
    nics = _nearest_nics(topology)
    top = max([_SWITCH_Y + 0.5 if switched else _TOP + 0.1, *(_TOP + _rise(x[a] - x[b]) + 0.25 for a, b in pairs)])
    bottom = -0.75 - 0.5 * bool(nics)
    width = max(topology.gpus + 0.3, 6)
    scale = min(1.05, 13 / width)
    height = (top - bottom) * scale + 0.75

    def draw(figure: Figure) -> None:
        axes = figure.add_axes((0, 0.35 / height, 1, 1 - 0.75 / height))
        middle = (topology.gpus - 1) / 2
        axes.set(xlim=(middle - width / 2, middle + width / 2), ylim=(bottom, top))
        axes.set_axis_off()
        figure.text(0.5, 1 - 0.22 / height, _title(report, topology), ha="center", va="center", weight="bold")
        _draw_numa(axes, topology, order, bottom)
        for island in switched:
            _draw_switch(axes, [x[gpu] for gpu in island], topology.mesh_width(island))
        legend = _draw_links(axes, topology, pairs, x)
        for gpu in order:
            _draw_gpu(axes, report, gpu, x[gpu], nics.get(gpu, []))
        if not any(topology.nvlinks(a, b) for a in order for b in order) and topology.gpus > 1:
            legend.append(Line2D([], [], linestyle="none", label="no NVLink is shown: the GPUs talk over PCIe"))
        if far := len(topology.nics) - sum(map(len, nics.values())):
            legend.append(Line2D([], [], linestyle="none", label=f"{far} NIC{'s' * (far > 1)} on no GPU's PCIe switch"))
        if legend:
            figure.legend(handles=legend, loc="lower center", ncols=len(legend), frameon=False, fontsize=9)

    return render_png((width * scale, height), draw)


def _title(report: Report, topology: Topology) -> str:
    names = Counter(gpu.name for gpu in report.system.gpus or ())
    named = ", ".join(f"{count} x {name}" for name, count in names.items())
    return (
        shorten(printable(named), 64)
        if names.total() == topology.gpus
        else f"{topology.gpus} GPU{'s' * (topology.gpus > 1)}"
    )


def _rise(distance: float) -> float:
    return 0.15 + 0.22 * abs(distance)


def _nearest_nics(topology: Topology) -> dict[int, list[str]]:
    """Each NIC under one GPU on its PCIe switch, spread over the GPUs that share the switch."""
    under: dict[int, list[str]] = {}
    for position, nic in enumerate(topology.nics):
        near = [gpu for gpu in range(topology.gpus) if topology.nic_links[gpu][position] in _NEAR]
        if near:
            best = min(near, key=lambda gpu: (topology.nic_links[gpu][position], len(under.get(gpu, ()))))
            under.setdefault(best, []).append(nic)
    return under


def _box(axes: Axes, left: float, bottom: float, width: float, height: float, **style: object) -> None:
    shape = "round,pad=0,rounding_size=0.06"
    axes.add_patch(FancyBboxPatch((left, bottom), width, height, boxstyle=shape, **style))  # type: ignore[arg-type]


def _draw_numa(axes: Axes, topology: Topology, order: list[int], bottom: float) -> None:
    for node, members in groupby(enumerate(order), key=lambda member: topology.numa[member[1]]):
        places = [position for position, _ in members]
        left, width = places[0] - 0.47, len(places) - 0.06
        _box(axes, left, bottom + 0.1, width, _TOP - bottom - 0.35, facecolor="#EEEEEE", edgecolor="none", zorder=0)
        label = f"NUMA {shorten(printable(node), 5 * len(places))}" if node else "NUMA unknown"
        axes.text(left + width / 2, bottom + 0.27, label, ha="center", va="center", fontsize=9, color=NEUTRAL)


def _draw_switch(axes: Axes, places: list[float], links: int | None) -> None:
    left, right = min(places) - _HALF_WIDTH, max(places) + _HALF_WIDTH
    _box(axes, left, _SWITCH_Y, right - left, 0.38, color=GOOD)
    label = f"NVSwitch (inferred): NV{links} between every pair"
    axes.text((left + right) / 2, _SWITCH_Y + 0.18, label, ha="center", va="center", color="white", fontsize=9.5)
    axes.vlines(places, _TOP, _SWITCH_Y, color=GOOD, linewidth=3)


def _draw_links(axes: Axes, topology: Topology, pairs: list[tuple[int, int]], x: dict[int, float]) -> list[Line2D]:
    widths = sorted({topology.nvlinks(a, b) for a, b in pairs}, reverse=True)
    dashes = {links: _DASHES[position % len(_DASHES)] for position, links in enumerate(widths)}
    for a, b in pairs:
        span, dash = abs(x[a] - x[b]), dashes[topology.nvlinks(a, b)]
        centre = ((x[a] + x[b]) / 2, _TOP)
        axes.add_patch(Arc(centre, span, 2 * _rise(span), theta2=180, color=GOOD, linewidth=2, linestyle=dash))
    return [
        Line2D([], [], color=GOOD, linewidth=2, linestyle=dash, label=f"{links} NVLink{'s' * (links > 1)}")  # type: ignore[arg-type]
        for links, dash in dashes.items()
    ]


def _draw_gpu(axes: Axes, report: Report, gpu: int, x: float, nics: list[str]) -> None:
    topology = report.topology
    assert topology
    islands = topology.nvlink_islands or []
    stranded = [gpu] in islands and len(islands) < topology.gpus
    hidden = report.visible_gpus is not None and gpu not in report.visible_gpus
    colour = BAD if stranded else "#8A8A8A" if hidden else "#222222"
    style = {"linestyle": "dashed" if hidden else "solid", "linewidth": 2.6 if stranded else 1.3}
    _box(axes, x - _HALF_WIDTH, 0, 2 * _HALF_WIDTH, _TOP, facecolor="white", edgecolor=colour, zorder=2, **style)
    axes.text(
        x,
        _TOP / 2,
        f"GPU {gpu}",
        ha="center",
        va="center",
        color=colour,
        weight="normal" if hidden else "bold",
        fontsize=9.5,
    )
    if stranded or hidden:
        note = "no NVLink" if stranded else "not visible"
        axes.text(x, 0.1, note, ha="center", va="center", color=colour, fontsize=7.5)
    if nics:
        label = shorten(printable(nics[0]), 9) + (f" +{len(nics) - 1}" if len(nics) > 1 else "")
        axes.vlines(x, -0.35, 0, color=NEUTRAL, linewidth=1)
        box = {"boxstyle": "round,pad=0.3", "facecolor": "white", "edgecolor": NEUTRAL}
        axes.text(x, -0.45, label, ha="center", va="center", fontsize=8, bbox=box)
