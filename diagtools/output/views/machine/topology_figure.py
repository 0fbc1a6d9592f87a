"""GPUs in a row: NVLink above them, NUMA nodes and their NICs below. Colour is never the only sign."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from itertools import combinations, groupby
from typing import Any

from diagtools.analysis.clues.stall import RankOnGpu
from diagtools.facts.fabric import fabric_of
from diagtools.facts.fields import OK
from diagtools.facts.report import Report
from diagtools.facts.system import UNNAMED
from diagtools.facts.topology import SAME_SWITCH
from diagtools.output.views.machine import machine_words
from diagtools.output.views.render.canvas import Axes, Figure, render_png
from diagtools.output.views.words import counted
from diagtools.util.drawing import BAD, GOOD, NEUTRAL
from diagtools.util.text import printable, shorten

_TOP, _HALF_WIDTH = 0.62, 0.42
_SWITCH_Y, _SWITCH_HEIGHT = 1.25, 0.4
_NIC_STEP, _NICS_SHOWN = 0.3, 3
_SAME_NODE = ("PHB", "NODE")
_DASHES: tuple[Any, ...] = ("solid", (0, (4, 2)), (0, (1, 1.5)), (0, (5, 2, 1, 2)))
_ISLAND, _NODE = "#DCEBF5", "#EEEEEE"
_TITLE_INCHES, _LEGEND_INCHES = 0.62, 0.3


def draw_topology(report: Report, stalled: Mapping[int, RankOnGpu] | None = None) -> bytes:
    """Return a PNG of the GPUs, their links, their NICs and any stalled ranks. The report must have a topology."""
    return _Drawing(report, stalled or {}).render()


def _box(axes: Axes, left: float, bottom: float, width: float, height: float, **style: Any) -> None:
    from matplotlib.patches import FancyBboxPatch

    axes.add_patch(FancyBboxPatch((left, bottom), width, height, boxstyle="round,pad=0,rounding_size=0.06", **style))


def _label(axes: Axes, x: float, y: float, text: str, **style: Any) -> None:
    axes.text(x, y, printable(text), ha="center", va="center", **style)


def _rise(distance: float) -> float:
    return 0.12 + 0.2 * min(abs(distance), 8) + 0.03 * abs(distance)


def _rank_on_it(stalled: RankOnGpu) -> str:
    """A GPU's box has no room for the callers, by which ranks may differ. The stall's own figure has them."""
    return f"rank {stalled.rank}{': odd' if stalled.is_odd else ''}"


class _Drawing:
    def __init__(self, report: Report, stalled: Mapping[int, RankOnGpu]) -> None:
        assert report.topology
        self._stalled = stalled
        self._report = report
        self._topology = report.topology
        self._fabric = fabric_of(report.environment)
        self._gpus = {gpu.index: gpu for gpu in report.system.gpus or ()}
        self._pcie_switches = self._topology.pcie_switches if self._fabric.kind == "pcie" else []
        self._order = self._gpu_order()
        self._x = {gpu: float(position) for position, gpu in enumerate(self._order)}
        pairs = () if self._fabric.switch_links else combinations(self._order, 2)
        self._pairs = [(a, b) for a, b in pairs if self._topology.nvlinks(a, b)]
        self._place_nics()

    def _gpu_order(self) -> list[int]:
        """Order the GPUs by NUMA node, then by island, so that both stay together as far as possible."""
        topology = self._topology
        islands = () if self._fabric.switch_links else self._pcie_switches or topology.nvlink_islands or ()
        first = {gpu: island[0] for island in islands for gpu in island}
        nodes = [node or "" for node in topology.numa]
        for gpu in range(1, topology.gpus):  # a lost GPU reports no node, so it stays beside its neighbour
            nodes[gpu] = nodes[gpu] or nodes[gpu - 1]
        return sorted(range(topology.gpus), key=lambda gpu: (len(nodes[gpu]), nodes[gpu], first.get(gpu, gpu), gpu))

    def _place_nics(self) -> None:
        """Put each NIC under a GPU on its PCIe switch, or else on its NUMA node. Equally near GPUs share the NICs."""
        topology = self._topology
        self._nics: dict[int, list[tuple[str, bool]]] = {}
        self._far_nics = 0
        rank = {cell: position for position, cell in enumerate((*SAME_SWITCH, *_SAME_NODE))}
        cells = [[row[nic] for row in topology.nic_links] for nic in range(len(topology.nics))]
        for nic in sorted(range(len(cells)), key=lambda nic: min(rank.get(cell, len(rank)) for cell in cells[nic])):
            if reached := [gpu for gpu in self._order if cells[nic][gpu] in rank]:
                gpu = min(reached, key=lambda gpu: (rank[cells[nic][gpu]], len(self._nics.get(gpu, ()))))
                self._nics.setdefault(gpu, []).append((topology.nics[nic], cells[nic][gpu] in SAME_SWITCH))
            else:
                self._far_nics += 1

    def render(self) -> bytes:
        count = self._topology.gpus
        arcs = [_TOP + _rise(self._x[a] - self._x[b]) + 0.42 for a, b in self._pairs]
        if self._fabric.switch_links:
            top = _SWITCH_Y + _SWITCH_HEIGHT + 0.1
        else:
            pcie_room = 0.5 if self._pcie_switches else 0
            top = max([_TOP + 0.15 + pcie_room, *arcs])
        bottom = -0.62 - _NIC_STEP * min(_NICS_SHOWN, max(map(len, self._nics.values()), default=-0.3)) - 0.1
        width = max(count + 0.3, 7)
        scale = min(1.05, 15 / width)
        legend = self._legend()
        margins = _TITLE_INCHES + _LEGEND_INCHES if legend else _TITLE_INCHES
        height = (top - bottom) * scale + margins

        def draw(figure: Figure) -> None:
            axes = figure.add_axes((0, (margins - _TITLE_INCHES) / height, 1, 1 - margins / height))
            axes.set(xlim=((count - 1 - width) / 2, (count - 1 + width) / 2), ylim=(bottom, top))
            axes.set_axis_off()
            fabric = shorten(machine_words.fabric(self._report.environment), int(width * scale * 12))
            figure.text(0.5, 1 - 0.2 / height, self._title(), ha="center", va="center", weight="bold", fontsize=11)
            figure.text(0.5, 1 - 0.45 / height, fabric, ha="center", va="center", color=NEUTRAL, fontsize=9.5)
            self._draw_numa(axes, bottom)
            self._draw_switch(axes)
            self._draw_direct_links(axes)
            self._draw_pcie_switches(axes)
            for gpu in self._order:
                self._draw_gpu(axes, gpu)
                self._draw_nics(axes, gpu)
            if legend:
                figure.legend(handles=legend, loc="lower center", ncols=len(legend), frameon=False, fontsize=8.5)

        return render_png((width * scale, height), draw)

    def _title(self) -> str:
        names = Counter(gpu.name for gpu in self._gpus.values())
        count = self._topology.gpus
        named = ", ".join(f"{number} x {name}" for name, number in names.items())
        if names.total() == count and len(named) < 66:
            return printable(named)
        return f"{counted(count, 'GPU')}"

    def _dashes(self) -> dict[int, Any]:
        widths = sorted({self._topology.nvlinks(a, b) for a, b in self._pairs}, reverse=True)
        return {links: _DASHES[position % len(_DASHES)] for position, links in enumerate(widths)}

    def _legend(self) -> list[Any]:
        from matplotlib.lines import Line2D

        entries = [
            Line2D([], [], color=GOOD, linewidth=2, linestyle=dash, label=f"{counted(links, 'NVLink')}")
            for links, dash in self._dashes().items()
        ]
        kinds = {near for nics in self._nics.values() for _, near in nics}
        for near, label in ((True, "NIC on the GPU's PCIe switch"), (False, "NIC on its NUMA node")):
            if near in kinds:
                entries.append(Line2D([], [], color=NEUTRAL, linewidth=1, linestyle="-" if near else ":", label=label))
        if far := self._far_nics:
            entries.append(Line2D([], [], linestyle="none", label=f"{counted(far, 'NIC')} near no GPU"))
        return entries

    def _draw_numa(self, axes: Axes, bottom: float) -> None:
        for node, members in groupby(self._order, key=lambda gpu: self._topology.numa[gpu]):
            places = [self._x[gpu] for gpu in members]
            left, width = places[0] - 0.48, len(places) - 0.04
            _box(axes, left, bottom + 0.08, width, _TOP / 2 - bottom - 0.08, color=_NODE, linewidth=0, zorder=0)
            unknown = "unknown" if len(places) > 1 else "?"
            name = shorten(node, 5 * len(places)) if node else unknown
            _label(axes, left + width / 2, bottom + 0.26, f"NUMA {name}", fontsize=9, color=NEUTRAL)

    def _draw_switch(self, axes: Axes) -> None:
        links, faulty = self._fabric.switch_links, (*self._fabric.dropped, *self._fabric.degraded)
        wired = [gpu for gpu in self._order if links and (links[gpu] or gpu in faulty)]
        if not wired:
            return
        left, right = self._x[wired[0]] - _HALF_WIDTH, self._x[wired[-1]] + _HALF_WIDTH
        _box(axes, left, _SWITCH_Y, right - left, _SWITCH_HEIGHT, color=GOOD, zorder=2)
        name = "NVSwitch" if self._fabric.measured else "NVSwitch (inferred)"
        _label(
            axes, (left + right) / 2, _SWITCH_Y + _SWITCH_HEIGHT / 2, name, color="white", weight="bold", fontsize=10
        )
        for gpu in wired:
            colour, dash = (BAD, ":") if gpu in faulty else (GOOD, "-")
            axes.vlines(self._x[gpu], _TOP, _SWITCH_Y, color=colour, linewidth=3, linestyle=dash, zorder=1)
            text = f"NV{links[gpu]}" if links[gpu] else "✗"
            backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none"}
            size = 8.5 if links[gpu] else 15
            _label(axes, self._x[gpu], (_TOP + _SWITCH_Y) / 2, text, color=colour, fontsize=size, bbox=backing)

    def _draw_direct_links(self, axes: Axes) -> None:
        from matplotlib.patches import Arc

        dashes = self._dashes()
        for a, b in self._pairs:
            span = abs(self._x[a] - self._x[b])
            centre = ((self._x[a] + self._x[b]) / 2, _TOP)
            style = dashes[self._topology.nvlinks(a, b)]
            axes.add_patch(Arc(centre, span, 2 * _rise(span), theta2=180, color=GOOD, linewidth=2, linestyle=style))
        islands = self._topology.nvlink_islands or []
        if len(islands) < 2:
            return
        linked = [[self._x[gpu] for gpu in island] for island in islands if len(island) > 1 and self._pairs]
        for number, places in enumerate(sorted(linked, key=min), start=1):
            left, span = min(places), max(places) - min(places)
            if span == len(places) - 1:  # otherwise the shade would also cover GPUs of another island
                _box(
                    axes,
                    left - 0.48,
                    _TOP / 2,
                    span + 0.96,
                    _TOP / 2 + _rise(span) + 0.34,
                    color=_ISLAND,
                    linewidth=0,
                    zorder=0,
                )
            _label(axes, left + span / 2, _TOP + _rise(span) + 0.17, f"island {number}", color=GOOD, fontsize=9)

    def _draw_pcie_switches(self, axes: Axes) -> None:
        for places in ([self._x[gpu] for gpu in group] for group in self._pcie_switches):
            left = min(places) - 0.2
            right = max(places) + 0.2
            y = _TOP + 0.22
            axes.vlines(places, _TOP, y, color=NEUTRAL, linewidth=1.5, zorder=1)
            _box(axes, left, y, right - left, 0.3, facecolor="white", edgecolor=NEUTRAL, zorder=2)
            _label(axes, (left + right) / 2, y + 0.15, "PCIe switch", color=NEUTRAL, fontsize=9)

    def _trouble(self, gpu: int) -> str | None:
        if gpu in self._gpus and self._gpus[gpu].fact("status").value not in (OK, None):
            return "no answer"
        if gpu in self._fabric.dropped:
            return "off the fabric"
        return "links down" if gpu in self._fabric.degraded else None

    def _draw_gpu(self, axes: Axes, gpu: int) -> None:
        visible = self._report.visible_gpus
        islands = self._topology.nvlink_islands or []
        trouble = self._trouble(gpu)
        hidden = visible is not None and gpu not in visible
        stalled = self._stalled.get(gpu)
        if stalled and stalled.is_odd:
            trouble = trouble or _rank_on_it(stalled)
        lone = [gpu] in islands and len(islands) < self._topology.gpus
        note: str | None
        if trouble:
            note, edge, ink = trouble, BAD, "white"
        elif hidden:
            note, edge, ink = "not visible", "#8A8A8A", "#666666"
        else:
            note = "no NVLink" if lone else self._model_if_mixed(gpu)
            note = _rank_on_it(stalled) if stalled else note
            edge = ink = "#222222"
        style = {"facecolor": BAD if trouble else "white", "linestyle": "--" if hidden else "-", "linewidth": 1.3}
        _box(axes, self._x[gpu] - _HALF_WIDTH, 0, 2 * _HALF_WIDTH, _TOP, edgecolor=edge, zorder=2, **style)
        weight = "normal" if hidden else "bold"
        _label(axes, self._x[gpu], _TOP * (0.62 if note else 0.5), f"GPU {gpu}", color=ink, weight=weight, fontsize=9.5)
        if note:
            _label(axes, self._x[gpu], _TOP * 0.26, note, color=ink, fontsize=7.5)

    def _model_if_mixed(self, gpu: int) -> str | None:
        if gpu not in self._gpus or len({listed.name for listed in self._gpus.values()} - {UNNAMED}) < 2:
            return None
        return shorten(self._gpus[gpu].name.removeprefix("NVIDIA ").removeprefix("GeForce "), 12)

    def _draw_nics(self, axes: Axes, gpu: int) -> None:
        nics = self._nics.get(gpu, [])
        if len(nics) > _NICS_SHOWN:
            nics = [*nics[: _NICS_SHOWN - 1], (f"{len(nics) - _NICS_SHOWN + 1} more", nics[-1][1])]
        for row, (name, near) in enumerate(nics):
            y = -0.3 - _NIC_STEP * row
            dash = "-" if near else ":"
            axes.vlines(self._x[gpu], y, y + _NIC_STEP, color=NEUTRAL, linewidth=1, linestyle=dash, zorder=1)
            frame = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": NEUTRAL, "linestyle": dash}
            _label(axes, self._x[gpu], y, shorten(name, 11), fontsize=8, bbox=frame)
