"""What only the browser can do for a panel: update its saved copy after a reload, and fill the clipboard."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from diagtools.output.views.render.display import theme_rules

_HERE = Path(__file__).parent


class NotebookLink(anywidget.AnyWidget):
    """An unseen widget that keeps `outputs` under the panel in its cell, and saves the notebook.

    The kernel cannot do that itself: a page forgets which outputs may be updated when it is reloaded.
    """

    _esm = (_HERE / "notebook_link.js").read_text(encoding="utf-8")
    _css = (_HERE / "panels.css").read_text(encoding="utf-8") + theme_rules(".diagtools-panel")
    panel_id = traitlets.Unicode().tag(sync=True)
    outputs: Any = traitlets.List().tag(sync=True)

    def __init__(self) -> None:
        super().__init__()
        self._after_copying: Callable[[bool], None] = lambda is_copied: None
        self.on_msg(lambda _, message, buffers: self._after_copying(message["copied"]))

    def copy_to_clipboard(self, text: str, then: Callable[[bool], None]) -> None:
        """Ask the browser to copy `text`. `then` is told whether it did."""
        self._after_copying = then
        self.send({"copy": text})
