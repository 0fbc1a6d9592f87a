"""Make a replay fit to be shown: redacted, and with no text of any length.

The words of a report's request come back in the prompt and in the answer, where no pattern would know them. So they
are hidden by what they say. What the user typed for this run loses only its secrets and personal details.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from diagtools.facts.redact import Redactor
from diagtools.facts.redact.prompts import is_a_phrase
from diagtools.facts.redact.visit_strings import map_strings
from diagtools.tasks.replay.answer_fields import chunks_of
from diagtools.tasks.replay.exchange import Exchange
from diagtools.tasks.replay.replay import Replay, Run

# A template or a parser may cut a text at any of these.
_BETWEEN_PIECES = re.compile(r"""<[^<>\n]{1,60}>|[\n"\\<>{}\[\]]""")
_TOKEN_IDS = re.compile(r"(?<=\[)\d+(?:, ?\d+){3,}(?=\])")
_PIECE_OF_A_STREAM = re.compile(
    r'("(?:content|reasoning\w*|text|arguments|partial_json|thinking|delta|token)": ?")((?:\\.|[^"\\])+)(?=")'
)
_LOGPROBS = re.compile(r'"(?:\w*logprobs|output_ids|token_ids)": ?[\[{]')
_MOST_PHRASES, _LONGEST_TEXT, _LONGEST_BODY = 1000, 20_000, 200_000


def shared(replay: Replay, redactor: Redactor | None) -> Replay:
    """Return the replay as it may be stored."""
    if redactor:
        replay = _Hider(replay, redactor).replay()
    runs = [replace(run, requests=tuple(map(_shortened, run.requests))) for run in replay.runs]
    differences = [replace(one, values=tuple(v and _cut(v) for v in one.values)) for one in replay.differences]
    return replace(replay, runs=tuple(runs), differences=tuple(differences))


def _shortened(request: Exchange) -> Exchange:
    return replace(
        request,
        sent=_cut(request.sent),
        prompt=request.prompt and _cut(request.prompt),
        body=_cut(request.body, _LONGEST_BODY),
        answer={name: _cut(value) for name, value in request.answer.items()},
    )


