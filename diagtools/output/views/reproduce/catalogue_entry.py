"""One known failure as an entry of the catalogue: its error, cause, releases and fix."""

from __future__ import annotations

from diagtools.analysis.matching.failure import Failure
from diagtools.engines.registry import TITLES
from diagtools.output.views.render.blocks import Block, Folded, Items, Links, Paragraph
from diagtools.output.views.triage import verdict_words
from diagtools.tasks.triage.failure_search import example_diagnosis
from diagtools.util.text import code, listing

_SHOWS = {
    "release": "It shows that an upgrade fixes the failure.",
    "workaround": "It shows that a workaround avoids the failure.",
    "demonstration": "It only demonstrates the symptom.",
    None: "",
}


def entry(failure: Failure) -> Folded:
    """Return the entry, folded under the failure's id and title."""
    example = example_diagnosis(failure.id)
    finding = next((found for found in example.findings if found.id == failure.id), None) if example else None
    blocks: list[Block] = []
    if example and finding and finding.explains_root_error and (error := example.report.root_error):
        blocks.append(verdict_words.error_lines(error))
    blocks.append(Paragraph(failure.cause, "Cause."))
    blocks.append(Paragraph(_releases(failure) or "No release is known to fix it.", "Releases."))
    if finding:  # a rule fits its advice to the report's versions and sizes
        blocks += [Paragraph("", "The fix, as it is advised for an example report."), Items(finding.advice)]
        blocks += verdict_words.warnings(finding)
    blocks.append(Paragraph(_reproducer(failure), "Reproducer."))
    if failure.links:
        blocks.append(Links(failure.links))
    return Folded(f"{code(failure.id)} {failure.title}", blocks)


def _releases(failure: Failure) -> str:
    ranges = [f"{TITLES.get(one.package, one.package)} {one.in_words}" for one in failure.affected]
    if len(ranges) > 1:
        return f"{', with '.join(ranges)}. Either upgrade is enough."
    return f"{ranges[0]}." if ranges else failure.version_note


def _reproducer(failure: Failure) -> str:
    if not failure.modes:
        return f"There is none: {failure.why_no_reproducer}."
    places = listing((f"the {mode.upper()}" for mode in failure.modes), "or")
    return f"It runs on {places}. {_SHOWS[failure.contrast]}"
