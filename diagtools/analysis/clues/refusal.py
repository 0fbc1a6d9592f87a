"""Tell an engine's deliberate refusal of a launch from a crash."""

from __future__ import annotations

import re
from typing import NamedTuple

from diagtools.analysis.clues.crash import phase_of
from diagtools.engines.registry import SERVERS
from diagtools.facts.logged_error import Error
from diagtools.facts.report import Report

BY_THE_PARSER = re.compile(r"unrecognized arguments|invalid choice|ambiguous option")
_OF_A_CHECK = ("ValueError", "NotImplementedError", "AssertionError", "RuntimeError")
# Where the engines check their settings. "Unsupported dtype" in a layer is as often a bug as a refusal.
_CHECKS_THE_SETTINGS = re.compile(r"(?:server_args|arg_utils|cli_args)\.py$|/arg_groups/|^vllm/config(?:/|\.py$)")
_ABOUT_NUMBERS = r"must be (?:[<>=]|less|greater|at |a multiple|divisible)"
_LOOKS_FOR_THE_MODEL = re.compile(r"model_loader/utils\.py$|models/registry\.py$")
_IS_NOT_OFFERED = re.compile(
    r"(?i)not (?:yet |currently )?(?:support|compatible|allowed|available)|unsupported|incompatible|only support"
    r"|(?:only|must) be used|can ?not be (?:used|enabled|set)|requires?\b|mutually exclusive|must be"
    r"|only (?:works|available)"
)
_NAMES_A_COMBINATION = re.compile(
    r"(?i)(?:not (?:yet |currently )?(?:supported|compatible)|incompatible|can ?not be (?:used|enabled))"
    r" (?:yet )?(?:together|with|when)\b|mutually exclusive"
)


class Refusal(NamedTuple):
    """The engine stopped on purpose."""

    of_flags: tuple[str, ...] = ()  # for each flag that its parser refused: which releases take it, or what was meant


def refusal_in(report: Report) -> Refusal | None:
    """Return the report's root error as a refusal, or None if it may be a crash."""
    error = report.root_error
    if error is None or report.engine not in SERVERS:
        return None
    if BY_THE_PARSER.search(error.message):
        from diagtools.analysis.settings.refused_flags import refused_in  # its tables are seldom needed

        known = refused_in(report, error.message)
        return Refusal(known) if known else None
    if report.regression or not _is_raised_by_the_engine(error, report.engine):
        return None  # what worked before is refused by mistake, or at least to someone's surprise
    if _LOOKS_FOR_THE_MODEL.search(error.frames[-1].file):
        return None  # a model whose import has failed is called unsupported too
    if error.type == "AssertionError" and re.search(_ABOUT_NUMBERS, error.message):
        return None  # an assert on numbers often trips over one that the engine has worked out itself
    if _CHECKS_THE_SETTINGS.search(error.frames[-1].file) and _IS_NOT_OFFERED.search(error.message[:500]):
        return Refusal()
    is_a_combination = _NAMES_A_COMBINATION.search(error.message[:500]) and phase_of(report) != "serving"
    return Refusal() if is_a_combination else None


def _is_raised_by_the_engine(error: Error, engine: str | None) -> bool:
    return error.type in _OF_A_CHECK and bool(error.frames) and error.frames[-1].package == engine
