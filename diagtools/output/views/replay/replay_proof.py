"""What a replay proves about a report. Nothing else of a replay may open its triage, or go into the reply."""

from __future__ import annotations

from diagtools.engines.versions import SHORT_HASH
from diagtools.output.views.render.blocks import Block, Folded, Items, Paragraph, Verbatim
from diagtools.output.views.replay import (
    replay_changes,
    replay_commits,
    replay_exchanges,
    replay_kernel_calls,
    replay_observations,
    replay_words,
)
from diagtools.tasks.conclusion.conclusion import Action, Conclusion, Evidence
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import Replay
from diagtools.util.text import clipped, code, listing

_WORKED = {"launch": "started", "request": "answered"}


def proof(conclusion: Conclusion, replay: Replay) -> list[Block]:
    """Return the evidence of the replay that the conclusion names, and what to try. It may be empty."""
    blocks = [block for kind in conclusion.evidence for block in _shown(kind, replay)]
    tried = [action for action in conclusion.actions if action.kind in ("upgrade", "use-build", "change")]
    if tried:
        limit = f"{replay_words.not_shown(replay)} It still needs a try on real GPUs."
        blocks += [Paragraph("", "What to try."), Items([_to_try(one, replay) for one in tried]), Paragraph(limit)]
    return blocks


def _shown(kind: Evidence, replay: Replay) -> list[Block]:
    run = what_ran.main_run(replay)
    release = replay_words.releases([run])
    site = f", {code(run.error.site)}" if run.error and run.error.site else ""
    if kind == "reproduced":
        failing = {launch.name: launch for launch in what_ran.launches(replay) if launch.outcome == "same-error"}
        if len(failing) > 1:
            failing.pop(what_ran.MAIN, None)  # it has a sentence of its own
        sentence = f"On a simulated machine this {run.subject} raises the same error at the same site{site}."
        return [Paragraph(sentence, f"Reproduced on {replay_words.releases(list(failing.values()))}.", "bad")]
    if kind == "request-fails" and run.error:
        sentence = f"On a simulated machine the engine raises {code(run.error.text, 200)} for it{site}."
        return [Paragraph(sentence, f"The request fails on {release}.", "bad")]
    if kind == "null-pointer":
        handed = f"On a simulated machine {replay_kernel_calls.null_pointers(run)[0]} {replay_words.WOULD_FAULT}"
        return [Paragraph(handed, f"A null pointer on {release}.", "bad")]
    if kind == "reached-kernel" and run.site_call:
        called = f"On a simulated machine this launch calls {code(run.site_call.function, 80)} from the same place."
        reached = Paragraph(f"{called} {replay_words.CANNOT_FAIL}", f"Reaches the kernel on {release}.", "plain")
        differences = replay_kernel_calls.differences(replay)
        return [reached, differences] if differences.rows else [reached]
    if kind == "on-main":
        on_main = what_ran.run_on_main(replay)
        at = f", at {code(on_main.commit[:SHORT_HASH])}" if on_main and on_main.commit else ""
        return [Paragraph(f"It fails in the same way on the main branch{at}.")]
    if kind == "commits":
        return replay_commits.proven(replay)
    if kind == "pull-request-run":
        label, sentences, tone = replay_changes.headline(replay)
        return [Paragraph(sentences, label, tone)]
    if kind == "too-large":
        built = f"The model was built by {release} on a simulated machine."
        return [Paragraph(" ".join([built, *replay_words.memory(replay)]), "Too large for the card.", "bad")]
    return []


def _to_try(action: Action, replay: Replay) -> str:
    subject = what_ran.main_run(replay).subject
    verb = _WORKED.get(subject, "passed")
    worked = f"{verb} with this launch" if subject == "launch" else f"{verb} this {subject}"
    if action.kind == "upgrade" and (fixed := what_ran.fixed_run(replay)):
        upgrade = f"Upgrade to {replay_words.releases([fixed])}, the first release that {worked}."
        return " ".join([upgrade, *replay_words.doubts_on_the_fix(replay)])
    if action.value == what_ran.MAIN:
        return f"Use a build of the main branch, which {worked}."
    if action.kind == "use-build":
        return f"Use a build that has {code((action.value or '')[:SHORT_HASH])}. That commit {worked}."
    run = next(run for run in what_ran.workaround_runs(replay) if run.change == action.value)
    return f"On {replay_words.releases([run])}, launch {replay_words.change(run)}. That {verb}."


def basis(conclusion: Conclusion, replay: Replay | None) -> list[Block]:
    """Return a fold with what the proof rests on, so that the reporter can check it. With no proof there is none."""
    if not (replay and proof(conclusion, replay)):
        return []
    run = what_ran.main_run(replay)
    blocks: list[Block] = []
    if machine := replay_words.machine(replay):
        blocks.append(Paragraph(f"{replay_words.releases([run])} on a simulated machine: {machine}."))
    if replay.command:
        blocks.append(Verbatim(clipped(replay.command, 12)))
    blocks += replay_exchanges.what_was_sent(replay, run)
    limits = list(replay.assumed)
    if run.ignored:
        limits.append(f"Not passed to the engine: {listing(code(name, 80) for name in run.ignored)}.")
    for started in (what_ran.fixed_run(replay), *what_ran.workaround_runs(replay)):
        if started and started.skipped:
            limits.append(f"A run that started skipped {replay_words.stage_names(list(started.skipped))}.")
    limits += replay_observations.log_in_brief(replay)
    limits += [f"Passed over: {error}" for error in replay_observations.passed_over(replay)]
    if limits:
        blocks.append(Items(list(dict.fromkeys(limits))))
    return [Folded("How it was replayed", blocks)] if blocks else []
