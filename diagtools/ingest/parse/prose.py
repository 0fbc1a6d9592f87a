"""What a sentence says of the code that it introduces."""

from __future__ import annotations

import re

from diagtools.engines.registry import ANY_SERVER
from diagtools.ingest.parse.shell_command import ENGINE_COMMAND

ENGINE_VARIABLE = r"(?:VLLM|SGLANG|SGL|FLASHINFER|NCCL|GLOO|CUDA|TORCH|PYTORCH|HF)_[A-Z0-9_]+"
MENTION = re.compile(rf"\b(?P<name>{ENGINE_VARIABLE})=(?P<value>[\w.,:/+-]*\w)")

_NOT_THE_FAILING_RUN = re.compile(
    r"\b(?:could|can|would) you\b"  # a request
    r"|\byou (?:can|could|should|may|might)\b"  # advice
    r"|\bplease try\b|^try \w"
    r"|work[- ]?around"
    r"|\bworks\b|\bworked\b|\bworking (?:command|config)"  # a run that worked
    r"|goes away|\bfix(?:es|ed)? (?:it|this|by)\b"  # a fix
    r"|\bsuggest"
    r"|\bno (?:error|crash|problem)|\bruns fine"
    r"|\bshould i\b|\bhave(?:n't| not) (?:tried|set)",  # not tried yet
    re.IGNORECASE,
)
# What worked at another time or on another release is the run that fails now.
_WORKED_BEFORE = re.compile(
    rf"""(?:worked|works) (?:[ ]fine|[ ]well)? [ ] (?: before | previously | earlier | until | yesterday
                                                 | (?:on|in|with|under)[ ](?:(?:{ANY_SERVER})[ ])?`?v?\d+\.\d )
      | (?:previously|no[ ]longer) [ ] work(?:s|ed)""",
    re.IGNORECASE | re.VERBOSE,
)
_FAILS = re.compile(
    r"\bfail|\bcrash(?<!no crash)|\bdies\b|\bbreaks\b"
    r"|\breproduc|\bnot work"
    r"|\berror(?<!no error)(?! goes)",  # but not "the error goes away"
    re.IGNORECASE,
)


def is_script_comment(text: str) -> bool:
    """Return whether a line is a comment in a script, and not a Markdown heading such as `## Steps`."""
    return text.startswith("#") and not text.startswith("##")


def suggests(text: str) -> bool | None:
    """Return whether a sentence introduces a suggestion or a run that worked, or None if it does not say.

    >>> suggests("Could you try this?"), suggests("It works with one GPU, but this fails:")
    (True, False)
    >>> suggests("This worked on vLLM 0.10:"), suggests("and then")
    (False, None)
    """
    text = _WORKED_BEFORE.sub("fails", text)
    hedge = max((match.end() for match in _NOT_THE_FAILING_RUN.finditer(text)), default=-1)
    failure = max((match.end() for match in _FAILS.finditer(text)), default=-1)
    if hedge >= 0:
        # In "it works with X, but this fails:", the last verdict is the one that introduces the code.
        return hedge > failure or bool(re.search("work[- ]?around|you try", text, re.IGNORECASE))
    new_subject = text.startswith("##") or (text[0].isupper() and text[-1] in ".:?")
    return False if failure >= 0 or new_subject else None


def inline_command(text: str) -> str | None:
    """Return the launch command inside a sentence, in backticks or after a colon, or None if it has none.

    >>> inline_command("When I run `vllm serve org/m -tp 4` it dies.")
    'vllm serve org/m -tp 4'
    """
    command = ENGINE_COMMAND.search(text)
    if command is None or is_script_comment(text) or text.endswith("?"):
        return None
    quoted = next((span for span in text.split("`")[1::2] if ENGINE_COMMAND.search(span)), None)
    _, colon, after = text.partition(": ")
    return quoted or (after if colon and command.start() >= len(text) - len(after) else None)
