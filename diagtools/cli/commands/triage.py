"""`diagtools triage`. What `--replay`, `--source` and `--investigate` need is imported only when they are given."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING

from diagtools.cli import shared_flags
from diagtools.cli.printing import checked, tell, terminal
from diagtools.cli.reading import ReadReport, read_report, tell_what_was_hidden
from diagtools.cli.reproducing import run_and_write
from diagtools.facts.launch import flag_of
from diagtools.facts.storage import to_data
from diagtools.tasks.conclusion.conclude import conclude
from diagtools.tasks.reproduce.plan import Plan
from diagtools.tasks.reproduce.reproduction import Reproduction, went_wrong
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.errors import InputError

if TYPE_CHECKING:
    from diagtools.tasks.leads.leads import Leads
    from diagtools.tasks.replay.replay import Replay


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools triage`."""
    shared_flags.add_report_arguments(parser, "FILE")
    parser.add_argument("--investigate", action="store_true", help="search, run and bisect, up to one conclusion")
    parser.add_argument("--reproduce", action="store_true", help="run each finding's broken and fixed path")
    parser.add_argument("--source", action="store_true", help="search upstream's history and code for the fix")
    parser.add_argument("--replay", action="store_true", help="start the report's launch on a simulated machine")
    shared_flags.add_replay_flags(parser)
    parser.set_defaults(serve=None)
    shared_flags.add_gpu_flag(parser)
    shared_flags.add_gpu_fault_flag(parser)
    shared_flags.add_result_flags(parser)
    shared_flags.add_run_time_limit(parser, "; also for each run of a replay, or for all of --investigate (900)")


def run(arguments: argparse.Namespace) -> int:
    """Diagnose one report, then investigate, or replay and search, and reproduce if asked to."""
    _check_flags(arguments)
    output = checked(arguments.output, shared_flags.input_files(arguments))
    read = read_report(arguments)
    plan = _plan(read.diagnosis, arguments) if arguments.reproduce else None
    diagnosis, leads, replay = (_investigated if arguments.investigate else _examined)(read, arguments)
    if replay:  # it can overrule a trace, and what that predicts
        plan = plan and _plan(diagnosis, arguments)
    if arguments.reproduce and (reason := diagnosis.why_not_reproduced):
        tell(reason)
    results: list[Reproduction] = []
    try:
        if plan or output:
            results = run_and_write(diagnosis, plan, output, redact=not arguments.no_redact, leads=leads, replay=replay)
    except InputError:
        if arguments.json and (leads or replay):  # a file that cannot be written must not cost minutes of work
            _print_json(diagnosis, leads, replay, None)
        raise
    if arguments.json:
        _print_json(diagnosis, leads, replay, results if arguments.reproduce else None)
    elif results:
        print("", *(terminal().reproduction(result, brief=True) for result in results), sep="\n")
    return int(any(map(went_wrong, results)))


def _check_flags(arguments: argparse.Namespace) -> None:
    if (arguments.gpu or arguments.allow_gpu_fault) and not arguments.reproduce:
        raise InputError("--gpu and --allow-gpu-fault need --reproduce")
    given = [name for name in shared_flags.REPLAY_FLAGS if getattr(arguments, name)]
    if arguments.investigate:
        for name in given:
            if name not in shared_flags.INVESTIGATION_FLAGS:
                raise InputError(f"--investigate chooses its own runs; {flag_of(name)} goes with --replay")
    elif not arguments.replay:
        for name in given:
            if not (name == "git" and arguments.source):
                raise InputError(f"{flag_of(name)} needs --replay")


def _examined(read: ReadReport, arguments: argparse.Namespace) -> tuple[Diagnosis, Leads | None, Replay | None]:
    diagnosis, replay, is_shown = read.diagnosis, None, not arguments.json
    if arguments.replay:  # before anything is printed, since it can overrule a trace
        from diagtools.cli.replaying import replay_as_asked, replay_text

        replay = replay_as_asked(read, arguments)
        diagnosis = diagnosis.with_replay(replay)
    if is_shown:
        print(terminal().diagnosis(diagnosis, goes_on=arguments.source or arguments.replay), flush=True)
    tell_what_was_hidden(read)
    if replay and is_shown:
        print(f"\n{replay_text(replay, diagnosis)}", flush=True)
    leads = _leads(diagnosis, replay, arguments) if arguments.source else None
    if (leads or replay) and is_shown:
        print(f"\n{terminal().conclusion(diagnosis, conclude(diagnosis, leads, replay))}", flush=True)
    return diagnosis, leads, replay


def _investigated(read: ReadReport, arguments: argparse.Namespace) -> tuple[Diagnosis, Leads | None, Replay | None]:
    if not arguments.json:  # at once, since what follows takes a while even to import
        print(f"{terminal().diagnosis(read.diagnosis, goes_on=True)}\n", flush=True)
    tell_what_was_hidden(read)
    from diagtools.cli.investigating import investigate_as_asked

    found = investigate_as_asked(read, arguments)
    return found, found.leads, found.replay


def _print_json(
    diagnosis: Diagnosis, leads: Leads | None, replay: Replay | None, reproductions: list[Reproduction] | None
) -> None:
    document = diagnosis.to_dict()
    if reproductions is not None:
        document["reproductions"] = [result.to_dict() for result in reproductions]
    if leads or replay:
        conclusion = conclude(diagnosis, leads, replay)
        document |= {name: result.to_dict() for name, result in (("leads", leads), ("replay", replay)) if result}
        document |= {"conclusion": to_data(conclusion), "worth_posting": conclusion.worth_posting}
    print(json.dumps(document))


def _leads(diagnosis: Diagnosis, replay: Replay | None, arguments: argparse.Namespace) -> Leads:
    from diagtools.output.views.result_views import as_text
    from diagtools.tasks.leads.lead_search import find_leads

    leads = find_leads(diagnosis, progress=True, replay=replay, git=arguments.git)
    if not arguments.json:
        print(f"\n{as_text(leads, terminal())}", flush=True)
    return leads


def _plan(diagnosis: Diagnosis, arguments: argparse.Namespace) -> Plan | None:

    options = {name: getattr(arguments, name) for name in ("time_limit", "gpu", "allow_gpu_fault")}
    plan = Plan.checked(diagnosis.ids_to_reproduce, quick=True, **options)
    return plan if plan.failures else None
