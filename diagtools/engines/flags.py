"""What the release tables say of an engine's flags, whichever release it is."""

from __future__ import annotations

import bisect
import functools
import json
import re
from collections import defaultdict
from typing import Any

from packaging.version import Version

from diagtools.engines.flag_aliases import SHORT_FLAGS, aliases, common_name
from diagtools.engines.release_tables import table_path

UNSET = "unset"  # the feature is off, or the engine chooses
COMPUTED = "?"
ANY_OTHER = "*"  # among an option's choices: it takes further names, such as a plug-in's
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")  # and not an address


@functools.cache
def defaults_table(engine: str) -> tuple[list[Version], dict[str, list[Any]]]:
    """Return the releases, and for each setting a flat list of pairs: a release's position, and its default."""
    table = json.loads(table_path(engine, "defaults").read_bytes())
    return list(map(Version, table["releases"].split())), table["defaults"]


@functools.cache
def choices_of(engine: str, release: Version | None) -> dict[str, set[str]]:
    """Return the names that each choice of backend or format takes in a release or, for any other build, in some."""
    table = json.loads(table_path(engine, "choices").read_bytes())
    releases, choices = table["releases"].split(), defaultdict(set)
    at = releases.index(str(release)) if str(release) in releases else None
    for row, steps in table["defaults"].items():
        # The steps say by turns that the name came and that it went.
        if at is None or bisect.bisect(steps[::2], at) % 2:
            option, _, name = row.partition("=")
            choices[option].add(name)
    return dict(choices)


def defaults_ever(engine: str, name: str) -> set[str]:
    """Return every literal default that a setting has had."""
    return set(defaults_table(engine)[1].get(name, ())[1::2]) - {None, UNSET, COMPUTED}


def fields_ever(engine: str) -> set[str]:
    """Return the options that some release has a field for."""
    return {name for name in defaults_table(engine)[1] if name.islower() and "." not in name}


@functools.cache
def options_ever(engine: str) -> frozenset[str]:
    """Return the options that some release takes, under all their names."""
    return frozenset(fields_ever(engine) | aliases(engine, None))


def starting_with(options: frozenset[str], start: str) -> set[str]:
    """Return the options that argparse would take a flag for: the one of that name, or all that start so."""
    if start in options or start.removeprefix("no_") in options:
        return {start}
    return {common_name(option) for option in options if option.startswith(start)}


@functools.lru_cache(4096)
def option_of(flag: str, engine: str | None) -> str:
    """Return the option that a flag sets. With an engine, the start of just one of its flags is that flag.

    >>> option_of("-tp", None), option_of("--mem-fraction", "sglang"), option_of("--max", "vllm")
    ('tensor_parallel_size', 'mem_fraction_static', 'max')
    """
    head, dot, tail = flag.partition(".")
    name = SHORT_FLAGS.get(head, head.lstrip("-")).replace("-", "_")
    if engine and head.startswith("--") and len(meant := starting_with(options_ever(engine), name)) == 1:
        name = meant.pop()
    return name + dot + tail.replace("-", "_")


def is_known(engine: str, flag: str) -> bool:
    """Return whether some release of the engine takes a flag."""
    return option_of(flag, engine).partition(".")[0].removeprefix("no_") in options_ever(engine)


def is_a_switch(engine: str, name: str) -> bool:
    """Return whether an option takes no value."""
    name = name if name in options_ever(engine) else name.removeprefix("no_")
    if defaults := defaults_ever(engine, name):
        return "." not in name and defaults <= {"true", "false"}
    return name in options_ever(engine) and name.startswith("enable_")


def takes_a_number(engine: str, name: str) -> bool:
    """Return whether every default that an option has had is a number or, if it has had none, its name says so."""
    if defaults := defaults_ever(engine, name):
        return all(map(_NUMBER.fullmatch, defaults))
    return name in options_ever(engine) and name.endswith(("_size", "_len", "_length"))
