"""A replay as a page: the answer first, then the error, the runs, the choices, the memory and the limits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain

from diagtools.output.views.render.blocks import (
    Block,
    Folded,
    Items,
    Paragraph,
    Picture,
    Table,
    Verbatim,
    labelled_list,
    under_headings,
)
from diagtools.output.views.render.strip import Cell, strip
from diagtools.output.views.replay import (
    replay_changes,
    replay_choices,
    replay_commits,
    replay_exchanges,
    replay_kernel_calls,
    replay_observations,
    replay_words,
)
from diagtools.output.views.replay.replay_memory_figure import draw_memory
from diagtools.output.views.replay.stages_figure import draw_stages
from diagtools.output.views.terminal import Terminal
from diagtools.output.views.words import counted, was_or_were
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.util.errors import InputError
from diagtools.util.text import at_most, clipped, code, listing, printable

_KERNEL_CALL, _RUNS, _MEMORY = "The kernel's call", "The runs", "Memory"
_LOGS, _TIME = "Our start-up beside the reporter's", "Where the start-up's time went"
_MESSAGE_LINES, _TRACEBACK_LINES = 12, 60
_IGNORED_IN_TERMINAL, _LISTED_IN_TERMINAL = 12, 4


def verdict(replay: Replay) -> Paragraph:
    """Return the banner with the answer."""
    label, sentences, tone = (replay_changes if replay.changes else replay_words).headline(replay)
    return Paragraph(sentences, label, tone)


def why_stopped(replay: Replay) -> list[Block]:
    """Return the reason that the simulation gave no answer, to show beside a folded page."""
    run = what_ran.main_run(replay)
    why = [Paragraph(run.why)] if run.outcome in ("simulation-stopped", "hung") and run.why else []
    return [*why, *_labelled({"Passed over.": replay_observations.passed_over(replay)})]


def page(replay: Replay) -> list[Block]:
    """Return the verdict, then each section that has something to say."""
    return [*chain(*_top(replay).values()), *under_headings(_sections(replay), 3)]


def _top(replay: Replay) -> dict[str, list[Block]]:
    """The parts that stand above the first heading, by a name that is not shown."""
    remarks = {
        "Null pointers.": _further_null_pointers(replay),
        "Passed over.": replay_observations.passed_over(replay),
        "The engine fell back.": replay_observations.fallbacks(replay),
        "The report's Python.": replay_exchanges.blocks_to_run(replay),
    }
    return {
        "verdict": [verdict(replay)],
        "changes": replay_changes.section(replay),
        "differences": replay_exchanges.differences_tables(replay),
        "life": replay_commits.life(replay),
        "stages": _stages(replay),
        "errors": [*_errors(replay), *replay_observations.stacks(replay), *_labelled(remarks)],
    }


def _sections(replay: Replay) -> dict[str, list[Block]]:
    run = what_ran.main_run(replay)
    return {
        "The commit" if _proves_no_fix(replay) else "The fix": replay_commits.section(replay, "fix"),
        "The cause": replay_commits.section(replay, "cause"),
        "The smallest launch": replay_commits.shrunk_section(replay),
        _KERNEL_CALL: replay_kernel_calls.section(replay),
        f"What was sent to {replay_words.releases([run])}": replay_exchanges.section(replay, run),
        _RUNS: _runs(replay),
        "What the engine chose": replay_choices.section(replay),
        _MEMORY: _memory(replay),
        _LOGS: replay_observations.log_section(replay),
        _TIME: replay_observations.time_section(replay),
        "What was simulated" if _has_run(replay) else "Notes": _limits(replay),
    }


def part(replay: Replay, name: str) -> list[Block]:
    """Return the `proof`, for a triage whose verdict says what the replay proves: one figure, and a fold."""
    if name != "proof":
        raise InputError(f"there is no part called {name!r}; a replay has only the part proof")
    return proof(replay)


def proof(replay: Replay, *, unfolds_the_start_up: bool = False) -> list[Block]:
    """Return that part. The start-up's log and its times are folded, unless there is room for them."""
    top, sections = _top(replay), _sections(replay)
    shown: list[Block] = []
    if replay.changes:
        banner = top.pop("verdict")
        if all(change.verdict == "cannot-tell" for change in replay.changes):  # or the triage opens with it
            shown += banner
        shown += [*top["changes"], *top["differences"]]
    elif not what_ran.is_reproduced(replay):
        shown += [*top["verdict"], *why_stopped(replay), *sections.pop(_KERNEL_CALL), *top["differences"]]

    is_too_large = what_ran.is_over_the_card(replay, what_ran.main_run(replay))
    best_first = chain(sections[_MEMORY] if is_too_large else [], top["life"], sections[_RUNS], top["stages"])
    shown += [block for block in best_first if isinstance(block, Picture)][:1]

    start_up = {title: sections.pop(title) for title in (_LOGS, _TIME)}
    rest = [block for block in chain(*top.values(), under_headings(sections, 3)) if block not in shown]
    if unfolds_the_start_up:
        shown += under_headings(start_up, 4)
    else:
        shown += [Folded(title, blocks) for title, blocks in start_up.items() if blocks]
    if rest:
        shown.append(Folded("The whole replay, with what was simulated" if _has_run(replay) else "Notes", rest))
    return shown


