"""Say why a change was chosen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from diagtools.tasks.leads.fix_ranking import Candidate
from diagtools.tasks.leads.linked_pulls import LINK_IN_WORDS
from diagtools.tasks.leads.report_time import DAY, ReportTime
from diagtools.tasks.leads.search_words import Words, shared_with_a_title, whole_terms
from diagtools.upstream.tracker.lookups import History, Part
from diagtools.util.text import code, listing

_TERMS_SHOWN, _RARE = 4, 300  # rows
_SOON = 14  # days


def reasons_for(history: History, best: Sequence[Candidate], words: Words, time: ReportTime) -> list[tuple[str, ...]]:
    """Return some sentences for each candidate. They quote only what the change itself has too, which is public."""
    terms = list(dict.fromkeys(words.all(title_times=1)))

    def rows_by_term(part: Part) -> dict[str, set[int]]:
        return {term: history.rows_with(part, term) for term in terms if (history.rarity(part, term) or _RARE) < _RARE}

    pulls, commits = rows_by_term("description"), rows_by_term("patch")
    reasons = []
    for candidate in best:
        number, commit = candidate.change.number, candidate.change.commit
        shared = [term for term in terms if number in pulls.get(term, ()) or commit in commits.get(term, ())]
        reasons.append(tuple(_sentences(candidate, whole_terms(shared)[:_TERMS_SHOWN], words, time)))
    return reasons


def has_a_reason(history: History, candidate: Candidate, words: Words) -> bool:
    """Say whether more speaks for a candidate than its rank: every report shares some words with some change."""
    if candidate.link or candidate.quotes_error or candidate.fixed_same_crash:
        return True
    if candidate.misses_the_code or candidate.change.is_reverted:
        return False
    edits_the_crash = candidate.changes_line is not None or candidate.changes_function == 0
    return edits_the_crash or bool(shared_with_a_title(history, words, candidate.change.title))


def _sentences(candidate: Candidate, shared: list[str], words: Words, time: ReportTime) -> Iterator[str]:
    if candidate.change.is_reverted:
        yield "It was reverted later."
    if candidate.link:
        yield LINK_IN_WORDS[candidate.link]
    if candidate.changes_line is not None:
        line = "a line of the traceback" if candidate.changes_line else "the crashing line"
        yield f"It changes {line}, in {code(words.frames[candidate.changes_line].function)}."
    elif candidate.changes_function is not None:
        where = "which the traceback passes through" if candidate.changes_function else "where the crash is"
        yield f"It changes {code(words.frames[candidate.changes_function].function)}, {where}."
    if candidate.quotes_error:
        yield "Its description quotes the error."
    if candidate.fixed_same_crash:
        yield f"It says that it fixes {code(f'#{candidate.fixed_same_crash.number}')}, which shows the same crash."
    elif candidate.fixed_twin:
        yield f"It fixed a similar issue, {code(f'#{candidate.fixed_twin.number}')}."
    if shared:
        yield f"It shares {listing(map(code, shared))} with the report."
    if time.day and abs(candidate.change.time - time.day) <= _SOON * DAY:
        yield "It was merged within two weeks of the report."
    if candidate.may_be_in_build and time.day and not candidate.link and candidate.changes_line != 0:
        yield "The reporter may have it already, so it may as well be the cause."
    if candidate.misses_the_code:
        yield "By the traceback's lines, it was made for newer code than the reporter's."
