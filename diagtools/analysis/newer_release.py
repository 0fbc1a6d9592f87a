"""Say when a report's engine is newer than anything that diagtools was checked against."""

from __future__ import annotations

from diagtools.engines.registry import ENGINES
from diagtools.engines.release_tables import is_newer_than_checked, newest_checked
from diagtools.facts.report import Report
from diagtools.util.text import code


def newer_than_checked(report: Report) -> list[str]:
    """Return a sentence for each engine in the report that is past its newest checked release."""
    sentences = []
    for engine in ENGINES:
        version = report.system.package(engine.package).value
        if is_newer_than_checked(engine.package, version):
            sentences.append(
                f"{engine.title} {code(version, 60)} is newer than {newest_checked(engine.package)}, the newest "
                "release that diagtools was checked against. What we say about it may be out of date."
            )
    return sentences
