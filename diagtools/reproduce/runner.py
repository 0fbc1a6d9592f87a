"""Run scenarios on their default pair of releases, on a chosen release, or on the user's own build."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from diagtools.errors import InputError
from diagtools.facts.system import package_name
from diagtools.failures.catalogue import file_of, get_failure
from diagtools.failures.failure import Failure, Scenario
from diagtools.redact import Redactor
from diagtools.releases.versions import parse_version
from diagtools.reproduce import machine
from diagtools.reproduce.children import Worker
from diagtools.reproduce.results import Path, Reproduction, Run, RunError
from diagtools.text import code, listing
from diagtools.upstream.cache import get_release
from diagtools.upstream.files import PROJECTS, Build, UnavailableError
from diagtools.upstream.installed import find_installed

TIME_LIMIT = 60.0


def run_reproducers(
    ids: str | Sequence[str],
    *,
    releases: Mapping[str, str] | None = None,
    installed: bool = False,
    python: str | None = None,
    time_limit: float = TIME_LIMIT,
    redact: bool = True,
    progress: bool = False,
) -> list[Reproduction]:
    """Run each failure's scenario on its affected and its fixed release.

    `releases`, such as {"vllm": "0.12.0"}, or `installed` probes one build instead. `python` names the
    environment to inspect and run in. What cannot run is a result; only a bad argument raises.
    """
    return Plan.checked(ids, releases, installed, python, time_limit).run(redact=redact, progress=progress)


@dataclass(frozen=True)
class Plan:
    failures: tuple[Failure, ...]
    releases: dict[str, str] = field(default_factory=dict)
    installed: bool = False
    python: str | None = None
    time_limit: float = TIME_LIMIT

    @classmethod
    def checked(
        cls,
        ids: str | Sequence[str],
        releases: Mapping[str, str] | None = None,
        installed: bool = False,
        python: str | None = None,
        time_limit: float | None = None,
    ) -> Plan:
        failures = tuple(get_failure(name) for name in dict.fromkeys([ids] if isinstance(ids, str) else ids))
        chosen = {package_name(name): version for name, version in (releases or {}).items()}
        used = {name for failure in failures for name in _default_releases(_scenario(failure), "broken")}
        for name, version in chosen.items():
            if name not in PROJECTS:
                raise InputError(f"{name} is not fetched; the known projects are {listing(PROJECTS)}")
            if parse_version(version) is None:
                raise InputError(f"{version!r} is not a version of {name}")
            if name not in used:
                raise InputError(f"this scenario runs {listing(sorted(used))}, not {name}")
        if chosen and installed:
            raise InputError("choose a release or the installed build, not both")
        time_limit = TIME_LIMIT if time_limit is None else time_limit
        if not 0 < time_limit <= 86400:
            raise InputError("the time limit must be over 0 seconds and at most a day")
        python = python or os.environ.get("DIAGTOOLS_PYTHON") or None
        return cls(failures, chosen, installed, python and machine.checked_python(python), time_limit)

    def run(self, *, redact: bool, progress: bool) -> list[Reproduction]:
        with contextlib.closing(_Runner(self, progress)) as runner:
            results = [runner.reproduce(failure) for failure in self.failures]
        return Redactor().data(results) if redact else results

    def paths(self, failure: Failure) -> Iterator[tuple[Path, dict[str, str]]]:
        """Each run of a failure, with the releases that it takes unless an installed build replaces them."""
        scenario = _scenario(failure)
        if self.releases or self.installed:
            defaults = _default_releases(scenario, "broken")
            yield "probe", {name: self.releases.get(name, version) for name, version in defaults.items()}
        else:
            yield "broken", _default_releases(scenario, "broken")
            yield "fixed", _default_releases(scenario, "fixed")

    def concerns(self, releases: Mapping[str, str]) -> bool:
        """False for a run that has none of the packages whose release the user chose."""
        return not self.releases or bool(self.releases.keys() & releases.keys())

    def fetch_ahead(self) -> None:
        """Fill the cache where a progress bar can be seen. A failure is reported by the run itself."""
        if self.installed or not machine.can_run_scenarios(self.python or sys.executable):
            return
        with contextlib.suppress(UnavailableError):
            for failure in self.failures:
                for _, releases in self.paths(failure):
                    for name, version in releases.items() if self.concerns(releases) else ():
                        get_release(name, version, progress=True)


def _scenario(failure: Failure) -> Scenario:
    if failure.scenario is None:
        raise InputError(f"{failure.id} has no reproducer")
    return failure.scenario


def _default_releases(scenario: Scenario, path: Path) -> dict[str, str]:
    return {scenario.package: scenario.fixed if path == "fixed" else scenario.broken, **scenario.companions}


class _Runner:
    def __init__(self, plan: Plan, progress: bool) -> None:
        self._plan, self._progress = plan, progress
        self._workers: dict[str, Worker] = {}

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    def reproduce(self, failure: Failure) -> Reproduction:
        pythons = self._pythons(_scenario(failure))
        runs = [self._run(failure, path, releases, pythons) for path, releases in self._plan.paths(failure)]
        return Reproduction(failure.id, tuple(runs))

    def _pythons(self, scenario: Scenario) -> list[str]:
        """Best first. The user's files can be run on our interpreter when theirs has no working torch."""
        if self._plan.python:
            return [self._plan.python, sys.executable]
        return [*(machine.pythons_at_hand(scenario.python) if scenario.python else ()), sys.executable]

    def _worker(self, pythons: Sequence[str]) -> Worker:
        lacks = []
        for python in pythons:
            if python not in self._workers:
                self._workers[python] = Worker(python)
            try:
                self._workers[python].versions()
            except UnavailableError as lack:
                lacks.append(lack)
            else:
                return self._workers[python]
        raise lacks[-1]

    def _run(self, failure: Failure, path: Path, releases: dict[str, str], pythons: Sequence[str]) -> Run:
        packages: dict[str, str | None] = dict.fromkeys(releases) if self._plan.installed else {**releases}
        if not self._plan.concerns(releases):
            reason = f"this scenario does not run {listing(self._plan.releases)}"
            return Run(path, {**self._plan.releases}, "not-applicable", reason, reason=reason)
        try:
            own = self._installed_builds(failure, releases)
            worker = self._worker(pythons)
            builds = [own.get(n) or get_release(n, v, progress=self._progress) for n, v in releases.items()]
        except UnavailableError as lack:
            return Run(path, packages, "not-run", str(lack), reason=str(lack))
        versions = worker.versions()
        job = {
            "script": str(file_of(failure, "reproducer.py")),
            "builds": [dataclasses.asdict(build) for build in builds],
            "time_limit": self._plan.time_limit,
        }
        return Run(
            path=path,
            packages={build.project: build.version for build in builds},
            evidence="released-code",
            machine={"cpu": machine.processor(), **versions},
            installed=tuple(own),
            **_result_fields(worker.run(job), self._plan.time_limit),
        )

    def _installed_builds(self, failure: Failure, releases: Mapping[str, str]) -> dict[str, Build]:
        builds = {}
        for name in releases if self._plan.installed else ():
            try:
                builds[name] = find_installed(name, self._plan.python)
            except UnavailableError:
                if name == _scenario(failure).package:
                    raise
        return builds


def _result_fields(answer: dict[str, Any], time_limit: float) -> dict[str, Any]:
    if "outcome" in answer:
        fields = {name: tuple(value) if isinstance(value, list) else value for name, value in answer.items()}
        return {**fields, "error": RunError(**answer["error"]) if answer.get("error") else None}
    if answer.get("timed_out"):
        reason = f"the child was stopped at its time limit of {time_limit:g} s"
    elif (status := answer["exit_status"]) < 0:
        reason = f"the child was killed by signal {-status} ({signal.strsignal(-status)})"
    else:
        reason = f"the child exited with status {status} and gave no result"
    last_words = answer["stderr"].strip().splitlines()
    summary = reason + (f", after writing {code(last_words[-1])}" if last_words else "")
    return {"outcome": "other-error", "summary": summary, "reason": reason, "log": tuple(last_words)}
