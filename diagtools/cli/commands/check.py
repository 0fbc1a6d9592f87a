"""`diagtools check`"""

from __future__ import annotations

import argparse

from diagtools.cli import shared_flags
from diagtools.cli.printing import checked, deliver, tell
from diagtools.ingest.collect.identity import redactor_for_this_machine
from diagtools.ingest.parse.given import pairs_of
from diagtools.tasks.machine.check import Check
from diagtools.tasks.machine.launch_facts import gather_facts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools check`."""
    parser.add_argument(
        "launch",
        nargs=argparse.REMAINDER,
        metavar="-- COMMAND",
        help="what to judge: vllm serve ..., sglang serve ..., docker run ..., or a Kubernetes manifest",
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
    shared_flags.add_machine_flags(parser)
    shared_flags.add_result_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Check the launch command and its machine. The status is 1 if there is a problem."""
    command = arguments.launch[1:] if arguments.launch[:1] == ["--"] else arguments.launch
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
    deliver(check, arguments, output)
    return int(check.status == "problem")
