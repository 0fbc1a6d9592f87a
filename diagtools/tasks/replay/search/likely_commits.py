"""How likely each commit is to have fixed or caused a failure. It orders a bisect, and never decides one."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Sequence

from diagtools.facts.crash_site import telling_frames
from diagtools.facts.logged_error import Frame
from diagtools.tasks.replay.replay import Run
from diagtools.tasks.replay.same_error import as_error
from diagtools.tasks.replay.search.commit_results import Goal
from diagtools.upstream.revisions.repository import Commit, Repository
from diagtools.upstream.revisions.revision import package_folder, paths_that_run
from diagtools.util.errors import InputError

# The weights, by what a commit changes.
CHANGES_NOTHING = 1e-6  # of what runs
_OTHER_FILE, _LOADED_FILE, _FILE_OF_THE_CRASH, LIKELY = 0.05, 1.0, 6.0, 40.0
_MOST_FILES, _MOST_DIFFS = 4, 400
_FRAME = re.compile(r'^  File "(.+)", line (\d+), in (\S+)(?:\n    (.*))?', re.MULTILINE)
_CALLER = re.compile(r"(.+):(\d+) in (\S+)")
_NAME = re.compile(r"\b(?:[A-Za-z]\w*_\w+|\w*[a-z][A-Z]\w+)")  # prepare_workspace, FusedMoE
_SAYS_FIX = re.compile(r"(?i)fix|revert")


def frames_of(run: Run) -> list[Frame]:
    """Return the engine's frames at a run's failure, the innermost first."""
    if run.site_call and run.outcome == "reached-site":
        found = _CALLER.fullmatch(run.site_call.caller)
        return [Frame(found[1], int(found[2]), found[3])] if found else []
    printed = _FRAME.findall(run.error.traceback) if run.error else []
    frames = [(file, int(line), function, code or None) for file, line, function, code in printed]
    return telling_frames(as_error({"type": "", "message": "", "frames": frames}))


def files_of_the_crash(run: Run, repository: Repository) -> list[str]:
    """Return the innermost files of a failure, as paths in the repository."""
    project = repository.project
    files = dict.fromkeys(frame.file for frame in frames_of(run) if frame.package == project.name)
    return [f"{project.source_folder}{file}" for file in files][:_MOST_FILES]


class Likelihood:
    """Weighs the commits of a line by the failing run, the files that it `loaded`, and the index's `leads`."""

    def __init__(
        self,
        repository: Repository,
        line: Sequence[Commit],
        goal: Goal,
        failing: Run,
        loaded: Collection[str],
        leads: Collection[str],
    ) -> None:
        self._repository, self._line, self._goal, self._leads = repository, line, goal, leads
        self._loaded = {f"{repository.project.source_folder}{file}" for file in loaded}
        self._files = files_of_the_crash(failing, repository)
        frames = frames_of(failing)
        self._lines = {frame.code for frame in frames[:2] if frame.code}
        self._functions = {frame.function for frame in frames[:2]}
        message = failing.error.message[:400] if failing.error and not failing.site_call else ""
        self._names = set(_NAME.findall(message))
        self._weights: dict[int, float] = {}

    @property
    def weighed(self) -> list[int]:
        """The places that have been weighed."""
        return list(self._weights)

    def weights(self, places: range) -> dict[int, float]:
        """Return the weight of the commit at each of these places, which are past the first."""
        new = [place for place in places if place not in self._weights]
        paths = paths_that_run(self._repository.project)
        of_the_crash = []
        for place, changed in zip(new, self._repository.changed_paths(self._pairs(new), paths), strict=True):
            self._weights[place] = self._by_files(changed.keys())
            if not changed.keys().isdisjoint(self._files):
                of_the_crash.append(place)
        # A fix mostly comes soon after a report, and its cause soon before.
        nearest = of_the_crash[:_MOST_DIFFS] if self._goal == "fix" else of_the_crash[-_MOST_DIFFS:]
        with contextlib.suppress(InputError):  # offline, the names of the files must do
            for place, diff in zip(nearest, self._repository.diffs(self._pairs(nearest), self._files, 0), strict=True):
                self._weights[place] += self._by_lines(diff)
        for place in new:
            commit = self._line[place]
            if self._weights[place] <= CHANGES_NOTHING:
                continue
            if commit.sha in self._leads or self._names & set(_NAME.findall(commit.subject)):
                self._weights[place] += LIKELY
            if self._goal == "fix" and _SAYS_FIX.search(commit.subject):
                self._weights[place] *= 2
        return {place: self._weights[place] for place in places}

    def _pairs(self, places: Sequence[int]) -> list[tuple[str, str]]:
        return [(self._line[place - 1].sha, self._line[place].sha) for place in places]

    def _by_files(self, changed: Collection[str]) -> float:
        package = package_folder(self._repository.project)
        if any(path in self._files for path in changed):
            return _FILE_OF_THE_CRASH
        if any(path in self._loaded or not path.startswith(package) for path in changed):
            return _LOADED_FILE
        return _OTHER_FILE if changed else CHANGES_NOTHING

    def _by_lines(self, diff: str) -> float:
        """As blame would: a cause has written the crashing line, and a fix takes it away."""
        removed, added = (set(re.findall(rf"(?m)^{sign}(?!{sign})\s*(.*\S)", diff)) for sign in ("-", r"\+"))
        moved = removed - added if self._goal == "fix" else added - removed
        weight = 4 * LIKELY if self._lines & moved else 0
        weight += LIKELY if self._names & set(_NAME.findall(" ".join(removed ^ added))) else 0
        return weight + (LIKELY / 2 if self._functions & set(re.findall(r"def (\w+)", diff)) else 0)
