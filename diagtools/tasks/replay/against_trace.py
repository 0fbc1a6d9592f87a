"""Where a replay's choices differ from our traces. The reporter's log outranks a replay, and a replay a trace."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

from diagtools.analysis.decisions import all2all, allreduce
from diagtools.analysis.decisions.decide import Decision, decide_all
from diagtools.facts.report import ReplayedAnswer, Report
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.tasks.replay.verdict import may_matter
from diagtools.util.text import code


class _Answer(NamedTuple):
    """What a decision says of one of the replay's choices."""

    choice: str  # the key in `Run.chosen`
    title: str
    value: str | None  # None if the trace does not know
    is_logged: bool


def with_answers_of(replay: Replay, report: Report) -> Report:
    """Return the report with what the engine's own code chose otherwise than our traces, which then follow it."""
    report = dataclasses.replace(report, replayed=())
    if not report.system.gpus or replay.unread:  # a choice for an assumed GPU or launch says nothing of the reporter's
        return report
    found = [one for decision in decide_all(report) for one in _against(decision, report, replay)]
    return dataclasses.replace(report, replayed=tuple(found))


def _against(decision: Decision, report: Report, replay: Replay) -> list[ReplayedAnswer]:
    """Return all that the replay answered of one decision on the traced release, if any of it differs."""
    traced = {*decision.releases, report.system.package("vllm").value}
    runs = [run for run in replay.runs if run.purpose == "launch" and run.packages.get("vllm", "") in traced]
    found = []
    for answer in _answers(report, decision):
        chosen = {_unsteered(run, answer.choice) for run in runs}
        # Around a dev build the two releases must agree, or its own choice stays open.
        value = chosen.pop() if len(chosen) == 1 else None
        if value is None:
            continue
        if answer.value in value.split(", "):
            if not answer.is_logged:
                found.append(_as_a_step(decision, answer, answer.value or ""))
            continue
        differing = dataclasses.replace(_as_a_step(decision, answer, value), remark=_sentence(answer, value))
        if answer.is_logged:
            # The later answers follow from this one, which the simulation got wrong.
            return [*found, dataclasses.replace(differing, answer=None, leads_to=None)]
        found.append(differing)
    if decision.id == "allreduce":
        found += _of_the_all_reduce(decision, report, runs)
    elif decision.id == "all2all":
        found += _of_the_all_to_all(decision, runs)
    return found if any(one.remark for one in found) else []


def _of_the_all_reduce(decision: Decision, report: Report, runs: list[Run]) -> list[ReplayedAnswer]:
    # The simulated ranks share one node, and their multicast is a guess unless the report gives it.
    if report.nodes.number != 1 or any(fork.input == "multicast" for fork in decision.forks):
        return []
    outcomes = {_all_reduce_outcome(run, report) for run in runs}
    outcome = outcomes.pop() if len(outcomes) == 1 else None
    if outcome is None or outcome == decision.outcome:
        return []
    backend = {"crash": "mnnvl", "off": "none"}.get(outcome, outcome)
    said = "mnnvl, with a null multicast pointer" if outcome == "crash" else outcome
    is_denied = decision.observed not in (None, allreduce.CHOICE.logged_as(outcome))
    return [_as_the_outcome(decision, "the fused all-reduce", said, backend, outcome, is_denied=is_denied)]


def _all_reduce_outcome(run: Run, report: Report) -> str | None:
    """What became of FlashInfer's fused all-reduce, in the trace's words. None if the run does not show it."""
    backends = _unsteered(run, "all_reduce")
    if backends is None:
        return None
    workspaces = re.findall(r"flashinfer (mnnvl|trtllm)", backends)
    if run.null_pointers and "mnnvl" in workspaces:
        return "crash"
    if _unsteered(run, "fusion") != "on" and not allreduce.is_always_fused(report):
        return None  # a workspace may serve the unfused all-reduce, which is not traced
    if workspaces:
        return str(workspaces[0])
    return "off" if run.stage == "request" else None  # an earlier end may have come before the workspace


