"""A reproduction as a page."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools.analysis.matching.catalogue import file_of, find_failure
from diagtools.output.views import words
from diagtools.output.views.blocks import Block, Folded, Heading, Items, Paragraph, Picture, Table, Verbatim
from diagtools.output.views.reproduction_overview import MANY, in_brief, overview
from diagtools.output.views.sweep_page import sweep_in_terminal, sweep_page
from diagtools.output.views.terminal import Terminal
from diagtools.tasks.reproduce.reproduction import Reproduction, Run, recorded_reproduction, went_wrong
from diagtools.util.text import clipped, code

KEPT_WITH_OUTPUT = True  # `triage -o` reads the results back from the executed notebook


def section(results: Sequence[Reproduction]) -> list[Block]:
    """Return the pages of several results. From three results on, an overview comes first."""
    if any(result.swept for result in results) or len(results) <= 2:
        return [block for result in results for block in page(result)]
    if len(results) < MANY:
        return [*overview(results), *(block for result in results for block in page(result))]
    titles = (f"{code(result.id)}: {words.reproduction_verdict(result)[0]}" for result in results)
    pages = (Folded(title, page(result)[1:]) for title, result in zip(titles, results, strict=True))
    return [*overview(results), Heading("Each in full", 3), *pages]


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


def in_words(result: Reproduction) -> list[Block]:
    """Return the page of a result without its pictures."""
    return [block for block in page(result) if not isinstance(block, Picture)]


def page(result: Reproduction) -> list[Block]:
    """Return the verdict and the runs of one result, then the recording if nothing ran on a GPU."""
    if result.swept:
        return sweep_page(result)
    label, meaning = words.reproduction_verdict(result)
    failure = find_failure(result.id)
    title = failure.title if failure else "A failure that this diagtools does not have, perhaps a plug-in's"
    now, earlier = words.now_and_recorded(result)
    blocks: list[Block] = [
        Heading(f"{code(result.id)}: {label}", 3),
        Paragraph(f"{title}: {meaning}."),
        *([Paragraph(words.NO_EVIDENCE)] if result.contrast == "demonstration" else []),
        *_runs(result.id, now),
    ]
    ran_on_gpu = any(run.evidence == "hardware" for run in now)
    recording = recorded_reproduction(result.id) if failure and not ran_on_gpu else None
    if recording and not earlier:
        earlier = recording.runs
    if earlier:
        shows = words.what_it_shows(Reproduction(result.id, earlier, contrast=result.contrast))
        blocks += [Heading("Recorded on a GPU", 4), Paragraph(f"Saved result of an earlier run, in which {shows}.")]
        blocks += _runs(result.id, earlier, fold=any(run.evidence for run in now))
    return blocks


def _runs(failure_id: str, runs: tuple[Run, ...], *, fold: bool = False) -> list[Block]:
    def draw() -> bytes:
        from diagtools.output.views.reproduction_figure import draw_reproduction

        return draw_reproduction(Reproduction(failure_id, runs))

    rows = [
        [run.path, words.packages(run), words.outcome(run), run.summary, words.duration(run).replace(" ", "\xa0")]
        for run in runs
    ]
    table = Table(["Path", "Code", "Outcome", "What happened", "Time"], rows)
    ran_on = words.ran_on(runs)
    if ran_on is None:
        return [table]
    evidence = Paragraph(f"{ran_on}. Times are for loading the files and running the scenario.", "Evidence:")
    details: list[Block] = []
    for run in runs:
        lines = [*run.log, run.error.traceback] if run.error else run.log
        if output := "\n".join(lines):
            details += [Paragraph(f"Output of {words.packages(run)}:"), Verbatim(clipped(output, 40))]
    if named := words.stand_ins(runs):
        details += [Paragraph("", "Stand-ins:"), Items(named)]
    if fold:
        return [table, evidence, Folded("Its output and stand-ins", details)]
    if files := dict.fromkeys(file for run in runs for file in run.files_run):
        details.append(Folded(f"Files that ran ({len(files)})", [Items([code(file) for file in files])]))
    # Without a drawing of its own, the figure would only repeat the table.
    failure = find_failure(failure_id)
    if failure is None or not file_of(failure, "figure.py").exists():
        return [table, evidence, *details]
    figure = Picture(draw, f"{failure_id}: {', '.join(run.outcome for run in runs)}")
    return [table, figure, evidence, *details]
