"""`diagtools failures`"""

from __future__ import annotations

import argparse
import json

from diagtools.errors import InputError
from diagtools.failures.catalogue import all_failures, file_of, get_failure


def run(arguments: argparse.Namespace) -> int:
    chosen = [get_failure(arguments.id)] if arguments.id else all_failures()
    if arguments.example and (arguments.json or not arguments.id):
        raise InputError("--example prints the text of one report: give a failure's id, and no --json")
    if arguments.json:
        listed = [
            {
                "id": f.id,
                "title": f.title,
                "modes": ["cpu"] * bool(f.scenario) + ["gpu"] * bool(f.gpu_scenario),
                "fixed_in": f.fixed_in,
            }
            for f in chosen
        ]
        print(json.dumps(listed))
    elif arguments.id:
        name = "example.txt" if arguments.example else "README.md"
        print(file_of(chosen[0], name).read_text(encoding="utf-8"), end="")
    else:
        width = max(len(failure.id) for failure in chosen)
        print(*(f"{failure.id:{width}}  {failure.title}" for failure in chosen), sep="\n")
    return 0
