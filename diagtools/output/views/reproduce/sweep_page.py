"""A sweep as a strip: the stretches of releases that had one outcome."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from diagtools.analysis.matching.catalogue import find_failure
from diagtools.engines.registry import TITLES
from diagtools.engines.versions import parse_version
from diagtools.output.views.render.blocks import (
    Block,
    Folded,
    Heading,
    Items,
    Paragraph,
    Picture,
    Table,
    labelled_list,
)
from diagtools.output.views.reproduce import run_words
from diagtools.output.views.reproduce.run_words import OUTCOMES, swept_release
from diagtools.output.views.reproduce.sweep_figure import draw_sweep
from diagtools.output.views.terminal import Terminal
from diagtools.tasks.reproduce.reproduction import Reproduction, Run
from diagtools.util.text import code, listing


def stretches(result: Reproduction) -> list[list[Run]]:
    """Split the runs of a sweep into stretches of neighbouring releases with the same outcome."""
    return [list(runs) for _, runs in groupby(result.runs, key=lambda run: run.outcome)]


def span(result: Reproduction, runs: Sequence[Run]) -> str:
    """Return the releases of these runs as "first to last", or as one release if that is all."""
    return " to ".join(dict.fromkeys(swept_release(result, run) for run in (*runs[:1], *runs[-1:])))


def headline(result: Reproduction) -> str:
    """Return a phrase that says on how many releases the failure was seen."""
    affected = sum(run.outcome == "failure-seen" for run in result.runs)
    title = TITLES.get(result.swept or "", code(result.swept))
    silent = sum(run.outcome in ("not-run", "other-error") for run in result.runs)
    seen = f"seen on {affected} of {len(result.runs)} releases of {title}"
    return f"{seen}; {silent} gave no answer" if silent else seen


def sweep_page(result: Reproduction) -> list[Block]:
    """Return the page of a sweep: its figure, its stretches, and a folded table of every release."""

    strip = "; ".join(f"{span(result, runs)} {OUTCOMES[runs[0].outcome][0]}" for runs in stretches(result))
    blocks: list[Block] = [
        Heading(f"{code(result.id)}: {headline(result)}", 3),
        Picture(lambda: draw_sweep(result), strip),
    ]
    blocks += _findings(result)
    if named := _stand_ins(result):
        blocks.append(Folded("Simulated parts", [Items(named)]))
    each = [
        [swept_release(result, run), OUTCOMES[run.outcome][0], _what_happened(run), run_words.duration(run)]
        for run in result.runs
    ]
    return [*blocks, Folded("Each release", [Table(["Release", "Outcome", "What happened", "Time"], each)])]


def sweep_in_terminal(result: Reproduction, terminal: Terminal) -> str:
    """Return a sweep as terminal text, with one character for each release."""
    marks = "".join(OUTCOMES[run.outcome][1] for run in result.runs)
    first, last = (swept_release(result, run) for run in (result.runs[0], result.runs[-1]))
    strip = f"{first} [{marks}] {last}"
    legend = "   ".join(f"{mark} {word}" for word, mark in OUTCOMES.values() if mark in marks)
    named = labelled_list("Simulated:", _stand_ins(result))
    heading = terminal.blocks([Heading(f"{code(result.id)}: {headline(result)}")])
    return f"{heading}\n\n  {strip}\n  {legend}\n\n{terminal.blocks([*_findings(result), *named])}"


def _findings(result: Reproduction) -> list[Block]:
    rows = [[span(result, runs), OUTCOMES[runs[0].outcome][0], _what_happened(runs[0])] for runs in stretches(result)]
    blocks: list[Block] = [Table(["Releases", "Outcome", "What happened on the first"], rows)]
    first = result.runs[0]
    constant = [
        f"{TITLES.get(name, name)} {version}" for name, version in first.packages.items() if name != result.swept
    ]
    constant += [f"{name}={value}" for name, value in first.settings.items()]
    if constant:
        blocks.append(Paragraph(f"Every run had {listing(map(code, constant))}."))
    blocks += [
        Paragraph(sentence)
        for sentence in (_against_the_rule(result), run_words.scope_of(result), result.note)
        if sentence
    ]
    ran_on = run_words.ran_on(result.runs)
    return [*blocks, Paragraph(f"{ran_on}.", "Evidence:")] if ran_on else blocks


def _what_happened(run: Run) -> str:
    if run.outcome == "other-error" and run.error:
        return f"{run.summary}: {code(f'{run.error.type}: {run.error.message}', 120)}"
    return run.summary


def _stand_ins(result: Reproduction) -> list[str]:
    """Return each stand-in once. The placeholders share one line: they differ by release, and the JSON has them all."""
    named = dict.fromkeys(text for run in result.runs for text in run.stand_ins)
    own = [text for text in named if not text.startswith("empty placeholders")]
    if len(own) < len(named):
        own.append("empty placeholders for the other imported modules")
    return own


def _against_the_rule(result: Reproduction) -> str | None:
    """Say which releases the rule calls affected, and where the sweep saw otherwise."""
    failure = find_failure(result.id)
    stated = next((r for r in failure.affected if r.package == result.swept), None) if failure else None
    if stated is None:
        return None
    runs = [run for run in result.runs if parse_version(swept_release(result, run))]
    inside = [stated.status(swept_release(result, run)) == "affected" for run in runs]
    beyond = [run for run, within in zip(runs, inside, strict=True) if not within and run.outcome == "failure-seen"]
    spared = [run for run, within in zip(runs, inside, strict=True) if within and run.outcome == "healthy"]
    sentence = f"The rule states that it is there {stated.in_words}."
    for odd, how in ((beyond, "also showed"), (spared, "did not show, with this scenario's settings,")):
        spans = [span(result, list(same)) for is_odd, same in groupby(runs, key=odd.__contains__) if is_odd]
        if spans:
            sentence += f" It {how} on {listing(spans)}."
    return sentence
