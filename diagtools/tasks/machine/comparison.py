"""How several machines or reports differ. The differences that are relevant to a known failure come first."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, Literal, get_args

from diagtools.analysis.matching.catalogue import all_failures
from diagtools.analysis.matching.failure import Failure
from diagtools.analysis.matching.findings import assessment_by, find_failures
from diagtools.engines.registry import MAIN_PACKAGES
from diagtools.facts import fields
from diagtools.facts.fabric import fabric_of
from diagtools.facts.fact import Fact, Place
from diagtools.facts.multicast import multicast_of
from diagtools.facts.report import Report
from diagtools.facts.system import CORE_FACTS
from diagtools.tasks.result import Result
from diagtools.util.errors import InputError
from diagtools.util.text import ranges

Group = Literal["stack", "gpu", "setting", "package", "host"]  # in the order shown
NONE, UNSET = "none", "not set"
_MOST_TRIED = 4  # different values of one fact; each pair of them runs the rules again
_STACK = ("python", "driver", "torch_cuda", "torch_rocm", "nvcc", "cuda_available", *fields.STACK)
# A container's own name for the GPUs that it was given, and each node's own address.
_PER_MACHINE = re.compile(r"NVIDIA_VISIBLE_DEVICES|.*_HOST_IP|.*_HOST|.*_NODE_(?:ID|RANK)")


@dataclass(frozen=True)
class Difference:
    """One fact that is not the same on all sides, and the known failures that it is relevant to."""

    key: str
    label: str
    group: Group
    values: tuple[str | None, ...]  # None where that side does not say
    bears_on: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """The differences between several machines or reports. Made by `compare` or `load`."""

    sources: tuple[str, ...]
    findings: tuple[dict[str, str], ...]  # for each source, the confidence by failure
    differences: tuple[Difference, ...]
    one_sided: tuple[Difference, ...]  # the sources that state it agree, and some do not state it
    same: int

    @classmethod
    def from_dict(cls, document: Any) -> Comparison:
        """Open a stored comparison, and check that each row has a value for each source."""
        comparison = super().from_dict(document)
        rows = (comparison.findings, *(row.values for row in (*comparison.differences, *comparison.one_sided)))
        if any(len(row) != len(comparison.sources) for row in rows):
            raise InputError("the comparison document is damaged: a row does not fit its sources")
        return comparison

    def __repr__(self) -> str:
        return f"<Comparison: {len(self.differences)} differences>"


def compare_reports(reports: Mapping[str, Report]) -> Comparison:
    """Compare the facts of two or more named reports."""
    if len(reports) < 2:
        raise InputError("a comparison needs at least two reports or snapshots")
    sides = list(reports.values())
    stated = [dict(_facts(report)) for report in sides]
    for name, facts in zip(reports, stated, strict=True):
        if not any(facts.values()):
            raise InputError(f"{name} says nothing about a machine, its packages or its settings")
    differences: list[Difference] = []
    one_sided: list[Difference] = []
    same = 0
    findings = tuple({finding.id: str(finding.confidence) for finding in find_failures(report)} for report in sides)
    found = {failure for side in findings for failure in side}
    # Only a failure that some side has, or has the releases for, can make a difference matter.
    candidates = [f for f in all_failures() if f.id in found or any(_has_releases(f, report) for report in sides)]
    for row in dict.fromkeys(row for facts in stated for row in facts):
        key, label, group = row
        values = tuple(facts.get(row, _unstated(key, group, r)) for facts, r in zip(stated, sides, strict=True))
        known = {value for value in values if value is not None}
        if len(known) == 1 and None not in values:
            same += 1
        elif known:
            failures = tuple(failure.id for failure in candidates if _is_relevant(key, group, values, failure, sides))
            # A relevant setting counts even if only one report shows it, since reports rarely list what is unset.
            if len(known) > 1 or (group == "setting" and failures):
                differences.append(Difference(key, label, group, values, failures))
            else:
                one_sided.append(Difference(key, label, group, values))

    def rank(difference: Difference) -> tuple[bool, bool, int]:
        return found.isdisjoint(difference.bears_on), not difference.bears_on, get_args(Group).index(difference.group)

    return Comparison(tuple(reports), findings, tuple(sorted(differences, key=rank)), tuple(one_sided), same)


def _value(fact: Fact) -> str | None:
    return NONE if fact.gap == "absent" else fact.value


def _facts(report: Report) -> Iterator[tuple[tuple[str, str, Group], str | None]]:
    system = report.system
    for name in MAIN_PACKAGES:
        yield (name, name, "stack"), system.package(name).value or _unstated(name, "package", report)
    for key, field in fields.MACHINE.items():
        if not field.varies and key != "visible_gpus":
            yield (key, field.label, "stack" if key in _STACK else "host"), _value(system.fact(key))
    yield from (((key, label, "gpu"), value) for key, label, value in _gpu_facts(report))
    for name, fact in report.settings.items():
        if not _PER_MACHINE.fullmatch(name) and name != "CUDA_VISIBLE_DEVICES":
            yield (name, name, "setting"), fact.value
    for name, fact in system.packages.items():
        if name not in MAIN_PACKAGES:
            yield (name, name, "package"), fact.value


def _gpu_facts(report: Report) -> Iterator[tuple[str, str, str | None]]:
    gpus, topology = report.system.gpus, report.topology
    names = ", ".join(f"{count} x {name}" for name, count in Counter(gpu.name for gpu in gpus or ()).items())
    yield "gpus", "GPUs", None if gpus is None else names or NONE
    visible = report.visible_gpus
    if visible is not None and len(visible) != len(gpus or ()):
        yield "visible_gpus", "Visible GPUs", ",".join(map(str, visible)) or NONE
    elif gpus and (visible or report.system.fact("visible_gpus").value):
        yield "visible_gpus", "Visible GPUs", "all"
    if topology and (islands := topology.nvlink_islands):
        kind = fabric_of(report.environment).kind or "NVLink"
        linked = " ".join(f"[{ranges(island)}]" for island in islands if len(island) > 1)
        yield "topology", "Fabric", f"{kind} {linked}".strip()
    if gpus:
        yield "multicast", "NVLink multicast", multicast_of(report).value
    for key, field in fields.GPU.items():
        counts = Counter(value for gpu in gpus or () if (value := _value(gpu.fact(key))))
        summaries = [value if len(counts) == 1 else f"{value} on {count}" for value, count in counts.items()]
        if summaries and not field.varies and key not in ("multicast", "nvlink_peers"):
            yield f"gpu.{key}", f"GPU {field.label}", ", ".join(sorted(summaries))


def _unstated(key: str, group: Group, report: Report) -> str | None:
    """Our own collector lists all that is relevant, so what it leaves out is not there. Other dumps prove nothing."""
    if not report.system.from_our_collector:
        return None
    if group == "package":
        return NONE if report.system.python.value else None
    return UNSET if group == "setting" and key.isupper() else None


def _is_relevant(key: str, group: Group, values: tuple[str | None, ...], failure: Failure, sides: list[Report]) -> bool:
    """Return whether a difference is relevant to a failure.

    A version is relevant if only some sides are in the affected range. Any other fact is relevant if giving one side
    another side's value changes its answers to the failure's conditions.
    """
    for releases in failure.affected:
        if releases.package == key:
            return len({releases.may_include(value) for value in values if value}) > 1
    if key not in failure.depends_on:
        return False
    one_for_each_value = list(dict(zip(values, sides, strict=True)).values())[:_MOST_TRIED]
    return any(
        _answers(failure, side) != _answers(failure, _with_the_value_of(donor, key, group, side))
        for side, donor in permutations(one_for_each_value, 2)
    )


def _with_the_value_of(donor: Report, key: str, group: Group, report: Report) -> Report:
    if group == "setting":
        unset = Fact(None, Place("another side", 0), gap="absent")
        return replace(report, given={**report.given, key: donor.settings.get(key, unset)})
    environment, system = report.environment, report.system
    if group == "gpu":  # the GPUs, their links and what follows from them go together
        visible = {"CUDA_VISIBLE_DEVICES": donor.setting("CUDA_VISIBLE_DEVICES")}
        report = replace(report, given={**report.given, **visible})
        environment = replace(environment, topology=donor.topology)
        system = replace(system, gpus=donor.system.gpus)
    elif key in CORE_FACTS:
        system = replace(system, **{key: donor.system.fact(key)})  # type: ignore[arg-type]
    elif key in fields.MACHINE:
        system = replace(system, details={**system.details, key: donor.system.fact(key)})
    else:
        system = replace(system, packages={**system.packages, key: donor.system.package(key)})
    return replace(report, environments=(replace(environment, system=system),))


def _answers(failure: Failure, report: Report) -> tuple[bool | None, ...] | None:
    assessment = assessment_by(failure, report)
    return tuple(condition.holds for condition in assessment.conditions) if assessment else None


def _has_releases(failure: Failure, report: Report) -> bool:
    versions = [(releases, report.system.package(releases.package)) for releases in failure.affected]
    stated = [releases.may_include(fact.value) for releases, fact in versions if fact.value or fact.gap]
    return bool(stated) and all(stated)
