"""Run one report of a backlog on the main branch. A job holds all that it needs, so it can go to another machine."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from diagtools.facts.redact import Redactor
from diagtools.ingest.read.source import Source
from diagtools.tasks.investigate.trial import Trial, why_not_to_run
from diagtools.tasks.replay.release_choice import NotReplayableError
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.replay.run.kept_runs import simulation_digest
from diagtools.tasks.replay.shared_replay import shared
from diagtools.tasks.triage.diagnose import diagnose_sources
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import using_cache
from diagtools.upstream.revisions.revision_finder import Finder
from diagtools.util.errors import InputError


class Job(NamedTuple):
    """One report, and what it is to run on."""

    sources: Sequence[Source]
    mains: dict[str, str]  # by engine: the commit, which is the same for the whole backlog
    git: tuple[Path, ...]
    time_limit: float  # of each run
    redact: bool
    simulation: str  # the digest of the sender's


class Done(NamedTuple):
    """What came of a job. With neither a replay nor a reason, there was nothing to run."""

    replay: Replay | None = None
    loaded: tuple[str, ...] = ()  # the engine's files that ran, from its package on
    why_not: str | None = None


def run_jobs(jobs: Sequence[Job]) -> list[Done]:
    """Run some jobs, one after the other."""
    return list(map(run_job, jobs))


def run_job(job: Job) -> Done:
    """Run a job. Whatever goes wrong costs only this report."""
    redactor = Redactor() if job.redact else None
    try:
        if job.simulation != simulation_digest():
            raise UnavailableError("the machine that got it has another version of diagtools")
        diagnosis = diagnose_sources(job.sources, redactor)
        return Done() if why_not_to_run(diagnosis) else _run(job, diagnosis, redactor)
    except NotReplayableError:
        return Done()
    except (InputError, UnavailableError) as error:
        why = f"It cannot run here: {error}."
    except Exception as error:
        why = f"diagtools failed on it: {type(error).__name__}: {error}"
    return Done(why_not=redactor.text(why) if redactor else why)


@using_cache()
def _run(job: Job, diagnosis: Diagnosis, redactor: Redactor | None) -> Done:
    notes: list[str] = []
    finder = Finder([folder for folder in job.git if folder.is_dir()], notes, progress=False)  # a node may lack them
    trial = Trial(diagnosis, Options(), finder, notes)
    trial.replayer.time_limit = job.time_limit
    trial.run_on([trial.main(job.mains[str(diagnosis.report.engine)])])
    on_main = trial.runs[0]
    if on_main.outcome == "not-run":
        raise UnavailableError((on_main.why or "").rstrip("."))
    # That main starts says nothing, unless the reporter's revision fails here.
    if diagnosis.report.root_error and not trial.fails and (on_main.outcome == "started" or trial.lacks_its_model):
        trial.run_on(trial.reported_revisions())
    return Done(shared(trial.replay, redactor), tuple(sorted(trial.replayer.loaded)))
