"""Where a panel takes a report: as a paste, an issue's URL, an upload or a path. What came last is the report."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import ipywidgets

from diagtools.ingest.read.source import Source
from diagtools.output.views.words import counted
from diagtools.tasks.triage.report_reader import reader
from diagtools.util.errors import InputError
from diagtools.widgets.chunked_upload import ChunkedUpload, Uploaded
from diagtools.widgets.controls import text_box
from diagtools.widgets.edit_watcher import Change, EditWatcher
from diagtools.widgets.second_report import second_report

_SHORTEST_PASTE = 16  # characters
_START_OF_A_LOG = 10_000  # characters; an excerpt keeps them, however its log grows
_ISSUE_URL = r"\s*https://github\.com/\S+\s*"


class Taken(NamedTuple):
    """A report as it was read."""

    sources: Sequence[Source]
    how: str  # such as "uploaded on 2026-12-29 at 14:32"; it has nothing private
    is_paste: bool = False
    in_the_box: str | None = None  # the text area's value, if the report came from there


def now() -> str:
    """Return the day and the minute, which tell one report or run from the next."""
    return datetime.now().strftime("on %Y-%m-%d at %H:%M")


def has_only_grown(earlier: Taken, later: Taken) -> bool:
    """Say whether each file starts as it did when it was read before, so that it is still the same report."""
    texts = {source.name: source.text for source in later.sources}
    starts = {one.name: one.text[:_START_OF_A_LOG] if one.jumps else one.text for one in earlier.sources}
    return all(name in texts and texts[name].startswith(start) for name, start in starts.items())


class ReportBox:
    """A text area, a box for a path and an upload button."""

    def __init__(self, placeholder: str, on_change: Callable[[], None], rows: int) -> None:
        """`on_change` is called after each change. The four attributes that start with `is_` say what it was."""
        self.text = ipywidgets.Textarea(placeholder=placeholder, rows=rows, layout={"width": "auto"})
        self.path = text_box("", "Or a log's path", "13em")
        self.upload = ChunkedUpload(self._take_files)
        self.watcher = EditWatcher(lambda: self._text_changed("replaced"))
        self.is_unread = False  # it has something that `take` has not returned
        self.is_another = False  # the last change brought another report, and was no edit
        self.is_whole = False  # the last change brought all of one, so nobody is in the middle of typing
        self.is_undone = False  # the last change brought back a text that another had replaced
        self.joined: str | None = None  # the text as it was pasted, if a second report was taken out of it
        self._on_change = on_change
        self._uploaded: Taken | InputError | None = None
        self._is_clearing = False
        self.text.observe(self._take_text, "value")
        self.path.observe(self._take_path, "value")

    def widget(self, *below: Any) -> Any:
        """Return the text area, with these widgets below it. The upload button must be among them."""
        return ipywidgets.VBox([self.text, *below, self.watcher]).add_class("diagtools-report")

    @property
    def is_empty(self) -> bool:
        """Whether it has no report."""
        return not (self._uploaded or self.path.value.strip() or self.text.value.strip())

    @property
    def names_a_file(self) -> bool:
        """Whether its report is a path of this machine, where another file may be by now."""
        return bool(self._typed_path) and not re.match(r"https?://", self._typed_path)

    @property
    def _typed_path(self) -> str:
        return str(self.path.value).strip().strip("\"'")

    def clear(self, *, but: Any = None) -> None:
        """Empty it, except for one of its boxes. `on_change` is not called."""
        self._is_clearing, self._uploaded, self.is_unread = True, None, False
        self.joined = self.joined if but is self.text else None
        for box in (self.text, self.path):
            if box is not but:
                box.value = ""
        self._is_clearing = False

    def put(self, text: str) -> None:
        """Show a text that has been read already. `on_change` is not called."""
        self.clear()
        self._is_clearing, self.text.value = True, text
        self._is_clearing = False

    def take(self) -> Taken:
        """Read the report, or raise InputError."""
        self.is_unread, typed, path = False, self.text.value.strip(), self._typed_path
        if isinstance(self._uploaded, InputError):
            raise self._uploaded
        if self._uploaded:
            return self._uploaded
        if path:
            # With a folder in front, `-` is a file's name and not the kernel's standard input.
            path = str(Path(path).expanduser().absolute()) if self.names_a_file else path
            return Taken(reader().paths([path]), f"read {now()}")
        if re.fullmatch(_ISSUE_URL, typed):
            return Taken(reader().paths([typed]), f"fetched {now()}", in_the_box=self.text.value)
        if not typed:
            raise InputError("paste a report, upload one, or type its path")
        lines = typed.count("\n") + 1
        how = f"{counted(lines, 'line')} pasted {now()}"
        return Taken([reader().text("report", self.text.value)], how, is_paste=True, in_the_box=self.text.value)

    def _take_text(self, change: Any) -> None:
        if self._is_clearing:
            return
        kind = self.watcher.last_change()
        if kind == "edit" and not change.old.strip():
            kind = "replaced"
        self.joined = None
        if kind == "edit" and (second := second_report(change.old, change.new)):
            self.put(second)
            self.joined, kind = change.new, "replaced"
        self._text_changed(kind, was_a_url=bool(re.fullmatch(_ISSUE_URL, change.old)))

    def _text_changed(self, kind: Change, *, was_a_url: bool = False) -> None:
        text = self.text.value.strip()
        if text:
            self.clear(but=self.text)
        is_another = bool(text) and (kind != "edit" or was_a_url)  # one digit more names another issue
        is_whole = kind != "edit" and len(text) >= _SHORTEST_PASTE
        self._changed(is_another=is_another, is_whole=is_whole, is_undone=is_another and kind == "undone")

    def _take_path(self, change: Any) -> None:
        if not self._is_clearing and change.new.strip():
            self.clear(but=self.path)
            self._changed(is_another=True, is_whole=True)

    def _take_files(self, files: Uploaded) -> None:
        self.clear()
        megabytes = sum(os.fstat(file.fileno()).st_size for _, file in files) / 1e6
        size = f"{megabytes:,.0f} MB " if megabytes >= 1 else ""
        try:
            sources = reader().uploads(files)
            self._uploaded = Taken(sources, f"{size}uploaded {now()}")
        except InputError as error:
            self._uploaded = error
        self._changed(is_another=True, is_whole=True)

    def _changed(self, *, is_another: bool, is_whole: bool, is_undone: bool = False) -> None:
        self.is_undone = is_undone
        self.is_unread, self.is_another, self.is_whole = not self.is_empty, is_another, is_whole
        self._on_change()
