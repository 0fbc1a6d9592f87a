"""Replay a random sample of 40 reports that hold a request, and print what came of each.

The issues are those of github.com/fanyizhen1995/codex-skills at f371971, a snapshot of SGLang's closed ones up to June
2026. Of its 2,833 even-numbered issues, 422 name curl, a client's call, `.generate(`, `"messages"` or a benchmark. The
reader was tuned on 170 of those. Of the others, 121 were opened since September 2025, from when a release can be
replayed. Their sorted numbers were shuffled with `random.Random(28)`, and walked until 40 held a request.

request_sample.jsonl has a row for each issue of that walk, and is model-labelled. `read_right` says that, at ef03bb5,
the method, the path and every field that the report shows were read. `showed` says what a run showed of the report's bug.

No text of an issue is kept here. FOLDER/NUMBER.txt is its title, an empty line and its body. None of the reporters'
models could be had, so MODEL stands for all: the Llama of `made_up_model.py`, with SmolLM2's tokenizer and template.
"""

from __future__ import annotations

import argparse
import json
import textwrap
from pathlib import Path

import diagtools


def main() -> None:
    """Print a line for each issue and each of its requests."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("clone", type=Path, metavar="CLONE", help="of SGLang, for the reporters' commits")
    parser.add_argument("numbers", type=int, nargs="*", metavar="NUMBER", help="replay only these issues")
    args = parser.parse_args()
    rows = map(json.loads, Path(__file__).with_suffix(".jsonl").read_text(encoding="utf-8").splitlines())
    for number in args.numbers or [row["number"] for row in rows if "skipped" not in row]:
        text = (args.folder / f"{number}.txt").read_text(encoding="utf-8")
        replay = diagtools.replay_launch(text, model_dir=args.model, git=args.clone, time_limit=120, redact=False)
        for run in replay.runs:
            why = textwrap.shorten(f"{run.error.text if run.error else ''} {run.why or ''}", 260)
            print(f"{number} {run.name} {run.outcome} {run.stage} {replay.verdict} {why}", flush=True)
            for request in (request for request in run.requests if not request.is_ours):
                print(f"    {request.name} {request.status} {textwrap.shorten(str(request.answer), 400)}", flush=True)


if __name__ == "__main__":
    main()
