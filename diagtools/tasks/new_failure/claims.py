"""Which reports of a backlog a failure's rule claims."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from diagtools.engines.registry import TITLES
from diagtools.tasks.backlog.backlog import UNREADABLE
from diagtools.tasks.backlog.entries import Entry
from diagtools.tasks.backlog.run_backlog import run_backlog


class Claim(NamedTuple):
    """A report in which the rule finds its failure."""

    source: str
    confidence: str
    error: str
    versions: dict[str, str]
    others: list[str]  # the failures that explain its root error too


def claims_among(entries: Sequence[Entry], failure_id: str) -> tuple[list[Claim], int]:
    """Return the claims, and how many of the entries could not be read."""
    findings: list[list[dict[str, Any]]] = []

    def keep(line: str) -> None:
        findings.append(json.loads(line).get("findings", []) if failure_id in line else [])

    rows = run_backlog(entries, None, keep, redact=True, progress=True).reports
    claims = []
    for row, found in zip(rows, findings, strict=True):
        others = [one["id"] for one in found if one["id"] != failure_id and one["explains_root_error"]]
        versions = {name: row.facts[name] for name in TITLES.values() if name in row.facts}
        claims += [
            Claim(row.source, one["confidence"], row.error, versions, others)
            for one in found
            if one["id"] == failure_id
        ]
    return claims, sum(row.status == UNREADABLE for row in rows)
