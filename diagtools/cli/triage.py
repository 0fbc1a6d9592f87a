"""`diagtools triage`"""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING

from diagtools.cli.printing import checked, tell, terminal
from diagtools.cli.writing import run_and_write
from diagtools.diagnosis import Diagnosis, diagnose_sources
from diagtools.inputs.files import read_sources
from diagtools.redact import Redactor
from diagtools.reproduce.results import went_wrong
from diagtools.text import listing

if TYPE_CHECKING:
    from diagtools.reproduce.runner import Plan


def run(arguments: argparse.Namespace) -> int:
    output = checked(arguments.output, arguments.files)
    redactor = None if arguments.no_redact else Redactor()
    diagnosis = diagnose_sources(read_sources(arguments.files), redactor)
    plan = _plan(diagnosis, arguments.time_limit) if arguments.reproduce else None
    if not arguments.json:
        print(terminal().diagnosis(diagnosis), flush=True)
    if arguments.reproduce and plan is None:
        tell("No known failure was found, so there is nothing to reproduce.")
    if redactor and redactor.replaced and output:
        tell(
            "Redacted "
            + listing(f"{count} {kind} value{'s' * (count > 1)}" for kind, count in redactor.replaced.items())
        )
    results = run_and_write(diagnosis, plan, output, redact=not arguments.no_redact)
    if arguments.json:
        extra = {"reproductions": [result.to_dict() for result in results]} if arguments.reproduce else {}
        print(json.dumps({**diagnosis.to_dict(), **extra}))
    elif results:
        print("", *(terminal().reproduction(result, brief=True) for result in results), sep="\n")
    return int(any(map(went_wrong, results)))


def _plan(diagnosis: Diagnosis, time_limit: float | None) -> Plan | None:
    from diagtools.reproduce.runner import Plan

    return Plan.checked(diagnosis.failure_ids, time_limit=time_limit) if diagnosis.failure_ids else None
