"""The output of `flashinfer collect-env` and `flashinfer show-config`.

A label means something only in its section.

>>> lines = [Line("dump", 1, "=== Version Info ==="), Line("dump", 2, "FlashInfer version: 0.6.6")]
>>> dump, length = read_flashinfer_dump(lines)
>>> dump.pip["flashinfer-python"].value, length
('0.6.6', 2)
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from diagtools.facts.fact import Fact
from diagtools.facts.system import Gpu, index_list, package_name
from diagtools.ingest.parse.dump.dump_builder import VERSION, Dump
from diagtools.ingest.parse.lines.report_lines import Line

_HEADING = r"={3,4} (.+) ={3,4}"
_COLLECT_ENV = (
    *("FlashInfer", "Python / Platform", "GPU / Driver", "CUDA Toolkit", "PyTorch", "cuDNN Frontend"),
    *("GPU Libraries: loaded vs on disk", "Relevant Packages"),
)
_SHOW_CONFIG = ("Version Info", "Torch Version Info")
_VARIABLES = "Environment Variables"  # both have one, and so has vLLM's dump
_PACKAGES = {
    "flashinfer": "flashinfer-python",
    "FlashInfer version": "flashinfer-python",
    "flashinfer-cubin": "flashinfer-cubin",
    "flashinfer-cubin version": "flashinfer-cubin",
    "flashinfer-jit-cache": "flashinfer-jit-cache",
    "flashinfer-jit-cache version": "flashinfer-jit-cache",
}
# A label, to our name for it and the part of the value that we keep.
_FIELDS = {
    "Python": ("python", VERSION),
    "Platform": ("arch", r".*\b(x86_64|aarch64|arm64|ppc64le)\b"),
    "OS": ("os", r"(.+)"),
    "Driver version": ("driver", VERSION),
    "torch": ("torch", VERSION),
    "Torch version": ("torch", VERSION),
    "torch.version.cuda": ("torch_cuda", VERSION),
}
_DETAILS = {
    "CUDA toolkit resolved by flashinfer JIT": ("flashinfer_nvcc", r".* \(version (\d[\d.]*)\)$"),
    "torch compiled archs": ("torch_archs", r"((?:sm|compute|gfx).*)"),
}
_GPU = r"GPU (\d{1,2}) \((CUDA|nvidia-smi) order\)"


def read_flashinfer_dump(lines: Sequence[Line]) -> tuple[Dump, int] | None:
    """Return the FlashInfer dump that starts at the first line and its number of lines, or None if none does.

    Its topology matrix is read separately.
    """
    first = re.fullmatch(_HEADING, lines[0].text.strip())
    if first is None or first[1] not in (*_COLLECT_ENV, *_SHOW_CONFIG):
        return None
    sections = (*(_COLLECT_ENV if first[1] in _COLLECT_ENV else _SHOW_CONFIG), _VARIABLES)
    dump, length, seen, ended = Dump(lines[0]), 1, [first[1]], False
    for position, line in enumerate(lines[1:], start=2):
        text = line.text.strip()
        if heading := re.fullmatch(_HEADING, text):
            if heading[1] not in sections or heading[1] in seen:
                break
            seen.append(heading[1])
            ended = False
        elif not text:
            ended = True
        elif ended or line.from_logger or text.startswith("```"):
            break
        elif entry := re.fullmatch(r"(\S[^:]{0,80}):(?: +(.*))?", text):
            _read_entry(dump, line, seen, entry[1].rstrip(), entry[2] or "")
        length = position
    return (dump, length) if dump.fields or dump.pip else None


def _read_entry(dump: Dump, line: Line, sections: Sequence[str], label: str, value: str) -> None:
    section, version = sections[-1], re.match(VERSION, value)
    if section == _VARIABLES:
        # show-config lists what FlashInfer worked out, and not what was set.
        if sections[0] in _COLLECT_ENV and re.fullmatch(r"\w+", label):
            hidden = Fact(None, line.place, note="the dump hides its value")
            dump.variables[label] = hidden if value == "<redacted>" else Fact(value, line.place)
        elif label == "FLASHINFER_CUDA_VERSION" and version:
            dump.details.machine["flashinfer_nvcc"] = Fact(version[1], line.place)
        elif (label, value) == ("NVCC found", "No"):  # the version above was then torch's
            dump.details.machine["flashinfer_nvcc"] = Fact(None, line.place, note="it finds no nvcc", gap="absent")
    elif section == "Relevant Packages" or label in _PACKAGES:
        name = _PACKAGES.get(label) or package_name(label)
        if version:
            dump.pip.setdefault(name, Fact(version[1], line.place))
        elif value.lower() == "not installed":
            dump.details.absent_packages += (name,)
    elif label in _FIELDS or label in _DETAILS:
        name, pattern = _FIELDS.get(label) or _DETAILS[label]
        if kept := re.match(pattern, value):
            facts = dump.fields if label in _FIELDS else dump.details.machine
            facts[name] = Fact(kept[1], line.place)
    elif label == "nvcc on PATH" and value == "not found":
        dump.fields["nvcc"] = Fact(None, line.place, note="no nvcc is on PATH", gap="absent")
    elif label == "nvcc version" and (release := re.search(r"V(\d[\d.]*)", value)):
        dump.fields.setdefault("nvcc", Fact(release[1], line.place))
    elif label == "CUDA_VISIBLE_DEVICES" and value != "<unset>":
        dump.variables[label] = Fact(value, line.place)
    elif gpu := re.fullmatch(_GPU, label):
        _read_gpu(dump, line, int(gpu[1]), value, by_cuda=gpu[2] == "CUDA")


def _read_gpu(dump: Dump, line: Line, index: int, value: str, *, by_cuda: bool) -> None:
    """CUDA counts only the visible GPUs, from 0; our indices are the machine's."""
    visible = index_list(dump.variables.get("CUDA_VISIBLE_DEVICES", Fact(None)).value) or ()
    if by_cuda and index < len(visible) and max(visible) < 100:
        index = visible[index]
    dump.gpus = {**(dump.gpus or {}), index: Gpu(index, re.split(r" \||,", value)[0], line.place)}
    if level := re.search(r"\| SM(\d{1,2})(\d) " if by_cuda else r", (\d{1,2})\.(\d),", value):
        dump.details.gpus[index] = {"compute_capability": Fact(f"{level[1]}.{level[2]}", line.place)}
