"""Run the reproducers if any are wanted, and write the file that `-o` names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from diagtools.cli.printing import tell
from diagtools.diagnosis import Diagnosis
from diagtools.errors import InputError
from diagtools.reproduce.results import Reproduction
from diagtools.result import Result
from diagtools.share.output import write_whole

if TYPE_CHECKING:
    from nbformat import NotebookNode

    from diagtools.reproduce.plan import Plan


def write_results(results: Sequence[Result], output: Path) -> None:
    from diagtools.share.documents import render_results

    if output.suffix.lower() == ".ipynb":
        text = _executed(lambda notebook: notebook.results_notebook(results))[1]
    else:
        text = render_results(output.suffix.lower(), results)
    write_whole(output, text)
    tell(f"Wrote {output}")


def run_and_write(
    diagnosis: Diagnosis | None, plan: Plan | None, output: Path | None, *, redact: bool
) -> list[Reproduction]:
    """The reproducers run once, so the file and the terminal tell the same.

    Those on the CPU run inside the notebook. Those on a GPU run here, where their progress can be seen.
    """
    is_notebook = output is not None and output.suffix.lower() == ".ipynb"
    inside = plan if is_notebook and plan and not plan.gpu else None
    results = _run(plan, redact, only_fetch=bool(inside)) if plan else []
    if output is None:
        return results
    if is_notebook:
        made, text = _executed(
            lambda notebook: notebook.triage_notebook(diagnosis, inside, results, redacted=redact),
            inside.python if inside else None,
        )
        results = made if inside else results
    else:
        from diagtools.share.documents import render_document

        text = render_document(output.suffix.lower(), diagnosis, results)
    write_whole(output, text)
    tell(f"Wrote {output}")
    return results


def _run(plan: Plan, redact: bool, *, only_fetch: bool) -> list[Reproduction]:
    from diagtools.gpu.host import has_gpu
    from diagtools.reproduce.runner import fetch_ahead, run_plan

    if not plan.gpu and any(failure.gpu_scenario for failure in plan.failures) and has_gpu():
        tell("This machine has a GPU: add --gpu to use FlashInfer's real kernels.")
    if only_fetch:
        fetch_ahead(plan)
        return []
    return run_plan(plan, redact=redact, progress=True)


def _executed(build: Callable[[ModuleType], NotebookNode], python: str | None = None) -> tuple[list[Reproduction], str]:
    try:
        from diagtools.share import execute, notebook
    except ImportError as error:
        raise InputError(f"writing a notebook needs {error.name}, which is not installed") from error
    document = build(notebook)
    tell("Executing the notebook")
    try:
        results = execute.execute(document, python)
    except execute.NotebookError as error:
        raise InputError(f"the notebook was not written, because {error}") from error
    return results, notebook.notebook_text(document)
