"""The requests that `--request` gives: curl commands, or JSON."""

from __future__ import annotations

import json
import re
from typing import Any

from diagtools.facts.client_request import ClientRequest
from diagtools.facts.fact import Place
from diagtools.ingest.parse.requests.in_sources import asked_in
from diagtools.ingest.parse.requests.request_bodies import is_a_body, path_for
from diagtools.ingest.read.source import Source
from diagtools.util.errors import InputError

_MOST_COPIES = 64
_FORM = 'a request is a curl command, or JSON such as {"method": "POST", "path": "/generate", "body": {}}'
_CALLS = ("LLM.generate", "LLM.chat", "LLM.encode", "LLM.embed")


def requests_of(text: str, name: str, engine: str | None) -> list[ClientRequest]:
    """Return the requests in a file's text. Raises InputError if it has none, or one that cannot be read."""
    if not text.lstrip().startswith(("{", "[")):
        asked = asked_in([Source(name, text)], engine, as_typed=True)
        if asked.unread:
            raise InputError(f"the body of the request on line {asked.unread[0].line} of {name} is not in that file")
        requests = asked.requests
    else:
        try:
            given = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not valid JSON: {error}") from error
        requests = [_request(one, name) for one in (given if isinstance(given, list) else [given])]
    if not requests:
        raise InputError(f"{name} has no request; {_FORM}")
    return requests


def as_json(requests: list[ClientRequest]) -> str:
    """Return the text from which `requests_of` gets these requests again."""
    listed = [
        {"method": one.method, "path": one.path}
        | ({"body": _value_of(one.sent)} if one.sent else {})
        | ({"copies": one.copies} if one.copies > 1 else {})
        for one in requests
    ]
    return json.dumps(listed[0] if len(listed) == 1 else listed, ensure_ascii=False)


def _value_of(sent: str) -> Any:
    try:
        return json.loads(sent)
    except ValueError:
        return sent


def _request(given: Any, name: str) -> ClientRequest:
    if is_a_body(given):
        given = {"path": path_for(given), "body": given}
    if not isinstance(given, dict) or not isinstance(given.get("path"), str):
        raise InputError(f"a request in {name} has no path; {_FORM}")
    if unknown := sorted(given.keys() - {"method", "path", "body", "copies", "headers"}):
        raise InputError(f"a request in {name} has the key {unknown[0]!r}; {_FORM}")
    body, copies = given.get("body"), given.get("copies", 1)
    path = re.sub(r"^https?://[^/]*/?", "/", given["path"])
    method = str(given.get("method") or _usual_method(path, body)).upper()
    if method == "CALL":
        needed = "messages" if "chat" in path else "prompts"
        if path not in _CALLS or not isinstance(body, dict) or needed not in body:
            raise InputError(f"a call in {name} must be one of {', '.join(_CALLS)}, with its prompts or messages")
    elif not (path.startswith("/") and re.fullmatch("[A-Z]{3,7}", method)):
        raise InputError(f"{method} {path!r} in {name} is no method and path; {_FORM}")
    if type(copies) is not int or not 1 <= copies <= _MOST_COPIES:
        raise InputError(f"the copies of a request in {name} must be a number from 1 to {_MOST_COPIES}")
    remarks = ("its headers left out",) if "headers" in given else ()
    return ClientRequest(method, path, _as_text(body), copies, Place(name, 0), remarks)


def _usual_method(path: str, body: Any) -> str:
    if path in _CALLS:
        return "CALL"
    return "GET" if body is None else "POST"


def _as_text(body: Any) -> str:
    if body is None:
        return ""
    return body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
