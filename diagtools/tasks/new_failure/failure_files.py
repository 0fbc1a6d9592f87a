"""The text of a failure that is made from a report. The report's words enter its rule only as string literals."""

from __future__ import annotations

import dataclasses
import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from string import Template

from diagtools.analysis.matching.failure import LaunchScenario
from diagtools.engines.registry import SERVERS, TITLES
from diagtools.facts.launch import Launch, change_in_words, flag_of, is_variable
from diagtools.facts.report import Report
from diagtools.tasks.new_failure.error_marks import Marks
from diagtools.tasks.new_failure.proven_launch import Proof
from diagtools.util.text import code, listing, printable, shorten

_RULE = Path(__file__).with_name("rule_from_a_report.template")
_FRAMES, _MESSAGE_LINES, _LONGEST_LINE = 8, 12, 600
NO_FIX = "This error has been seen before, but its fix is not written down here."


def example_text(report: Report, marks: Marks) -> str:
    """Return a short report with the versions, the launch and the end of the root error's traceback."""
    system, error = report.system, marks.error
    lines = ["An example that was cut from a report, and redacted.", ""]
    stated = {"PyTorch version": system.package("torch"), "Python version": system.python}
    lines += [f"{label}: {fact.value}" for label, fact in stated.items() if fact.value]
    if gpus := report.gpus_in_use:
        lines += ["GPU models and configuration:", *(f"GPU {index}: {gpu.name}" for index, gpu in enumerate(gpus))]
    lines += [f"[pip3] {name}=={version}" for name in TITLES if (version := system.package(name).value)]
    lines += ["", *(f"{_as_typed(launch)}\n" for launch in report.launches[:1])]
    first = len(error.frames) - _FRAMES
    frames = [frame for index, frame in enumerate(error.frames) if index >= first or frame is marks.site]
    lines += ["Traceback (most recent call last):"] if frames else []
    for frame in frames:
        file = f"site-packages/{frame.file}" if frame.package else frame.file
        lines.append(f'  File "{file}", line {frame.line}, in {frame.function}')
        lines += [f"    {frame.code}"] if frame.code else []
    # The facts do not keep a class's module, without which a name such as OutOfResources is not read as an error.
    module = "module." if error.type and not error.type.endswith(("Error", "Exception")) else ""
    message = f"{module}{error.text}".splitlines()
    told = [line for index, line in enumerate(message) if index < _MESSAGE_LINES or marks.words in line]
    lines += [shorten(line, _LONGEST_LINE) for line in told[: _MESSAGE_LINES + 1]]
    return "\n".join(lines) + "\n"


def _as_typed(launch: Launch) -> str:
    """The facts keep a launch's settings, and not its text."""
    variables, flags = [], []
    for name, fact in launch.settings.items():
        if fact.value is None:
            continue
        if is_variable(name):
            variables.append(f"{name}={shlex.quote(fact.value)}")
        elif fact.value == "true" and "." not in name:
            flags.append(flag_of(name))
        elif fact.value == "false" and "." not in name:
            flags.append(flag_of(f"no_{name}"))
        else:
            flags.append(f"{flag_of(name)} {shlex.quote(fact.value)}")
    return " ".join([*variables, launch.command, *flags])


def advice_of(proof: Proof) -> list[str]:
    """Return only what a replay has shown."""
    advice = [
        f"Upgrade to {TITLES[package]} {release} or later. A replay of the first report worked there."
        for package, release in proof.fixed_in.items()
    ]
    for change in proof.workarounds:
        advice.append(f"On the reporter's release, it worked {change_in_words(change)}.")
    return advice or [NO_FIX]


