"""What `triage` and `reproduce` share: the terminal, and running with or without an output file."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from diagtools.diagnosis import Diagnosis
from diagtools.errors import InputError
from diagtools.reproduce.results import Reproduction
from diagtools.share.output import write_whole
from diagtools.views.terminal import Terminal

if TYPE_CHECKING:
    from diagtools.reproduce.runner import Plan


def terminal() -> Terminal:
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Terminal(min(shutil.get_terminal_size((110, 24)).columns, 120), colour)


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run_and_write(
    diagnosis: Diagnosis | None, plan: Plan | None, output: Path | None, *, redact: bool
) -> list[Reproduction]:
    """For a notebook the reproducers run once, inside it, so its cells and the terminal tell the same."""
    if output and output.suffix.lower() == ".ipynb":
        results, text = _executed_notebook(diagnosis, plan, redact)
    else:
        results, text = plan.run(redact=redact, progress=True) if plan else [], None
    if output:
        from diagtools.share.documents import render_document

        write_whole(output, text or render_document(output.suffix.lower(), diagnosis, results))
        tell(f"Wrote {output}")
    return results


def _executed_notebook(diagnosis: Diagnosis | None, plan: Plan | None, redact: bool) -> tuple[list[Reproduction], str]:
    try:
        from diagtools.share import execute, notebook
    except ImportError as error:
        raise InputError(f"writing a notebook needs {error.name}, which is not installed") from error
    if plan:
        plan.fetch_ahead()
    if diagnosis:
        document = notebook.triage_notebook(diagnosis, plan, redacted=redact)
    else:
        assert plan
        document = notebook.reproduction_notebook(plan, redacted=redact)
    tell("Executing the notebook")
    try:
        results = execute.execute(document, plan.python if plan else None)
    except execute.NotebookError as error:
        raise InputError(f"the notebook was not written, because {error}") from error
    return results, notebook.notebook_text(document)