def text(replay: Replay, terminal: Terminal, corrections: Sequence[str] = ()) -> str:
    """Return what `replay` prints. `corrections` say where it differs from our traces."""
    banner = verdict(replay)
    is_about_the_start = what_ran.main_run(replay).subject == "launch"
    machine, stand_ins = replay_words.machine(replay), len(_stand_ins(replay))
    parts = f", with {counted(stand_ins, 'simulated part')} that `--json` lists" if stand_ins else ""
    fields = replay_changes.in_brief(replay)
    for launch in _launches_with_errors(replay):
        name = {"simulation-stopped": "Stopped", "hung": "Hung"}.get(launch.outcome, "Error" if launch.error else "Why")
        fields.append((name, _error_lines(replay, launch)))
    fields += [
        *replay_exchanges.differences_in_brief(replay),
        ("Reported", [code(replay.reported_error, 260)] if _shows_reported_error(replay) else []),
        ("Commit" if _proves_no_fix(replay) else "Fix", replay_commits.in_brief(replay, "fix")),
        ("Cause", replay_commits.in_brief(replay, "cause")),
        ("Smallest", replay_commits.shrunk_in_brief(replay)),
        ("Null", _first_few(_further_null_pointers(replay))),
        ("Swallowed", _first_few(replay_observations.passed_over(replay))),
        ("Kernel", replay_kernel_calls.in_brief(replay)),
        ("Fell back", _first_few(replay_observations.fallbacks(replay))),
        ("Stages", _stages_in_brief(replay)),
        *replay_exchanges.in_brief(replay, what_ran.main_run(replay)),
        (_what_was_tried(replay).capitalize(), _releases_in_brief(replay)),
        ("Changes", _changes_in_brief(replay)),
        ("Chosen", [*(replay_choices.in_brief(replay) if is_about_the_start else ()), *corrections]),
        ("Memory", replay_words.memory(replay) if is_about_the_start or replay.weights_fit is False else []),
        ("Log", replay_observations.log_in_brief(replay)),
        ("Simulated", [f"{machine}{parts}."] if machine and _has_run(replay) else []),
        ("Assumed", replay.assumed),
        ("Skipped", _skipped(replay)),
        ("Ignored", _ignored(replay, _IGNORED_IN_TERMINAL)),
        ("Python", _first_few(replay_exchanges.blocks_to_run(replay))),
        ("Note", _notes(replay)),
    ]
    # On a line of its own and unbroken, so that it can be copied.
    smallest = ["", *map(printable, replay_commits.smallest_case(replay))] if replay.shrunk else []
    summary = terminal.summary(banner.label, banner.text, fields)
    return "\n".join([summary, *replay_observations.stacks_as_text(replay), *smallest])


def _first_few(sentences: list[str]) -> list[str]:
    more = len(sentences) - _LISTED_IN_TERMINAL
    return [*sentences[:_LISTED_IN_TERMINAL], f"{more} more, which `--json` lists."] if more > 1 else sentences


def _further_null_pointers(replay: Replay) -> list[str]:
    """The banner has the first."""
    return replay_kernel_calls.null_pointers(what_ran.main_run(replay))[1:]


def _proves_no_fix(replay: Replay) -> bool:
    """A search by a kernel's arguments or by an answer only finds a change."""
    follows_an_answer = any(search.follows_an_answer for search in replay.searches)
    return follows_an_answer or what_ran.main_run(replay).outcome == "reached-site"


def _has_run(replay: Replay) -> bool:
    return any(run.outcome != "not-run" for run in replay.runs)


