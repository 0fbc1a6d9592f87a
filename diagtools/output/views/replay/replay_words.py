"""What a replay shows, in words. Its page, its figures and the reply all take them from here."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from diagtools.engines.registry import TITLES
from diagtools.facts.launch import change_in_words
from diagtools.output.views.render.blocks import Tone
from diagtools.output.views.replay import replay_commits, replay_kernel_calls
from diagtools.output.views.words import capitalised, counted, plural
from diagtools.tasks.replay.replay import STAGES, WORKS, Replay, Run, Stage
from diagtools.tasks.replay.what_ran import (
    by_version,
    fixed_run,
    is_over_the_card,
    is_reproduced,
    launches,
    main_run,
    version_of,
    workaround_runs,
)
from diagtools.util.drawing import BAD, GOOD
from diagtools.util.text import code, listing

NOT_KERNELS = "Starting in simulation says nothing of kernels, since none is run."
NOT_JUDGED = "Which answer is right is not judged."
WOULD_FAULT = "A kernel that uses it would fault on a real GPU."
CANNOT_FAIL = "A kernel cannot fail here, since none is run."
_YELLOW, _GREY = "#F0E442", "#BBBBBB"
PASSED = "#CFE5F3"  # paler than a start, since passing a stage proves little
# The words, the colour and the mark of each outcome. Colour is never the only sign.
OUTCOMES = {
    "same-error": ("the report's error", BAD, "✗"),
    "reached-site": ("reaches the kernel", _YELLOW, "→"),
    "started": ("starts in simulation", GOOD, "✓"),
    "other-error": ("another error", _YELLOW, "!"),
    "hung": ("hangs", _GREY, "…"),
    "simulation-stopped": ("simulation stopped", _GREY, "?"),
    "not-run": ("not run", "white", "-"),
}
_WORKAROUNDS_IN_HEADLINE = 2
StageState = Literal["ran", "skipped", "ended", "not reached"]
_STAGE_STATES = {"ran": "ran", "skipped": "skipped", "ended": "ended in", "not reached": "not reached:"}


class RankGroup(NamedTuple):
    """Neighbouring ranks that hold the same amounts, in GiB."""

    ranks: str  # `rank 3` or `ranks 0-7`
    weights: float
    kv_cache: float | None
    is_upper_bound: bool  # the KV cache is


def compared_runs(replay: Replay) -> list[Run]:
    """Return the runs to compare: the launches, those after a change, the good release, and the first to start."""
    runs = [*launches(replay), *(run for run in replay.runs if run.purpose in ("after", "good"))]
    fixed = fixed_run(replay)
    return [*runs, fixed] if fixed and fixed not in runs else runs


def releases(runs: Sequence[Run]) -> str:
    """Return the engine and the releases of some runs, such as "vLLM `0.11.0` and `0.11.1`"."""
    named = [run for run in runs if run.packages]
    if not named:
        return "the engine"
    package = next(iter(named[0].packages))
    return f"{TITLES.get(package) or code(package)} {listing(code(run.name, 60) for run in named)}"


def change(run: Run) -> str:
    """Return a workaround as it follows "starts", such as "without `--enforce-eager`"."""
    return change_in_words(run.change, 120)


def works(replay: Replay) -> str:
    """Return what a revision does on which the failure is gone: it `starts`, `answers` or `passes`."""
    return WORKS[main_run(replay).subject]


def outcome(replay: Replay, run: Run) -> str:
    """Return how a run ended, in a few words."""
    if run.outcome == "started" and is_over_the_card(replay, run):
        return "weights do not fit"
    if run.outcome == "started" and run.null_pointers:
        return "null pointer"
    if run.outcome == "started" and run.passed_over:
        return "passed over an error"
    if run.outcome == "started" and main_run(replay).subject != "launch":
        return f"{works(replay)} in simulation"
    if run.outcome == "other-error" and run.script and run.script.status:
        return f"the {run.subject} fails"
    if run.outcome == "started" and (replay.verdict == "incomplete" or (replay.verdict is None and replay.unread)):
        return "ran, but inconclusive"  # it ended before the reported crash, so it must not sound healthy
    if run.outcome == "other-error" and replay.verdict is None:
        return "the engine's error"  # there is no reported error for it to differ from
    return OUTCOMES[run.outcome][0]


def look(replay: Replay, run: Run) -> tuple[str, str]:
    """Return the colour and the mark of a run's outcome."""
    if run.outcome == "started" and (run.null_pointers or is_over_the_card(replay, run)):
        return BAD, "!"
    if run.outcome == "started" and (run.passed_over or replay.verdict == "incomplete"):
        return PASSED, "?"
    if run.outcome == "other-error" and replay.verdict is None:
        return BAD, "✗"
    return OUTCOMES[run.outcome][1:]


