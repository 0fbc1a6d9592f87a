"""Measure how often a report's open pull request is among the first three, on the mornings of `mornings`.

A pull request is a report's if it says that it fixes it, or if the issue's thread offers it as the fix, at any time.
Those links are also what the search goes by, so it is measured once more with all of them hidden.
The baseline is the three best BM25 hits for the title, among the titles of the open pull requests.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import tempfile
from collections import Counter
from pathlib import Path

import diagtools
from benchmarks.mornings import mondays, morning_of, reports_of, with_its_thread
from benchmarks.past import Item, Past
from benchmarks.snapshot import read_comments, read_items
from diagtools.engines.sglang import SGLANG
from diagtools.ingest.parse.prose.references import offered_as_the_fix
from diagtools.tasks.leads.history_search import Indexes
from diagtools.tasks.leads.open_ranking import rank_open
from diagtools.tasks.leads.report_time import report_time
from diagtools.tasks.leads.search_words import words_of
from diagtools.tasks.leads.traceback_history import TracebackHistory

LEAST_SHARE, SHOWN = 0.7, 3
_LINK = re.compile(r"https?://\S*github\.com/\S*|#\d+")


def found_by(report: Item, thread: str, indexes: Indexes) -> dict[str, list[int | None]]:
    """Return the first pull requests that each method shows."""
    history, diagnosis = indexes.history(SGLANG), diagtools.diagnose(thread)
    bare = diagtools.diagnose(json.dumps(report | {"body": _LINK.sub("", report["body"] or "")}))
    time = report_time(history, None, bare.opening, TracebackHistory(), fits_the_version=True)
    unlinked = rank_open(history, words_of(bare.report, bare.opening), time, {}, [])
    scores = history.scores("open title", re.findall(r"[^\W_]+", report["title"]))
    best = sorted(scores.keys() & history.open_pulls.keys(), key=lambda number: -scores[number])
    return {
        "As it is used": [pull.number for pull in indexes.search(diagnosis).open if pull.has_a_reason][:SHOWN],
        "With the links hidden": [pull.number for pull in unlinked if pull.has_a_reason][:SHOWN],
        "Baseline": [*best[:SHOWN]],
    }


def main() -> int:
    """Print the shares, and return 1 if the target is missed."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("snapshot", type=Path, metavar="SNAPSHOT")
    parser.add_argument("clone", type=Path, metavar="CLONE")
    parser.add_argument("--seed", type=int, default=29)
    parser.add_argument("--mornings", type=int, default=15)
    arguments = parser.parse_args()
    items, comments = read_items(arguments.snapshot), read_comments(arguments.snapshot)
    hits, reports, with_one = Counter[str](), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DIAGTOOLS_CACHE"] = scratch
        past = Past(items, arguments.clone, Path(scratch))
        for day in sorted(mondays(arguments.seed)[: arguments.mornings]):
            past.move_to(morning_of(day))
            with Indexes() as indexes:
                history = indexes.history(SGLANG)
                for report in reports_of(day, items):
                    posts = [report, *comments.get(report["number"], ())]
                    right = {one.pull for one in history.mentions_of(report["number"]) if one.claims}
                    right |= {
                        one for post in posts for one in offered_as_the_fix(post["body"] or "", SGLANG.repository)
                    }
                    reports += 1
                    if right & history.open_pulls.keys():
                        with_one += 1
                        found = found_by(report, with_its_thread(report, comments, morning_of(day)), indexes)
                        hits.update({method: int(not right.isdisjoint(pulls)) for method, pulls in found.items()})
    print(f"{with_one} of {reports} reports had an open pull request")
    for method, count in hits.items():
        print(f"{method}: among {SHOWN} for {count} ({count / with_one:.0%})")
    return int(hits["As it is used"] < LEAST_SHARE * with_one)


if __name__ == "__main__":
    raise SystemExit(main())
