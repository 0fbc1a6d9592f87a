"""One launch, ready to be run on any release."""

from __future__ import annotations

import dataclasses
import shlex
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from diagtools.engines.engine import Server
from diagtools.facts.launch import flag_of
from diagtools.facts.logged_error import Error
from diagtools.tasks.replay.child_run import Observed, run_child
from diagtools.tasks.replay.model_copy import ModelCopy, copy_model
from diagtools.tasks.replay.outcome import Circumstances, judged
from diagtools.tasks.replay.replay import Purpose, Run, SimulatedMachine
from diagtools.tasks.replay.replayed_launch import ReplayedLaunch
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.environment import left_out
from diagtools.upstream.environment.release_environment import ReleaseEnvironment, release_environment
from diagtools.upstream.environment.shared_torch import TORCH

SECONDS_A_RUN, USUAL_CUDA = 600, "12.9"
_SHOWN_PACKAGES = ("flashinfer-python", "sgl-kernel", "sglang-kernel", "transformers")


@dataclass
class Replayer:
    """Runs a launch. It keeps what the first run showed of the launch, which later runs vary."""

    engine: Server
    launch: ReplayedLaunch
    machine: SimulatedMachine
    models: dict[str, tuple[str, Path]]  # by option, "model" included: its name in the launch, and its files
    lacks_model: str | None
    reported: Error | None
    reported_release: str | None
    reported_versions: Mapping[str, str]
    cuda: str = USUAL_CUDA
    python: str | None = None  # the reporter's, such as 3.12
    time_limit: float = SECONDS_A_RUN
    progress: bool = False
    command: str | None = None
    passed: tuple[str, ...] = ()
    was_refused: bool = False
    skew: dict[str, str] = field(default_factory=dict)

    def run(
        self, release: str, purpose: Purpose = "launch", without: str | None = None, *, own_pins: bool = False
    ) -> Run:
        """Run the launch on a release. It may go `without` one setting, or take the release's `own_pins`."""
        change = f"without {flag_of(without)}" if without else None
        if own_pins:
            skewed = ", ".join(f"{name} {version}" for name, version in self.skew.items())
            change = f"with the release's own requirements, in place of {skewed}"
        run = Run({self.engine.package: release}, "not-run", purpose=purpose, change=change)
        # On another release, the reporter's versions would be a skew of our making.
        versions = self.reported_versions if release == self.reported_release and not own_pins else {}
        # With no list of packages, it is there as in the official images.
        with_flashinfer = "flashinfer-python" in self.reported_versions or "torch" not in self.reported_versions
        try:
            environment = release_environment(
                self.engine, release, versions, with_flashinfer=with_flashinfer, progress=self.progress
            )
        except UnavailableError as error:
            return dataclasses.replace(run, why=f"{error}.")
        if self.progress:
            print(f"Starting {self.engine.title} {release} {change or ''}".strip(), file=sys.stderr, flush=True)
        variables = {name: value for name, value in self.launch.variables.items() if name != without}
        with tempfile.TemporaryDirectory(prefix="replay-") as scratch:
            home = Path(scratch).resolve()
            copies = {option: copy_model(files, home / "models", name) for option, (name, files) in self.models.items()}
            # Another release may do without a flag that it lacks, unless the refusal of a flag is the failure.
            strict = self.launch.strict and (purpose == "launch" or self.was_refused)
            job = self._job(environment, copies, without, strict=strict)
            observed = run_child(job, variables, home, self.time_limit)
        if self.command is None and "arguments" in observed.main.facts:
            words = [f"{name}={value}" for name, value in variables.items()] + [self.engine.name, "serve"]
            self.command = shlex.join([*words, *observed.main.facts["arguments"]])
            self.passed, self.skew = (*observed.main.facts["passed"], *variables), environment.skew
        ignored = (*observed.main.facts.get("ignored", ()), *self.launch.ignored)
        shown = {name: environment.packages[name] for name in _SHOWN_PACKAGES if name in environment.packages}
        run = dataclasses.replace(
            run,
            packages={**run.packages, **shown, **environment.skew},
            stand_ins=_stand_ins(observed, environment, copies.get("model"), self.python),
            ignored=ignored,
        )
        model = copies.get("model")
        known = Circumstances(
            self.reported,
            same_release=release == self.reported_release,
            machine=self.machine,
            lacks_model=self.lacks_model,
            lacks_tokenizer=not (model and model.has_tokenizer),
            lacks_processor=not (model and model.has_processor),
            lacks_own_code=bool(model and model.has_own_code),
            left_out=(*ignored, *map(flag_of, self.launch.unknown)),
        )
        run = judged(run, observed, known)
        self.was_refused |= purpose == "launch" and run.stage == "arguments"
        return run

    def _job(
        self, environment: ReleaseEnvironment, copies: dict[str, ModelCopy], without: str | None, *, strict: bool
    ) -> dict[str, Any]:
        """The report's error is not in it, so the child cannot raise what is expected of it."""
        model, machine = copies.get("model"), self.machine
        options = self.launch.options.items()
        words = [*self.launch.options, *self.launch.options.values(), *self.launch.variables.values()]
        return {
            "engine": self.engine.name,
            "path": environment.path,
            "missing_modules": [*environment.missing_modules, *left_out.named_by(words)],
            "compiled_modules": environment.compiled_modules,
            "machine": {
                **{"name": machine.gpu[:90], "count": machine.count, "memory": int(machine.memory_gib * (1 << 30))},
                **{"major": machine.capability[0], "minor": machine.capability[1], "cuda": self.cuda},
                **{"nvlink": machine.nvlink, "multicast": machine.multicast},
            },
            "options": {name: value for name, value in options if without not in (name, name.partition(".")[0])},
            "has_old_python": self.python in ("3.9", "3.10", "3.11"),
            "typed": self.launch.typed,
            "strict": strict,
            "offline": self.launch.offline,
            "model": model and model.name,
            "has_tokenizer": bool(model and model.has_tokenizer),
            "has_processor": bool(model and model.has_tokenizer and model.has_processor),
            "trusts_own_code": bool(model and model.has_own_code and "trust_remote_code" in self.launch.options),
            "models": {option: copy.name for option, copy in copies.items()},
            "checkpoints": [copy.name for copy in copies.values() if copy.has_checkpoint],
        }


def _stand_ins(
    observed: Observed, environment: ReleaseEnvironment, model: ModelCopy | None, python: str | None
) -> tuple[str, ...]:
    found = list(observed.stand_ins)
    pinned = f", in place of the {environment.pinned_torch} that the release pins" if environment.pinned_torch else ""
    found.append(f"the CPU build of torch {TORCH}{pinned}")
    if python not in (None, ours := "{}.{}".format(*sys.version_info)):
        found.append(f"Python {ours}, in place of the reporter's {python}")
    if observed.empty_modules:
        found.append(f"empty modules for {', '.join(sorted(observed.empty_modules))}")
    for name, version in environment.unmet.items():
        instead = environment.packages.get(name, "an empty module")
        found.append(f"{instead} in place of {name} {version}, of which the index has no wheel that fits")
    if model and not model.has_tokenizer:
        found.append("no tokenizer, since the model's files have no tokenizer.json")
    if model and model.has_own_code:
        found.append("the engine's own classes or a plain configuration, in place of the model's own code")
    for passed in observed.passed_over:
        found.append(f"a result of the right shape for {passed['operator']}, which needs what a kernel returns")
    return tuple(
        f"{words[0].upper()}{words[1:]}." if not words.startswith("torch") else f"{words}."
        for words in dict.fromkeys(found)
    )
