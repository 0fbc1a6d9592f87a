"""Make a replay fit to be shown: redacted, and with no text of any length."""

from __future__ import annotations

import re
from dataclasses import replace

from diagtools.facts.redact import Redactor
from diagtools.facts.redact.visit_strings import map_strings
from diagtools.tasks.replay.private_words import PrivateWords, has_token_ids
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.tasks.replay.requests.answer_fields import chunks_of
from diagtools.tasks.replay.requests.exchange import Difference, Exchange

_PIECE_OF_A_STREAM = re.compile(
    r'("(?:content|reasoning\w*|text|arguments|partial_json|thinking|delta)": ?")((?:\\.|[^"\\])+)(?=")'
)
_TOKENS = re.compile(r'"(?:\w*logprobs|output_ids|\w*token_ids|tokens)": ?[\[{]')
_LONGEST_TEXT, _LONGEST_BODY = 20_000, 200_000
_LONGEST_OF_OURS = 1_000  # our long prompt is a filler, and each run of a bisect would store it


def shared(replay: Replay, redactor: Redactor | None) -> Replay:
    """Return the replay as it may be stored."""
    if redactor:
        replay = _Hider(replay, redactor).replay()
    runs = [replace(run, requests=tuple(map(_shortened, run.requests))) for run in replay.runs]
    differences = [map_strings(difference, lambda _, text: _cut(text)) for difference in replay.differences]
    return replace(replay, runs=tuple(runs), differences=tuple(differences))


def _shortened(request: Exchange) -> Exchange:
    most = _LONGEST_OF_OURS if request.is_ours else _LONGEST_TEXT
    return replace(map_strings(request, lambda _, text: _cut(text, most)), body=_cut(request.body, _LONGEST_BODY))


def _cut(text: str, most: int = _LONGEST_TEXT) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} … {len(text) - most:,} characters left out … {text[-most // 2 :]}"


class _Hider:
    """Exchanges are made of the requests and of what the model said, so they are hidden by what those hold."""

    def __init__(self, replay: Replay, redactor: Redactor) -> None:
        self._replay = replay
        self._redactor = redactor
        self._private = PrivateWords(redactor)
        self._ran_theirs = any(block.has_run for block in replay.blocks)
        requests = {(one.path, one.sent): one for run in replay.runs for one in run.requests if not one.is_ours}
        for request in requests.values():
            self._private.add_request(request.path, request.sent, is_the_reporters=self._is_theirs(request))
        if replay.said:
            self._private.add_said(replay.said.text, is_the_reporters=replay.said.where is not None)

    def replay(self) -> Replay:
        whole, hidden = self._replay, self._private.hidden
        bare = tuple(replace(run, requests=(), script=None) for run in whole.runs)
        shrunk = whole.shrunk and replace(whole.shrunk, request=None)
        rest = replace(whole, runs=bare, differences=(), said=None, shrunk=shrunk)
        clean = self._redactor.data(map_strings(rest, lambda _, text: hidden(text)))
        if clean.shrunk and whole.shrunk and whole.shrunk.request:
            clean = replace(clean, shrunk=replace(clean.shrunk, request=hidden(whole.shrunk.request)))
        return replace(
            clean,
            runs=tuple(map(self._run, whole.runs, clean.runs)),
            differences=tuple(map(self._difference, whole.differences)),
            said=whole.said and replace(whole.said, text=hidden(whole.said.text)),
        )

    def _run(self, run: Run, clean: Run) -> Run:
        script = run.script and replace(run.script, printed=self._field(None, "printed", run.script.printed))
        return replace(clean, requests=tuple(map(self._exchange, run.requests)), script=script)

    def _difference(self, difference: Difference) -> Difference:
        values = []
        for place, value in zip(difference.runs, difference.values, strict=True):
            requests = self._replay.runs[place].requests[difference.request or 0 :]
            values.append(value and self._field(next(iter(requests), None), difference.what, value))
        return replace(difference, what=self._private.hidden(difference.what), values=tuple(values))

    def _exchange(self, request: Exchange) -> Exchange:
        hidden, body = self._private.hidden, self._field(request, "body", request.body)
        # Nothing can be looked for in what comes a token at a time.
        if (self._private.is_in_what_is_said or self._has_their_words(request)) and _TOKENS.search(body):
            body = self._redactor.prompt(body) if self._private.is_in_what_is_said or _echoes(body) else body
        elif self._private.is_in_what_is_said and chunks_of(body):
            body = _PIECE_OF_A_STREAM.sub(r"\1<text>", body)
        return replace(
            map_strings(request, lambda _, text: hidden(text)),
            path=hidden(request.path),
            body=body,
            prompt=request.prompt and self._field(request, "prompt", request.prompt),
            answer={hidden(name): self._field(request, name, value) for name, value in request.answer.items()},
        )

    def _field(self, request: Exchange | None, what: str, value: str) -> str:
        is_theirs = request is not None and self._has_their_words(request)
        if what.endswith(("logprobs", "_ids", "tokens")) and value.startswith("["):
            is_private = is_theirs if _echoes(f'"{what.rpartition(".")[2]}":[') else self._private.is_in_what_is_said
            return self._redactor.prompt(value) if is_private else value
        if what == "prompt" and request and self._is_theirs(request) and has_token_ids(request.sent):
            return self._redactor.prompt(value)
        # A script may print anything, and an error may quote a request cut short.
        if what == "printed" or (is_theirs and request and request.status != 200 and what != "prompt"):
            return self._redactor.text(self._private.hidden(value), keeps_prompts=not (is_theirs or self._ran_theirs))
        return self._private.hidden(value)

    def _is_theirs(self, request: Exchange) -> bool:
        return request.origin == "report" or (request.origin == "client" and self._ran_theirs)

    def _has_their_words(self, request: Exchange) -> bool:
        return self._is_theirs(request) and self._private.hidden(request.sent) != request.sent


def _echoes(body: str) -> bool:
    """Say whether an answer has the tokens of the prompt."""
    return bool(re.search(r'"(?:(?:input|prompt)_\w*(?:logprobs|ids)|tokens)": ?\[(?!\])', body))
