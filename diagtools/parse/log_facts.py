"""What vLLM's own log lines say of its version, platform and settings."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from diagtools.facts.fact import Fact
from diagtools.parse.lines import Line
from diagtools.parse.options import flatten, parse_expression

_VERSION = re.compile(
    r"(?:(?:Initializing an? |Dumping input data for )?(?:V[01] )?LLM engine \(v"
    r"|vLLM (?:API )?server version |[█▄▀ ]{9,60}version )(\d[\w.+-]*)"
)
_PLATFORM = re.compile(r"Automatically detected platform (\w+)")
_CONFIG_OPTIONS = re.compile(
    r"(?<![\w.])(model|dtype|quantization|kv_cache_dtype|enforce_eager|enable_prefix_caching"
    r"|(?:tensor|pipeline|data)_parallel_size)=(?:'([^']*)'|([\w.]+))"
)
_PASS_OPTIONS = re.compile(r"""["'](fuse_allreduce_rms|enable_fi_allreduce_fusion)["']: ?(\w+)""")
_STATED = [
    (name, re.compile(pattern))
    for name, pattern in (
        ("architecture", r"Resolved architecture: (\w+)"),
        ("block_size", r"Setting attention block size to (\d+) tokens"),
    )
]
# Enum members and addresses print as <...>, which is not Python.
_REPR = re.compile(r"<[\w.]+(?::| object)[^<>]{0,200}>")
_PYTHON_FOLDER = re.compile(r'File "[^"]*[/\\]python(3\.\d{1,2})[/\\]')


@dataclass
class LogFacts:
    vllm: Fact | None = None
    python: Fact | None = None
    platform: str | None = None
    settings: dict[str, Fact] = field(default_factory=dict)


def read_log_facts(lines: Iterable[Line]) -> LogFacts:
    facts = LogFacts()
    for line in lines:
        text = line.text.strip()
        if text.startswith('File "'):
            if folder := _PYTHON_FOLDER.match(text):
                facts.python = Fact(folder[1], line.place, "inferred", "from the traceback's paths")
            continue
        if version := _VERSION.match(text):
            facts.vllm = Fact(version[1], line.place)
            facts.settings.update(_engine_config(text, line))
        elif text.startswith("non-default args: "):
            if node := parse_expression(_REPR.sub("unknown", text.partition(": ")[2])):
                given = flatten("", node, line.place, {})
                facts.settings.update({name: fact for name, fact in given if name and fact.value is not None})
        elif platform := _PLATFORM.match(text):
            facts.platform = platform[1]
        for name, pattern in _STATED:
            if stated := pattern.match(text):
                facts.settings[name] = Fact(stated[1], line.place)
    return facts


def _engine_config(text: str, line: Line) -> dict[str, Fact]:
    settings: dict[str, Fact] = {}
    # A draft model's options are nested in the same line.
    for name, quoted, bare in _CONFIG_OPTIONS.findall(re.sub(r"SpeculativeConfig\([^)]*\)", "", text)):
        settings.setdefault(name, Fact(quoted or bare, line.place))
    for name, value in _PASS_OPTIONS.findall(text):
        settings[f"compilation_config.pass_config.{name}"] = Fact(value, line.place)
    return settings
