"""Hold advice against the report before it is given: its engine, its release, its launch and what was tried."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from diagtools.analysis.settings.changed import lacks_setting
from diagtools.engines import flags
from diagtools.engines.flag_aliases import common_name
from diagtools.engines.registry import SERVERS, TITLES
from diagtools.engines.versions import release_of
from diagtools.facts.fact import Fact
from diagtools.facts.report import Report
from diagtools.facts.tried import KERNEL_LOG
from diagtools.util.text import code, listing, spans

# Samples: --enforce-eager, --moe-backend triton, NCCL_NVLS_ENABLE=0
_SETTING = re.compile(
    r"(?<![\w-])(?P<name>--[a-z][\w.-]*\w|[A-Z][A-Z0-9]*_[A-Z0-9_]*[A-Z0-9])(?:(?:=| (?!--))(?P<value>'[^']*'|\S+))?"
)
_ABOUT_ANOTHER_RELEASE = re.compile(r"[Uu]pgrade|\b[Ff]rom (?:\w+ )?\d+\.\d")
# Such a sentence names a setting to have it taken out or changed, or as a reason.
_DOES_NOT_SET = re.compile(r"(?i)\b(?:drop|remove|take|unset|without|leave|already|ignored)\b")
_A_LIMIT = re.compile(r"(?i)timeout|buffer_size|max_dispatch_tokens")
_LEAST = {"max_num_seqs": 1, "max_num_batched_tokens": 512, "chunked_prefill_size": 512}  # that is worth running
_VARIABLES_OF = {"VLLM_": "vllm", "SGLANG_": "sglang", "SGL_": "sglang"}


class _Named(NamedTuple):
    """A setting in a sentence of advice."""

    spelling: str
    name: str
    value: str | None  # "true" or "false" for a switch, and None where the sentence gives none


def fitted_to_the_report(advice: Iterable[str], report: Report) -> tuple[str, ...]:
    """Return the advice without what is for another engine, is in the launch already, or was tried in vain."""
    kept: list[tuple[str, list[_Named]]] = []
    spent = []
    for sentence in advice:
        named = _settings_in(sentence, report.engine)
        if named and all(_is_another_engines(one, report.engine) for one in named):
            continue
        if "Xid" in sentence and sentence.startswith("Look ") and report.has_tried(KERNEL_LOG):
            continue
        sets_them = not (_ABOUT_ANOTHER_RELEASE.search(sentence) or _DOES_NOT_SET.search(sentence))
        if named and sets_them and all(_is_spent(one, sentence, report) for one in named):
            spent += [code(one.spelling) for one in named]
        else:
            kept.append((sentence, named))
    if spent and not kept:
        return (f"The usual remedy, {listing(dict.fromkeys(spent), 'or')}, is set already or did not help.",)
    if kept:  # "Or ..." may have lost the sentence before it
        first, named = kept[0]
        kept[0] = re.sub(r"^Or (\w)", lambda word: word[1].upper(), first), named
    return _fitted_to_the_release(kept, report) or ("No remedy is known for this set-up.",)


def _settings_in(sentence: str, engine: str | None) -> list[_Named]:
    """A span that starts otherwise is another program's command."""
    commands = [text for text, is_code in spans(sentence) if is_code and _SETTING.match(text)]
    named = []
    for setting in (found for command in commands for found in _SETTING.finditer(command)):
        spelling, value = setting["name"], setting["value"]
        name = spelling if spelling.isupper() else common_name(flags.option_of(spelling, None))
        if value is None and engine and engine in SERVERS and flags.is_a_switch(engine, name):
            name, value = (name[3:], "false") if name.startswith("no_") else (name, "true")
        elif value and value.startswith("'{"):
            name, value = _only_member(name, value.strip("'"))
        named.append(_Named(spelling, name, value))
    return named


def _only_member(name: str, text: str) -> tuple[str, str | None]:
    try:
        value = json.loads(text)
    except ValueError:
        return name, None
    while isinstance(value, dict) and len(value) == 1:
        ((key, value),) = value.items()
        name += f".{key}"
    return name, value if isinstance(value, str) else json.dumps(value)


def _is_another_engines(setting: _Named, engine: str | None) -> bool:
    if engine not in SERVERS:
        return False
    if setting.spelling.isupper():
        return any(setting.spelling.startswith(start) and owner != engine for start, owner in _VARIABLES_OF.items())
    owners = [name for name in SERVERS if flags.is_known(name, setting.spelling)]
    return bool(owners) and engine not in owners


def _is_spent(setting: _Named, sentence: str, report: Report) -> bool:
    """Whether the failing run has this value or a stronger one, or the reporter says that it changes nothing."""

    def covers(value: str | None) -> bool:
        had, advised = Fact(value), Fact(setting.value)
        if had.number and advised.number and _A_LIMIT.search(setting.name):
            return had.number >= advised.number
        if had.number and advised.number and "or less" in sentence:
            return had.number <= advised.number
        if had.switch is not None and advised.switch is not None:
            return had.switch == advised.switch
        return value is not None and value.lower() == (setting.value or "").lower()

    tried = report.tried_in_vain(setting.name)
    if setting.value is None:  # "Lower `--max-num-seqs`"
        is_least = 0 < (report.setting(setting.name).number or 0) <= _LEAST.get(setting.name, 0)
        return sentence.startswith(("Lower", "Make")) and (is_least or bool(tried))
    in_force = (report.setting(setting.name), report.launch_settings.get(setting.name, Fact(None)))
    if any(fact.origin != "default" and covers(fact.value) for fact in in_force):
        return True
    return any(one.value is None or covers(one.value) for one in tried)


def _fitted_to_the_release(advice: list[tuple[str, list[_Named]]], report: Report) -> tuple[str, ...]:
    """Return the advice, with a note on each sentence that names a setting that the release does not have.

    If the release has none of a sentence's settings, the sentence is dropped, unless no advice would be left:
    a source checkout often has the number of an older release.
    """
    release = release_of(report.system.package(report.engine or "").value)
    if release is None or report.engine is None:
        return tuple(sentence for sentence, _ in advice)
    fitted, useless = [], []
    for sentence, named in advice:
        # SGLang read its variables for a long time before it declared them, so its table says nothing about them.
        spellings = (one.spelling.partition(".")[0] for one in named)
        names = list(dict.fromkeys(name for name in spellings if name.startswith(("--", "VLLM_"))))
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
    return name.removeprefix("--").removeprefix("no-").replace("-", "_")
