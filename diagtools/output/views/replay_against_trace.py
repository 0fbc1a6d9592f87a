"""Where a replay's choices differ from our traces. The reporter's log outranks a replay, and a replay a trace."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from diagtools.analysis.decisions.decide import Decision
from diagtools.facts.report import Report
from diagtools.output.views import replay_words
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.util.text import code


class Difference(NamedTuple):
    """One answer of a decision that the replay gives otherwise."""

    decision: str  # its id
    sentence: str
    overrules: bool  # False where the log has the answer, which then stands


class _Answer(NamedTuple):
    """What a decision says of one of the replay's choices."""

    choice: str  # the key in `Run.chosen`
    title: str
    value: str | None  # None if the trace does not know
    is_logged: bool


def differences(report: Report, decisions: Sequence[Decision], replay: Replay | None) -> list[Difference]:
    """Return each answer that the engine's own code gave otherwise, with no stand-in asked, on the traced release."""
    if replay is None or not report.system.gpus:  # a choice for an assumed GPU says nothing of the reporter's
        return []
    found = []
    for decision in decisions:
        traced = {*decision.releases, report.system.package("vllm").value}
        runs = [run for run in replay_words.launches(replay) if run.packages.get("vllm", "") in traced]
        for answer in _answers(report, decision):
            chosen = {_unsteered(run, answer.choice) for run in runs}
            # Around a dev build the two releases must agree, or its own choice stays open.
            value = chosen.pop() if len(chosen) == 1 else None
            if value is not None and answer.value not in value.split(", "):
                found.append(Difference(decision.id, _sentence(answer, value), overrules=not answer.is_logged))
                if answer.is_logged:
                    break  # the later answers follow from this one, which the simulation got wrong
    return found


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
    if decision.id == "allreduce" and (fusion := said("fusion")):
        state = "on" if fusion == "yes" else "off"
        yield _Answer("fusion", "all-reduce fusion", state, decision.observed is not None)


def _unsteered(run: Run, choice: str) -> str | None:
    """A run's choice in the words of the trace. It is None if it was not seen, or a stand-in may have decided it."""
    follows_the_backend = choice in ("block_size", "kernel_block_size")
    if choice not in run.chosen or choice in run.steered or (follows_the_backend and "attention" in run.steered):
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
