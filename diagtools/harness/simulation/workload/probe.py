"""Requests of our own: the probe, which shows that an engine answers, and a set for a report that has none."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

PROMPT, TOKENS = "The quick brown fox jumps over the lazy dog, and then", 3
TOKEN_IDS = list(range(10, 22))  # for a launch with no tokenizer
_LONG_PROMPT = 9000  # tokens, so that both engines prefill it in chunks
_A_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_TOOL = {"type": "function", "function": {"name": "weather", "description": "Today's weather", "parameters": _A_CITY}}
_FORMAT = {"type": "json_schema", "json_schema": {"name": "place", "schema": _A_CITY}}


def choose(path: str, body: dict[str, Any], *, can_chat: bool = False) -> None:
    """Say, from a process of the engine, which probe fits its model."""
    _chosen().write_text(json.dumps([path, body, can_chat]), encoding="utf-8")


def chosen() -> dict[str, Any]:
    """Return the probe."""
    path, body, _ = json.loads(_chosen().read_bytes())
    return _request("probe", path, body)


def made_up(kinds: list[str], context_length: int | None) -> list[dict[str, Any]]:
    """Return a request of each kind, or none if the model does not chat."""
    if not json.loads(_chosen().read_bytes())[2]:
        return []

    def chat(copies: int = 1, **more: Any) -> dict[str, Any]:
        body = {"model": "", "messages": [{"role": "user", "content": "Name a city."}], "max_tokens": TOKENS, **more}
        return _request("made-up", "/v1/chat/completions", body, copies)

    length = max(1, min(_LONG_PROMPT, (context_length or _LONG_PROMPT) - 4 * TOKENS))
    long = {"model": "", "max_tokens": TOKENS, "prompt": TOKEN_IDS[:1] * length}
    requests = {
        "chat": chat(),
        "stream": chat(stream=True, stream_options={"include_usage": True}),
        "tools": chat(tools=[_TOOL], stream=True),
        "structured": chat(response_format=_FORMAT, max_tokens=32),
        "logprobs": chat(logprobs=True, top_logprobs=2),
        "long": _request("made-up", "/v1/completions", long),
        "several": chat(copies=4),
    }
    return [requests[kind] for kind in kinds]


def _request(origin: str, path: str, body: dict[str, Any], copies: int = 1) -> dict[str, Any]:
    return {"method": "POST", "path": path, "sent": json.dumps(body), "copies": copies, "origin": origin}


def _chosen() -> Path:
    return Path.home() / "probe.json"
