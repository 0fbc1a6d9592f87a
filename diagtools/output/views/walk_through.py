"""The parts of a failure's walk-through that need no run: its symptom, and the picture of its cause."""

from __future__ import annotations

from diagtools.analysis.matching.catalogue import drawing_by, example_of, file_of, get_failure, module_of
from diagtools.analysis.matching.failure import Failure
from diagtools.output.views import triage_page, triage_sections
from diagtools.output.views.blocks import Block, Paragraph, Picture, Verbatim
from diagtools.output.views.display import display_blocks
from diagtools.tasks.triage.diagnose import diagnose
from diagtools.util.errors import InputError
from diagtools.util.text import code


def explain(failure_id: str, part: str) -> None:
    """Display a known failure's `symptom`, as triage sees it in an example report, or its `cause`."""
    parts = {"symptom": _symptom, "cause": _cause}
    if part not in parts:
        raise InputError(f"there is no part called {part!r}; the parts are {', '.join(parts)}")
    display_blocks(parts[part](get_failure(failure_id)))


def _symptom(failure: Failure) -> list[Block]:
    diagnosis = diagnose(example_of(failure.id))
    finding = next((finding for finding in diagnosis.findings if finding.id == failure.id), None)
    if finding is None:
        raise InputError(f"the rule of {failure.id} does not match its own example.txt")
    evidence = triage_sections.evidence(finding, shown=diagnosis.report.root_error)
    if finding is diagnosis.main_finding:
        banner, *rest = triage_page.verdict(diagnosis, diagnosis.conclusion)
        error = [block for block in rest if isinstance(block, Verbatim)]
        return [banner, *error, *evidence, *(block for block in rest if block not in error)]
    banner = Paragraph(f"{finding.title}.", f"{finding.confidence.capitalize()}: {code(finding.id)}.", "bad")
    return [banner, *evidence, *triage_sections.advice(finding)]


def _cause(failure: Failure) -> list[Block]:
    if file_of(failure, "picture.py").exists():
        from diagtools.output.views.canvas import render_png

        with drawing_by(failure.id):
            picture = module_of(failure, "picture")
            png = render_png(picture.SIZE, picture.draw)
            return [Paragraph(failure.cause), Picture(lambda: png, failure.title)]
    return [Paragraph(failure.cause)]
