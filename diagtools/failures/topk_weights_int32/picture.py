from __future__ import annotations

import struct

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from diagtools.util.drawing import BAD, GOOD, NEUTRAL, blank_axes, draw_caption

SIZE = (9.6, 3.5)
WEIGHT = 0.75
_LEFT, _BIT = 0.15, 0.235
_FIELDS = (("sign", 0, 1), ("exponent", 1, 9), ("fraction", 9, 32))


def draw(figure: Figure) -> None:
    axes = blank_axes(figure)
    sent = struct.pack(">f", WEIGHT)
    (returned,) = struct.unpack(">i", sent)
    rows = (
        (
            f"The kernel writes the float {WEIGHT} into a tensor that is marked int32",
            sent,
            f"int32 {returned}",
            NEUTRAL,
        ),
        (".view(float32) keeps the bits, and changes how they are read", sent, f"✓ {WEIGHT}", GOOD),
        (
            ".to(float32) keeps the number, and changes the bits",
            struct.pack(">f", returned),
            f"✗ {float(returned)}",
            BAD,
        ),
    )
    for row, (caption, packed, reading, colour) in enumerate(rows):
        top = 0.45 + row
        draw_caption(axes, _LEFT, top - 0.2, caption, bold=True)
        _draw_bits(axes, top, packed, sent, colour)
        axes.text(
            _LEFT + 32 * _BIT + 0.15, top + 0.19, reading, va="center", family="monospace", color=colour, fontsize=11
        )
    for name, first, end in _FIELDS:
        axes.plot([_LEFT + first * _BIT + 0.03, _LEFT + end * _BIT - 0.03], [2.95, 2.95], color=NEUTRAL, linewidth=1)
        axes.text(_LEFT + (first + end) / 2 * _BIT, 3.09, name, ha="center", va="center", fontsize=8.5, color=NEUTRAL)
    draw_caption(axes, _LEFT, 3.35, "A filled bit differs from the one that the kernel wrote.")


def _draw_bits(axes: Axes, top: float, packed: bytes, sent: bytes, colour: str) -> None:
    bits, original = (f"{int.from_bytes(value, 'big'):032b}" for value in (packed, sent))
    for position, (bit, was) in enumerate(zip(bits, original, strict=True)):
        left, changed = _LEFT + position * _BIT, bit != was
        axes.add_patch(Rectangle((left, top), _BIT, 0.38, facecolor=colour if changed else "white", edgecolor=colour))
        ink = "white" if changed else "#222222"
        axes.text(left + _BIT / 2, top + 0.2, bit, ha="center", va="center", family="monospace", color=ink)
