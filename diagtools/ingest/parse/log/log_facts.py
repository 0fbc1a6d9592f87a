"""What an engine's own log lines say of its versions and settings.

>>> def read(text):
...     return read_log_facts(Lines([Line("log", 1, text)]))
>>> facts = read("Initializing a V1 LLM engine (v0.11.0) with config: model='org/m', tensor_parallel_size=2")
>>> facts.vllm.value, facts.settings["model"].value, facts.settings["tensor_parallel_size"].value
('0.11.0', 'org/m', '2')
>>> read("server_args=ServerArgs(model_path='org/m', tp_size=4)").settings["tensor_parallel_size"].value
'4'
>>> read("ninja: Entering directory `/root/.cache/flashinfer/0.5.2/90a'").packages["flashinfer-python"].value
'0.5.2'
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from diagtools.engines.flag_aliases import common_name
from diagtools.facts import start_up
from diagtools.facts.fact import Fact
from diagtools.ingest.parse.lines.report_lines import Line, Lines
from diagtools.ingest.parse.options import flatten, parse_expression
from diagtools.util.lazy_pattern import lazy_pattern

STARTS = ("non-default args: ", "server_args=ServerArgs(")
_OF_SETTINGS = (
    *STARTS,
    "LLM engine (v",
    "server version ",
    "  version ",
    "Resolved architecture: ",
    "attention block size to",
)
WORDS = (*_OF_SETTINGS, *start_up.WORDS)  # one of these is in each start-up line that is read
_VERSION = lazy_pattern(
    r"(?:(?:Initializing an? |Dumping input data for )?(?:V[01] )?LLM engine \(v"  # at the start, and at a crash
    r"|vLLM (?:API )?server version "
    r"|[█▄▀?\ufffd ]{2,60} version )"  # beside the logo
    r"(?P<version>\d[\w.+-]*)"
)
_CONFIG_OPTIONS = lazy_pattern(
    r"""[ ] (?P<name> model | dtype | quantization | kv_cache_dtype
                    | enforce_eager | enable_prefix_caching | disable_custom_all_reduce
                    | (?:tensor|pipeline|data)_parallel_size )
        = (?: '(?P<quoted>[^']*)' | (?P<bare>[\w.]+) )""",
    re.VERBOSE,
)
_PASS_OPTIONS = lazy_pattern(r"""["'](fuse_allreduce_rms|enable_fi_allreduce_fusion)["']: ?(\w+)""")
_STATED = [
    (name, re.compile(pattern))
    for name, pattern in (
        ("architecture", r"Resolved architecture: (\w+)"),
        ("block_size", r"Setting attention block size to (\d+) tokens"),
    )
]
# SGLang prints hundreds of options. Those that are off or empty say nothing.
_SERVER_ARGS = lazy_pattern(r"[( ](\w{1,80})=(?:'([^']{1,400})'|(True|-?[\d.]{1,40}))(?=[,)])")
# Enum members and addresses print as <...>, which is not Python.
_REPR = lazy_pattern(r"<[\w.]+(?::| object)[^<>]{0,200}>")
_PYTHON_FOLDER = lazy_pattern(r'File "?[^"]{0,1000}[/\\]python(3\.\d{1,2})[/\\]')
_RELEASE = r"\d{1,3}\.\d{1,3}\.\d[\w.+]{0,40}(?<!\.)"
# FlashInfer names its version in two of its messages, and in the folder that it compiles in.
_FLASHINFER = lazy_pattern(
    r"flashinfer"
    rf"(?: version \((?P<stated>{_RELEASE})\)"  # flashinfer version (0.5.2)
    rf"|(?<=\.cache/flashinfer)/(?P<folder>{_RELEASE})/)"  # .cache/flashinfer/0.5.2/
)


@dataclass
class LogFacts:
    """The versions and settings that a log states."""

    vllm: Fact | None = None
    python: Fact | None = None
    settings: dict[str, Fact] = field(default_factory=dict)
    packages: dict[str, Fact] = field(default_factory=dict)  # these only fill the gaps of a dump


def read_log_facts(lines: Lines) -> LogFacts:
    """Return the versions and settings that an engine's log lines state."""
    facts = LogFacts()
    for line in reversed(lines.holding(["python3."])):
        if folder := _PYTHON_FOLDER.match(line.text.lstrip()):
            facts.python = Fact(folder[1], line.place, "inferred", "from the traceback's paths")
            break
    for line in lines.holding(["flashinfer version (", ".cache/flashinfer/"])[:1]:
        if named := _FLASHINFER.search(line.text):
            inferred = Fact(named["folder"], line.place, "inferred", "from the folder that it compiles in")
            facts.packages["flashinfer-python"] = Fact(named["stated"], line.place) if named["stated"] else inferred
    for line in lines.holding(_OF_SETTINGS):
        text = line.text.strip()
        if version := _VERSION.match(text):
            facts.vllm = Fact(version["version"], line.place)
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
