"""What the four panels share: the screen and the saved copy are made from the state, together and in one place."""

from __future__ import annotations

import contextlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import ipywidgets
from IPython.display import publish_display_data

from diagtools.output.views.render.blocks import Block
from diagtools.output.views.render.html import Pages
from diagtools.widgets.background_command import Job
from diagtools.widgets.notebook_link import NotebookLink
from diagtools.widgets.saved_copy import Saved, outputs_of
from diagtools.widgets.step import Step


class BasePanel(ABC):
    """A panel. Its state changes only inside `changing`."""

    name: str

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.link = NotebookLink()
        self.pages: Pages = None  # of the numbers that are shown
        self._root = ipywidgets.VBox().add_class("diagtools-panel")
        self.link.panel_id = self._root.model_id

    @abstractmethod
    def _layout(self) -> list[Any]:
        """Return the panel's widgets, from top to bottom."""

    @abstractmethod
    def _take_up(self, saved: Saved | None) -> None:
        """Set the first state, from what an earlier kernel saved if there is any."""

    @abstractmethod
    def _show(self) -> tuple[list[Block], Saved]:
        """Show the state in the widgets. Return the blocks of the saved copy, and the state as data."""

    def start(self, saved: Saved | None) -> None:
        """Build the panel, and give it its first state."""
        self._root.children = [*self._layout(), self.link]
        with self.changing():
            self._take_up(saved)

    def step(self, hint: str = "") -> Step:
        """Return a new step of this panel."""
        return Step(self.lock, hint)

    @contextlib.contextmanager
    def changing(self, job: Job | None = None) -> Iterator[None]:
        """Change the state in this block, and have it shown and saved. A cancelled `job` changes nothing."""
        with self.lock:
            if job:
                job.go_on()
            yield
            self.link.outputs = outputs_of(self.name, *self._show(), self.pages)

    def display(self) -> None:
        """Display the panel in the running cell, with its saved copy after it."""
        # A widget's own text form would put its contents, such as the pasted report, into the saved notebook.
        publish_display_data({**self._root._repr_mimebundle_(), "text/plain": ""})
        for output in self.link.outputs:
            publish_display_data(output["data"], output["metadata"])
