"""The small parts that every panel is made of."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ipywidgets

from diagtools.output.views.render.blocks import Block, Folded, Picture
from diagtools.output.views.render.html import Pages, inline, to_html
from diagtools.util.errors import InputError
from diagtools.util.text import code

WIDE_LABEL = {"description_width": "7.5em"}


def row(*widgets: Any) -> Any:
    """Return a row of widgets that wraps when it is too wide."""
    return ipywidgets.HBox(widgets, layout={"flex_flow": "row wrap", "align_items": "center", "grid_gap": "4px"})


def part(*widgets: Any, title: str = "") -> Any:
    """Return widgets under a rule, and under a title if there is one."""
    heading = [text_block(f"<h2>{inline(title)}</h2>")] if title else []
    return ipywidgets.VBox([*heading, *widgets]).add_class("diagtools-part")


def enter_presses(default: Any, *widgets: Any) -> Any:
    """Return widgets in a column, in whose boxes Enter presses the `default` button. notebook_link.js does that."""
    default.add_class("diagtools-default")
    return ipywidgets.VBox(widgets).add_class("diagtools-form")


def as_a_page(html: str) -> str:
    """Return HTML with the look of a notebook's own text."""
    return f'<div class="jp-RenderedHTMLCommon">{html}</div>'


def text_block(html: str) -> Any:
    """Return a widget that shows this HTML."""
    return ipywidgets.HTML(as_a_page(html))


def text_box(label: str, example: str, width: str = "22em") -> Any:
    """Return a box for one line. Its value changes at Enter, or when the user leaves it."""
    style, layout = {"description_width": "initial"}, {"width": width}
    return ipywidgets.Text(description=label, placeholder=example, continuous_update=False, style=style, layout=layout)


def tick_box(label: str) -> Any:
    """Return a box to tick, with room for a long label."""
    return ipywidgets.Checkbox(description=label, indent=False, layout={"width": "auto"})


def flag(name: str, box: Any) -> list[str]:
    """Return the flag for what was typed into a box, or no flag if it is empty."""
    return [f"{name}={box.value.strip()}"] if box.value.strip() else []


def button(label: str, icon: str, on_click: Callable[[], None], *, main: bool = False) -> Any:
    """Return a button that calls `on_click`. The `main` button of a panel is highlighted."""
    layout = {"width": "auto", "flex": "none"}
    made = ipywidgets.Button(description=label, icon=icon, button_style="primary" if main else "", layout=layout)
    made.on_click(lambda _: on_click())
    return made


def show_if(is_shown: bool, *widgets: Any) -> None:
    """Show or hide widgets."""
    for widget in widgets:
        widget.layout.display = None if is_shown else "none"


class Status:
    """A line beside some controls. JupyterLab hides what a callback raises, so errors go here."""

    def __init__(self, hint: str = "") -> None:
        """`hint` is shown while there is nothing else to say."""
        self.widget = ipywidgets.HTML(layout={"flex": "1 1 18em", "min_width": "0"})
        self.hint = hint
        self.say("")

    def say(self, sentence: str, *, bad: bool = False) -> None:
        """Show a sentence, in the error colour if it is `bad`."""
        self.text = sentence or self.hint
        look = "" if sentence else "diagtools-hint"
        if bad:
            look = "diagtools-refusal"
        line = f'<div role="status" class="{look}">{inline(self.text)}</div>'
        self.widget.value = as_a_page(line) if self.text else ""

    def show_error(self, error: Exception) -> None:
        """Say why something was refused, or that diagtools failed."""
        if isinstance(error, InputError):
            self.say(f"Cannot do that: {code(error, 700)}", bad=True)
        else:
            self.say(f"diagtools failed: {code(f'{type(error).__name__}: {error}', 700)}", bad=True)


class View:
    """A place in a panel that shows blocks."""

    def __init__(self) -> None:
        self.widget = ipywidgets.HTML(layout={"min_width": "0"})
        self.blocks: list[Block] = []
        self._made_from: tuple[Any, ...] | None = None

    def show(self, make: Callable[..., Sequence[Block]], *inputs: Any, pages: Pages = None) -> None:
        """Show `make(*inputs)`. With the same inputs as before nothing is drawn, and open folds stay open."""
        if (make, *inputs) != self._made_from:
            self.blocks = drawn_once(make(*inputs))
            self.widget.value = as_a_page(to_html(self.blocks, pages)) if self.blocks else ""
            self._made_from = (make, *inputs)


def drawn_once(blocks: Sequence[Block]) -> list[Block]:
    """Return the blocks with pictures that remember their PNG, since the screen and the saved copy both need it."""
    kept: list[Block] = []
    for block in blocks:
        if isinstance(block, Picture):
            block = dataclasses.replace(block, draw=functools.cache(block.draw))
        elif isinstance(block, Folded):
            block = Folded(block.title, drawn_once(block.blocks))
        kept.append(block)
    return kept


def free_name(stem: Path, suffix: str) -> Path:
    """Return an unused path: `name.md`, then `name-2.md`, and so on."""
    path, number = Path(f"{stem}{suffix}"), 1
    while path.exists():
        number += 1
        path = Path(f"{stem}-{number}{suffix}")
    return path
