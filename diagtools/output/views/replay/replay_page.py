"""A replay as a page: the answer first, then the error, the runs, the choices, the memory and the limits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from diagtools.output.views.render.blocks import Block, Folded, Heading, Items, Paragraph, Picture, Table, Verbatim
from diagtools.output.views.replay import (
    replay_changes,
    replay_choices,
    replay_commits,
    replay_exchanges,
    replay_kernel_calls,
    replay_observations,
    replay_words,
)
from diagtools.output.views.terminal import Terminal
from diagtools.output.views.words import plural
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.util.errors import InputError
from diagtools.util.text import clipped, code, listing, printable

_KERNEL_CALL, _LOGS, _TIME = "The kernel's call", "Our start-up beside the reporter's", "Where the start-up's time went"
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
    run = what_ran.main_run(replay)
    blocks = [
        verdict(replay),
        *replay_changes.section(replay),
        *replay_exchanges.differences_tables(replay),
        *replay_commits.life(replay),
        *_stages(replay),
        *_errors(replay),
        *replay_observations.stacks(replay),
    ]
    blocks += _labelled(
        {
            "Null pointers.": _further_null_pointers(replay),
            "Passed over.": replay_observations.passed_over(replay),
            "The engine fell back.": replay_observations.fallbacks(replay),
            "The report's Python.": replay_exchanges.blocks_to_run(replay),
        }
    )
    sections = {
        "The commit" if _proves_no_fix(replay) else "The fix": replay_commits.section(replay, "fix"),
        "The cause": replay_commits.section(replay, "cause"),
        "The smallest launch": replay_commits.shrunk_section(replay),
        _KERNEL_CALL: replay_kernel_calls.section(replay),
        f"What was sent to {replay_words.releases([run])}": replay_exchanges.section(replay, run),
        "The runs": _runs(replay),
        "What the engine chose": replay_choices.section(replay),
        "Memory": _memory(replay),
        _LOGS: replay_observations.log_section(replay),
        _TIME: replay_observations.time_section(replay),
        "What was simulated" if _has_run(replay) else "Notes": _limits(replay),
    }
    for title, section in sections.items():
        if section:
            blocks += [Heading(title, 3), *section]
    return blocks


def part(replay: Replay, name: str) -> list[Block]:
    """Return the `proof`, for a triage whose verdict says what the replay proves: one figure, and a fold."""
    if name != "proof":
        raise InputError(f"there is no part called {name!r}; a replay has only the part proof")
    return proof(replay)


def proof(replay: Replay, *, unfolds_the_start_up: bool = False) -> list[Block]:
    """Return that part. The start-up's log and its times are folded, unless there is room for them."""
    banner, *rest = page(replay)
    if replay.changes:
        lead = [banner, *replay_changes.section(replay), *replay_exchanges.differences_tables(replay)]
        rest = [block for block in rest if block not in lead]
        if any(change.verdict != "cannot-tell" for change in replay.changes):
            lead.remove(banner)  # the triage opens with it
    elif what_ran.is_reproduced(replay):
        rest, lead = [banner, *rest], []
    else:
        lead = [banner, *why_stopped(replay), *replay_kernel_calls.section(replay)]
        lead += replay_exchanges.differences_tables(replay)
        rest = [block for block in rest if block not in lead and block != Heading(_KERNEL_CALL, 3)]
    shown = _telling_picture(replay)
    beside = {_LOGS: replay_observations.log_section(replay), _TIME: replay_observations.time_section(replay)}
    apart = [*shown, *(block for title, blocks in beside.items() for block in (Heading(title, 3), *blocks))]
    rest = [block for block in rest if block not in apart]
    for title, blocks in beside.items():
        if blocks:
            shown += [Heading(title, 4), *blocks] if unfolds_the_start_up else [Folded(title, blocks)]
    title = "The whole replay, with what was simulated" if _has_run(replay) else "Notes"
    return [*lead, *shown, *([Folded(title, rest)] if rest else [])]


def _telling_picture(replay: Replay) -> list[Block]:
    is_too_large = what_ran.is_over_the_card(replay, what_ran.main_run(replay))
    best_first = [*(_memory(replay) if is_too_large else ()), *replay_commits.life(replay), *_runs(replay)]
    pictures: list[Block] = [block for block in (*best_first, *_stages(replay)) if isinstance(block, Picture)]
    return pictures[:1]


