"""The one conclusion on a report: its verdict, the evidence, and what to do next."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from diagtools.engines.registry import REPOSITORIES
from diagtools.util.errors import InputError

Verdict = Literal[
    "fixed",  # by `change`, in `fixed_in`
    "pull-request",  # `change` is not merged yet
    "still-on-main",  # perhaps with its `cause`
    "reproduced",  # and the main branch gave no answer
    "refused",  # on purpose
    "known",  # a known failure that no upgrade is sure to mend
    "duplicate",  # of `change`, or of an earlier report of a backlog
    "explained",  # the reporter has given the cause or a patch
    "needs-reporter",
    "needs-gpu",
    "unknown",
]
Basis = Literal["run", "index", "rule", "report"]  # only a run is proof
# Why there is no answer.
Why = Literal[
    "no-error", "no-launch", "no-model",
    "platform", "kernel", "memory", "graphs", "values", "speed", "hang", "not-reproduced", "simulation-stopped",
    "not-run", "model-files", "nothing-to-run",
]  # fmt: skip
# Each kind has its details in the diagnosis, the leads or the replay.
Evidence = Literal[
    "other-release",  # the traceback is not from the release that the report states
    "reproduced",
    "request-fails",  # the report shows no error
    "null-pointer",
    "reached-kernel",
    "on-main",
    "commits",  # that a bisect has named
    "pull-request-run",
    "too-large",
    "open-pull-request",
    "merged-fix",
    "refusal",
    "same-crash",  # or the same text
    "skew",
    "known-failure",
    "stall",
    "signal",
    "cause-not-in-log",
]
# The groups of the morning's queue.
NextAction = Literal["close", "review", "duplicate", "assign", "ask", "gpu", "look"]
ActionKind = Literal[
    # The reporter's:
    "upgrade",  # to this release of the engine, which was seen to work
    "use-build",  # with this commit, or of `main`
    "change",  # the launch, as in `without --enforce-eager`
    "advice",  # a sentence
    "send",  # a sentence on what to send or to try
    # The triager's:
    "search",  # upstream's history
    "investigate",
    "give-model",
    "run-script",  # the report's block of this number
]


@dataclass(frozen=True)
class Reference:
    """A pull request, an issue, or a commit that has no pull request."""

    project: str
    number: int | None
    title: str = ""
    commit: str | None = None

    def __post_init__(self) -> None:
        if self.project not in REPOSITORIES or not (self.number or (self.commit or "").isalnum()):
            raise InputError("a conclusion names something outside the engines' projects")

    @property
    def url(self) -> str:
        """Its page. GitHub leads from an issue's address to a pull request of that number."""
        place = f"issues/{self.number}" if self.number else f"commit/{self.commit}"
        return f"https://github.com/{REPOSITORIES[self.project]}/{place}"


@dataclass(frozen=True)
class Action:
    """One thing to do."""

    kind: ActionKind
    value: str | None = None


@dataclass(frozen=True)
class Conclusion:
    """What a report comes to."""

    verdict: Verdict
    next_action: NextAction
    basis: Basis = "report"
    change: Reference | None = None
    cause: Reference | None = None
    fixed_in: dict[str, str] = field(default_factory=dict)  # any one is enough
    failure: str | None = None  # the id of a known failure
    why: Why | None = None
    evidence: tuple[Evidence, ...] = ()  # the strongest first
    actions: tuple[Action, ...] = ()  # the best first
    worth_posting: bool = False

    def values_of(self, *kinds: ActionKind) -> list[str]:
        """Return what the actions of these kinds hold."""
        return [action.value or "" for action in self.actions if action.kind in kinds]

    @property
    def has_a_way_forward(self) -> bool:
        """Whether the reporter is given something to try or to follow, or has found the cause alone."""
        is_led = self.verdict in ("fixed", "pull-request", "duplicate", "explained") and self.basis != "rule"
        return is_led or bool(self.values_of("upgrade", "use-build", "change"))
