"""What the readers of environment dumps fill in."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field

from diagtools.facts.fact import Fact
from diagtools.facts.fields import OUR_MARK
from diagtools.facts.system import Environment, Gpu, System
from diagtools.facts.topology import Topology
from diagtools.ingest.parse.dump.dump_details import Details
from diagtools.ingest.parse.lines.report_lines import Line
from diagtools.util.text import code

VERSION = r"v?(\d[\w.+!-]*)"
_SHORTEST_DUMP = 3  # a line or two were typed, not cut


def version_on(line: Line, version: str) -> Fact:
    """Return a version as a fact, which is unknown if the paste seems to end in the middle of it.

    Where a dump is cut in mid-line, 0.1 may be what is left of 0.11.0.
    """
    looks_cut = version.endswith((".", "+")) or (version.count(".") < 2 and line.number > _SHORTEST_DUMP)
    if line.may_be_cut and looks_cut and line.text.endswith(version):
        return Fact(None, line.place, note=f"the paste ends after {code(version)}")
    return Fact(version, line.place)


@dataclass
class Dump:
    """An environment while it is being read."""

    start: Line
    fields: dict[str, Fact] = field(default_factory=dict)
    fallback_arch: Fact | None = None
    pip: dict[str, Fact] = field(default_factory=dict)
    conda: dict[str, Fact] = field(default_factory=dict)
    gpus: dict[int, Gpu] | None = None
    topology: Topology | None = None
    variables: dict[str, Fact] = field(default_factory=dict)
    details: Details = field(default_factory=Details)

    def environment(self) -> Environment:
        """Return what has been read as a frozen `Environment`."""
        fields = dict(self.fields)
        if self.fallback_arch and not fields.get("arch", Fact(None)).value:
            fields["arch"] = self.fallback_arch
        headline = {name: fact for name in ("torch", "vllm") if (fact := fields.pop(name, None)) and fact.value}
        details = self.details
        # pip wins over conda, which lists its own environment, and that need not be the one that ran.
        # In our own dump the [pip3] lines list every Python package, so [conda] would add only native libraries.
        packages = {**({} if OUR_MARK in details.machine else self.conda), **self.pip, **headline}
        packages = {name: fact for name, fact in packages.items() if fact.value}
        listed = sorted((self.gpus or {}).items())
        gpus = tuple(dataclasses.replace(gpu, details=details.gpus.get(index, {})) for index, gpu in listed)
        system = System(
            **fields,
            packages=packages,
            gpus=None if self.gpus is None else gpus,
            details=details.machine,
            absent_packages=details.absent_packages,
            pins=tuple(details.pins),
        )
        return Environment(system, self.topology, self.variables, self.start.place)
