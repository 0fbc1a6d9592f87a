"""The clues of a crash, in sentences."""

from __future__ import annotations

from diagtools.analysis.clues.to_ask import ASK_XID, SIGNALS
from diagtools.analysis.settings.changed import ChangedSetting
from diagtools.facts.crash_site import crash_site
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code

_WHEN = {
    "import": "on import",
    "start-up": "at start-up",
    "load": "while loading the model",
    "warm-up": "while sizing the cache or warming up",
    "compile": "while compiling",
    "graph capture": "during graph capture",
    "serving": "while serving",
}
_RANKS_NAMED = 4


def where(diagnosis: Diagnosis) -> list[str]:
    """Return sentences that say where and when the crash happened, and in which process."""
    clues, report = diagnosis.clues, diagnosis.report
    site = crash_site(report)
    sentences = []
    if site:
        place = f"{site.file}:{site.line}" if site.line else site.file
        raiser = "" if clues.raised_by in (None, site.package) else f"; {code(clues.raised_by)} raised it"
        sentences.append(f"{code(site.function)} in {code(place)}{raiser}.")
    elif clues.raised_by:
        sentences.append(f"{code(clues.raised_by)} raised it.")
    if setting := ", ".join(filter(None, (_WHEN.get(clues.phase or ""), _in_which_process(diagnosis)))):
        sentences.append(f"It failed {setting}.")
    if clues.may_be_bystander and site:
        sentences.append("A device reports a fault at some later call, so this crash site may not be the cause.")
    if clues.signal:
        sentences.append(f"A process died of {clues.signal}: {SIGNALS[clues.signal]}.")
    return sentences


def _in_which_process(diagnosis: Diagnosis) -> str:
    """Return a phrase with the kind of process that failed and the names of its ranks, as far as they are known."""
    process, root = diagnosis.clues.process, diagnosis.report.root_error
    logged = root.processes if root else ()
    # A name that only repeats the kind of process is left out.
    names = [name for name in logged if name.lower() != (process or "").replace(" ", "").lower()]
    ranks = ", ".join(map(code, names[:_RANKS_NAMED]))
    if len(names) > _RANKS_NAMED:
        ranks += f", {len(names) - _RANKS_NAMED} more"
    if process:
        return f"in the {process} ({ranks})" if ranks else f"in the {process}"
    return f"in {ranks}" if ranks else ""


def changed(diagnosis: Diagnosis, most: int) -> str:
    """Return the settings that differ from their defaults, as one phrase. It names at most `most` of them."""
    settings = diagnosis.clues.changed_settings
    named = [_setting(setting) for setting in settings[:most]]
    if len(settings) > most:
        named.append(f"and {len(settings) - most} more")
    return ", ".join(named)


def _setting(setting: ChangedSetting) -> str:
    text = code(f"{setting.name}={setting.value}", 70)
    if setting.default not in (None, "unset", "false", "0"):
        text += f" (default {code(setting.default, 30)})"
    return text


def to_ask(diagnosis: Diagnosis) -> list[str]:
    """Return the questions to ask the reporter."""
    clues = diagnosis.clues
    if diagnosis.symptom:  # its own advice says how to narrow it down
        return [question for question in clues.ask if question != ASK_XID]
    questions = list(clues.ask)
    if clues.rerun:
        questions.append(clues.rerun)
    for kind, text in clues.ask_if.items():
        problem = "a hang" if kind == "hang" else kind
        questions.append(f"For {problem}: {_lower(text)}")
    return questions


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
