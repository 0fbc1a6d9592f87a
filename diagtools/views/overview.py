"""Several reproductions in one table and one figure."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools.reproduce.results import Reproduction, Run
from diagtools.text import code, listing
from diagtools.views import words
from diagtools.views.blocks import Block, Paragraph, Picture, Table

EVIDENCE = {"hardware": "run on a GPU", "released-code": "run on the CPU", "recorded": "recorded", None: "nothing ran"}


def lines_of(results: Sequence[Reproduction]) -> list[Reproduction]:
    """What ran now and what was recorded each get a line."""
    return [Reproduction(result.id, runs) for result in results for runs in words.now_and_recorded(result) if runs]


def overview(results: Sequence[Reproduction]) -> list[Block]:
    def draw() -> bytes:
        from diagtools.views.overview_figure import draw_overview

        return draw_overview(lines_of(results))

    places = dict.fromkeys(words.ran_on(line.runs[:1], compiling=False) for line in lines_of(results))
    where = [Paragraph(f"{listing(filter(None, places))}.", "Evidence:")] if any(places) else []
    return [_table(results), Picture(draw, "Broken against fixed, for each failure"), *where]


def _table(results: Sequence[Reproduction]) -> Table:
    lines = lines_of(results)
    is_probe = all(line.runs[0].path == "probe" for line in lines)
    paths = ["Probed"] if is_probe else ["Broken", "Fixed"]
    rows = [
        [
            code(line.id),
            *([*map(_cell, line.runs), ""][: len(paths)]),
            words.reproduction_verdict(line)[0],
            EVIDENCE.get(line.runs[0].evidence, "unknown"),
            " and ".join(dict.fromkeys(words.duration(run).replace(" ", "\xa0") for run in line.runs)),
        ]
        for line in lines
    ]
    return Table(["Failure", *paths, "Verdict", "Evidence", "Time"], rows)


def _cell(run: Run) -> str:
    told = f"not run, since {run.reason}" if run.outcome == "not-run" else words.outcome(run)
    return f"{words.packages(run)}: {told}"
