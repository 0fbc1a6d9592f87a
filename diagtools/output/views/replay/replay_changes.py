"""What pull requests or a patch do to a launch: the headline, the table, and the "Test Result" for their author."""

from __future__ import annotations

from diagtools.engines.registry import TITLES
from diagtools.output.views.render.blocks import Block, Folded, Heading, Items, Paragraph, Table, Tone, Verbatim
from diagtools.output.views.replay import replay_exchanges, replay_kernel_calls, replay_words
from diagtools.output.views.terminal import Fields
from diagtools.output.views.words import capitalised
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.tasks.replay.search.commit_results import Change
from diagtools.util.text import clipped, code, listing, quoted

_VERDICTS = {
    "fixes": "{} fixes it",
    "does-not-fix": "{} does not fix it",
    "breaks": "{} breaks this {subject}",
    "changes-answer": "{} changes {answer}",
    "cannot-tell": "cannot tell for {}",
}
_NO_GPU = "No GPU was used. The engine's own Python code ran on a simulated machine, with no kernels and no weights."


def headline(replay: Replay) -> tuple[str, str, Tone]:
    """Return the verdicts in one line, the sentences that qualify them, and their tone."""
    label = "; ".join(verdict_on(replay, change) for change in replay.changes)
    verdicts = {change.verdict for change in replay.changes}
    sentences = [change.reason for change in replay.changes] if len(replay.changes) == 1 else []
    if "fixes" in verdicts:
        sentences.append(replay_words.not_shown(replay))
    tone: Tone = "plain"
    if verdicts & {"fixes", "does-not-fix", "breaks"}:
        tone = "good" if "fixes" in verdicts else "bad"
    return f"{capitalised(label)}.", " ".join(sentences), tone


def section(replay: Replay) -> list[Block]:
    """Return both outcomes of one change, or a row for each of several."""
    if len(replay.changes) > 1:
        rows = []
        for change in replay.changes:
            outcomes = [_brief(replay, run) for run in _pair(replay, change)]
            rows.append([_titled(change), code(change.verdict), *outcomes, change.reason])
        return [Table(["Pull request", "Verdict", "Before", "After", "Why"], rows)]
    blocks: list[Block] = []
    for change in replay.changes:
        pair = zip(("Before", "After"), _pair(replay, change), strict=True)
        if change.title:
            blocks.append(Paragraph(f"{_titled(change)}."))
        blocks.append(
            Table(["", "Revision", "Outcome"], [[when, code(run.name), _outcome(replay, run)] for when, run in pair])
        )
    return blocks


def in_brief(replay: Replay) -> Fields:
    """Return the same as labelled sentences, for a terminal."""
    if len(replay.changes) == 1:
        before, after = _pair(replay, replay.changes[0])
        return [
            ("Before", [f"{_brief(replay, before)}."]),
            ("After", [f"{code(after.name)}: {_outcome(replay, after)}"]),
        ]
    return [
        (_name(change), [f"{' → '.join(_brief(replay, run) for run in _pair(replay, change))}. {change.reason}"])
        for change in replay.changes
    ]


def test_result(replay: Replay) -> list[Block]:
    """Return the section that the author of a pull request can paste into its description."""
    label, sentences, _ = headline(replay)
    blocks: list[Block] = [Heading("Test Result"), Paragraph(sentences, label)]
    if replay.command:
        blocks.append(Verbatim(clipped(replay.command, 12)))
    blocks += [*replay_exchanges.what_was_sent(replay, what_ran.main_run(replay)), *section(replay)]
    blocks += replay_exchanges.differences_tables(replay)
    differences = replay_kernel_calls.differences(replay)
    if differences.rows:
        blocks.append(differences)
    runs = [run for change in replay.changes for run in _pair(replay, change)]
    if all(run.outcome == "not-run" for run in runs):
        return blocks
    libraries = dict.fromkeys(
        code(f"{TITLES.get(name, name)} {version}", 80)
        for run in runs
        for name, version in list(run.packages.items())[1:]
    )
    machine = replay_words.machine(replay)
    if libraries:
        machine += f", with {listing(libraries)}"
    limits = [*replay.assumed, *(f"Skipped {code(stage)}: {why}" for run in runs for stage, why in run.skipped.items())]
    if ignored := dict.fromkeys(code(flag, 80) for run in runs for flag in run.ignored):
        limits.append(f"Not passed to the engine: {listing(ignored)}.")
    limits = list(dict.fromkeys([*limits, *(stand_in for run in runs for stand_in in run.stand_ins)]))
    return [
        *blocks,
        Paragraph(f"{machine}.", "Simulated machine."),
        Paragraph(f"{_NO_GPU} Made with `diagtools replay`.", "What was not real."),
        Folded(f"Limits and simulated parts ({len(limits)})", [Items(limits)]),
    ]


def verdict_on(replay: Replay, change: Change) -> str:
    """Return what one change does, such as "#6 fixes it"."""
    before, after = _pair(replay, change)
    answer = "what the kernel is handed" if before.outcome == "reached-site" else "the answer"
    return _VERDICTS[change.verdict].format(_name(change), subject=after.subject, answer=answer)


def _pair(replay: Replay, change: Change) -> tuple[Run, Run]:
    return replay.runs[change.before], replay.runs[change.after]


def _name(change: Change) -> str:
    if change.number is None:
        return "the patch"
    return f"#{change.number}" if change.name.startswith("#") else f"FlashInfer's #{change.number}"


def _titled(change: Change) -> str:
    return f"{_name(change)}, {quoted(change.title, 120)}" if change.title else _name(change)


def _brief(replay: Replay, run: Run) -> str:
    return f"{code(run.name)}: {_ending(replay, run)}"


def _ending(replay: Replay, run: Run) -> str:
    if run.outcome == "started" and not what_ran.is_over_the_card(replay, run) and not run.null_pointers:
        statuses = dict.fromkeys(request.status for request in run.requests if not request.is_ours)
        if run.script:
            return f"the {run.subject} passes"
        return f"answers with {listing(statuses)}" if statuses else "starts, and answers a request"
    if run.outcome == "same-error":
        return "fails as reported"
    return replay_words.outcome(replay, run)


def _outcome(replay: Replay, run: Run) -> str:
    if run.error is None:
        return f"{_ending(replay, run)}."
    site = f" at {code(run.error.site)}" if run.error.site else ""
    return f"{_ending(replay, run)}: {code(run.error.text, 200)}{site}."
