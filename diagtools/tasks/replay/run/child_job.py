"""The job that a run's first process is given. The report's error is not in it, so it cannot raise what is expected."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from diagtools.tasks.replay.cards import properties_of
from diagtools.tasks.replay.model.model_copy import ModelCopy
from diagtools.tasks.replay.replay import SimulatedMachine
from diagtools.tasks.replay.replayed_launch import ReplayedLaunch
from diagtools.tasks.replay.run.missing_bytecode import bytecode_folder
from diagtools.tasks.replay.sandbox.confined_run import why_no_sandbox
from diagtools.upstream.environment import left_out
from diagtools.upstream.environment.release_environment import ReleaseEnvironment


def of_the_code(environment: ReleaseEnvironment, launch: ReplayedLaunch) -> dict[str, Any]:
    """Return the part of a job that says what can be imported."""
    words = [*launch.options, *launch.options.values(), *launch.variables.values()]
    return {
        "path": environment.path,
        "bytecode": str(bytecode_folder()),
        "missing_modules": [*environment.missing_modules, *left_out.named_by(words)],
        "compiled_modules": environment.compiled_modules,
        "unmet": environment.unmet,
        "is_sandboxed": why_no_sandbox() is None,
    }


def of_the_machine(machine: SimulatedMachine, cuda: str) -> dict[str, Any]:
    """Return the part that describes the GPUs."""
    properties = dataclasses.asdict(properties_of(machine.gpu, machine.capability))
    del properties["is_known"]
    card = {"name": machine.gpu[:90], "count": machine.count, "memory": int(machine.memory_gib * (1 << 30))}
    card |= {"major": machine.capability[0], "minor": machine.capability[1], "cuda": cuda}
    return {"machine": {**card, "nvlink": machine.nvlink, "multicast": machine.multicast, **properties}}


def of_the_launch(launch: ReplayedLaunch, copies: Mapping[str, ModelCopy]) -> dict[str, Any]:
    """Return the part that has the options and the models."""
    model = copies.get("model")
    return {
        "options": launch.options,
        "typed": launch.typed,
        "model": model.name if model else "MODEL",
        "lacks_model": model is None,
        "tokenizer_is_made_up": bool(model and model.tokenizer_is_made_up),
        "lacks_processor": bool(model and (model.processor_is_made_up or not model.has_processor)),
        "trusts_own_code": bool(model and model.has_own_code and "trust_remote_code" in launch.options),
        "models": {option: copy.name for option, copy in copies.items()},
        "checkpoints": [copy.name for copy in copies.values() if copy.has_checkpoint],
    }
