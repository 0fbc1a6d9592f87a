"""Rank the open pull requests as the fix of a report, by their links, words and files."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence

from diagtools.tasks.leads.change_kind import calls_itself_a_fix
from diagtools.tasks.leads.leads import Fix, url_of
from diagtools.tasks.leads.linked_pulls import LINK_IN_WORDS, Link
from diagtools.tasks.leads.report_time import DAY, ReportTime, day_of
from diagtools.tasks.leads.search_words import Words, is_a_telling_quote, shared_with_a_title
from diagtools.upstream.tracker.lookups import History, Issue, OpenPull
from diagtools.util.text import code, listing

MOST_OPEN = 5
# A score adds up like the logarithm of odds, as for the merged changes.
_TITLE, _DESCRIPTION, _TIME, _CALLS_ITSELF_A_FIX, _FILE = 0.6, 0.9, 1.0, 1.0, 2.0
_LINKS: dict[Link, float] = {"claims": 300, "offered": 200, "names": 100}
_CLAIMS_THE_SAME_CRASH, _RARE_QUOTE = 40, 3
_RECENT = 14 * DAY


def rank_open(
    history: History,
    words: Words,
    time: ReportTime,
    links: Mapping[int, Link],
    twins: Sequence[Issue],
    *,
    only_linked: bool = False,
) -> list[Fix]:
    """Return the likeliest open pull requests, the best first. `twins` show the report's very crash."""
    pulls = history.open_pulls
    twin_of = {one.pull: twin for twin in twins for one in history.mentions_of(twin.number) if one.claims}
    titles = {} if only_linked else history.scores("open title", words.all(title_times=2))
    texts = {} if only_linked else history.scores("open", words.all(title_times=2))
    quoting = history.rows_with("open", str(words.quote)) if is_a_telling_quote(words) and not only_linked else set()
    files = [frame.file for frame in words.frames]

    def file_changed(pull: OpenPull) -> int | None:
        changed = pull.files.split("\n")
        return next((at for at, file in enumerate(files) if history.engine.source_folder + file in changed), None)

    def score(pull: OpenPull) -> tuple[float, int]:
        if pull.number in links:  # of two that claim it, the first is most often the one that is merged
            return _LINKS[links[pull.number]], -pull.number
        position = file_changed(pull)
        total = (
            _CLAIMS_THE_SAME_CRASH * (pull.number in twin_of)
            + _TITLE * math.sqrt(titles.get(pull.number, 0))
            + _DESCRIPTION * math.sqrt(texts.get(pull.number, 0))
            + _CALLS_ITSELF_A_FIX * calls_itself_a_fix(pull.title)
            + (0 if position is None else _FILE / (1 + position))
            + _TIME * time.closeness(pull.created)
        )
        return total, -pull.number

    def reasons(pull: OpenPull) -> list[str]:
        why = [LINK_IN_WORDS[links[pull.number]]] if pull.number in links else []
        if twin := twin_of.get(pull.number):
            why.append(f"It says that it fixes {code(f'#{twin.number}')}, which shows the same crash.")
        if pull.number in quoting and len(quoting) <= _RARE_QUOTE:
            why.append("Its description quotes the error.")
        if file_changed(pull) == 0 and calls_itself_a_fix(pull.title):
            why.append(f"It changes the crashing file, {code(files[0].rpartition('/')[2])}.")
        # A model's name is shared by many titles, so an old pull request needs more.
        is_recent = pull.number in links or time.day is None or pull.created > time.day - _RECENT
        if is_recent and (shared := shared_with_a_title(history, words, pull.title)):
            why.append(f"Its title shares {listing(map(code, shared))} with the report.")
        return why

    def is_strong(pull: OpenPull) -> bool:
        if links.get(pull.number) == "names":  # a new feature may name a bug that its author met on the way
            return calls_itself_a_fix(pull.title) or bool(shared_with_a_title(history, words, pull.title))
        return pull.number in links

    candidates = (pulls[number] for number in {*links, *twin_of, *texts} if number in pulls)
    project, fixes = history.engine.package, []
    for pull in heapq.nlargest(MOST_OPEN, candidates, key=score):
        why = reasons(pull)
        url = url_of(project, "pull", pull.number)
        fix = Fix(
            project,
            pull.number,
            url,
            pull.title,
            release=None,
            strength="strong" if is_strong(pull) else "weak",
            why=tuple(why),
            opened=day_of(pull.created),
            has_a_reason=bool(why),
        )
        fixes.append(fix)
    return fixes
