"""Everything read from one report."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from diagtools.facts.error import Error
from diagtools.facts.fact import UNKNOWN, Fact, Quote
from diagtools.facts.launch import Launch
from diagtools.facts.system import Environment, Gpu, System
from diagtools.facts.topology import Topology


@dataclass(frozen=True)
class Report:
    """The first environment and the first launch are the failing run's."""

    sources: tuple[str, ...] = ()
    engine: str | None = None
    platform: str | None = None
    environments: tuple[Environment, ...] = ()
    launches: tuple[Launch, ...] = ()
    logged: dict[str, Fact] = field(default_factory=dict)  # settings that the log states
    mentioned: dict[str, Fact] = field(default_factory=dict)  # settings only suggested; they feed no rule
    errors: tuple[Error, ...] = ()
    quotes: tuple[Quote, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def environment(self) -> Environment:
        return self.environments[0] if self.environments else Environment()

    @property
    def system(self) -> System:
        return self.environment.system

    @property
    def topology(self) -> Topology | None:
        return self.environment.topology

    @property
    def root_error(self) -> Error | None:
        return next((error for error in self.errors if error.role == "root"), None)

    @property
    def launch_settings(self) -> dict[str, Fact]:
        return self.launches[0].settings if self.launches else {}

    @cached_property
    def settings(self) -> dict[str, Fact]:
        """The log beats the launch command, which beats the dump."""
        return {**self.environment.variables, **self.launch_settings, **self.logged}

    def setting(self, name: str) -> Fact:
        return self.settings.get(name, UNKNOWN)

    def quoted(self, signature: str) -> tuple[Quote, ...]:
        return tuple(quote for quote in self.quotes if quote.signature == signature)

    def parallel_size(self, kind: Literal["tensor", "data"]) -> Fact:
        """As set, or else a lower bound from the processes that failed: EngineCore_DP7 shows eight."""
        given = self.setting(f"{kind}_parallel_size")
        names = " ".join(process for error in self.errors for process in error.processes)
        highest = max(map(int, re.findall(rf"_{kind[0].upper()}P(\d{{1,4}})", names)), default=0)
        if highest and (given.number or 0) <= highest:
            return Fact(str(highest + 1), origin="inferred", note="at least, from the process names")
        return given

    @property
    def visible_gpus(self) -> tuple[int, ...] | None:
        """The indices in CUDA_VISIBLE_DEVICES, or None if it is unset or names GPUs another way."""
        entries = [
            Fact(entry.strip()).number for entry in (self.setting("CUDA_VISIBLE_DEVICES").value or "").split(",")
        ]
        indices = tuple(entry for entry in entries if entry is not None)
        return indices if len(indices) == len(entries) else None

    @property
    def gpus_in_use(self) -> tuple[Gpu, ...]:
        listed, visible = self.system.gpus or (), self.visible_gpus
        return tuple(gpu for gpu in listed if visible is None or gpu.index in visible) or listed
