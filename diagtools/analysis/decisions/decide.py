"""Trace each of vLLM's choices for the report's release, and compare the trace with what the log says."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.version import Version

from diagtools.analysis.decisions import all2all, allreduce, attention, fallbacks
from diagtools.analysis.decisions.choice import Choice
from diagtools.analysis.decisions.replayed_answers import held_to
from diagtools.analysis.decisions.shared_inputs import ASK_DUMP
from diagtools.analysis.decisions.trace import Fork, Input, Step, Walk, forks, merged_steps, walks
from diagtools.engines.decision_table import OLDEST
from diagtools.engines.release_tables import checked_releases, is_newer_than_checked
from diagtools.engines.versions import parse_version, release_of
from diagtools.facts import multicast
from diagtools.facts.fact import Quote
from diagtools.facts.report import Report
from diagtools.util.memo import once_each
from diagtools.util.text import code, listing

TRACED_RELEASES = [release for release in checked_releases("vllm") if release >= OLDEST]
CHOICES = (allreduce.CHOICE, attention.CHOICE, all2all.CHOICE)
_BY_ID = {choice.id: choice for choice in CHOICES}
SIGNATURES = (*(choice.signature for choice in CHOICES), *fallbacks.SIGNATURES, *multicast.SIGNATURES)


@dataclass(frozen=True)
class Decision:
    """The trace of one choice for one report, or a fallback that the log reports."""

    id: str
    title: str
    outcome: str  # what the log says, or else what the trace gives
    predicted: str
    observed: str | None
    disagrees: bool = False
    evidence: Quote | None = None
    releases: tuple[str, ...] = ()  # the releases that were traced
    possible: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    forks: tuple[Fork, ...] = ()
    notes: tuple[str, ...] = ()
    replayed: tuple[str, ...] = ()  # a sentence for each answer that a replay gave otherwise than the trace
    overruled: bool = False  # the replay's answers stand in the steps and the outcome

    @property
    def is_fallback(self) -> bool:
        """Whether this is a fallback that was read from the log, and not a traced choice."""
        return self.id not in _BY_ID

    def step(self, name: str) -> Step | None:
        """Return the step with this id, or None if the trace never reaches it."""
        return next((step for step in self.steps if step.id == name and step.reached != "never"), None)


def decide_all(report: Report) -> tuple[Decision, ...]:
    """Return the traced choices, then the fallbacks in the log.

    Choices are traced only for vLLM on CUDA. Fallbacks are read from any engine's log.
    """
    applies = report.engine == "vllm" and report.platform in ("cuda", None)
    traced = [decide(choice, report) for choice in CHOICES] if applies else []
    logged = (
        Decision(fallback.id, fallback.title, outcome, "unknown", outcome, evidence=quote, notes=(fallback.note,))
        for fallback, quote, outcome in fallbacks.fallbacks_in(report, {d.id: d.observed for d in traced})
    )
    return (*traced, *logged)


def decide(choice: Choice, report: Report, assuming: dict[str, Input] | None = None) -> Decision:
    """Trace one choice for the report. The inputs in `assuming` replace those of the report."""
    return _decision(choice, report, assuming) if assuming else _plain_decision(report, choice.id)


def corrections_of(decisions: Iterable[Decision]) -> list[str]:
    """Return the sentences on where a replay differs from these traces."""
    return [sentence for decision in decisions for sentence in decision.replayed]


def steps_assuming(choice: Choice, report: Report, assuming: dict[str, Input], *stages: str) -> dict[str, Step]:
    """Return the named steps that the trace reaches with the inputs in `assuming`. It is cheaper than `decide`."""
    releases, _ = _releases(report.system.package("vllm").value)
    if not releases:
        return {}
    traces = [_trace(choice, report, release, assuming) for release in releases]
    taken = [walk for _, found in traces for walk in found]
    observed = _logged(report, choice.id)[1]
    if not (shown := _fitting(choice, taken, observed)):
        return {}  # the log says otherwise, so nothing may be predicted from this trace
    steps = merged_steps({stage: choice.stages[stage] for stage in stages}, shown, _inputs_of(traces))
    return {step.id: step for step in steps if step.reached != "never"}


@once_each
def _logged(report: Report, choice_id: str) -> tuple[Quote | None, str | None]:
    choice = _BY_ID[choice_id]
    seen = [(quote, said) for quote in report.quoted(choice.signature.name) if (said := choice.observed(quote))]
    return max(seen, key=lambda pair: (choice.weight(pair[0]), pair[0].place.line), default=(None, None))


@once_each
def _inputs(report: Report, choice_id: str, release: Version) -> dict[str, Input]:
    return _BY_ID[choice_id].inputs(report, release)


def _trace(
    choice: Choice, report: Report, release: Version, assuming: dict[str, Input]
) -> tuple[dict[str, Input], list[Walk]]:
    inputs = _inputs(report, choice.id, release) | assuming
    return held_to(report.replayed, choice, inputs, list(walks(lambda walk: choice.walk(walk, release), inputs)))


def _inputs_of(traces: Iterable[tuple[dict[str, Input], list[Walk]]]) -> dict[str, Input]:
    """Where the releases differ, the latest one's."""
    return {name: one for inputs, _ in traces for name, one in inputs.items()}


