"""Build the notebook. A report's text enters it only as data, and its code is always the same."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from diagtools._version import __version__
from diagtools.analysis.matching.catalogue import VARIABLE, is_plugin
from diagtools.facts.storage import FORMAT, store_report
from diagtools.ingest.read.stored_facts import FACTS_TAG, facts_cell_source
from diagtools.output.export.minimal import only_what_is_needed
from diagtools.output.views import decision_section, replay_page, triage_page
from diagtools.output.views.blocks import Block, Heading, Paragraph
from diagtools.output.views.first_screen import opening
from diagtools.output.views.markdown import to_markdown
from diagtools.output.views.replay_against_trace import Difference, differences
from diagtools.output.views.reproduction_overview import MANY, overview
from diagtools.output.views.result_views import page
from diagtools.output.views.stored_text import stored_but_not_shown
from diagtools.tasks.bench.timing import Timing
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.reproduce.plan import Plan
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.result import Result
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code, listing


def triage_notebook(
    diagnosis: Diagnosis | None,
    plan: Plan | None,
    results: Sequence[Reproduction],
    *,
    redacted: bool,
    leads: Leads | None = None,
    replay: Replay | None = None,
) -> NotebookNode:
    """Build the notebook of a diagnosis, of reproducers, or of both.

    Its cells run the `plan`. Without a plan, they show the `results` of what has run already.
    """
    heading = f"{'##' if diagnosis else '#'} {Reproduction.kind().title}"
    cells = []
    if diagnosis:
        diagnosis = only_what_is_needed(diagnosis)
        cells += _diagnosis_cells(diagnosis, redacted, leads, replay)
    if leads:
        cells += _leads_cells(leads)
    if plan or results:
        cells.append(new_markdown_cell(heading if diagnosis else f"{heading}\n\nWritten by diagtools {__version__}."))
        if not diagnosis:
            cells.append(new_code_cell("import diagtools"))
    if plan:
        ids = repr([failure.id for failure in plan.failures]).replace("'", '"')
        cells.append(_run_cell(ids, plan, redacted))
    elif results:
        cells += _stored_cells([result.to_dict() for result in results])
    if diagnosis:
        shown = [*triage_page.page(diagnosis), *(page(leads) if leads else ()), *(page(replay) if replay else ())]
        cells += _unshown_text_cells((diagnosis.report, leads, replay), shown)
    return _notebook(cells)


def _unshown_text_cells(stored: object, shown: Sequence[Block]) -> list[NotebookNode]:
    return [new_markdown_cell(to_markdown([block])) for block in stored_but_not_shown(stored, shown)]


def _diagnosis_cells(
    diagnosis: Diagnosis, redacted: bool, leads: Leads | None, replay: Replay | None
) -> list[NotebookNode]:
    privacy = "with secrets, user names and hosts replaced by aliases" if redacted else "not redacted"
    about = (
        f"Written by diagtools {__version__}. The next cell contains the report's facts and quoted lines, {privacy}. "
        "It runs again wherever diagtools is installed."
    )
    if plugins := [code(name) for name in diagnosis.failure_ids if is_plugin(name)]:
        about += f" Without the plug-in in `{VARIABLE}`, running it again will not find {listing(plugins)}."
    cells = [
        new_markdown_cell(to_markdown([Heading(diagnosis.kind().title, 1), *opening(diagnosis, leads, replay)])),
        new_markdown_cell(to_markdown([Paragraph(about)])),
        _facts_cell(store_report(diagnosis.report)),
        new_code_cell("import diagtools\n\ndiagnosis = diagtools.load(FACTS)"),
    ]
    if replay:
        cells += _replay_cells(replay)
    found = differences(diagnosis.report, diagnosis.decisions, replay)
    for part in triage_page.parts_of(diagnosis):
        cells.append(new_markdown_cell(f"## {triage_page.SECTIONS[part][0]}"))
        if part == "decisions" and found:
            cells += _corrected_decision_cells(diagnosis, found)
        else:
            cells.append(new_code_cell(f'diagnosis.show("{part}")'))
    return cells


def _corrected_decision_cells(diagnosis: Diagnosis, found: Sequence[Difference]) -> list[NotebookNode]:
    """A diagnosis knows nothing of the replay, so the decisions that it corrects are written out as text."""
    ids = {difference.decision for difference in found}
    corrected = [decision for decision in diagnosis.decisions if decision.id in ids]
    others = ",".join(decision.id for decision in diagnosis.decisions if decision.id not in ids)
    return [
        new_markdown_cell(to_markdown(decision_section.section(corrected, found))),
        new_code_cell(f'diagnosis.show("decisions:{others}")'),
    ]


def _leads_cells(leads: Leads) -> list[NotebookNode]:
    about = "The leads are stored as data, so this needs no network. `diagtools triage --source` looks again."
    return [
        new_markdown_cell(f"## {leads.kind().title}\n\n{about}"),
        new_code_cell(f"LEADS = {leads.to_dict()!r}", metadata={"jupyter": {"source_hidden": True}}),
        new_code_cell("diagtools.load(LEADS).show()"),
    ]


def _replay_cells(replay: Replay) -> list[NotebookNode]:
    about = "The replay is stored as data, so this starts no engine. `diagtools replay` runs it again."
    return [
        new_markdown_cell(f"## {replay.kind().title}\n\n{about}"),
        new_code_cell(f"REPLAY = {replay.to_dict()!r}", metadata={"jupyter": {"source_hidden": True}}),
        new_code_cell("diagtools.load(REPLAY).show()"),
    ]


def results_notebook(results: Sequence[Result], replay: Replay | None = None) -> NotebookNode:
    """Build a notebook that stores finished results, and then any `replay`, as data and shows them."""
    about = f"Written by diagtools {__version__}. The result is stored as data, so running this measures nothing again."
    if isinstance(results[0], Replay):  # GitHub shows the long cell of data, so the answer goes above it
        about = f"{to_markdown([replay_page.verdict(results[0])])}\n\n{about}"
    title, documents = new_markdown_cell(f"# {results[0].kind().title}\n\n{about}"), [r.to_dict() for r in results]
    appended = _replay_cells(replay) if replay else []
    if isinstance(results[0], Timing):
        return _notebook([title, new_code_cell("import diagtools"), *_stored_cells(documents), *appended])
    shown = new_code_cell("import diagtools\n\ndiagtools.load(FACTS).show()")
    unshown = _unshown_text_cells((results[0], replay), [*page(results[0]), *(page(replay) if replay else ())])
    return _notebook([title, _facts_cell(documents[0]), shown, *appended, *unshown])


def _stored_cells(documents: list[dict[str, Any]]) -> list[NotebookNode]:
    source = "\n".join(["RESULTS = [", *(f"    {document!r}," for document in documents), "]"])
    data = new_code_cell(source, metadata={"jupyter": {"source_hidden": True}})
    return [data, new_code_cell("for result in RESULTS:\n    diagtools.load(result).show()")]


def add_overview(notebook: NotebookNode, results: Sequence[Reproduction]) -> None:
    """Insert a table of the results under the title of an executed notebook, if there are many of them."""
    if len(results) >= MANY and not results[0].swept:
        text = to_markdown([Heading("When this was written"), *overview(results)])
        notebook.cells.insert(1, new_markdown_cell(text, id="overview"))


def notebook_text(notebook: NotebookNode) -> str:
    """Validate a notebook, and return the text of its file."""
    nbformat.validate(notebook)
    return str(nbformat.writes(notebook)) + "\n"


def _facts_cell(document: dict[str, Any]) -> NotebookNode:
    metadata = {"tags": [FACTS_TAG], "jupyter": {"source_hidden": True}}
    cell: NotebookNode = new_code_cell(facts_cell_source(document), metadata=metadata)
    return cell


def _run_cell(ids: str, plan: Plan, redacted: bool) -> NotebookNode:
    # plan.python is a path of this machine, so it is passed in an environment variable and stays out of the cell.
    options: dict[str, Any] = {"releases": plan.releases, "installed": plan.installed}
    options = {name: value for name, value in options.items() if value}
    if plan.time_limit:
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
