"""Measure strong leads as they are used: each report is searched on the morning after it was opened.

FILE has SGLang's issues and pull requests as JSON lines, and CLONE is a git folder of SGLang with `main` and its tags.
The reports are even-numbered issues whose title starts with "[Bug", drawn at random. One index is updated from
morning to morning, so it has no later issue, pull request, commit or tag, and no later release is read.
The baseline is the best BM25 hit for the title and the error, among the pull requests merged in the last 30 days.
A lead is right or wrong by its line in morning_after.jsonl. The leads that have none are printed, to be judged.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import tempfile
from collections import Counter
from datetime import date, timedelta
from itertools import groupby
from pathlib import Path

import diagtools
from benchmarks.past import Item, Past, as_on
from diagtools.engines.sglang import SGLANG
from diagtools.ingest.read.issue_json import time_of
from diagtools.upstream.tracker.index_file import opened

LABELS = Path(__file__).with_suffix(".jsonl")
TUNING_SEED, TUNING_REPORTS = 1, 580  # the rule for a strong lead was tuned on these, so they are never measured
BASELINE_DAYS, BASELINE_JUDGED = 30, 60  # it answers every report, so only the first of the draw are judged


def draw(items: list[Item], seed: int, count: int) -> list[Item]:
    """Return random bug reports, none of which was used for tuning."""
    issues = [item for item in items if item["number"] % 2 == 0 and "pull_request" not in item]
    bugs = sorted((item for item in issues if item["title"].lower().startswith("[bug")), key=lambda one: one["number"])
    tuned_on = {item["number"] for item in random.Random(TUNING_SEED).sample(bugs, TUNING_REPORTS)}
    return random.Random(seed).sample([item for item in bugs if item["number"] not in tuned_on], count)


def morning_after(report: Item) -> str:
    """Return 08:00 UTC of the day after a report was opened, in GitHub's form."""
    return f"{date.fromisoformat(report['created_at'][:10]) + timedelta(days=1)}T08:00:00Z"


def top_hit(diagnosis: diagtools.Diagnosis, title: str, morning: str) -> int | None:
    """Return the baseline's pull request."""
    error = diagnosis.report.root_error
    words = re.findall(r"[^\W_]+", f"{title} {error.headline[:300] if error else ''}")
    query = (
        "SELECT number FROM pull_words JOIN items ON number = pull_words.rowid "
        "WHERE pull_words MATCH ? AND merged > ? ORDER BY rank LIMIT 1"
    )
    since = (time_of(morning) or 0) - BASELINE_DAYS * 86_400
    with opened(SGLANG) as index:
        row = index.execute(query, (" OR ".join(f'"{word}"' for word in words), since)).fetchone()
    return row[0] if row else None


def main() -> int:
    """Print the counts, and return 1 if a lead has not been judged."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("export", type=Path, metavar="FILE")
    parser.add_argument("clone", type=Path, metavar="CLONE")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--reports", type=int, default=1000)
    arguments = parser.parse_args()
    with arguments.export.open(encoding="utf-8") as lines:
        items = list(map(json.loads, lines))
    reports = draw(items, arguments.seed, arguments.reports)
    for_the_baseline = {report["number"] for report in reports[:BASELINE_JUDGED]}
    with LABELS.open(encoding="utf-8") as lines:
        verdicts = {(label["issue"], label["change"]): label["verdict"] for label in map(json.loads, lines)}
    counts: dict[str, Counter[str]] = {"Strong leads": Counter(), "Baseline": Counter()}

    def count(method: str, issue: int, change: int | str | None) -> None:
        verdict = verdicts.get((issue, change), "not judged") if change else "no answer"
        counts[method][verdict] += 1
        if verdict == "not judged":
            print(json.dumps({"method": method, "issue": issue, "change": change}), flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DIAGTOOLS_CACHE"] = scratch
        past = Past(items, arguments.clone, Path(scratch))
        for morning, of_that_day in groupby(sorted(reports, key=morning_after), key=morning_after):
            past.move_to(morning)
            for report in of_that_day:
                diagnosis = diagtools.diagnose(json.dumps(as_on(morning, report)))
                leads = diagtools.find_leads(diagnosis)
                if leads.index_problems:
                    raise SystemExit(f"#{report['number']}: {leads.index_problems[0]}")
                fix = leads.strong_fix
                count("Strong leads", report["number"], (fix.number or fix.commit) if fix else None)
                if report["number"] in for_the_baseline:
                    count("Baseline", report["number"], top_hit(diagnosis, report["title"], morning))
    for method, verdict_counts in counts.items():
        print(f"{method}, on {verdict_counts.total()} reports: {dict(verdict_counts.most_common())}")
    return int(any(verdict_counts["not judged"] for verdict_counts in counts.values()))


if __name__ == "__main__":
    raise SystemExit(main())
