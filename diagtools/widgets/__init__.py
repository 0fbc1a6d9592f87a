"""The notebooks' panels. Each has one state, from which its screen, its saved copy and its files are made."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from diagtools.util.errors import InputError

if TYPE_CHECKING:
    from diagtools.widgets.base_panel import BasePanel

_PANELS = ("triage", "failures", "machine", "decisions")
_open: dict[tuple[str, str], BasePanel] = {}  # by name and cell, so that running a cell again loses nothing


def panel(name: str) -> None:
    """Display the panel `triage`, `failures`, `machine` or `decisions`. It goes on where this cell left off."""
    if name not in _PANELS:
        raise InputError(f"there is no panel called {name!r}; the panels are {', '.join(_PANELS)}")
    try:
        module = importlib.import_module(f"{__name__}.{name}_panel")
    except ModuleNotFoundError as error:
        if error.name not in ("ipywidgets", "anywidget", "markdown_it"):
            raise
        raise InputError(f"the panels need {error.name}: add the `lab` extra, and start JupyterLab again") from error
    from diagtools.widgets.saved_copy import running_cell, saved_in_notebook

    cell = running_cell()
    opened = _open.get((name, cell)) if cell else None
    if opened is None:
        opened = module.Panel()
        opened.start(saved_in_notebook(name, cell))
        _open[name, cell] = opened
    opened.display()
