"""The test of a search: whether a run fails as the report does. Any other failure says nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from diagtools.facts.logged_error import Error
from diagtools.tasks.replay.replay import STAGES, RaisedError, Run, SimulatedMachine
from diagtools.tasks.replay.requests.answer_differences import Key, values_of
from diagtools.tasks.replay.same_error import steady_words
from diagtools.tasks.replay.search.commit_results import Sign
from diagtools.tasks.replay.verdict import lost_flags
from diagtools.util.text import listing

# How the engines and Transformers refuse a model or a method that came later.
_DOES_NOT_KNOW = re.compile(
    r"(?i)not supported|unsupported|does not (?:recognize|support)|unknown quantization|no SGLang implementation"
)
_SMALLEST_TELLING, _SMALLEST_IN_A_ROW = 10, 100


@dataclass(frozen=True)
class Symptom:
    """How one run failed."""

    run: Run
    machine: SimulatedMachine
    is_out_of_memory: bool = False
    # For a crash in a kernel: the sizes in its call that the report's message names.
    numbers: frozenset[int] = frozenset()
    # Where there is no error: what of the answers is followed. Any other value of one of these is the change.
    followed: tuple[Key, ...] = ()

    @classmethod
    def of(cls, run: Run, reported: Error | None, machine: SimulatedMachine) -> Symptom | None:
        """Return the report's failure if the run shows it. With no error in the report, any of the engine's counts."""
        is_the_script = run.script is not None and bool(run.script.status)  # it says what right means
        if run.outcome == "same-error" or ((reported is None or is_the_script) and run.outcome == "other-error"):
            return cls(run, machine)
        if reported is None and run.outcome == "hung" and run.subject != "launch":
            return cls(run, machine)
        if _is_too_large(run, machine) and (reported is None or "out of memory" in reported.message):
            return cls(run, machine, is_out_of_memory=True)
        if reported and run.site_call:
            named = (number for number in _numbers_in(run.site_call.arguments) if _names(reported.message, number))
            return cls(run, machine, numbers=frozenset(named))
        return None

    @property
    def is_in_a_kernel(self) -> bool:
        """Whether only the kernel's arguments can be compared, since it cannot fail here."""
        return self.run.outcome == "reached-site" and not self.is_out_of_memory

    @property
    def has_no_test(self) -> bool:
        """Whether it is in a kernel, and nothing tells a better call from a worse one."""
        return self.is_in_a_kernel and not self.numbers

    def sign(self, run: Run) -> Sign:
        """Say what a run shows of this failure."""
        if self._is_in(run):
            return "fails"
        if self.lost_flags(run) or self._is_refused(run):
            return "invalid"
        return "works" if self.is_gone(run) else "unclear"

    def is_gone(self, run: Run) -> bool:
        """Say whether a run went past the failure and to its end, perhaps with fewer flags."""
        if self.is_in_a_kernel:
            return bool(self.numbers_gone(run))
        if self.followed:
            return run.outcome == "started" and not self._is_in(run)
        return run.outcome == "started" and not _is_too_large(run, self.machine)

    def lost_flags(self, run: Run) -> list[str]:
        """Return the flags that the failing run took and this one did not."""
        return lost_flags(run, self.run)

    def numbers_gone(self, run: Run) -> list[int]:
        """Return the numbers of the report's message that the kernel is no longer handed."""
        return sorted(self.numbers - set(_numbers_in(run.site_call.arguments))) if run.site_call else []

    def handed_instead(self, failing: Run, other: Run) -> str:
        """Return words such as "32 in place of 544", for two calls of the kernel."""
        gone, instead = self.numbers_gone(other), set()
        if failing.site_call and other.site_call:
            for name, value in failing.site_call.arguments.items():
                old = list(_numbers_in(value))
                new = list(_numbers_in(other.site_call.arguments.get(name)))
                if len(old) == len(new):
                    instead |= {now for before, now in zip(old, new, strict=True) if before in gone}
        return f"{listing(sorted(instead)) or 'other arguments'} in place of {listing(gone)}"

    def _is_in(self, run: Run) -> bool:
        if self.followed:
            ours, theirs = values_of(self.run), values_of(run)
            return run.outcome == "started" and all(ours.get(key) == theirs.get(key) for key in self.followed)
        if self.run.outcome == "hung":
            return run.outcome == "hung" and run.subject == self.run.subject
        if self.is_out_of_memory:
            return _is_too_large(run, self.machine)
        if self.is_in_a_kernel:
            return bool(self.numbers and run.site_call and not self.numbers_gone(run))
        if self.run.outcome == "other-error":
            return run.outcome == "other-error" and _mark_of(run.error) == _mark_of(self.run.error)
        return run.outcome == "same-error"

    def _is_refused(self, run: Run) -> bool:
        if run.outcome != "other-error" or not (run.error and run.stage and self.run.stage):
            return False
        is_no_later = STAGES.index(run.stage) <= STAGES.index(self.run.stage)
        is_a_refusal = run.error.type == "SystemExit" or bool(_DOES_NOT_KNOW.search(run.error.message))
        return is_no_later and is_a_refusal


def _is_too_large(run: Run, machine: SimulatedMachine) -> bool:
    return machine.is_too_small_for((*run.weights_gib, run.peak_gib or 0))


def _mark_of(error: RaisedError | None) -> tuple[str, str, str] | None:
    """Its type, its words and its function, which stay the same from commit to commit."""
    if error is None:
        return None
    return (error.type, steady_words(error.type, error.message), (error.site or "").rpartition(" ")[2])


def _numbers_in(value: Any) -> Iterator[int]:
    if type(value) is int:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers_in(item)


def _names(message: str, number: int) -> bool:
    """Say whether a message has this number. A check may print several with nothing between them.

    >>> _names("got 256256256544", 544), _names("got 256256256544", 25), _names("page <= 32", 32)
    (True, False, True)
    """
    for digits in re.findall(r"\d+", message):
        if number >= _SMALLEST_TELLING and digits == str(number):
            return True
        if number >= _SMALLEST_IN_A_ROW and len(digits) >= 2 * len(str(number)) and str(number) in digits:
            return True
    return False
