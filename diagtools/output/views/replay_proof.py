"""What a replay proves about a report. Nothing else of a replay may open its triage, or go into the reply."""

from __future__ import annotations

from diagtools.engines.versions import SHORT_HASH
from diagtools.output.views import (
    replay_changes,
    replay_commits,
    replay_exchanges,
    replay_kernel_calls,
    replay_observations,
    replay_words,
)
from diagtools.output.views.blocks import Block, Folded, Items, Paragraph, Verbatim
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import clipped, code, listing


def offers_a_fix(replay: Replay | None) -> bool:
    """Say whether the report's error came back, and a release or a change was seen to start."""
    return bool(replay and _fixes(replay))


def _fixes(replay: Replay) -> list[str]:
    if not replay_words.is_reproduced(replay):
        return []
    fixes, fixed = [], replay_words.fixed_run(replay)
    subject = replay_words.main_run(replay).subject
    worked = {"launch": "started with this launch", "request": "answered this request"}.get(
        subject, f"passed this {subject}"
    )
    if fixed and not replay_words.is_over_the_card(replay, fixed):
        upgrade = f"Upgrade to {replay_words.releases([fixed])}, the first release that {worked}."
        fixes.append(" ".join([upgrade, *replay_words.doubts_on_the_fix(replay)]))
    elif replay.fixed_by and replay.fixed_by.commit:
        commit = code(replay.fixed_by.commit[:SHORT_HASH])
        fixes.append(f"Use a build that has {commit}. That commit {worked}.")
    for run in replay_words.workaround_runs(replay):
        fixes.append(f"On {replay_words.releases([run])}, launch {replay_words.change(run)}. That {worked.split()[0]}.")
    return fixes


def _does_not_fit(diagnosis: Diagnosis, replay: Replay) -> bool:
    # Against a card that we assumed, it would prove nothing.
    return bool(diagnosis.report.system.gpus) and replay_words.is_over_the_card(replay, replay_words.main_run(replay))


def proof(diagnosis: Diagnosis, replay: Replay) -> list[Block]:
    """Return what the replay shows about the report, and what to try. It is empty if the replay shows nothing."""
    run = replay_words.main_run(replay)
    blocks: list[Block] = []
    if replay_words.is_reproduced(replay):
        failing = [launch for launch in replay_words.launches(replay) if launch.outcome == "same-error"]
        site = f", {code(run.error.site)}" if run.error and run.error.site else ""
        sentence = f"On a simulated machine this {run.subject} raises the same error at the same site{site}."
        blocks.append(Paragraph(sentence, f"Reproduced on {replay_words.releases(failing)}.", "bad"))
    if run.null_pointers and diagnosis.report.system.gpus:
        handed = f"On a simulated machine {replay_kernel_calls.null_pointers(run)[0]} {replay_words.WOULD_FAULT}"
        blocks.append(Paragraph(handed, f"A null pointer on {replay_words.releases([run])}.", "bad"))
    if run.outcome == "reached-site" and run.site_call:
        called = f"On a simulated machine this launch calls {code(run.site_call.function, 80)} from the same place."
        label = f"Reaches the kernel on {replay_words.releases([run])}."
        differences = replay_kernel_calls.differences(replay)
        blocks.append(Paragraph(f"{called} {replay_words.CANNOT_FAIL}", label, "plain"))
        blocks += [differences] if differences.rows else []
    blocks += replay_commits.proven(replay)
    if any(change.verdict != "cannot-tell" for change in replay.changes):
        label, sentences, tone = replay_changes.headline(replay)
        blocks.append(Paragraph(sentences, label, tone))
    if _does_not_fit(diagnosis, replay):
        built = f"The model was built by {replay_words.releases([run])} on a simulated machine."
        blocks.append(Paragraph(" ".join([built, *replay_words.memory(replay)]), "Too large for the card.", "bad"))
    if fixes := _fixes(replay):
        limit = f"{replay_words.not_shown(replay)} It still needs a try on real GPUs."
        blocks += [Paragraph("", "What to try."), Items(fixes), Paragraph(limit)]
    return blocks


def basis(diagnosis: Diagnosis, replay: Replay | None) -> list[Block]:
    """Return a fold with what the proof rests on, so that the reporter can check it. With no proof there is none."""
    if not (replay and proof(diagnosis, replay)):
        return []
    run = replay_words.main_run(replay)
    blocks: list[Block] = []
    if machine := replay_words.machine(replay):
        blocks.append(Paragraph(f"{replay_words.releases([run])} on a simulated machine: {machine}."))
    if replay.command:
        blocks.append(Verbatim(clipped(replay.command, 12)))
    blocks += replay_exchanges.what_was_sent(replay, run)
    limits = list(replay.assumed)
    if run.ignored:
        limits.append(f"Not passed to the engine: {listing(code(name, 80) for name in run.ignored)}.")
    for started in (replay_words.fixed_run(replay), *replay_words.workaround_runs(replay)):
        if started and started.skipped:
            limits.append(f"A run that started skipped {replay_words.stage_names(list(started.skipped))}.")
    limits += replay_observations.log_in_brief(replay)
    limits += [f"Passed over: {error}" for error in replay_observations.passed_over(replay)]
    if limits:
        blocks.append(Items(list(dict.fromkeys(limits))))
    return [Folded("How it was replayed", blocks)] if blocks else []
