"""Replay ten solved bugs of the API layer on the release before their fix and on the one after it.

The launches and requests are our own, after the issues that they name. Each case says how to tell the wrong answer
from the right one. All use a small Llama with a made-up tokenizer, unless they name another model.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import diagtools
from diagtools.tasks.replay.replay import Run

_CHAT, _TEXT = "/v1/chat/completions", "choices[0].delta.content"
_HELLO = [{"role": "user", "content": "Hello"}]
_CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
_TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": _CITY}}]
_CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "%s"}}\n</tool_call>'
_LLAMA = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "num_hidden_layers": 2}
_LLAMA |= {"max_position_embeddings": 8192}
_SEES_IMAGES: dict[str, Any] = {"architectures": ["Qwen2_5_VLForConditionalGeneration"], "model_type": "qwen2_5_vl"}
_SEES_IMAGES |= {"num_hidden_layers": 2, "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]}}
_SEES_IMAGES |= {"vision_config": {"depth": 2, "out_hidden_size": 8192}, "image_token_id": 151655, "vocab_size": 152064}
_SHOWS_REASONING = "{% for turn in messages %}{{ turn.reasoning_content }} {{ turn.content }}\n{% endfor %}"
_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cut"}}
_TOOL_TURNS = [
    *_HELLO,
    {"role": "assistant", "content": [{"type": "tool_use", "id": "one", "name": "look", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "one", "content": [_IMAGE]}]},
]
Test = Callable[[Run], bool]


@dataclass(frozen=True)
class Case:
    """One bug."""

    releases: tuple[str, str]
    flags: str
    path: str
    body: dict[str, Any] | None
    is_wrong: Test
    is_right: Test
    say: str | None = None
    config: dict[str, Any] = field(default_factory=_LLAMA.copy)
    template: str | None = None


def has(what: str, words: str) -> Test:
    """Return a test that a field of the answer, or the prompt, has these words."""

    def test(run: Run) -> bool:
        fields = {"prompt": run.requests[0].prompt or "", **run.requests[0].answer} if run.requests else {}
        return run.outcome == "started" and words in fields.get(what, "")

    return test


def lacks(what: str, words: str = '"') -> Test:
    """Return the opposite test, which also needs an answer with 200."""
    return lambda run: run.outcome == "started" and run.requests[0].status == 200 and not has(what, words)(run)


def chat(**more: Any) -> dict[str, Any]:
    """Return the body of a streamed chat."""
    return {"model": "m", "messages": _HELLO, "stream": True, **more}


_FIRST_CALL, _SECOND_CALL = (f"choices[0].delta.tool_calls[{index}].function.arguments" for index in (0, 1))
CASES = {
    "sglang#28530": Case(
        ("0.5.11", "0.5.12"),
        "--max-total-tokens 4096 --page-size 2",
        "/generate",
        {"text": "Hello", "sampling_params": {"max_new_tokens": 4096}},
        lambda run: run.outcome == "hung",
        has("text", "fox"),
    ),
    "sglang#20484": Case(("0.5.9", "0.5.10"), "", "/", None, has("body", "Ollama"), has("body", "SGLang")),
    "sglang#22510": Case(
        ("0.5.10.post1", "0.5.11"),
        "--incremental-streaming-output",
        _CHAT,
        chat(),
        lacks(_TEXT, "a large model"),
        has(_TEXT, "I am a large model"),
        say="I am a large model",
    ),
    "sglang#18706": Case(
        ("0.5.9", "0.5.10"),
        "--completion-template deepseek_coder",
        "/v1/completions",
        {"model": "m", "prompt": "def f(", "suffix": "return", "max_tokens": 4},
        lambda run: run.outcome == "other-error" and bool(run.error and run.error.type == "KeyError"),
        has("prompt", "fim▁hole"),
    ),
    "sglang#11446": Case(
        ("0.5.3.post1", "0.5.3.post2"),
        "",
        _CHAT,
        chat(stop=["Final Answer:"]),
        has(_TEXT, "Final"),
        lambda run: has(_TEXT, "I know")(run) and lacks(_TEXT, "Final")(run),
        say="I know. Final Answer: rain",
    ),
    "sglang#12626": Case(
        ("0.5.7", "0.5.8"),
        "--tool-call-parser qwen",
        _CHAT,
        chat(tools=_TOOLS),
        has(_FIRST_CALL, "u676d"),
        has(_FIRST_CALL, "杭州"),
        say=_CALL % "杭州",
    ),
    "sglang#18102": Case(
        ("0.5.9", "0.5.10"),
        "--tool-call-parser qwen25",
        _CHAT,
        chat(tools=_TOOLS),
        lambda run: _FIRST_CALL in run.requests[0].answer and _SECOND_CALL not in run.requests[0].answer,
        has(_SECOND_CALL, "Oslo"),
        say="\n".join([_CALL % "Rome", _CALL % "Oslo"]),
    ),
    "sglang#28456": Case(
        ("0.5.14", "0.5.15"),
        "--reasoning-parser qwen3",
        _CHAT,
        chat(logprobs=True, top_logprobs=1),
        lacks("choices[0].logprobs", '"z"'),
        has("choices[0].logprobs", '"z"'),
        say="<think>zzz</think>Hi",
    ),
    "sglang#19222": Case(
        ("0.5.9", "0.5.10"),
        "",
        "/v1/messages",
        {"model": "m", "max_tokens": 4, "messages": _TOOL_TURNS},
        lacks("prompt", "image_pad"),
        has("prompt", "image_pad"),
        config=_SEES_IMAGES,
    ),
    "vllm#38488": Case(
        ("0.20.0", "0.26.0"),
        "",
        _CHAT,
        chat(messages=[*_HELLO, {"role": "assistant", "content": "Hi", "reasoning_content": "Be kind"}, *_HELLO]),
        lacks("prompt", "Be kind"),
        has("prompt", "Be kind"),
        template=_SHOWS_REASONING,
    ),
}


def replayed(name: str, folder: Path) -> diagtools.Replay:
    """Run a case on both of its releases, with its model's files in this folder."""
    case = CASES[name]
    (folder / "config.json").write_text(json.dumps({"torch_dtype": "bfloat16", **case.config}), encoding="utf-8")
    if case.template:
        (folder / "chat_template.jinja").write_text(case.template, encoding="utf-8")
    launch = "vllm serve org/m" if name.startswith("vllm") else "sglang serve --model-path org/m"
    request = {"path": case.path, "body": case.body}
    return diagtools.replay_launch(
        f"{launch} {case.flags}", on=case.releases, model_dir=folder, request=request, say=case.say, time_limit=180
    )


def main() -> int:
    """Print a line for each case, and return 1 if fewer than 8 in 10 show both sides."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these cases")
    names, shown = parser.parse_args().names or list(CASES), 0
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            replay = replayed(name, Path(scratch))
        broken, fixed = replay.runs
        is_shown = CASES[name].is_wrong(broken) and CASES[name].is_right(fixed)
        shown += is_shown
        print(f"{name:14} {'wrong, then right' if is_shown else f'NOT SHOWN{chr(10)}{replay}'}", flush=True)
    print(f"{shown} of {len(names)}")
    return int(shown < 0.8 * len(names))


if __name__ == "__main__":
    sys.exit(main())
