"""Which names of input files may be shown. Logs are often named after a host or an owner, and need not say so."""

from __future__ import annotations

import re

from diagtools.facts.redact.finder import ALIAS
from diagtools.facts.redact.name_meanings import words

_PLAIN_WORDS = words(
    "report reports issue issues comment title entry stdin example examples paste saved bug bugs crash error errors "
    "traceback stack stacks trace hang log logs out err stdout stderr output server engine worker rank node "
    "prefill decode router vllm sglang flashinfer torch cuda nccl gpu oom env collect check snapshot cluster dump "
    "launch start run dmesg nvidia smi topo pip list slurm docker compose deployment pod config flight recorder debug "
    "test full part file good bad old new before after first second other ours theirs mine working failing broken "
    "shared triage diagnosis result open closed one two three empty serve head client "
    "attention moe rope kernel memory shape same different pipe screenshot shot notes "
    "png jpg txt json jsonl md ipynb yaml yml gz bz xz zip tar pkl "
    "this the machine command set by hand"  # our own names for what is no file
)
_MOST_DIGITS = 8  # a date, a job or an issue, but no telephone number
_MOST_NUMBERS = 3  # four may be an address
# What we add to the name of an issue's part, and of a file that has a twin.
_ADDED = re.compile(r"(?: comment(?: \d+)?| title)?(?: \(\d+\))?$")


def is_a_plain_name(name: str) -> bool:
    """Return whether a file's name has only plain words, single letters and short numbers.

    >>> [is_a_plain_name(name) for name in ("server-2.log", "#27655 comment 1", "tanager.log", "10.0.0.7.log")]
    [True, True, False, False]
    """
    name = ALIAS.sub("", without_additions(name)).lower()
    numbers = re.findall(r"\d+", name)
    found = re.findall(r"[^\W\d_]+", name)
    letters = [word for word in found if word not in _PLAIN_WORDS]
    if len(numbers) > _MOST_NUMBERS or sum(map(len, numbers)) > _MOST_DIGITS:
        return False
    return len("".join(letters)) <= 1


def without_additions(name: str) -> str:
    """Return the name of the file that a part of a report came from."""
    return _ADDED.sub("", name)


def name_in_a_list(name: str, position: int) -> str:
    """Return what to call one of several inputs. Its position tells it from the others, and so may an issue's number.

    >>> name_in_a_list("good.log", 1), name_in_a_list("tanager.log", 2), name_in_a_list("acme/27655-tanager.txt", 3)
    ('good.log', '<file-2>', '<file-3> 27655')
    """
    if is_a_plain_name(name):
        return name
    numbers = re.findall(r"\d+", name.rpartition("/")[2])
    has_one_number = len(numbers) == 1 and 3 <= len(numbers[0]) <= 6
    return f"<file-{position}> {numbers[0]}" if has_one_number else f"<file-{position}>"
