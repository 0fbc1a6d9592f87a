"""Advice for the failures that a later FlashInfer fixes."""

from __future__ import annotations

from packaging.version import Version

from diagtools.analysis.conditions.installation import FLASHINFER_WHEELS
from diagtools.engines.registry import SERVERS, TITLES
from diagtools.engines.release_tables import built_for, checked_releases
from diagtools.engines.versions import release_of
from diagtools.facts.report import Report

# They must match FlashInfer's version, and their newer releases are not on pip's default index.
_COMPANIONS = (
    "Uninstall `flashinfer-cubin` and `flashinfer-jit-cache` first, "
    f"or take their new versions from `{FLASHINFER_WHEELS}`."
)


def upgrade_flashinfer(report: Report, fixed: str) -> str:
    """Return the advice to upgrade FlashInfer, with the first release of the reporter's engine that pins the fix."""
    advice = f"Upgrade FlashInfer to {fixed} or later. {_COMPANIONS}"
    if report.engine is None or report.engine not in SERVERS:
        return advice
    installed = release_of(report.system.package(report.engine).value)
    for release in checked_releases(report.engine):
        pin = built_for(report.engine, str(release), "flashinfer")
        if pin and Version(pin) >= Version(fixed):
            if installed and installed >= release:
                return f"{advice} Your {TITLES[report.engine]} expects a FlashInfer that has the fix."
            return f"{advice} {TITLES[report.engine]} pins one with the fix from {release} on."
    return advice
