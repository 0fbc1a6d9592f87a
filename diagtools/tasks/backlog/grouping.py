"""Which reports are of one bug. Two that are left apart cost a minute; two that are wrongly joined hide a bug."""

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
_SYMPTOM = re.compile(
    r"NCCL|[Tt]imed? ?out|out of memory|Connection (?:reset|closed|refused|error)|peer closed connection|Error code: 5"
    r"|probability tensor contains|No CUDA GPUs are available|cannot be accessed from Triton"
)
# Python's and torch's own words, which say nothing of where.
_GENERIC = re.compile(
    r"'NoneType'|index out of range|out of bounds|values to unpack|division (?:or modulo )?by zero|unsupported operand"
    r"|size of tensor|[Ss]izes? of tensors|shapes? |[Ss]ize mismatch|same device|same dtype"
    r"|[Ee]xpected (?:scalar|all|a |tensor)|(?:CUDA|HIP|CUDA driver) error|Error Internal|[Ff]ailed to compile"
    r"|validation errors? for|Ninja build failed|'(?:str|int|dict|list|tuple)' object"
)
_DISTINCTIVE = 40  # letters; a shorter message needs its site
_VARYING = (
    (re.compile(r"(?<![\w.])(?:[A-Za-z]:|~|\.\.?)?[/\\][^\s'\",:()]+|(?<![\w./-])[\w.-]{1,100}/[\w./-]+"), "PATH"),
    (re.compile(r"\b0x[0-9a-fA-F]+|\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){2,}[0-9a-f-]*|<[a-z]+-\d+>"), "0"),
    # float16 and float32 are names.
    (re.compile(r"(?<![\d])(?<!float)(?<!int)(?<!fp)(?<!bf)-?\d+(?:\.\d+)*(?: ?[KMGT]i?B| bytes)?"), "0"),
    (re.compile(r"0(?:, ?0)+,?"), "0"),
    (re.compile(r"\s+"), " "),
)


def group_of(diagnosis: Diagnosis, source: str) -> tuple[str, Basis]:
    if known := diagnosis.explanation:
        return known.id, "known-failure"
    error = diagnosis.report.root_error
    parts = _fingerprint(error, crash_site(diagnosis.report)) if error and not diagnosis.symptom else None
    return (f"crash-{_digest(parts)}", "same-crash") if parts else (f"alone-{_digest([source])}", "alone")


def _fingerprint(error: Error, site: Frame | None) -> list[str] | None:
    if is_device_fault(error) or _SYMPTOM.search(error.headline):
        return None
    message = _steady(f"{error.message.partition(chr(10))[0][:500]} {(error.telling_line or '')[:500]}")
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
    return [*parts, _steady(frame.code or str(frame.line)), error.frames[-1].function, *callers[-1:]]


def _steady(text: str) -> str:
    for pattern, stand_in in _VARYING:
        text = pattern.sub(stand_in, text)
    return text.strip(" .")


def _digest(parts: list[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:12]