def rule_text(failure_id: str, report: Report, marks: Marks, proof: Proof, links: Sequence[str]) -> str:
    """Return the source of `rule.py`."""
    site, fields = marks.site, []
    if not marks.needs_its_site:
        fields.append("signatures=(SIGNATURE,),")
    if report.engine in SERVERS:
        fields.append(f"engines=({_literal(report.engine)},),")
    if report.platform not in (None, "cuda"):
        fields.append("any_platform=True,")
    for package, release in proof.fixed_in.items():
        fields.append('# "0" stands for the first affected release, which is not known.')
        fields.append(f'affected=(Affected({_literal(package)}, "0", {_literal(release)}),),')
    if proof.scenario:
        fields += ["launch_scenario=LaunchScenario(", *_arguments(proof.scenario), "),"]
    else:
        fields.append(f"why_no_reproducer={_literal(proof.why_not)},")
    names = ["Affected"] * bool(proof.fixed_in) + ["Assessment", "Condition", "Failure"]
    names += ["LaunchScenario"] * bool(proof.scenario) + ["Report", "Signature"]
    names += ["raised_in", "sight"] if site else ["sight"]
    return Template(_RULE.read_text(encoding="utf-8")).substitute(
        id=_literal(failure_id),
        names=", ".join(names if site else [name for name in names if name != "Condition"]),
        words=_literal(marks.words),
        pattern=_literal(marks.pattern),
        site_check="".join(f"    {line}\n" for line in _site_check(marks)),
        conditions="[Condition(SAME_PLACE, at_the_site)]" if site else "[]",
        same_place=f"SAME_PLACE = {_literal(f'It was raised in {code(site.function)}')}\n" if site else "",
        advice="".join(f"            {_literal(sentence)},\n" for sentence in advice_of(proof)),
        title=_literal(title_of(marks)),
        links="(" + "".join(f"{_literal(link)}," for link in links) + ")",
        fields="".join(f"    {line}\n" for line in fields),
    )


def subject_of(scenario: LaunchScenario) -> str:
    """Return what fails in a scenario: its `request`, its `client`, its `script` or its `launch`."""
    return next((name for name in ("request", "client", "script") if getattr(scenario, name)), "launch")


def title_of(marks: Marks) -> str:
    """Return a title, for the author to improve."""
    return code(marks.error.headline, 70) + (f" in {code(marks.site.function, 60)}" if marks.site else "")


def readme_text(failure_id: str, marks: Marks, proof: Proof, links: Sequence[str]) -> str:
    """Return the failure's page."""
    parts = [f"# {failure_id}", f"    {shorten(printable(marks.error.headline), 400)}"]
    if marks.site:
        parts.append(f"It is raised in {code(marks.site.function)}, in {code(marks.site.file)}.")
    parts.append(f"**What to do.** {' '.join(advice_of(proof))}")
    if scenario := proof.scenario:
        pair = f"It fails on {scenario.broken}, and works on {scenario.fixed}."
        run = listing(
            code(part, 600) for part in (scenario.command, scenario.request, scenario.client, scenario.script) if part
        )
        parts.append(f"**The reproducer** replays {run} on {code(scenario.gpu)}. {pair}")
    parts += ["\n".join(f"- {link}" for link in links)] if links else []
    return "\n\n".join(parts) + "\n"


def _site_check(marks: Marks) -> list[str]:
    if marks.site is None:
        return []
    if marks.needs_its_site:
        return [
            f"at_the_site = raised_in(seen.error, {_literal(marks.site.function)}, {_literal(marks.site.code)})",
            "if not at_the_site:  # the message alone could come from any bug",
            "    return None",
        ]
    return [
        f"at_the_site = raised_in(seen.error, {_literal(marks.site.function)})",
        "if at_the_site is False:",
        "    return None",
    ]


def _arguments(scenario: LaunchScenario) -> list[str]:
    return [f"    {name}={_literal(value)}," for name, value in dataclasses.asdict(scenario).items() if value]


def _literal(value: object) -> str:
    """A pattern is easier to edit as a raw string, where it can be one."""
    if isinstance(value, str) and "\\" in value and '"' not in value and value.isprintable() and value[-1] != "\\":
        return f'r"{value}"'
    is_plain = not isinstance(value, str) or (value.isascii() and '"' not in value)
    return json.dumps(value) if is_plain else repr(value)
