"""Find the reports that are about the same bug. A missed duplicate costs a minute; a wrong one hides a bug."""

from __future__ import annotations

import hashlib
import re
from typing import Literal

from diagtools.analysis.clues.crash import is_device_fault
from diagtools.facts.crash_site import crash_site
from diagtools.facts.logged_error import Error, Frame
from diagtools.tasks.triage.diagnosis import Diagnosis

Basis = Literal["known-failure", "same-crash", "alone"]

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
# `_normalized` has samples of these three.
_PATH = r"""(?x)
      (?<![\w.]) (?: [A-Za-z]: | ~ | \.\.? )? [/\\] [^\s'\",:()]+  # /a/b, C:\a, ~/a, ../a
    | (?<![\w./-]) [\w.-]{1,100} / [\w./-]+  # org/model
"""
_IDENTIFIER = r"""(?x)
      \b 0x[0-9a-fA-F]+  # address
    | \b [0-9a-f]{8} (?:-?[0-9a-f]{4}){2,} [0-9a-f-]*  # UUID or hash
    | <[a-z]+-\d+>  # redacted value
"""
_NUMBER = r"""(?x)
    (?<![\d]) (?<!float) (?<!int) (?<!fp) (?<!bf)  # float16 is a name
    -?\d+ (?:\.\d+)*
    (?: [ ]?[KMGT]i?B | [ ]bytes )?
"""
_VARYING = (
    (re.compile(_PATH), "PATH"),
    (re.compile(_IDENTIFIER), "0"),
    (re.compile(_NUMBER), "0"),
    (re.compile(r"0(?:, ?0)+,?"), "0"),
    (re.compile(r"\s+"), " "),
)


def group_of(diagnosis: Diagnosis, source: str) -> tuple[str, Basis]:
    """Return the id of the report's group, and why it is in that group."""
    if known := diagnosis.explanation:
        return known.id, "known-failure"
    error = diagnosis.report.root_error
    parts = _fingerprint(error, crash_site(diagnosis.report)) if error and not diagnosis.symptom else None
    if parts:
        return f"crash-{_digest(parts)}", "same-crash"
    return f"alone-{_digest([source])}", "alone"


def _fingerprint(error: Error, site: Frame | None) -> list[str] | None:
    if is_device_fault(error) or _SYMPTOM.search(error.headline):
        return None
    first_line = error.message.partition("\n")[0]
    message = _normalized(f"{first_line[:500]} {(error.telling_line or '')[:500]}")
    is_generic = _GENERIC.search(message) or sum(map(str.isalpha, message)) < _DISTINCTIVE
    frame = site or next((frame for frame in reversed(error.frames) if frame.package), None)
    if frame is None or (site is None and is_generic):
        return None if is_generic else [error.type or "", message]
    # Files move between folders, and lines within files.
    parts = [error.type or "", message, frame.package or "", frame.file.rpartition("/")[2], frame.function]
    if not is_generic:
        return parts
    # One function has several asserts and subscripts, and a shared layer is called by many models.
    callers = [
        frame.file for frame in error.frames if "/models/" in frame.file and not frame.file.endswith("/utils.py")
    ]
    return [*parts, _normalized(frame.code or str(frame.line)), error.frames[-1].function, *callers[-1:]]


def _normalized(text: str) -> str:
    """Return the text without the paths, ids and numbers that differ between reports of one bug.

    >>> _normalized("org/model in /home/a/m needs 1.5 GiB of float16 at 0x7f01 on <host-1>, shape [16, 4096].")
    'PATH in PATH needs 0 of float16 at 0 on 0, shape [0]'
    """
    for pattern, placeholder in _VARYING:
        text = pattern.sub(placeholder, text)
    return text.strip(" .")


def _digest(parts: list[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:12]
