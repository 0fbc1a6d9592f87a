"""What is replayed of a report: the engine's options, and those of its variables that are known to be safe.

The options are vetted in the child, since only the release's parser can say what an abbreviation stands for.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from diagtools.analysis.clues.refusal import BY_THE_PARSER
from diagtools.facts.fact import Fact
from diagtools.facts.launch import is_variable
from diagtools.facts.report import Report

DRAFT_MODELS = ("speculative_config.model", "speculative_draft_model_path", "speculative_draft_model")
_NOT_OPTIONS = ("architecture", "image", "multicast", "model", "CUDA_VISIBLE_DEVICES")
# The log is right about these, even where the command in the report is only an example.
_SIZES = ("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size")
_ENGINE_VARIABLE = re.compile(r"(?:VLLM|SGLANG|SGL|FLASHINFER)_[A-Z0-9_]+")
_STEERS_THE_ENGINE = re.compile(r"VLLM_|SGL|PYTHONPATH|LD_PRELOAD")
_UNSAFE_VARIABLE = re.compile(
    r"PLUGIN|INSECURE|PICKLE|MODELSCOPE|REMOTE|EXTERNAL|PRECOMPILED|TARGET_DEVICE|_RAY|RUST|GRPC|LOGGING|_TEST_|_CI"
    r"|_(?:PATH|DIR|ROOT|FOLDER|FILE|CONFIG|URL|HOST|PORT|IP|ADDR|KEY|TOKEN|MODULE|PACKAGE|CLASS|SERVER|RANK)(?:_|$)"
    r"|TRACE|DUMP|PROFILER_DIR|AFFINITY|USAGE|MULTIPROC_METHOD|_BASE$|_LOG"
)
_TAKES_A_WORD = re.compile(r".*_(?:BACKEND|LAYOUT|MODE|DTYPE|METHOD|STRATEGY)")
_NUMBER_OR_SWITCH = re.compile(r"(?i)\d[\d.,]{0,400}|true|false|yes|no|on|off")
_NO_PATH_OR_CLASS = re.compile(r"[\w,=+ -]{1,400}", re.ASCII)


@dataclass(frozen=True)
class ReplayedLaunch:
    """A launch, ready for the child."""

    model: str | None
    options: dict[str, str]
    variables: dict[str, str]
    typed: tuple[str, ...]  # the options that the user gave, unlike the defaults that a log repeats
    strict: bool  # whether a flag that the release does not know is the user's mistake, and so is passed on
    offline: bool  # `LLM(...)`, which has other defaults than a server
    unknown: tuple[str, ...]  # options and variables whose value the report does not show
    ignored: tuple[str, ...]  # variables

    def without(self, names: Collection[str | None]) -> ReplayedLaunch:
        """Return it without these options and variables. A flag that holds JSON goes with all its keys."""
        options = {key: value for key, value in self.options.items() if not {key, key.partition(".")[0]} & set(names)}
        variables = {key: value for key, value in self.variables.items() if key not in names}
        return replace(self, options=options, variables=variables)


def launch_of(report: Report, *, sandboxed: bool = False) -> ReplayedLaunch:
    """Return the launch of the report's failing run."""
    commanded = {name: fact for name, fact in report.launch_settings.items() if not is_variable(name)}
    logged = _logged_options(report)
    is_whole = report.settings_are_whole or ("model" in commanded and not report.unread_launch)
    options = dict(commanded) if is_whole else {**logged, **commanded}
    # Dynamo and SGLang's router take flags of their own beside the engine's.
    is_wrapped = any(re.search("dynamo|router", launch.command) for launch in report.launches[:1])
    for name, fact in logged.items():
        if name in (*_SIZES, "model") or (name in options and options[name].value is None):
            options[name] = fact
    variables = {name: fact for name, fact in report.settings.items() if is_variable(name) and fact.gap != "absent"}
    settings = {**options, **variables, **report.given}
    model = settings["model"].value if "model" in settings else None
    settings = {name: fact for name, fact in settings.items() if name not in _NOT_OPTIONS}
    if report.settings_are_whole:
        settings.pop("config", None)  # its contents are among the settings
    values = {name: fact.value for name, fact in settings.items() if fact.value is not None}
    safe = {
        name: value for name, value in values.items() if is_variable(name) and _is_safe_variable(name, value, sandboxed)
    }
    error = report.root_error
    chosen = {*report.launch_settings, *report.given}
    # A dump lists the whole environment, of which most says nothing about the launch.
    dropped = [name for name in values if is_variable(name) and name not in safe]
    ignored = tuple(name for name in dropped if name in chosen or _STEERS_THE_ENGINE.match(name))
    return ReplayedLaunch(
        model=model,
        options={name: value for name, value in values.items() if not is_variable(name)},
        variables=safe,
        typed=tuple(name for name in values if name in chosen or (report.engine == "vllm" and not commanded)),
        strict=bool(commanded) and not is_wrapped and (error is None or bool(BY_THE_PARSER.search(error.message))),
        offline=bool(report.launches) and report.launches[0].command.startswith(("LLM", "EngineArgs")),
        unknown=tuple(name for name in settings if name not in values),
        ignored=ignored,
    )


def _logged_options(report: Report) -> dict[str, Fact]:
    """Leave out what the engine worked out itself, where passing it back would change the launch."""
    settings_on_line = Counter(fact.place for fact in report.logged.values())
    options = {}
    for name, fact in report.logged.items():
        is_a_message = name == "block_size" and settings_on_line[fact.place] == 1
        if not is_a_message and ".pass_config." not in name:
            options[name] = Fact(fact.value and fact.value.removeprefix("torch."), fact.place)
    return options


def _is_safe_variable(name: str, value: str, sandboxed: bool) -> bool:
    if not _ENGINE_VARIABLE.fullmatch(name) or _UNSAFE_VARIABLE.search(name):
        return False
    if sandboxed:
        return bool(_NO_PATH_OR_CLASS.fullmatch(value) or _NUMBER_OR_SWITCH.fullmatch(value))
    is_word = _TAKES_A_WORD.fullmatch(name) and re.fullmatch(r"[A-Za-z][\w-]{0,63}", value, re.ASCII)
    return bool(is_word or _NUMBER_OR_SWITCH.fullmatch(value))