def _of_the_all_to_all(decision: Decision, runs: list[Run]) -> list[ReplayedAnswer]:
    chosen = {_unsteered(run, "all_to_all") for run in runs}
    backend = chosen.pop() if len(chosen) == 1 else None
    # The engine names a backend even where no expert uses it.
    if backend is None or decision.outcome == "not-applicable" or all2all.is_a_name_of(backend, decision.outcome):
        return []
    is_denied = decision.observed not in (None, all2all.CHOICE.logged_as(backend))
    return [_as_the_outcome(decision, "the all-to-all backend", backend, backend, backend, is_denied=is_denied)]


def _as_the_outcome(
    decision: Decision, title: str, said: str, backend: str, outcome: str, *, is_denied: bool
) -> ReplayedAnswer:
    """`is_denied` says that the reporter's log shows something else, which then stands."""
    if is_denied:
        remark = _sentence(_Answer("", title, decision.observed, is_logged=True), said)
        return ReplayedAnswer(decision.id, "outcome", None, remark=remark)
    traced = None if decision.outcome == "unknown" else decision.outcome
    remark = _sentence(_Answer("", title, traced, is_logged=False), said)
    return ReplayedAnswer(decision.id, "outcome", backend, outcome, remark)


def _as_a_step(decision: Decision, answer: _Answer, value: str) -> ReplayedAnswer:
    if answer.choice == "fusion":  # the backend that follows is an answer of its own
        if value == "on":
            return ReplayedAnswer(decision.id, "fusion", "yes", leads_to="unknown")
        return ReplayedAnswer(decision.id, "fusion", "no", leads_to="off")
    if answer.choice == "attention":
        return ReplayedAnswer(decision.id, "backend", value, leads_to=value)
    return ReplayedAnswer(decision.id, "block" if answer.choice == "block_size" else "page", value)


def _answers(report: Report, decision: Decision) -> Iterator[_Answer]:
    def said(name: str) -> str | None:
        step = decision.step(name)
        value = step.value.partition(",")[0] if step and step.value else None  # a page can have a remark after it
        return None if value == "not traced" else value

    if decision.id == "attention":
        backend = None if decision.outcome == "unknown" else decision.outcome
        yield _Answer("attention", "the attention backend", backend, decision.observed is not None)
        # A size that the trace does not give contradicts nothing.
        if block := said("block"):
            yield _Answer("block_size", "the block size", block, bool(report.quoted("hybrid-block")))
        if page := said("page"):
            yield _Answer("kernel_block_size", "the kernel's page", page, is_logged=False)
    # A replay sees the compiler's pass, and not the fusion that such a model does itself.
    if decision.id == "allreduce" and (fusion := said("fusion")) and not allreduce.is_always_fused(report):
        state = "on" if fusion == "yes" else "off"
        yield _Answer("fusion", "all-reduce fusion", state, decision.observed is not None)


def _unsteered(run: Run, choice: str) -> str | None:
    """A run's choice in the trace's words. None if it was not seen, or may follow from a stand-in or a lost flag."""
    follows_the_backend = choice in ("block_size", "kernel_block_size")
    if choice not in run.chosen or choice in run.steered or (follows_the_backend and "attention" in run.steered):
        return None
    if any(map(may_matter, run.ignored)):
        return None
    value = run.chosen[choice]
    if choice == "fusion":
        is_on = value if isinstance(value, bool) else "allreduce" in str(value).replace("_", "").lower()
        return "on" if is_on else "off"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value).replace("_VLLM_V1", "")


def _sentence(answer: _Answer, value: str) -> str:
    chose = f"For {answer.title}, the engine's own code chose {code(value)} in the replay"
    if answer.is_logged:
        return f"{chose}, but the log shows {code(answer.value)}. The log counts: the simulation differs from that run."
    if answer.value is None:
        return f"{chose}, which settles what our trace leaves unknown."
    return f"{chose}. That outranks our trace, which gives {code(answer.value)}."
