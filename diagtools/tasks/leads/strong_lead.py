"""Decide whether the best candidate can be passed on to the reporter unread. Shared words are never enough."""

from __future__ import annotations

import re
from collections.abc import Callable

from diagtools.analysis.clues.error_words import has_many_causes
from diagtools.facts.crash_site import sites_of
from diagtools.facts.logged_error import Frame
from diagtools.tasks.leads.change_kind import adds_behaviour, calls_itself_a_fix, only_refuses, shipped
from diagtools.tasks.leads.fix_ranking import MOST_FOR_A_TWIN, Candidate
from diagtools.tasks.leads.traceback_history import copies_of, telling_line
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.upstream.tracker.lookups import History, Merged, Touch

# Much is changed in a busy function. So an edit of the crashing code needs this score too, and this lead on the next.
_LEAST_SCORE, _LEAST_BY_GIT_ALONE, _LEAST_GAP = 12, 9, 2
_ABOUT_TESTS_OR_DOCS = re.compile(r"(?<!la)test|\bci\b|\bdocs?\b|document|readme", re.IGNORECASE)
# The functions that every traceback of a process starts with.
_OUTER = re.compile(r"_?(?:main|serve\w*|run|(?:run|launch)_\w+|\w*(?:event|busy)_loop\w*)")
_IN_EVERY_CLASS = ("__init__", "forward")
_WITHOUT_A_DEF = ("<", "torch_dynamo_resume_in_")
_DEFINITION = re.compile(r"^(?:async def|def|class) (\w+)", re.MULTILINE)


def is_strong(history: History, diagnosis: Diagnosis, first: Candidate, next_score: float) -> bool:
    """Say whether a change is tied to this issue or its twin as the fix, or mends the crashing code."""
    change, touches = first.change, history.touches_of(first.change.commit)
    if change.is_reverted or only_refuses(change.title, shipped(touches)):
        return False
    # Patches under tests/ are not in the index, so with no patch the title must tell.
    is_test_or_doc = not shipped(touches) and bool(touches or _ABOUT_TESTS_OR_DOCS.search(change.title))
    if is_test_or_doc and not _ABOUT_TESTS_OR_DOCS.search(diagnosis.opening.title):
        return False
    if first.link and (diagnosis.opening.last_post or 0) > change.time and diagnosis.opening.is_open:
        return False  # the reporter wrote again after it, and nobody has closed the issue
    if first.link in ("claims", "offered") or (first.link and calls_itself_a_fix(change.title)):
        return True
    known = diagnosis.explanation
    if first.misses_the_code or (known and known.confidence == "confirmed"):  # a rule that is sure has its own advice
        return False

    site = crashing_frame(diagnosis, history.engine.name)
    patch = next((touch for touch in touches if site and touch.file == site.file), None)
    replaces_line = bool(site and patch and _replaces_line(patch, site))
    if first.may_be_in_build and not replaces_line:  # it may as well be the cause
        return False
    if first.fixed_same_crash:
        return True

    stands_out = first.score >= _least_score(history) and first.score - next_score >= _LEAST_GAP
    if not (site and patch and stands_out and calls_itself_a_fix(change.title)) or only_refuses(change.title, [patch]):
        return False
    if replaces_line:
        return adds_behaviour(patch) or not _only_rewords(patch, site)
    return _edits_function(history, patch, site) and adds_behaviour(patch)


def may_mend_the_code(history: History, diagnosis: Diagnosis, may_lack: Callable[[Merged], bool]) -> list[Merged]:
    """Return the changes that could be strong by their patch. That is far quicker to tell than their ranks."""
    site = crashing_frame(diagnosis, history.engine.name)
    if site is None:
        return []
    menders = []
    for patch in history.touches(site.file):
        if site.function not in patch.functions and not site.function.startswith(_WITHOUT_A_DEF):
            continue
        change = history.changes_by_commit.get(patch.commit)
        if not (change and may_lack(change) and calls_itself_a_fix(change.title)):
            continue
        if _replaces_line(patch, site) or _edits_function(history, patch, site):
            menders.append(change)
    return menders


def may_stand_out(history: History, candidate: Candidate) -> bool:
    """Say whether a candidate that was scored without the similar issues could reach a strong one's score."""
    return candidate.score + MOST_FOR_A_TWIN >= _least_score(history)


def _least_score(history: History) -> float:
    return _LEAST_SCORE if history.has_descriptions else _LEAST_BY_GIT_ALONE


def crashing_frame(diagnosis: Diagnosis, package: str) -> Frame | None:
    """Return a project's frame at which the crash is, or None if the traceback does not show where the fault lies."""
    error = diagnosis.report.root_error
    if error is None or diagnosis.no_leads_because or has_many_causes(error):
        return None
    site = next((frame for frame in sites_of(error) if frame.package == package), None)
    if site and site != error.frames[-1] and _OUTER.fullmatch(site.function):
        return None
    return site


def _replaces_line(patch: Touch, site: Frame) -> bool:
    """The traceback shows that line, so the reporter's build is older than a patch that takes it away."""
    line = telling_line(site)
    has_no_def = site.function.startswith(_WITHOUT_A_DEF)
    is_in_the_function = has_no_def or site.function in patch.functions.split(" ")
    return bool(line and is_in_the_function and copies_of(line, patch.removed) > copies_of(line, patch.added))


def _only_rewords(patch: Touch, site: Frame) -> bool:
    """To take a check away may be the fix, but not to give it another message."""
    keyword = (site.code or "").split()[0]
    return keyword in ("raise", "assert") and any(line.startswith(keyword) for line in patch.added.splitlines())


def _edits_function(history: History, patch: Touch, site: Frame) -> bool:
    """git names a hunk after the last `def` above it, and does not name the class."""
    if site.function not in patch.functions.split(" ") or site.function in _IN_EVERY_CLASS:
        return False
    if set(_DEFINITION.findall(f"{patch.removed}\n{patch.added}")) - {site.function}:
        return False  # the hunk may be the start of the next function
    definition = f"def {site.function}("
    before = [touch for touch in history.touches(site.file) if touch.on_main and touch.time < patch.time]
    return sum(touch.added.count(definition) - touch.removed.count(definition) for touch in before) <= 1
