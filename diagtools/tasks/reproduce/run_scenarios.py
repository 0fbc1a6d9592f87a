"""Run scenarios on their default pair of releases, on a chosen release, or on the user's own build."""

from __future__ import annotations

import contextlib
import dataclasses
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from diagtools.analysis.matching.catalogue import file_of
from diagtools.analysis.matching.failure import Failure, GpuScenario, Scenario
from diagtools.facts.redact import Redactor
from diagtools.tasks.gpu.gpu_host import Host, today
from diagtools.tasks.gpu.jobs import TIME_LIMIT as GPU_TIME_LIMIT
from diagtools.tasks.gpu.jobs import Job, run_job
from diagtools.tasks.reproduce import pythons
from diagtools.tasks.reproduce.plan import CPU_TIME_LIMIT, Plan
from diagtools.tasks.reproduce.reproduction import Path, Reproduction, Run, RunError, recorded_reproduction
from diagtools.tasks.reproduce.worker_process import Worker
from diagtools.upstream.build import Build, UnavailableError
from diagtools.upstream.cache import get_release
from diagtools.upstream.installed import find_installed
from diagtools.util.text import code, listing

_FLASHINFER = "flashinfer-python"


def run_reproducers(
    ids: str | Sequence[str],
    *,
    releases: Mapping[str, str] | None = None,
    installed: bool = False,
    python: str | None = None,
    time_limit: float | None = None,
    redact: bool = True,
    progress: bool = False,
    gpu: bool = False,
    allow_gpu_fault: bool = False,
    sweep: bool = False,
) -> list[Reproduction]:
    """Run each failure's scenario on its affected and its fixed release.

    `releases`, such as {"vllm": "0.12.0"}, or `installed` probes one build instead, and `sweep` every release.
    `python` names the environment to inspect and run in. `gpu` uses FlashInfer's real kernels. What cannot
    run is a result; only a bad argument raises.
    """
    plan = Plan.checked(ids, releases, installed, python, time_limit, gpu, allow_gpu_fault, sweep)
    if sweep:
        from diagtools.tasks.reproduce.sweep import run_sweep

        return run_sweep(plan, redact=redact, progress=progress)
    return run_plan(plan, redact=redact, progress=progress)


def run_plan(plan: Plan, *, redact: bool, progress: bool) -> list[Reproduction]:
    def may_fault(failure: Failure, path: Path) -> bool:
        return (
            plan.allow_gpu_fault and path != "fixed" and bool(failure.gpu_scenario and failure.gpu_scenario.can_fault)
        )

    wanted = [(failure, path, releases) for failure in plan.failures for path, releases in plan.paths(failure)]
    with contextlib.closing(Runner(plan, progress)) as runner:
        # A fault can leave the GPU unwell, so it comes last.
        done = {(f.id, path): runner.run(f, path, r) for f, path, r in sorted(wanted, key=lambda w: may_fault(*w[:2]))}
    results = []
    for failure in plan.failures:
        runs = tuple(done[failure.id, path] for path, _ in plan.paths(failure))
        recorded = plan.gpu and all(run.outcome == "not-run" for run in runs) and recorded_reproduction(failure.id)
        results.append(Reproduction(failure.id, runs + (recorded.runs if recorded else ()), contrast=failure.contrast))
    return Redactor().data(results) if redact else results


def fetch_ahead(plan: Plan) -> None:
    """Fill the cache where a progress bar can be seen. A failure is reported by the run itself."""
    if plan.installed or not pythons.can_run_scenarios(plan.python or sys.executable):
        return
    with contextlib.suppress(UnavailableError):
        for failure in plan.failures:
            for _, releases in plan.paths(failure):
                for name, version in releases.items() if plan.concerns(releases) else ():
                    get_release(name, version, progress=True)


class Runner:
    def __init__(self, plan: Plan, progress: bool) -> None:
        self._plan, self._progress = plan, progress
        self._workers: dict[str, Worker] = {}
        self._pythons: dict[str | None, list[str]] = {}
        self._host = Host(plan.python, progress=progress)

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    def run(self, failure: Failure, path: Path, releases: dict[str, str]) -> Run:
        scenario = self._plan.scenario(failure)
        if not self._plan.concerns(releases):
            reason = f"this scenario does not run {listing(self._plan.releases)}"
            return Run(path, {**self._plan.releases}, "not-applicable", reason, reason=reason)
        packages: dict[str, str | None] = dict.fromkeys(releases) if self._plan.installed else {**releases}
        settings = scenario.settings(path) if scenario else {}
        try:
            if scenario is None:
                lacking = f"it has no reproducer: {failure.why_no_reproducer}"
                raise UnavailableError("its reproducer runs only with `--gpu`" if failure.gpu_scenario else lacking)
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
        builds = {}
        for name in releases if self._plan.installed else ():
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
        if scenario.python not in self._pythons:
            named = [self._plan.python] if self._plan.python else []
            self._pythons[scenario.python] = named or (
                pythons.pythons_at_hand(scenario.python) if scenario.python else []
            )
        lacks = []
        for python in (*self._pythons[scenario.python], sys.executable):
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
        worker, limit = self._worker(scenario), self._plan.time_limit or CPU_TIME_LIMIT
        job = {"script": str(file_of(failure, "reproducer.py")), "builds": self._builds(releases, own)}
        where = {"evidence": "released-code", "machine": {"cpu": pythons.processor(), **worker.versions()}}
        answer = worker.run({**job, "settings": settings, "time_limit": limit})
        if "outcome" in answer:
            return where | _seen(answer)
        if answer.get("timed_out"):
            reason = f"the child was stopped at its time limit of {limit:g} s"
        elif (status := answer["exit_status"]) < 0:
            reason = f"the child was killed by signal {-status} ({signal.strsignal(-status)})"
        else:
            reason = f"the child exited with status {status} and gave no result"
        return where | _stopped(reason, answer["stderr"].strip().splitlines())

    def _on_gpu(
        self,
        failure: Failure,
        scenario: GpuScenario,
        label: str,
        releases: dict[str, str],
        own: dict[str, Build],
        settings: dict[str, Any],
    ) -> dict[str, Any]:
        host, fault = self._host, scenario.can_fault and self._plan.allow_gpu_fault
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
