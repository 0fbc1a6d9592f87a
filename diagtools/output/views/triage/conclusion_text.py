"""A conclusion in words. Nothing is decided here."""

from __future__ import annotations

from collections.abc import Mapping

from diagtools.engines.registry import TITLES
from diagtools.engines.versions import SHORT_HASH
from diagtools.facts.launch import change_in_words
from diagtools.output.views.render.blocks import Paragraph, Tone
from diagtools.tasks.conclusion.conclusion import ActionKind, Conclusion, NextAction, Reference, Verdict, Why
from diagtools.util.text import code, listing

# How the triager takes each of their actions. A panel has its own words, which name its buttons.
BY_COMMAND: Mapping[ActionKind, str] = {
    "search": "Look for a fix and for duplicates: `diagtools triage --source`.",
    "investigate": "Run it on the reporter's release and on main: `diagtools triage --investigate`.",
    "give-model": "To replay it, give a folder with the model's `config.json`: `--model-dir`.",
    "run-script": "The report has Python, which was not run. Read it, and then: `diagtools replay --script {}`.",
}
WHY: Mapping[Why | None, str] = {
    "no-error": "Its first error was not found in its text.",
    "no-launch": "The report does not show its launch.",
    "no-model": "Its launch does not show which model it is.",
    "platform": "It is not from an NVIDIA GPU, and only those are simulated.",
    "kernel": "The fault is in a kernel, and no kernel runs in a simulation.",
    "memory": "It is about the GPU's memory, which a simulation only estimates.",
    "graphs": "It fails in compiling or in graph capture, which a simulation does not run as a GPU does.",
    "values": "It is about a model's output, and a simulation has no weights.",
    "speed": "It is about speed.",
    "hang": "It is a hang, which depends on real kernels and their timing.",
    "not-reproduced": "It ran in simulation, and the failure did not show.",
    "simulation-stopped": "The simulation stopped before it could show the failure.",
    "not-run": "It has not been run.",
    "model-files": "The model's files are not at hand.",
    "nothing-to-run": "It has no launch that can be run.",
    None: "",
}
NO_CRASH = "The error comes from a check of the settings, and is no crash."
_PLAIN: Mapping[Verdict, str] = {
    "refused": "The engine refuses this on purpose",
    "known": "A known failure",
    "explained": "The reporter gives the cause or a patch",
    "needs-reporter": "Needs more from the reporter",
    "needs-gpu": "Needs a real GPU",
    "unknown": "No conclusion",
}
# The groups of the morning's queue, in its order.
QUEUE: Mapping[NextAction, str] = {
    "close": "Can be closed",
    "review": "Has a pull request to review",
    "duplicate": "Duplicate",
    "assign": "Waiting for an owner",
    "ask": "Needs the reporter",
    "gpu": "Needs a GPU",
    "look": "Needs a look",
}
_WAYS_NAMED = 2


def headline(conclusion: Conclusion) -> str:
    """Return the verdict as one short sentence."""
    verdict = conclusion.verdict
    change = conclusion.change
    is_proven = conclusion.basis == "run"
    caused = f", caused by {name_of(conclusion.cause)}" if conclusion.cause else ""
    ways = listing(map(change_in_words, conclusion.values_of("change")[:_WAYS_NAMED]), "or")
    if verdict == "fixed":
        return _fixed(conclusion)
    if verdict == "pull-request" and change:
        return f"Pull request {name_of(change)} {'fixes' if is_proven else 'may fix'} it."
    if verdict == "still-on-main":
        return f"Still on main{caused}."
    if verdict == "reproduced":
        return f"Reproduced{caused}."
    if verdict == "refused" and ways:
        return f"The engine refuses this on purpose, and starts {ways}."
    if verdict == "duplicate":
        return f"A duplicate of {name_of(change) if change else 'an earlier report'}."
    if verdict == "known" and conclusion.failure:
        return f"Known failure: {code(conclusion.failure)}."
    if conclusion.why in ("platform", "speed"):
        return "Needs the reporter's hardware."
    return f"{_PLAIN[verdict]}."


def _fixed(conclusion: Conclusion) -> str:
    is_sure = conclusion.basis == "run" or (conclusion.basis == "rule" and conclusion.next_action == "close")
    releases = [
        f"{TITLES.get(name) or code(name)} {code(release, 40)}" for name, release in conclusion.fixed_in.items()
    ]
    words = ["Fixed" if is_sure else "Probably fixed"]
    if conclusion.change:
        words.append(f"by {name_of(conclusion.change)}" + ("," if releases or conclusion.basis == "run" else ""))
    if releases:
        words.append(f"in {listing(releases, 'or')}")
    elif conclusion.basis == "run":
        words.append("on main")
    return f"{' '.join(words)}."


def grounds(conclusion: Conclusion) -> str:
    """Return a sentence on what the verdict rests on, or on why there is no answer. It may be empty."""
    if conclusion.basis == "run":
        return "Shown by runs of the engine's own code on a simulated machine."
    if conclusion.basis == "index":
        return "Found in the project's history, and not shown by a run."
    if conclusion.basis == "rule" and conclusion.verdict == "fixed":
        return f"It is the known failure {code(conclusion.failure)}."
    return NO_CRASH if conclusion.verdict == "refused" else WHY[conclusion.why]


def tone(conclusion: Conclusion) -> Tone:
    """Return the colour of its banner."""
    if conclusion.verdict in ("fixed", "pull-request"):
        return "good"
    return "bad" if conclusion.verdict in ("still-on-main", "reproduced") else "plain"


def banner(conclusion: Conclusion) -> Paragraph:
    """Return the verdict, with what it rests on."""
    return Paragraph(grounds(conclusion), headline(conclusion), tone(conclusion))


def for_the_triager(conclusion: Conclusion, phrases: Mapping[ActionKind, str] = BY_COMMAND) -> list[str]:
    """Return a sentence for each action of the triager's that `phrases` has words for."""
    return [phrases[action.kind].format(action.value) for action in conclusion.actions if action.kind in phrases]


def name_of(reference: Reference) -> str:
    """Return its number, or else its commit."""
    if reference.number is None:
        return f"commit {code((reference.commit or '')[:SHORT_HASH])}"
    return f"FlashInfer's #{reference.number}" if reference.project == "flashinfer-python" else f"#{reference.number}"
