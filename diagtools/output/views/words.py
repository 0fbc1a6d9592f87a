"""The phrases and labels that several views share. A page and its figure both import them from here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from diagtools.analysis.decisions.attention import OVER_LIMIT
from diagtools.analysis.decisions.decide import Decision
from diagtools.analysis.matching.failure import Condition, Finding
from diagtools.engines.registry import ENGINES, TITLES
from diagtools.facts.fabric import fabric_of
from diagtools.facts.report import Report
from diagtools.facts.system import Environment
from diagtools.output.views.triage import conclusion_text, stall_text
from diagtools.tasks.conclusion.conclusion import ActionKind, Conclusion
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code, listing, printable

if TYPE_CHECKING:
    from diagtools.analysis.decisions.trace import Step
    from diagtools.tasks.reproduce.reproduction import Reproduction, Run

CONFIDENCE = {
    "confirmed": "its signature is in the log, and its conditions hold",
    "likely": "its signature is there, but the report leaves something open",
    "unexpected": "its signature is there, but the version or a condition does not fit",
    "symptom": "a known symptom of many causes",
    "elsewhere": "its signature is in the log, but nothing ties it to the root error",
    "at-risk": "it does not show in the log, but its conditions hold",
}
_WITHOUT_AN_ERROR = {"hang": "A hang.", "wrong-output": "Wrong output.", "slow": "Low speed."}
_DESCRIBED = {
    "crash": "The report describes a failure, but its error was not found in the text.",
    "install": "The report describes trouble with the install.",
    "other": "The kind of trouble was not recognised.",
}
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
_OUTCOMES = {
    "failure-seen": "fails",
    "not-applicable": "not applicable",
    "other-error": "another error",
    "not-run": "not run",
}
# A word and a mark for each outcome in a sweep, so that colour is never the only sign.
SWEEP_LEGEND = {
    "failure-seen": ("affected", "X"),
    "healthy": ("healthy", "o"),
    "not-applicable": ("not applicable", "-"),
    "other-error": ("other error", "!"),
    "not-run": ("not run", "?"),
}


def plural(noun: str, count: int) -> str:
    """Return the noun as it is written after this count: "GPU" after 1, and "GPUs" after any other."""
    return noun if count == 1 else f"{noun}s"


def verdict(diagnosis: Diagnosis) -> tuple[str, str]:
    """Return the verdict of a diagnosis as a label and the sentence that follows it."""
    if symptom := diagnosis.symptom:
        return f"Known symptom, unknown cause: {code(symptom.id)}.", f"{symptom.title}."
    if best := diagnosis.explanation:
        return f"Known failure: {code(best.id)} ({best.confidence}).", f"{best.title}."
    if silent := diagnosis.answer:
        return f"Wrong output, which fits the known failure {code(silent.id)}.", f"{silent.title}."
    if diagnosis.conclusion.verdict == "refused":
        return conclusion_text.headline(diagnosis.conclusion), conclusion_text.NO_CRASH
    if diagnosis.status == "cause-not-in-log" and diagnosis.report.located_error:
        return "A stack, but no error message.", "It shows where the process was, and not why it stopped."
    if diagnosis.status == "no-error-seen" and diagnosis.report_kind in _WITHOUT_AN_ERROR:
        return _WITHOUT_AN_ERROR[diagnosis.report_kind], "No error was found in the report."
    return {
        "unknown-error": ("Unknown error.", "No known failure explains the root error."),
        "cause-not-in-log": ("The cause is not in the log.", "It shows only errors that follow from another."),
        "no-error-seen": ("No error seen.", _DESCRIBED.get(diagnosis.report_kind, "")),
    }[diagnosis.status]


def aside(diagnosis: Diagnosis, finding: Finding) -> str:
    """Return the title and first advice of a finding that does not explain the root error."""
    if diagnosis.status == "unknown-error":
        return f"{finding.title}; the log does not tie it to this error. {finding.advice[0]}"
    return f"{finding.title}. {finding.advice[0]}"


def next_steps(diagnosis: Diagnosis, conclusion: Conclusion, phrases: Mapping[ActionKind, str]) -> list[str]:
    """Return the advice for a stall, the conclusion's advice, and the triager's actions in the words of `phrases`."""
    for_the_stall = stall_text.advice(diagnosis.stall) if diagnosis.stall else []
    return [*for_the_stall, *conclusion.values_of("advice"), *conclusion_text.for_the_triager(conclusion, phrases)]


def answer(condition: Condition) -> str:
    """Return "yes", "no" or "unknown", for whether a condition holds."""
    if condition.holds is None:
        return "unknown"
    return "yes" if condition.holds else "no"


def is_certain(step: Step) -> bool:
    """Return whether a decision always reaches this step, and its answer is known."""
    return step.reached == "always" and step.value is not None


def is_bound_to_fail(decision: Decision) -> bool:
    """Return whether a trace ends in a crash or an error, or gives the kernel a page that it refuses."""
    page = decision.step("page")
    return decision.predicted in ("crash", "error") or bool(page and OVER_LIMIT in (page.value or ""))


def gpus(report: Report) -> str:
    """Return the count and model of the GPUs, and which are visible if some are hidden."""
    listed = report.system.gpus
    if not listed:
        return "GPUs unknown" if listed is None else "no GPU"
    words = listing(f"{count} x {code(name)}" for name, count in Counter(gpu.name for gpu in listed).items())
    visible = report.gpus_in_use
    if len(visible) < len(listed):
        verb = "is" if len(visible) == 1 else "are"
        words += f", of which only GPU {listing(gpu.index for gpu in visible)} {verb} visible"
    return words


def fabric(environment: Environment) -> str:
    """Return a phrase for how the GPUs are linked. The environment must have a topology."""
    topology, found = environment.topology, fabric_of(environment)
    assert topology
    islands = topology.nvlink_islands or []
    linked = [island for island in islands if len(island) > 1]
    unsure = "" if found.measured else " (inferred)"
    words = {
        None: "the matrix has gaps, so the NVLink fabric is unknown",
        "single-gpu": "a single GPU",
        "pcie": "no NVLink, PCIe only",
        "nvswitch": f"NVSwitch fabric{unsure}, {max(found.switch_links, default=0)} links from each GPU",
        "bridged-islands": f"bridged NVLink {plural('island', len(linked))} "
        + listing("+".join(map(str, island)) for island in linked),
        "direct-mesh": f"direct NVLink between all GPUs, with no switch{unsure}",
        "cube-mesh": "NVLink cube mesh: each GPU reaches four others directly",
        "partial-mesh": "direct NVLink between some pairs of GPUs",
        "nvlink": f"NVLink joins the {topology.gpus} GPUs, by a switch or directly",
    }[found.kind]
    lone = [island[0] for island in islands if len(island) == 1] if linked else list(found.dropped)
    if lone:
        words += f"; no NVLink on GPU {listing(lone)}"
    if found.degraded:
        words += f"; links missing on GPU {listing(found.degraded)}"
    return words


def machine(report: Report) -> str:
    """Return one sentence with the GPUs, their links and the main versions. It is empty if none is known."""
    system = report.system
    versions = {
        **{engine.title: system.package(engine.package) for engine in ENGINES},
        "torch": system.package("torch"),
        "Python": system.python,
    }
    known = [f"{name} {code(fact.value)}" for name, fact in versions.items() if fact.value]
    parts = [
        "" if system.gpus is None else gpus(report),
        fabric(report.environment) if report.topology else "",
        listing(known),
    ]
    sentence = "; ".join(filter(None, parts))
    if sentence and not sentence.startswith(("vLLM", "torch")):
        sentence = f"{sentence[0].upper()}{sentence[1:]}"
    return f"{sentence}." if sentence else ""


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
    return _OUTCOMES.get(run.outcome, run.outcome) + (f" ({_SAW[run.saw]})" if run.saw else "")


def what_was_seen(run: Run) -> str:
    """Return what a run saw, such as "a wrong value", or else its outcome."""
    return _SAW[run.saw] if run.saw else outcome(run)


def reproduction_verdict(result: Reproduction) -> tuple[str, str]:
    """Return the verdict of a reproduction as a label and a phrase that explains it."""
    if all(run.evidence == "recorded" for run in result.runs):
        return "recorded", f"in an earlier run, {what_it_shows(result)}"
    if result.verdict is None:
        return _OUTCOMES.get(result.runs[0].outcome, result.runs[0].outcome), f"a probe of {packages(result.runs[0])}"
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
    return f"{shows[0].upper()}{shows[1:]}." if shows else ""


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