def _fitting(choice: Choice, taken: list[Walk], observed: str | None) -> list[Walk]:
    return [walk for walk in taken if observed in (None, choice.logged_as(walk.outcome))]


@once_each
def _plain_decision(report: Report, choice_id: str) -> Decision:
    return _decision(_BY_ID[choice_id], report, {})


def _decision(choice: Choice, report: Report, assuming: dict[str, Input]) -> Decision:
    evidence, observed = _logged(report, choice.id)
    vllm = report.system.package("vllm").value
    releases, notes = _releases(vllm)
    if not releases:
        ask = (Fork("vLLM's version", ASK_DUMP, {}),) if vllm is None else ()
        return Decision(
            choice.id, choice.title, observed or "unknown", "unknown", observed, False, evidence, forks=ask, notes=notes
        )
    traces = {release: _trace(choice, report, release, assuming) for release in releases}
    inputs = _inputs_of(traces.values())
    taken = [walk for _, found in traces.values() for walk in found]
    possible = tuple(dict.fromkeys(walk.outcome for walk in taken))
    predicted = possible[0] if len(possible) == 1 else "unknown"
    fitting = _fitting(choice, taken, observed)
    outcomes = {walk.outcome for walk in fitting}
    outcome = outcomes.pop() if len(outcomes) == 1 else observed or "unknown"
    if len(releases) > 1:
        says = {release: sorted(set(map(choice.detail, found))) for release, (_, found) in traces.items()}
        later = _next_minor(releases[-1])
        later_says = sorted(set(map(choice.detail, _trace(choice, report, later, assuming)[1]))) if later else None
        notes += _differences(says, later, later_says)
    if not report.shows_launch and not report.unread_launch:
        notes += ("No launch command is shown, so we assume the default for every flag except the parallel sizes.",)
    shown = fitting or taken  # the log rules out the walks that contradict it
    replayed = [one for one in report.replayed if one.decision == choice.id]
    return Decision(
        id=choice.id,
        title=choice.title,
        outcome=outcome,
        predicted=predicted,
        observed=observed,
        disagrees=not fitting and "unknown" not in possible,
        evidence=evidence,
        releases=tuple(map(str, releases)),
        possible=possible,
        steps=merged_steps(choice.stages, shown, inputs),
        forks=forks(shown, inputs, choice.detail),
        notes=(*notes, *dict.fromkeys(note for walk in shown for note in walk.notes)),
        replayed=tuple(one.remark for one in replayed if one.remark),
        overruled=any(one.answer and one.remark for one in replayed),
    )


@functools.lru_cache(maxsize=256)
def _releases(vllm: str | None) -> tuple[tuple[Version, ...], tuple[str, ...]]:
    """Return the releases to trace for this version, and any notes about them for the reader."""
    version, (oldest, *_, newest) = parse_version(vllm), TRACED_RELEASES
    if version is None:
        return (), ("Without vLLM's version nothing can be traced.",)
    outside = f"vLLM {code(vllm)} is outside the releases that were checked, {oldest} to {newest}"
    if version < oldest:
        return (), (f"{outside}, so it is not traced.",)
    if is_newer_than_checked("vllm", vllm):
        return (newest,), (f"{outside}. It is traced as {newest}, but may behave differently.",)
    if release := release_of(vllm):
        return (release,), ()
    before = max(release for release in TRACED_RELEASES if release <= version)
    after = min((release for release in TRACED_RELEASES if release > version), default=before)
    return tuple(dict.fromkeys((before, after))), ()


def _next_minor(release: Version) -> Version | None:
    return next((later for later in TRACED_RELEASES if later.release[:2] > release.release[:2]), None)


def _differences(
    says: dict[Version, list[str]], later: Version | None, later_says: list[str] | None
) -> tuple[str, ...]:
    (before, first), (after, second) = says.items()

    def gives(release: Version | None, said: list[str]) -> str:
        return f"{release} gives {listing(map(code, said[:4]), 'or')}"

    if first == second:
        notes = [f"This dev build lies between {before} and {after}, which agree."]
    else:
        notes = [
            f"This dev build lies between two releases that differ: {gives(before, first)}, and {gives(after, second)}."
        ]
    if later_says not in (None, first, second):
        notes.append(f"A dev build can be newer than its number, and {gives(later, later_says or [])}.")
    return tuple(notes)
