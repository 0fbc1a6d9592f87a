"""The result of a replay: each run of the engine, and what the runs show together."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from diagtools.facts.storage import engine_first, to_data
from diagtools.tasks.replay.requests.exchange import Difference, Exchange, ListedBlock, Said, ScriptEnd
from diagtools.tasks.replay.search.commit_results import Change, Culprit, Search, Shrunk
from diagtools.tasks.result import Result
from diagtools.util.errors import InputError
from diagtools.util.text import code

Stage = Literal["arguments", "configuration", "model", "weights", "post-load", "kv-cache", "forward", "request"]
STAGES: tuple[Stage, ...] = get_args(Stage)
Outcome = Literal[
    "same-error",  # the report's error, at the report's site
    "reached-site",  # the report's crash is in a kernel, and the engine called that kernel from the same place
    "started",  # the workload came to its end with no 5xx, every required hook attached, and no error was passed over
    "other-error",  # upstream's own, which no made-up value reached
    "hung",
    "simulation-stopped",  # by us, or perhaps by us
    "not-run",
]
Verdict = Literal["reproduced-and-fixed", "reproduced", "not-reproduced", "incomplete"]
# For each subject of a run, what a revision does on which its failure is gone.
WORKS = {"launch": "starts", "request": "answers", "client": "passes", "script": "passes"}
Purpose = Literal[
    "launch",  # as it was given, on a revision that was asked for or before a change
    "after",  # the same, after that change
    "good",  # on the release that the report says works
    "release",  # of the search for a fix
    "commit",  # of a bisect
    "workaround",  # with one change to the launch
    "shrink",
]


@dataclass(frozen=True)
class RaisedError:
    """The exception that ended a run. Its traceback names each file from its package on."""

    type: str
    message: str
    traceback: str
    site: str | None = None  # the innermost frame of the engine: `vllm/config/model.py:123 in verify`

    @property
    def text(self) -> str:
        """Its type and its message, as the last line of a traceback has them."""
        return f"{self.type}: {self.message}"


@dataclass(frozen=True)
class KernelCall:
    """What a kernel, or the library function that launches it, was handed."""

    function: str
    # By name, or else by position. A tensor is `{"shape": [8, 128], "dtype": "bfloat16"}`, and a scalar is itself.
    arguments: dict[str, Any]
    caller: str  # `vllm/v1/attention/backends/flashinfer.py:943 in forward`


@dataclass(frozen=True)
class LogDifference:
    """One start-up line of the reporter's, and ours for the same thing. `ours` is None if we printed none."""

    what: str  # `the block size`
    theirs: str
    ours: str | None


@dataclass(frozen=True)
class LogAgreement:
    """The reporter's start-up lines against ours."""

    same: int
    different: tuple[LogDifference, ...] = ()  # in the order of their log
    agreeing: tuple[LogDifference, ...] = ()  # likewise


@dataclass(frozen=True)
class SimulatedMachine:
    """The machine that the engine was told it has."""

    gpu: str
    count: int
    capability: tuple[int, int]
    memory_gib: float  # of one card
    nvlink: bool  # between every two GPUs
    multicast: bool
    gpu_known: bool = True  # else the report names none, and a common one is assumed
    memory_known: bool = True

    def is_too_small_for(self, weights_gib: Sequence[float]) -> bool:
        """Say whether some rank's weights are known not to fit. Against an assumed card, nothing is known."""
        return self.memory_known and max(weights_gib, default=0) >= self.memory_gib


@dataclass(frozen=True)
class Run:
    """One start of the engine. Every figure is what was known when the run ended."""

    packages: dict[str, str]  # the engine first, then the libraries that matter most
    outcome: Outcome
    stage: Stage | None = None  # in which it ended; None if it never came to the first
    error: RaisedError | None = None
    # In the engine's own names. The keys are attention, moe, linear, block_size, kernel_block_size, graph_mode,
    # fusion, all_reduce and all_to_all; one that is missing was not chosen, or not seen.
    chosen: dict[str, Any] = field(default_factory=dict)
    weights_gib: tuple[float, ...] = ()  # for each rank, pipeline stage after pipeline stage
    stand_ins: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()  # flags and variables that were not passed on
    purpose: Purpose = "launch"
    change: str | None = None  # of a workaround, as a user would make it: `without --enable-expert-parallel`
    why: str | None = None  # a sentence on why it did not run, or why its error is not called the engine's
    skipped: dict[str, str] = field(default_factory=dict)  # stages before `stage` that did not run, with the reason
    rejected: dict[str, dict[str, str]] = field(default_factory=dict)  # by choice: each loser, with the reason
    steered: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by choice: the stand-ins that it asked
    kv_cache_gib: tuple[float, ...] = ()  # for each rank
    kv_cache_tokens: int | None = None
    seconds: float = 0.0
    peak_gib: float | None = None  # the most that any rank held at once
    host_gib: float | None = None  # the memory that the run took on this machine
    requests: tuple[Exchange, ...] = ()
    passed_over: tuple[RaisedError, ...] = ()  # errors after which the run went on; with one, it is not `started`
    fallbacks: tuple[str, ...] = ()  # the engine's own warnings, where it met an error and took another way
    site_call: KernelCall | None = None  # the kernel in which the report crashed, if this run called it
    null_pointers: tuple[KernelCall, ...] = ()  # calls that were handed one; their arguments are only those pointers
    log_agreement: LogAgreement | None = None  # None if the report has no start-up line that we can compare
    stacks: dict[str, str] = field(default_factory=dict)  # of a hang: each process's name, and where its threads wait
    commit: str | None = None  # the whole hash; None for a release
    revision: str | None = None  # `074475541`, `main` or `0.26.0 + patch`; None for a release
    is_from_earlier: bool = False  # an earlier run had the same code and inputs, and this is its result
    entered: tuple[str, ...] = ()  # beside a change: the files in which a changed line was run
    kernels: tuple[str, ...] = ()  # beside a change: those that were called
    command: str | None = None  # of a smaller launch
    script: ScriptEnd | None = None
    stage_seconds: dict[str, float] = field(default_factory=dict)  # on this machine: `imports`, and then each stage
    reasons: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by choice: the engine's log lines on it

    def __post_init__(self) -> None:
        object.__setattr__(self, "packages", engine_first(self.packages))

    @property
    def release(self) -> str | None:
        """The version of the engine."""
        return next(iter(self.packages.values()), None)

    @property
    def name(self) -> str:
        """The engine's revision, as people call it."""
        return self.revision or self.release or ""

    @property
    def subject(self) -> str:
        """What was put to the test: the `launch`, a `request`, a `client` or a `script`."""
        if self.script:
            return "client" if self.script.is_a_client else "script"
        beside_the_probe = (one for one in self.requests if one.origin != "probe")
        return "request" if any(one.has_failed or not one.is_ours for one in beside_the_probe) else "launch"


