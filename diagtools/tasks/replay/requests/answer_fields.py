r"""An answer as a flat list of fields, with its chunks joined, and without what differs in every answer.

>>> chunk = 'data: {"id": "c-1", "created": 9, "choices": [{"index": 0, "delta": {"content": "%s"}}]}\n\n'
>>> fields_of("/v1/chat/completions", chunk % "Hel" + chunk % "lo" + "data: [DONE]\n\n")
{'id': '"<id>"', 'choices[0].delta.content': '"Hello"', 'chunks': '3', 'last chunk': '"[DONE]"'}
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

_AN_ID = re.compile(r"(?:\w+_)?r?id|system_fingerprint")
_A_TIME = re.compile(r"created(?:_at)?|\w*(?:time|latency|throughput|duration|seconds)\w*|\w+_(?:ts|at)|random_seed")
_ID_IN_TEXT = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?<![0-9a-f])[0-9a-f]{16,}|\b0x[0-9a-f]{8,}")
_TIME_IN_TEXT = re.compile(r"\b1[6-9]\d{8}(?:\.\d+)?\b|\b\d+\.\d+ ?(?:s|ms|sec|seconds)\b|\b\d\d:\d\d:\d\d(?:[.,]\d+)?")
# A stream sends these in pieces.
_IN_PIECES = re.compile(r"(?:^|\.)(?:content|reasoning\w*|text|arguments|name|partial_json|thinking|delta|logprobs)$")
_MOST_FIELDS, _DEEPEST = 300, 12


def chunks_of(body: str) -> list[str]:
    """Return the data of each server-sent event, or none if the answer is no stream."""
    return re.findall(r"(?m)^data: ?([^\n]*?)\r?$", body) if body.startswith(("data:", "event:")) else []


def steady_text(text: str) -> str:
    """Return a text without its ids and times."""
    return _TIME_IN_TEXT.sub("<time>", _ID_IN_TEXT.sub("<id>", text))


def fields_of(path: str, body: str) -> dict[str, str]:
    """Return each field's value as JSON. One that is null counts as missing."""
    chunks = chunks_of(body)
    fields: dict[str, Any] = {}
    for text in chunks or [body]:
        try:
            document = json.loads(text)
        except (ValueError, RecursionError):
            document = None if chunks else text or None
        # The events of Anthropic's API and of /v1/responses have the same keys for different things.
        kind = document.get("type") if chunks and isinstance(document, dict) else None
        prefix = f"{kind}[{document.get('index', document.get('output_index', 0))}]" if kind else ""
        for name, value in _flattened(document, prefix, 0):
            earlier = fields.get(name)
            is_a_piece = isinstance(value, str | list) and type(earlier) is type(value) and _IN_PIECES.search(name)
            # SGLang's own API sends all the text so far, unless it is told not to.
            if is_a_piece and not (path == "/generate" and value[: len(earlier or "")] == earlier):
                value = earlier + value
            if name in fields or len(fields) < _MOST_FIELDS:
                fields[name] = value
    if chunks:
        fields["chunks"] = len(chunks)
        if chunks[-1] == "[DONE]":
            fields["last chunk"] = "[DONE]"
    return {name: json.dumps(value, ensure_ascii=False) for name, value in fields.items()}


def _flattened(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    key = name.rpartition(".")[2]
    if value is None or value == [] or key in ("index", "sequence_number") or _A_TIME.fullmatch(key):
        return
    if key.endswith("logprobs") and isinstance(value, dict | list):
        yield name, _tokens_in(value)  # their numbers are made up
    elif isinstance(value, dict) and depth < _DEEPEST:
        for inner, item in value.items():
            yield from _flattened(item, f"{name}.{inner}".lstrip("."), depth + 1)
    elif isinstance(value, list) and depth < _DEEPEST and any(isinstance(item, dict | list) for item in value):
        for place, item in enumerate(value):
            index = item.get("index", place) if isinstance(item, dict) else place
            yield from _flattened(item, f"{name}[{index}]", depth + 1)
    elif isinstance(value, str):
        yield name or "body", "<id>" if value and _AN_ID.fullmatch(key) else steady_text(value)
    else:
        yield name or "body", f"{len(value)} numbers" if key == "embedding" and isinstance(value, list) else value


def _tokens_in(logprobs: Any) -> list[Any]:
    if isinstance(logprobs, dict):
        logprobs = logprobs.get("content") or logprobs.get("tokens") or []
    return [_token_of(entry) for entry in logprobs]


def _token_of(entry: Any) -> Any:
    if isinstance(entry, dict):
        return entry.get("token")
    return entry[1] if isinstance(entry, list) and len(entry) > 1 else entry  # SGLang's: logprob, id, text