def _stages_in_brief(replay: Replay) -> list[str]:
    runs = what_ran.launches(replay)
    if all(run.subject != "launch" and run.stage in (None, "request") for run in runs):
        return []  # the start-up is not in question
    if len(runs) == 1:
        return [replay_words.stages(run) for run in runs if run.stage]
    return [f"{code(run.name, 60)}: {replay_words.stages(run)}" for run in runs if run.stage]


def _stages(replay: Replay) -> list[Block]:
    sentences = _stages_in_brief(replay)
    if not sentences:
        return []

    return [Picture(lambda: draw_stages(replay), f"The stages of start-up. {' '.join(sentences)}")]


def _launches_with_errors(replay: Replay) -> list[Run]:
    """The launches that have an error or a reason to show. Where two gave the report's error, one is enough."""
    main = what_ran.main_run(replay)
    runs = [main, *(run for run in what_ran.launches(replay) if run is not main and run.outcome != "same-error")]
    return [run for run in runs if run.outcome != "not-run" and (run.error or run.why)]


def _shows_reported_error(replay: Replay) -> bool:
    return bool(replay.reported_error) and _has_run(replay) and not what_ran.is_reproduced(replay)


def _whose_error(replay: Replay, run: Run) -> str:
    on = f" on {code(run.name, 60)}" if len(what_ran.launches(replay)) > 1 else ""
    if run.outcome == "simulation-stopped":
        return f"The simulation stopped{on}."
    if run.outcome == "hung":
        return f"The run hung{on}."
    whose = f"The {run.subject}'s" if run.script and run.script.status else "The engine's"
    return f"{whose} error{on}." if run.error else f"About the run{on}."


def _about_the_error(run: Run) -> list[str]:
    sentences = [run.why] if run.why else []
    if run.error and run.outcome == "simulation-stopped":
        sentences.append("The error may be of our making, so it does not count as the engine's.")
    if run.error and run.error.site:
        sentences.append(f"Raised at {code(run.error.site)}.")
    return sentences


def _error_lines(replay: Replay, run: Run) -> list[str]:
    lines = [code(run.error.text, 300)] if run.error else []
    lines.append(" ".join(_about_the_error(run)))
    return [f"On {code(run.name, 60)}:", *lines] if len(what_ran.launches(replay)) > 1 else lines


def _errors(replay: Replay) -> list[Block]:
    blocks: list[Block] = []
    for run in _launches_with_errors(replay):
        where = [f"It was in the {run.stage} stage."] if run.stage and run.outcome == "same-error" else []
        blocks.append(Paragraph(" ".join([*_about_the_error(run), *where]), _whose_error(replay, run)))
        if run.error:
            blocks.append(Verbatim(clipped(run.error.text, _MESSAGE_LINES)))
        if run.error and run.error.traceback:
            blocks.append(Folded("Its traceback", [Verbatim(clipped(run.error.traceback, _TRACEBACK_LINES))]))
    if _shows_reported_error(replay):
        blocks.append(Paragraph(code(replay.reported_error, 400), "The report's error:"))
    return blocks


def _changes_in_brief(replay: Replay) -> list[str]:
    changed = [run for run in replay.runs if run.change]
    alike = [run for run in changed if run.outcome == "same-error"]
    are_many = len(alike) > _LISTED_IN_TERMINAL
    shown = [run for run in changed if not (are_many and run in alike)]
    lines = [f"{replay_words.change(run)}: {replay_words.outcome(replay, run)}." for run in shown]
    return [*lines, f"{len(alike)} others gave the report's error."] if are_many else lines


def _what_was_tried(replay: Replay) -> str:
    return "revisions" if any(run.revision for run in what_ran.by_version(replay)) else "releases"


def _releases_in_brief(replay: Replay) -> list[str]:
    runs = what_ran.by_version(replay)
    if len(runs) <= max(1, len(replay.changes)):
        return []
    by_outcome: dict[str, list[str]] = {}
    for run in runs:
        by_outcome.setdefault(replay_words.outcome(replay, run), []).append(code(run.name, 60))
    return [f"{', '.join(releases)}: {outcome}." for outcome, releases in by_outcome.items()]


