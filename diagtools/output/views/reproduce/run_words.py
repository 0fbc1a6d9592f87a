"""The runs of a reproducer in words. Its page, its figures and the reply all take them from here."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools.engines.registry import TITLES
from diagtools.output.views.words import capitalised
from diagtools.tasks.reproduce.reproduction import Reproduction, Run
from diagtools.util.text import code, printable

_SAW = {
    "reported-error": "the reported error",
    "related-error": "a related error",
    "wrong-value": "a wrong value",
    "precondition": "the crash's precondition",
}
_VERDICTS = {
    "not-reproduced": "the failure did not show on the broken path",
    "fix-failed": "the failure still shows on the fixed path",
    "not-affected": "this machine cannot have it",
    "incomplete": "a run gave no answer",
}
# For a result whose two paths ended as expected: what it shows, and the name of its second path.
_SHOWN = {
    "reproduced-and-fixed": ("an upgrade fixed it", "Fixed"),
    "reproduced-and-avoided": ("a workaround avoided it", "Workaround"),
    "demonstration": ("we only demonstrated the symptom", "Without the fault"),
    "reproduced": ("the failure was gone on the second path, which is not an upgrade alone", "Second path"),
}
NO_EVIDENCE = "This is only a demonstration: we put the fault in ourselves, so it says nothing about any report."
EVIDENCE_LABELS = {
    "hardware": "run on a GPU",
    "released-code": "run on the CPU",
    "recorded": "recorded",
    None: "nothing ran",
}
# A word and a mark for each outcome, so that colour is never the only sign.
OUTCOMES = {
    "failure-seen": ("fails", "X"),
    "healthy": ("healthy", "o"),
    "not-applicable": ("not applicable", "-"),
    "other-error": ("another error", "!"),
    "not-run": ("not run", "?"),
}


def packages(run: Run) -> str:
    """Return the packages and versions that a run used, with its settings in brackets."""
    names = []
    for name, version in run.packages.items():
        prefix = "installed " if name in run.installed else ""
        names.append(f"{prefix}{TITLES.get(name, name)} {version or ''}".strip())
    settings = ", ".join(f"{name}={value}" for name, value in run.settings.items())
    if not names and not settings:
        return "nothing"
    torch = f"torch {run.machine['torch']}" if "torch" in run.machine else "torch"
    released = " with ".join(names) or torch
    return f"{released} ({settings})" if settings else released


def swept_release(result: Reproduction, run: Run) -> str:
    """Return the release that one run of a sweep tested."""
    return printable(run.packages.get(result.swept or "") or "unknown")


def outcome(run: Run) -> str:
    """Return the outcome of a run, with what it saw in brackets."""
    return OUTCOMES[run.outcome][0] + (f" ({_SAW[run.saw]})" if run.saw else "")


def what_was_seen(run: Run) -> str:
    """Return what a run saw, such as "a wrong value", or else its outcome."""
    return _SAW[run.saw] if run.saw else outcome(run)


def reproduction_verdict(result: Reproduction) -> tuple[str, str]:
    """Return the verdict of a reproduction as a label and a phrase that explains it."""
    if all(run.evidence == "recorded" for run in result.runs):
        return "recorded", f"in an earlier run, {what_it_shows(result)}"
    if result.verdict is None:
        return OUTCOMES[result.runs[0].outcome][0], f"a probe of {packages(result.runs[0])}"
    return result.verdict, what_it_shows(result) or _VERDICTS[result.verdict]


def verdict_in_words(result: Reproduction) -> str:
    """Return the label as a page has it. Only the terminal and the JSON have a verdict's name."""
    return reproduction_verdict(result)[0].replace("-", " ")


def what_it_shows(result: Reproduction) -> str:
    """Return what a result shows if both paths ended as expected, now or in the recording. Otherwise return ""."""
    as_expected = result.is_as_expected or all(run.evidence == "recorded" for run in result.runs)
    return _SHOWN[result.verdict_if_as_expected][0] if as_expected else ""


def path_title(results: Sequence[Reproduction], path: str) -> str:
    """Return the heading over one path of these results. Only an upgrade is called "Fixed"."""
    if path != "fixed":
        return path.capitalize()
    titles = {_SHOWN[result.verdict_if_as_expected][1] for result in results}
    return titles.pop() if len(titles) == 1 else "Second path"


def scope_of(result: Reproduction) -> str:
    """Return the sentence that says how much a result proves. Every view of the result shows it."""
    if result.contrast == "demonstration":
        return NO_EVIDENCE
    shows = what_it_shows(result)
    return f"{capitalised(shows)}." if shows else ""


def now_and_recorded(result: Reproduction) -> tuple[tuple[Run, ...], tuple[Run, ...]]:
    """Split the runs of a result into those made now and those from a recording."""
    recorded = tuple(run for run in result.runs if run.evidence == "recorded")
    return tuple(run for run in result.runs if run.evidence != "recorded"), recorded


def duration(run: Run) -> str:
    """Return the time of a run, or "not timed"."""
    if run.seconds is None:
        return "not timed"
    return f"{run.seconds:.1f} s" if run.seconds >= 1 else f"{run.seconds * 1000:.0f} ms"


def evidence(run: Run) -> str:
    """Return a phrase for which code ran, and whether on a GPU or on the CPU."""
    where = {"hardware": "on a real GPU", "recorded": "on a real GPU, recorded"}.get(run.evidence or "", "on the CPU")
    return f"{'installed' if run.installed else 'released'} code {where}, partly simulated"


def ran_on(runs: Sequence[Run], *, compiling: bool = True) -> str | None:
    """Return where and when the runs were made, with the machine's versions. Return None if nothing ran."""
    run = next((run for run in runs if run.evidence), None)
    if run is None:
        return None
    machine = run.machine
    named = {"driver": "driver", "python": "Python", "torch": "torch"}
    versions = [f"{name} {code(machine[key])}" for key, name in named.items() if key in machine]
    facts = [*map(code, filter(None, (run.date, machine.get("gpu") or machine.get("cpu")))), *versions]
    seconds = sum(run.compile_seconds or 0 for run in runs)
    phrase = f"{evidence(run)} ({', '.join(facts)})"
    if compiling and seconds >= 1:
        phrase += f"; compiling took {seconds:.0f} s more"
    return phrase


def stand_ins(runs: Sequence[Run]) -> list[str]:
    """Return each stand-in of the runs once. If only some runs used it, it starts with their path."""
    ran = [run for run in runs if run.evidence]
    named = dict.fromkeys(stand_in for run in ran for stand_in in run.stand_ins)
    users = {stand_in: [run.path for run in ran if stand_in in run.stand_ins] for stand_in in named}
    return [text if len(paths) == len(ran) else f"{paths[0]} path: {text}" for text, paths in users.items()]