def headline(replay: Replay) -> tuple[str, str, Tone]:
    """Return the answer in one line, the sentences that qualify it, and its tone."""
    run = main_run(replay)
    if is_reproduced(replay):
        clauses, sentences = _reproduced(replay)
        tone: Tone = "bad"
    else:
        clause, tone = _not_reproduced(replay)
        clauses = [clause]
        sentences = [_how_it_ended(replay, launch) for launch in launches(replay)]
        if replay.differences:  # which the runs' statuses would only repeat
            sentences = [_how_it_ended(replay, launch) for launch in launches(replay) if launch.outcome != "started"]
        if replay.verdict == "incomplete" and run.outcome != "not-run":
            sentences.append("This neither confirms the reported error nor rules it out.")
        if replay.unread and run.outcome != "not-run":
            sentences.append(f"The launch itself may fail, since it ran without {listing(replay.unread[:3])}.")
        clauses += _what_starts(replay)
    if run.null_pointers:
        tone = "bad"
        sentences[:0] = [replay_kernel_calls.null_pointers(run)[0], WOULD_FAULT]
        if run.outcome == "started":
            clauses[0] = f"Passes a null pointer on {releases([run])}"
        else:
            clauses.insert(1, "passes a null pointer")
    if count := max(len(launch.passed_over) for launch in launches(replay)):
        clauses.insert(1, f"{counted(count, 'error')} passed over")
    if is_over_the_card(replay, run):
        tone = "bad"
        if replay.verdict is None and run.outcome == "started" and not run.null_pointers:
            clauses[0] = f"The weights do not fit the card on {releases([run])}"
        else:
            clauses.insert(1, "the weights do not fit the card")
    if replay.differences:
        sentences.append(NOT_JUDGED)
    elif run.outcome != "reached-site" and any(run.outcome == "started" for run in replay.runs):
        sentences.append(not_shown(replay))
    return f"{'; '.join(clauses)}.", " ".join(dict.fromkeys(sentences)), tone


def not_shown(replay: Replay) -> str:
    """Return the sentence on what a run without an error does not show."""
    return NOT_KERNELS if main_run(replay).subject == "launch" else "No kernel is run, and no real model writes."


def _reproduced(replay: Replay) -> tuple[list[str], list[str]]:
    failing = [run for run in launches(replay) if run.outcome == "same-error"]
    clauses = [f"Reproduced on {releases(failing)}"]
    sentences = ["The report's error came back at the same site, on a simulated machine."]
    others = [run for run in launches(replay) if run.outcome != "same-error" and run.revision]
    sentences += [_how_it_ended(replay, run, named=True) for run in others]
    later = [run for run in by_version(replay) if version_of(run) > max(map(version_of, failing)) and run not in others]
    if later and not fixed_run(replay):
        newest = later[-1]
        if newest.outcome == "same-error":
            clauses.append(f"still fails on {code(newest.release, 40)}")
        else:
            sentences.append(_how_it_ended(replay, newest, named=True))
    return clauses + _what_starts(replay), sentences + doubts_on_the_fix(replay)


def _what_starts(replay: Replay) -> list[str]:
    clauses = []
    if fixed := fixed_run(replay):
        clauses.append(f"first {works(replay)} on {code(fixed.release, 40)}")
    clauses += replay_commits.clauses(replay)
    if changes := [change(run) for run in workaround_runs(replay)]:
        shown = changes[:_WORKAROUNDS_IN_HEADLINE]
        others = len(changes) - _WORKAROUNDS_IN_HEADLINE
        more = f" (and {others} more)" if others > 0 else ""
        clauses.append(f"{plural('workaround', len(changes))}: {listing(shown, 'or')}{more}")
    return clauses


def doubts_on_the_fix(replay: Replay) -> list[str]:
    """Return a sentence for each reason to trust the first release that started less than it seems."""
    fixed = fixed_run(replay)
    if fixed is None:
        return []
    unanswered: list[Run] = []
    for run in by_version(replay):
        if run is fixed:
            break
        if run.outcome == "same-error":
            unanswered = []
        elif run.outcome != "started":
            unanswered.append(run)
    doubts = [f"{releases(unanswered)} gave no result, so the fix may be earlier."] if unanswered else []
    if lost := [code(flag, 60) for flag in fixed.ignored if flag not in main_run(replay).ignored]:
        doubts.append(f"{releases([fixed])} was started without {listing(lost)}, which it does not take as given.")
    if is_over_the_card(replay, fixed):
        doubts.append(f"On {releases([fixed])} the weights do not fit the card.")
    if fixed.null_pointers:
        doubts.append(f"On {releases([fixed])} {replay_kernel_calls.null_pointers(fixed)[0]} {WOULD_FAULT}")
    return doubts


