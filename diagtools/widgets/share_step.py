"""The triage panel's last step: the reply, and a notebook or a page to attach."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from diagtools.output.export.install_url import public_source
from diagtools.output.export.output_path import write_whole
from diagtools.output.export.static_page import render_document
from diagtools.output.export.write_result import write_triage
from diagtools.output.views.blocks import Block, Folded, Picture, Verbatim
from diagtools.output.views.reply import NOT_WORTH_POSTING, reply
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code
from diagtools.widgets.controls import View, free_name
from diagtools.widgets.notebook_link import NotebookLink
from diagtools.widgets.triage_state import HoldsATriage, Triage


class ShareStep:
    """Three buttons, above the reply as it will read."""

    def __init__(self, panel: HoldsATriage, link: NotebookLink) -> None:
        self._panel, self._link = panel, link
        self.step = step = panel.step()
        self.copy = step.button("Copy the reply", "clipboard", self._copy, main=True)
        self.notebook = step.button("Write the notebook", "book", lambda: self._write(".ipynb"))
        self.page = step.button("Write the page", "file-code-o", lambda: self._write(".html"))
        self.preview = View()
        self._last_reply: tuple[Path, str] | None = None

    def widgets(self) -> list[Any]:
        """Return the buttons and the preview."""
        return [
            self.step.widget(self.copy, self.notebook, self.page),
            self.preview.widget.add_class("diagtools-preview"),
        ]

    def show(self, triage: Triage | None) -> None:
        """Show the reply to this report."""
        if triage is None:
            self.preview.show(list)
            return
        self.preview.show(_previewed, triage.diagnosis, triage.results, triage.leads, triage.replay)
        is_worth_it = triage.conclusion.worth_posting
        self.step.status.hint = "Read it before you post it." if is_worth_it else NOT_WORTH_POSTING
        if not self.step.is_busy:  # what was copied or written is no longer what is shown
            self.step.status.say("")

    def _copy(self) -> None:
        def tell(is_copied: bool) -> None:
            said = "Copied, and written to" if is_copied else "The browser did not allow the copy. The reply is in"
            self.step.status.say(f"{said} {code(path)}.")

        triage = self._panel.current()
        text = render_document(".md", triage.diagnosis, triage.results, triage.leads, triage.replay)
        if self._last_reply and self._last_reply[1] == text and self._last_reply[0].exists():
            path = self._last_reply[0]
        else:
            write_whole(path := free_name("reply", ".md"), text)
        self._last_reply = (path, text)
        self.step.status.say(f"Wrote {code(path)}.")
        self._link.copy_to_clipboard(text, tell)

    def _write(self, suffix: str) -> None:
        def write(path: Path) -> None:
            leads, replay = triage.leads, triage.replay
            write_triage(path, triage.diagnosis, None, triage.results, redacted=True, leads=leads, replay=replay)

        triage = self._panel.current()
        self.step.start(lambda job: job.write_beside_the_notebook("shared", suffix, write))


def _previewed(
    diagnosis: Diagnosis, results: Sequence[Reproduction], leads: Leads | None, replay: Replay | None
) -> list[Block]:
    return _with_charts_as_text(reply(diagnosis, results, public_source(), leads, replay))


def _with_charts_as_text(blocks: Sequence[Block]) -> list[Block]:
    """A reply's charts are Mermaid, which GitHub draws."""
    shown: list[Block] = []
    for block in blocks:
        if isinstance(block, Picture):
            block = Verbatim(block.mermaid or "")
        elif isinstance(block, Folded):
            block = Folded(block.title, _with_charts_as_text(block.blocks))
        shown.append(block)
    return shown
