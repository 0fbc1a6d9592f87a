"""The morning's queue in the triage panel. A click on a row opens its report."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets

from diagtools.output.views.triage import conclusion_text
from diagtools.output.views.words import plain
from diagtools.tasks.backlog.backlog import Backlog, Row
from diagtools.tasks.backlog.entries import Entry
from diagtools.util.errors import InputError
from diagtools.util.text import printable, shorten
from diagtools.widgets import worker_jobs
from diagtools.widgets.background_command import Job
from diagtools.widgets.controls import enter_presses, show_if
from diagtools.widgets.report_box import Taken, now
from diagtools.widgets.step import Step

_THE_REST = "Closed, or unreadable"


class QueueStep:
    """A backlog, by its next actions. It is not redacted, and no saved copy has it."""

    def __init__(self, step: Step, take: Callable[[Taken], None], remember: Callable[[str], None]) -> None:
        """`take` gets the report of a row, and `remember` the path that was listed."""
        self.step, self._take, self._remember = step, take, remember
        example = "sgl-project/sglang, a folder of reports, or the JSON of gh issue list"
        self.path = ipywidgets.Text(placeholder=example, layout={"width": "33em"})
        self.list = step.button("List", "list", self._list)
        self.group = ipywidgets.Dropdown(layout={"width": "20em"})
        self.rows = ipywidgets.Select(rows=16, layout={"width": "auto"})
        self.group.observe(step.guarded(self._show_the_group), "value")
        self.rows.observe(step.guarded(self._open), "value")
        self._entries: Sequence[Entry] = ()
        self._groups: dict[str, list[tuple[str, int]]] = {}  # each row's label, and its place among the entries
        self._is_filling = False
        show_if(False, self.group, self.rows)

    def widget(self) -> Any:
        """Return the box for the backlog above its rows."""
        return enter_presses(self.list, self.step.widget(self.path, self.list), self.group, self.rows)

    def _list(self) -> None:
        def work(job: Job) -> str:
            job.call("Listing", lambda message: self._fill(*message), worker_jobs.backlog, os.path.expanduser(path))  # noqa: PTH111
            return "Click a row to open it."

        if not (path := self.path.value.strip()) or path == "-":
            raise InputError("name a project that is indexed, a folder or a file")
        self.step.start(work)
        self._remember(path)

    def _fill(self, entries: Sequence[Entry], backlog: Backlog) -> None:
        groups: dict[str, list[tuple[str, int]]] = {title: [] for title in (*conclusion_text.QUEUE.values(), _THE_REST)}
        for place, row in enumerate(backlog.reports):
            title = conclusion_text.QUEUE[row.next_action] if row.next_action else _THE_REST
            groups[title].append((_label(row), place))
        self._entries = entries
        self._groups = {f"{title} ({len(rows):,})": rows for title, rows in groups.items() if rows}
        self.group.options = list(self._groups)
        self.group.index = 0
        self._show_the_group()
        show_if(True, self.group, self.rows)

    def _show_the_group(self) -> None:
        self._is_filling = True
        self.rows.options = self._groups.get(self.group.value, [])
        self.rows.index = None
        self._is_filling = False

    def _open(self) -> None:
        if not self._is_filling and self.rows.value is not None:
            self._take(Taken(self._entries[self.rows.value].sources(), f"taken from the queue {now()}"))


def _label(row: Row) -> str:
    conclusion = plain(conclusion_text.headline(row.conclusion)) if row.conclusion else ""
    parts = (shorten(row.source, 40), shorten(row.issue_title or row.error or row.title, 80), conclusion)
    return printable("  ·  ".join(filter(None, parts)))
