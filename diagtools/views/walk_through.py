"""The parts of a failure's walk-through that need no run: its symptom, and the picture of its cause."""

from __future__ import annotations

import importlib

from diagtools.diagnosis import diagnose
from diagtools.errors import InputError
from diagtools.failures.catalogue import example_of, file_of, get_failure
from diagtools.failures.failure import Failure
from diagtools.views import pages
from diagtools.views.blocks import Block, Paragraph, Picture
from diagtools.views.display import display_blocks


def explain(failure_id: str, part: str) -> None:
    """Display a known failure's `symptom`, as triage sees it in an example report, or its `cause`."""
    parts = {"symptom": _symptom, "cause": _cause}
    if part not in parts:
        raise InputError(f"there is no part called {part!r}; the parts are {', '.join(parts)}")
    display_blocks(parts[part](get_failure(failure_id)))


def _symptom(failure: Failure) -> list[Block]:
    diagnosis = diagnose(example_of(failure.id))
    finding = next(finding for finding in diagnosis._findings if finding.id == failure.id)
    return [*pages.verdict(diagnosis), pages.conditions(finding)]


def _cause(failure: Failure) -> list[Block]:
    def draw() -> bytes:
        from diagtools.views.canvas import render_png

        picture = importlib.import_module(f"diagtools.failures.{source.parent.name}.picture")
        return render_png(picture.SIZE, picture.draw)

    source = file_of(failure, "picture.py")
    return [Paragraph(failure.cause), *[Picture(draw, failure.title)] * source.exists()]
