"""Investigate the reports of three Monday mornings, with only what existed on each.

SNAPSHOT is a git folder of the snapshot of SGLang's tracker, and CLONE one of SGLang with `main` and its tags.
The Mondays are drawn at random, apart from those that were used for tuning. A morning's reports are the
even-numbered "[Bug" issues of the week before that were still open at 08:00 UTC, with their comments until then.
The baseline is plain `triage`. A conclusion helps, misleads or does neither by its line in mornings.jsonl.
Those that have no line are printed, to be judged.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import tempfile
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import diagtools
from benchmarks.past import Item, Past, as_on
from benchmarks.snapshot import read_comments, read_items
from diagtools.engines.sglang import SGLANG
from diagtools.output.views.render.markdown import to_comment
from diagtools.output.views.triage.conclusion_text import headline
from diagtools.output.views.triage.reply import reply
from diagtools.upstream.release_list import released_versions, remember_releases
from diagtools.upstream.tracker.index_file import index_path

LABELS = Path(__file__).with_suffix(".jsonl")
FIRST_MONDAY, WEEKS = date(2025, 9, 1), 39
TUNED_ON = (
    *("2025-09-29", "2025-10-06", "2025-11-10", "2026-01-19", "2026-02-02"),
    *("2026-02-16", "2026-03-02", "2026-03-16", "2026-05-25"),
    *("2025-09-15", "2025-12-08", "2026-01-26", "2025-09-22", "2025-12-22", "2026-03-09"),
)
MORNINGS, REPORTS, LEAST_HELPED, MOST_MISLED = 3, 40, 16, 1


def mondays(seed: int) -> list[str]:
    """Return every Monday that was not used for tuning, in a random order."""
    days = [str(FIRST_MONDAY + timedelta(weeks=week)) for week in range(WEEKS)]
    others = [day for day in days if day not in TUNED_ON]
    return random.Random(seed).sample(others, len(others))


def morning_of(day: str) -> str:
    """Return 08:00 UTC of a day, in GitHub's form."""
    return f"{day}T08:00:00Z"


def reports_of(day: str, items: list[Item]) -> list[Item]:
    """Return the bug reports of the week before a morning that were still open then."""
    start, end = morning_of(str(date.fromisoformat(day) - timedelta(weeks=1))), morning_of(day)
    issues = (item for item in items if item["number"] % 2 == 0 and "pull_request" not in item)
    bugs = (item for item in issues if item["title"].lower().startswith("[bug"))
    return [item for item in bugs if start < item["created_at"] <= end < (item["closed_at"] or "9")]


def with_its_thread(report: Item, comments: dict[int, list[Item]], morning: str) -> str:
    """Return an issue's JSON as it was on a morning."""
    thread = [comment for comment in comments.get(report["number"], ()) if comment["created_at"] <= morning]
    return json.dumps(as_on(morning, report) | {"comments": thread})


def main() -> int:
    """Print the counts, and return 1 if a target is missed or a conclusion has not been judged."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("snapshot", type=Path, metavar="SNAPSHOT")
    parser.add_argument("clone", type=Path, metavar="CLONE")
    parser.add_argument("folder", type=Path, metavar="DIR", help="for each result and reply, and for its own cache")
    parser.add_argument("--seed", type=int, default=29)
    parser.add_argument("--day", action="append", help="in place of the drawn mornings")
    parser.add_argument("--time-limit", type=float, default=300)
    arguments = parser.parse_args()
    items, comments = read_items(arguments.snapshot), read_comments(arguments.snapshot)
    days = sorted(arguments.day or mondays(arguments.seed)[:MORNINGS])
    reports = [(day, report) for day in days for report in reports_of(day, items)]
    drawn = random.Random(arguments.seed).sample(reports, min(REPORTS, len(reports)))
    print(f"{len(drawn)} of the {len(reports)} reports of {', '.join(days)}", flush=True)
    lines = LABELS.read_text(encoding="utf-8").splitlines()
    labels = {(label["issue"], label["said"]): label["verdict"] for label in map(json.loads, lines)}
    counts = {"--investigate": Counter[str](), "Baseline": Counter[str]()}
    lacked_the_model = 0

    releases = released_versions(SGLANG.package)
    os.environ["DIAGTOOLS_CACHE"] = str(arguments.folder / "cache")
    remember_releases(SGLANG.package, releases)
    index_path(SGLANG).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        past = Past(items, arguments.clone, Path(scratch))
        for day in days:
            past.move_to(morning_of(day))
            for report in (report for its_day, report in drawn if its_day == day):
                diagnosis = diagtools.diagnose(with_its_thread(report, comments, morning_of(day)))
                found = diagtools.investigate(diagnosis, git=past.folder, time_limit=arguments.time_limit)
                _save(arguments.folder / str(report["number"]), found)
                lacked_the_model += found.conclusion.why in ("model-files", "no-model")
                for method, conclusion in (("--investigate", found.conclusion), ("Baseline", diagnosis.conclusion)):
                    said = headline(conclusion)
                    is_silent = conclusion.verdict == "unknown" and not conclusion.worth_posting
                    verdict = "neither" if is_silent else labels.get((report["number"], said), "not judged")
                    counts[method][verdict] += 1
                    if verdict == "not judged":
                        print(json.dumps({"issue": report["number"], "said": said}), flush=True)
    for method, verdicts in counts.items():
        print(f"{method}: {dict(verdicts.most_common())}")
    print(f"{lacked_the_model} had no answer since the model's files were missing")
    ours = counts["--investigate"]
    return int(ours["helps"] < LEAST_HELPED or ours["misleads"] > MOST_MISLED or ours["not judged"] > 0)


def _save(name: Path, found: diagtools.Investigation) -> None:
    name.with_suffix(".json").write_text(json.dumps(found.to_dict()), encoding="utf-8")
    name.with_suffix(".txt").write_text(str(found), encoding="utf-8")
    name.with_suffix(".md").write_text(to_comment(reply(found, (), None, found.leads, found.replay)), encoding="utf-8")


if __name__ == "__main__":
    raise SystemExit(main())
