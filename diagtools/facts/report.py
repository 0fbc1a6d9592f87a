"""Everything read from one report."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from diagtools.facts.fact import UNKNOWN, Fact, Place, Quote
from diagtools.facts.launch import DEFAULTS, Launch
from diagtools.facts.logged_error import Error
from diagtools.facts.system import Environment, Gpu, System, index_list
from diagtools.facts.topology import Topology
from diagtools.facts.tried import KERNEL_LOG, Tried
from diagtools.facts.waits import Progress, Stack

ReportKind = Literal["crash", "hang", "wrong-output", "slow", "install", "other"]
Enclosure = Literal[
    "request", "benchmark", "model config", "kernel log", "picture", "script", "cause", "patch", "command"
]
# It names no line, since it is shared with the rest.
LIVE_SECRET = (
    "The report holds what looks like a live token or key. It must be revoked: editing a post does not unpublish it."
)
_GPUS_OF_A_NODE = 8  # usually


@dataclass(frozen=True)
class Regression:
    """The version of a package that the reporter says works, and a later one that does not."""

    package: str
    good: str
    bad: str


@dataclass(frozen=True)
class ReplayedAnswer:
    """What a replay answered at one step of a decision whose trace says otherwise, there or at another step."""

    decision: str
    step: Literal["fusion", "backend", "block", "page", "outcome"]  # with `outcome`, `answer` is the backend
    answer: str | None  # None where the reporter's log has the answer, which then stands
    leads_to: str | None = None  # the decision's outcome, if the answer changes it
    remark: str | None = None  # a sentence on how the two differ


@dataclass(frozen=True)
class Report:
    """The facts read from one report.

    The first environment and the first launch are those of the failing run.
    """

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
    given: dict[str, Fact] = field(default_factory=dict)  # settings that the triager filled in
    log_end: Place | None = None  # the last line that a logger wrote, to tell where a hang stopped
    described_as: ReportKind | None = None  # by the reporter's title or prose
    regression: Regression | None = None
    stacks: tuple[Stack, ...] = ()  # of live processes
    progress: tuple[Progress, ...] = ()  # of each rank's collectives
    blamed: tuple[str, ...] = ()  # the settings whose feature the title names
    enclosures: tuple[Enclosure, ...] = ()
    tried: tuple[Tried, ...] = ()
    replayed: tuple[ReplayedAnswer, ...] = ()  # they outrank the traces, and hold only for these very facts
    start_up: dict[str, Fact] = field(default_factory=dict)  # by its name in `start_up.PRINTED`, in the log's order

    @property
    def environment(self) -> Environment:
        """The environment of the failing run, or an empty one if the report has none."""
        return self.environments[0] if self.environments else Environment()

    @cached_property
    def system(self) -> System:
        """The machine and software of the failing run."""
        return self.environment.system

    @property
    def topology(self) -> Topology | None:
        """The GPU topology of the failing run, or None if the report has no matrix."""
        return self.environment.topology

    @cached_property
    def root_error(self) -> Error | None:
        """The error that caused the crash, or None if the report does not show it."""
        return next((error for error in self.errors if error.role == "root"), None)

    @property
    def located_error(self) -> Error | None:
        """The root error or, if there is none, a stack that came without a message."""
        return self.root_error or next((error for error in self.errors if error.is_bare_stack), None)

    @property
    def launch_settings(self) -> dict[str, Fact]:
        """The flags and variables of the failing run's launch command."""
        return self.launches[0].settings if self.launches else {}

    @cached_property
    def settings(self) -> dict[str, Fact]:
        """All known settings of the failing run.

        What was set by hand beats the log, which beats the launch command, which beats the dump.
        """
        return {**self.environment.variables, **self.launch_settings, **self.logged, **self.given}

    @property
    def settings_are_whole(self) -> bool:
        """Whether every flag and variable of the launch is known, which is never true of a pasted report."""
        return bool(self.launches) and self.launches[0].whole

    def setting(self, name: str) -> Fact:
        """Return a setting of the failing run: its value, its default if it is known to be unset, or unknown."""
        if name not in self.settings and name in DEFAULTS and self.settings_are_whole:
            return Fact(DEFAULTS[name], origin="default")
        if name not in self.settings and name.islower() and self.unread_launch and "model" not in self.logged:
            # It has a place, so that nothing takes it for a flag that was left at its default.
            return Fact(None, self.launches[0].place, note="part of the launch was not understood")
        return self.settings.get(name, UNKNOWN)

    def tried_in_vain(self, name: str) -> list[Tried]:
        """Return the runs with this setting that the reporter says changed nothing."""
        return [
            one for one in self.tried if one.name.removeprefix("no_") == name and one.in_vain and not one.is_removed
        ]

    @property
    def has_no_server(self) -> bool:
        """Whether the error is in FlashInfer, and nothing shows that a server called it."""
        frames = self.located_error.frames if self.located_error else ()
        return self.engine is None and any(frame.package == "flashinfer" for frame in frames)

    @property
    def is_explained(self) -> bool:
        """Whether the reporter has given the cause or a patch."""
        return "cause" in self.enclosures or "patch" in self.enclosures

    def has_tried(self, *names: str) -> bool:
        """Return whether the reporter tells of a run with one of these settings, or shows one."""
        if KERNEL_LOG in names and "kernel log" in self.enclosures:
            return True
        if any(one.name in names and not one.is_removed for one in self.tried):
            return True
        return any(
            launch.settings[name].switch for launch in self.launches[1:] for name in names if name in launch.settings
        )

    @cached_property
    def _quotes_by_signature(self) -> dict[str, tuple[Quote, ...]]:
        names = {quote.signature for quote in self.quotes}
        return {name: tuple(quote for quote in self.quotes if quote.signature == name) for name in names}

    def quoted(self, signature: str) -> tuple[Quote, ...]:
        """Return the lines of the report that matched the signature with this name."""
        return self._quotes_by_signature.get(signature, ())

    def parallel_size(self, kind: Literal["tensor", "data"]) -> Fact:
        """Return the tensor- or data-parallel size as set, or a lower bound from the failed processes' names.

        For example, EngineCore_DP7 shows that there are at least eight data-parallel ranks.
        """
        given = self.setting(f"{kind}_parallel_size")
        names = " ".join(process for error in self.errors for process in error.processes)
        highest = max(map(int, re.findall(rf"_{kind[0].upper()}P(\d{{1,4}})", names)), default=0)
        if highest and (given.number or 0) <= highest and given.origin != "user":
            return Fact(str(highest + 1), origin="inferred", note="at least, from the process names")
        return given

    @property
    def shows_launch(self) -> bool:
        """Whether the report has a command or logged arguments, so that a flag missing there was not given."""
        commands = [launch for launch in self.launches[:1] if launch.command != "variables"]
        from_file = "config" in self.launch_settings and not self.settings_are_whole
        return "model" in self.logged or (bool(commands) and not from_file and not self.unread_launch)

    @property
    def unread_launch(self) -> str | None:
        """A sentence on the parts of the failing run's command that were not understood, if there are any."""
        return self.launches[0].unread_sentence if self.launches else None

    @property
    def nodes(self) -> Fact:
        """The number of nodes in the whole deployment: as set, or else as many as its ranks need."""
        if self.setting("nnodes").number:
            return self.setting("nnodes")
        data = self.parallel_size("data").number or 1
        local = self.setting("data_parallel_size_local").number
        if local and local < data:
            note = f"{local} of {data} data-parallel ranks are local"
            return Fact(str(_divide_rounding_up(data, local)), origin="inferred", note=note)
        return self._nodes_for(data * (self.setting("pipeline_parallel_size").number or 1))

    @property
    def group_nodes(self) -> Fact:
        """The number of nodes that one tensor-parallel group spans."""
        groups = (self.parallel_size("data").number or 1) * (self.setting("pipeline_parallel_size").number or 1)
        if (nodes := self.setting("nnodes")).number:
            return dataclasses.replace(nodes, value=str(_divide_rounding_up(nodes.number, groups)))
        return self._nodes_for(1)

    def _nodes_for(self, groups: int) -> Fact:
        ranks = groups * (self.parallel_size("tensor").number or 1)
        listed = len(self.system.gpus or ())
        if 0 < listed < ranks:
            note = f"{ranks} ranks, and {listed} GPUs listed"
            return Fact(str(_divide_rounding_up(ranks, listed)), origin="inferred", note=note)
        if not listed and ranks > _GPUS_OF_A_NODE:
            return Fact(None, note=f"{ranks} ranks, and the GPUs are not listed")
        return Fact("1", origin="inferred", note="nothing points to several")

    @cached_property
    def visible_gpus(self) -> tuple[int, ...] | None:
        """The GPUs that CUDA_VISIBLE_DEVICES selects, in its order; None if it is unset or cannot be resolved."""
        name = "CUDA_VISIBLE_DEVICES"
        selection, resolved = self.setting(name).value, self.system.fact("visible_gpus")
        # Only the machine itself can resolve UUIDs, and CUDA's own order of GPUs of different models.
        if selection is not None and selection == self.environment.variables.get(name, UNKNOWN).value:
            if resolved.gap == "absent":
                return ()
            selection = resolved.value or selection
        return index_list(selection)

    @cached_property
    def gpus_in_use(self) -> tuple[Gpu, ...]:
        """The listed GPUs that CUDA_VISIBLE_DEVICES selects, or all of them if it is unknown or selects none."""
        listed = self.system.gpus or ()
        visible = self.visible_gpus
        return tuple(gpu for gpu in listed if visible is None or gpu.index in visible) or listed


def _divide_rounding_up(total: int, size: int) -> int:
    return (total + size - 1) // size
