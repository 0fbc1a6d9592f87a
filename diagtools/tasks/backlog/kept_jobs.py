"""What earlier mornings ran. A result holds until its report changes, or code that it ran."""

from __future__ import annotations

import contextlib
import hashlib
import json
import time
import zlib
from pathlib import Path

from diagtools._version import __version__
from diagtools.engines.registry import SERVERS
from diagtools.tasks.backlog.main_job import Done, Job
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import Replay
from diagtools.upstream.cache import replay_folder
from diagtools.upstream.revisions.revision import paths_that_run
from diagtools.upstream.revisions.revision_finder import Finder
from diagtools.upstream.small_files import keep, kept
from diagtools.util.errors import InputError

_RETRY_SECONDS = 12 * 3600  # for a result that a quieter machine, or a hub that answers, could change


def keep_job(job: Job, done: Done) -> None:
    """Keep a job's replay, if it has one."""
    if done.replay:
        stored = {"replay": done.replay.to_dict(), "loaded": done.loaded, "time": time.time()}
        keep(_path(job), zlib.compress(json.dumps(stored).encode()))


class KeptJobs:
    """Looks up earlier results, and asks git what has changed since."""

    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._changes: dict[tuple[str, str], set[str] | None] = {}

    def earlier(self, job: Job) -> Replay | None:
        """Return a job's earlier replay, if running it again would give the same."""
        if (content := kept(_path(job))) is None:
            return None
        stored = json.loads(zlib.decompress(content))
        replay = Replay.from_dict(stored["replay"])
        is_unsure = replay.lacks_model == "hub" or any(run.outcome in ("hung", "not-run") for run in replay.runs)
        on_main, engine = what_ran.run_on_main(replay), str(replay.engine)
        if not (on_main and on_main.commit) or (is_unsure and time.time() - stored["time"] > _RETRY_SECONDS):
            return None
        if on_main.commit == job.mains[engine]:
            return replay
        changed = self._changed(engine, on_main.commit, job.mains[engine])
        if changed is None or not stored["loaded"] or not changed.isdisjoint(stored["loaded"]):
            return None
        return replay

    def _changed(self, engine: str, old: str, new: str) -> set[str] | None:
        """Return the modules that were edited, or None if any run may differ: by a new file, or by one of data."""
        if (old, new) not in self._changes:
            project = SERVERS[engine]
            self._changes[old, new] = None
            with contextlib.suppress(InputError):  # the old commit is gone
                (paths,) = self._finder.repository(project).changed_paths([(old, new)], paths_that_run(project))
                if all(path.endswith(".py") and len(contents) == 2 for path, contents in paths.items()):
                    self._changes[old, new] = {path.removeprefix(project.source_folder) for path in paths}
        return self._changes[old, new]


def _path(job: Job) -> Path:
    texts = [source.text for source in job.sources if not source.post]
    inputs = json.dumps([texts, job.time_limit, job.redact, job.simulation, __version__])
    return replay_folder("queue", hashlib.sha256(inputs.encode()).hexdigest()[:32])
