"""The request that a call in Python makes: of OpenAI's or Anthropic's client, of an HTTP library, or of an engine."""

from __future__ import annotations

import re
from typing import Any

from diagtools.facts.client_request import ClientRequest
from diagtools.facts.fact import Place
from diagtools.ingest.parse.requests.python_values import GAP, Scope
from diagtools.ingest.parse.requests.python_walk import Call
from diagtools.ingest.parse.requests.request_bodies import is_a_body, object_at, path_for, path_in, request_of

_SDK = re.compile(r"(?P<resource>(?:chat\.)?completions|embeddings|responses|messages|images)\.(?P<verb>\w+)$")
_SDK_VERBS = ("create", "parse", "stream", "count_tokens")
_OF_THE_CLIENT = ("timeout", "extra_headers", "extra_query", "extra_body", "use_tqdm")
_ENGINES = {"LLM": "vllm", "Engine": "sglang"}


def request_in(call: Call, source: str, engine: str | None) -> ClientRequest | None:
    """Return the request that a call makes, if it makes one."""
    found = _of_a_client(call) or _of_http(call) or _of_an_engine(call, engine)
    if found is None:
        return None
    method, path, body = found
    return request_of(method, path, body, Place(source, call.line))


def _of_a_client(call: Call) -> tuple[str, str, Scope] | None:
    found = _SDK.search(call.name.replace("ChatCompletion", "chat.completions").replace("Completion", "completions"))
    if not found or found["verb"] not in (("generate",) if found["resource"] == "images" else _SDK_VERBS):
        return None
    extra = call.keywords.get("extra_body") or {}
    body = _without_the_clients(call.keywords) | (extra if isinstance(extra, dict) else {GAP: GAP})
    if GAP in body:
        needed = {"chat.completions": "messages", "messages": "messages", "completions": "prompt"}
        body = {"model": GAP, needed.get(found["resource"], "input"): GAP, **body}
    ending = {"generate": "/generations", "count_tokens": "/count_tokens"}.get(found["verb"], "")
    if found["verb"] == "stream":
        body["stream"] = True
    return "POST", f"/v1/{found['resource'].replace('.', '/')}{ending}", body


def _of_http(call: Call) -> tuple[str, str, Any] | None:
    verb, arguments = call.name.rpartition(".")[2], list(call.arguments)
    if verb in ("request", "stream") and arguments:
        verb = str(arguments.pop(0)).lower()
    url = arguments[0] if arguments else call.keywords.get("url")
    if verb not in ("post", "get", "put", "Request") or not isinstance(url, str):
        return None
    body = next(filter(None, [*map(call.keywords.get, ("json", "data", "content")), *arguments[1:2]]), None)
    if isinstance(body, str) and body.lstrip().startswith("{"):
        body = (object_at(body.lstrip(), 0) or [GAP])[0]
    path = path_in(url if not url.startswith("/") else f"localhost{url}")
    if verb == "get" or body is None:
        method = "GET" if verb == "Request" else verb.upper()
        return (method, path, None) if path and "/" in url else None
    if not isinstance(body, dict | list):
        return None
    if not path and isinstance(body, dict) and is_a_body(body):
        path = path_for(body)
    method = "POST" if verb == "Request" else verb.upper()
    return (method, path, body) if path else None


def _of_an_engine(call: Call, engine: str | None) -> tuple[str, str, Scope] | None:
    owner, _, verb = call.name.rpartition(".")
    made_as = _ENGINES.get((call.maker or "").rpartition(".")[2])
    # Transformers' models generate too, and its tokenizers encode.
    is_an_engine = "sampling_params" in call.keywords or re.search("(?i)(?:llm|engine)$", owner)
    if made_as:
        engine = made_as
    elif not is_an_engine or "from_pretrained" in (call.maker or ""):
        return None
    if engine is None or verb not in ("generate", "async_generate", "chat", "encode", "embed"):
        return None
    first = "prompts" if engine == "vllm" else "prompt"
    if verb == "chat":
        first = "messages"
    body = dict(zip((first, "sampling_params"), call.arguments, strict=False)) | _without_the_clients(call.keywords)
    if engine == "vllm":
        if "prompt_token_ids" in body:
            body[first] = {"prompt_token_ids": body.pop("prompt_token_ids")}
        return "CALL", f"LLM.{verb}", {first: GAP, **body}
    # SGLang's Engine hands its arguments to what serves /generate.
    body = {"text" if name == "prompt" else name: value for name, value in body.items()}
    return (
        "POST",
        "/encode" if verb == "encode" else "/generate",
        body if "input_ids" in body else {"text": GAP, **body},
    )


def _without_the_clients(keywords: Scope) -> Scope:
    return {name: value for name, value in keywords.items() if name not in _OF_THE_CLIENT}
