"""Which releases a report has, what they require, and how to upgrade them."""

from __future__ import annotations

from typing import NamedTuple

from packaging.version import Version

from diagtools.analysis.conditions.questions import is_before as is_before
from diagtools.analysis.conditions.questions import version_fact as version_fact
from diagtools.analysis.settings.renamed import vllm_release as vllm_release
from diagtools.engines.registry import SERVERS as SERVERS
from diagtools.engines.registry import TITLES
from diagtools.engines.release_tables import built_for as built_for
from diagtools.engines.release_tables import checked_releases, newest_checked
from diagtools.engines.release_tables import pinned_flashinfer as pinned_flashinfer
from diagtools.engines.versions import parse_version as parse_version
from diagtools.engines.versions import release_of as release_of
from diagtools.engines.vllm import VLLM_STABLE_ABI as VLLM_STABLE_ABI
from diagtools.facts.fact import UNKNOWN, Fact
from diagtools.facts.report import Report
from diagtools.util.text import code

FLASHINFER_WHEELS = "https://flashinfer.ai/whl"
# They must match FlashInfer's version, and their newer releases are not on pip's default index.
_COMPANIONS = (
    "Uninstall `flashinfer-cubin` and `flashinfer-jit-cache` first, "
    f"or take their new versions from `{FLASHINFER_WHEELS}`."
)


class Engine(NamedTuple):
    """An engine's name and installed version. It prints as its title and version."""

    name: str
    version: Fact

    def __str__(self) -> str:
        title = TITLES.get(self.name, "the engine")
        return f"{title} {code(self.version.value, 60)}" if self.version.value else title


def engine_of(report: Report, name: str | None = None) -> Engine:
    """Return the named engine, or else the report's own, with its version."""
    name = name or report.engine
    return Engine(name, report.system.package(name)) if name else Engine("", UNKNOWN)


def released_between(version: Fact, first: str, before: str = "9999") -> bool:
    """Return whether the version is a release from `first` up to, but not including, `before`.

    It is False for a dev build, whose number proves nothing.
    """
    release = release_of(version.value)
    return release is not None and Version(first) <= release < Version(before)


def safe_version(printed: str | None) -> str | None:
    """Return the version without its build tag, safe to put into a command, or None if it is not a version."""
    version = parse_version(printed)
    return version.public if version and len(version.public) < 40 else None


def unless_changed_since(release: Version) -> list[str]:
    """Return a caution if this vLLM release is newer than the newest that we have checked."""
    newest = newest_checked("vllm")
    if release <= newest:
        return []
    return [f"This was checked up to vLLM {newest}. In {release} it may no longer be true."]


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
