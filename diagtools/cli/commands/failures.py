"""`diagtools failures`"""

from __future__ import annotations

import argparse
import json

from diagtools.analysis.matching.catalogue import all_failures, file_of, get_failure, is_plugin
from diagtools.cli import shared_flags
from diagtools.tasks.new_failure.skeleton import commands_to_try, make_skeleton
from diagtools.util.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools failures`."""
    parser.add_argument("id", nargs="?", metavar="ID")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--example", action="store_true", help="print that failure's example report")
    parser.add_argument("--new", metavar="FOLDER", help="make the skeleton of a failure called ID in this folder")
    parser.add_argument("--against", metavar="REPORTS", help="list the reports in this folder that ID's rule claims")
    solved = parser.add_argument_group("with --new, from a solved report")
    solved.add_argument("--from", dest="files", nargs="+", metavar="REPORT", help="its files, or an issue's URL")
    solved.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a fact that it lacks")
    solved.add_argument("--model-dir", metavar="DIR", help="the model's JSON files, in place of the Hugging Face hub")
    solved.add_argument("--no-replay", action="store_true", help="make the rule alone, with no release pair")
    shared_flags.add_workload_flags(solved)
    parser.set_defaults(no_redact=False)  # a failure is made to be shared


def run(arguments: argparse.Namespace) -> int:
    """List the known failures, print one's page or example, or start a new one."""
    if arguments.files and arguments.new is None:
        raise InputError("--from needs --new: `diagtools failures ID --new FOLDER --from REPORT`")
    if not arguments.files and (arguments.set or arguments.model_dir or arguments.no_replay):
        raise InputError("--set, --model-dir and --no-replay are about the report that --from names")
    given = [name for name in shared_flags.WORKLOAD_FLAGS if getattr(arguments, name) is not None]
    if given and (arguments.no_replay or not arguments.files):
        raise InputError(f"--{given[0]} is for the replay of the report that --from names")
    if arguments.new is not None:
        return _start_own(arguments)
    if arguments.against is not None:
        from diagtools.cli.new_failure import try_against

        return try_against(arguments)
    chosen = [get_failure(arguments.id)] if arguments.id else all_failures()
    if arguments.example and (arguments.json or not arguments.id):
        raise InputError("--example prints the text of one report: give a failure's id, and no --json")
    if arguments.json:
        listed = [
            {
                "id": f.id,
                "title": f.title,
                "modes": f.modes,
                "contrast": f.contrast,
                "fixed_in": f.fixed_in,
                "predicted": f.predicts,
                "plugin": is_plugin(f.id),
            }
            for f in chosen
        ]
        print(json.dumps(listed))
    elif arguments.id:
        name = "example.txt" if arguments.example else "README.md"
        print(file_of(chosen[0], name).read_text(encoding="utf-8", errors="replace"), end="")
    else:
        width = max(len(failure.id) for failure in chosen)
        for failure in chosen:
            origin = " (plug-in)" if is_plugin(failure.id) else ""
            print(f"{failure.id:{width}}  {failure.title}{origin}")
    return 0


def _start_own(arguments: argparse.Namespace) -> int:

    if not (arguments.id and arguments.new) or arguments.json or arguments.example:
        raise InputError("--new takes an id and a folder, and neither --json nor --example")
    if arguments.files:
        from diagtools.cli.new_failure import make_from_report

        return make_from_report(arguments)
    if arguments.against:
        raise InputError("with --new, --against needs --from: a sample has no rule of yours to try")
    folder = make_skeleton(arguments.id, arguments.new)
    print(f"Made {folder}, with a sample that works. Try it, then edit its files:\n")
    print(*commands_to_try(arguments.id, folder, has_reproducer=True), sep="\n")
    return 0
