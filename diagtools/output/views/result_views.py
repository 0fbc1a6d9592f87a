"""Any result as a page, as text or as notebook output, by the view that `KINDS` names for it.

A view is a module with `page(result)`, which returns blocks. For the terminal it has `text(result, terminal)`, or else
its `page` takes `brief=True`, and then leaves out what needs a fold or a picture. It may also have:

- `part(result, name)`, the blocks for `result.show(name)`;
- `KEPT_WITH_OUTPUT = True`, to put the result's JSON into the metadata of its notebook output.
"""

from __future__ import annotations

import importlib
from types import ModuleType

from diagtools.ingest.read.stored_facts import RESULT_KEY
from diagtools.output.views.number_links import pages_of
from diagtools.output.views.render.blocks import Block
from diagtools.output.views.render.display import display_blocks, in_the_theme
from diagtools.output.views.render.html import to_html
from diagtools.output.views.terminal import Terminal
from diagtools.tasks.result import Result
from diagtools.util.errors import InputError


def page(result: Result) -> list[Block]:
    """Return the whole page of a result, without its title."""
    return list(_view(result).page(result))


def as_text(result: Result, terminal: Terminal | None = None) -> str:
    """Return what the result's command prints."""
    view = _view(result)
    terminal = terminal or Terminal()
    if hasattr(view, "text"):
        return str(view.text(result, terminal))
    return terminal.blocks(view.page(result, brief=True))


def mime_bundle(result: Result) -> dict[str, str]:
    """Return what a notebook shows of a result that is the last value of a cell."""
    return {"text/html": in_the_theme(to_html(page(result), pages_of(result))), "text/plain": as_text(result)}


def show(result: Result, part: str | None = None) -> None:
    """Display a result, or one part of it, in a notebook. Each figure is an output of its own."""
    view = _view(result)
    if part is not None and not hasattr(view, "part"):
        raise InputError(f"a {result.kind().name} result has no parts: call show() without one")
    blocks = page(result) if part is None else view.part(result, part)
    kept = {RESULT_KEY: result.to_dict()} if getattr(view, "KEPT_WITH_OUTPUT", False) else None
    display_blocks(blocks, kept, pages_of(result))


def _view(result: Result) -> ModuleType:
    return importlib.import_module(f"diagtools.output.views.{result.kind().view}")
