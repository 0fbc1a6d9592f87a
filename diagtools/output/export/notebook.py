"""Build the notebook. A report's text enters it only as data, and its code is always the same."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from diagtools._version import __version__
from diagtools.analysis.matching.catalogue import VARIABLE, find_failure, is_plugin
from diagtools.engines.registry import SERVERS
from diagtools.facts.storage import FORMAT, store_report
from diagtools.ingest.read.stored_facts import FACTS_TAG, facts_cell_source
from diagtools.output.export.minimal import only_what_is_needed
from diagtools.output.export.static_page import whole_triage
from diagtools.output.views.number_links import pages_of
from diagtools.output.views.render.blocks import Block, Heading, Paragraph
from diagtools.output.views.render.html import Pages
from diagtools.output.views.render.markdown import to_markdown, with_links
from diagtools.output.views.replay import replay_page
from diagtools.output.views.reproduce.catalogue_entry import entry
from diagtools.output.views.result_views import page
from diagtools.output.views.stored_text import stored_but_not_shown
from diagtools.output.views.triage import triage_page
from diagtools.output.views.triage.first_screen import opening
from diagtools.tasks.bench.timing import Timing
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.reproduce.plan import Plan
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.result import Result
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code, listing

_RUN_AGAIN = """import diagtools

ON = None  # "reported", "main", a release, a commit, "pr/123", or the folder of your own checkout
diagtools.run_again(FACTS, {}on=ON, model_dir=None)"""
_HIDDEN = {"jupyter": {"source_hidden": True}}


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
    if diagnosis is None:
        title = new_markdown_cell(f"# {Reproduction.kind().title}\n\nWritten by diagtools {__version__}.")
        ids = [failure.id for failure in plan.failures] if plan else [result.id for result in results]
        entries = [entry(failure) for failure in map(find_failure, dict.fromkeys(ids)) if failure]
        about: list[Block] = [Heading("The cause and the fix"), *entries] if entries else []
        return _notebook(_as_cells([title, _reproduction_cell(plan, results, redacted, brief=False), *about]))
    diagnosis = only_what_is_needed(diagnosis)
    # Text that follows text shares its cell, which keeps the proof on the first screen.
    parts: list[Block | NotebookNode] = [Heading(diagnosis.kind().title, 1), *opening(diagnosis, leads, replay)]
    if plan or results:
        parts += [Heading(Reproduction.kind().title), _reproduction_cell(plan, results, redacted, brief=True)]
    if replay:
        parts += [Heading(replay.kind().title), _stored_cell("REPLAY", replay, '"proof"')]
    parts += triage_page.asides(diagnosis)
    if leads:
        parts += [Heading(leads.kind().title), _stored_cell("LEADS", leads, '"candidates"')]
    details = _code_cell('diagnosis = diagtools.load(FACTS)\ndiagnosis.show("details")')
    parts.append(_facts_cell(store_report(diagnosis.report)))
    if diagnosis.report.engine in SERVERS and diagnosis.report.launches:
        parts += [Heading("Check it yourself"), new_code_cell(_RUN_AGAIN.format("REPLAY, " if replay else ""))]
    parts.append(details)
    parts += [Heading("About this notebook"), Paragraph(_about(diagnosis, redacted))]
    parts += stored_but_not_shown((diagnosis.report, leads, replay), whole_triage(diagnosis, (), leads, replay))
    return _notebook(_as_cells(parts, pages_of(leads, replay)))


def _as_cells(parts: Sequence[Block | NotebookNode], pages: Pages = None) -> list[NotebookNode]:
    cells: list[NotebookNode] = []
    for is_cell, group in groupby(parts, lambda part: isinstance(part, NotebookNode)):
        run: list[Any] = list(group)
        cells += run if is_cell else [new_markdown_cell(with_links(to_markdown(run), pages))]
    return cells


def _about(diagnosis: Diagnosis, redacted: bool) -> str:
    privacy = "with secrets, user names and hosts replaced by aliases" if redacted else "not redacted"
    about = (
        f"Written by diagtools {__version__}. It stores the report's facts and quoted lines, {privacy}, and any replay "
        "or search as data. It runs again wherever diagtools is installed."
    )
    if plugins := [code(name) for name in diagnosis.failure_ids if is_plugin(name)]:
        about += f" Without the plug-in in `{VARIABLE}`, running it again will not find {listing(plugins)}."
    return about


def _code_cell(source: str) -> NotebookNode:
    """Each cell runs by itself. JupyterLab folds its code, so that the page reads as a report."""
    cell: NotebookNode = new_code_cell(f"import diagtools\n\n{source}", metadata=_HIDDEN)
    return cell


def _stored_cell(name: str, result: Result, part: str = "") -> NotebookNode:
    return _code_cell(f"{name} = {result.to_dict()!r}\ndiagtools.load({name}).show({part})")


def _stored_list(results: Sequence[Result]) -> str:
    return "\n".join(["RESULTS = [", *(f"    {result.to_dict()!r}," for result in results), "]"])


def results_notebook(results: Sequence[Result], replay: Replay | None = None) -> NotebookNode:
    """Build a notebook that stores finished results, and then any `replay`, as data and shows them."""
    about = f"Written by diagtools {__version__}. The result is stored as data, so running this measures nothing again."
    if isinstance(results[0], Replay):  # GitHub shows the long cell of data, so the answer goes above it
        about = f"{to_markdown([replay_page.verdict(results[0])])}\n\n{about}"
    title = new_markdown_cell(f"# {results[0].kind().title}\n\n{about}")
    appended: list[Block | NotebookNode] = []
    if replay:
        appended += [Heading(replay.kind().title), _stored_cell("REPLAY", replay)]
    if isinstance(results[0], Timing):
        timings = _code_cell(f"{_stored_list(results)}\nfor result in RESULTS:\n    diagtools.load(result).show()")
        return _notebook(_as_cells([title, timings, *appended]))
    facts = _facts_cell(results[0].to_dict())
    shown = _code_cell("diagtools.load(FACTS).show()")
    unshown = stored_but_not_shown((results[0], replay), [*page(results[0]), *(page(replay) if replay else ())])
    return _notebook(_as_cells([title, facts, shown, *appended, *unshown]))


def notebook_text(notebook: NotebookNode) -> str:
    """Validate a notebook, and return the text of its file."""
    nbformat.validate(notebook)
    return str(nbformat.writes(notebook)) + "\n"


def _facts_cell(document: dict[str, Any]) -> NotebookNode:
    cell: NotebookNode = new_code_cell(facts_cell_source(document), metadata={"tags": [FACTS_TAG], **_HIDDEN})
    return cell


def _reproduction_cell(
    plan: Plan | None, results: Sequence[Reproduction], redacted: bool, *, brief: bool
) -> NotebookNode:
    made = _run_call(plan, redacted) if plan else "[diagtools.load(result) for result in RESULTS]"
    source = f"results = {made}\ndiagtools.show_reproductions(results{', brief=True' if brief else ''})"
    return _code_cell(source if plan else f"{_stored_list(results)}\n{source}")


def _run_call(plan: Plan, redacted: bool) -> str:
    ids = json.dumps([failure.id for failure in plan.failures])
    # plan.python is a path of this machine, so it is passed in an environment variable and stays out of the cell.
    options: dict[str, Any] = {"releases": plan.releases, "installed": plan.installed}
    options = {name: value for name, value in options.items() if value}
    if plan.quick and any(failure.launch_scenario for failure in plan.failures):
        options["quick"] = True
    if plan.time_limit:
        options["time_limit"] = plan.time_limit
    if not redacted:
        options["redact"] = False
    arguments = ", ".join([ids, *(f"{name}={value!r}" for name, value in options.items())])
    return f"diagtools.run_reproducers({arguments})"


def _notebook(cells: list[NotebookNode]) -> NotebookNode:
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"  # steady ids keep a committed notebook's diff small
    metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "diagtools": {"format": FORMAT, "version": __version__},
    }
    notebook: NotebookNode = new_notebook(cells=cells, metadata=metadata)
    return notebook
