"""Fit advice to the reporter's release, so that it names no flag or variable that the release does not have."""

from __future__ import annotations

import re
from collections.abc import Iterable

from diagtools.analysis.settings.changed import lacks_setting
from diagtools.engines.registry import TITLES
from diagtools.engines.versions import release_of
from diagtools.facts.report import Report
from diagtools.util.text import code, listing, spans

# SGLang read its variables for a long time before it declared them, so its table says nothing about them.
_NAME = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]+|\bVLLM_[A-Z0-9_]+[A-Z0-9]\b")
_ABOUT_ANOTHER_RELEASE = re.compile(r"[Uu]pgrade|\b[Ff]rom (?:\w+ )?\d+\.\d")
_OF_THE_ENGINE = re.compile(r"--|VLLM_")  # else the span is another program's command


def fitted_to_the_release(advice: Iterable[str], report: Report) -> tuple[str, ...]:
    """Return the advice, with a note on each sentence that names a setting that the release does not have.

    If the release has none of a sentence's settings, the sentence is dropped, unless no advice would be left:
    a source checkout often has the number of an older release.
    """
    release = release_of(report.system.package(report.engine or "").value)
    if release is None or report.engine is None:
        return tuple(advice)
    fitted, useless = [], []
    for sentence in advice:
        commands = [text for text, is_code in spans(sentence) if is_code and _OF_THE_ENGINE.match(text)]
        names = list(dict.fromkeys(_NAME.findall(" ".join(commands))))
        lacking = [name for name in names if lacks_setting(report.engine, release, _as_in_the_table(name))]
        if not lacking or _ABOUT_ANOTHER_RELEASE.search(sentence):
            fitted.append(sentence)
            continue
        with_note = f"{sentence} ({TITLES[report.engine]} {release} has no {listing(map(code, lacking), 'or')}.)"
        if len(lacking) < len(names):
            fitted.append(with_note)
        else:
            useless.append(with_note)
    return tuple(fitted or useless)


def _as_in_the_table(name: str) -> str:
    return name.removeprefix("--").replace("-", "_")
