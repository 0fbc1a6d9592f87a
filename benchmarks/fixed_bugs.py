"""On SGLang's fixed start-up bugs: is the linked pull request proven, is a neighbour never, and is the cause found?

The issues are the even-numbered ones of the snapshot that replay_sample.py describes. Of those closed since SGLang
0.5.1, 543 have an error. Taken were all of them that show a launch on CUDA, a Python error before or at a first plain
request, and a fix on main, as far as their titles and errors showed. So it is all that could be had, and no random
draw. All of it is model-labelled. In fixed_bugs.jsonl, `link` says how the fix was tied to the issue, and `account` is
the pull request that the fix or the issue names as the cause. A link by "describes the fault" or "changes the raising
code" was made from the diff, which favours a proof. `config` says where the model's config.json came from.

FOLDER is made as for replay_sample.py. CLONE is a git folder of SGLang with its tags.
"""

from __future__ import annotations

import argparse
import functools
import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import diagtools
from diagtools.engines.sglang import SGLANG
from diagtools.upstream.revisions.repository import Repository

Row = dict[str, Any]
SECONDS_A_RUN = 120


def replayer_of(row: Row, folder: Path, clone: Path) -> Callable[..., diagtools.Replay]:
    """Return `replay_launch` for one issue."""
    issue = folder / str(row["number"])
    diagnosis = diagtools.diagnose((issue / "report.txt").read_text(encoding="utf-8"), given=row["given"])
    model, draft = issue / "model", issue / "draft" if "draft" in row else None
    return functools.partial(
        diagtools.replay_launch, diagnosis, model_dir=model, draft_dir=draft, git=clone, time_limit=SECONDS_A_RUN
    )


def measure(row: Row, replay: Callable[..., diagtools.Replay], pulls: list[int], *, with_cause: bool) -> list[str]:
    """Print what was seen of one issue, and return the names under which it counts. `pulls` are main's, in order."""
    proof = replay(pr=row["pull"])
    if proof.change is None or proof.verdict != "reproduced":
        print(f"{row['number']:5} does not reproduce before #{row['pull']}", flush=True)
        return ["does not reproduce"]
    place = pulls.index(row["pull"])
    beside = [change.verdict for change in replay(pr=[pulls[place - 1], pulls[place + 1]]).changes]
    counted = ["reproduces", f"the linked one: {proof.change.verdict}", *(f"a neighbour: {one}" for one in beside)]
    said = f"{row['number']:5} #{row['pull']} {proof.change.verdict}; its neighbours: {', '.join(beside)}"
    if with_cause:
        found = replay(on=proof.runs[0].commit, find_cause=True)
        cause = found.caused_by.number if found.caused_by else None
        for search in found.searches:
            counted.append(f"the cause: {search.ending}")
            said += (
                f"; the cause: {search.ending}, #{cause}, in {len(search.steps)} runs; the account: {row['account']}"
            )
        if cause and row["account"]:
            counted.append(f"the cause {'agrees' if cause == row['account'] else 'disagrees'} with the account")
    print(said, flush=True)
    return counted


def main() -> None:
    """Print a line for each issue, then the totals."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("clone", type=Path, metavar="CLONE")
    parser.add_argument("numbers", type=int, nargs="*", metavar="NUMBER", help="only these issues")
    parser.add_argument("--causes", action="store_true", help="also bisect to each cause")
    arguments = parser.parse_args()
    lines = Path(__file__).with_suffix(".jsonl").read_text(encoding="utf-8").splitlines()
    rows = [row for row in map(json.loads, lines) if "skipped" not in row]
    history = Repository(SGLANG, arguments.clone, [], progress=False).main_line
    pulls = list(dict.fromkeys(commit.number for commit in history if commit.number))
    totals: Counter[str] = Counter()
    for row in rows:
        if not arguments.numbers or row["number"] in arguments.numbers:
            replay = replayer_of(row, arguments.folder, arguments.clone)
            totals.update(measure(row, replay, pulls, with_cause=arguments.causes))
    for name, count in sorted(totals.items()):
        print(f"{count:3} {name}")


if __name__ == "__main__":
    main()
