"""What an engine's own log lines say of its versions and settings."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from diagtools.engines.registry import ANY_ENGINE
from diagtools.facts.fact import Fact
from diagtools.facts.system import package_name
from diagtools.ingest.parse import prose
from diagtools.ingest.parse.options import common_name, flatten, parse_expression
from diagtools.ingest.parse.report_lines import Line, Lines

STARTS = ("non-default args: ", "server_args=ServerArgs(")
# One of these is in each start-up line that is read.
WORDS = (
    *STARTS,
    "LLM engine (v",
    "server version ",
    "  version ",
    "Resolved architecture: ",
    "attention block size to",
)
_VERSION = re.compile(
    r"(?:(?:Initializing an? |Dumping input data for )?(?:V[01] )?LLM engine \(v"
    r"|vLLM (?:API )?server version |[█▄▀?\ufffd ]{2,60} version )(\d[\w.+-]*)"
)
_CONFIG_OPTIONS = re.compile(
    r" (model|dtype|quantization|kv_cache_dtype|enforce_eager|enable_prefix_caching|disable_custom_all_reduce"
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
# SGLang prints hundreds of options. Those that are off or empty say nothing.
_SERVER_ARGS = re.compile(r"[( ](\w{1,80})=(?:'([^']{1,400})'|(True|-?[\d.]{1,40}))(?=[,)])")
# Enum members and addresses print as <...>, which is not Python.
_REPR = re.compile(r"<[\w.]+(?::| object)[^<>]{0,200}>")
_PYTHON_FOLDER = re.compile(r'File "?[^"]{0,1000}[/\\]python(3\.\d{1,2})[/\\]')
_RELEASE = r"(\d{1,3}\.\d{1,3}\.\d[\w.+]{0,40}(?<!\.))"
# FlashInfer names its version in two of its messages, and in the folder that it compiles in.
_FLASHINFER = re.compile(rf"flashinfer(?: version \({_RELEASE}\)|(?<=\.cache/flashinfer)/{_RELEASE}/)")
_SAID = re.compile(
    rf"(?i)[-*\s]{{0,9}}(?:my )?(pytorch|torch|{ANY_ENGINE})(?: version)?(?: is | ?: ?| ?= ?| )"
    rf"`?v?{_RELEASE}`?(?:$|[,;]|\.$| and | \()"
)
_SAYS_VERSION = re.compile(rf"\n(?i:[-* ]{{0,9}}(?:my )?(?:pytorch|torch|{ANY_ENGINE})[ :=])")


@dataclass
class LogFacts:
    vllm: Fact | None = None
    python: Fact | None = None
    settings: dict[str, Fact] = field(default_factory=dict)
    packages: dict[str, Fact] = field(default_factory=dict)  # these only fill the gaps of a dump


def read_log_facts(lines: Lines) -> LogFacts:
    facts = LogFacts(packages=_versions_said(lines))
    for line in reversed(lines.holding(["python3."])):
        if folder := _PYTHON_FOLDER.match(line.text.lstrip()):
            facts.python = Fact(folder[1], line.place, "inferred", "from the traceback's paths")
            break
    for line in lines.holding(["flashinfer version (", ".cache/flashinfer/"])[:1]:
        if named := _FLASHINFER.search(line.text):
            inferred = Fact(named[2], line.place, "inferred", "from the folder that it compiles in")
            facts.packages["flashinfer-python"] = Fact(named[1], line.place) if named[1] else inferred
    for line in lines.holding(WORDS):
        text = line.text.strip()
        if version := _VERSION.match(text):
            facts.vllm = Fact(version[1], line.place)
            facts.settings.update(_engine_config(text, line))
        elif text.startswith(STARTS[0]):
            if node := parse_expression(_REPR.sub("unknown", text.partition(": ")[2])):
                given = flatten("", node, line.place, {})
                facts.settings.update({name: fact for name, fact in given if name and fact.value is not None})
        elif text.startswith(STARTS[1]):
            facts.settings.update(_server_args(text, line))
        for name, pattern in _STATED:
            if stated := pattern.match(text):
                facts.settings[name] = Fact(stated[1], line.place)
    return facts


def _engine_config(text: str, line: Line) -> dict[str, Fact]:
    settings: dict[str, Fact] = {}
    # A draft model's options are nested in the same line.
    for name, quoted, bare in _CONFIG_OPTIONS.findall(re.sub(r"SpeculativeConfig\([^)]{0,2000}\)", "", text)):
        settings.setdefault(name, Fact(quoted or bare, line.place))
    for name, value in _PASS_OPTIONS.findall(text):
        settings[f"compilation_config.pass_config.{name}"] = Fact(value, line.place)
    return settings


def _server_args(text: str, line: Line) -> dict[str, Fact]:
    settings: dict[str, Fact] = {}
    place = line.place
    for name, quoted, bare in _SERVER_ARGS.findall(text):
        settings.setdefault(common_name(name), Fact(quoted or bare.lower(), place))
    return settings


def _versions_said(lines: Lines) -> dict[str, Fact]:
    """A line that starts by stating a version, unless another says otherwise or it tells of what works."""
    said: dict[str, dict[str, Fact]] = {}
    for line in (lines.all[position] for position in lines.index.matching([_SAYS_VERSION])):
        if stated := _SAID.match(line.text):
            name = package_name(stated[1].lower().removeprefix("py"))
            doubted = prose.suggests(line.text) or line.text.endswith("?")
            said.setdefault(name, {})["" if doubted else stated[2]] = Fact(stated[2], line.place)
    return {name: next(iter(facts.values())) for name, facts in said.items() if len(facts) == 1 and "" not in facts}
