"""Coverage-guided fuzzing of `triage`, from bytes to every page. `make fuzz` runs it."""

from __future__ import annotations

import io
import json
import sys
import time
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["diagtools"]):
    from diagtools import InputError, load
    from diagtools.analysis.matching.catalogue import all_failures, example_of
    from diagtools.analysis.matching.findings import rules_that_failed
    from diagtools.facts.redact import Redactor
    from diagtools.ingest.read import excerpt, report_files
    from diagtools.output.export.static_page import render_document
    from diagtools.output.views.terminal import Terminal
    from diagtools.tasks.triage.diagnose import diagnose_sources
    from diagtools.tasks.triage.report_reader import reader

    EXAMPLES = {failure.id: example_of(failure.id) for failure in all_failures()}

SLOW_SECONDS = 2  # of processor time, with every branch counted; an issue takes a twentieth of that


def one_input(data: bytes) -> None:
    """Triage any bytes and render every view. Raise on a crash or a slow input."""
    started = time.process_time()
    # One input in four goes the way of a large log.
    report_files.READ_WHOLE, excerpt.ENDS = (64, 64) if len(data) % 4 == 0 else (1 << 20, 1 << 16)
    try:
        diagnosis = diagnose_sources(reader().upload("report", io.BytesIO(data)), Redactor())
    except InputError:
        return
    assert not rules_that_failed(diagnosis.report)
    stored = json.loads(json.dumps(diagnosis.to_dict()))
    assert load(stored).to_dict() == stored
    Terminal().diagnosis(diagnosis)
    render_document(".md", diagnosis, [])
    assert time.process_time() - started < SLOW_SECONDS, "a slow input"


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for name, text in EXAMPLES.items():
        (folder / name).write_text(text)
    atheris.Setup([*sys.argv, "-max_len=65536", "-timeout=60"], one_input)
    atheris.Fuzz()
