"""`diagtools triage`"""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING

from diagtools.cli import shared_flags
from diagtools.cli.printing import checked, tell, terminal
from diagtools.facts.fact import Place
from diagtools.facts.redact import Redactor
from diagtools.ingest.parse.given import pairs_of
from diagtools.tasks.triage.diagnose import diagnose_sources
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.tasks.triage.report_reader import reader
from diagtools.util.errors import InputError
from diagtools.util.text import printable

if TYPE_CHECKING:
    from diagtools.tasks.leads.leads import Leads
    from diagtools.tasks.reproduce.plan import Plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools triage`."""
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="the parts of one report: files, archives or an issue's URL; - is standard input",
    )
    parser.add_argument("--reproduce", action="store_true", help="run each finding's broken and fixed path")
    parser.add_argument("--source", action="store_true", help="fetch the crashing code, and see if it changed since")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a fact that the report lacks")
    shared_flags.add_gpu_flag(parser)
    shared_flags.add_gpu_fault_flag(parser)
    shared_flags.add_result_flags(parser)
    shared_flags.add_run_time_limit(parser)


def run(arguments: argparse.Namespace) -> int:
    """Diagnose one report, then search and reproduce if asked to."""
    if (arguments.gpu or arguments.allow_gpu_fault) and not arguments.reproduce:
        raise InputError("--gpu and --allow-gpu-fault need --reproduce")
    output = checked(arguments.output, arguments.files)
    redactor = None if arguments.no_redact else Redactor()
    given, sources = pairs_of(arguments.set), reader().paths(arguments.files)
    secrets: list[Place] = []
    diagnosis = diagnose_sources(sources, redactor, given, secrets.append)
    plan = _plan(diagnosis, arguments) if arguments.reproduce else None
    if not arguments.json:
        print(terminal().diagnosis(diagnosis), flush=True)
    if arguments.reproduce and (reason := diagnosis.why_not_reproduced):
        tell(reason)
    if redactor and redactor.replaced:
        tell(redactor.summary())
    for place in secrets:
        tell(f"Warning: {printable(str(place))} holds what looks like a live token or key.")
    leads = _leads(diagnosis, shown=not arguments.json) if arguments.source else None
    results = []
    if plan or output:
        from diagtools.cli.reproducing import run_and_write

        results = run_and_write(diagnosis, plan, output, redact=not arguments.no_redact, leads=leads)
    if arguments.json:
        extra = {"reproductions": [result.to_dict() for result in results]} if arguments.reproduce else {}
        print(json.dumps({**diagnosis.to_dict(), **extra, **({"leads": leads.to_dict()} if leads else {})}))
    elif results:
        print("", *(terminal().reproduction(result, brief=True) for result in results), sep="\n")
    if not results:
        return 0
    from diagtools.tasks.reproduce.reproduction import went_wrong

    return int(any(map(went_wrong, results)))


def _leads(diagnosis: Diagnosis, *, shown: bool) -> Leads:
    from diagtools.output.views.result_views import as_text
    from diagtools.tasks.leads.lead_search import find_leads

    leads = find_leads(diagnosis, progress=True)
    if shown:
        print(f"\n{as_text(leads, terminal())}", flush=True)
    return leads


def _plan(diagnosis: Diagnosis, arguments: argparse.Namespace) -> Plan | None:
    from diagtools.tasks.reproduce.plan import Plan

    options = {name: getattr(arguments, name) for name in ("time_limit", "gpu", "allow_gpu_fault")}
    plan = Plan.checked(diagnosis.ids_to_reproduce, **options)
    return plan if plan.failures else None
