"""Find the flags of a vLLM command that its parser would refuse, using the tables read from the releases."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator

from diagtools.analysis.health import Remark
from diagtools.analysis.settings.changed import defaults_ever
from diagtools.facts.fact import Fact
from diagtools.facts.report import Report
from diagtools.util.text import code

# These flags have no field in vLLM, so they are not in the tables. `architecture` and `image` are our own.
_WITHOUT_A_FIELD = ("config", "headless", "api_server_count", "grpc", "help", "architecture", "image")
_SIZE_OF_A_GROUP = re.compile(r"\w+_parallel_size|nnodes")
_NUMBER_OR_A_WORD_FOR_ONE = re.compile(r"[-+]?\.?\d.*|auto|None")  # `32k` is one too
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")  # and not an address
_NEARLY_THE_SAME = 0.85


def refused_flags(report: Report) -> Iterator[Remark]:
    """Yield a remark for each flag of a vLLM server command that is unknown or has a bad number."""
    if not report.launches or not report.launches[0].command.endswith((" serve", ".api_server")):
        return
    options = {name: values for name, values in defaults_ever("vllm").items() if name.islower()}
    for name, fact in report.launch_settings.items():
        if name.islower():
            yield from _unknown(name.partition(".")[0], [*options, *_WITHOUT_A_FIELD])
            yield from _bad_number(name, fact, options.get(name, ()))


def _flag(name: str) -> str:
    return code("--" + name.replace("_", "-"), 80)


def _unknown(name: str, known: list[str]) -> Iterator[Remark]:
    if any(option.startswith(name) for option in known):  # argparse takes the start of a flag too
        return
    if meant := difflib.get_close_matches(name, known, n=1, cutoff=_NEARLY_THE_SAME):
        yield Remark("unknown-flag", f"vLLM has no {_flag(name)}. Did you mean {_flag(meant[0])}?", True)
    else:
        text = (
            f"{_flag(name)} is not a flag that we know, so it was not checked. A plug-in or a newer vLLM may have it."
        )
        yield Remark("unchecked-flag", text, False)


def _bad_number(name: str, fact: Fact, defaults: tuple[str, ...]) -> Iterator[Remark]:
    if fact.value is None:
        return
    given = "nothing" if fact.value == "true" else code(fact.value, 40)
    takes_a_number = bool(defaults) and all(_NUMBER.fullmatch(default) for default in defaults)
    if _SIZE_OF_A_GROUP.fullmatch(name) and not fact.number:
        yield Remark("bad-value", f"{_flag(name)} takes a whole number from 1 up, and is given {given}.", True)
    elif takes_a_number and not _NUMBER_OR_A_WORD_FOR_ONE.fullmatch(fact.value):
        yield Remark("bad-value", f"{_flag(name)} takes a number, and is given {given}.", True)
