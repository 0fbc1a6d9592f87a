"""Hold advice to the reporter's release: it must not name a flag or a variable that the release lacks."""

from __future__ import annotations

import re
from collections.abc import Iterable

from diagtools.analysis.settings.changed import lacks_setting
from diagtools.engines.registry import TITLES
from diagtools.engines.versions import release_of
from diagtools.facts.report import Report
from diagtools.util.text import code, listing, spans

# SGLang read its variables for a long time before it declared them, so its table proves nothing of those.
_NAME = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]+|\bVLLM_[A-Z0-9_]+[A-Z0-9]\b")
_ABOUT_ANOTHER_RELEASE = re.compile(r"[Uu]pgrade|\b[Ff]rom (?:\w+ )?\d+\.\d")
_OF_THE_ENGINE = re.compile(r"--|VLLM_")  # else the span is another program's command


def fitted_to_the_release(advice: Iterable[str], report: Report) -> tuple[str, ...]:
    """A sentence says which of its names the release lacks. If it lacks them all, the sentence goes, unless no
    advice would be left: a source checkout often bears the number of an older release."""
    release = release_of(report.system.package(report.engine or "").value)
    if release is None or report.engine is None:
        return tuple(advice)
    fitted, of_no_use = [], []
    for sentence in advice:
        commands = [text for text, is_code in spans(sentence) if is_code and _OF_THE_ENGINE.match(text)]
        names = list(dict.fromkeys(_NAME.findall(" ".join(commands))))
        lacking = [name for name in names if lacks_setting(report.engine, release, _as_in_the_table(name))]
        if not lacking or _ABOUT_ANOTHER_RELEASE.search(sentence):
            fitted.append(sentence)
            continue
        told = f"{sentence} ({TITLES[report.engine]} {release} has no {listing(map(code, lacking), 'or')}.)"
        if len(lacking) < len(names):
            fitted.append(told)
        else:
            of_no_use.append(told)
    return tuple(fitted or of_no_use)


def _as_in_the_table(name: str) -> str:
    return name.removeprefix("--").replace("-", "_")
