"""Which words of an error's message say what bug it is."""

from __future__ import annotations

import re

from diagtools.analysis.clues.crash import is_device_fault
from diagtools.facts.logged_error import Error

# Any bug in a rank or a kernel can end in these, wherever the next call happens to be.
# For example: RuntimeError: Connection reset by peer
_SYMPTOMS = (
    "NCCL",
    "[Tt]imed? ?out",
    "out of memory",
    "Connection (?:reset|closed|refused|error)",
    "peer closed connection",
    "Error code: 5",
    "probability tensor contains",
    "No CUDA GPUs are available",
    "cannot be accessed from Triton",
)
_SYMPTOM = re.compile("|".join(_SYMPTOMS))
# Python's and torch's own messages, which do not say where the error happened.
# For example: list index out of range
_GENERIC_MESSAGES = (
    "'NoneType'",
    "index out of range",
    "out of bounds",
    "values to unpack",
    "maximum recursion depth",
    "division (?:or modulo )?by zero",
    "unsupported operand",
    "size of tensor",
    "[Ss]izes? of tensors",
    "shapes? ",
    "[Ss]ize mismatch",
    "same device",
    "same dtype",
    "[Ee]xpected (?:scalar|all|a |tensor)",
    "(?:CUDA|HIP|CUDA driver) error",
    "Error Internal",
    "[Ff]ailed to compile",
    "validation errors? for",
    "Ninja build failed",
    "'(?:str|int|dict|list|tuple)' object",
)
_GENERIC = re.compile("|".join(_GENERIC_MESSAGES))
_DISTINCTIVE = 40  # letters; a shorter message needs its site
# What differs between the reports of one bug.
PATH = r"""(?x)
      (?<![\w.]) (?: [A-Za-z]: | ~ | \.\.? )? [/\\] [^\s'\",:()]+  # /a/b, C:\a, ~/a, ../a
    | (?<![\w./-]) [\w.-]{1,100} / [\w./-]+  # org/model
"""
IDENTIFIER = r"""(?x)
      \b 0x[0-9a-fA-F]+  # address
    | \b [0-9a-f]{8} (?:-?[0-9a-f]{4}){2,} [0-9a-f-]*  # UUID or hash
    | <[a-z]+-\d+>  # redacted value
"""
NUMBER = r"""(?x)
    (?<![\d]) (?<!float) (?<!int) (?<!fp) (?<!bf)  # float16 is a name
    -?\d+ (?:\.\d+)*
    (?: [ ]?[KMGT]i?B | [ ]bytes )?
"""


def has_many_causes(error: Error) -> bool:
    """Say whether unrelated bugs end in this error, wherever the next call happens to be."""
    return is_device_fault(error) or bool(_SYMPTOM.search(error.headline))


def is_generic(message: str) -> bool:
    """Say whether a message is too short or too common to name a bug without its crash site."""
    return bool(_GENERIC.search(message)) or sum(map(str.isalpha, message)) < _DISTINCTIVE
