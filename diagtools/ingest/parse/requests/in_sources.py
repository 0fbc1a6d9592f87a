"""Find all that a report asks of its server."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from diagtools.facts.client_request import ClientRequest, PythonBlock
from diagtools.facts.fact import Place
from diagtools.ingest.parse.requests.benchmark_load import benchmarks_in, request_like
from diagtools.ingest.parse.requests.client_calls import request_in
from diagtools.ingest.parse.requests.curl_commands import Curl, curl_commands
from diagtools.ingest.parse.requests.markdown_parts import Part, parts_of
from diagtools.ingest.parse.requests.pasted_command import variables_in
from diagtools.ingest.parse.requests.python_values import GAP, Scope, TooLargeError
from diagtools.ingest.parse.requests.python_walk import Walk, parsed, source_of
from diagtools.ingest.parse.requests.quoted_output import quoted_output
from diagtools.ingest.parse.requests.request_bodies import API_PATH, is_a_body, object_at, path_for, path_in, request_of
from diagtools.ingest.read.source import Source
from diagtools.util.lazy_pattern import lazy_pattern

_CALLS = lazy_pattern(
    r"\.(?:create|parse|stream|post|request|Request|\w{0,9}generate|chat|encode|embed)\(|requests\.(?:get|put)\("
)
_OPENS_AN_OBJECT = lazy_pattern(r"""\{\s{0,200}["']\w{1,40}["'] ?:""")
_NAMES_A_PROMPT = lazy_pattern(r"""["'](?:messages|prompt|text|input|input_ids)["'] ?:""")
_STARTS_AN_ENGINE = lazy_pattern(r"\b(?:LLM|Engine|AsyncLLM\w*|LLMEngine|Runtime)[(.]|launch_server")
_MOST_OBJECTS, _MOST_BROKEN = 2000, 30


@dataclass
class Asked:
    """What a report asks, in the order of its text."""

    requests: list[ClientRequest] = field(default_factory=list)
    unread: list[Place] = field(default_factory=list)  # requests whose body could not be read
    blocks: list[PythonBlock] = field(default_factory=list)
    output: tuple[Place, str] | None = None  # of the model


def asked_in(sources: Sequence[Source], engine: str | None, *, as_typed: bool = False) -> Asked:
    """Read the reporter's own posts. What others have tried is not their request.

    With `as_typed`, as for the triager's own file, a request may come twice, and curl's data need not be JSON.
    """
    asked = Asked()
    for source in sources:
        if not source.post:
            _Reader(source, engine, asked, as_typed).read()
    if as_typed:
        return asked
    distinct = {(request.method, request.path, request.sent): request for request in reversed(asked.requests)}
    asked.requests = [
        request for request in asked.requests if distinct[request.method, request.path, request.sent] is request
    ]
    return asked


class _Reader:
    def __init__(self, source: Source, engine: str | None, asked: Asked, as_typed: bool) -> None:
        self._source, self._engine, self._asked, self._as_typed = source, engine, asked, as_typed
        text = source.text.replace("\r\n", "\n").replace("\r", "\n").replace(GAP, "")
        self._text = text if as_typed else re.sub(r"(?m)^>(?: |$)", "", text)  # a quotation, or a terminal's prompt
        self._parts = list(parts_of(self._text))
        self._counted = (0, 1)  # a position, and its line

    def read(self) -> None:
        asked = self._asked
        try:
            asked.requests += sorted(self._requests(), key=lambda request: request.place.line if request.place else 0)
        except (TooLargeError, RecursionError):
            asked.unread.append(self._place(0))
        asked.blocks += filter(None, map(self._block, self._parts))
        if asked.output is None and (output := quoted_output(self._parts)):
            asked.output = self._place(output[0]), output[1]

    def _requests(self) -> list[ClientRequest]:
        walk, variables = self._walked(), variables_in(self._text)
        found = list(filter(None, (request_in(call, self._source.name, self._engine) for call in walk.calls)))
        commands = list(curl_commands(self._text, variables))
        # A body that stands alone is a request only if no command or call sends one.
        is_sent = any(request.sent for request in found) or any(isinstance(curl.body, dict) for curl in commands)
        needs_one = not is_sent or any(curl.body == GAP for curl in commands)
        alone = list(self._bodies(walk.names, commands)) if needs_one else []
        found += filter(None, (self._of_curl(curl, alone) for curl in commands))
        if not any(request.sent for request in found):
            found += [request_of("POST", self._path_near(at, body), body, self._place(at)) for at, body in alone]
        loads = benchmarks_in(self._text, variables)
        return [*found, *(request_like(flags, is_sglangs, self._place(at)) for at, is_sglangs, flags in loads)]

    def _walked(self) -> Walk:
        walk = Walk()
        for part in self._parts if _CALLS.search(self._text) else ():
            try:
                walk.read(part, self._line(part.start))
            except (TooLargeError, RecursionError):
                self._asked.unread.append(self._place(part.start))
                break
        return walk

    def _of_curl(self, curl: Curl, alone: list[tuple[int, Scope]]) -> ClientRequest | None:
        body, place = curl.body, self._place(curl.start)
        if body == GAP and alone:  # it sends a file or a variable, which the report shows elsewhere
            body = min(alone, key=lambda one: abs(one[0] - curl.start))[1]
        path = path_in(curl.url or "") or (path_for(body) if is_a_body(body) else None)
        if path and body == GAP and self._as_typed and curl.typed and not re.search(f"^@|{GAP}", curl.typed):
            return ClientRequest(curl.method or "POST", path, curl.typed, place=place)
        if path and (body == GAP or curl.is_a_form):
            self._asked.unread.append(place)
        elif path:
            method = curl.method if re.fullmatch("[A-Z]{3,7}", curl.method or "") else None
            return request_of(method or ("GET" if body is None else "POST"), path, body, place)
        return None

    def _bodies(self, names: Scope, commands: list[Curl]) -> Iterator[tuple[int, Scope]]:
        position = broken = 0
        for _ in range(_MOST_OBJECTS if _NAMES_A_PROMPT.search(self._text) else 0):
            opening = _OPENS_AN_OBJECT.search(self._text, position)
            if opening is None or broken > _MOST_BROKEN:
                return
            try:
                found = object_at(self._text, opening.start(), names)
            except TooLargeError:
                found = None
            value, position = found or (None, opening.end())
            broken += found is None
            is_curls = any(curl.start < opening.start() < curl.end and curl.body != GAP for curl in commands)
            if not is_curls and (body := _body_in(value)):
                yield opening.start(), body

    def _path_near(self, position: int, body: Scope) -> str:
        """A path that is named just above wins, if such a body can go there."""
        usual = path_for(body)
        named = API_PATH.findall(self._text[max(0, position - 400) : position])
        fits = ("/v1/chat/completions", "/v1/messages", "/tokenize") if "messages" in body else named
        return next((path for path in reversed(named) if path in fits and path != "/v1/models"), usual)

    def _block(self, part: Part) -> PythonBlock | None:
        source = source_of(part) if part.is_fenced and "import " in part.text else ""
        tree = parsed(source)
        if not (tree and any(isinstance(node, ast.Import | ast.ImportFrom) for node in tree.body)):
            return None
        is_a_client = bool(re.search(r"\b(?:OpenAI|Anthropic|Client)\(|\.post\(|urlopen\(", source))
        return PythonBlock(self._place(part.start), source, is_a_client and not _STARTS_AN_ENGINE.search(source))

    def _place(self, position: int) -> Place:
        return Place(self._source.name, self._line(position))

    def _line(self, position: int) -> int:
        start, line = self._counted if self._counted[0] <= position else (0, 1)
        self._counted = position, line + self._text.count("\n", start, position)
        return self._source.true_number(self._counted[1])


def _body_in(value: Any) -> Scope | None:
    """A batch's line and a proxy's log hold the body under a key of their own."""
    inner = [value, *value.values()] if isinstance(value, dict) else []
    return next(filter(is_a_body, inner), None)
