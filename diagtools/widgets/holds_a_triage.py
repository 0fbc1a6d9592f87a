"""What the parts of the triage panel need of it. They cannot import it, since it imports them."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Protocol

from diagtools.tasks.replay.replay_options import Options
from diagtools.widgets.background_command import Job
from diagtools.widgets.notebook_link import NotebookLink
from diagtools.widgets.records import Record
from diagtools.widgets.report_folder import ReportFolders
from diagtools.widgets.step import Step
from diagtools.widgets.triage_state import Triage


class HoldsATriage(Protocol):
    """`triage_panel.Panel` says what each of these does."""

    triage: Triage | None
    previous: Triage | None
    folders: ReportFolders
    link: NotebookLink
    lock: threading.RLock

    def step(self, hint: str = "") -> Step: ...
    def current(self) -> Triage: ...
    def options(self, triage: Triage) -> Options: ...
    def add(self, job: Job, record: Record) -> None: ...
    def amend(self, later: Triage) -> None: ...
    def edit(self, later: Triage, *, is_typing: bool = False) -> None: ...
    def replace(self, triage: Triage | None) -> None: ...
    def stem(self) -> Path: ...
