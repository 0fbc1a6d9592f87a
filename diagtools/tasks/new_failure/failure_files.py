"""The text of a failure that is made from a report. The report's words enter its rule only as string literals."""

from __future__ import annotations

import dataclasses
import json
import shlex
from collections.abc import Sequence

from diagtools.analysis.matching.failure import LaunchScenario
from diagtools.engines.registry import SERVERS, TITLES
from diagtools.facts.launch import Launch, change_in_words, flag_of, is_variable
from diagtools.facts.logged_error import Error
from diagtools.facts.report import Report
from diagtools.tasks.new_failure.error_marks import Marks
from diagtools.tasks.new_failure.proven_launch import Proof
from diagtools.util.text import code, listing, printable, shorten

_RULE = '''"""Made from a report. Write the title, the cause and the advice in your own words."""

from diagtools.rules import {names}

FAILURE = Failure(
{fields}
)
'''
_FRAMES, _MESSAGE_LINES, _LONGEST_LINE = 8, 12, 600
NO_FIX = "This error has been seen before, but its fix is not written down here."


def example_text(report: Report, marks: Marks) -> str:
    """Return a short report with the versions, the launch and the end of the root error's traceback."""
    lines = ["An example that was cut from a report, and redacted.", "", *_versions_and_gpus(report), ""]
    if report.launches:
        lines += [_as_typed(report.launches[0]), ""]
    lines += _end_of_the_traceback(marks)
    lines += _start_of_the_message(marks.error, marks.words)
    return "\n".join(lines) + "\n"


def _versions_and_gpus(report: Report) -> list[str]:
    lines = []
    if torch := report.system.package("torch").value:
        lines.append(f"PyTorch version: {torch}")
    if python := report.system.python.value:
        lines.append(f"Python version: {python}")
    if report.gpus_in_use:
        lines.append("GPU models and configuration:")
        lines += [f"GPU {index}: {gpu.name}" for index, gpu in enumerate(report.gpus_in_use)]
    for name in TITLES:
        if version := report.system.package(name).value:
            lines.append(f"[pip3] {name}=={version}")
    return lines


def _end_of_the_traceback(marks: Marks) -> list[str]:
    """The crash site is kept, however far up it is."""
    frames = marks.error.frames
    lines = ["Traceback (most recent call last):"] if frames else []
    for index, frame in enumerate(frames):
        if index < len(frames) - _FRAMES and frame is not marks.site:
            continue
        file = f"site-packages/{frame.file}" if frame.package else frame.file
        lines.append(f'  File "{file}", line {frame.line}, in {frame.function}')
        if frame.code:
            lines.append(f"    {frame.code}")
    return lines


def _start_of_the_message(error: Error, words: str) -> list[str]:
    """The line that has the signature's words is kept, however far down it is."""
    text = error.text
    if error.type and not error.type.endswith(("Error", "Exception")):
        # The facts do not keep a class's module, without which a name such as OutOfResources is not read as an error.
        text = f"module.{text}"
    lines = text.splitlines()
    with_the_words = [line for line in lines[_MESSAGE_LINES:] if words in line]
    return [shorten(line, _LONGEST_LINE) for line in lines[:_MESSAGE_LINES] + with_the_words[:1]]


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
    names = ["Failure", "Signature"]
    fields = [
        f"id={_literal(failure_id)},",
        f"title={_literal(title_of(marks))},",
        'cause="The cause is not written down here.",',
        *_tuple_field("links", [_literal(link) for link in links]),
        *_tuple_field("signatures", [_signature(failure_id, marks)]),
    ]
    if marks.site:
        names.append("CrashSite")
        function = _literal(marks.site.function)
        if marks.needs_its_site:
            fields.append(f"crash_site=CrashSite({function}, line={_literal(marks.site.code)}),")
        else:
            fields.append(f"crash_site=CrashSite({function}, required=False),")
    fields += _tuple_field("advice", [_literal(sentence) for sentence in advice_of(proof)])
    if report.engine in SERVERS:
        fields.append(f"engines=({_literal(report.engine)},),")
    if report.platform not in (None, "cuda"):
        fields.append("any_platform=True,")
    for package, release in proof.fixed_in.items():
        names.append("Affected")
        fields.append('# "0" stands for the first affected release, which is not known.')
        fields.append(f'affected=(Affected({_literal(package)}, "0", {_literal(release)}),),')
    if proof.scenario:
        names.append("LaunchScenario")
        fields += ["launch_scenario=LaunchScenario(", *_arguments(proof.scenario), "),"]
    else:
        fields.append(f"why_no_reproducer={_literal(proof.why_not)},")
    return _RULE.format(names=", ".join(sorted(names)), fields="\n".join(f"    {line}" for line in fields))


def _signature(name: str, marks: Marks) -> str:
    return f"Signature({_literal(name)}, ({_literal(marks.words)},), {_literal(marks.pattern)})"


def _tuple_field(name: str, items: Sequence[str]) -> list[str]:
    if not items:
        return [f"{name}=(),"]
    return [f"{name}=(", *(f"    {item}," for item in items), "),"]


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
        replayed = (scenario.command, scenario.request, scenario.client, scenario.script)
        run = listing(code(part, 600) for part in replayed if part)
        parts.append(f"**The reproducer** replays {run} on {code(scenario.gpu)}. {pair}")
    if links:
        parts.append("\n".join(f"- {link}" for link in links))
    return "\n\n".join(parts) + "\n"


def _arguments(scenario: LaunchScenario) -> list[str]:
    return [f"    {name}={_literal(value)}," for name, value in dataclasses.asdict(scenario).items() if value]


def _literal(value: object) -> str:
    """A pattern is easier to edit as a raw string, where it can be one."""
    if not isinstance(value, str):
        return json.dumps(value)
    if '"' in value:
        return repr(value)
    if "\\" in value and value.isprintable() and not value.endswith("\\"):
        return f'r"{value}"'
    return json.dumps(value) if value.isascii() else repr(value)
