"""Write the file that `-o` names."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from diagtools.cli.printing import tell
from diagtools.diagnosis import Diagnosis
from diagtools.errors import InputError
from diagtools.reproduce.results import Reproduction
from diagtools.result import Result
from diagtools.share.output import write_whole

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

    from nbformat import NotebookNode

    from diagtools.reproduce.runner import Plan


def write_result(result: Result, output: Path) -> None:
    from diagtools.share.documents import render_result

    if output.suffix.lower() == ".ipynb":
        text = _executed(lambda notebook: notebook.result_notebook(result), None)[1]
    else:
        text = render_result(output.suffix.lower(), result)
    write_whole(output, text)
    tell(f"Wrote {output}")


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
    if diagnosis:
        return _executed(lambda notebook: notebook.triage_notebook(diagnosis, plan, redacted=redact), plan)
    return _executed(lambda notebook: notebook.reproduction_notebook(plan, redacted=redact), plan)


def _executed(build: Callable[[ModuleType], NotebookNode], plan: Plan | None) -> tuple[list[Reproduction], str]:
    try:
        from diagtools.share import execute, notebook
    except ImportError as error:
        raise InputError(f"writing a notebook needs {error.name}, which is not installed") from error
    if plan:
        plan.fetch_ahead()
    document = build(notebook)
    tell("Executing the notebook")
    try:
        results = execute.execute(document, plan.python if plan else None)
    except execute.NotebookError as error:
        raise InputError(f"the notebook was not written, because {error}") from error
    return results, notebook.notebook_text(document)
