"""`diagtools reproduce`"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from diagtools.analysis.matching.catalogue import all_failures, is_plugin
from diagtools.analysis.matching.failure import Failure
from diagtools.cli import shared_flags
from diagtools.cli.printing import checked, tell, terminal
from diagtools.cli.reproducing import run_and_write
from diagtools.output.views.reproduce.reproduction_page import in_terminal
from diagtools.tasks.reproduce.plan import Plan, can_sweep
from diagtools.tasks.reproduce.reproduction import Reproduction, went_wrong
from diagtools.tasks.reproduce.run_scenarios import run_plan
from diagtools.tasks.reproduce.sweep import run_sweep
from diagtools.util.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools reproduce`."""
    parser.add_argument("ids", nargs="*", metavar="ID", help="as listed by `diagtools failures`")
    parser.add_argument("--all", action="store_true", help="every failure that has a reproducer")
    probe = parser.add_mutually_exclusive_group()
    probe.add_argument("--release", action="append", default=[], metavar="PACKAGE==X", help="probe this release")
    probe.add_argument("--installed", action="store_true", help="probe the files of your own build")
    probe.add_argument("--sweep", action="store_true", help="probe every release")
    parser.add_argument("--quick", action="store_true", help="replay no launch where a smaller scenario will do")
    shared_flags.add_python_flag(parser)
    shared_flags.add_gpu_flag(parser)
    shared_flags.add_gpu_fault_flag(parser)
    shared_flags.add_result_flags(parser)
    shared_flags.add_run_time_limit(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run and print the reproducers. The status is 1 if one did not come out as it should."""
    if bool(arguments.ids) == arguments.all:
        raise InputError("name the failures to reproduce, or give --all; `diagtools failures` lists them")
    ids = arguments.ids or [failure.id for failure in all_failures() if _is_among_all(failure, arguments)]
    output = checked(arguments.output)
    plan = Plan.checked(
        ids,
        _releases(arguments.release),
        arguments.installed,
        arguments.python,
        arguments.time_limit,
        arguments.gpu,
        arguments.allow_gpu_fault,
        arguments.sweep,
        arguments.quick,
    )
    results = _run(plan, output, redact=not arguments.no_redact)
    if arguments.json:
        print(*(json.dumps(result.to_dict()) for result in results), sep="\n")
    else:
        print(in_terminal(results, terminal()))
    return int(any(map(went_wrong, results)))


def _is_among_all(failure: Failure, arguments: argparse.Namespace) -> bool:
    if arguments.sweep:  # a sweep of a replay takes many GB, so it must be asked for by name
        return bool(failure.scenario) and can_sweep(failure)
    replays = failure.launch_scenario and not (arguments.quick or arguments.installed)
    return bool(failure.scenario or replays or (arguments.gpu and failure.gpu_scenario))


def _run(plan: Plan, output: Path | None, *, redact: bool) -> list[Reproduction]:
    if not (plan.sweep or any(is_plugin(failure.id) for failure in plan.failures)):
        return run_and_write(None, plan, output, redact=redact)
    results = (run_sweep if plan.sweep else run_plan)(plan, redact=redact, progress=True)
    if output:
        from diagtools.output.export.write_result import write_triage

        # A notebook gets these as data: its reader may lack the plug-in, or the many releases.
        write_triage(output, None, None, results, redacted=redact)
        tell(f"Wrote {output}")
    return results


def _releases(requirements: list[str]) -> dict[str, str]:
    releases: dict[str, str] = {}
    for requirement in requirements:
        package, equals, version = (part.strip() for part in requirement.partition("=="))
        if not equals:
            raise InputError(f"--release takes PACKAGE==VERSION, such as vllm==0.12.0, not {requirement!r}")
        if releases.setdefault(package, version) != version:
            raise InputError(f"--release takes one version of {package} at a time")
    return releases
