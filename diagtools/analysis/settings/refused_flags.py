"""Find the flags of a server's command that its parser would refuse, using the tables read from the releases."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterator

from packaging.version import Version

from diagtools.analysis.health import Remark
from diagtools.analysis.settings.changed import defaults_ever, lacks_setting
from diagtools.analysis.settings.flag_aliases import COMPLETE_FROM, aliases
from diagtools.engines.registry import SERVERS, TITLES
from diagtools.engines.release_tables import checked_releases, is_newer_than_checked
from diagtools.engines.versions import release_of
from diagtools.facts.fact import Fact
from diagtools.facts.launch import Launch
from diagtools.facts.report import Report
from diagtools.util.text import code

_SERVER_COMMANDS = (" serve", ".api_server", ".launch_server")
_OUR_OWN = ("architecture", "image")  # settings that no flag gave
_SIZE_OF_A_GROUP = re.compile(r"\w+_parallel_size|nnodes")
_NUMBER_OR_A_WORD_FOR_ONE = re.compile(r"\[?[-+]?\.?\d.*|auto|None")  # `32k` is one too
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")  # and not an address
_NEARLY_THE_SAME = 0.85
# The commonest flags of one engine, by the name that the other has for the same.
_COUNTERPARTS = {
    **dict.fromkeys(("tp", "tp_size"), "tensor_parallel_size"),
    **dict.fromkeys(("dp", "dp_size"), "data_parallel_size"),
    **dict.fromkeys(("pp", "pp_size"), "pipeline_parallel_size"),
    "model_path": "model",
    "context_length": "max_model_len",
    "max_model_len": "context_length",
}


def refused_flags(report: Report, except_in: str = "") -> Iterator[Remark]:
    """Yield a remark for each flag of a server's command that its release lacks, or that has a bad number.

    A flag that the text `except_in` names has been remarked on already.
    """
    engine = report.engine
    if engine not in SERVERS or not report.launches or not report.launches[0].command.endswith(_SERVER_COMMANDS):
        return
    if report.setting("model_type").value not in (None, "auto", "llm"):  # `sglang serve` then uses another parser
        return
    version = report.system.package(engine).value
    for flag in _typed_flags(report.launches[0]):
        if f"`{flag}" not in except_in and (remark := _refused(flag, engine, version)):
            yield remark
    defaults = defaults_ever(engine)
    for name, fact in report.launch_settings.items():
        if name.islower():
            yield from _bad_number(name, fact, defaults.get(name, ()))


def _typed_flags(launch: Launch) -> list[str]:
    flags = launch.flags
    if flags is None:  # a check that was stored before they were kept
        flags = tuple(_flag(name) for name in launch.settings if name.islower() and name not in _OUR_OWN)
    return list(dict.fromkeys(flag.partition(".")[0] for flag in flags))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@functools.lru_cache(16)
def _options(engine: str, release: Version | None) -> frozenset[str]:
    """Return the options that a release may take. With no release, those that any does."""
    fields = {name for name in defaults_ever(engine) if name.islower() and "." not in name}
    if release:
        fields = {name for name in fields if not lacks_setting(engine, release, name)}
    return frozenset(fields | aliases(engine, release))


def _takes(options: frozenset[str], name: str) -> bool:
    """argparse takes the start of a flag too. Whether a start is ambiguous, the tables cannot tell."""
    return any(option.startswith((name, name.removeprefix("no_") or name)) for option in options)


def _refused(flag: str, engine: str, version: str | None) -> Remark | None:
    release = release_of(version)
    if release is None or release not in checked_releases(engine) or release < COMPLETE_FROM[engine]:
        release = None
    options, name = _options(engine, release), flag.lstrip("-").replace("-", "_")
    title, shown = TITLES[engine], code(flag, 80)
    if not flag.startswith("--"):
        # vLLM has short flags, which the tables lack. SGLang has only -h.
        is_refused = name in options if engine == "vllm" else flag != "-h"
        text = f"{title} has no {shown}.{_suggestion(name, options)}"
    elif _takes(options, name):
        is_refused = engine == "sglang" and "_" in flag  # only vLLM's parser turns them into dashes
        text = f"{title} has no {shown}. Did you mean {code(_flag(name), 80)}?"
    elif _takes(_options(engine, None), name):
        is_refused, text = True, f"{title} {release} has no {shown}{_when(engine, name, release)}."
    elif owner := next((other for other in SERVERS if name in _options(other, None)), None):
        is_refused = True
        text = f"{title} has no {shown}, which is a flag of {TITLES[owner]}.{_suggestion(name, options)}"
    elif suggestion := _suggestion(name, options):
        is_refused, text = True, f"{title} has no {shown}.{suggestion}"
    else:
        return _unchecked(shown, title)
    if not is_refused:
        return None
    if is_newer_than_checked(engine, version):
        return _unchecked(shown, title, _suggestion(name, options))
    return Remark("unknown-flag", text, True)


def _unchecked(shown: str, title: str, suggestion: str = "") -> Remark:
    text = f"{shown} is not a flag that we know, so it was not checked. A plug-in or a newer {title} may have it."
    return Remark("unchecked-flag", text + suggestion, False)


def _suggestion(name: str, options: frozenset[str]) -> str:
    meant = difflib.get_close_matches(name, sorted(options), n=1, cutoff=_NEARLY_THE_SAME)
    if name not in options and _COUNTERPARTS.get(name) in options:
        meant = [_COUNTERPARTS[name]]
    return f" Did you mean {code(_flag(meant[0]), 80)}?" if meant else ""


def _when(engine: str, name: str, release: Version | None) -> str:
    """Say which releases have an option that this one lacks, as far as the tables tell."""
    name = name.removeprefix("no_")
    if release is None or name in aliases(engine, None) or name not in defaults_ever(engine):
        return ", though other releases do"
    listed = [other for other in checked_releases(engine) if other >= COMPLETE_FROM[engine]]
    having = [other for other in listed if not lacks_setting(engine, other, name)]
    if later := [other for other in having if other > release]:
        return f"; it comes in {later[0]}"
    return f"; the last release with it is {having[-1]}" if having else ", though older releases do"


def _bad_number(name: str, fact: Fact, defaults: tuple[str, ...]) -> Iterator[Remark]:
    if fact.value is None:
        return
    flag, given = code(_flag(name), 80), "nothing" if fact.value == "true" else code(fact.value, 40)
    takes_a_number = bool(defaults) and all(_NUMBER.fullmatch(default) for default in defaults)
    if _SIZE_OF_A_GROUP.fullmatch(name) and not fact.number:
        yield Remark("bad-value", f"{flag} takes a whole number from 1 up, and is given {given}.", True)
    elif takes_a_number and not _NUMBER_OR_A_WORD_FOR_ONE.fullmatch(fact.value):
        yield Remark("bad-value", f"{flag} takes a number, and is given {given}.", True)
