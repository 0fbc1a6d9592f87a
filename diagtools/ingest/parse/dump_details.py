"""The further lines of a dump: the lesser fields of every collector, and what `diagtools collect` adds."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from diagtools.facts import fields
from diagtools.facts.fact import Fact, Place
from diagtools.facts.system import CORE_FACTS, Pin, package_name
from diagtools.ingest.parse.report_lines import Line
from diagtools.util.text import code

_KEYS = {spec.label.casefold(): key for key, spec in fields.MACHINE.items() if key not in CORE_FACTS}
_GPU_KEYS = {spec.label: key for key, spec in fields.GPU.items()}
_GPU_LINE = re.compile(r"GPU (\d{1,3}(?:[-,]\d{1,2}){0,72}) (.+)")
_PIN = re.compile(r"\[pin\] ([\w-]+) requires ([\w.-]+)(\S*), has (\S+): (ok|NOT MET)")
_LINK = re.compile(r"Link \d{1,2}: +(?:([\d.]+) GB/s|<inactive>)")
_GAP = re.compile(r"(N/A|Could not collect|Not checked) \((.*)\)")
_NO_VALUE = ("", "N/A", "None", "Could not collect", "No CUDA", "No XPU", "Probably one of the following:")


def gap_in(value: str, place: Place) -> Fact | None:
    """The fact for a value that only says why there is none."""
    if stated := _GAP.fullmatch(value):
        if stated[1] == "Could not collect":
            return Fact(None, place, note=f"the dump says {code(stated[2], 200)}")
        return Fact(
            None, place, note=f"the dump says {code(value, 200)}", gap="absent" if stated[1] == "N/A" else "skipped"
        )
    return Fact(None, place, note=f"the dump says {code(value, 60)}") if value in _NO_VALUE else None


@dataclass
class Details:
    machine: dict[str, Fact] = field(default_factory=dict)
    gpus: dict[int, dict[str, Fact]] = field(default_factory=dict)
    absent_packages: tuple[str, ...] = ()
    pins: list[Pin] = field(default_factory=list)

    def read(self, text: str, at: Line) -> bool:
        """Whether the line was one of these."""
        if pin := text.startswith("[pin]") and _PIN.fullmatch(text):
            self.pins.append(Pin(pin[1], pin[2], pin[3], None if pin[4] == "none" else pin[4], pin[5] == "ok"))
            return True
        label, colon, value = text.partition(":")
        if not colon or len(label) > 80:
            return False
        label, value = label.rstrip(), value.lstrip()
        if key := _KEYS.get(label.casefold()):
            self.machine.setdefault(key, gap_in(value, at.place) or Fact(value, at.place))
        elif label == fields.NOT_INSTALLED and fields.OUR_MARK in self.machine:
            self.absent_packages = tuple(package_name(name) for name in re.findall(r"[\w.-]+", value))
        elif (line := _GPU_LINE.fullmatch(label)) and line[2] in _GPU_KEYS:
            fact, runs = gap_in(value, at.place) or Fact(value, at.place), re.findall(r"(\d+)(?:-(\d+))?", line[1])
            for gpu in set().union(*(range(int(first), int(last or first) + 1) for first, last in runs)):
                self.gpus.setdefault(gpu, {})[_GPU_KEYS[line[2]]] = fact
        else:
            return False
        return True


@dataclass
class NvLinks:
    """One GPU's lines of `nvidia-smi nvlink -s`."""

    details: Details
    gpu: int
    up: int = 0
    inactive: int = 0

    def count_link(self, text: str, line: Line) -> None:
        if link := _LINK.fullmatch(text):
            self.up, self.inactive = self.up + bool(link[1]), self.inactive + (not link[1])
        elif "all links are inactive" not in text.lower():
            return
        facts = self.details.gpus.setdefault(self.gpu, {})
        facts["nvlinks_up"] = Fact(str(self.up), line.place)
        if link:
            facts["nvlinks_inactive"] = Fact(str(self.inactive), line.place)
