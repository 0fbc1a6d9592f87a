"""The settings of a report that differ from its release's defaults."""

from __future__ import annotations

import bisect
import functools
import re
from itertools import groupby
from typing import Any, NamedTuple

from packaging.version import Version

from diagtools.engines.flags import COMPUTED, UNSET, defaults_table
from diagtools.engines.registry import SERVERS
from diagtools.engines.versions import parse_version, release_of
from diagtools.facts.fact import UNKNOWN, Place
from diagtools.facts.launch import is_variable
from diagtools.facts.report import Report

# A dev build is numbered after the last tag on its branch, and may have the code of this many later releases.
_DEV_REACH = 4
_SPELLINGS = {"true": "1", "false": "0", "none": UNSET, "null": UNSET, "": UNSET, "[]": UNSET, "{}": UNSET}
# Settings that only say where things are, what they are called, who may connect and what is logged.
# Samples: VLLM_HOST_IP, served_model_name, disable_log_stats, HF_HUB_OFFLINE
_NOISE = r"""(?ix)
      (?:^|_) (?: ports? | host | hostname | addr | address | ip | url
                | dir | folder | home | root
                | key | token | secret | password ) $
    | ^(?: image | architecture | subparser | config | served_model_name
         | ssl_\w+ | uds | (?:ld_library_|python)?path ) $
    | (?:^|_) (?: log | logs | logging ) (?:_|$)
    | usage_(?:source|stats) | do_not_track
    | ^(?: hf | huggingface | hugging_face )_
"""
# Besides the engines' own, the variables of a dump that change how they run.
_READ_BY_LIBRARIES = r"(?:NCCL|TORCH_NCCL|FLASHINFER|SGLANG|SGL)_\w+|CUDA_LAUNCH_BLOCKING|PYTORCH_(?:CUDA_)?ALLOC_CONF"
# A dump has these from the image, from a build, or from the engine that was imported to make it.
_NOT_THE_REPORTERS = frozenset(
    (
        *("NCCL_VERSION", "NCCL_CUMEM_ENABLE", "TORCH_NCCL_USE_COMM_NONBLOCKING", "VLLM_WORKER_MULTIPROC_METHOD"),
        *("MAX_JOBS", "NVCC_THREADS", "CMAKE_BUILD_TYPE", "VERBOSE", "VLLM_ENABLE_CUDA_COMPATIBILITY"),
    )
)
# When the whole configuration is logged, these show what the engine chose, and not what the reporter set.
# Samples: random_seed, cuda_graph_max_bs
_FILLED_IN = r"""(?x)
      dtype | device | (?:random_)?seed | tokenizer(?:_path)?
    | enable_prefix_caching | (?:block|page)_size
    | compilation_config\..+
    | mem_fraction_static | chunked_prefill_size
    | (?:sampling|grammar)_backend
    | \w*cuda_graph_(?:max_)?(?:bs|tokens)\w*
    | expert_distribution_recorder_buffer_size | ep_dispatch_algorithm
"""


class ChangedSetting(NamedTuple):
    """A setting whose value in the report is not the release's default."""

    name: str
    value: str
    default: str | None  # None if it is computed, or if the release is not known well enough


def changed_settings(report: Report) -> list[ChangedSetting]:
    """Return the settings that differ from the release's defaults.

    The model comes first, then the options, then the variables, each in the report's order.
    """
    engine = report.engine if report.engine in SERVERS else None
    defaults = _defaults_of(engine, report.system.package(engine).value if engine else None)
    whole, dumped = _whole_configurations(report, defaults), report.environment.variables
    changed = []
    for name, fact in report.settings.items():
        default = defaults[name]
        if _canonical(fact.value) == default.only:
            continue
        if fact.place in whole and not _shows_a_choice(name, fact.value, default):
            fact = report.launch_settings.get(name, UNKNOWN)
        elif fact is dumped.get(name) and not _is_read(name, default):
            continue
        if fact.value is not None and _canonical(fact.value) != default.only and not _is_noise(name):
            changed.append(ChangedSetting(name, fact.value, None if name == "model" else default.certain))
    return sorted(changed, key=lambda setting: (setting.name != "model", is_variable(setting.name)))


def lacks_setting(engine: str, release: Version, name: str) -> bool:
    """Return whether other releases have this setting and this release does not. False if the table does not say."""
    releases, steps = defaults_table(engine) if engine in SERVERS else ([], {})
    return name in steps and release in releases and not _defaults_of(engine, str(release))[name].values


