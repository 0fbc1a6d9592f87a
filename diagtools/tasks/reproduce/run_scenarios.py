"""Run scenarios on their default pair of releases, on a chosen release, or on the user's own build."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Mapping, Sequence

from diagtools.facts.redact import Redactor
from diagtools.tasks.reproduce import pythons
from diagtools.tasks.reproduce.plan import Plan
from diagtools.tasks.reproduce.reproduction import Reproduction, recorded_reproduction
from diagtools.tasks.reproduce.scenario_runner import Runner
from diagtools.tasks.reproduce.sweep import run_sweep
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import get_release, using_cache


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
    quick: bool = False,
) -> list[Reproduction]:
    """Run each failure's scenario on its affected and its fixed release.

    `releases`, such as {"vllm": "0.12.0"}, or `installed` probes one build instead, and `sweep` every release.
    `python` names the environment to inspect and run in. `gpu` uses FlashInfer's real kernels. `quick` replays no
    launch where a failure has a smaller scenario too. What cannot run is a result; only a bad argument raises.
    """
    plan = Plan.checked(ids, releases, installed, python, time_limit, gpu, allow_gpu_fault, sweep, quick)
    if sweep:
        return run_sweep(plan, redact=redact, progress=progress)
    return run_plan(plan, redact=redact, progress=progress)


@using_cache()
def run_plan(plan: Plan, *, redact: bool, progress: bool) -> list[Reproduction]:
    """Run each path of each failure in a plan that is no sweep."""
    wanted = [(failure, path, releases) for failure in plan.failures for path, releases in plan.paths(failure)]
    # A fault can leave the GPU unwell, so it comes last.
    wanted.sort(key=lambda run: plan.may_fault(run[0], run[1]))
    with contextlib.closing(Runner(plan, progress)) as runner:
        done = {(failure.id, path): runner.run(failure, path, releases) for failure, path, releases in wanted}
    results = []
    for failure in plan.failures:
        runs = tuple(done[failure.id, path] for path, _ in plan.paths(failure))
        if plan.replays(failure) and failure.scenario and any(run.outcome == "not-run" for run in runs):
            # The smaller scenario needs neither uv nor Linux, and far less in the cache.
            smaller = dataclasses.replace(plan, failures=(failure,), quick=True)
            runs = run_plan(smaller, redact=False, progress=progress)[0].runs
        nothing_ran = all(run.outcome == "not-run" for run in runs)
        if plan.gpu and nothing_ran and (recorded := recorded_reproduction(failure.id)):
            runs += recorded.runs
        results.append(Reproduction(failure.id, runs, contrast=failure.contrast))
    return Redactor().data(results) if redact else results


def fetch_ahead(plan: Plan) -> None:
    """Fill the cache where a progress bar can be seen. A failure is reported by the run itself."""
    if plan.installed or not pythons.can_run_scenarios(plan.python or sys.executable):
        return
    with contextlib.suppress(UnavailableError):
        for failure in plan.failures:
            for _, releases in plan.paths(failure):
                if not plan.concerns(releases):
                    continue
                for name, version in releases.items():
                    get_release(name, version, progress=True)