@dataclass(frozen=True, repr=False)
class Replay(Result):
    """A launch, started by the engine's code on a simulated machine. The first run is on the reporter's revision."""

    runs: tuple[Run, ...]
    verdict: Verdict | None = None  # None for a report with no error
    fixed_in: dict[str, str] = field(default_factory=dict)  # the first release that was seen to start
    engine: str | None = None
    command: str | None = None  # what was passed to the engine, as one would type it
    reported_error: str | None = None
    machine: SimulatedMachine | None = None
    assumed: tuple[str, ...] = ()  # a sentence for each fact that the report lacks and the simulation needs
    notes: tuple[str, ...] = ()  # sentences on what was lacking or left out, and on the verdict
    unread: tuple[str, ...] = ()  # a phrase for each part of the launch that is unknown, and may change the start-up
    fixed_by: Culprit | None = None
    caused_by: Culprit | None = None
    searches: tuple[Search, ...] = ()
    changes: tuple[Change, ...] = ()  # one for each pull request, or for the patch
    shrunk: Shrunk | None = None
    differences: tuple[Difference, ...] = ()  # between the answers of runs with no error, the most telling first
    said: Said | None = None
    blocks: tuple[ListedBlock, ...] = ()
    # The model's files could not be had: the `hub` gave none, they are in a `folder` that is named after the model,
    # or only the `reporter` knows which model it is.
    lacks_model: Literal["hub", "folder", "reporter"] | None = None

    @property
    def change(self) -> Change | None:
        """What the first pull request, or the patch, does."""
        return self.changes[0] if self.changes else None

    def _contents(self) -> dict[str, Any]:
        return {**super()._contents(), "change": to_data(self.change)}

    @property
    def workarounds(self) -> tuple[str, ...]:
        """The changes with which the reporter's release started."""
        return tuple(run.change for run in self.runs if run.change and run.outcome == "started")

    @property
    def weights_fit(self) -> bool | None:
        """Whether the first run's weights fit on the card; None if either size is unknown."""
        if not self.runs[0].weights_gib or self.machine is None or not self.machine.memory_known:
            return None
        return not self.machine.is_too_small_for(self.runs[0].weights_gib)

    @classmethod
    def from_dict(cls, document: Any) -> Replay:
        """Open a stored replay, which must have a run."""
        replay = super().from_dict(document)
        if not replay.runs:
            raise InputError("the replay document is damaged: it has no runs")
        pairs = [pair for pair in (*replay.changes, replay.fixed_by, replay.caused_by) if pair]
        places = [place for pair in pairs for place in (pair.before, pair.after)]
        places += [step.run for search in replay.searches for step in search.steps]
        places += [place for difference in replay.differences for place in difference.runs]
        if not {*places, replay.shrunk.run if replay.shrunk else 0} <= set(range(len(replay.runs))):
            raise InputError("the replay document is damaged: it names a run that it lacks")
        # Earlier releases of diagtools took such a start for a fix.
        if note := why_not_an_upgrade(replay.runs, next(iter(replay.fixed_in.values()), None)):
            verdict = "reproduced" if replay.verdict == "reproduced-and-fixed" else replay.verdict
            return dataclasses.replace(replay, verdict=verdict, fixed_in={}, notes=(*replay.notes, note))
        return replay

    def __repr__(self) -> str:
        return f"<Replay {self.verdict or self.runs[0].outcome}: {len(self.runs)} runs>"


def why_not_an_upgrade(runs: Sequence[Run], release: str | None) -> str | None:
    """Return a sentence if `release` was started without a flag, and the failing release starts without it too."""
    cures = {run.change for run in runs if run.outcome == "started"}
    ignored = (flag for run in runs if run.name == release and not run.change for flag in run.ignored)
    if flag := next((flag for flag in ignored if f"without {flag}" in cures), None):
        return (
            f"{code(release, 40)} is not counted as a fix: it does not take {code(flag, 60)}, "
            "and the failing release starts without that too."
        )
    return None
