"""A report's case with something changed: a flag, the GPUs, the revision, the request, or what the model says."""

from __future__ import annotations

import dataclasses
import json
import re
import shlex
from dataclasses import dataclass, replace

from diagtools.facts.fact import Fact
from diagtools.facts.launch import flag_of
from diagtools.facts.redact import Redactor
from diagtools.facts.report import Report
from diagtools.ingest.parse.given import BY_HAND, with_given
from diagtools.ingest.parse.launch.arguments import read_arguments
from diagtools.ingest.parse.launch.command_words import words_of
from diagtools.ingest.parse.requests.request_file import as_json, requests_of
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.replay.requests.exchange import Exchange, Origin
from diagtools.tasks.replay.shared_replay import shared
from diagtools.util.errors import InputError
from diagtools.util.text import listing

_ASSIGNMENT = re.compile(r"([A-Z][A-Z0-9_]*)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Variation:
    """Each field is as the triager typed it. An empty one leaves that part as it was reported."""

    flags: str = ""  # and variables, to add or to change: `VLLM_USE_V1=1 -tp 4`
    without: str = ""  # flags and variables to leave out
    gpu: str = ""
    on: str = ""
    request: str = ""  # a curl command, or JSON
    say: str = ""
    pull_request: str = ""

    def applied_to(self, report: Report) -> Report:
        """Return the report with its launch and its machine changed. Raises InputError."""
        if self.without:
            report = _without(report, _settings(self.without, report, needs_values=False))
        if self.gpu:
            other_machine = replace(report.environment, topology=None)  # its links were those of the reporter's GPUs
            report = replace(report, environments=(other_machine, *report.environments[1:]))
            report = with_given(report, {"gpu": self.gpu})
        if self.flags:
            report = replace(report, given={**report.given, **_settings(self.flags, report, needs_values=True)})
        return report

    def options(self, usual: Options, engine: str | None) -> Options:
        """Return the `usual` options with the revision and the workload of this variation. Raises InputError."""
        request = json.loads(as_json(requests_of(self.request, "the box", engine))) if self.request else None
        pull_requests = [self.pull_request] if self.pull_request else []
        on = [self.on] if self.on else []
        return replace(usual, on=on, pr=pull_requests, request=request, say=self.say or None)

    @property
    def is_the_reporters_case(self) -> bool:
        """Whether it changes nothing but the code that runs."""
        return replace(self, on="", pull_request="") == Variation()

    def in_words(self, redactor: Redactor) -> dict[str, str]:
        """Return what may be shown of it. The replay has the request and the model's words, in its own way."""
        typed = {name: value for name, value in dataclasses.asdict(self).items() if name not in ("request", "say")}
        return {name: redactor.text(value) for name, value in typed.items() if value}


def shared_as_the_reporters(replay: Replay, redactor: Redactor) -> Replay:
    """Redact a replay. A request that the triager gave is most often the reporter's, so its words are hidden too."""

    def renamed(replay: Replay, old: Origin, new: Origin) -> Replay:
        def requests(run: Run) -> tuple[Exchange, ...]:
            return tuple(replace(one, origin=new) if one.origin == old else one for one in run.requests)

        return replace(replay, runs=tuple(replace(run, requests=requests(run)) for run in replay.runs))

    if not any(request.origin == "given" for run in replay.runs for request in run.requests):
        return shared(replay, redactor)
    return renamed(shared(renamed(replay, "given", "report"), redactor), "report", "given")


def _settings(typed: str, report: Report, *, needs_values: bool) -> dict[str, Fact]:
    try:
        words = shlex.split(typed.replace("\\\n", " "))
    except ValueError as error:
        raise InputError(f"the flags cannot be read: {str(error).lower()}") from error
    variables = {}
    for word in list(words):
        if assigned := _ASSIGNMENT.fullmatch(word if needs_values or "=" in word else f"{word}="):
            variables[assigned[1]] = Fact(assigned[2], BY_HAND, "user")
            words.remove(word)
    if words and not words[0].startswith("-"):
        raise InputError(f"{words[0]!r} is no flag and no variable; a flag starts with --")
    read = read_arguments(words_of(words, BY_HAND), report.engine)
    if read.unread:
        raise InputError(f"not understood: {listing(read.unread)}")
    return variables | {name: replace(fact, origin="user") for name, fact in read.settings.items()}


def _without(report: Report, names: dict[str, Fact]) -> Report:
    def kept(settings: dict[str, Fact]) -> dict[str, Fact]:
        return {name: fact for name, fact in settings.items() if not {name, name.partition(".")[0]} & names.keys()}

    for name in names:
        if not any(name in (key, key.partition(".")[0]) for key in report.settings):
            raise InputError(f"the launch does not have {flag_of(name)}")
    launches = tuple(replace(launch, settings=kept(launch.settings)) for launch in report.launches)
    environments = tuple(replace(one, variables=kept(one.variables)) for one in report.environments)
    return replace(
        report, launches=launches, environments=environments, logged=kept(report.logged), given=kept(report.given)
    )
