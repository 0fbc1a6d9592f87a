"""The triage panel's reply, which can be edited, and the notebook or the page to attach."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets

from diagtools.output.export.output_path import write_output
from diagtools.output.export.static_page import render_document
from diagtools.output.export.write_result import write_triage
from diagtools.output.views.leads import fixes_section
from diagtools.output.views.render.blocks import Block, Folded, Verbatim
from diagtools.output.views.render.markdown import COMMENT_LIMIT, to_markdown
from diagtools.output.views.triage.reply import NOT_WORTH_POSTING
from diagtools.util.errors import InputError
from diagtools.util.text import code
from diagtools.widgets.comment_preview import comment_as_html
from diagtools.widgets.controls import as_a_page, free_name, row, show_if
from diagtools.widgets.holds_a_triage import HoldsATriage
from diagtools.widgets.step import Step
from diagtools.widgets.triage_state import Draft, Triage, digest

_DETAILS = "<details><summary>Details</summary>"
_OUTDATED = "More has been found since you edited this. “Start again” writes it anew, and keeps yours in a file."
_HIDDEN = "Something in it had to be redacted. What is shown now was copied."


class ReplyStep:
    """The reply as Markdown and as it will read. Both are made from the one text that is copied."""

    def __init__(self, panel: HoldsATriage, bring_into_view: Callable[[], None]) -> None:
        self._panel, self._bring_into_view = panel, bring_into_view
        self.step = step = panel.step()
        self.copy = step.button("Copy the reply", "clipboard", self._copy)
        self.edit = step.button("Edit", "pencil", lambda: self._set_editing(is_editing=not self._is_editing))
        self.start_again = step.button("Start again", "undo", self._start_again)
        self.notebook = step.button("Write the notebook", "book", lambda: self._write(".ipynb"))
        self.page = step.button("Write the page", "file-code-o", lambda: self._write(".html"))
        self.candidate = ipywidgets.Dropdown(options=[("Add a candidate…", "")], layout={"width": "12em"})
        self.candidate.observe(step.guarded(self._add_the_candidate), "value")
        self.text = ipywidgets.Textarea(rows=12, placeholder="The reply", layout={"width": "auto"})
        self.text.add_class("diagtools-prose").observe(step.guarded(self._take_the_edit), "value")
        self.preview = ipywidgets.HTML().add_class("diagtools-preview")
        self._written: tuple[object, str] = (None, "")  # what the reply was made from, and the reply
        self._is_filling = self._is_editing = False
        self._set_editing(is_editing=False)

    def widget(self) -> Any:
        """Return the buttons above the reply. The panel places the one that copies."""
        controls = row(self.edit, self.candidate, self.start_again, self.notebook, self.page)
        return ipywidgets.VBox([self.step.widget(controls), self.text, self.preview])

    def show(self, triage: Triage | None) -> None:
        """Show the triager's draft or, if there is none, the reply that the conclusion gives."""
        ours = self._ours(triage) if triage else ""
        draft = triage.draft if triage else None
        self._fill(draft.text if draft else ours)
        show_if(draft is not None, self.start_again)
        found = fixes_section.to_offer(triage.leads) if triage and triage.leads else {}
        offered = [(label, to_markdown(blocks)) for label, blocks in found.items()]
        self.candidate.options = [self.candidate.options[0], *offered]
        self.candidate.index = 0
        show_if(bool(offered), self.candidate)
        if draft:
            self.step.status.hint = _OUTDATED if draft.made_from != digest(ours) else "You have edited it."
        elif triage and triage.conclusion.worth_posting:
            self.step.status.hint = "Read it before you post it."
        elif triage:
            self.step.status.hint = NOT_WORTH_POSTING
        if not self.step.is_busy:  # what was copied or written is no longer what is shown
            self.step.status.say("")

    def blocks(self, triage: Triage) -> list[Block]:
        """Return the reply, for the saved copy."""
        return [Folded("The reply", [Verbatim(triage.redactor.text(self.text.value))])]

    def copy_text(self, text: str, ending: str, step: Step, also: str = "") -> None:
        """Put a text on the clipboard, and into a file of the report's folder. `step` says how that went."""

        def tell(is_copied: bool) -> None:
            said = "Copied, and written to" if is_copied else "The browser did not allow the copy. It is in"
            step.status.say(f"{also} {said} {path}.".strip())

        path = code(os.path.relpath(self._file_with(text, ending)))
        step.status.say(f"{also} Wrote {path}.".strip())
        self._panel.link.copy_to_clipboard(text, tell)

    def _ours(self, triage: Triage) -> str:
        made_from = (triage.diagnosis, triage.results, triage.leads, triage.replay)
        if self._written[0] != made_from:
            self._written = made_from, triage.redactor.text(render_document(".md", *made_from))
        return self._written[1]

    def _fill(self, text: str) -> None:
        self._is_filling, self.text.value = True, text
        self._is_filling = False
        self.preview.value = as_a_page(comment_as_html(text)) if text else ""

    def _set_editing(self, *, is_editing: bool) -> None:
        was_editing, self._is_editing = self._is_editing, is_editing
        self.edit.description = "Done" if is_editing else "Edit"
        show_if(is_editing, self.text)
        if was_editing and self._panel.triage:  # the saved copy follows now, and not at each key
            self._panel.edit(self._panel.triage)

    def _with_the_text(self, triage: Triage, text: str) -> Triage:
        ours = self._ours(triage)
        draft = Draft(text, triage.draft.made_from if triage.draft else digest(ours))
        return dataclasses.replace(triage, draft=None if text == ours else draft)

    def _take_the_edit(self) -> None:
        if not self._is_filling and (triage := self._panel.triage):
            self.preview.value = as_a_page(comment_as_html(self.text.value))
            self._panel.edit(self._with_the_text(triage, self.text.value), is_typing=True)
            show_if(True, self.start_again)
            self.step.status.say("")

    def _add_the_candidate(self) -> None:
        if (added := self.candidate.value) and (triage := self._panel.triage):
            above, fold, rest = self.text.value.partition(_DETAILS)
            text = "\n\n".join(filter(None, (above.rstrip(), added, fold + rest)))
            self._panel.edit(self._with_the_text(triage, text))

    def _start_again(self) -> None:
        triage = self._panel.current()
        path = self._file_with(triage.redactor.text(self.text.value), "reply")
        self._panel.edit(dataclasses.replace(self._panel.current(), draft=None))  # writing may have given it a folder
        self.step.status.say(f"Your text is in {code(os.path.relpath(path))}.")

    def _copy(self) -> None:
        self._bring_into_view()
        triage, shown = self._panel.current(), self.text.value
        text = triage.redactor.text(shown)
        self._panel.edit(self._with_the_text(triage, text))
        if len(text.encode(errors="replace")) > COMMENT_LIMIT:
            raise InputError(f"GitHub takes {COMMENT_LIMIT:,} characters in a comment, and this one has more")
        self.copy_text(text, "reply", self.step, "" if text == shown else _HIDDEN)

    def _file_with(self, text: str, ending: str) -> Path:
        """The same text is one file, and another never takes its place."""
        stem = self._panel.stem()
        for path in stem.parent.glob(f"{stem.name}-{ending}*.md"):
            if path.read_bytes() == text.encode(errors="replace"):
                return path
        path = free_name(stem.with_name(f"{stem.name}-{ending}"), ".md")
        write_output(path, text)
        return path

    def _write(self, suffix: str) -> None:
        def write(path: Path) -> None:
            leads, replay = triage.leads, triage.replay
            write_triage(path, triage.diagnosis, None, triage.results, redacted=True, leads=leads, replay=replay)

        triage, stem = self._panel.current(), self._panel.stem()
        self.step.start(lambda job: job.write_file(stem, suffix, write))
