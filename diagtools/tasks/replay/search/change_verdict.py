"""Run a launch before and after a change, and say what the change does to it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from diagtools.facts.logged_error import Error
from diagtools.tasks.replay.kernel_site import is_from_compiled_code
from diagtools.tasks.replay.replay import Run, SimulatedMachine
from diagtools.tasks.replay.replayer import Attempt, Replayer
from diagtools.tasks.replay.requests.answer_differences import differences, in_words, may_be_chance
from diagtools.tasks.replay.requests.exchange import Difference
from diagtools.tasks.replay.search.commit_results import Change, ChangeVerdict
from diagtools.tasks.replay.search.proposals import Proposal
from diagtools.tasks.replay.search.symptom import Symptom
from diagtools.upstream.revisions.revision import Revision
from diagtools.util.text import code, listing

_SHORTEST_KERNEL_NAME = 6


def prove(
    replayer: Replayer, proposals: Sequence[Proposal], base: Revision | None, runs: list[Run]
) -> tuple[list[Change], list[Difference]]:
    """Add the two runs of each proposal to `runs`, and return the verdicts and how the answers differ.

    One of FlashInfer's runs under `base`.
    """
    attempts = [attempt for proposal in proposals for attempt in _attempts(replayer, proposal, base)]
    pairs = _run_in_pairs(replayer, attempts)
    # The failure may need the reporter's versions of the requirements.
    has_others = replayer.reported and set(replayer.reported_versions) - {replayer.engine.package}
    versions = ""
    if has_others and not any(_symptom(replayer, before) or after.outcome == "same-error" for before, after in pairs):
        again = _run_in_pairs(replayer, [replace(attempt, their_versions=True) for attempt in attempts])
        if any(_symptom(replayer, before) for before, _ in again):
            pairs = again
            versions = " Both ran with the reporter's versions of the requirements, which the failure needs."
    changes = []
    changed: list[Difference] = []
    for proposal, first, (before, after) in zip(proposals, attempts[::2], pairs, strict=True):
        runs += [before, after]
        places = len(runs) - 2, len(runs) - 1
        verdict, reason = verdict_on_change(proposal, before, after, replayer.reported, replayer.machine)
        if found := steady_differences(replayer, first, runs, places):
            verdict = "changes-answer"
            reason = f"{in_words(found[0])} Which answer is right is not judged."
        changed += found
        change = Change(verdict, *places, reason + versions, proposal.name, proposal.number, proposal.title)
        changes.append(replace(change, is_merged=proposal.is_merged))
    return changes, changed


def steady_differences(
    replayer: Replayer, first: Attempt, runs: Sequence[Run], places: Sequence[int]
) -> list[Difference]:
    """Compare the answers of the runs at these places. `first` is what gave the first of them."""
    found = differences(runs, places)
    if not found or not may_be_chance(found[0]) or found[0].runs[0] != places[0]:
        return found
    twice = [runs[places[0]], *replayer.run_all([replace(first, purpose="after")])]
    return differences(runs, places, but={(one.request, one.what) for one in differences(twice, (0, 1))})


def _attempts(replayer: Replayer, proposal: Proposal, base: Revision | None) -> list[Attempt]:
    """Return the run before a proposal, and the one after it."""
    removed, added = proposal.changed_lines()
    if base and proposal.before.project != replayer.engine:
        theirs = replayer.is_the_reporters(base)
        return [
            Attempt(base, "launch", theirs, flashinfer=proposal.before, changed_lines=removed),
            Attempt(base, "after", theirs, flashinfer=proposal.after, changed_lines=added),
        ]
    theirs = replayer.is_the_reporters(proposal.before)
    return [
        Attempt(proposal.before, "launch", theirs, changed_lines=removed),
        Attempt(proposal.after, "after", theirs, changed_lines=added),
    ]


def _run_in_pairs(replayer: Replayer, attempts: Sequence[Attempt]) -> list[tuple[Run, Run]]:
    runs = replayer.run_all(attempts)
    return list(zip(runs[::2], runs[1::2], strict=True))


def _symptom(replayer: Replayer, run: Run) -> Symptom | None:
    return Symptom.of(run, replayer.reported, replayer.machine)


def verdict_on_change(
    proposal: Proposal, before: Run, after: Run, reported: Error | None, machine: SimulatedMachine
) -> tuple[ChangeVerdict, str]:
    """Return the verdict, and the sentences that say why."""
    for when, run in (("before", before), ("after", after)):
        if run.outcome == "not-run":
            return "cannot-tell", f"It could not be run {when} the change. {run.why}"
    symptom = Symptom.of(before, reported, machine)
    if symptom is None and before.outcome == "started" and after.outcome in ("same-error", "other-error"):
        return "breaks", f"{_works(after.subject)} before it, and then stops on {_error_of(after)}."
    if on_the_path := _not_built_on_the_path(proposal, before, after, reported):
        files = listing(code(path, 100) for path in on_the_path[:3])
        return "cannot-tell", f"It changes {files} on the failing path, and no C++ or CUDA is built here."
    verdict, reason = _by_the_runs(symptom, before, after, reported)
    if proposal.not_built:
        reason += f" Its changes to {listing(code(path, 100) for path in list(proposal.not_built)[:3])} were not built."
    return verdict, reason


def _by_the_runs(symptom: Symptom | None, before: Run, after: Run, reported: Error | None) -> tuple[ChangeVerdict, str]:
    never_entered = "" if before.entered or after.entered else "The run never entered the code that it changes."
    if symptom is None:
        if before.outcome == "started":
            works = _works(before.subject)
            lacks = "The report's error does not come back before it" if reported else f"{works} before it"
            if after.outcome != "started":
                also = f"After it: {_how_it_stopped(after)}"
            elif before.subject == "launch":
                also = f"{works} after it too."
            else:
                also = f"{works} after it too, and in the same way."
            return "cannot-tell", f"{lacks}, so there is nothing to fix. {also} {never_entered}".strip()
        return "cannot-tell", f"The run before it does not show the failure. {_how_it_stopped(before)}"
    sign = symptom.sign(after)
    if symptom.is_in_a_kernel:
        if symptom.numbers_gone(after):
            handed = f"The kernel gets {symptom.handed_instead(before, after)}, which the report's error names."
            return "changes-answer", f"{handed} Whether it then works takes a real GPU."
        return "cannot-tell", f"The crash is in a kernel, which cannot fail here. {never_entered}".strip()
    if sign == "works":
        return "fixes", f"The {before.subject} fails before it. After it, {_how_it_works(before, after)}."
    if sign == "fails" and never_entered:
        return "cannot-tell", f"{never_entered} The {before.subject} fails in the same way after it."
    if sign == "fails":
        entered = "The run entered the code that it changes"
        return "does-not-fix", f"{entered}, and the {before.subject} fails in the same way."
    if lost := symptom.lost_flags(after):
        return "cannot-tell", f"After it the engine does not take {listing(code(flag, 60) for flag in lost)}."
    return "cannot-tell", f"The error did not come back, but the run did not end well. {_how_it_stopped(after)}"


def _works(subject: str) -> str:
    return {"launch": "The launch starts", "request": "The request is answered"}.get(subject, f"The {subject} passes")


def _how_it_works(before: Run, after: Run) -> str:
    if before.script:
        return "it passes"
    pairs = zip(before.requests, after.requests, strict=False)
    if before.subject == "request" and (now := next((new for old, new in pairs if old.has_failed), None)):
        return f"it is {'refused' if now.is_refused else 'answered'} with {now.status}, and the server lives on"
    return "the engine starts and answers a request"


def _not_built_on_the_path(proposal: Proposal, before: Run, after: Run, reported: Error | None) -> list[str]:
    """Return the changed files of C++ or CUDA that may decide the outcome."""
    if before.outcome == "reached-site" or (reported and is_from_compiled_code(reported)):
        return list(proposal.not_built)
    names = {name.rpartition(".")[2] for name in (*before.kernels, *after.kernels)}
    names = {name for name in names if len(name) >= _SHORTEST_KERNEL_NAME}
    return [path for path, diff in proposal.not_built.items() if names & set(re.findall(r"\w+", f"{path} {diff}"))]


def _how_it_stopped(run: Run) -> str:
    where = f" in the {run.stage} stage" if run.stage else ""
    if run.outcome == "other-error":
        return f"The engine stopped{where} on {_error_of(run)}."
    on_what = f", on {_error_of(run)}" if run.error else ""
    return f"The simulation stopped{where}{on_what}. {run.why or ''}".strip()


def _error_of(run: Run) -> str:
    return code(run.error.text, 200) if run.error else "an error"