def _not_reproduced(replay: Replay) -> tuple[str, Tone]:
    runs = launches(replay)
    if all(run.outcome == "not-run" for run in runs):
        return "Not replayed", "plain"
    if reached := [run for run in runs if run.outcome == "reached-site"]:
        return f"Reaches the report's kernel on {releases(reached)}", "plain"
    if all(run.outcome == "hung" for run in runs):
        return f"Hangs in simulation on {releases(runs)}", "plain"
    answered = [run for run in runs if run.outcome in ("started", "other-error")]
    if replay.differences:
        compared = [replay.runs[place] for place in replay.differences[0].runs]
        return f"The answers differ on {releases(compared)}", "plain"
    is_asked = replay.verdict is None or any(run.script and run.script.status for run in runs)
    failing = [run for run in runs if run.outcome in ("other-error", "hung")]
    if is_asked and failing and failing[0].subject != "launch":
        how = "hangs" if failing[0].outcome == "hung" else "fails"
        return f"The {failing[0].subject} {how} on {releases(failing)}", "bad"
    if is_asked and answered and not failing and answered[0].subject != "launch":
        done = f"The {answered[0].subject} passes" if answered[0].script else "No error for the request"
        return f"{done} on {releases(answered)}", "plain"
    if replay.verdict == "not-reproduced" and answered:
        return f"Not reproduced on {releases(answered)}", "plain"
    if replay.verdict is not None or not answered:
        return f"Inconclusive on {releases(runs)}", "plain"
    if failing := [run for run in runs if run.outcome == "other-error"]:
        return f"Fails to start on {releases(failing)}", "bad"
    if any(run.passed_over for run in runs):
        return f"Inconclusive on {releases(runs)}", "plain"
    if replay.unread:
        return f"Only part of the launch was replayed on {releases(answered)}", "plain"
    return f"Starts in simulation on {releases(answered)}", "good" if answered == runs else "plain"


def _how_it_ended(replay: Replay, run: Run, *, named: bool = False) -> str:
    where = "before the first stage"
    if run.stage:
        where = f"in the {run.stage} stage"
    elif run.script:
        where = f"in the {run.subject}"
    if run.outcome == "not-run":
        said = run.why or "Nothing was run."
        return f"{releases([run])} was not run. {said}" if named or len(launches(replay)) > 1 else said
    if run.outcome == "reached-site":  # the headline names its releases
        return f"The engine called the kernel of the report's crash from the same place. {CANNOT_FAIL}"
    if run.outcome == "simulation-stopped":
        said = f"the simulation stopped {where}, which is no evidence against the engine."
    elif run.outcome == "hung":
        said = f"the run hung {where}. The cause may be the engine or the simulation."
    elif run.outcome == "started":
        said = _how_it_started(run)
    elif run.script and run.script.status:
        said = f"the {run.subject} exited with status {run.script.status}."
    elif replay.verdict is None:
        said = f"the engine raised an error {where}."
    else:
        said = f"the engine raised {OUTCOMES[run.outcome][0]} {where}."
    if named or len(launches(replay)) > 1:
        return f"On {code(run.name, 60)} {said}"
    return capitalised(said)


def _how_it_started(run: Run) -> str:
    skipped = f", but skipped {stage_names(list(run.skipped))}" if run.skipped else ""
    if run.script:
        return f"the {run.subject} came to its end{skipped}."
    if theirs := [request for request in run.requests if not request.is_ours]:
        statuses = listing(dict.fromkeys(request.status for request in theirs))
        which = "each" if len(theirs) > 1 else "the"
        return f"the engine came up and answered {which} request with {statuses}{skipped}."
    if not run.requests:  # earlier releases of diagtools sent none
        return f"start-up ran to its end{skipped}. No request was sent."
    asked = "requests of our own" if run.requests[1:] else "a probe request"
    return f"the engine came up and answered {asked} with made-up tokens{skipped}."


def stage_names(stages: Sequence[str]) -> str:
    """Return a phrase such as "the weights and forward stages"."""
    names = [stage if stage in STAGES else code(stage, 40) for stage in stages]
    return f"the {listing(names)} {plural('stage', len(names))}"


