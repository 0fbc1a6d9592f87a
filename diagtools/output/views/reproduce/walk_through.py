"""The parts of a failure's walk-through that need no run: its symptom, its cause, and a recorded bisect."""

from __future__ import annotations

from diagtools.analysis.matching.catalogue import drawing_by, example_of, file_of, get_failure, module_of
from diagtools.analysis.matching.failure import Failure
from diagtools.ingest.read.source import Source
from diagtools.output.views.number_links import pages_of
from diagtools.output.views.render.blocks import Block, Folded, Paragraph, Picture, Verbatim
from diagtools.output.views.render.canvas import render_png
from diagtools.output.views.render.display import display_blocks
from diagtools.output.views.replay import replay_commits, replay_exchanges, replay_page
from diagtools.output.views.triage import triage_page, triage_sections
from diagtools.output.views.triage.report_text import numbered
from diagtools.tasks.recorded import recorded_document
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.triage.diagnose import diagnose
from diagtools.util.errors import InputError
from diagtools.util.text import code


def explain(failure_id: str, part: str) -> None:
    """Display a known failure's `symptom` in its example report, its `cause`, or a run of the whole `engine`."""
    if part not in ("symptom", "cause", "engine"):
        raise InputError(f"there is no part called {part!r}; the parts are symptom, cause, engine")
    failure = get_failure(failure_id)
    if part == "engine":
        replay = _recorded(failure)
        display_blocks(_engine(replay), pages=pages_of(replay))
    else:
        display_blocks(_symptom(failure) if part == "symptom" else _cause(failure))


def _report(failure: Failure) -> list[Block]:
    return [Folded("The example report", [numbered(Source("report", example_of(failure.id)))])]


def _recorded(failure: Failure) -> Replay:
    document = recorded_document("replay", failure.id)
    if document is None:
        raise InputError(f"no run of the whole engine is recorded for {failure.id}; `diagtools replay` makes one")
    return Replay.from_dict(document)


def _engine(replay: Replay) -> list[Block]:
    banner = replay_page.verdict(replay)
    proof = [block for block in replay_page.proof(replay) if block != banner]
    run = what_ran.main_run(replay)
    sent = replay_exchanges.what_was_sent(replay, run) if run.subject == "request" else []
    return [banner, Paragraph(" ".join(replay.assumed), "A recording."), *sent, *replay_commits.proven(replay), *proof]


def _symptom(failure: Failure) -> list[Block]:
    diagnosis = diagnose(example_of(failure.id))
    finding = next((finding for finding in diagnosis.findings if finding.id == failure.id), None)
    if finding is None:
        raise InputError(f"the rule of {failure.id} does not match its own example.txt")
    evidence = triage_sections.evidence(finding, shown=diagnosis.report.root_error)
    if finding is diagnosis.main_finding:
        banner, *rest = triage_page.verdict(diagnosis, diagnosis.conclusion)
        error = [block for block in rest if isinstance(block, Verbatim)]
        return [*_report(failure), banner, *error, *evidence, *(block for block in rest if block not in error)]
    banner = Paragraph(f"{finding.title}.", f"{finding.confidence.capitalize()}: {code(finding.id)}.", "bad")
    return [*_report(failure), banner, *evidence, *triage_sections.advice(finding)]


def _cause(failure: Failure) -> list[Block]:
    if file_of(failure, "picture.py").exists():
        with drawing_by(failure.id):
            picture = module_of(failure, "picture")
            png = render_png(picture.SIZE, picture.draw)
            return [Paragraph(failure.cause), Picture(lambda: png, failure.title)]
    return [Paragraph(failure.cause)]
