"""The dumps of vLLM's and torch's collect_env, in the old layout and the new, and of `diagtools collect`.

>>> lines = [
...     Line("dump", 1, "PyTorch version              : 2.8.0+cu128"),
...     Line("dump", 2, "GPU 0: NVIDIA H200"),
...     Line("dump", 3, "[pip3] flashinfer-python==0.3.1"),
... ]
>>> (dump,), _ = read_dumps(lines)
>>> dump.fields["torch"].value, dump.gpus[0].name, dump.pip["flashinfer-python"].value
('2.8.0+cu128', 'NVIDIA H200', '0.3.1')
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

from diagtools.engines.registry import ANY_SERVER
from diagtools.facts.fact import Fact
from diagtools.facts.system import UNNAMED, Gpu, package_name
from diagtools.facts.topology import Topology
from diagtools.ingest.parse.dump.dump_builder import VERSION, Dump, version_on
from diagtools.ingest.parse.dump.dump_details import NvLinks, gap_in
from diagtools.ingest.parse.dump.flashinfer_env import read_flashinfer_dump
from diagtools.ingest.parse.dump.sglang_env import read_check_env
from diagtools.ingest.parse.dump.topo_matrix import is_matrix_header, read_matrix, read_p2p
from diagtools.ingest.parse.lines.report_lines import Line
from diagtools.util.lazy_pattern import lazy_pattern
from diagtools.util.text import code

_ARCH_NAME = "(x86_64|aarch64|arm64|ppc64le|s390x|riscv64)"
# A dump's label, to our name for it and the part of the value that we keep.
_FIELDS = {
    "os": ("os", r"(.+)"),
    "model name": ("cpu", r"(.+)"),
    "architecture": ("arch", _ARCH_NAME + "$"),
    "python version": ("python", VERSION),
    "nvidia driver version": ("driver", VERSION),
    "cuda used to build pytorch": ("torch_cuda", VERSION),
    "rocm used to build pytorch": ("torch_rocm", VERSION),
    "cuda runtime version": ("nvcc", VERSION),  # both collectors read this from the nvcc on PATH
    "pytorch version": ("torch", VERSION),
    "vllm version": ("vllm", VERSION),
}
# lscpu prints its labels in the machine's language.
_TRANSLATIONS = {
    **dict.fromkeys(("架构", "架構", "アーキテクチャ", "아키텍처", "architektur", "architektura"), "architecture"),
    **dict.fromkeys(("arquitectura", "arquitetura", "architettura", "архитектура"), "architecture"),
    **dict.fromkeys(("型号名称", "型號名稱", "モデル名", "모델 이름", "modellname", "nom de modèle"), "model name"),
    **dict.fromkeys(("nombre del modelo", "nome do modelo", "nome modello", "имя модели"), "model name"),
}
_LABELS = {*_FIELDS, "gpu models and configuration", "python platform"}
_GPU = lazy_pattern(
    r"GPU (?:(?P<first>\d{1,2})-)?(?P<index>\d{1,2}): (?P<name>.{1,200}?)(?: \((?:UUID: .*|\d+ ?Gi?B each\)))?"
)
_GPU_NAME = lazy_pattern(r"NVIDIA|Tesla|GeForce|Quadro|GRID|TITAN|AMD|Radeon|Instinct|^[A-Z]{1,2}\d{1,3}\b")
_PIP = lazy_pattern(r"\[pip3?\]\s+([\w.-]+)==(\S+)")
_CONDA = lazy_pattern(r"\[conda\]\s+([\w.-]+)\s+(\d\S*)")
_ARCH = lazy_pattern(rf"\b{_ARCH_NAME}\b")
_VARIABLE = lazy_pattern(r"([A-Za-z_]\w*)=(.*)")
# The old layout has no heading over its variables: they follow the topology's last line.
_BEFORE_VARIABLES = lazy_pattern(r"Environment Variables$|NIC\d+: |NV# +=|GPU Topology:|=+ End of ROCm SMI Log")
_COMMAND = lazy_pattern(rf"\\$|\s(?:{ANY_SERVER}|python[\d.]*)\s")
_FILLER = lazy_pattern(r"=*|Could not collect")
_WITHOUT_COLON = ("[", "Collecting environment", "System Info")
_DUMP_LINES = 300


def read_dumps(lines: Sequence[Line]) -> tuple[list[Dump], set[int]]:
    """Return the environment dumps in these lines, and the lines that other readers must skip.

    Those lines belong to a dump but look like a launch script or a log. They are given by their `order`.
    """
    reader, resume = _Reader(), 0
    for position, line in enumerate(lines):
        if position < resume or (line.level and line.record != line.level):
            continue
        text = line.text.strip()
        may_start_sglangs = text.startswith(("Python:", "CUDA available:"))
        if may_start_sglangs and (found := read_check_env(lines[position : position + _DUMP_LINES])):
            dump, length = found
            reader.add(dump)
            resume = position + length
        elif text.endswith("==") and (found := read_flashinfer_dump(lines[position : position + _DUMP_LINES])):
            dump, length = found
            reader.add(dump)
            resume = position + length
            reader.taken.update(line.order for line in lines[position:resume])
        elif "GPU0" in text and is_matrix_header(text):
            following, known = lines[position + 1 : position + _DUMP_LINES], reader.last_topology
            if p2p := read_p2p(line, following):
                if known and len(p2p) == known.gpus and not known.p2p:
                    reader.dumps[-1].topology = dataclasses.replace(known, p2p=p2p)
            elif topology := read_matrix(line, following):
                reader.dump_for(line, taken=bool(known)).topology = topology
        elif reader.read_variable(line, text):
            continue
        elif ":" in text or "\uff1a" in text or text.startswith(_WITHOUT_COLON):
            reader.read(line, text)
    return reader.dumps, reader.taken


class _Reader:
    def __init__(self) -> None:
        self.dumps: list[Dump] = []
        self.taken: set[int] = set()
        self._listed_gpu: NvLinks | None = None
        self._announced = False
        self._in_variables = False
        self._variables_seen = False

    @property
    def last_topology(self) -> Topology | None:
        return self.dumps[-1].topology if self.dumps else None

    def add(self, dump: Dump) -> None:
        self.dumps.append(dump)
        self._announced = self._in_variables = False

    def dump_for(self, line: Line, *, taken: bool = False) -> Dump:
        """The current dump, or a new one after its heading, when a field repeats, or in another post."""
        announced, self._announced = self._announced, False
        if taken or announced or not self.dumps or self.dumps[-1].start.post != line.post:
            self.dumps.append(Dump(line))
        return self.dumps[-1]

    def read_variable(self, line: Line, text: str) -> bool:
        variable = _VARIABLE.fullmatch(text) if self._in_variables else None
        if variable and not _COMMAND.search(text):
            self.dump_for(line).variables[variable[1]] = Fact(variable[2], line.place)
            self.taken.add(line.order)
            self._variables_seen = True
            return True
        if _BEFORE_VARIABLES.match(text) and self.dumps:
            self._in_variables, self._variables_seen = True, False
        elif self._in_variables and (self._variables_seen or not _FILLER.fullmatch(text)):
            self._in_variables = text == "NIC Legend:"
        return False

    def read(self, line: Line, text: str) -> None:
        label, colon, value = (text if text.isascii() else text.replace("\uff1a", ":")).partition(":")
        name = label.strip("-*` \t").casefold()
        name = _TRANSLATIONS.get(name, name)
        if colon and name in _LABELS:
            self._read_field(line, name, value.strip("*` \t"))
        elif text.startswith(("Collecting environment information", "System Info")):
            self._announced = True
        elif text.startswith(("[pip", "[conda]")):
            if listed := _PIP.match(text):
                self.dump_for(line).pip[package_name(listed[1])] = version_on(line, listed[2])
            elif listed := _CONDA.match(text):
                self.dump_for(line).conda[package_name(listed[1])] = version_on(line, listed[2])
        elif self.dumps and self.dumps[-1].start.post == line.post and self.dumps[-1].details.read(text, line):
            self.taken.add(line.order)
        elif text.startswith("GPU "):
            self._read_gpu(line, text)
        elif self._listed_gpu and text.startswith(("Link ", "NVML: ")):
            self._listed_gpu.count_link(text, line)

    def _read_field(self, line: Line, label: str, value: str) -> None:
        if label == "gpu models and configuration":
            self._read_gpu_field(line, value)
        elif label == "model name" and not (self.dumps and len(self.dumps[-1].fields) > 2):
            return  # outside a dump it is the language model's
        elif label in _FIELDS:
            name, pattern = _FIELDS[label]
            fact = gap_in(value, line.place) or _field_value(line, value, pattern)
            self.dump_for(line, taken=self._starts_again(name, fact)).fields.setdefault(name, fact)
        if label == "python platform":
            fact = gap_in(value, line.place) or Fact(value, line.place)
            self.dump_for(line).details.machine["python_platform"] = fact
        if label in ("os", "python platform") and (arch := _ARCH.search(value)):
            self.dump_for(line).fallback_arch = Fact(arch[1], line.place)

    def _starts_again(self, name: str, fact: Fact) -> bool:
        """Whether a label that repeats opens another dump. lscpu repeats its own, and prose restates versions."""
        fields = self.dumps[-1].fields if self.dumps else {}
        if name in ("cpu", "arch") or name not in fields:
            return False
        restated = (fields[name].value or "").startswith(fact.value or "")
        return not restated or (name in ("torch", "os") and name == next(iter(fields)) and len(fields) > 3)

    def _read_gpu_field(self, line: Line, value: str) -> None:
        dump = self.dump_for(line)
        if value == "No CUDA":
            dump.gpus = {}
        elif value.endswith(")") and (gap := gap_in(value, line.place)):
            dump.details.machine["gpus"] = gap
        elif not self._read_gpu(line, value) and _GPU_NAME.search(value):
            dump.gpus = {0: Gpu(0, value, line.place)}  # ROCm names one GPU, with no index

    def _read_gpu(self, line: Line, text: str) -> bool:
        gpu = _GPU.fullmatch(text)
        if gpu is None:
            return False
        index, name = int(gpu["index"]), gpu["name"]
        if name == "Could not collect":
            name = UNNAMED
        elif not _GPU_NAME.search(name):
            return False
        dump = self.dump_for(line)
        if gpu["first"]:  # a reporter's shorthand for like lines
            ranged = range(int(gpu["first"]), index)
            dump.gpus = {**{one: Gpu(one, name, line.place) for one in ranged}, **(dump.gpus or {})}
        # A paste that starts within the list still shows how many came before.
        above = dump.gpus or {earlier: Gpu(earlier, UNNAMED, line.place) for earlier in range(index)}
        dump.gpus = {index: Gpu(index, name, line.place), **above}
        self._listed_gpu = NvLinks(dump.details, index)
        return True


def _field_value(line: Line, value: str, pattern: str) -> Fact:
    kept = re.match(pattern, value)
    if kept is None:
        return Fact(None, line.place, note=f"the dump says {code(value, 60)}")
    return version_on(line, kept[1]) if pattern == VERSION else Fact(kept[1], line.place)
