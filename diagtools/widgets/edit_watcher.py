"""Tell an edit of a report from a paste of another. Two reports can be as alike as any edit, so no diff can tell."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import anywidget

# undone: Undo or Redo brought back a text that another had replaced.
Change = Literal["edit", "replaced", "undone"]


class EditWatcher(anywidget.AnyWidget):
    """An unseen widget that hears from the browser what the user does to the text area beside it."""

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")

    def __init__(self, on_same_text: Callable[[], None]) -> None:
        """`on_same_text` is called when a paste replaces the text by an equal one, which the box does not report."""
        super().__init__()
        self._on_same_text = on_same_text
        self._heard: list[Change] = []
        self.on_msg(lambda _, message, buffers: self.receive(message))

    def receive(self, message: dict[str, Any]) -> None:
        """Take the browser's word on one input."""
        if message["changed"]:
            self._heard.append(message["kind"])
        elif message["kind"] == "replaced":
            self._on_same_text()

    def last_change(self) -> Change:
        """Return what led to the box's new value, which can be several inputs. Only what was seen is an edit."""
        heard, self._heard = self._heard, []
        if not heard or "replaced" in heard:
            return "replaced"
        return "undone" if "undone" in heard else "edit"
