"""Facts that the triager fills in by hand. They beat whatever the report says."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Mapping

from diagtools.engines.registry import MAIN_PACKAGES, SERVERS
from diagtools.engines.versions import parse_version
from diagtools.facts.fact import Fact, Place
from diagtools.facts.report import Report
from diagtools.facts.system import Gpu, System, gpus_of_a_machine, package_name, platform_of
from diagtools.ingest.parse.launch.arguments import read_arguments
from diagtools.ingest.parse.launch.command_words import Word
from diagtools.util.errors import InputError
from diagtools.util.lazy_pattern import lazy_pattern

BY_HAND = Place("set by hand", 0)
_SYSTEM = ("python", "driver")
_SYNONYMS = {
    "tp": "tensor_parallel_size",
    "dp": "data_parallel_size",
    "pp": "pipeline_parallel_size",
    "nodes": "nnodes",
    "gpus": "gpu",
}
_COUNTS = (
    *("tensor_parallel_size", "data_parallel_size", "data_parallel_size_local", "pipeline_parallel_size"),
    *("decode_context_parallel_size", "nnodes", "block_size"),
)
# Well above any real launch, so a larger number is a typing error.
_LARGEST = {"tensor_parallel_size": 512, "pipeline_parallel_size": 512, "decode_context_parallel_size": 512}
_MOST_GPUS = 99
_COUNT_FIRST = lazy_pattern(r"(?P<count>\d{1,3})(?: ?[xX*\u00d7] ?| )(?P<name>.+)")  # 8 x B200, 8*B200, 8 B200
_COUNT_LAST = lazy_pattern(r"(?P<name>.+?)(?: [xX]| ?[*\u00d7]) ?(?P<count>\d{1,3})")  # B200 x 8
# A model that we do not know yet is taken too, if it has a number or a maker's word.
_GPU_MODEL = lazy_pattern(r"(?i)[a-z][ -]?\d|\d[a-z]|nvidia|amd|intel|radeon|instinct|titan|jetson|thor|orin|rubin")
_SWITCHES = ("enforce_eager", "enable_expert_parallel", "enable_elastic_ep", "enable_prefix_caching")
_OPTIONS = (
    *_COUNTS,
    *_SWITCHES,
    *("model", "architecture", "dtype", "kv_cache_dtype", "quantization", "optimization_level"),
    *(
        "attention_backend",
        "all2all_backend",
        "moe_backend",
        "compilation_config",
        "attention_config",
        "speculative_config",
    ),
)
_ANSWERS = {
    **dict.fromkeys(("present", "yes", "true", "on", "1"), True),
    **dict.fromkeys(("absent", "no", "false", "off", "0"), False),
}


def pairs_of(assignments: Iterable[str]) -> dict[str, str]:
    """Split `KEY=VALUE` arguments into a dict, or raise InputError for one of another form."""
    pairs = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"a fact is set as KEY=VALUE, such as tp=2, not {assignment!r}")
        pairs[key] = value
    return pairs


def with_given(report: Report, given: Mapping[str, object]) -> Report:
    """Return the report with these facts set by hand, or raise InputError for a bad key or value.

    >>> report = with_given(Report(), {"tp": 2, "gpu": "4 x H100 NVL"})
    >>> report.setting("tensor_parallel_size").value, len(report.system.gpus), report.system.gpus[0].name
    ('2', 4, 'H100 NVL')
    """
    if not given:
        return report
    system, settings = report.system, dict(report.given)
    for spelling, typed in given.items():
        key = re.sub(r"^(?:system\.|packages\.|settings\.|--?)+", "", spelling)
        key = _SYNONYMS.get(key.lower(), key)
        fact = Fact(str(typed), BY_HAND, "user")
        if package_name(key) in MAIN_PACKAGES:
            system = dataclasses.replace(system, packages={**system.packages, package_name(key): _version(key, fact)})
        elif key in _SYSTEM:
            system = dataclasses.replace(system, **{key: _version(key, fact)})  # type: ignore[arg-type]
        elif key == "gpu":
            system = dataclasses.replace(system, gpus=_gpus(str(typed), system, report))
        else:
            settings.update(_settings(key, fact))
    environment = dataclasses.replace(report.environment, system=system)
    return dataclasses.replace(
        report,
        engine=report.engine or next((name for name in SERVERS if name in system.packages), None),
        platform=report.platform if system.gpus == report.system.gpus else platform_of(system),
        environments=(environment, *report.environments[1:]),
        given=settings,
        replayed=(),
    )


def _version(key: str, fact: Fact) -> Fact:
    if parse_version(fact.value) is None:
        raise InputError(f"{key} takes a version, not {fact.value!r}")
    return fact


def _gpus(text: str, system: System, report: Report) -> tuple[Gpu, ...]:
    """Parse `4 x H100 NVL`. With no count, there are as many GPUs as the report has, or else as such a machine has."""
    typed = " ".join(text.split())
    counted = _COUNT_FIRST.fullmatch(typed) or _COUNT_LAST.fullmatch(typed)
    name = counted["name"] if counted else typed
    name = re.sub(r"(?i)(?:NVIDIA )?DGX Spark", "GB10", name)
    if not Gpu(0, name).capability and Gpu(0, name.upper()).capability:
        name = name.upper()
    if not _GPU_MODEL.search(name) or (counted and not 0 < int(counted["count"]) <= _MOST_GPUS):
        counts = f"a count of up to {_MOST_GPUS} if you like"
        raise InputError(f"gpu takes a GPU's model, with {counts}, such as '4 x H100 NVL', not {text!r}")
    if counted:
        count = int(counted["count"])
    elif system.gpus:
        count = len(system.gpus)
    else:
        count = report.topology.gpus if report.topology else gpus_of_a_machine(name)
    return tuple(Gpu(index, name, BY_HAND) for index in range(count))


def _settings(key: str, fact: Fact) -> dict[str, Fact]:
    name = key.replace("-", "_")
    text = (fact.value or "").lower()
    if name == "multicast" or name in _SWITCHES:
        if text not in _ANSWERS:
            raise InputError(f"{key} takes yes or no, not {fact.value!r}")
        yes, no = ("present", "absent") if name == "multicast" else ("true", "false")
        return {name: dataclasses.replace(fact, value=yes if _ANSWERS[text] else no)}
    if name in _COUNTS and not fact.number:
        raise InputError(f"{key} takes a whole number over 0, not {fact.value!r}")
    if name in _LARGEST and (fact.number or 0) > _LARGEST[name]:
        raise InputError(f"{key} takes at most {_LARGEST[name]}, not {fact.value!r}")
    if re.fullmatch(r"[A-Z][A-Z0-9_]*", name):
        return {name: fact}
    if name.partition(".")[0] not in _OPTIONS:
        keys = ", ".join((*MAIN_PACKAGES, *_SYSTEM, "gpu", "multicast", "tp", "nodes", *_OPTIONS))
        raise InputError(f"no rule reads {key!r}; the keys are any VARIABLE and {keys}")
    flags = read_arguments([Word(f"--{name}={fact.value}", fact)]).settings
    return {name: dataclasses.replace(found, origin="user") for name, found in flags.items()}
