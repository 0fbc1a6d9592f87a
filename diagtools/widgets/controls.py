"""The parts that every panel has."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets
from IPython.display import publish_display_data

from diagtools.ingest.read.report_files import distinctly_named
from diagtools.ingest.read.source import Source
from diagtools.output.views.html import inline
from diagtools.tasks.triage.report_reader import reader
from diagtools.util.errors import InputError
from diagtools.util.text import code

_WITHOUT_KERNEL = "The controls appear here when this cell is run in JupyterLab."
WIDE_LABEL = {"description_width": "7.5em"}


def show_controls(*rows: Any) -> None:
    """Display rows of controls in a frame. The saved notebook has only a note in their place."""
    frame = {"border": "1px solid var(--jp-border-color2)", "padding": "12px 14px", "max_width": "1060px"}
    box = ipywidgets.VBox(rows, layout={**frame, "grid_gap": "6px"})
    # A widget's own text form would put its contents into the saved notebook.
    view = {mime: data for mime, data in box._repr_mimebundle_().items() if mime != "text/plain"}
    publish_display_data({**view, "text/plain": _WITHOUT_KERNEL, "text/html": f"<p><em>{_WITHOUT_KERNEL}</em></p>"})


def row(*widgets: Any) -> Any:
    """Return a row of widgets that wraps when it is too wide."""
    return ipywidgets.HBox(widgets, layout={"flex_flow": "row wrap", "align_items": "center", "grid_gap": "4px"})


def heading(text: str) -> Any:
    """Return a bold label."""
    return ipywidgets.HTML(f"<strong>{inline(text)}</strong>")


def button(label: str, icon: str, on_click: Callable[[], None], *, main: bool = False) -> Any:
    """Return a button that calls `on_click`. The `main` button of a panel is highlighted."""
    style = "primary" if main else ""
    made = ipywidgets.Button(description=label, icon=icon, button_style=style, layout={"width": "auto"})
    made.on_click(lambda _: on_click())
    return made


class Status:
    """The status line under the controls. JupyterLab hides what a callback raises, so errors go here."""

    def __init__(self) -> None:
        self.widget = ipywidgets.HTML()

    def say(self, sentence: str, *, bad: bool = False) -> None:
        """Show a sentence in the status line, in the error colour if it is `bad`."""
        colour = "var(--jp-error-color1)" if bad else "var(--jp-ui-font-color1)"
        self.widget.value = f'<div role="status" style="line-height:1.5; color:{colour}">{inline(sentence)}</div>'

    def guarded(self, action: Callable[[], None]) -> Callable[..., None]:
        """Wrap `action` as a callback that shows any error in the status line."""

        def run(*_: object) -> None:
            try:
                action()
            except InputError as error:
                self.say(f"Cannot do that: {code(error, 700)}", bad=True)
            except Exception as error:
                self.say(f"diagtools failed: {code(f'{type(error).__name__}: {error}', 700)}", bad=True)
                raise

        return run


class PythonBox:
    """A text box for the Python interpreter whose environment a command inspects."""

    def __init__(self) -> None:
        self.text = ipywidgets.Text(description="Python", placeholder="this kernel's", style=WIDE_LABEL)

    @property
    def flags(self) -> list[str]:
        """The `--python` flag for what was typed, or no flag if the box is empty."""
        named = self.text.value.strip()
        return [f"--python={named}"] if named else []


class ReportBox:
    """A text area and an upload button that take a report."""

    def __init__(self, placeholder: str, on_upload: Callable[[], None], rows: int = 9) -> None:
        self.text = ipywidgets.Textarea(placeholder=placeholder, rows=rows, layout={"width": "auto"})
        self.upload = ipywidgets.FileUpload(multiple=True, description="Upload", layout={"width": "auto"})
        self._files: list[tuple[str, bytes]] = []
        self._read: list[Source] = []
        self.text.observe(self._take_text, "value")
        self.upload.observe(lambda _: self._take_files(on_upload), "value")

    def _take_text(self, _: object) -> None:
        self._read = []
        if self.text.value:
            self._files = []

    def _take_files(self, then: Callable[[], None]) -> None:
        if self.upload.value:
            # What came last is the report: an upload replaces a paste, and a paste an upload.
            self.text.value, self._files = "", [(file.name, bytes(file.content)) for file in self.upload.value]
            self.upload.value, self._read = (), []
            then()

    def sources(self) -> list[Source]:
        """Return the pasted or uploaded report. It is read only once, since a large log or an issue's URL is slow."""
        self._read = self._read or self._read_anew()
        return self._read

    def _read_anew(self) -> list[Source]:
        typed, parts = self.text.value.strip(), reader()
        if self._files:
            return distinctly_named(source for file in self._files for source in parts.upload(*file))
        if not typed:
            raise InputError("paste or upload a report first")
        is_url = re.fullmatch(r"https://github\.com/\S+", typed)
        return parts.paths([typed]) if is_url else [parts.text("report", self.text.value)]


def free_name(stem: str, suffix: str) -> Path:
    """Return an unused file name beside the notebook: `reply.md`, then `reply-2.md`, and so on."""
    path, number = Path(f"{stem}{suffix}"), 1
    while path.exists():
        number += 1
        path = Path(f"{stem}-{number}{suffix}")
    return path