def text(replay: Replay, terminal: Terminal, corrections: Sequence[str] = ()) -> str:
    """Return what `replay` prints. `corrections` say where it differs from our traces."""
    banner, is_about_the_start = verdict(replay), what_ran.main_run(replay).subject == "launch"
    machine, stand_ins = replay_words.machine(replay), len(_stand_ins(replay))
    counted = f", with {stand_ins} {plural('simulated part', stand_ins)} that `--json` lists" if stand_ins else ""
    fields: list[tuple[str, Sequence[str]]] = [*replay_changes.in_brief(replay)]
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
        (
            "Revisions" if any(run.revision for run in what_ran.by_version(replay)) else "Releases",
            _releases_in_brief(replay),
        ),
        ("Changes", _changes_in_brief(replay)),
        ("Chosen", [*(replay_choices.in_brief(replay) if is_about_the_start else ()), *corrections]),
        ("Memory", replay_words.memory(replay) if is_about_the_start or replay.weights_fit is False else []),
        ("Log", replay_observations.log_in_brief(replay)),
        ("Simulated", [f"{machine}{counted}."] if machine and _has_run(replay) else []),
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

    def draw() -> bytes:
        from diagtools.output.views.replay.replay_figures import draw_stages

        return draw_stages(replay)

    return [Picture(draw, f"The stages of start-up. {' '.join(sentences)}")]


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
    counted = len(alike) > _LISTED_IN_TERMINAL
    shown = [run for run in changed if not (counted and run in alike)]
    lines = [f"{replay_words.change(run)}: {replay_words.outcome(replay, run)}." for run in shown]
    return [*lines, f"{len(alike)} others gave the report's error."] if counted else lines


def _releases_in_brief(replay: Replay) -> list[str]:
    runs = what_ran.by_version(replay)
    if len(runs) <= max(1, len(replay.changes)):
        return []
    by_outcome: dict[str, list[str]] = {}
    for run in runs:
        by_outcome.setdefault(replay_words.outcome(replay, run), []).append(code(run.name, 60))
    return [f"{', '.join(releases)}: {outcome}." for outcome, releases in by_outcome.items()]


def _runs(replay: Replay) -> list[Block]:
    def draw() -> bytes:
        from diagtools.output.views.replay.replay_figures import draw_releases

        return draw_releases(replay)

    runs = [*what_ran.by_version(replay), *(run for run in replay.runs if run.purpose == "workaround")]
    if len(runs) <= max(1, len(replay.changes)):
        return []
    blocks: list[Block] = []
    if releases := _releases_in_brief(replay):
        blocks.append(Picture(draw, f"The releases that were tried. {' '.join(releases)}"))
    if offered := what_ran.workaround_runs(replay):
        changes = [
            f"{replay_words.releases([run])} {replay_words.works(replay)} in simulation {replay_words.change(run)}."
            for run in offered
        ]
        blocks.append(Items(changes))
    table = Table(["Run", "Outcome", "Last stage", "Details"], [_row(replay, run) for run in runs])
    return [*blocks, Folded(f"Every run ({len(runs)})", [table])]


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

    def draw() -> bytes:
        from diagtools.output.views.replay.replay_memory_figure import draw_memory

        return draw_memory(replay, run)

    sentences, is_over = replay_words.memory(replay), what_ran.is_over_the_card(replay, run)
    return [
        Paragraph(" ".join(sentences), tone="bad" if is_over else None),
        Picture(draw, f"Memory on each rank. {sentences[0]}"),
    ]


def _skipped(replay: Replay) -> list[str]:
    skipped = [pair for run in what_ran.launches(replay) for pair in run.skipped.items()]
    return [f"{code(stage, 40)}: {why}" for stage, why in dict.fromkeys(skipped)]


def _ignored(replay: Replay, most: int | None = None) -> list[str]:
    names = list(dict.fromkeys(code(name, 80) for run in what_ran.launches(replay) for name in run.ignored))
    if most and len(names) > most:
        names[most:] = [f"{len(names) - most} more"]
    return [f"{listing(names)} {'was' if len(names) == 1 else 'were'} not passed to the engine."] if names else []


def _notes(replay: Replay) -> list[str]:
    earlier = sum(run.is_from_earlier for run in replay.runs)
    kept = f"For {earlier} of the {len(replay.runs)} runs, the result of an earlier one with the same inputs was taken."
    return [*replay.notes, *([kept] if earlier else [])]


def _stand_ins(replay: Replay) -> list[str]:
    return list(dict.fromkeys(stand_in for run in replay.runs for stand_in in run.stand_ins))


def _labelled(lists: Mapping[str, Sequence[str]]) -> list[Block]:
    blocks: list[Block] = []
    for label, sentences in lists.items():
        if len(sentences) == 1:
            blocks.append(Paragraph(sentences[0], label))
        elif sentences:
            blocks += [Paragraph("", label), Items(sentences)]
    return blocks


def _limits(replay: Replay) -> list[Block]:
    run = what_ran.main_run(replay)
    blocks: list[Block] = []
    if _has_run(replay):
        packages = listing(code(f"{name}=={version}", 80) for name, version in run.packages.items())
        machine = replay_words.machine(replay)
        blocks.append(Paragraph(f"{packages} on a simulated machine{f': {machine}' if machine else ''}."))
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
