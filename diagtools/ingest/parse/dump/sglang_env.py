"""The dump of `python -m sglang.check_env`. Its labels are bare words, so they count only within the dump.

>>> texts = ["Python: 3.11.9 (main)", "CUDA available: True", "GPU 0,1: NVIDIA L4", "PyTorch: 2.7.1", "sglang: 0.4.9"]
>>> dump, length = read_check_env([Line("dump", number, text) for number, text in enumerate(texts, 1)])
>>> dump.fields["python"].value, dump.gpus[1].name, dump.pip["sglang"].value, length
('3.11.9', 'NVIDIA L4', '0.4.9', 5)
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from diagtools.facts.fact import Fact
from diagtools.facts.system import Gpu, package_name
from diagtools.ingest.parse.dump.dump_builder import VERSION, Dump
from diagtools.ingest.parse.lines.report_lines import Line
from diagtools.util.lazy_pattern import lazy_pattern

_ENTRY = lazy_pattern(r"([A-Za-z][\w ,.-]{0,250}): +(\S.*)")
_AVAILABLE = lazy_pattern(r"([A-Z]{3,4}) available: +(True|False)")
_GPUS = lazy_pattern(r"GPU (?P<indices>\d{1,3}(?:,\d{1,3})*)(?P<capability> Compute Capability)?")
_FIELDS = {
    "Python": ("python", VERSION),
    "PyTorch": ("torch", VERSION),
    "CUDA Driver Version": ("driver", VERSION),
    "NVCC": ("nvcc", r".*, V(\d[\d.]*)"),
}
_PACKAGE = lazy_pattern(r"[a-z][\w.-]*")


def read_check_env(lines: Sequence[Line]) -> tuple[Dump, int] | None:
    """Return the SGLang dump that starts at this line and its number of lines, or None if none does.

    Its topology matrix is read separately.
    """
    written = [(position, line) for position, line in enumerate(lines) if line.text.strip()]
    if lines[0].text.strip().startswith("Python:"):
        written_from_second = written[1:]
    else:  # the first line was lost; torch's own dump says "Is CUDA available"
        written_from_second = written if any(line.text.strip().startswith("GPU 0") for _, line in written[1:2]) else []
    available = _AVAILABLE.fullmatch(written_from_second[0][1].text.strip()) if written_from_second else None
    if available is None:
        return None
    dump = Dump(lines[0])
    length = 0
    is_cuda = available[1] == "CUDA"
    for position, line in written:
        entry = _ENTRY.fullmatch(line.text.strip())
        if entry is None or not _belongs(entry[1], dump):
            break
        _read_entry(dump, line, entry[1], entry[2], is_cuda=is_cuda)
        length = position + 1
    if is_cuda:
        dump.details.machine["cuda_available"] = Fact(available[2], written_from_second[0][1].place)
    return (dump, length) if length else None


def _belongs(label: str, dump: Dump) -> bool:
    """Only packages follow PyTorch, so a log or a second dump right below is left alone."""
    return bool(_PACKAGE.fullmatch(label)) if "torch" in dump.fields else not label.endswith(("Error", "Exception"))


def _read_entry(dump: Dump, line: Line, label: str, value: str, *, is_cuda: bool) -> None:
    if label in _FIELDS:
        name, pattern = _FIELDS[label]
        kept = re.match(pattern, value)
        dump.fields[name] = Fact(kept[1] if kept else None, line.place)
    elif gpus := _GPUS.fullmatch(label):
        for index in map(int, gpus["indices"].split(",")):
            if not gpus["capability"]:
                dump.gpus = {**(dump.gpus or {}), index: Gpu(index, value, line.place)}
            # ROCm prints its own architecture number under the same label.
            elif is_cuda and re.fullmatch(r"\d{1,2}\.\d", value):
                dump.details.gpus[index] = {"compute_capability": Fact(value, line.place)}
    # "Module Not Found" proves nothing: a package whose own import fails gets it too.
    elif _PACKAGE.fullmatch(label) and (version := re.fullmatch(VERSION, value)):
        dump.pip[package_name(label)] = Fact(version[1], line.place)
