"""Find known failures by words of their error, or by all of it."""

from __future__ import annotations

import functools
import re

from diagtools.analysis.matching.catalogue import all_failures, example_of, file_of, get_failure
from diagtools.analysis.matching.failure import Failure
from diagtools.tasks.triage.diagnose import diagnose
from diagtools.tasks.triage.diagnosis import Diagnosis

_MOST_WORDS = 60


def search_failures(query: str) -> list[Failure]:
    """Return the failures whose rule knows this text, then those that have all its words. The closest come first."""
    words = re.findall(r"\w+", query.lower())[:_MOST_WORDS]
    if not words:
        return list(all_failures())
    known = [get_failure(name) for name in diagnose(query).failure_ids]
    # Another report of the same error has other sizes and ranks.
    without_numbers = [word for word in words if not re.search(r"\d", word)]
    found = _with_all(words) or (_with_all(without_numbers) if len(without_numbers) > 2 else [])
    return [*known, *(failure for failure in found if failure not in known)]


@functools.cache
def example_diagnosis(failure_id: str) -> Diagnosis | None:
    """Return the diagnosis of a failure's example report, or None for a plug-in that has none."""
    if not file_of(get_failure(failure_id), "example.txt").is_file():
        return None
    return diagnose(example_of(failure_id))


def _with_all(words: list[str]) -> list[Failure]:
    ranked = []
    for failure in all_failures():
        fitting = (rank for rank, text in enumerate(_texts(failure.id)) if all(word in text for word in words))
        if (rank := next(fitting, None)) is not None:
            ranked.append((rank, failure))
    return [failure for _, failure in sorted(ranked, key=lambda pair: pair[0])]


@functools.cache
def _texts(failure_id: str) -> tuple[str, ...]:
    """Three texts, of which each has the one before: the name, then the error and the cause, then the whole page."""
    failure, example = get_failure(failure_id), example_diagnosis(failure_id)
    errors = [error.text for error in example.report.errors if error.role == "root"] if example else []
    name = f"{failure.id} {failure.title}"
    error = " ".join([name, failure.cause, *errors, *(word for one in failure.signatures for word in one.words)])
    readme = file_of(failure, "README.md")
    page = readme.read_text(encoding="utf-8", errors="replace") if readme.is_file() else ""
    without_links = re.sub(r"https?://\S+", "", page)  # their numbers would be found for an error's code
    return name.lower(), error.lower(), f"{error} {without_links}".lower()
