"""`backlog --replay`: run each report that can be run, unless an earlier result still holds."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Sequence
from pathlib import Path

from diagtools.engines.registry import SERVERS
from diagtools.tasks.backlog.entries import Entry
from diagtools.tasks.backlog.kept_jobs import KeptJobs, keep_job
from diagtools.tasks.backlog.main_job import Done, Job, run_jobs
from diagtools.tasks.backlog.ray_cluster import on_ray
from diagtools.tasks.backlog.worker_pool import checked_jobs, in_processes
from diagtools.tasks.investigate.trial import why_not_to_run
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay_options import several
from diagtools.tasks.replay.replayer import SECONDS_A_RUN, runs_at_once
from diagtools.tasks.replay.run.kept_runs import simulation_digest
from diagtools.tasks.triage.diagnose import diagnose_sources
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import using_cache
from diagtools.upstream.revisions.revision_finder import Finder
from diagtools.util.errors import InputError, checked_time_limit
from diagtools.util.interpreters import usable_cores
from diagtools.util.progress import progress_bar

_DIED = Done(why_not="The process that was running it died.")


@using_cache()
def with_replays(
    entries: Sequence[Entry],
    jobs: int | None,
    git: str | Path | Sequence[str | Path],
    time_limit: float | None,
    *,
    ray: bool,
    redact: bool,
    progress: bool,
) -> list[Entry]:
    """Return the entries, each with its replay on the main branch or with the reason why it has none."""
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # no thread may be running when the workers fork
    checked_time_limit(time_limit)
    folders = tuple(Path(folder).expanduser().absolute() for folder in several(git))
    notes = list[str]()
    finder = Finder(folders, notes, progress=progress)
    cores = checked_jobs(jobs) or usable_cores()
    engines = list(in_processes(entries, _engines_to_run, lambda _: None, jobs=cores, largest_batch=32))
    mains, problems = _mains(finder, set(filter(None, engines)))
    entries = list(entries)
    waiting = {}
    kept = KeptJobs(finder)
    for place, engine in enumerate(engines):
        if engine in problems:
            entries[place] = entries[place]._replace(replay=problems[engine])
        elif engine:
            job = Job(
                entries[place].sources(), mains, folders, time_limit or SECONDS_A_RUN, redact, simulation_digest()
            )
            entries[place] = entries[place]._replace(replay=kept.earlier(job))
            if entries[place].replay is None:
                waiting[place] = job
    if progress:
        earlier = sum(engine in mains for engine in engines) - len(waiting)
        print(
            *notes, f"To run on main: {len(waiting):,}. Unchanged since their last run: {earlier:,}.", file=sys.stderr
        )
    if waiting:
        done = _on_ray(list(waiting.values()), progress) if ray else _here(list(waiting.values()), jobs, progress)
        for place, one in zip(waiting, done, strict=True):
            entries[place] = entries[place]._replace(replay=one.replay or one.why_not)
    return entries


def _engines_to_run(entries: Sequence[Entry]) -> list[str | None]:
    engines: list[str | None] = [None] * len(entries)
    for place, entry in enumerate(entries):
        if entry.is_closed:
            continue
        with contextlib.suppress(Exception):  # the triage that follows meets it again, and its row says why
            diagnosis = diagnose_sources(entry.sources(), None)
            if not why_not_to_run(diagnosis):
                engines[place] = diagnosis.report.engine
    return engines


def _mains(finder: Finder, engines: set[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return each engine's newest commit, or else a sentence on why it cannot be had."""
    mains, problems = {}, {}
    for engine in sorted(engines):
        try:
            if commit := finder.find(SERVERS[engine], what_ran.MAIN).commit:
                mains[engine] = commit.sha
        except (InputError, UnavailableError) as error:
            problems[engine] = f"The main branch cannot be had: {error}."
    return mains, problems


def _here(waiting: Sequence[Job], jobs: int | None, progress: bool) -> list[Done]:
    results = in_processes(waiting, run_jobs, lambda _: _DIED, jobs=jobs or runs_at_once(), largest_batch=1)
    done = []
    with progress_bar("Running on main", shown=progress, total=len(waiting), unit=" reports") as bar:
        for job, one in zip(waiting, results, strict=True):
            keep_job(job, one)
            done.append(one)
            bar.update()
    return done


def _on_ray(waiting: Sequence[Job], progress: bool) -> list[Done]:
    """Ray is joined from a child. Its threads must not be there when this process forks, nor stay in a notebook."""
    work = functools.partial(_all_on_ray, progress=progress)
    (done,) = in_processes([waiting], work, lambda _: None, jobs=1, largest_batch=1)
    if done is None:
        raise InputError("the connection to the Ray cluster was lost; what has run is kept, so run this again")
    return done


def _all_on_ray(batch: Sequence[Sequence[Job]], *, progress: bool) -> list[list[Done] | None]:
    (waiting,) = batch
    done = [_DIED] * len(waiting)
    with progress_bar("Running on main, with Ray", shown=progress, total=len(waiting), unit=" reports") as bar:
        for place, one in on_ray(waiting):
            keep_job(waiting[place], one)
            done[place] = one
            bar.update()
    return [done]
