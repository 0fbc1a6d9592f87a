"""Walk through one of vLLM's choices. If an input is unknown, walk once for each value that it could have."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from packaging.version import Version

from diagtools.engines.decision_table import NotProbedError, follow, in_words, tree_of
from diagtools.facts.fact import Fact, Origin, Place
from diagtools.util.text import code

# A step has the origin of its first input in this order.
_WEAKEST_FIRST: tuple[Origin, ...] = ("inferred", "user", "reported", "measured", "default")


@dataclass(frozen=True)
class Input:
    """A fact that a choice depends on. `values` has its one known value, or else all the values to try."""

    label: str
    fact: Fact
    values: tuple[Any, ...]
    ask: str = ""


@dataclass(frozen=True)
class Stage:
    """One question that vLLM answers on the way to a choice."""

    question: str
    options: tuple[str, ...] = ()  # none for a stage whose answer is a number


@dataclass(frozen=True)
class Used:
    """An input that a step read, with where its value came from."""

    name: str
    value: str | None
    origin: Origin | None
    place: Place | None = None
    note: str | None = None


@dataclass(frozen=True)
class Edge:
    """Where an answer leads: to an answer of a later step, or to the outcome if `step` is None."""

    answer: str
    step: str | None
    then: str


@dataclass(frozen=True)
class Step:
    """One stage of a choice, as traced for a report. `value` is None unless all the walks that reach it agree."""

    id: str
    question: str
    value: str | None
    origin: Origin | None
    reached: Literal["always", "perhaps", "never"]
    options: tuple[str, ...]
    possible: tuple[str, ...]
    inputs: tuple[Used, ...]
    edges: tuple[Edge, ...]


@dataclass(frozen=True)
class Fork:
    """An unknown input whose value changes the outcome."""

    input: str
    ask: str
    branches: dict[str, tuple[str, ...]]  # the outcomes that each value leads to


class _UnknownInputError(Exception):
    pass


class Walk:
    """One path through a choice, with one value for each input that it reads as `walk[name]`."""

    def __init__(self, inputs: Mapping[str, Input], chosen: Mapping[str, Any]) -> None:
        self._inputs, self.chosen = inputs, chosen
        self._read: list[str] = []
        self.answers: dict[str, tuple[str, tuple[str, ...]]] = {}  # by stage, with the inputs read for it
        self.notes: list[str] = []
        self.outcome = "unknown"

    def __getitem__(self, name: str) -> Any:
        values = self._inputs[name].values
        if len(values) > 1 and name not in self.chosen:
            raise _UnknownInputError(name)
        self._read.append(name)
        return self.chosen.get(name, values[0])

    def peek(self, name: str) -> Any:
        """Return an input's first value without listing it among the step's inputs. This is for rare settings."""
        return self._inputs[name].values[0]

    def ask(self, question: str, release: Version, **derived: Callable[[], object]) -> str:
        """Return what the release's own code answers. Only the inputs that matter are read, or derived."""
        return follow(tree_of(question, release), lambda name: derived[name]() if name in derived else self[name])

    def answer(self, stage: str, answer: str) -> str:
        """Record and return a stage's answer. The inputs read since the last answer are recorded with it."""
        self.answers[stage], self._read = (answer, tuple(dict.fromkeys(self._read))), []
        return answer

    def edge_from(self, stage: str) -> Edge:
        """Return where this walk went after a stage: to the next answer, or to the outcome."""
        stages = list(self.answers)
        following = next(iter(stages[stages.index(stage) + 1 :]), None)
        return Edge(self.answers[stage][0], following, self.answers[following][0] if following else self.outcome)

    def yes(self, stage: str, answer: object) -> bool:
        """Record "yes" or "no" as a stage's answer, and return whether it is "yes"."""
        return self.answer(stage, "yes" if answer else "no") == "yes"


def walks(choose: Callable[[Walk], str], inputs: Mapping[str, Input]) -> Iterator[Walk]:
    """Yield a finished walk for each combination of values of the unknown inputs that `choose` reads."""
    pending: list[dict[str, Any]] = [{}]
    while pending:
        walk = Walk(inputs, pending.pop())
        try:
            walk.outcome = choose(walk)
        except _UnknownInputError as unknown:
            name = unknown.args[0]
            pending += [{**walk.chosen, name: value} for value in reversed(inputs[name].values)]
        except NotProbedError as lack:
            name, value = lack.args
            label = inputs[name].label if name in inputs else name
            walk.notes.append(f"We have not run vLLM's code with {code(value)} as the {label}.")
            yield walk
        else:
            yield walk


def merged_steps(stages: Mapping[str, Stage], taken: Sequence[Walk], inputs: Mapping[str, Input]) -> tuple[Step, ...]:
    """Merge the walks into one step for each stage."""
    steps = []
    for name, stage in stages.items():
        here = [walk for walk in taken if name in walk.answers]
        possible = tuple(dict.fromkeys(walk.answers[name][0] for walk in here))
        read = dict.fromkeys(key for walk in here for key in walk.answers[name][1])
        used = tuple(_used(inputs[key]) for key in read)
        origin: Any = min((found.origin for found in used if found.origin), key=_WEAKEST_FIRST.index, default="default")
        edges = tuple(dict.fromkeys(walk.edge_from(name) for walk in here))
        value = possible[0] if len(possible) == 1 else None
        reached = _reached(len(here), len(taken))
        options = tuple(dict.fromkeys((*stage.options, *possible)))
        steps.append(
            Step(name, stage.question, value, origin if value else None, reached, options, possible, used, edges)
        )
    return tuple(steps)


def _reached(walks_here: int, all_walks: int) -> Literal["always", "perhaps", "never"]:
    if walks_here == all_walks:
        return "always"
    return "perhaps" if walks_here else "never"


def _used(given: Input) -> Used:
    fact = given.fact
    return Used(given.label, fact.value, None if fact.value is None else fact.origin, fact.place, fact.note)


def forks(taken: Sequence[Walk], inputs: Mapping[str, Input], say: Callable[[Walk], str]) -> tuple[Fork, ...]:
    """Return the unknown inputs whose value changes the result of a walk, as `say` describes it."""
    found = []
    for name in dict.fromkeys(name for walk in taken for name in walk.chosen):
        by_value: dict[Any, list[Walk]] = {}
        for walk in taken:
            if name in walk.chosen:
                by_value.setdefault(walk.chosen[name], []).append(walk)
        said = {value: tuple(sorted(set(map(say, group)))) for value, group in by_value.items()}
        if len(set(said.values())) > 1:
            merged: dict[tuple[str, ...], list[str]] = {}
            for value, outcomes in said.items():
                merged.setdefault(outcomes, []).append(in_words(value))
            branches = {", ".join(values): outcomes for outcomes, values in merged.items()}
            found.append(Fork(inputs[name].label, inputs[name].ask, branches))
    return tuple(found)
