"""Read the report that a command's arguments name."""

from __future__ import annotations

import argparse
from typing import NamedTuple

from diagtools.cli.printing import tell
from diagtools.facts.fact import Place
from diagtools.facts.redact import Redactor
from diagtools.ingest.parse.given import pairs_of
from diagtools.tasks.triage.diagnose import diagnose_sources
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.tasks.triage.report_reader import reader
from diagtools.util.text import printable


class ReadReport(NamedTuple):
    """A report's diagnosis, the redactor that has learned its names, and where it shows a live secret."""

    diagnosis: Diagnosis
    redactor: Redactor | None
    live_secrets: list[Place]


def read_report(arguments: argparse.Namespace) -> ReadReport:
    """Read the files, add the facts of `--set`, and redact unless `--no-redact` is given."""
    redactor = None if arguments.no_redact else Redactor()
    given, sources = pairs_of(arguments.set), reader().paths(arguments.files)
    secrets: list[Place] = []
    return ReadReport(diagnose_sources(sources, redactor, given, secrets.append), redactor, secrets)


def tell_what_was_hidden(read: ReadReport) -> None:
    """Say how many values were redacted, and warn of each live secret."""
    if read.redactor and read.redactor.replaced:
        tell(read.redactor.summary())
    for place in read.live_secrets:
        shown = Place(read.redactor.file_name(place.source), place.line) if read.redactor else place
        tell(f"Warning: {printable(str(shown))} holds what looks like a live token or key.")
