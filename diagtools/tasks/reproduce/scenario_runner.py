"""Run one path of one scenario, on the CPU or on a GPU, and describe it as a Run."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from diagtools.analysis.matching.catalogue import file_of
from diagtools.analysis.matching.failure import Failure, GpuScenario, LaunchScenario, Scenario
from diagtools.tasks.gpu.gpu_host import Host, today
from diagtools.tasks.gpu.jobs import TIME_LIMIT as GPU_TIME_LIMIT
from diagtools.tasks.gpu.jobs import Job, ended_without_result, run_job
from diagtools.tasks.reproduce import pythons
from diagtools.tasks.reproduce.plan import CPU_TIME_LIMIT, Plan
from diagtools.tasks.reproduce.reproduction import Path, Run, RunError
from diagtools.tasks.reproduce.worker_process import Worker
from diagtools.upstream.build import Build, UnavailableError
from diagtools.upstream.cache import get_release
from diagtools.upstream.installed import find_installed
from diagtools.util.text import code, listing

_FLASHINFER = "flashinfer-python"


class Runner:
    """Runs the paths of a plan, one at a time. Close it to end its workers."""

    def __init__(self, plan: Plan, progress: bool) -> None:
        self._plan, self._progress = plan, progress
        self._workers: dict[str, Worker] = {}
        self._pythons_at_hand = functools.cache(pythons.pythons_at_hand)
        self._host = Host(plan.python, progress=progress)

    def close(self) -> None:
        """End the workers."""
        for worker in self._workers.values():
            worker.close()

    def run(self, failure: Failure, path: Path, releases: dict[str, str]) -> Run:
        """Run one path of a failure's scenario. What cannot run is a Run too, with its reason."""
        scenario = self._plan.scenario(failure)
        if not self._plan.concerns(releases):
            reason = f"this scenario does not run {listing(self._plan.releases)}"
            return Run(path, {**self._plan.releases}, "not-applicable", reason, reason=reason)
        packages: dict[str, str | None] = dict.fromkeys(releases) if self._plan.installed else {**releases}
        settings = scenario.settings(path) if scenario else {}
        try:
            if scenario is None and failure.gpu_scenario:
                raise UnavailableError("its reproducer runs only on the GPU (`--gpu`)")
            if scenario is None:
                raise UnavailableError(f"it has no reproducer: {failure.why_no_reproducer}")
            if isinstance(scenario, LaunchScenario):
                return Run(path, packages, settings=settings, **self._in_a_replay(failure, releases, settings))
            own = self._installed_builds(scenario, releases)
            packages = {name: own[name].version if name in own else version for name, version in releases.items()}
            if isinstance(scenario, GpuScenario):
                fields = self._on_gpu(failure, scenario, f"{failure.id}, {path}", releases, own, settings)
            else:
                self._host.tell(f"{failure.id}, {path}: running on the CPU")
                fields = self._on_cpu(failure, scenario, releases, own, settings)
        except UnavailableError as lack:
            return Run(path, packages, "not-run", str(lack), reason=str(lack), settings=settings)
        return Run(path, packages, installed=tuple(own), settings=settings, **fields)

    def _installed_builds(self, scenario: Scenario, releases: Mapping[str, str]) -> dict[str, Build]:
        if not self._plan.installed:
            return {}
        builds = {}
        for name in releases:
            try:
                builds[name] = find_installed(name, self._plan.python)
            except UnavailableError:
                if name == scenario.package:
                    raise
        return builds

    def _builds(self, releases: Mapping[str, str], own: Mapping[str, Build]) -> list[dict[str, Any]]:
        builds = (own.get(name) or get_release(name, v, progress=self._progress) for name, v in releases.items())
        return list(map(dataclasses.asdict, builds))

    def _worker(self, scenario: Scenario) -> Worker:
        """The user's files can be run on our interpreter when theirs has no working torch."""
        if self._plan.python:
            preferred = [self._plan.python]
        elif scenario.python:
            preferred = self._pythons_at_hand(scenario.python)
        else:
            preferred = []
        lacks = []
        for python in (*preferred, sys.executable):
            if python not in self._workers:
                self._workers[python] = Worker(python)
            try:
                self._workers[python].versions()
            except UnavailableError as lack:
                lacks.append(lack)
            else:
                return self._workers[python]
        raise lacks[-1]

    def _on_cpu(
        self,
        failure: Failure,
        scenario: Scenario,
        releases: dict[str, str],
        own: dict[str, Build],
        settings: dict[str, Any],
    ) -> dict[str, Any]:
        worker = self._worker(scenario)
        limit = self._plan.time_limit or CPU_TIME_LIMIT
        job = {"script": str(file_of(failure, "reproducer.py")), "builds": self._builds(releases, own)}
        where = {"evidence": "released-code", "machine": {"cpu": pythons.processor(), **worker.versions()}}
        answer = worker.run({**job, "settings": settings, "time_limit": limit})
        if "outcome" in answer:
            return where | _seen(answer)
        if answer.get("timed_out"):
            reason = f"the child was stopped at its time limit of {limit:g} s"
        else:
            reason = ended_without_result(answer["exit_status"])
        return where | _stopped(reason, answer["stderr"].strip().splitlines())

    def _in_a_replay(self, failure: Failure, releases: dict[str, str], settings: dict[str, Any]) -> dict[str, Any]:
        from diagtools.tasks.reproduce.declared_launch import run_launch

        if self._plan.installed:
            raise UnavailableError("its scenario is a replay, which runs releases and not your own build")
        (release,) = releases.values()
        return run_launch(failure, release, settings, self._plan.time_limit, progress=self._progress)

    def _on_gpu(
        self,
        failure: Failure,
        scenario: GpuScenario,
        label: str,
        releases: dict[str, str],
        own: dict[str, Build],
        settings: dict[str, Any],
    ) -> dict[str, Any]:
        host = self._host
        fault = scenario.can_fault and self._plan.allow_gpu_fault
        gpus = max(1, min(scenario.ranks, len(host.gpus)))
        ranks = scenario.ranks if fault else gpus
        host.require(gpus, scenario.free_mib * (ranks // gpus), scenario.oldest_gpu)
        # A setting in capitals is an environment variable, which must be there before torch or FlashInfer starts.
        variables = {name: str(value) for name, value in settings.items() if name.isupper()}
        arguments: dict[str, Any] = {
            **{name: value for name, value in settings.items() if name not in variables},
            "script": str(file_of(failure, "gpu_reproducer.py")),
            "builds": self._builds({name: v for name, v in releases.items() if name != _FLASHINFER}, own),
        }
        if scenario.can_fault:
            arguments["allow_fault"] = fault
        if scenario.ranks > 1:
            arguments["driver_has_multicast"] = host.gpus[0].fact("multicast").switch
        if ranks > gpus:
            variables["TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES"] = "1"
        fetched = _FLASHINFER in releases and _FLASHINFER not in own
        job = Job(
            label,
            "diagtools.harness.scenario:run_on_gpu",
            arguments,
            flashinfer=_FLASHINFER in releases,
            paths=host.flashinfer_paths(releases[_FLASHINFER]) if fetched else (),
            ranks=ranks,
            variables=variables,
        )
        answer = run_job(job, host.python, self._plan.time_limit or GPU_TIME_LIMIT, host.tell)
        if not answer.trouble and answer.value["outcome"] == "not-run":
            raise UnavailableError(answer.value["reason"])
        where = {"evidence": "hardware", "date": today(), "compile_seconds": answer.compile_seconds}
        where["machine"] = {"gpu": host.gpus[0].name, **host.facts, **answer.machine}  # type: ignore[assignment]
        return where | (_stopped(answer.trouble, answer.output) if answer.trouble else _seen(answer.value))


def _seen(answer: dict[str, Any]) -> dict[str, Any]:
    fields = {name: tuple(value) if isinstance(value, list) else value for name, value in answer.items()}
    return {**fields, "error": RunError(**answer["error"]) if answer.get("error") else None}


def _stopped(reason: str, last_words: Sequence[str]) -> dict[str, Any]:
    summary = reason + (f", after writing {code(last_words[-1])}" if last_words else "")
    return {"outcome": "other-error", "summary": summary, "reason": reason, "log": tuple(last_words)}
