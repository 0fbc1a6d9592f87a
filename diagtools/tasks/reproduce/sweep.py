"""Run a scenario on every release of its package."""

from __future__ import annotations

import contextlib
import queue
import sys
import threading
from collections.abc import Iterator, Sequence

from packaging.version import Version

from diagtools.analysis.matching.failure import Failure, Scenario
from diagtools.engines.registry import PROJECTS, SERVERS, TITLES
from diagtools.facts.redact import Redactor
from diagtools.tasks.reproduce.plan import Plan
from diagtools.tasks.reproduce.reproduction import Reproduction, Run
from diagtools.tasks.reproduce.scenario_runner import Runner
from diagtools.upstream.cache import using_cache
from diagtools.upstream.release_list import list_releases
from diagtools.util.interpreters import usable_cores
from diagtools.util.progress import progress_bar

_MOST_WORKERS = 4  # each imports torch

Probe = tuple[Failure, str]  # and the release of its scenario's package


def run_sweep(plan: Plan, *, redact: bool, progress: bool) -> list[Reproduction]:
    """Return a result for each failure, with a probe of each release, oldest first."""
    packages = {failure.id: _scenario_of(failure)[1] for failure in plan.failures}
    listed = {package: list_releases(package) for package in dict.fromkeys(packages.values())}
    probes = [
        (failure, release)
        for failure in plan.failures
        for release in _releases(failure, listed[packages[failure.id]][0])
    ]
    if progress:
        print(f"Probing {len(probes)} times; a release that is not cached is fetched first.", file=sys.stderr)
        if any(map(plan.replays, plan.failures)):
            print("A replay adds about 400 MB to the cache for each release.", file=sys.stderr)
    runs = run_probes(plan, probes, progress=progress)
    results = []
    for failure in plan.failures:
        package = packages[failure.id]
        own = tuple(run for (probed, _), run in zip(probes, runs, strict=True) if probed is failure)
        problem = listed[package][1]
        note = problem and f"Some releases of {TITLES.get(package, package)} may be missing, since {problem}."
        results.append(Reproduction(failure.id, own, swept=package, note=note, contrast=failure.contrast))
    return Redactor().data(results) if redact else results


def _scenario_of(failure: Failure) -> tuple[Scenario, str]:
    """Return the scenario to sweep, and its package."""
    scenario = failure.scenario or failure.launch_scenario
    assert scenario and scenario.package
    return scenario, scenario.package


def _releases(failure: Failure, listed: Sequence[Version]) -> list[str]:
    """The scenario's own are always among them, even where the index cannot be asked."""
    scenario, package = _scenario_of(failure)
    own = {Version(scenario.releases(path)[package]) for path in ("broken", "fixed")}
    oldest = PROJECTS[package].oldest_swept if failure.scenario else SERVERS[package].oldest_replayed
    first = min(Version(oldest), *own)
    return [str(release) for release in sorted({*listed, *own}) if release >= first]


@using_cache()
def run_probes(plan: Plan, probes: Sequence[Probe], *, progress: bool) -> list[Run]:
    """Run the probes side by side, and return their runs in the order given."""
    runs = dict(_with_bar(_as_they_finish(plan, probes), len(probes), progress))
    return [runs[position] for position in range(len(probes))]


def _as_they_finish(plan: Plan, probes: Sequence[Probe]) -> Iterator[tuple[int, Run]]:
    waiting = list(enumerate(probes))
    finished: queue.Queue[tuple[int, Run] | Exception] = queue.Queue()

    def work() -> None:
        try:
            with contextlib.closing(Runner(plan, progress=False)) as runner:
                while taken := _take(waiting):
                    position, (failure, release) = taken
                    scenario, package = _scenario_of(failure)
                    releases = scenario.releases("broken") | {package: release}
                    finished.put((position, runner.run(failure, "probe", releases)))
        except Exception as error:
            finished.put(error)

    # Daemons, so that Ctrl-C waits for no download. A worker ends when its parent's pipe closes.
    workers = min(usable_cores(), _MOST_WORKERS, len(probes))
    threads = [threading.Thread(target=work, daemon=True) for _ in range(workers)]
    try:
        for thread in threads:
            thread.start()
        for _ in probes:
            if isinstance(answer := finished.get(), Exception):
                raise answer
            yield answer
        for thread in threads:
            thread.join()
    finally:
        waiting.clear()


def _take(waiting: list[tuple[int, Probe]]) -> tuple[int, Probe] | None:
    """The newest first: they are the largest, and should not be left for last."""
    try:
        return waiting.pop()
    except IndexError:
        return None


def _with_bar(runs: Iterator[tuple[int, Run]], total: int, progress: bool) -> Iterator[tuple[int, Run]]:
    if not progress:
        return runs
    return iter(progress_bar("Probing", shown=True, iterable=runs, total=total, unit="release", leave=False))
