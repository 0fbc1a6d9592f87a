"""Build the notebook. A report's text enters it only as data, and its code is always the same."""

from __future__ import annotations

from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from diagtools._version import __version__
from diagtools.diagnosis import Diagnosis
from diagtools.facts.storage import FORMAT, store_report
from diagtools.inputs.stored import FACTS_TAG
from diagtools.reproduce.runner import TIME_LIMIT, Plan
from diagtools.result import Result
from diagtools.views import pages
from diagtools.views.blocks import Heading, Paragraph
from diagtools.views.markdown import to_markdown
from diagtools.views.results import title_of


def triage_notebook(diagnosis: Diagnosis, plan: Plan | None, *, redacted: bool) -> NotebookNode:
    privacy = "with secrets, user names and hosts replaced by aliases" if redacted else "not redacted"
    about = (
        f"Written by diagtools {__version__}. The next cell holds the report's facts and quoted lines, {privacy}. "
        "It runs again wherever diagtools is installed."
    )
    cells = [
        new_markdown_cell(to_markdown([Heading("Triage", 1), *pages.verdict(diagnosis)])),
        new_markdown_cell(to_markdown([Paragraph(about)])),
        _facts_cell(store_report(diagnosis._report)),
        new_code_cell("import diagtools\n\ndiagnosis = diagtools.load(FACTS)"),
    ]
    for part, (title, _) in pages.SECTIONS.items():
        cells += [new_markdown_cell(f"## {title}"), new_code_cell(f'diagnosis.show("{part}")')]
    if plan:
        cells += [
            new_markdown_cell(f"## {pages.REPRODUCTION_TITLE}"),
            _run_cell("diagnosis.failure_ids", plan, redacted),
        ]
    return _notebook(cells)


def reproduction_notebook(plan: Plan, *, redacted: bool) -> NotebookNode:
    ids = repr([failure.id for failure in plan.failures]).replace("'", '"')
    title = new_markdown_cell(f"# {pages.REPRODUCTION_TITLE}\n\nWritten by diagtools {__version__}.")
    return _notebook([title, new_code_cell("import diagtools"), _run_cell(ids, plan, redacted)])


def result_notebook(result: Result) -> NotebookNode:
    about = f"Written by diagtools {__version__}. The next cell holds the result as data; nothing is collected again."
    shown = new_code_cell("import diagtools\n\ndiagtools.load(FACTS).show()")
    return _notebook([new_markdown_cell(f"# {title_of(result)}\n\n{about}"), _facts_cell(result.to_dict()), shown])


def notebook_text(notebook: NotebookNode) -> str:
    nbformat.validate(notebook)
    return str(nbformat.writes(notebook)) + "\n"


def _facts_cell(document: dict[str, Any]) -> NotebookNode:
    # repr() makes a literal that nothing in a report can break out of.
    fields = [f"    {name!r}: {value!r}," for name, value in document.items()]
    metadata = {"tags": [FACTS_TAG], "jupyter": {"source_hidden": True}}
    cell: NotebookNode = new_code_cell("\n".join(["FACTS = {", *fields, "}"]), metadata=metadata)
    return cell


def _run_cell(ids: str, plan: Plan, redacted: bool) -> NotebookNode:
    # plan.python is a path of this machine, so it travels in a variable and stays out of the cell.
    options: dict[str, Any] = {"releases": plan.releases, "installed": plan.installed}
    options = {name: value for name, value in options.items() if value}
    if plan.time_limit != TIME_LIMIT:
        options["time_limit"] = plan.time_limit
    if not redacted:
        options["redact"] = False
    arguments = ", ".join([ids, *(f"{name}={value!r}" for name, value in options.items())])
    cell: NotebookNode = new_code_cell(f"for result in diagtools.run_reproducers({arguments}):\n    result.show()")
    return cell


def _notebook(cells: list[NotebookNode]) -> NotebookNode:
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"  # steady ids keep a committed notebook's diff small
    metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "diagtools": {"format": FORMAT, "version": __version__},
    }
    notebook: NotebookNode = new_notebook(cells=cells, metadata=metadata)
    return notebook
