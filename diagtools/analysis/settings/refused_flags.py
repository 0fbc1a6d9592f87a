"""Find the flags of a server's command that its parser would refuse, using the tables read from the releases."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterator

from packaging.version import Version

from diagtools.analysis.health import Remark
from diagtools.analysis.settings.changed import lacks_setting
from diagtools.engines import flags
from diagtools.engines.flag_aliases import COMPLETE_FROM, SHORT_FLAGS, aliases, common_name
from diagtools.engines.registry import SERVERS, TITLES
from diagtools.engines.release_tables import checked_releases, is_newer_than_checked
from diagtools.engines.versions import release_of
from diagtools.facts.fact import Fact
from diagtools.facts.launch import IMAGE, NO_VALUE, SERVER_COMMANDS, Launch, flag_of
from diagtools.facts.report import Report
from diagtools.util.text import code, listing

# These remarks are no problem for sure, but with one of them a launch is not called healthy.
UNCHECKED = ("unchecked-flag", "unchecked-value")
_OUR_OWN = ("architecture", IMAGE)  # settings that no flag gave
_SIZE_OF_A_GROUP = re.compile(r"\w+_parallel_size|nnodes")
_NUMBER_OR_A_WORD_FOR_ONE = re.compile(r"\[?[-+]?\.?\d.*|auto|None")  # `32k` is one too
_IN_ANY_CASE = re.compile(r"(?:attention|attn|moe|linear|mamba\w*)_backend$")  # in vLLM
_MOST_NAMED = 8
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
    """Yield a remark for each flag of a server's command that its release lacks, or that has a bad value.

    A flag or a value that the text `except_in` names has been remarked on already.
    """
    engine = report.engine
    if engine not in SERVERS or not report.launches or not report.launches[0].command.endswith(SERVER_COMMANDS):
        return
    if report.setting("model_type").value not in (None, "auto", "llm"):  # `sglang serve` then uses another parser
        return
    version = report.system.package(engine).value
    for flag in _typed_flags(report.launches[0]):
        if f"`{flag}" not in except_in and (remark := _refused(flag, engine, version)):
            yield remark
    for name, fact in report.launch_settings.items():
        if name.islower():
            yield from _bad_number(engine, name, fact)
        if code(fact.value) not in except_in:
            yield from _bad_choice(engine, version, name, fact)


def refused_in(report: Report, message: str) -> tuple[str, ...]:
    """Return what the tables know of the flags and values that a parser's error names.

    There is nothing for another program's parser, such as a benchmark's.
    """
    engine = report.engine or ""
    version = report.system.package(engine).value
    named = re.findall(r"(?<![\w-])--[a-z][\w-]+", message.partition("choose from")[0])[:_MOST_NAMED]
    typed = _typed_flags(report.launches[0]) if report.launches else []
    remarks = [remark for remark in refused_flags(report) if remark.is_problem]
    said = [remark.text for remark in remarks if any(f"`{flag}`" in remark.text for flag in named)]
    if said or _checked(engine, version):
        return tuple(said)
    # The release is not known, but the parser has said that it lacks the flag.
    lacking = [flag for flag in named if flag in typed and "unrecognized arguments" in message]
    return tuple(filter(None, (_releases_with(engine, flag) for flag in lacking)))


def _releases_with(engine: str, flag: str) -> str | None:
    name = flag.lstrip("-").replace("-", "_")
    if name not in flags.defaults_table(engine)[1]:
        return None
    listed, having = _complete_releases(engine), _releases_having(engine, name)
    if not having or having == listed:
        return None
    last = "on" if having[-1] == listed[-1] else f"to {having[-1]}"
    return f"{TITLES[engine]} has {code(flag, 80)} from {having[0]} {last}."


def _complete_releases(engine: str) -> list[Version]:
    """Return the releases of which the tables have every flag."""
    return [release for release in checked_releases(engine) if release >= COMPLETE_FROM[engine]]


def _releases_having(engine: str, name: str) -> list[Version]:
    return [release for release in _complete_releases(engine) if not lacks_setting(engine, release, name)]


def _typed_flags(launch: Launch) -> list[str]:
    typed = launch.flags
    if typed is None:  # a check that was stored before they were kept
        typed = tuple(_flag(name) for name in launch.settings if name.islower() and name not in _OUR_OWN)
    return list(dict.fromkeys(flag.partition(".")[0] for flag in typed))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@functools.lru_cache(16)
def _options(engine: str, release: Version | None) -> frozenset[str]:
    """Return the options that a release may take. With no release, those that any does."""
    if release is None:
        return flags.options_ever(engine)
    fields = {name for name in flags.fields_ever(engine) if not lacks_setting(engine, release, name)}
    return frozenset(fields | aliases(engine, release))


def _checked(engine: str, version: str | None) -> Version | None:
    """Return the release, if the tables have all its flags."""
    release = release_of(version)
    return release if release in _complete_releases(engine) else None


def _takes(options: frozenset[str], name: str) -> bool:
    """argparse takes the start of a flag too."""
    return any(option.startswith((name, name.removeprefix("no_") or name)) for option in options)


def _refused(flag: str, engine: str, version: str | None) -> Remark | None:
    release = _checked(engine, version)
    options, name = _options(engine, release), flag.lstrip("-").replace("-", "_")
    title, shown = TITLES[engine], code(flag, 80)
    if not flag.startswith("--"):
        # vLLM has short flags, which the tables lack. SGLang has only -h.
        is_refused = name in options if engine == "vllm" else flag != "-h"
        if engine == "vllm" and not is_refused and flag not in SHORT_FLAGS and not flag.startswith("-O"):
            return _unchecked(shown, title)
        text = f"{title} has no {shown}.{_suggestion(name, options)}"
    elif len(meant := flags.starting_with(options, name)) > 1:
        fits = listing(code(_flag(option)) for option in sorted(meant)[:3])
        text = f"{shown} is the start of {len(meant)} flags of {title}, such as {fits}. Write it out."
        return Remark("ambiguous-flag", text, True) if release else Remark("unchecked-flag", text, False)
    elif meant and name not in meant and common_name(flags.option_of(flag, engine)) not in meant:
        text = f"{shown} means {code(_flag(min(meant)))} only in some releases, so it was not checked. Write it out."
        return Remark("unchecked-flag", text, False)
    elif _takes(options, name):
        is_refused = engine == "sglang" and "_" in flag  # only vLLM's parser turns them into dashes
        text = f"{title} has no {shown}. Did you mean {code(_flag(name), 80)}?"
    elif _takes(_options(engine, None), name):
        is_refused = True
        text = f"{title} {release} has no {shown}{_when(engine, name, release)}."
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
    if release is None or name in aliases(engine, None) or name not in flags.defaults_table(engine)[1]:
        return ", though other releases do"
    having = _releases_having(engine, name)
    if later := [other for other in having if other > release]:
        return f"; it comes in {later[0]}"
    return f"; the last release with it is {having[-1]}" if having else ", though older releases do"


def _bad_number(engine: str, name: str, fact: Fact) -> Iterator[Remark]:
    if fact.value is None and fact.note != NO_VALUE:
        return
    flag = code(_flag(name), 80)
    given = "nothing" if fact.value in ("true", None) else code(fact.value, 40)
    if _SIZE_OF_A_GROUP.fullmatch(name) and not fact.number:
        yield Remark("bad-value", f"{flag} takes a whole number from 1 up, and is given {given}.", True)
    elif flags.takes_a_number(engine, name) and not _NUMBER_OR_A_WORD_FOR_ONE.fullmatch(fact.value or ""):
        yield Remark("bad-value", f"{flag} takes a number, and is given {given}.", True)


def _bad_choice(engine: str, version: str | None, name: str, fact: Fact) -> Iterator[Remark]:
    release = _checked(engine, version)
    choices = flags.choices_of(engine, release).get(name.removeprefix("kernel_config."))
    if fact.value is None or not choices:
        return
    names = {choice: choice for choice in choices - {flags.ANY_OTHER}}
    value = fact.value
    if engine == "vllm" and _IN_ANY_CASE.search(name.lower()):
        names = {choice.lower(): choice for choice in names}
        value = value.lower().replace("-", "_")
    if value in names or (engine == "vllm" and value in ("auto", "None", "none", "")):
        return
    meant = difflib.get_close_matches(value.lower(), {key.lower() for key in names}, n=1)
    if meant:
        hint = f"Did you mean {code(next(choice for choice in names.values() if choice.lower() == meant[0]))}?"
    else:
        more = ["others"] if len(names) > _MOST_NAMED else []
        hint = f"It has {listing([*map(code, sorted(names.values())[:_MOST_NAMED]), *more])}."
    given = "nothing" if value == "true" else code(fact.value, 40)
    is_a_known_release = release_of(version) is not None and not is_newer_than_checked(engine, version)
    if flags.ANY_OTHER in choices or not is_a_known_release:
        text = f"{code(flag_of(name))} is given {given}, which we do not know. A plug-in or a newer build may have it."
        yield Remark("unchecked-value", f"{text} {hint}", False)
    elif release:
        yield Remark("bad-value", f"{TITLES[engine]} {release} has no {given} for {code(flag_of(name))}. {hint}", True)
