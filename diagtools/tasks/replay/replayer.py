"""One launch, ready to be run on any revision, and on several at once."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import re
import shlex
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from diagtools.engines.engine import Server
from diagtools.facts.launch import flag_of
from diagtools.facts.logged_error import Error
from diagtools.facts.report import Report
from diagtools.tasks.replay.model.made_up_model import write_plain_model
from diagtools.tasks.replay.model.model_copy import ModelCopy, copy_model
from diagtools.tasks.replay.replay import STAGES, Purpose, Run, SimulatedMachine
from diagtools.tasks.replay.replayed_launch import ReplayedLaunch
from diagtools.tasks.replay.requests.serving import relayed
from diagtools.tasks.replay.requests.workload import Workload
from diagtools.tasks.replay.run import child_job
from diagtools.tasks.replay.run.child_run import run_child
from diagtools.tasks.replay.run.kept_runs import earlier_run, keep_run, key_of
from diagtools.tasks.replay.run.log_agreement import compare_logs
from diagtools.tasks.replay.run.observed import Observed
from diagtools.tasks.replay.run.outcome import Circumstances, judged
from diagtools.tasks.replay.run.stand_in_list import stand_ins_of
from diagtools.tasks.replay.sandbox.confined_run import Limits, why_no_sandbox
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.environment.release_environment import ReleaseEnvironment, release_environment
from diagtools.upstream.revisions.revision import Revision
from diagtools.upstream.revisions.revision_copy import copy_of
from diagtools.util.interpreters import usable_cores
from diagtools.util.text import code

SECONDS_A_RUN, USUAL_CUDA = 600, "12.9"
MADE_UP_MODEL = "made-up/small-llama"
OUT_OF_TIME = "The time limit was reached."
_RANK = re.compile(r"(?:TP|rank=)(\d{1,4})")
_SPLITS_THE_EXPERTS = {"enable_expert_parallel", "ep_size", "expert_parallel_size", "moe_a2a_backend"}
_SHOWN_PACKAGES = ("flashinfer-python", "sgl-kernel", "sglang-kernel", "transformers")
_MOST_AT_ONCE, BYTES_A_RUN = 8, 3 << 30
_ONE_BUILD = threading.Lock()  # runs mostly need the same downloads, and sysconfig is not safe in threads
_OF_A_SEARCH = ("release", "commit", "workaround", "shrink")


@dataclass(frozen=True)
class Attempt:
    """What one run is to be."""

    revision: Revision
    purpose: Purpose = "launch"
    their_versions: bool = False  # the reporter's versions of the requirements, in place of the revision's own
    without: str | None = None  # one option or variable
    flashinfer: Revision | None = None
    # By file, from its package on: the lines of which the run tells whether it entered them.
    changed_lines: Mapping[str, Sequence[int]] | None = None
    smaller: tuple[ReplayedLaunch, SimulatedMachine] | None = None  # in place of the launch and its machine
    workload: Workload | None = None  # in place of the replay's


class _Done(NamedTuple):
    run: Run
    environment: ReleaseEnvironment | None = None
    observed: Observed | None = None
    model: ModelCopy | None = None


def runs_at_once() -> int:
    """Return how many runs this machine has the cores and the memory for."""
    return max(1, min(usable_cores(), Limits().memory_bytes // BYTES_A_RUN, _MOST_AT_ONCE))


@dataclass
class Replayer:
    """Runs a launch. It keeps what the first run showed of the launch, which later runs vary."""

    engine: Server
    launch: ReplayedLaunch
    machine: SimulatedMachine
    models: dict[str, tuple[str, Path]]  # by option, "model" included: its name in the launch, and its files
    lacks_model: str | None  # why the files of the model that it names are missing
    reported: Error | None
    reported_revision: str | None  # a release, or the start of a commit's hash
    reported_versions: Mapping[str, str]
    report: Report | None = None  # for its start-up lines
    workload: Workload = field(default_factory=Workload)
    listener: socket.socket | None = None  # for the user's tools, if the server is left up
    cuda: str = USUAL_CUDA
    python: str | None = None  # the reporter's, such as 3.12
    flashinfer: Revision | None = None  # for every run, in place of the pinned one
    time_limit: float = SECONDS_A_RUN
    deadline: float = math.inf  # by `time.monotonic`; no run goes past it
    reuses_every_run: bool = False  # and not only those of a search
    progress: bool = False
    command: str | None = None
    passed: tuple[str, ...] = ()
    loaded: set[str] = field(default_factory=set)  # the engine's files that the launches imported
    was_refused: bool = False
    skew: dict[str, str] = field(default_factory=dict)
    given_up: dict[str, str] = field(default_factory=dict)  # each made-up part that did not fit, with its error

    @property
    def seconds_left(self) -> float:
        """How long a run that starts now may take."""
        return max(0, min(self.time_limit, self.deadline - time.monotonic()))

    def is_the_reporters(self, revision: Revision) -> bool:
        """Say whether the report is from this revision, leaving aside a patch of ours."""
        if revision.commit:
            return bool(self.reported_revision) and revision.commit.sha.startswith(self.reported_revision or "")
        return revision.release == self.reported_revision

    def run(self, release: str) -> Run:
        """Run the launch on a release."""
        return self.run_all([Attempt(Revision.of_release(self.engine, release))])[0]

    def run_all(self, attempts: Sequence[Attempt]) -> list[Run]:
        """Run side by side, and return the runs in the same order."""
        given_up = self.given_up
        done = self._side_by_side(attempts, given_up)
        for place, attempt in enumerate(attempts):
            if attempt.purpose == "launch" and self.given_up is given_up:
                done[place] = self._without_what_failed(attempt, done[place])
        if self.given_up is not given_up and len(attempts) > 1:
            # Every run takes the same files, or one could start only because it takes fewer.
            done = self._side_by_side(attempts, self.given_up)
        for attempt, (run, environment, observed, _) in zip(attempts, done, strict=True):
            if attempt.purpose == "launch" and environment and observed:
                self.was_refused |= run.stage == "arguments"
                self.loaded.update(observed.loaded)
                if self.command is None and "arguments" in observed.main.facts:
                    self.command = self._command(self.launch, observed)
                    self.skew = environment.skew
                    self.passed = (*observed.main.facts["passed"], *self.launch.variables)
        return [one.run for one in done]

    def _side_by_side(self, attempts: Sequence[Attempt], given_up: dict[str, str]) -> list[_Done]:
        stop = threading.Event()
        if len(attempts) == 1:
            return [self._start(attempts[0], given_up, stop)]
        with ThreadPoolExecutor(runs_at_once()) as pool:
            try:
                return list(pool.map(lambda attempt: self._start(attempt, given_up, stop), attempts))
            finally:
                stop.set()  # after Ctrl-C, which only this thread hears

    def _without_what_failed(self, attempt: Attempt, best: _Done) -> _Done:
        """A made-up processor or tokenizer may not fit the model. Only a run without it shows if it was the cause."""
        for part in ("processor", "tokenizer"):
            run = best.run
            is_made_up = bool(best.model and best.model.processor_is_made_up)
            is_suspect = f"the {part}" in (run.why or "") or (part == "processor" and is_made_up)
            has_stopped = run.outcome in ("other-error", "simulation-stopped")
            if run.error and has_stopped and is_suspect and _is_of_the_start(run):
                given_up = {**self.given_up, part: code(run.error.text, 120)}
                (again,) = self._side_by_side([attempt], given_up)
                is_another_error = part == "processor" and again.run.error and again.run.error.site != run.error.site
                if is_another_error or _stages_done(again.run) > _stages_done(run):
                    best, self.given_up = again, given_up
        return best

    def _start(self, attempt: Attempt, given_up: dict[str, str], stop: threading.Event) -> _Done:
        run = self._not_yet_run(attempt)
        if not self.seconds_left:
            return _Done(dataclasses.replace(run, why=OUT_OF_TIME))
        try:
            with _ONE_BUILD:
                environment = self._environment(attempt)
        except UnavailableError as error:
            return _Done(dataclasses.replace(run, why=f"{error}."))
        launch, machine = attempt.smaller or (self.launch.without([attempt.without]), self.machine)
        with tempfile.TemporaryDirectory(prefix="replay-") as scratch:
            home = Path(scratch).resolve()
            copies = self._copy_models(home)
            job = self._job(attempt, launch, environment, copies) | child_job.of_the_machine(machine, self.cuda)
            job |= {"text_only": "processor" in given_up, "no_tokenizer": "tokenizer" in given_up}
            key = key_of([job, launch.variables, environment.interpreter], home / "models")
            observed = earlier_run(key) if self._may_reuse(attempt) else None
            run = dataclasses.replace(run, is_from_earlier=observed is not None)
            if observed is None:
                if not (seconds := self.seconds_left):  # the downloads took the rest
                    return _Done(dataclasses.replace(run, why=OUT_OF_TIME))
                self._announce(run, attempt)
                with relayed(self.listener, home) if self.listener else contextlib.nullcontext():
                    observed = run_child(job, launch.variables, environment, home, seconds, stop)
                if not self.listener:
                    keep_run(key, observed)
        model = copies.get("model")
        ignored = (*observed.main.facts.get("ignored", ()), *launch.ignored)
        shown = {name: environment.packages[name] for name in _SHOWN_PACKAGES if name in environment.packages}
        kernels = {kernel["function"] for kernel in observed.kernels}
        is_the_launch = not (run.change or attempt.smaller)
        run = dataclasses.replace(
            run,
            packages={**shown, **environment.skew, **run.packages},
            stand_ins=stand_ins_of(observed, environment, model, self.python, given_up, attempt.revision),
            ignored=ignored,
            log_agreement=compare_logs(self.report, observed.log) if self.report and is_the_launch else None,
            command=self._command(launch, observed) if attempt.smaller else None,
            entered=tuple(sorted(observed.entered)),
            kernels=tuple(sorted(kernels)) if attempt.changed_lines is not None else (),
        )
        known = Circumstances(
            self.reported,
            same_release=self.is_the_reporters(attempt.revision) and not attempt.revision.changes,
            machine=machine,
            given_up=given_up,
            workload=attempt.workload or self.workload,
            lacks_model=self.lacks_model,
            lacks_own_code=bool(model and model.has_own_code),
            left_out=(*ignored, *map(flag_of, launch.unknown)),
        )
        return _Done(judged(run, observed, known), environment, observed, model)

    def _may_reuse(self, attempt: Attempt) -> bool:
        # A second run of the same launch is made to see what differs by chance.
        is_a_repeat = attempt.purpose == "after" and attempt.changed_lines is None
        return attempt.purpose in _OF_A_SEARCH or (self.reuses_every_run and not is_a_repeat)

    def _not_yet_run(self, attempt: Attempt) -> Run:
        revision = attempt.revision
        flashinfer = attempt.flashinfer or self.flashinfer
        change = f"without {flag_of(attempt.without)}" if attempt.without else None
        if attempt.purpose == "workaround" and not attempt.without:
            skewed = ", ".join(f"{name} {version}" for name, version in self.skew.items())
            change = f"with the release's own requirements, in place of {skewed}"
        packages = {self.engine.package: revision.version}
        if revision.commit and self.is_the_reporters(revision) and not revision.changes:
            packages[self.engine.package] = self.reported_versions[self.engine.package]
        name = None if revision.is_a_release else revision.name
        if flashinfer:
            packages[flashinfer.project.package] = flashinfer.version
        if attempt.flashinfer:
            name = f"{revision.name} + FlashInfer {attempt.flashinfer.name}"
        commit = revision.commit.sha if revision.commit else None
        return Run(packages, "not-run", purpose=attempt.purpose, change=change, commit=commit, revision=name)

    def _environment(self, attempt: Attempt) -> ReleaseEnvironment:
        flashinfer = attempt.flashinfer or self.flashinfer
        is_released = attempt.revision.is_a_release and (flashinfer is None or flashinfer.is_a_release)
        if not is_released and (cause := why_no_sandbox()):
            raise UnavailableError(f"Code that is not released runs only in the sandbox, and {cause}")
        if self.workload.is_a_strangers and (cause := why_no_sandbox()):
            raise UnavailableError(f"A request or a script is run only in the sandbox, and {cause}")
        frames = self.reported.frames if self.reported else ()
        # What an older Python lacks shows as a module is imported.
        fails_at_import = any(one.function == "<module>" and one.package == self.engine.name for one in frames[-3:])
        return release_environment(
            self.engine,
            copy_of(attempt.revision, progress=self.progress),
            # On another revision, the reporter's versions would be a skew of our making.
            self.reported_versions if attempt.their_versions else {},
            # With no list of packages, it is there as in the official images.
            with_flashinfer="flashinfer-python" in self.reported_versions or "torch" not in self.reported_versions,
            progress=self.progress,
            python=self.python,
            must_be_that_python=self.python == "3.10" and fails_at_import,
            flashinfer=copy_of(flashinfer, progress=self.progress) if flashinfer else None,
        )

    def _announce(self, run: Run, attempt: Attempt) -> None:
        if self.progress:
            how = "with a smaller case" if attempt.smaller else run.change or ""
            # In one write, since other threads announce theirs.
            sys.stderr.write(f"Starting {self.engine.title} {run.name} {how}".strip() + "\n")
            sys.stderr.flush()

    def _command(self, launch: ReplayedLaunch, observed: Observed) -> str:
        words = [f"{name}={value}" for name, value in launch.variables.items()] + [self.engine.name, "serve"]
        arguments = [word for word in observed.main.facts.get("arguments", ()) if word != "--model"]  # of `LLM(...)`
        return shlex.join([*words, *arguments])

    def _copy_models(self, home: Path) -> dict[str, ModelCopy]:
        models = dict(self.models)
        if not models and not self.lacks_model:
            write_plain_model(home / "plain")
            models["model"] = (MADE_UP_MODEL, home / "plain")
        sandboxed = why_no_sandbox() is None
        return {
            option: copy_model(files, home / "models", name, sandboxed=sandboxed)
            for option, (name, files) in models.items()
        }

    def _job(
        self, attempt: Attempt, launch: ReplayedLaunch, environment: ReleaseEnvironment, copies: dict[str, ModelCopy]
    ) -> dict[str, Any]:
        processes = self.reported.processes if self.reported else ()
        named = [int(rank) for process in processes for rank in _RANK.findall(process)]
        # Each rank takes its own slice of a checkpoint, and its own experts.
        model = copies.get("model")
        has_own_part = (model and model.has_checkpoint) or _SPLITS_THE_EXPERTS & launch.options.keys()
        also_running = [min(named)] if named else []  # tensor-parallel ranks, beside the first
        if has_own_part:
            also_running.append(-1)  # the last
        workload = attempt.workload or self.workload
        return {
            "engine": self.engine.name,
            "usual_port": self.engine.usual_port,
            "workload": workload.for_the_child(),
            "offline": workload.is_offline(launch),
            **child_job.of_the_code(environment, launch),
            **child_job.of_the_launch(launch, copies),
            "also_running": also_running,
            "has_old_python": self.python in ("3.9", "3.10", "3.11"),
            # Another revision may do without a flag that it lacks, unless the refusal of a flag is the failure.
            "strict": launch.strict and (attempt.purpose in ("launch", "after") or self.was_refused),
            "changed_lines": attempt.changed_lines,
        }


def _is_of_the_start(run: Run) -> bool:
    """A request or a script that needs the processor or the tokenizer would show nothing without it."""
    failed = [request for request in run.requests if request.has_failed]
    return run.script is None and all(request.origin == "probe" for request in failed) and len(run.requests) <= 1


def _stages_done(run: Run) -> int:
    return STAGES.index(run.stage) if run.stage else 0