def _cut(text: str, most: int = _LONGEST_TEXT) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} … {len(text) - most:,} characters left out … {text[-most // 2 :]}"


class _Hider:
    def __init__(self, replay: Replay, redactor: Redactor) -> None:
        self._replay, self._redactor = replay, redactor
        self._ran_theirs = any(block.has_run for block in replay.blocks)
        theirs = {one.sent for run in replay.runs for one in run.requests if self._is_theirs(one)}
        said = replay.said.text if replay.said else ""
        is_quoted = bool(replay.said and replay.said.where)
        texts = [*(text for sent in sorted(theirs) for text in _strings_in(sent)), *([said] if is_quoted else [])]
        pieces = (piece.strip() for text in texts for piece in _BETWEEN_PIECES.split(text))
        self._phrases = list(dict.fromkeys(filter(is_a_phrase, pieces)))
        self._forms = {form: phrase for phrase in self._phrases[:_MOST_PHRASES] for form in _forms_of(phrase)}
        longest_first = sorted(self._forms, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._known: dict[str, str] = {}
        # No pattern finds a secret that comes a few letters at a time.
        self._hides_pieces = self._text(said) != said

    def replay(self) -> Replay:
        whole = self._replay
        bare = [replace(run, requests=(), script=None) for run in whole.runs]
        clean = replace(whole, runs=tuple(bare), differences=(), said=None, shrunk=None)
        clean = self._redactor.data(map_strings(clean, lambda _, text: self._without_phrases(text)))
        hidden = {
            one.request for one in whole.differences if self._hides_the_prompt(whole.runs[one.runs[0]], one.request)
        }
        differences = [
            replace(
                one, values=tuple(value and self._field(one.what, value, one.request in hidden) for value in one.values)
            )
            for one in whole.differences
        ]
        shrunk = whole.shrunk and self._redactor.data(replace(whole.shrunk, request=None))
        if shrunk and whole.shrunk and whole.shrunk.request:
            shrunk = replace(
                shrunk, request=self._sent(whole.shrunk.request, any(map(self._is_theirs, whole.runs[0].requests)))
            )
        return replace(
            clean,
            runs=tuple(map(self._run, whole.runs, clean.runs)),
            differences=tuple(differences),
            said=whole.said and replace(whole.said, text=self._text(whole.said.text)),
            shrunk=shrunk,
        )

    def _run(self, run: Run, clean: Run) -> Run:
        script = run.script and replace(run.script, printed=self._field("printed", run.script.printed, False))
        return replace(clean, requests=tuple(map(self._exchange, run.requests)), script=script)

    def _exchange(self, request: Exchange) -> Exchange:
        hides_the_prompt = self._is_unreadable(request)
        body = self._field("body", request.body, hides_the_prompt, is_an_error=request.status != 200)
        if (self._hides_pieces or hides_the_prompt) and _LOGPROBS.search(body):
            body = self._redactor.prompt(body)
        elif self._hides_pieces and chunks_of(body):
            body = _PIECE_OF_A_STREAM.sub(r"\1<text>", body)
        return replace(
            request,
            path=self._text(request.path),
            sent=self._sent(request.sent, self._is_theirs(request)),
            body=body,
            prompt=request.prompt and self._field("prompt", request.prompt, hides_the_prompt),
            sampling=_each_string(request.sampling, self._text),
            answer={
                self._text(name): self._field(name, value, hides_the_prompt, is_an_error=request.status != 200)
                for name, value in request.answer.items()
            },
            remarks=tuple(map(self._text, request.remarks)),
        )

    def _sent(self, sent: str, is_theirs: bool) -> str:
        if is_theirs and len(self._phrases) > _MOST_PHRASES:
            return self._redactor.prompt(sent)
        if is_theirs:
            sent = _TOKEN_IDS.sub(
                lambda ids: ids[0] if _is_made_up(ids[0]) else f'"{self._redactor.prompt(ids[0])}"', sent
            )
        return self._text(sent)

    def _field(self, what: str, value: str, hides_the_prompt: bool, *, is_an_error: bool = False) -> str:
        is_tokens = what.endswith(("logprobs", "_ids")) and (self._hides_pieces or (self._phrases and "input" in what))
        if is_tokens or (hides_the_prompt and what == "prompt"):
            return self._redactor.prompt(value)
        # An error or a script may quote a request cut short, or in a form of its own.
        if (is_an_error and self._phrases) or (what == "printed" and self._ran_theirs):
            return self._redactor.text(self._without_phrases(value))
        return self._text(value)

    def _text(self, text: str) -> str:
        if text not in self._known:  # the runs of a search repeat each other
            self._known[text] = self._redactor.text(self._without_phrases(text), keeps_prompts=True)
        return self._known[text]

    def _without_phrases(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._redactor.prompt(self._forms[found[0]]), text)

    def _is_theirs(self, request: Exchange) -> bool:
        return request.origin == "report" or (request.origin == "client" and self._ran_theirs)

    def _is_unreadable(self, request: Exchange) -> bool:
        """Whether its prompt has words of the reporter's that we cannot look for."""
        has_ids = not all(map(_is_made_up, _TOKEN_IDS.findall(request.sent)))
        return self._is_theirs(request) and (has_ids or len(self._phrases) > _MOST_PHRASES)

    def _hides_the_prompt(self, run: Run, place: int | None) -> bool:
        return place is not None and any(map(self._is_unreadable, run.requests[place : place + 1]))


def _is_made_up(ids: str) -> bool:
    return set(map(int, ids.split(","))) <= set(range(10, 22)) if len(max(ids.split(","), key=len)) < 9 else False


def _strings_in(sent: str) -> Iterator[str]:
    found: list[str] = []
    try:
        _each_string(json.loads(sent), lambda text: found.append(text) or text)  # type: ignore[func-returns-value]
    except (ValueError, RecursionError):
        found.append(sent)
    return (text for text in found if text.strip(" a"))  # a benchmark's prompt is ours


def _each_string(value: Any, change: Callable[[str], str]) -> Any:
    return map_strings(value, lambda _, text: change(text))


def _forms_of(phrase: str) -> set[str]:
    """As it is, in JSON, in JSON that is inside JSON, in Python's quotes, and as Jinja writes JSON."""
    escaped = json.dumps(phrase)[1:-1]
    for_html = re.sub("[&']", lambda mark: f"\\u{ord(mark[0]):04x}", escaped)
    plain = json.dumps(phrase, ensure_ascii=False)[1:-1]
    return {phrase, plain, escaped, escaped.replace("\\", "\\\\"), repr(phrase)[1:-1], for_html}
