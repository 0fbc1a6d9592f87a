"""Tell a request's body and path, and make a request of them, with what the report leaves unknown filled in."""

from __future__ import annotations

import json
import re
from typing import Any

from diagtools.facts.client_request import ClientRequest
from diagtools.facts.fact import Place
from diagtools.ingest.parse.options import parse_expression
from diagtools.ingest.parse.requests.markdown_parts import bracketed
from diagtools.ingest.parse.requests.python_values import GAP, Scope, TooLargeError, Values
from diagtools.util.lazy_pattern import lazy_pattern
from diagtools.util.text import code, listing

API_PATH = lazy_pattern(
    r"/(?:v[12]/[a-z_]+(?:/[a-z_]+)*|generate|encode|classify|pooling|score|rerank|tokenize)(?![\w./-]\w)"
)
_URL = lazy_pattern(r"(?P<scheme>https?://)?(?P<host>[^/\s]*)(?P<path>/[\w/.%-]*)?(?P<query>\?\S*)?")
_IS_A_SERVER = lazy_pattern(rf"localhost|\d\.\d|:\S|[$<{{{GAP}]")  # and no site from which something is downloaded
_PROMPTS = ("messages", "text", "prompt", "prompts", "input", "input_ids")
_SETTINGS = {"model", "sampling_params", "max_tokens", "temperature", "stream", "return_logprob", "image_data"}
_OF_AN_ANSWER = {"choices", "meta_info", "object", "usage", "output_ids"}
_TEXTS = {*_PROMPTS, "content", "query", "documents", "system", "instructions", "suffix", "description", "name"}
_SCHEMAS = {"schema", "parameters", "input_schema", "guided_json", "json"}
_ALWAYS_OURS = ("model", "url", "image_url", "image_data", "data")  # a run has its own model and images
_MADE_UP_TEXT, _MADE_UP_IDS = "Hello", list(range(10, 22))
_LEFT_OUT = object()
_LONGEST_URL, _DEEPEST = 1000, 100


def object_at(text: str, start: int, names: Scope | None = None) -> tuple[Any, int] | None:
    """Return the JSON, or the Python that is typed like it, which starts at a bracket, and where it ends."""
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        source, end = bracketed(text, start) or ("", start)
    node = parse_expression(source)
    return (Values().of(node, names or {}), end) if node else None


def is_a_body(value: Any) -> bool:
    """Say whether a value that stands alone in a report is the body of a request."""
    if not isinstance(value, dict) or value.keys() & _OF_AN_ANSWER:
        return False
    return isinstance(value.get("messages"), list) or bool(value.keys() & _PROMPTS and value.keys() & _SETTINGS)


def path_in(url: str) -> str | None:
    """Return the path that a URL has on an engine's server, without a gateway's prefix. None if it is another site's.

    >>> path_in("https://gw.example/llm/v1/chat/completions?key=1"), path_in("localhost:8000"), path_in("https://a.org/b.sh")
    ('/v1/chat/completions', '/', None)
    """
    url = url[:_LONGEST_URL]
    if known := API_PATH.search(url):
        return known[0]
    found = _URL.fullmatch(url.strip())
    if not (found and _IS_A_SERVER.search(found["host"])) or re.search(r"\.\w{1,6}$", found["path"] or ""):
        return None
    if found["path"] is None and not re.search(r"localhost|\d$", found["host"]):
        return None  # a variable may hold the path too
    return re.sub(r"^(?=/(?:chat/)?completions)", "/v1", found["path"] or "/")


def path_for(body: Scope) -> str:
    """Return the path to which such a body goes."""
    if "messages" in body:
        is_anthropics = "system" in body or "input_schema" in str(body.get("tools"))
        return "/v1/messages" if is_anthropics else "/v1/chat/completions"
    if "input" in body:
        return "/v1/responses" if body.keys() & {"tools", "stream", "instructions", "reasoning"} else "/v1/embeddings"
    return "/generate" if body.keys() & {"text", "input_ids", "sampling_params"} else "/v1/completions"


def request_of(method: str, path: str, body: Any, place: Place) -> ClientRequest:
    """Return the request. What is not known of its body is made up if it is needed, and else left out.

    Raises TooLargeError if it is nested too deeply.
    """
    made_up: dict[str, None] = {}
    left_out: dict[str, None] = {}

    def filled(value: Any, key: str, depth: int) -> Any:
        if depth > _DEEPEST:
            raise TooLargeError
        if value == GAP:
            instead = _instead_of(key)
            (left_out if instead is _LEFT_OUT else made_up)[key] = None
            return instead
        if isinstance(value, str) and GAP in value:
            made_up[key] = None
            return value.replace(GAP, "x")
        if isinstance(value, list):
            if GAP in value and value.count(GAP) < len(value):
                left_out[f"a part of {key}"] = None
                value = [item for item in value if item != GAP]
            if value and value.count(GAP) == len(value):
                return filled(GAP, key if key != "content" else "text", depth)
            return [filled(item, key, depth + 1) for item in value]
        if isinstance(value, dict):
            members = {name: filled(item, name, depth + 1) for name, item in value.items()}
            return {name: item for name, item in members.items() if item is not _LEFT_OUT}
        return value

    sent = "" if body is None else json.dumps(filled(body, "", 0), ensure_ascii=False)
    for key in _ALWAYS_OURS:
        made_up.pop(key, None)
    remarks = [f"{_named(made_up)} made up"] if made_up else []
    if left_out:
        remarks.append(f"{_named(left_out)} left out")
    return ClientRequest(method, path, sent, place=place, remarks=tuple(remarks))


def _instead_of(key: str) -> Any:
    if key == "messages":
        return [{"role": "user", "content": _MADE_UP_TEXT}]
    if key in _SCHEMAS:
        return {"type": "object"}
    if key in ("input_ids", "prompt_token_ids"):
        return _MADE_UP_IDS
    return _MADE_UP_TEXT if key in (*_TEXTS, *_ALWAYS_OURS) else _LEFT_OUT


def _named(keys: dict[str, None]) -> str:
    return listing("further fields" if key == GAP else code(key, 40) for key in list(keys)[:5])
