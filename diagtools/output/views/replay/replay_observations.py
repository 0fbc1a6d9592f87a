"""What else was seen in a replay: errors passed over, fallbacks, a hang's stacks and the start-up lines."""

from __future__ import annotations

from diagtools.facts.start_up import MEASURED
from diagtools.output.views.render.blocks import Block, Folded, Paragraph, Picture, Table, Verbatim
from diagtools.output.views.replay.replay_time_figure import draw_times
from diagtools.output.views.words import plain, plural
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import LogDifference, Replay
from diagtools.util.text import clipped, code, listing, printable, quoted

_STACK_LINES, _STACK_LINES_IN_BRIEF, _STACKS_IN_BRIEF = 120, 10, 3
# The engine is imported before it reads its arguments, and that takes most of the stage.
_STAGE_NAMES = {"imports": "importing torch", "arguments": "importing the engine"}


def passed_over(replay: Replay) -> list[str]:
    """Return a sentence for each error after which a run of the launch went on."""
    seen = [
        (code(error.text, 200) + (f" at {code(error.site)}" if error.site else ""), run.name)
        for run in what_ran.by_version(replay)
        for error in run.passed_over
    ]
    return _with_releases(replay, seen)


def fallbacks(replay: Replay) -> list[str]:
    """Return a sentence for each warning with which the engine took another way."""
    runs = what_ran.by_version(replay)
    return _with_releases(replay, [(code(warning, 260), run.name) for run in runs for warning in run.fallbacks])


def _with_releases(replay: Replay, seen: list[tuple[str, str]]) -> list[str]:
    releases: dict[str, list[str]] = {}
    for text, release in dict.fromkeys(seen):
        releases.setdefault(text, []).append(code(release, 40))
    if len(what_ran.by_version(replay)) == 1:
        return list(releases)
    return [f"On {listing(names)}: {text}" for text, names in releases.items()]


def stacks(replay: Replay) -> list[Block]:
    """Return a fold for each place at which processes of a hung launch wait."""
    return [
        Folded(f"Where {names} waited", [Verbatim(clipped(stack, _STACK_LINES))]) for names, stack in _waits(replay)
    ]


def stacks_as_text(replay: Replay) -> list[str]:
    """Return the first few of them, cut short, as lines for a terminal."""
    lines, waits = [], _waits(replay)
    for names, stack in waits[:_STACKS_IN_BRIEF]:
        frames = clipped(stack, _STACK_LINES_IN_BRIEF).splitlines()
        lines += ["", f"Where {plain(names)} waited:", *(f"  {printable(frame)}" for frame in frames)]
    return [*lines, "", "`--json` has every stack whole."] if lines else []


def _waits(replay: Replay) -> list[tuple[str, str]]:
    processes: dict[str, list[str]] = {}
    hung = next((run for run in what_ran.launches(replay) if run.stacks), None)
    for name, stack in hung.stacks.items() if hung else ():
        processes.setdefault(stack, []).append(code(name, 60))
    return [
        (listing(names if len(names) < 4 else [names[0], f"{len(names) - 1} more"]), stack)
        for stack, names in processes.items()
    ]


def log_in_brief(replay: Replay) -> list[str]:
    """Return how many of the report's start-up values agree with ours, and the first that differs."""
    agreement = what_ran.main_run(replay).log_agreement
    if agreement is None:
        return []
    total = agreement.same + len(agreement.different)
    said = f"Ours match {agreement.same} of the {total} start-up {plural('value', total)} in the report's log."
    if first := next((one for one in agreement.different if one.ours is not None), None):
        said += f" The first that differs is {first.what}: {code(first.theirs, 80)} there, {_ours(first)} here."
    if unseen := sum(one.ours is None for one in agreement.different):
        said += f" The replay did not print {unseen} of them."
    return [said]


def log_section(replay: Replay) -> list[Block]:
    """Return the same, with each value of the reporter's log beside ours. Those that differ are marked."""
    agreement = what_ran.main_run(replay).log_agreement
    if agreement is None:
        return []
    blocks: list[Block] = [Paragraph(f"{log_in_brief(replay)[0]} Measured sizes may be {MEASURED:.0%} apart.")]
    if rows := [[one.what, code(one.theirs, 80), _ours(one)] for one in (*agreement.different, *agreement.agreeing)]:
        marked = {(row, 2) for row in range(len(agreement.different))}
        blocks.append(Table(["Value", "The reporter's log", "Our log"], rows, marked))
    return blocks


def time_section(replay: Replay) -> list[Block]:
    """Return where the time of the start-up went, in the run that came furthest."""
    run = max(what_ran.by_version(replay) or replay.runs, key=lambda run: len(run.stage_seconds))
    if not run.stage_seconds:
        return []

    times = {_STAGE_NAMES.get(stage, stage): seconds for stage, seconds in run.stage_seconds.items()}
    longest, seconds = max(times.items(), key=lambda pair: pair[1])
    said = (
        f"On {code(run.name, 60)} it took {run.seconds:.0f} s, of which {seconds:.0f} s went to {quoted(longest, 20)}."
    )
    return [
        Paragraph(f"{said} That is Python's time alone: no weight is read, and no kernel runs."),
        Picture(lambda: draw_times(times), said),
    ]


def _ours(difference: LogDifference) -> str:
    return "not printed" if difference.ours is None else code(difference.ours, 80)
