"""The further lines of a dump: the lesser fields of every collector, and what `diagtools collect` adds.

>>> details = Details()
>>> for text in ("GPU 0-1,3 NVLinks up: 18", "[pin] vllm requires torch==2.8.0, has 2.7.1: NOT MET"):
...     assert details.read(text, Line("dump", 1, text))
>>> sorted(details.gpus), details.gpus[3]["nvlinks_up"].value
([0, 1, 3], '18')
>>> details.pins
[Pin(engine='vllm', package='torch', required='==2.8.0', installed_version='2.7.1', satisfied=False)]
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from diagtools.facts import fields
from diagtools.facts.fact import Fact, Place
from diagtools.facts.system import CORE_FACTS, Pin, package_name
from diagtools.ingest.parse.lines.report_lines import Line
from diagtools.util.lazy_pattern import lazy_pattern
from diagtools.util.text import code

_KEYS = {spec.label.casefold(): key for key, spec in fields.MACHINE.items() if key not in CORE_FACTS}
_GPU_KEYS = {spec.label: key for key, spec in fields.GPU.items()}
_GPU_LINE = lazy_pattern(r"GPU (?P<indices>\d{1,3}(?:[-,]\d{1,2}){0,72}) (?P<label>.+)")
_PIN = lazy_pattern(
    r"\[pin\] (?P<engine>[\w-]+)"
    r" requires (?P<package>[\w.-]+)(?P<required>\S*),"  # torch==2.8.0
    r" has (?P<installed>\S+): (?P<verdict>ok|NOT MET)"
)
_LINK = lazy_pattern(r"Link \d{1,2}: +(?:(?P<speed>[\d.]+) GB/s|<inactive>)")
_GAP = lazy_pattern(r"(?P<kind>N/A|Could not collect|Not checked) \((?P<reason>.*)\)")
_NO_VALUE = ("", "N/A", "None", "Could not collect", "No CUDA", "No XPU", "Probably one of the following:")


def gap_in(value: str, place: Place) -> Fact | None:
    """Return an unknown fact if the dump's value only says that there is none, and None for a real value."""
    if stated := _GAP.fullmatch(value):
        if stated["kind"] == "Could not collect":
            return Fact(None, place, note=f"the dump says {code(stated['reason'], 200)}")
        note = f"the dump says {code(value, 200)}"
        return Fact(None, place, note=note, gap="absent" if stated["kind"] == "N/A" else "skipped")
    return Fact(None, place, note=f"the dump says {code(value, 60)}") if value in _NO_VALUE else None


@dataclass
class Details:
    """The lesser facts of a dump while it is being read."""

    machine: dict[str, Fact] = field(default_factory=dict)
    gpus: dict[int, dict[str, Fact]] = field(default_factory=dict)
    absent_packages: tuple[str, ...] = ()
    pins: list[Pin] = field(default_factory=list)

    def read(self, text: str, at: Line) -> bool:
        """Store the detail that a line states, and return whether it stated one."""
        if text.startswith("[pin]") and (pin := _PIN.fullmatch(text)):
            installed = None if pin["installed"] == "none" else pin["installed"]
            self.pins.append(Pin(pin["engine"], pin["package"], pin["required"], installed, pin["verdict"] == "ok"))
            return True
        label, colon, value = text.partition(":")
        if not colon or len(label) > 80:
            return False
        label, value = label.rstrip(), value.lstrip()
        if key := _KEYS.get(label.casefold()):
            self.machine.setdefault(key, gap_in(value, at.place) or Fact(value, at.place))
        elif label == fields.NOT_INSTALLED and fields.OUR_MARK in self.machine:
            self.absent_packages = tuple(package_name(name) for name in re.findall(r"[\w.-]+", value))
        elif (line := _GPU_LINE.fullmatch(label)) and line["label"] in _GPU_KEYS:
            fact = gap_in(value, at.place) or Fact(value, at.place)
            for gpu in _indices(line["indices"]):
                self.gpus.setdefault(gpu, {})[_GPU_KEYS[line["label"]]] = fact
        else:
            return False
        return True


def _indices(ranges: str) -> set[int]:
    """Expand `0-2,5` to 0, 1, 2 and 5."""
    indices: set[int] = set()
    for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges):
        indices.update(range(int(first), int(last or first) + 1))
    return indices


@dataclass
class NvLinks:
    """One GPU's lines of `nvidia-smi nvlink -s`."""

    details: Details
    gpu: int
    up: int = 0
    inactive: int = 0

    def count_link(self, text: str, line: Line) -> None:
        """Count a line such as `Link 0: 26.562 GB/s` or `Link 1: <inactive>`, and update the GPU's facts."""
        if link := _LINK.fullmatch(text):
            if link["speed"]:
                self.up += 1
            else:
                self.inactive += 1
        elif "all links are inactive" not in text.lower():
            return
        facts = self.details.gpus.setdefault(self.gpu, {})
        facts["nvlinks_up"] = Fact(str(self.up), line.place)
        if link:
            facts["nvlinks_inactive"] = Fact(str(self.inactive), line.place)
