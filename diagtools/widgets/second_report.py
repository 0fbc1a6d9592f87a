"""Tell a second report from more of the first, where either is pasted into a box that has one already."""

from __future__ import annotations

import os

from diagtools.ingest.read.source import Source
from diagtools.tasks.triage.diagnose import diagnose_sources
from diagtools.util.errors import InputError

_SHORTEST = 100  # characters


def second_report(before: str, after: str) -> str | None:
    """Return what was pasted, if it brings again what a report has only once: an error, or a dump of the versions."""
    length = len(after) - len(before)
    if length < _SHORTEST:
        return None
    # Two reports start alike, so a paste in front is tried before the first difference is looked for.
    start = 0 if after.endswith(before) else len(os.path.commonprefix([before, after]))  # noqa: RUF071  (of text)
    pasted = after[start : start + length]
    if after[:start] + after[start + length :] != before:
        return None  # it took the place of some text, and so is a correction
    brought = _parts_of(pasted)
    # The text before may be a long log, which is read only if the paste brings such a part.
    return pasted if brought and brought & _parts_of(before) else None


def _parts_of(text: str) -> set[str]:
    try:
        report = diagnose_sources([Source("report", text)], None).report
    except InputError:
        return set()  # the box says why, when it reads the whole
    system = report.system
    parts = {"error": report.root_error, "dump": system.python.value and system.packages}
    return {name for name, is_there in parts.items() if is_there}
