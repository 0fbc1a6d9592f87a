"""A benchmark's command as one request of its shape, of which a few copies are sent at once."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from diagtools.facts.client_request import ClientRequest
from diagtools.facts.fact import Place
from diagtools.ingest.parse.requests.pasted_command import next_word
from diagtools.ingest.parse.requests.request_bodies import object_at, path_in, request_of
from diagtools.util.lazy_pattern import lazy_pattern

_COMMAND = lazy_pattern(
    r"(?<!`)(?<!benchmarks\.)(?:(?P<sglang>bench_serving|bench_one_batch_server|sglang\.benchmark\.serving)"
    r"|benchmark_serving|vllm bench serve)(?:\.py)?(?=[ \t\\\n]+--\w)"
)
_MOST_COMMANDS, _MOST_WORDS = 20, 120
_MOST_COPIES, _MOST_INPUT, _MOST_OUTPUT, _MOST_IMAGES = 8, 131_072, 32, 4
_USUAL_INPUT, _USUAL_OUTPUT = 1024, 128
_INPUTS = ("random-input", "input-len", "sonnet-input-len")
_OUTPUTS = ("random-output", "output-len", "gsp-output-len", "sharegpt-output-len", "sonnet-output-len")


def benchmarks_in(text: str, variables: Mapping[str, str]) -> Iterator[tuple[int, bool, dict[str, str]]]:
    """Yield each command's start, whether it is SGLang's, and its flags."""
    for _, found in zip(range(_MOST_COMMANDS), _COMMAND.finditer(text), strict=False):
        flags: dict[str, str] = {}
        position, flag = found.end(), ""
        for _ in range(_MOST_WORDS):
            if (following := next_word(text, position, variables)) is None:
                break
            word, start, position = following
            if word.startswith("--"):
                flag, _, value = word[2:].partition("=")
                flag = flag.replace("_", "-")
                flags[flag] = value
            elif flags.get(flag) == "":
                flags[flag] = text[start:position] if text.startswith("{", start) else word  # JSON without quotes
        yield found.start(), bool(found["sglang"]), flags


def request_like(flags: Mapping[str, str], is_sglangs: bool, place: Place) -> ClientRequest:
    """Return what the benchmark would send, with made-up prompts, few copies and a short answer."""

    def number(*starts: str) -> int | None:
        values = (value for flag, value in flags.items() if flag.startswith(starts))
        return next((int(value) for value in values if value.isdecimal() and len(value) < 10), None)

    shared = (number("gsp-system-prompt-len") or 0) + (number("gsp-question-len") or 0)
    length = min(shared or number(*_INPUTS) or _USUAL_INPUT, _MOST_INPUT)
    answer = min(number(*_OUTPUTS) or _USUAL_OUTPUT, _MOST_OUTPUT)
    copies = min(number("max-concurrency") or _MOST_COPIES, number("num-prompt", "batch-size") or _MOST_COPIES)
    copies = min(copies, _MOST_COPIES)
    backend = flags.get("backend", "sglang" if is_sglangs else "openai")
    ignores_eos = "disable-ignore-eos" not in flags if is_sglangs else "ignore-eos" in flags
    sampling = {"temperature": 0, "ignore_eos": ignores_eos}
    tokens = [10] * length
    images = _images(flags, number("image-count", "random-image-num") or 1)
    body: dict[str, Any]
    if "embedding" in backend:
        path, body = "/v1/embeddings", {"model": "", "input": tokens}
    elif backend.endswith("chat"):
        content = [
            *({"type": "image_url", "image_url": {"url": one}} for one in images),
            {"type": "text", "text": " a" * length},
        ]
        messages = [{"role": "user", "content": content if images else " a" * length}]
        path, body = "/v1/chat/completions", {"model": "", "messages": messages, "max_tokens": answer, **sampling}
    elif backend in ("sglang", "sglang-native"):
        path, body = "/generate", {"input_ids": tokens, "sampling_params": {"max_new_tokens": answer, **sampling}}
    else:
        path, body = "/v1/completions", {"model": "", "prompt": tokens, "max_tokens": answer, **sampling}
    if "embedding" not in backend:
        body["stream"] = "disable-stream" not in flags
    extra: Any = (object_at(flags.get("extra-request-body") or flags.get("extra-body") or "{}", 0) or [{}])[0]
    if "endpoint" in flags:
        path = path_in(f"localhost{flags['endpoint']}") or path
    request = request_of("POST", path, body | (extra if isinstance(extra, dict) else {}), place)
    remark = f"a benchmark's load cut down, to a prompt of ours of {length:,} tokens and an answer of {answer}"
    return dataclasses.replace(request, copies=copies, remarks=(remark, *request.remarks))


def _images(flags: Mapping[str, str], count: int) -> list[str]:
    has_images = any(word in flags.get("dataset-name", "") for word in ("image", "mmmu", "random-mm"))
    return ["image.png"] * min(count, _MOST_IMAGES) if has_images else []
