"""The clues of a crash, in sentences."""

from __future__ import annotations

from diagtools.analysis.clues.to_ask import SIGNALS
from diagtools.analysis.matching.findings import open_silent_failures
from diagtools.analysis.settings.changed import ChangedSetting, changed_defaults
from diagtools.engines.registry import TITLES
from diagtools.engines.release_tables import Column, built_for
from diagtools.facts.crash_site import crash_site
from diagtools.output.views.triage import stall_text
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import at_most, code, listing

_WHEN = {
    "import": "on import",
    "start-up": "at start-up",
    "load": "while loading the model",
    "warm-up": "while sizing the cache or warming up",
    "compile": "while compiling",
    "graph capture": "during graph capture",
    "serving": "while serving",
}
THINNED = "Ray merged lines of the traceback, so frames are missing or out of order."
_RANKS_NAMED, _DEFAULTS_NAMED = 4, 6
_PINS: dict[Column, str] = {"torch": "torch", "flashinfer": "FlashInfer", "cuda_major": "CUDA"}


def where(diagnosis: Diagnosis) -> list[str]:
    """Return sentences that say where and when the crash happened, and in which process."""
    clues, report = diagnosis.clues, diagnosis.report
    site = crash_site(report)
    sentences = []
    if site:
        place = f"{site.file}:{site.line}" if site.line else site.file
        raiser = "" if clues.raised_by in (None, site.package) else f"; {code(clues.raised_by)} raised it"
        sentences.append(f"{code(site.function)} in {code(place)}{raiser}.")
    elif report.root_error and report.root_error.raising_line:
        sentences.append(f"The line {code(report.root_error.raising_line)} raised it. {THINNED}")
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
    ranks = ", ".join(at_most(_RANKS_NAMED, map(code, names)))
    if process:
        return f"in the {process} ({ranks})" if ranks else f"in the {process}"
    return f"in {ranks}" if ranks else ""


def stall(diagnosis: Diagnosis) -> list[str]:
    """Return sentences on where the ranks wait or, if only the engine's message shows a hang, on that."""
    if diagnosis.stall:
        return stall_text.sentences(diagnosis.stall)
    if diagnosis.report_kind != "hang":
        return []
    return stall_text.from_messages(diagnosis.report)


def suspects(diagnosis: Diagnosis) -> list[str]:
    """Return sentences on the features to turn off first, and on silent failures that an unknown fact leaves open."""
    features = [suspect.feature for suspect in diagnosis.clues.suspects]
    sentences = [f"Worth turning off first: {listing(features)}."] if features else []
    if diagnosis.report_kind == "wrong-output":
        sentences += [
            f"It may be {code(one.id)}, which gives no error. Not known: {'; '.join(one.unknown)}."
            for one in open_silent_failures(diagnosis.report)
        ]
    return sentences


def regression(diagnosis: Diagnosis) -> list[str]:
    """Return sentences on the version that worked, and on the pins and defaults that changed since."""
    if (found := diagnosis.report.regression) is None:
        return []
    package, good, bad = found.package, found.good, found.bad
    sentences = [f"By the report, {TITLES.get(package) or code(package)} {code(good)} works and {code(bad)} does not."]
    moved = []
    for pin, title in _PINS.items():
        was = built_for(package, good, pin)
        now = built_for(package, bad, pin)
        if was and now and was != now:
            moved.append(f"{title} {code(was)} to {code(now)}")
    if moved:
        sentences.append(f"Its requirements changed: {listing(moved)}.")
    if defaults := changed_defaults(diagnosis.report, package, good, bad):
        named = at_most(
            _DEFAULTS_NAMED, (f"{code(name)} {code(was, 30)} to {code(now, 30)}" for name, was, now in defaults)
        )
        sentences.append(f"Defaults that the launch does not set changed: {listing(named)}.")
    return sentences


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