def changed_defaults(report: Report, engine: str, old: str, new: str) -> list[tuple[str, str, str]]:
    """Return each setting that the report leaves alone and whose default differs between two releases, with both."""
    if engine not in SERVERS or not {release_of(old), release_of(new)} <= set(defaults_table(engine)[0]):
        return []
    before, after = _defaults_of(engine, old), _defaults_of(engine, new)
    both = ((name, before[name].certain, after[name].certain) for name in defaults_table(engine)[1])
    given = {setting.name for setting in changed_settings(report)} | report.launch_settings.keys()
    return [
        (name, was, now)
        for name, was, now in both
        # An unset default is worked out later, often to the value that it had before.
        if was and now and UNSET not in (was, now) and _canonical(was) != _canonical(now)
        if name not in given and not _is_noise(name) and not _is_for_another_platform(name, report.platform)
    ]


class _Default(NamedTuple):
    values: frozenset[str] = frozenset()  # in the releases that the build may be like; empty for an unknown name
    only: str | None = UNSET  # the value that is certainly not a change
    certain: str | None = None  # the default as the code spells it, if we are sure of it


_UNLISTED = _Default()
# No class declares it, and vLLM logs it among the given arguments once it has worked it out.
_UNDECLARED = {"api_server_count": _Default(frozenset("1"), "1")}


class _Defaults(dict[str, _Default]):
    """The defaults in the table's releases `first` to `last`. `covered` says that these include the build's own."""

    def __init__(self, steps: dict[str, list[Any]], first: int, last: int, *, covered: bool) -> None:
        self._steps, self._first, self._last, self._covered = steps, first, last, covered

    def __missing__(self, name: str) -> _Default:
        if name not in self._steps:
            return _UNDECLARED.get(name, _UNLISTED)
        starts, values = self._steps[name][::2], self._steps[name][1::2]
        since = bisect.bisect(starts, self._first)
        until = bisect.bisect(starts, self._last)
        held = {value for value in values[max(0, since - 1) : until] if value is not None}
        certain = min(held) if self._covered and len(held) == 1 and COMPUTED not in held else None
        canonical = frozenset(map(_canonical, held))
        only = None if len(canonical) > 1 else min(canonical, default=UNSET)
        return self.setdefault(name, _Default(canonical, only, certain))


@functools.lru_cache(256)
def _defaults_of(engine: str | None, printed: str | None) -> _Defaults:
    if engine is None:
        return _Defaults({}, 0, 0, covered=False)
    releases, steps = defaults_table(engine)
    newest = len(releases) - 1
    version = parse_version(printed)
    release = release_of(printed)
    if version is None or version < releases[0]:  # a checkout without tags calls itself 0.1.dev
        return _Defaults(steps, 0, newest, covered=release is None)
    at = bisect.bisect(releases, version) - 1
    if release == releases[at]:
        return _Defaults(steps, at, at, covered=True)
    return _Defaults(steps, at, at + _DEV_REACH, covered=at < newest)


def _is_for_another_platform(name: str, platform: str | None) -> bool:
    named = re.search(r"_(ROCM|CPU|XPU|TPU)_", name)
    return bool(named and named[1].lower() != platform)


def _whole_configurations(report: Report, defaults: _Defaults) -> set[Place]:
    """Return the log lines that list every option. We know them because they list several default values."""
    stated = [
        fact.place
        for name, fact in report.logged.items()
        if _canonical(fact.value) == defaults[name].only and defaults[name].values and "." not in name
    ]
    return {place for place, same in groupby(stated) if place and len(list(same)) > 1}


def _shows_a_choice(name: str, value: str | None, default: _Default) -> bool:
    """Return whether the reporter chose this value, which comes from a line that lists every option."""
    said = _canonical(value)
    if said in default.values or said == UNSET or (said == "0" and UNSET in default.values):
        return False
    return name == "model" or (bool(default.values) and COMPUTED not in default.values and not _is_filled_in(name))


def _is_read(name: str, default: _Default) -> bool:
    return name not in _NOT_THE_REPORTERS and bool(default.values or re.fullmatch(_READ_BY_LIBRARIES, name))


@functools.lru_cache(4096)
def _is_noise(name: str) -> bool:
    return bool(re.search(_NOISE, name))


@functools.lru_cache(4096)
def _is_filled_in(name: str) -> bool:
    return bool(re.fullmatch(_FILLED_IN, name))


@functools.lru_cache(4096)
def _canonical(value: str | None) -> str:
    text = (value or "").strip().lower()
    try:
        return f"{float(text):.12g}"
    except ValueError:
        return _SPELLINGS.get(text, text)
