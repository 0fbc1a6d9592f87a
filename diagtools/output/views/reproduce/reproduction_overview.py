"""Several reproductions in one table and one figure."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import get_args

from diagtools.analysis.matching.failure import Contrast
from diagtools.output.views.render.blocks import Block, Folded, Heading, Paragraph, Picture, Table
from diagtools.output.views.reproduce import run_words
from diagtools.output.views.reproduce.overview_figure import draw_overview
from diagtools.tasks.reproduce.reproduction import Reproduction, Run, went_wrong
from diagtools.util.text import code, listing

MANY = 7  # from this many results on, a page starts with a count and folds the rest
_COUNTED_AS = {
    "reproduced-and-fixed": "fixed by an upgrade",
    "reproduced-and-avoided": "avoided by a workaround",
    "demonstration": "only demonstrated",
}
_LINES_IN_A_FIGURE = 12  # a longer one does not fit on a screen


def lines_of(results: Sequence[Reproduction]) -> list[Reproduction]:
    """Return a result for each line of the overview. Runs made now and recorded runs get separate lines."""
    lines = []
    for result in results:
        lines += [dataclasses.replace(result, runs=runs) for runs in run_words.now_and_recorded(result) if runs]
    return lines


def overview(results: Sequence[Reproduction], *, with_figure: bool = True) -> list[Block]:
    """Return a figure and a table of all the results, and where they ran."""

    blocks: list[Block] = []
    if len(results) >= MANY and any(run_words.now_and_recorded(result)[0] for result in results):
        blocks.append(Paragraph(_count(results), tone="bad" if any(map(went_wrong, results)) else "plain"))
        results = _odd_ones_first(results)
    lines = lines_of(results)
    if not with_figure:
        return [*blocks, _table(results), *_where_they_ran(lines)]
    for start in range(0, len(lines), _LINES_IN_A_FIGURE):
        part = lines[start : start + _LINES_IN_A_FIGURE]
        blocks.append(Picture(partial(draw_overview, part), "The runs of each failure"))
    # Only the table says why something did not run.
    has_gaps = any(run.outcome == "not-run" for line in lines for run in line.runs)
    table = _table(results) if has_gaps else Folded("The results as a table", [_table(results)])
    return [*blocks, table, *_where_they_ran(lines)]


def in_brief(results: Sequence[Reproduction]) -> list[Block]:
    """Return the overview for a terminal: a table with a line for each result, and no figure."""
    lines = lines_of(results)
    is_mixed = len({line.runs[0].evidence for line in lines} - {None}) > 1
    rows = [[code(line.id), _result_in_words(line), _gist(line, with_evidence=is_mixed)] for line in lines]
    return [
        Table(["Failure", "Result", "What was seen"], rows),
        Heading(_count(results)),
        *_where_they_ran(lines),
        Paragraph("`diagtools reproduce ID` shows the runs of one, and names what was simulated."),
    ]


def _where_they_ran(lines: Sequence[Reproduction]) -> list[Block]:
    places = dict.fromkeys(filter(None, (run_words.ran_on(line.runs[:1], compiling=False) for line in lines)))
    return [Paragraph(f"{listing(places)}.", "Evidence:")] if places else []


def _result_in_words(line: Reproduction) -> str:
    return run_words.what_it_shows(line) or run_words.verdict_in_words(line)


def _gist(line: Reproduction, *, with_evidence: bool) -> str:
    if reason := next((run.reason for run in line.runs if run.reason), None):
        return reason
    run = line.runs[0]
    seen = run_words.what_was_seen(run)
    if with_evidence or run.evidence == "recorded":
        return f"{seen}, {run_words.EVIDENCE_LABELS.get(run.evidence, 'unknown')}"
    return seen


def _count(results: Sequence[Reproduction]) -> str:
    counted = Counter(run_words.reproduction_verdict(result)[0] for result in results)
    counts = [f"{count} {_COUNTED_AS.get(name, name.replace('-', ' '))}" for name, count in counted.most_common()]
    return f"{len(results)} failures: {listing(counts)}."


def _odd_ones_first(results: Sequence[Reproduction]) -> list[Reproduction]:
    strength = (*get_args(Contrast), None)
    return sorted(
        results,
        key=lambda one: (not went_wrong(one), one.is_as_expected, strength.index(one.contrast)),
    )


def _table(results: Sequence[Reproduction]) -> Table:
    lines = lines_of(results)
    is_probe = all(line.runs[0].path == "probe" for line in lines)
    paths = ["Probed"] if is_probe else ["Broken", run_words.path_title(lines, "fixed")]
    rows = []
    for line in lines:
        cells = [*map(_cell, line.runs), ""][: len(paths)]  # a line with one run gets an empty second cell
        verdict = ": ".join(filter(None, (run_words.verdict_in_words(line), run_words.what_it_shows(line))))
        evidence = run_words.EVIDENCE_LABELS.get(line.runs[0].evidence, "unknown")
        times = dict.fromkeys(run_words.duration(run).replace(" ", "\xa0") for run in line.runs)
        rows.append([code(line.id), *cells, verdict, evidence, " and ".join(times)])
    return Table(["Failure", *paths, "Verdict", "Evidence", "Time"], rows)


def _cell(run: Run) -> str:
    outcome = f"not run, since {run.reason}" if run.outcome == "not-run" else run_words.outcome(run)
    return f"{run_words.packages(run)}: {outcome}"
