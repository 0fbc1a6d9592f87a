"""Replay a random sample of 40 reports that hold a request, and print what came of each.

The issues are those of github.com/fanyizhen1995/codex-skills at f371971, a snapshot of SGLang's closed ones up to June
2026. Of its 2,833 even-numbered issues, 422 name curl, a client's call, `.generate(`, `"messages"` or a benchmark. The
reader was tuned on 170 of those. Of the others, 121 were opened since September 2025, from when a release can be
replayed. Their sorted numbers were shuffled with `random.Random(28)`, and walked until 40 held a request.

request_sample.jsonl has a row for each issue of that walk, and is model-labelled. `read_right` says that, at ef03bb5,
the method, the path and every field that the report shows were read. `showed` says what a run showed of the report's
bug, and `other_error` what else the engine raised.
`release` is the newest of the issue's day, for a report that names none that can be replayed.

No text of an issue is kept here. FOLDER/NUMBER.txt is its title, an empty line and its body. None of the reporters'
models could be had, so MODEL stands for all: the Llama of `made_up_model.py`, with 262,144 positions, and with
SmolLM2's vocabulary, tokenizer and template.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import re
import textwrap
from pathlib import Path

import diagtools


def has_plain_curl(text: str) -> bool:
    """Say whether the naive reader finds a request."""
    for body in re.findall(r"(?:-d|--data(?:-raw)?) +'([^']*)'", text):
        with contextlib.suppress(ValueError):
            return bool(json.loads(body))
    return False


def main() -> None:
    """Print a line for each issue and each of its requests."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("clone", type=Path, metavar="CLONE", help="of SGLang, for the reporters' commits")
    parser.add_argument("numbers", type=int, nargs="*", metavar="NUMBER", help="replay only these issues")
    args = parser.parse_args()
    rows = map(json.loads, Path(__file__).with_suffix(".jsonl").read_text(encoding="utf-8").splitlines())
    naive = 0
    for row in rows:
        number = row["number"]
        if "skipped" in row or (args.numbers and number not in args.numbers):
            continue
        text = (args.folder / f"{number}.txt").read_text(encoding="utf-8")
        report, naive = diagtools.diagnose(text, redact=False), naive + has_plain_curl(text)
        clone = () if report.report.engine == "vllm" else args.clone
        replay = diagtools.replay_launch(
            report, model_dir=args.model, git=clone, release=row.get("release"), time_limit=120, redact=False
        )
        for run in replay.runs:
            why = textwrap.shorten(f"{run.error.text if run.error else ''} {run.why or ''}", 260)
            print(f"{number} {run.name} {run.outcome} {run.stage} {replay.verdict} {why}", flush=True)
            for request in (request for request in run.requests if not request.is_ours):
                print(f"    {request.name} {request.status} {textwrap.shorten(str(request.answer), 900)}", flush=True)
    print(f"The baseline, JSON in single quotes after curl's -d, finds a request in {naive}.")


if __name__ == "__main__":
    main()
