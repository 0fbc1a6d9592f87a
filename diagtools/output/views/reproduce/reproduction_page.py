"""A reproduction as a page."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from diagtools.analysis.matching.catalogue import file_of, find_failure
from diagtools.ingest.read.stored_facts import RESULT_KEY
from diagtools.output.views.render.blocks import (
    Block,
    Folded,
    Heading,
    Paragraph,
    Picture,
    Table,
    Verbatim,
    labelled_list,
)
from diagtools.output.views.render.display import display_blocks
from diagtools.output.views.reproduce import run_words
from diagtools.output.views.reproduce.reproduction_figure import draw_reproduction
from diagtools.output.views.reproduce.reproduction_overview import MANY, in_brief, overview
from diagtools.output.views.reproduce.sweep_page import sweep_in_terminal, sweep_page
from diagtools.output.views.terminal import Terminal
from diagtools.tasks.reproduce.reproduction import Reproduction, recorded_reproduction, went_wrong
from diagtools.util.text import clipped, code

KEPT_WITH_OUTPUT = True  # `triage -o` reads the results back from the executed notebook


def show_reproductions(results: Sequence[Reproduction], *, brief: bool = False) -> None:
    """Display several results in a notebook, after an overview. With `brief`, as the proof under a verdict."""
    before, pages = _proofs(results) if brief else _pages(results)
    display_blocks(before)
    for result, blocks in zip(results, pages, strict=True):
        display_blocks(blocks, {RESULT_KEY: result.to_dict()})


def section(results: Sequence[Reproduction], *, brief: bool = False) -> list[Block]:
    """Return what `show_reproductions` displays."""
    before, pages = _proofs(results) if brief else _pages(results)
    return [*before, *(block for blocks in pages for block in blocks)]


def _pages(results: Sequence[Reproduction]) -> tuple[list[Block], list[list[Block]]]:
    """From three results on, an overview comes first."""
    if any(result.swept for result in results) or len(results) <= 2:
        return [], [page(result) for result in results]
    if len(results) < MANY:
        return overview(results), [page(result) for result in results]
    return [*overview(results), Heading("Each in full", 3)], [[folded(result)] for result in results]


def _proofs(results: Sequence[Reproduction]) -> tuple[list[Block], list[list[Block]]]:
    """The verdict has given the first one's title, and the others are not about the report's error."""
    first, *others = results
    label = run_words.verdict_in_words(first)
    meaning = run_words.reproduction_verdict(first)[1]
    is_proof = first.verdict in ("reproduced-and-fixed", "reproduced-and-avoided")
    banner = Paragraph(f"For {code(first.id)}, {meaning}.", f"{label.capitalize()}.", "good" if is_proof else "plain")
    pages: list[list[Block]] = [[banner, *_now_and_earlier(first)]]
    pages += [[folded(result)] for result in others]
    return [], pages


def folded(result: Reproduction, *, with_figures: bool = True) -> Folded:
    """Return the page of a result under a title that gives its verdict."""
    blocks = [block for block in page(result)[1:] if with_figures or not isinstance(block, Picture)]
    return Folded(f"{code(result.id)}: {run_words.verdict_in_words(result)}", blocks)


def in_terminal(results: Sequence[Reproduction], terminal: Terminal) -> str:
    """Return results as terminal text. If there are many, only those that went wrong are shown in full."""
    if any(result.swept for result in results):
        return "\n\n".join(sweep_in_terminal(result, terminal) for result in results)
    if len(results) < MANY:
        return "\n\n".join(map(terminal.reproduction, results))
    return "\n\n".join([*map(terminal.reproduction, filter(went_wrong, results)), terminal.blocks(in_brief(results))])


def text(result: Reproduction, terminal: Terminal) -> str:
    """Return what `reproduce` prints for one failure."""
    return in_terminal([result], terminal)


def page(result: Reproduction) -> list[Block]:
    """Return the verdict and the runs of one result, then the recording if nothing ran on a GPU."""
    if result.swept:
        return sweep_page(result)
    label = run_words.verdict_in_words(result)
    meaning = run_words.reproduction_verdict(result)[1]
    failure = find_failure(result.id)
    title = failure.title if failure else "A failure that this diagtools does not have, perhaps a plug-in's"
    return [Heading(f"{code(result.id)}: {label}", 3), Paragraph(f"{title}: {meaning}."), *_now_and_earlier(result)]


def _now_and_earlier(result: Reproduction) -> list[Block]:
    now, earlier = run_words.now_and_recorded(result)
    blocks: list[Block] = [
        *([Paragraph(run_words.NO_EVIDENCE)] if result.contrast == "demonstration" else []),
        *_runs(dataclasses.replace(result, runs=now)),
    ]
    ran_on_gpu = any(run.evidence == "hardware" for run in now)
    recording = recorded_reproduction(result.id) if find_failure(result.id) and not ran_on_gpu else None
    if recording and not earlier:
        earlier = recording.runs
    if earlier:
        recorded = dataclasses.replace(result, runs=earlier)
        shows = run_words.what_it_shows(recorded)
        blocks += [Heading("Recorded on a GPU", 4), Paragraph(f"Saved result of an earlier run, in which {shows}.")]
        blocks += _runs(recorded, fold=any(run.evidence for run in now))
    return blocks


def _runs(result: Reproduction, *, fold: bool = False) -> list[Block]:
    failure_id, runs = result.id, result.runs
    rows = [
        [
            run_words.path_title([result], run.path),
            run_words.packages(run),
            run_words.outcome(run),
            run.summary,
            run_words.duration(run).replace(" ", "\xa0"),
        ]
        for run in runs
    ]
    table = Table(["Path", "Code", "Outcome", "What happened", "Time"], rows)
    ran_on = run_words.ran_on(runs)
    if ran_on is None:
        return [table]
    evidence = Paragraph(f"{ran_on}. Times are for loading the files and running the scenario.", "Evidence:")
    details: list[Block] = []
    for run in runs:
        lines = [*run.log, run.error.traceback] if run.error else run.log
        if output := "\n".join(lines):
            details += [Paragraph(f"Output of {run_words.packages(run)}:"), Verbatim(clipped(output, 40))]
    named = run_words.stand_ins(runs)
    files = dict.fromkeys(code(file) for run in runs for file in run.files_run)
    details += [*labelled_list("Simulated:", named), *labelled_list("Files that ran:", list(files))]
    rest: list[Block] = [evidence]
    if details:
        rest.append(Folded(f"Output, files and simulated parts ({len(named)})", details))
    # Without a drawing of its own, the figure would only repeat the table.
    failure = find_failure(failure_id)
    if fold or failure is None or not file_of(failure, "figure.py").exists():
        return [table, *rest]
    figure = Picture(lambda: draw_reproduction(result), f"{failure_id}: {', '.join(map(run_words.outcome, runs))}")
    return [table, figure, *rest]
