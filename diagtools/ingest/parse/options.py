"""Engine options under one set of names, whether they came as flags, keywords or a logged dict."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence

from diagtools.facts.fact import Fact, Place
from diagtools.util.text import code

_SHORT_FLAGS = {
    "-tp": "tensor_parallel_size",
    "-dp": "data_parallel_size",
    "-pp": "pipeline_parallel_size",
    "-dcp": "decode_context_parallel_size",
    "-pcp": "prefill_context_parallel_size",
    "-dpl": "data_parallel_size_local",
    "-dpa": "data_parallel_address",
    "-dpb": "data_parallel_backend",
    "-dpe": "data_parallel_external_lb",
    "-dph": "data_parallel_hybrid_lb",
    "-dpm": "data_parallel_multi_port_external_lb",
    "-dpn": "data_parallel_rank",
    "-dpp": "data_parallel_rpc_port",
    "-dpr": "data_parallel_start_rank",
    "-asc": "api_server_count",
    "-sc": "speculative_config",
    "-r": "node_rank",
    "-ep": "enable_expert_parallel",
    "-q": "quantization",
    "-n": "nnodes",
    "-cc": "compilation_config",
    "-ac": "attention_config",
    "-O": "compilation_config",
}
# argparse accepts any unambiguous start of a flag, and these are the ones that people use.
_SYNONYMS = {
    "tensor_parallel": "tensor_parallel_size",
    "data_parallel": "data_parallel_size",
    "pipeline_parallel": "pipeline_parallel_size",
    "model_tag": "model",
    # SGLang's names for the same.
    "tp": "tensor_parallel_size",
    "tp_size": "tensor_parallel_size",
    "dp": "data_parallel_size",
    "dp_size": "data_parallel_size",
    "pp": "pipeline_parallel_size",
    "pp_size": "pipeline_parallel_size",
    "model_path": "model",
    "attention_config.backend": "attention_backend",
}
IS_FLAG = re.compile(r"--?[A-Za-z]")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")  # as JSON writes one


def common_name(name: str) -> str:
    """Return our one name for an option that has several, such as `tensor_parallel_size` for `tp_size`."""
    return _SYNONYMS.get(name, name)


def read_flags(words: Sequence[tuple[str, Fact]]) -> dict[str, Fact]:
    """Return the settings that a command's arguments give.

    Each of the `words` is an argument's text, and its value once variables are expanded.

    >>> flags = read_flags([(text, Fact(text)) for text in "org/m -tp 4 --no-enforce-eager".split()])
    >>> {name: fact.value for name, fact in flags.items()}
    {'model': 'org/m', 'tensor_parallel_size': '4', 'enforce_eager': 'false'}
    """
    settings: dict[str, Fact] = {}
    position = 0
    while position < len(words):
        text, word = words[position]
        position += 1
        if not IS_FLAG.match(text):
            if position == 1:
                settings["model"] = word
            continue
        if level := re.fullmatch(r"-O=?(\d)", text):
            settings["optimization_level"] = Fact(level[1], word.place)
            continue
        flag, equals, attached = text.partition("=")
        head, dot, tail = flag.partition(".")
        name = (_SHORT_FLAGS.get(head, head.lstrip("-")) + dot + tail).replace("-", "_")
        if equals:
            value = word if word.value is None else Fact(attached, word.place, word.origin, word.note)
        elif position < len(words) and not IS_FLAG.match(words[position][0]):
            value, position = _value_at(words, position)
        elif name.startswith("no_"):
            name, value = name[3:], Fact("false", word.place)
        else:
            value = Fact("true", word.place)
        settings.update(_expand_json(name, value))
    return settings


def _value_at(words: Sequence[tuple[str, Fact]], start: int) -> tuple[Fact, int]:
    """Return a flag's value and the position after it. Several numbers, as in `--cuda-graph-bs 1 2 4`, are a list."""
    end = start
    while end < len(words) and _NUMBER.fullmatch(words[end][0]):
        end += 1
    first = words[start][1]
    if end - start < 2:
        return first, start + 1
    numbers = ", ".join(text for text, _ in words[start:end])
    return Fact(f"[{numbers}]", first.place, first.origin, first.note), end


def _expand_json(name: str, fact: Fact) -> Iterator[tuple[str, Fact]]:
    node = parse_expression(fact.value) if fact.value and fact.value.startswith("{") else None
    if isinstance(node, ast.Dict) and fact.place:
        yield from flatten(name, node, fact.place, {})
    else:
        yield common_name(name), fact


def parse_expression(source: str) -> ast.expr | None:
    """Return the syntax tree of a Python expression, or None if it does not parse. Nothing is run."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def flatten(name: str, node: ast.expr, place: Place, variables: dict[str, Fact]) -> Iterator[tuple[str, Fact]]:
    """Yield the settings in an expression, with dotted names for the members of dicts and configuration objects.

    A value that is computed at run time stays unknown.
    """
    members: list[tuple[str, ast.expr]] = []
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        members = [(str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant)]
    elif isinstance(node, ast.Call) and (not name or name.endswith("config")):
        members = [(keyword.arg, keyword.value) for keyword in node.keywords if keyword.arg]
    else:
        yield common_name(name), _value(node, place, variables)
    for key, value in members:
        if re.fullmatch(r"\w{1,80}", key):
            yield from flatten(f"{name}.{key}" if name else key, value, place, variables)


def _value(node: ast.expr, place: Place, variables: dict[str, Fact]) -> Fact:
    if isinstance(node, ast.Name):
        if node.id in ("true", "false", "null"):  # JSON reads as Python but for these
            return Fact("None" if node.id == "null" else node.id, place)
        known = variables.get(node.id)
        return known or Fact(None, place, note=f"it is the variable {code(node.id)}, whose value is not shown")
    try:
        value = ast.literal_eval(node)
        if isinstance(value, bool | list):
            return Fact(json.dumps(value), place)
        return Fact(str(value), place)
    except (ValueError, TypeError, RecursionError, MemoryError):
        return Fact(None, place, note="it is computed at run time")
