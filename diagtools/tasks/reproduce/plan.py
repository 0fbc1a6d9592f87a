"""Which scenarios to run, on which releases, and where."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from diagtools.analysis.matching.catalogue import get_failure
from diagtools.analysis.matching.failure import Failure, LaunchScenario, Scenario
from diagtools.engines.registry import PROJECTS
from diagtools.engines.versions import parse_version
from diagtools.facts.system import package_name
from diagtools.tasks.reproduce import pythons
from diagtools.tasks.reproduce.reproduction import Path
from diagtools.util.errors import InputError, checked_time_limit
from diagtools.util.text import listing

CPU_TIME_LIMIT = 60.0


def can_sweep(failure: Failure) -> bool:
    """Say whether a failure has a CPU reproducer that runs a release, which a sweep needs."""
    scenario = failure.scenario or failure.launch_scenario
    return bool(scenario and scenario.package)


@dataclass(frozen=True)
class Plan:
    """The failures to reproduce, and the options that apply to them all."""

    failures: tuple[Failure, ...]
    releases: dict[str, str] = field(default_factory=dict)
    installed: bool = False
    python: str | None = None
    time_limit: float | None = None  # for each run; the default depends on where it runs
    gpu: bool = False
    allow_gpu_fault: bool = False
    sweep: bool = False
    quick: bool = False

    @classmethod
    def checked(
        cls,
        ids: str | Sequence[str],
        releases: Mapping[str, str] | None = None,
        installed: bool = False,
        python: str | None = None,
        time_limit: float | None = None,
        gpu: bool = False,
        allow_gpu_fault: bool = False,
        sweep: bool = False,
        quick: bool = False,
    ) -> Plan:
        """Return the plan for these arguments. Raises InputError if they do not fit together."""
        failures = tuple(get_failure(name) for name in dict.fromkeys([ids] if isinstance(ids, str) else ids))
        chosen = {package_name(name): version for name, version in (releases or {}).items()}
        defaults = cls(failures, gpu=gpu)
        used = {name for failure in failures for _, versions in defaults.paths(failure) for name in versions}
        for name, version in chosen.items():
            if name not in PROJECTS:
                raise InputError(f"{name} is not fetched; the known projects are {listing(PROJECTS)}")
            if parse_version(version) is None:
                raise InputError(f"{version!r} is not a version of {name}")
            if name not in used:
                raise InputError(f"this scenario runs {listing(sorted(used)) or 'no release'}, not {name}")
        if chosen and installed:
            raise InputError("choose a release or the installed build, not both")
        if sweep and (chosen or installed or gpu):
            raise InputError("a sweep runs every release on the CPU: give no release, --installed or --gpu with it")
        if sweep and (unfit := [failure.id for failure in failures if not can_sweep(failure)]):
            raise InputError(f"{listing(unfit)} cannot be swept: that needs a CPU reproducer that runs a release")
        if allow_gpu_fault and not gpu:
            raise InputError("--allow-gpu-fault needs --gpu")
        python = python or os.environ.get("DIAGTOOLS_PYTHON") or None
        python = python and pythons.checked_python(python)
        limit = checked_time_limit(time_limit)
        return cls(failures, chosen, installed, python, limit, gpu, allow_gpu_fault, sweep, quick)

    def scenario(self, failure: Failure) -> Scenario | None:
        """Return the scenario to run for a failure. With `gpu`, one that needs no GPU still runs on the CPU."""
        if self.gpu and failure.gpu_scenario:
            return failure.gpu_scenario
        # A replay cannot run your own build or Python, and needs hundreds of MB for each release.
        if self.quick or self.installed or self.python or self.sweep or self.gpu:
            return failure.scenario or failure.launch_scenario
        return failure.launch_scenario or failure.scenario

    def replays(self, failure: Failure) -> bool:
        """Say whether the failure's scenario is a launch that a replay starts."""
        return isinstance(self.scenario(failure), LaunchScenario)

    def paths(self, failure: Failure) -> Iterator[tuple[Path, dict[str, str]]]:
        """Yield each run of a failure, with the releases that it takes unless an installed build replaces them."""
        scenario = self.scenario(failure)
        broken = scenario.releases("broken") if scenario else {}
        if self.releases or self.installed:
            yield "probe", {name: self.releases.get(name, version) for name, version in broken.items()}
        else:
            yield "broken", broken
            yield "fixed", scenario.releases("fixed") if scenario else {}

    def may_fault(self, failure: Failure, path: Path) -> bool:
        """Say whether this run may make the GPU fault."""
        can_fault = failure.gpu_scenario is not None and failure.gpu_scenario.can_fault
        return can_fault and self.allow_gpu_fault and path != "fixed"

    def concerns(self, releases: Mapping[str, str]) -> bool:
        """Say whether a run uses a package whose release the user chose, if they chose any."""
        return not self.releases or bool(self.releases.keys() & releases.keys())
