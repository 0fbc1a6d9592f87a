"""`diagtools failures`"""

from __future__ import annotations

import argparse
import json
import shlex

from diagtools.analysis.matching.catalogue import VARIABLE, all_failures, file_of, get_failure, is_plugin
from diagtools.util.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools failures`."""
    parser.add_argument("id", nargs="?", metavar="ID")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--example", action="store_true", help="print that failure's example report")
    parser.add_argument("--new", metavar="FOLDER", help="make the skeleton of a failure called ID in this folder")


def run(arguments: argparse.Namespace) -> int:
    """List the known failures, print one's page or example, or start a new one."""
    if arguments.new is not None:
        return _start_own(arguments)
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
    from diagtools.tasks.new_failure.skeleton import make_skeleton

    if not (arguments.id and arguments.new) or arguments.json or arguments.example:
        raise InputError("--new takes an id and a folder, and no other flag: `diagtools failures ID --new FOLDER`")
    folder = make_skeleton(arguments.id, arguments.new)
    print(f"Made {folder}, with a sample that works. Try it, then edit its files:\n")
    print(f"  export {VARIABLE}={shlex.quote(str(folder.parent))}")
    print(f"  diagtools failures {arguments.id} --example | diagtools triage -")
    print(f"  diagtools reproduce {arguments.id}")
    return 0
