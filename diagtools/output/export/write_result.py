"""Write a result to a file in the format that its name asks for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from diagtools.output.export.output_path import is_notebook, write_output
from diagtools.output.export.static_page import render_document, render_results
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.reproduce.plan import Plan
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.result import Result
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.errors import InputError

if TYPE_CHECKING:
    from nbformat import NotebookNode


def write_results(path: Path, results: Sequence[Result], replay: Replay | None = None) -> None:
    """Write results of one kind, and then any `replay`, as a notebook, HTML or Markdown, as `path`'s suffix says."""
    if is_notebook(path):
        _write_executed(path, lambda notebook: notebook.results_notebook(results, replay))
    else:
        write_output(path, render_results(path.suffix.lower(), results, replay))


def write_triage(
    path: Path,
    diagnosis: Diagnosis | None,
    plan: Plan | None,
    results: Sequence[Reproduction],
    *,
    redacted: bool,
    leads: Leads | None = None,
    replay: Replay | None = None,
) -> list[Reproduction]:
    """Write a diagnosis, its leads, replay and reproductions to `path`, and return the reproductions.

    A notebook runs the `plan` itself, and those results are returned. Otherwise they are the `results` passed in.
    """
    leads = leads.to_share() if leads else None
    if not is_notebook(path):
        write_output(path, render_document(path.suffix.lower(), diagnosis, results, leads, replay))
        return list(results)
    python = plan.python if plan else None
    made = _write_executed(
        path,
        lambda book: book.triage_notebook(diagnosis, plan, results, redacted=redacted, leads=leads, replay=replay),
        python,
    )
    return made if plan else list(results)


def _write_executed(
    path: Path, build: Callable[[ModuleType], NotebookNode], python: str | None = None
) -> list[Reproduction]:
    try:
        from diagtools.output.export import execute, notebook
    except ImportError as error:
        raise InputError(f"writing a notebook needs {error.name}, which is not installed") from error
    document = build(notebook)
    try:
        results = execute.execute(document, python)
    except execute.NotebookError as error:
        raise InputError(f"the notebook was not written, because {error}") from error
    write_output(path, notebook.notebook_text(document))
    return results
