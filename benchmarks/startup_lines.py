"""Replay 20 reports that hold a start-up log, and count how many of their start-up values the simulation matches.

The issues are the 2,833 even-numbered ones of the snapshot that replay_sample.py names, so all are SGLang's. One is
eligible if it is from CUDA or names no platform, and has at least 3 values that `comparable_values` gives. In group 1,
of 21, `diagnose` also reads a release that can be replayed, a model and a known GPU. That gave too few, so group 2 has
the other 22 from number 9,000 on. Each group's sorted numbers were shuffled with `random.Random(26)` and walked. Both
were used up, so the 20 are all that could be had.

startup_lines.jsonl has a row for each issue of that walk. `given` holds what the issue states and the parser misses.
With `release_is_assumed` the issue names no release, and the newest on the date of its log is taken.

No text of an issue is kept here. FOLDER is made as replay_sample.py says.
"""

from __future__ import annotations

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import diagtools
from diagtools.facts.start_up import PRINTED
from diagtools.tasks.replay.replay import LogAgreement, LogDifference, Run
from diagtools.tasks.replay.run.log_agreement import agree, comparable_values

Row = dict[str, Any]


def sample() -> list[Row]:
    """Return the rows that were not skipped, in the order of the walk."""
    lines = Path(__file__).with_suffix(".jsonl").read_text(encoding="utf-8").splitlines()
    return [row for row in map(json.loads, lines) if "skipped" not in row]


def count(run: Run, values: dict[str, str]) -> tuple[Counter[str], list[str]]:
    """Return what became of a report's values in a run, and a line for each that does not match."""
    unseen = tuple(LogDifference(PRINTED[name].what, value, None) for name, value in values.items())
    agreement = run.log_agreement or LogAgreement(0, unseen)
    missing = "not printed" if run.stage == "request" else "not reached"
    counts = Counter(missing if one.ours is None else "different" for one in agreement.different)
    counts["same"] = agreement.same
    return counts, [f"{one.what}: theirs {one.theirs}, ours {one.ours or missing}" for one in agreement.different]


def guessed(reports: Sequence[dict[str, str]]) -> int:
    """Return how many values are matched by the commonest one among the other reports."""
    right = 0
    for values in reports:
        for name, value in values.items():
            others = Counter(other[name] for other in reports if other is not values and name in other)
            right += any(agree(name, value, guess) for guess, _ in others.most_common(1))
    return right


def main() -> None:
    """Print the result of each issue, then the totals."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="holds NUMBER/report.txt and NUMBER/model")
    parser.add_argument("numbers", type=int, nargs="*", metavar="NUMBER", help="replay only these issues")
    args = parser.parse_args()
    totals: Counter[str] = Counter()
    reports = []
    for row in (row for row in sample() if not args.numbers or row["number"] in args.numbers):
        issue = args.folder / str(row["number"])
        diagnosis = diagtools.diagnose((issue / "report.txt").read_text(encoding="utf-8"), given=row["given"])
        run = diagtools.replay_launch(diagnosis, model_dir=issue / "model").runs[0]
        reports.append(comparable_values(diagnosis.report))
        counts, rest = count(run, reports[-1])
        totals += counts
        ending = f"{run.release or '-':12} {run.outcome:18} {run.stage or '-':13}"
        print(f"{row['number']:5} {ending} {counts['same']} of {counts.total()} match", *rest, sep="\n\t", flush=True)
    print(f"\nOf {totals.total()} values in {len(reports)} reports: {totals['same']} match,", end=" ")
    print(f"{totals['different']} differ, {totals['not printed']} were not printed by a run that came up,", end=" ")
    print(f"and {totals['not reached']} were not printed by a run that ended early")
    print(f"The baseline: the commonest value among the other reports matches {guessed(reports)}")


if __name__ == "__main__":
    main()
