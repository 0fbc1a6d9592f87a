"""Find the reports that are about the same bug. A missed duplicate costs a minute; a wrong one hides a bug."""

from __future__ import annotations

import hashlib
from typing import Literal

from diagtools.analysis.clues.error_words import has_many_causes, is_generic
from diagtools.analysis.matching.failure import Finding
from diagtools.facts.crash_site import crash_site, sites_of, with_comprehensions_inlined
from diagtools.facts.report import Report
from diagtools.tasks.leads.error_text import without_particulars
from diagtools.tasks.triage.diagnosis import Diagnosis

Basis = Literal["known-failure", "same-crash", "alone"]


def group_of(diagnosis: Diagnosis, source: str) -> tuple[str, Basis]:
    """Return the id of the report's group, and why it is in that group."""
    known = diagnosis.explanation
    if known and _is_one_bug(known):
        return known.id, "known-failure"
    crash = None if diagnosis.symptom else _fingerprint(diagnosis.report)
    if known:  # a kind of cause, such as a buffer that is too small, which many bugs share
        parts = [*crash, *map(without_particulars, known.advice[:1])] if crash else [source]
        return f"{known.id}-{_digest(parts)}", "known-failure"
    if crash:
        return f"crash-{_digest(crash)}", "same-crash"
    return f"alone-{_digest([source])}", "alone"


def _is_one_bug(known: Finding) -> bool:
    """Whether one release fixes it for all. On a release that has that fix, the same error is another bug."""
    return bool(known.fixed_in) and known.version_status in ("affected", "unknown")


def _fingerprint(report: Report) -> list[str] | None:
    error, site = report.root_error, crash_site(report)
    if error is None or has_many_causes(error):
        return None
    first_line = error.message.partition("\n")[0]
    message = without_particulars(f"{first_line[:500]} {(error.telling_line or '')[:500]}")
    needs_its_site = is_generic(message)
    frame = site or next((frame for frame in reversed(error.frames) if frame.package), None)
    if frame is None or (site is None and needs_its_site):
        return None if needs_its_site else [report.engine or "", error.type or "", message]
    parts = [error.type or "", message]
    if site is None:
        parts.append(report.engine or "")
    # A library refuses the mistakes of all its callers at one place, so the caller's site counts too.
    for place in sites_of(error) or [frame]:
        parts += [place.package or "", place.file.rpartition("/")[2], place.function]  # files move between folders
    if not needs_its_site:
        return parts
    # One function has several asserts and subscripts, and a shared layer is called by many models.
    callers = [
        frame.file for frame in error.frames if "/models/" in frame.file and not frame.file.endswith("/utils.py")
    ]
    raised_in = with_comprehensions_inlined(error).frames[-1].function
    return [*parts, without_particulars(frame.code or str(frame.line)), raised_in, *callers[-1:]]


def _digest(parts: list[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:12]
