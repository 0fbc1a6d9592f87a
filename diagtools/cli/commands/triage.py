"""`diagtools triage`"""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING

from diagtools.analysis.decisions.decide import corrections_of
from diagtools.cli import shared_flags
from diagtools.cli.printing import checked, tell, terminal
from diagtools.cli.reading import read_report, tell_what_was_hidden
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.errors import InputError

if TYPE_CHECKING:
    from diagtools.tasks.leads.leads import Leads
    from diagtools.tasks.replay.replay import Replay
    from diagtools.tasks.reproduce.plan import Plan
    from diagtools.tasks.reproduce.reproduction import Reproduction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools triage`."""
    shared_flags.add_report_arguments(parser, "FILE")
    parser.add_argument("--reproduce", action="store_true", help="run each finding's broken and fixed path")
    parser.add_argument("--source", action="store_true", help="search upstream's history and code for the fix")
    parser.add_argument("--replay", action="store_true", help="start the report's launch on a simulated machine")
    shared_flags.add_replay_flags(parser)
    parser.set_defaults(serve=None)
    shared_flags.add_gpu_flag(parser)
    shared_flags.add_gpu_fault_flag(parser)
    shared_flags.add_result_flags(parser)
    shared_flags.add_run_time_limit(parser, "; it also limits each run of a replay")


def run(arguments: argparse.Namespace) -> int:
    """Diagnose one report, then replay, search and reproduce if asked to."""
    if (arguments.gpu or arguments.allow_gpu_fault) and not arguments.reproduce:
        raise InputError("--gpu and --allow-gpu-fault need --reproduce")
    if not arguments.replay and (given := [name for name in shared_flags.REPLAY_FLAGS if getattr(arguments, name)]):
        raise InputError(f"--{given[0].replace('_', '-')} needs --replay")
    output = checked(arguments.output, shared_flags.input_files(arguments))
    read = read_report(arguments)
    diagnosis = read.diagnosis
    plan = _plan(diagnosis, arguments) if arguments.reproduce else None
    replay = None
    if arguments.replay:  # before anything is printed, since it can overrule a trace and what that predicts
        from diagtools.cli.replaying import replay_as_asked

        replay = replay_as_asked(read, arguments)
        diagnosis = diagnosis.with_replay(replay)
        plan = plan and _plan(diagnosis, arguments)
    if not arguments.json:
        print(terminal().diagnosis(diagnosis, is_searched=arguments.source), flush=True)
    if arguments.reproduce and (reason := diagnosis.why_not_reproduced):
        tell(reason)
    tell_what_was_hidden(read)
    if replay and not arguments.json:
        _print_replay(diagnosis, replay)
    leads = _leads(diagnosis, replay, shown=not arguments.json) if arguments.source else None
    results: list[Reproduction] = []
    try:
        if plan or output:
            from diagtools.cli.reproducing import run_and_write

            results = run_and_write(diagnosis, plan, output, redact=not arguments.no_redact, leads=leads, replay=replay)
    except InputError:
        if arguments.json and (leads or replay):  # a file that cannot be written must not cost minutes of work
            _print_json(diagnosis, leads, replay, None)
        raise
    if arguments.json:
        _print_json(diagnosis, leads, replay, results if arguments.reproduce else None)
    elif results:
        print("", *(terminal().reproduction(result, brief=True) for result in results), sep="\n")
    if not results:
        return 0
    from diagtools.tasks.reproduce.reproduction import went_wrong

    return int(any(map(went_wrong, results)))


def _print_json(
    diagnosis: Diagnosis, leads: Leads | None, replay: Replay | None, reproductions: list[Reproduction] | None
) -> None:
    document = diagnosis.to_dict()
    if reproductions is not None:
        document["reproductions"] = [result.to_dict() for result in reproductions]
    if leads or replay:
        from diagtools.output.views.reply import worth_posting

        document |= {name: result.to_dict() for name, result in (("leads", leads), ("replay", replay)) if result}
        document["worth_posting"] = worth_posting(diagnosis, leads, replay)
    print(json.dumps(document))


def _leads(diagnosis: Diagnosis, replay: Replay | None, *, shown: bool) -> Leads:
    from diagtools.output.views.result_views import as_text
    from diagtools.tasks.leads.lead_search import find_leads

    leads = find_leads(diagnosis, progress=True, replay=replay)
    if shown:
        print(f"\n{as_text(leads, terminal())}", flush=True)
    return leads


def _print_replay(diagnosis: Diagnosis, replay: Replay) -> None:
    from diagtools.output.views import replay_page

    corrections = corrections_of(diagnosis.decisions)
    print(f"\n{replay_page.text(replay, terminal(), corrections)}", flush=True)


def _plan(diagnosis: Diagnosis, arguments: argparse.Namespace) -> Plan | None:
    from diagtools.tasks.reproduce.plan import Plan

    options = {name: getattr(arguments, name) for name in ("time_limit", "gpu", "allow_gpu_fault")}
    plan = Plan.checked(diagnosis.ids_to_reproduce, quick=True, **options)
    return plan if plan.failures else None
