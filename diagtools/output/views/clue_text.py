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
    clues, report = diagnosis.clues, diagnosis.report
    site, names = crash_site(report), report.root_error.processes if report.root_error else ()
    names = tuple(name for name in names if name.lower() != (clues.process or "").replace(" ", "").lower())
    sentences = []
    if site:
        raiser = f"; {code(clues.raised_by)} raised it" * (clues.raised_by not in (None, site.package))
        sentences.append(
            f"{code(site.function)} in {code(f'{site.file}:{site.line}' if site.line else site.file)}{raiser}."
        )
    elif clues.raised_by:
        sentences.append(f"{code(clues.raised_by)} raised it.")
    ranks = ", ".join(
        [*map(code, names[:_RANKS_NAMED]), *[f"{len(names) - _RANKS_NAMED} more"] * (len(names) > _RANKS_NAMED)]
    )
    process = f"in the {clues.process}" + f" ({ranks})" * bool(ranks) if clues.process else f"in {ranks}" * bool(ranks)
    if setting := ", ".join(filter(None, (_WHEN.get(clues.phase or ""), process))):
        sentences.append(f"It failed {setting}.")
    if clues.may_be_bystander and site:
        sentences.append("A device reports a fault at some later call, so this site may be a bystander.")
    if clues.signal:
        sentences.append(f"A process died of {clues.signal}: {SIGNALS[clues.signal]}.")
    return sentences


def changed(diagnosis: Diagnosis, most: int) -> str:
    settings = diagnosis.clues.changed_settings
    more = [f"and {len(settings) - most} more"] * (len(settings) > most)
    return ", ".join([*map(_setting, settings[:most]), *more])


def _setting(setting: ChangedSetting) -> str:
    default = f" (default {code(setting.default, 30)})" * (setting.default not in (None, "unset", "false", "0"))
    return code(f"{setting.name}={setting.value}", 70) + default


def to_ask(diagnosis: Diagnosis) -> list[str]:
    clues = diagnosis.clues
    if diagnosis.symptom:  # its own advice says how to narrow it down
        return [question for question in clues.ask if question != ASK_XID]
    rerun = [clues.rerun] if clues.rerun else []
    return [
        *clues.ask,
        *rerun,
        *(f"For {'a ' * (kind == 'hang')}{kind}: {_lower(text)}" for kind, text in clues.ask_if.items()),
    ]


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
