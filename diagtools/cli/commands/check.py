"""`diagtools check`"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from diagtools.cli import shared_flags
from diagtools.cli.printing import checked, deliver, tell, terminal, write_results
from diagtools.facts.redact import Redactor
from diagtools.ingest.collect.identity import redactor_for_this_machine
from diagtools.ingest.parse.given import pairs_of
from diagtools.tasks.machine.check import Check
from diagtools.tasks.machine.launch_facts import LaunchFacts, gather_facts
from diagtools.util.errors import InputError

_EXIT_STATUS = {"no-problem-found": 0, "problem": 1, "incomplete": 3}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools check`."""
    parser.add_argument(
        "launch",
        nargs=argparse.REMAINDER,
        metavar="-- COMMAND",
        help="what to judge: vllm serve ..., sglang serve ..., docker run ..., a script, a compose file or a manifest",
    )
    parser.add_argument("--release", metavar="PACKAGE==X", help="judge for this release, such as vllm==0.26.0")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a fact, as for triage; 'gpu=8 x H100' judges for that machine and not this one",
    )
    parser.add_argument("--model-dir", metavar="DIR", help="the folder with the model's JSON files")
    parser.add_argument("--replay", action="store_true", help="also start the launch on a simulated machine")
    shared_flags.add_machine_flags(parser)
    shared_flags.add_result_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Check the launch command and its machine. The status is 1 for a problem, and 3 if part was not checked."""
    command = arguments.launch[1:] if arguments.launch[:1] == ["--"] else arguments.launch
    if arguments.replay and not "".join(command).strip():
        raise InputError("--replay needs a launch: add `-- vllm serve ...`")
    output = checked(arguments.output)
    facts = gather_facts(
        command,
        python=arguments.python,
        quick=arguments.quick,
        time_limit=arguments.time_limit,
        tell=tell,
        release=arguments.release,
        given=pairs_of(arguments.set),
        model_dir=arguments.model_dir,
    )
    redactor = None if arguments.no_redact else redactor_for_this_machine()
    check = Check(redactor.data(facts.report) if redactor else facts.report)
    if arguments.replay:
        return _check_and_replay(check, facts, redactor, arguments, output)
    deliver(check, arguments, output)
    return _EXIT_STATUS[check.status]


def _check_and_replay(
    check: Check, facts: LaunchFacts, redactor: Redactor | None, arguments: argparse.Namespace, output: Path | None
) -> int:
    from diagtools.cli.replaying import replay_text
    from diagtools.output.views.result_views import as_text
    from diagtools.tasks.replay.replay_options import Options
    from diagtools.tasks.replay.run_replay import replay_report

    # The engine needs the real values. With the check's redactor, a name has one alias in both results.
    options = Options(model_dir=facts.model_dir, release=arguments.release, time_limit=arguments.time_limit)
    replay = replay_report(facts.report, options, redactor=redactor, progress=True)
    check = check.with_replay(replay)
    if arguments.json:
        print(json.dumps({**check.to_dict(), "replay": replay.to_dict()}), flush=True)
    else:
        print(f"{as_text(check, terminal())}\n\n{replay_text(replay, check)}", flush=True)
    if output:
        write_results([check], output, replay)
    has_failed = replay.runs[0].outcome == "other-error" or replay.weights_fit is False
    return 1 if has_failed else _EXIT_STATUS[check.status]
