"""Check what a plug-in declares and returns, so that a mistake in it cannot stop a command later."""

from __future__ import annotations

import collections.abc
import dataclasses
import functools
import json
import re
import types
import typing
from pathlib import Path
from typing import Any

from diagtools.analysis.matching.failure import Assessment, Failure, LaunchScenario, Scenario
from diagtools.engines.registry import PROJECTS, SERVERS
from diagtools.engines.versions import parse_version
from diagtools.util.text import WEB_ADDRESS

ID = r"[a-z][a-z0-9]*(?:-[a-z0-9]+)*"
_type_hints = functools.cache(typing.get_type_hints)


class UnfitError(Exception):
    """A plug-in cannot be used. The message says what is wrong with it."""


def vet_failure(failure: Any, folder: Path) -> Failure:
    """Return a plug-in's `FAILURE` if it and its folder are valid, or raise UnfitError."""
    _require_type(failure, Failure, "FAILURE")
    assert isinstance(failure, Failure)
    _require(re.fullmatch(ID, failure.id), f"the id {failure.id!r} is not lower-case words joined by hyphens")
    _vet_the_form(failure)
    for link in failure.links:
        _require(re.fullmatch(WEB_ADDRESS, link), f"the link {link!r} is not a web address")
    for signature in failure.signatures:
        has_words = signature.words and all(word.strip() and "\n" not in word for word in signature.words)
        _require(has_words, f"the signature {signature.name!r} needs words, each on one line")
        try:
            re.compile(signature.pattern)
        except re.error as error:
            raise UnfitError(f"the pattern of the signature {signature.name!r} is bad: {error}") from error
    for releases in failure.affected:
        for version in (releases.first, releases.fixed):
            _require(parse_version(version), f"{version!r} in FAILURE.affected is not a version")
    _require(not isinstance(failure.scenario, LaunchScenario), "a LaunchScenario goes in `launch_scenario`")
    scripts = {"reproducer.py": failure.scenario, "gpu_reproducer.py": failure.gpu_scenario}
    for name in ("README.md", "example.txt", *(name for name, scenario in scripts.items() if scenario)):
        _require((folder / name).is_file(), f"it has no {name}")
    for scenario in filter(None, scripts.values()):
        _vet_scenario(scenario)
    if launch := failure.launch_scenario:
        _vet_scenario(launch)
        _require(launch.package in SERVERS, f"a launch is of {' or '.join(SERVERS)}, not of {launch.package!r}")
        _require(launch.command or launch.script, "the launch has no command")
        files = [name for name in (launch.request, launch.client, launch.script) if name]
        _require(len(files) <= 1, "a launch takes one of request, client and script")
        for name in files:
            _require((folder / name).is_file(), f"it has no {name}")
        _require(not launch.companions, "a launch runs with its release's own requirements, and takes no companions")
        _require(launch.contrast == failure.contrast or not failure.scenario, "its two scenarios differ in contrast")
    return failure


def _vet_the_form(failure: Failure) -> None:
    """A rule is either a function or data. A mix would leave the data unread."""
    site = failure.crash_site
    if failure.assess:
        _require(not failure.advice and not site, "a failure with `assess` takes no `advice` or `crash_site`")
        return
    _require(failure.signatures and failure.advice, "a failure needs `assess`, or both `signatures` and `advice`")
    if site:
        _require(site.function or site.file, "the crash site needs a function or a file")
        _require(site.function or not site.line, "the crash site's line needs its function")


def _vet_scenario(scenario: Scenario) -> None:
    _require(scenario.contrast != "release" or scenario.has_two_releases, "the contrast `release` needs two releases")
    for path in ("broken", "fixed"):
        _require_json(scenario.settings(path), f"the scenario's {path}_with")
        for name, version in scenario.releases(path).items():
            _require(name in PROJECTS, f"the scenario's {name!r} is not one of {', '.join(PROJECTS)}")
            _require(parse_version(version), f"the scenario's {version!r} is not a version of {name}")


def vet_assessment(assessment: Any) -> Assessment | None:
    """Return what a plug-in's `assess` returned if it is valid, or raise UnfitError."""
    if assessment is None:
        return None
    _require_type(assessment, Assessment, "the assessment")
    assert isinstance(assessment, Assessment)
    _require(assessment.advice, "the assessment has no advice")
    _require_json(assessment.values, "the assessment's values")
    return assessment


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise UnfitError(complaint)


def _require_json(value: Any, name: str) -> None:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise UnfitError(f"{name} cannot be written as JSON: {error}") from error


def _require_type(value: Any, hint: Any, name: str) -> None:
    kind = typing.get_origin(hint) or hint
    arguments = typing.get_args(hint)
    if kind is Any or (value is None and type(None) in arguments):
        return
    if kind in (types.UnionType, typing.Union):
        _require_type(value, arguments[0], name)
        return
    if kind is typing.Literal:
        _require(value in arguments, f"{name} must be one of {', '.join(arguments)}")
        return
    is_sequence = kind in (tuple, collections.abc.Sequence)
    has_type = isinstance(value, kind) and not (is_sequence and isinstance(value, str))
    _require(has_type, f"{name} must be of type {kind.__name__}, not {type(value).__name__}")
    if dataclasses.is_dataclass(kind):
        for field, inner in _type_hints(kind).items():  # type: ignore[arg-type]
            _require_type(getattr(value, field), inner, f"{name}.{field}")
    elif is_sequence or kind is dict:
        for position, item in enumerate(value):
            _require_type(item, arguments[0], f"{name}[{position}]")
