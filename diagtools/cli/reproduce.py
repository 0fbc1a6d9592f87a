"""`diagtools reproduce`"""

from __future__ import annotations

import argparse
import json

from diagtools.cli.printing import checked, terminal
from diagtools.cli.writing import run_and_write
from diagtools.errors import InputError
from diagtools.failures.catalogue import all_failures
from diagtools.reproduce.plan import Plan
from diagtools.reproduce.results import went_wrong


def run(arguments: argparse.Namespace) -> int:
    if bool(arguments.ids) == arguments.all:
        raise InputError("name the failures to reproduce, or give --all; `diagtools failures` lists them")
    ids = arguments.ids or [
        failure.id for failure in all_failures() if failure.scenario or (arguments.gpu and failure.gpu_scenario)
    ]
    output = checked(arguments.output)
    plan = Plan.checked(
        ids,
        _releases(arguments.release),
        arguments.installed,
        arguments.python,
        arguments.time_limit,
        arguments.gpu,
        arguments.allow_gpu_fault,
    )
    results = run_and_write(None, plan, output, redact=not arguments.no_redact)
    if arguments.json:
        print(*(json.dumps(result.to_dict()) for result in results), sep="\n")
    else:
        print(*(terminal().reproduction(result) for result in results), sep="\n\n")
    return int(any(map(went_wrong, results)))


def _releases(requirements: list[str]) -> dict[str, str]:
    releases: dict[str, str] = {}
    for requirement in requirements:
        package, equals, version = (part.strip() for part in requirement.partition("=="))
        if not equals:
            raise InputError(f"--release takes PACKAGE==VERSION, such as vllm==0.12.0, not {requirement!r}")
        if releases.setdefault(package, version) != version:
            raise InputError(f"--release takes one version of {package} at a time")
    return releases
