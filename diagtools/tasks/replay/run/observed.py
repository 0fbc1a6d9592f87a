"""What the processes of a run have reported, gathered from their lines."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from typing import Any

from diagtools.tasks.replay.replay import STAGES, Stage
from diagtools.tasks.replay.requests.exchange import Exchange

_OF_AN_ERROR = (
    *("type", "message", "other_message", "frames", "causes", "request"),
    *("fate", "warning", "ours", "doubt", "names", "tested_names", "is_of_an_import"),
)


@dataclass
class ProcessFacts:
    """What one rank has reported, or all the other processes. Later values replace earlier ones."""

    facts: dict[str, Any] = field(default_factory=dict)
    chosen: dict[str, Any] = field(default_factory=dict)
    rejected: dict[str, dict[str, str]] = field(default_factory=dict)
    stages: list[Stage] = field(default_factory=list)


@dataclass
class Observed:
    """Everything that a run reported."""

    main: ProcessFacts = field(default_factory=ProcessFacts)
    ranks: dict[int, ProcessFacts] = field(default_factory=dict)  # those that ran
    stand_ins: list[str] = field(default_factory=list)
    empty_modules: set[str] = field(default_factory=set)
    steered: dict[str, set[str]] = field(default_factory=dict)
    errors: list[dict[str, Any]] = field(default_factory=list)  # in the order in which they came, each with its stage
    kernels: list[dict[str, Any]] = field(default_factory=list)
    missing_hooks: list[str] = field(default_factory=list)
    exchanges: dict[int, Exchange] = field(default_factory=dict)  # by number, from 1
    printed: list[str] = field(default_factory=list)  # by a script
    entered: set[str] = field(default_factory=set)  # the files in which a changed line was run
    loaded: list[str] = field(default_factory=list)  # the engine's files that were imported
    lines: list[str] = field(default_factory=list)  # as they came
    log: str = ""
    cut_short: str | None = None  # why, if the run did not come to an end of its own
    seconds: float = 0.0
    host_bytes: int = 0
    stage_starts: dict[Stage, float] = field(default_factory=dict)  # in seconds since the run began

    @property
    def stage(self) -> Stage | None:
        """The stage of the rank that is least far on or, before there is one, of the server."""
        of_ranks = [process.stages[-1] for process in self.ranks.values() if process.stages]
        if of_ranks:
            return min(of_ranks, key=STAGES.index)
        return self.main.stages[-1] if self.main.stages else None

    def to_json(self) -> bytes:
        """Return what `from_json` needs."""
        return json.dumps(
            [self.lines, self.loaded, self.log, self.seconds, self.host_bytes, self.stage_starts]
        ).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Observed:
        """Open a run that came to an end of its own."""
        lines, loaded, log, seconds, host_bytes, stage_starts = json.loads(content)
        observed = cls(lines=lines, loaded=loaded, log=log, seconds=seconds, host_bytes=host_bytes)
        observed.stage_starts = stage_starts
        for line in lines:
            observed.add(json.loads(line))
        return observed

    def add(self, entry: dict[str, Any]) -> None:
        """Take in one line. A script can write one too, so one of another form raises here, and not later."""
        rank = entry.pop("rank")
        process = self.main if rank is None else self.ranks.setdefault(rank, ProcessFacts())
        for key, value in entry.items():
            if key == "stage":
                process.stages.append(STAGES[STAGES.index(value)])
            elif key == "chosen":
                process.chosen.update({name: choice for name, choice in value.items() if choice not in (None, "")})
            elif key == "rejected":
                for choice, reasons in value.items():
                    process.rejected.setdefault(choice, {}).update(reasons)
            elif key == "steered":
                for choice, stand_in in value.items():
                    self.steered.setdefault(choice, set()).add(stand_in)
            elif key == "error":
                error = {name: value[name] for name in _OF_AN_ERROR}
                self.errors.append({**error, "stage": self.stage if rank is None else process.stages[-1]})
            elif key == "exchange":
                self._add_to_an_exchange(**value)
            elif key == "printed":
                self.printed.append(str(value))
            elif key == "stand_in":
                self.stand_ins.append(value)
            elif key == "empty_module":
                self.empty_modules.add(value)
            elif key == "kernel":
                self.kernels.append(value)
            elif key == "entered":
                self.entered.add(value)
            elif key == "missing_hook":
                self.missing_hooks.append(value)
            elif key == "stopped":  # whichever process says so, it holds for the run
                self.main.facts[key] = value
            else:
                process.facts[key] = value

    def _add_to_an_exchange(self, number: int, **parts: Any) -> None:
        earlier = self.exchanges.get(number) or Exchange("", "", "", None)
        self.exchanges[int(number)] = replace(earlier, **parts)
