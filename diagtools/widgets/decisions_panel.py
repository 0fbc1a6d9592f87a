"""Describe a launch and a machine, and see what the engine chooses: by our trace at once, and by a run when asked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import ipywidgets

from diagtools.analysis.decisions.decide import CHOICES, Decision, corrections_of, decide_all
from diagtools.analysis.matching.findings import find_failures
from diagtools.facts.report import Report
from diagtools.facts.storage import store_report
from diagtools.ingest.collect.identity import redactor_for_this_machine
from diagtools.output.views.render.blocks import Block, Folded, Heading, Items, Paragraph
from diagtools.output.views.replay import engine_choices, replay_observations, replay_page, replay_words
from diagtools.output.views.triage import decision_section
from diagtools.output.views.triage.decision_checks import is_bound_to_fail
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.against_trace import with_answers_of
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.replay.shared_replay import shared
from diagtools.util.text import code, listing
from diagtools.widgets import worker_jobs
from diagtools.widgets.background_command import Job
from diagtools.widgets.base_panel import BasePanel
from diagtools.widgets.controls import View, show_if
from diagtools.widgets.described_launch import (
    CONTROLS,
    ONLY_OF_VLLM,
    TYPED,
    Described,
    facts_of,
    is_traced,
    report_of,
    revision_of,
)
from diagtools.widgets.saved_copy import Saved
from diagtools.widgets.weaker_results import EARLIER_STAYS, is_weaker_replay

_NOT_TRACED = "Only a run can say what this engine or revision chooses. Press “Ask the engine”."
_LOOK = {"style": {"description_width": "6.6em"}, "layout": {"width": "19em", "margin": "1px 0"}}
_IN_THE_FOLDER = "model-in-the-folder"  # its name in the replayed command
_MODEL_NOT_NOTED = "The diagtools that saved this answer did not note if it was for the menu's model or for a folder."
_Key = tuple[tuple[str, str], ...]  # each control's key and value


class Answer(NamedTuple):
    """What the engine said of one launch."""

    replay: Replay
    other_model: str = ""  # a sentence, unless it is known to be for the model in the menu


class Panel(BasePanel):
    """Holds the `launch` that the controls describe, and the answer to each launch that was asked."""

    name = "decisions"

    def __init__(self) -> None:
        super().__init__()
        self.launch = {key: first for key, (_, _, first) in CONTROLS.items()}
        self._answers: dict[_Key, Answer] = {}  # so that a control can be moved and moved back
        self._redactor = redactor_for_this_machine()
        self.asking = self.step("Starts the engine's own code on simulated GPUs.")
        self.controls = {key: _control(key) for key in CONTROLS}
        self.model_dir = ipywidgets.Text(description="Model folder", placeholder="if not on the hub", **_LOOK)
        self.ask = self.asking.button("Ask the engine", "play", self._ask, main=True)
        self._verdict = View()
        self._charts = {choice.id: View() for choice in CHOICES}
        self.tabs = ipywidgets.Tab([chart.widget for chart in self._charts.values()])

    @property
    def answer(self) -> Answer | None:
        """The answer to the present launch, if it was asked."""
        return self._answers.get(self._key(self.launch))

    def _layout(self) -> list[Any]:
        controls = ipywidgets.VBox([*self.controls.values(), self.model_dir], layout={"flex": "none"})
        results = [self.asking.widget(self.ask), self.tabs, self._verdict.widget]
        beside = ipywidgets.VBox(results, layout={"flex": "1", "min_width": "0"})
        return [ipywidgets.HBox([controls, beside], layout={"grid_gap": "12px"})]

    def _take_up(self, saved: Saved | None) -> None:
        state = saved.state if saved else {}
        first = dict(self.launch)
        for kept in (*state.get("answers", ()), state):  # a notebook may have only one answer, beside its launch
            launch = first | {key: str(value) for key, value in kept.get("launch", {}).items() if key in CONTROLS}
            if kept.get("replay"):
                other_model = str(kept.get("other_model", _MODEL_NOT_NOTED))
                self._answers[self._key(launch)] = Answer(Replay.from_dict(kept["replay"]), other_model)
        self.launch |= {key: value for key, value in launch.items() if key in TYPED or value in CONTROLS[key][1]}
        for key, control in self.controls.items():
            control.value = self.launch[key]
            control.observe(self.asking.guarded(self._follow), "value")

    def _show(self) -> tuple[list[Block], Saved]:
        report = report_of(self.launch)
        answer = self.answer
        has_a_trace = is_traced(self.launch)
        if answer and not answer.other_model:  # another model's choices say nothing against these traces
            report = with_answers_of(answer.replay, report)
        decisions = [one for one in decide_all(report) if not one.is_fallback] if has_a_trace else []
        show_if(self.launch["engine"] == "vLLM", *(self.controls[key] for key in ONLY_OF_VLLM))
        show_if(has_a_trace, self.tabs, self.controls["vllm"])
        self.tabs.titles = [_tab_title(decision) for decision in decisions]
        self._verdict.show(_risks, report if has_a_trace else None, answer is not None)
        self.asking.result.show(_answer, answer, decisions)
        # The controls are not saved with the notebook, so the copy says what they were.
        blocks = [Paragraph(self._in_words(), "Launch:"), *self._verdict.blocks, *self.asking.result.blocks]
        for decision in decisions:
            self._charts[decision.id].show(_chart, decision)
            blocks += [Heading(_tab_title(decision), 3), *self._charts[decision.id].blocks]
        answers = [
            {"launch": dict(key), "replay": one.replay.to_dict(), "other_model": one.other_model}
            for key, one in self._answers.items()
        ]
        return blocks, Saved({"launch": dict(self._key(self.launch)), "answers": answers})

    def _key(self, launch: Described) -> _Key:
        """A launch as the notebook may keep it. What was typed can have a secret or a private folder."""
        return tuple((key, self._redactor.text(launch[key]) if key in TYPED else launch[key]) for key in CONTROLS)

    def _in_words(self) -> str:
        launch = dict(self._key(self.launch))
        parts = [f"{key}={value}" for key, value in facts_of(launch).items() if key != "vllm"]
        parts += filter(None, [launch["flags"]])
        on = f"{launch['engine']} {code(revision_of(launch))}"
        return f"{on}, with {listing(map(code, parts))}. Links: {launch['links']}."

    def _follow(self) -> None:
        self.asking.reset()
        launch = {key: control.value.strip() for key, control in self.controls.items()}
        report_of(launch)  # what cannot be read changes nothing
        with self.changing():
            self.launch = launch

    def _ask(self) -> None:
        def work(job: Job) -> str:
            sent: list[Replay] = []
            job.call("Running", sent.append, worker_jobs.replay, store_report(report), None, options)
            replay = shared(sent[0], self._redactor)
            with self.changing(job):
                if self.answer and is_weaker_replay(replay, self.answer.replay):
                    return " ".join([*replay_words.headline(replay)[:2], EARLIER_STAYS])
                self._answers[self._key(self.launch)] = Answer(replay, other_model)
            return ""

        self._follow()
        launch, folder, other_model = self.launch, self.model_dir.value.strip(), ""
        if folder:
            other_model = f"This answer is for the model in the folder {code(self._redactor.text(folder))}."
            if is_traced(launch):
                other_model += f" The charts are for {code(self._redactor.text(launch['model']))}."
            launch = {**launch, "model": _IN_THE_FOLDER}
        report = report_of(launch)
        options = Options(model_dir=folder or None, on=[revision_of(launch)])
        self.asking.start(work)


def _control(key: str) -> Any:
    label, choices, first = CONTROLS[key]
    if key not in TYPED:
        return ipywidgets.Dropdown(description=label, options=choices, value=first, **_LOOK)
    return ipywidgets.Combobox(
        description=label, options=choices, value=first, placeholder=TYPED[key], continuous_update=False, **_LOOK
    )


def _risks(report: Report | None, is_answered: bool) -> list[Block]:
    if report is None:
        return [] if is_answered else [Paragraph(_NOT_TRACED)]
    risks = find_failures(report)
    return [Paragraph(f"{risk.title}. {risk.advice[0]}", f"At risk of {code(risk.id)}.", "bad") for risk in risks]


def _tab_title(decision: Decision) -> str:
    fails = ", which fails" if is_bound_to_fail(decision) and decision.outcome not in ("crash", "error") else ""
    return f"{decision.title}: {decision.outcome}{fails}"


def _chart(decision: Decision) -> list[Block]:
    return decision_section.section([decision])[1:]  # the tab has its title


def _answer(answer: Answer | None, decisions: Sequence[Decision]) -> list[Block]:
    if answer is None:
        return []
    replay = answer.replay
    banner, *rest = replay_page.page(replay)
    failing = [decision.title for decision in decisions if is_bound_to_fail(decision)]
    if failing and replay_page.verdict(replay).tone == "good":
        doubt = f"The trace of {listing(failing)} still ends in a failure, which this replay does not rule out."
        banner = Paragraph(doubt, f"No error in simulation on {replay_words.releases(replay.runs[:1])}.", "plain")
    said = corrections_of(decisions)
    said += [f"The engine fell back: {warning}" for warning in replay_observations.fallbacks(replay)]
    run = what_ran.main_run(replay)
    error = [Paragraph(code(run.error.text, 300))] if run.error else []
    blocks = [banner, *error, *replay_page.why_stopped(replay), *engine_choices.section(run)]
    if answer.other_model:
        blocks.insert(0, Paragraph(answer.other_model))
    if said:
        blocks.append(Items(said))
    if rest:
        blocks.append(Folded("The whole replay", rest))
    return blocks