def stage_states(run: Run) -> dict[Stage, StageState]:
    """Return what became of each stage in a run."""
    last = STAGES.index(run.stage) if run.stage else -1
    states: dict[Stage, StageState] = {}
    for position, stage in enumerate(STAGES):
        if stage in run.skipped:
            states[stage] = "skipped"
        elif position > last:
            states[stage] = "not reached"
        elif position == last and run.outcome != "started":
            states[stage] = "ended"
        else:
            states[stage] = "ran"
    return states


def stages(run: Run) -> str:
    """Return the stages of a run as one sentence, for a format that shows no figure."""
    states, parts = stage_states(run), []
    for state, label in _STAGE_STATES.items():
        if names := [stage for stage in STAGES if states[stage] == state]:
            parts.append(f"{label} {', '.join(names)}")
    return capitalised(f"{'; '.join(parts)}.")


def machine(replay: Replay) -> str:
    """Return a phrase for the simulated machine, or "" if there was none."""
    simulated = replay.machine
    if simulated is None:
        return ""
    card = f"{simulated.count} x {code(simulated.gpu, 60)} of {simulated.memory_gib:.1f} GiB"
    if simulated.count == 1:
        return card
    links = "NVLink" if simulated.nvlink else "not all joined by NVLink"
    return f"{card}, {links}, {'multicast' if simulated.multicast else 'no multicast'}"


def rank_groups(run: Run) -> list[RankGroup]:
    """Return the memory of a run's ranks, with neighbours that hold the same in one group."""

    def amounts(rank: int) -> tuple[float, float | None]:
        kv_cache = round(run.kv_cache_gib[rank], 1) if rank < len(run.kv_cache_gib) else None
        return round(run.weights_gib[rank], 1), kv_cache

    groups = []
    for (weights, kv_cache), neighbours in groupby(range(len(run.weights_gib)), key=amounts):
        first, *others = neighbours
        ranks = f"ranks {first}-{others[-1]}" if others else f"rank {first}"
        groups.append(RankGroup(ranks, weights, kv_cache, not counts_activations(run)))
    return groups


def _weights(replay: Replay, run: Run) -> str:
    """Return a sentence on a run's weights against the card. The run must have measured them."""
    most = max(run.weights_gib)
    if len({group.weights for group in rank_groups(run)}) > 1:
        taken = f"{most:.1f} GiB on rank {run.weights_gib.index(most)}, the fullest of {len(run.weights_gib)}"
    elif len(run.weights_gib) > 1:
        taken = f"{most:.1f} GiB on each of {len(run.weights_gib)} ranks"
    else:
        taken = f"{most:.1f} GiB"
    if replay.machine is None or not replay.machine.memory_known:
        return f"The weights take {taken}."
    if is_over_the_card(replay, run):
        return f"The weights do not fit: they take {taken}, and the card has {replay.machine.memory_gib:.1f} GiB."
    return f"The weights take {taken}, and the card has {replay.machine.memory_gib:.1f} GiB."


def measured_run(replay: Replay) -> Run | None:
    """Return the run whose memory a page describes: the main run, unless only a compared one has weights."""
    return next((run for run in (main_run(replay), *compared_runs(replay)) if run.weights_gib), None)


def counts_activations(run: Run) -> bool:
    """Say whether a run's KV cache allows for activations. Earlier releases of diagtools did not measure them."""
    return run.peak_gib is not None or bool(run.requests)


def memory(replay: Replay) -> list[str]:
    """Return the sentences on weights and KV cache, or none if no weights were measured."""
    run, fixed = measured_run(replay), fixed_run(replay)
    if run is None:
        return []
    sentences = [_weights(replay, run)]
    if run is not main_run(replay):
        sentences[0] = f"On {releases([run])} {sentences[0][0].lower()}{sentences[0][1:]}"
    if fixed and fixed.weights_gib and round(max(fixed.weights_gib), 1) != round(max(run.weights_gib), 1):
        sentences.append(f"On {releases([fixed])} they take at most {max(fixed.weights_gib):.1f} GiB a rank.")
    if is_over_the_card(replay, run):
        return sentences
    peak = [] if run.peak_gib is None else [f"At its peak a rank held {run.peak_gib:.1f} GiB."]
    if not run.kv_cache_gib:
        return [*sentences, "The KV cache was not planned.", *peak]
    least, most = f"{min(run.kv_cache_gib):.1f}", f"{max(run.kv_cache_gib):.1f}"
    amount = most if least == most else f"{least} to {most}"
    tokens = "" if run.kv_cache_tokens is None else f", for {run.kv_cache_tokens:,} tokens"
    bound = "" if counts_activations(run) else " That is an upper bound, since activations were not measured."
    return [*sentences, f"The KV cache gets {amount} GiB a rank{tokens}.{bound}", *peak]
