"""Run the child of a replay, and gather what it tells."""

from __future__ import annotations

import json
import logging
import os
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from diagtools.util.locations import PACKAGE_FOLDER
from diagtools.util.processes import Child, how_it_ended, killing_descendants
from diagtools.util.scratch_folder import NO_ROOM, has_no_room

_log = logging.getLogger(__name__)
_SCRIPT = Path(PACKAGE_FOLDER, "harness", "simulation", "start.py")
_LOG_TAIL = 20_000
_FIXED_VARIABLES = {
    **dict.fromkeys(("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "TORCHDYNAMO_DISABLE", "DO_NOT_TRACK"), "1"),
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),  # a fork keeps no thread
    "TOKENIZERS_PARALLELISM": "false",
    "PATH": os.defpath,
    "USER": "replay",
    "LANG": "C.UTF-8",
}


@dataclass
class Told:
    """What one process of the child has told. Later values replace earlier ones."""

    facts: dict[str, Any] = field(default_factory=dict)
    chosen: dict[str, Any] = field(default_factory=dict)
    rejected: dict[str, dict[str, str]] = field(default_factory=dict)
    stages: list[str] = field(default_factory=list)


@dataclass
class Observed:
    """Everything that the child told."""

    main: Told = field(default_factory=Told)
    ranks: dict[int, Told] = field(default_factory=dict)  # by pipeline stage
    stand_ins: list[str] = field(default_factory=list)
    empty_modules: set[str] = field(default_factory=set)
    steered: dict[str, set[str]] = field(default_factory=dict)
    passed_over: list[dict[str, Any]] = field(default_factory=list)  # errors that the run went on after
    cut_short: str = "a process of the simulation died"  # why, if a process told no end
    seconds: float = 0.0

    def add(self, entry: dict[str, Any]) -> None:
        """Take in one line of the child's."""
        rank = entry.pop("rank")
        told = self.main if rank is None else self.ranks.setdefault(rank, Told())
        for key, value in entry.items():
            if key == "stage":
                told.stages.append(value)
            elif key == "chosen":
                told.chosen.update({name: choice for name, choice in value.items() if choice not in (None, "")})
            elif key == "rejected":
                for choice, reasons in value.items():
                    told.rejected.setdefault(choice, {}).update(reasons)
            elif key == "steered":
                for choice, stand_in in value.items():
                    self.steered.setdefault(choice, set()).add(stand_in)
            elif key == "stand_in":
                self.stand_ins.append(value)
            elif key == "empty_module":
                self.empty_modules.add(value)
            elif key == "passed_over":
                self.passed_over.append({**value, "stages": list(told.stages)})
            else:
                told.facts[key] = value


def run_child(job: dict[str, Any], variables: dict[str, str], home: Path, time_limit: float) -> Observed:
    """Start the engine in a child whose home is `home`. None of this process's variables reaches it."""
    (home / "job.json").write_text(json.dumps(job), encoding="utf-8")
    (home / "models").mkdir(exist_ok=True)
    command = [sys.executable, "-I", "-S", str(_SCRIPT), str(home / "job.json")]
    observed, began = Observed(), time.monotonic()
    with killing_descendants() as mark, (home / "log").open("w+b") as log:
        environment = {**variables, **_FIXED_VARIABLES, **mark, "HOME": str(home), "TMPDIR": str(home)}
        child = Child(command, environment, log=log, folder=str(home / "models"))
        try:
            while line := child.read_line(began + time_limit - time.monotonic()):
                observed.add(json.loads(line))
        finally:
            child.kill()
        if line is None:
            observed.cut_short = f"the time limit of {time_limit:g} s was reached"
        elif child.status and has_no_room(home):
            observed.cut_short = NO_ROOM
        elif child.status:
            observed.cut_short = f"the simulation {how_it_ended(child.status)}"
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL))
        _log.debug("the engine's log ends:\n%s", log.read().decode(errors="replace"))
    observed.seconds = round(time.monotonic() - began, 1)
    return observed
