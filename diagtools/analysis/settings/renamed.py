"""Settings that vLLM renamed, and which name works in which release."""

from __future__ import annotations

from dataclasses import dataclass

from packaging.version import Version

from diagtools.engines.versions import release_of
from diagtools.facts.fact import UNKNOWN, Fact
from diagtools.facts.report import Report
from diagtools.util.text import code


@dataclass(frozen=True)
class Spelling:
    """One name of a setting, how to write it, and the releases in which it works."""

    name: str  # as in Report.settings
    template: str
    first: str = "0"
    gone: str = "9999"

    def works_in(self, release: Version) -> bool:
        """Return whether this release of vLLM knows the name."""
        return Version(self.first) <= release < Version(self.gone)


@dataclass(frozen=True)
class Setting:
    """A setting of vLLM, under all the names that it has had."""

    spellings: tuple[Spelling, ...]  # newest first; if several are set, the newest wins

    @property
    def names(self) -> tuple[str, ...]:
        """The setting's names, newest first."""
        return tuple(spelling.name for spelling in self.spellings)

    def name_in(self, release: Version) -> str:
        """Return the name that works in this release, or the newest name if none does."""
        return next((spelling for spelling in self.spellings if spelling.works_in(release)), self.spellings[0]).name

    def read(self, report: Report) -> Fact:
        """Return the setting's value in the report, ignoring any name that the reporter's release does not know."""
        given = self._given(report)
        if given is None and report.unread_launch:
            flags = (
                report.setting(spelling.name) for spelling in self.spellings if spelling.name not in report.settings
            )
            return next((fact for fact in flags if fact.place), UNKNOWN)
        return report.setting(given.name) if given else UNKNOWN

    def write(self, value: str, report: Report, like: str) -> str:
        """Return the flag or variable with which the reporter can set this value.

        A dev or unknown build is treated as the release `like`.
        """
        release = vllm_release(report) or Version(like)
        fitting = (spelling for spelling in self.spellings if spelling.works_in(release))
        return code((self._given(report) or next(fitting, self.spellings[-1])).template.replace("VALUE", value))

    def _given(self, report: Report) -> Spelling | None:
        release = vllm_release(report)
        usable = (spelling for spelling in self.spellings if release is None or spelling.works_in(release))
        return next((spelling for spelling in usable if spelling.name in report.settings), None)


def _variable(name: str, first: str = "0", gone: str = "9999") -> Spelling:
    return Spelling(name, f"{name}=VALUE", first, gone)


def _compiler_pass(name: str, first: str = "0", gone: str = "9999") -> Spelling:
    template = f"""--compilation-config '{{"pass_config":{{"{name}":VALUE}}}}'"""
    return Spelling(f"compilation_config.pass_config.{name}", template, first, gone)


ALL2ALL_BACKEND = Setting(
    (
        Spelling("all2all_backend", "--all2all-backend VALUE", first="0.11.1"),
        _variable("VLLM_ALL2ALL_BACKEND", gone="0.16.0"),
    )
)
ATTENTION_BACKEND = Setting(
    (
        Spelling("attention_backend", "--attention-backend VALUE", first="0.13.0"),
        _variable("VLLM_ATTENTION_BACKEND", gone="0.15.0"),
    )
)
USE_TRTLLM_ATTENTION = Setting(
    (
        Spelling("attention_config.use_trtllm_attention", "--attention-config.use_trtllm_attention=VALUE", "0.13.0"),
        _variable("VLLM_USE_TRTLLM_ATTENTION", gone="0.15.0"),
    )
)
FUSE_ALLREDUCE = Setting(
    (_compiler_pass("fuse_allreduce_rms", first="0.12.0"), _compiler_pass("enable_fi_allreduce_fusion", gone="0.13.0"))
)
ALLREDUCE_BACKEND = Setting((_variable("VLLM_FLASHINFER_ALLREDUCE_BACKEND", first="0.17.0"),))
MOE_BACKEND = Setting((Spelling("moe_backend", "--moe-backend VALUE", first="0.17.0"),))
_ALL = (ALL2ALL_BACKEND, ATTENTION_BACKEND, USE_TRTLLM_ATTENTION, FUSE_ALLREDUCE, ALLREDUCE_BACKEND, MOE_BACKEND)
# Settings whose successor, if they have one, takes other values.
_SUCCESSORS = {
    _variable("VLLM_USE_FLASHINFER_MOE_FP4", gone="0.24.0"): "--moe-backend",
    _variable("VLLM_USE_FLASHINFER_MOE_FP8", gone="0.24.0"): "--moe-backend",
    _variable("VLLM_FLASHINFER_MOE_BACKEND", gone="0.24.0"): "--moe-backend",
    _variable("VLLM_FLASHINFER_ALLREDUCE_FUSION_THRESHOLDS_MB", gone="0.11.1"): "fi_allreduce_fusion_max_size_mb",
    _variable("VLLM_ALLREDUCE_USE_FLASHINFER", first="0.17.0"): None,
}


def settings_without_effect(report: Report) -> list[str]:
    """Return a sentence for each setting given under a name that the reporter's release does not know."""
    release = vllm_release(report)
    if release is None:
        return []
    sentences = []
    for setting in _ALL:
        for spelling in setting.spellings:
            if spelling.name in report.settings and not spelling.works_in(release):
                value = report.setting(spelling.name).value or "…"
                sentence = f"vLLM {release} does not know {code(spelling.template.replace('VALUE', value))}"
                if any(other.works_in(release) for other in setting.spellings):
                    sentence += f"; there it is {setting.write(value, report, str(release))}"
                sentences.append(sentence + ".")
    for spelling, successor in _SUCCESSORS.items():
        if spelling.name in report.settings and not spelling.works_in(release):
            instead = f"; in that release, see {code(successor)}" if successor else ""
            sentences.append(f"{code(spelling.name)} has no effect in vLLM {release}{instead}.")
    return sentences


def vllm_release(report: Report) -> Version | None:
    """Return the report's release of vLLM, or None for a dev build or an unknown version."""
    return release_of(report.system.package("vllm").value)