def _runs(replay: Replay) -> list[Block]:
    runs = [*what_ran.by_version(replay), *(run for run in replay.runs if run.purpose == "workaround")]
    if len(runs) <= max(1, len(replay.changes)):
        return []
    blocks: list[Block] = []
    if releases := _releases_in_brief(replay):
        cells = [_release_cell(replay, run) for run in what_ran.by_version(replay)]
        title = f"The {_what_was_tried(replay)} that were tried, oldest first"
        blocks.append(strip(cells, f"The releases that were tried. {' '.join(releases)}", title))
    if offered := what_ran.workaround_runs(replay):
        changes = [
            f"{replay_words.releases([run])} {replay_words.works(replay)} in simulation {replay_words.change(run)}."
            for run in offered
        ]
        blocks.append(Items(changes))
    table = Table(["Run", "Outcome", "Last stage", "Details"], [_row(replay, run) for run in runs])
    return [*blocks, Folded(f"Every run ({len(runs)})", [table])]


def _release_cell(replay: Replay, run: Run) -> Cell:
    is_the_fix = run is what_ran.fixed_run(replay) and not what_ran.is_over_the_card(replay, run)
    said = f"first that {replay_words.works(replay)}" if is_the_fix else replay_words.outcome(replay, run)
    return Cell([run.name], *replay_words.look(replay, run), said, stands_out=is_the_fix)


def _row(replay: Replay, run: Run) -> list[str]:
    name = f"{code(run.name, 60)} {replay_words.change(run)}" if run.change else code(run.name, 60)
    details = [run.why] if run.why else []
    if run.error and run.outcome != "same-error":
        details.append(code(run.error.text, 160))
    details += replay_kernel_calls.null_pointers(run)[:1]
    if run.passed_over:
        details.append(f"It passed over {code(run.passed_over[0].text, 160)}.")
    if run.skipped:
        details.append(f"It skipped {replay_words.stage_names(list(run.skipped))}.")
    return [name, replay_words.outcome(replay, run), run.stage or "", " ".join(details)]


def _memory(replay: Replay) -> list[Block]:
    run = replay_words.measured_run(replay)
    if run is None:
        return []

    sentences = replay_words.memory(replay)
    is_over = what_ran.is_over_the_card(replay, run)
    return [
        Paragraph(" ".join(sentences), tone="bad" if is_over else None),
        Picture(lambda: draw_memory(replay, run), f"Memory on each rank. {sentences[0]}"),
    ]


def _skipped(replay: Replay) -> list[str]:
    skipped = [pair for run in what_ran.launches(replay) for pair in run.skipped.items()]
    return [f"{code(stage, 40)}: {why}" for stage, why in dict.fromkeys(skipped)]


def _ignored(replay: Replay, most: int | None = None) -> list[str]:
    names = list(dict.fromkeys(code(name, 80) for run in what_ran.launches(replay) for name in run.ignored))
    names = at_most(most or len(names), names)
    return [f"{listing(names)} {was_or_were(len(names))} not passed to the engine."] if names else []


def _notes(replay: Replay) -> list[str]:
    earlier = sum(run.is_from_earlier for run in replay.runs)
    kept = f"For {earlier} of the {len(replay.runs)} runs, the result of an earlier one with the same inputs was taken."
    return [*replay.notes, kept] if earlier else list(replay.notes)


def _stand_ins(replay: Replay) -> list[str]:
    return list(dict.fromkeys(stand_in for run in replay.runs for stand_in in run.stand_ins))


def _labelled(lists: Mapping[str, Sequence[str]]) -> list[Block]:
    blocks: list[Block] = []
    for label, sentences in lists.items():
        if len(sentences) == 1:
            blocks.append(Paragraph(sentences[0], label))
        else:
            blocks += labelled_list(label, sentences)
    return blocks


def _limits(replay: Replay) -> list[Block]:
    run = what_ran.main_run(replay)
    blocks: list[Block] = []
    if _has_run(replay):
        packages = listing(code(f"{name}=={version}", 80) for name, version in run.packages.items())
        where = "on a simulated machine"
        if machine := replay_words.machine(replay):
            where += f": {machine}"
        blocks.append(Paragraph(f"{packages} {where}."))
    if replay.command:
        blocks.append(Verbatim(clipped(replay.command, _MESSAGE_LINES)))
    lists = {
        "Assumed.": replay.assumed,
        "Skipped.": _skipped(replay),
        "Ignored.": _ignored(replay),
        "Note.": _notes(replay),
    }
    blocks += _labelled(lists)
    if stand_ins := _stand_ins(replay):
        blocks.append(Folded(f"Simulated parts ({len(stand_ins)})", [Items(stand_ins)]))
    return blocks
