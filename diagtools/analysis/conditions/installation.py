"""Conditions and advice for the rules about wheels, drivers and compilers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from packaging.version import Version

from diagtools.analysis.conditions.questions import version_fact
from diagtools.analysis.matching.failure import Condition
from diagtools.analysis.matching.sighting import Sighting, sight
from diagtools.engines.drivers import Cuda, compatibility_admits, cuda_of, cuda_of_driver
from diagtools.engines.registry import SERVERS, TITLES
from diagtools.engines.release_tables import last_release_on_cuda
from diagtools.engines.versions import parse_version, release_of
from diagtools.facts.fact import UNKNOWN, Fact
from diagtools.facts.fields import OK
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature
from diagtools.util.text import code

BUILD_FAILED = r"Ninja build failed|ninja exited with status|Error building extension|Command '\['ninja'"
# Matches: RuntimeError: No CUDA GPUs are available
NO_GPU_FOUND = (
    r"no GPUs found"
    r"|No CUDA GPUs are available"
    r"|Failed to infer device type"
    r"|No accelerator"
    r"|0 active drivers"
    r"|NCCL error[^\n]{0,300}?unhandled cuda error"  # both on one line
    r"|torch\.cuda\.is_available\(\) is False"
)
# The later errors that a failed import leads to.
# Matches: AttributeError: '_OpNamespace' '_C' object has no attribute 'rms_norm'
_IMPORT_FAILED = (
    r"Could not load any common_ops library"  # SGLang
    r"|'_OpNamespace' '_\w{1,30}' object has no attribute"  # a call to an op that was never registered
    r"|Could not import vllm python package"
    r"|failed to be inspected"
    r"|Failed to infer device type"
)
# Other packages warn about optional libraries in the same words, and continue.
# Matches: - ImportError: /lib/libexample.so.1: undefined symbol: f
_FATAL_IMPORT = (
    r"(?:- )?"  # an item of a list
    r"(?:\w{1,30}Error: )?"
    r"\S{1,500}\.so[.\d]{0,12}: "  # the library
    r"|Failed to import from vllm\._C"
)
FLASHINFER_WHEELS = "https://flashinfer.ai/whl"
_PREAMBLE_LINES = 6
# Data-centre GPUs.
# Matches: NVIDIA GH200 480GB
_FORWARD_COMPATIBLE = r"Tesla|\b(?:G?[ABH]\d{2,3}[A-Z]?|L\d{1,2}S?|T4|V100S?)\b"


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


def may_predict(report: Report) -> bool:
    """Return whether a failure that stops start-up may be predicted for this report.

    A log that shows another error, or a start that went well, rules such a failure out.
    """
    if report.root_error:
        return False
    end, dump = report.log_end, report.environment.place
    # vLLM's collector logs a few lines of its own above the dump.
    if end is None or (dump and dump.source == end.source and 0 <= dump.line - end.line < _PREAMBLE_LINES):
        return not report.logged
    return any("initialization failed" in error.headline or "to start" in error.headline for error in report.errors)


def all_hold(conditions: Sequence[Condition]) -> bool:
    """Return whether every condition is known to be true."""
    return all(condition.holds for condition in conditions)


def holding(*conditions: Condition) -> list[Condition]:
    """Return only the conditions that are known to be true.

    Use it for a message that is proof by itself: the rest of the report can support it, but not weaken it.
    """
    return [condition for condition in conditions if condition.holds]


def is_absent(question: str, fact: Fact) -> Condition:
    """Return the condition that something is not installed, which only our own collector can prove."""
    if fact.gap == "absent":
        return Condition(question, True, origin=fact.origin, place=fact.place)
    return Condition.on(question, fact, lambda _: False)


def sight_uncaught(report: Report, signature: Signature, *, behind: str | None = None) -> Sighting | None:
    """Find the signature as `sight` does, but ignore an exception that the engine caught and logged.

    SGLang logs those with no level, so outside an error the message must start its line.
    """
    seen = sight(report, signature, behind=behind)
    lead_in = seen.match.string[: seen.match.start()] if seen else ""
    return seen if seen and (seen.error or lead_in in ("", "[Errno 2] ")) else None


def sight_import(report: Report, signature: Signature) -> Sighting | None:
    """Find the signature in an import that failed, whether it was raised or only logged.

    vLLM only warns when its compiled part does not load, and fails at the first kernel.
    """
    seen = sight(report, signature, behind=_IMPORT_FAILED)
    if seen and seen.error:
        return seen
    if report.root_error:
        return None
    for quote in report.quoted(signature.name):
        if not quote.survived and re.match(_FATAL_IMPORT, quote.text) and (match := signature.search(quote.text)):
            return Sighting(match, None, quote)
    return None


def failed_import(report: Report, signature: Signature) -> tuple[re.Match[str], Condition] | None:
    """Return the match and a condition if an import that our collector tried failed with this signature."""
    for module in ("torch", *SERVERS):
        outcome = report.system.fact(f"{module}_import")
        if match := signature.search(outcome.value or ""):
            return match, Condition(f"`import {module}` fails this way", True, None, outcome.origin, outcome.place)
    return None


def imports_well(report: Report, engine: Engine) -> bool:
    """Return whether our collector imported the engine without an error."""
    return report.system.fact(f"{engine.name}_import").value == OK


def torch_cuda(report: Report) -> Cuda | None:
    """Return the CUDA version that torch was built for, or None if the report does not say."""
    return cuda_of(report.system.torch_cuda.value) or cuda_in_tag(report.system.package("torch").value)


def cuda_in_tag(version: str | None) -> Cuda | None:
    """Return the CUDA version in a build tag: 12.8 for `2.8.0+cu128`."""
    tag = re.search(r"[+.]cu(?P<major>\d\d)(?P<minor>\d)\b", version or "")
    return Cuda(int(tag["major"]), int(tag["minor"])) if tag else None


def builds_for_cuda(engine: Engine, major: int) -> str:
    """Return a sentence, with a leading space, that names the last release whose default wheel is for this CUDA.

    It is empty if the reporter's release is not newer than that one.
    """
    last = last_release_on_cuda(engine.name, major)
    if last is None or released_between(engine.version, "0", last) or engine.version.value == last:
        return ""
    return f" {TITLES[engine.name]}'s default wheel is for CUDA {major} up to {last}."


def driver_cuda(report: Report) -> Fact:
    """Return the newest CUDA version that the driver supports."""
    stated, driver = report.system.fact("driver_cuda"), report.system.driver
    if cuda_of(stated.value):
        return stated
    level = cuda_of_driver(driver.value)
    return Fact(str(level), driver.place, "inferred", f"from driver {code(driver.value, 20)}") if level else UNKNOWN


def compatibility_setting(report: Report) -> Fact:
    """Return the name of the variable that puts NVIDIA's forward-compatibility libraries ahead of the driver's."""
    switch, path = report.setting("VLLM_ENABLE_CUDA_COMPATIBILITY"), report.setting("LD_LIBRARY_PATH")
    if switch.switch:
        return Fact("VLLM_ENABLE_CUDA_COMPATIBILITY", switch.place, switch.origin)
    if re.search(r"[/-]compat(?:[/:]|$)", path.value or ""):
        return Fact("LD_LIBRARY_PATH", path.place, path.origin)
    return UNKNOWN


def compatibility_advice(report: Report, cuda: Cuda | None) -> list[str]:
    """Return the advice on how to keep an old driver, which NVIDIA allows on data-centre GPUs only."""
    if any(not re.search(_FORWARD_COMPATIBLE, gpu.name) or "RTX" in gpu.name for gpu in report.gpus_in_use):
        return []
    admitted = compatibility_admits(cuda, report.system.driver.value)
    if admitted is False:
        return []
    package = f"`cuda-compat-{cuda.major}-{cuda.minor}`" if cuda else "`cuda-compat`"
    use = "put its folder first on `LD_LIBRARY_PATH`"
    if report.engine == "vllm" and released_between(report.system.package("vllm"), "0.17.0"):
        use = "set `VLLM_ENABLE_CUDA_COMPATIBILITY=1` and `VLLM_CUDA_COMPATIBILITY_PATH` to its folder"
    caveat = "" if admitted else " It works with some driver branches only: see NVIDIA's table."
    return [f"To keep the driver on a data-centre GPU, install NVIDIA's {package} and {use}.{caveat}"]


def prebuilt_kernels(report: Report, package: str, version: str | None = None) -> str:
    """Return the start of a sentence on how to install `flashinfer-cubin` or `flashinfer-jit-cache`."""
    flashinfer = Fact(version) if version else version_fact(report, "flashinfer-python")
    if report.engine == "vllm" and released_between(report.system.package("vllm"), "0.32.0"):
        return f"Run `vllm download-kernels`, which installs `{package}`"
    if released_between(flashinfer, "0.6.17"):
        return f"Run `flashinfer download-kernels`, which installs `{package}`"
    number, cuda = safe_version(flashinfer.value), torch_cuda(report)
    if number and package == "flashinfer-cubin" and released_between(flashinfer, "0.4.0", "0.6.14"):
        return f"Run `pip install {package}=={number}`"
    # The later cubins, and every jit-cache, are only on FlashInfer's own index.
    folder = ""
    if package != "flashinfer-cubin":
        folder = f"/cu{cuda.major}{cuda.minor}" if cuda else "/cuXYZ"
    if number and release_of(flashinfer.value):
        return f"Run `pip install {package}=={number} --index-url {FLASHINFER_WHEELS}{folder}`"
    return f"Install the `{package}` of your FlashInfer's version from `{FLASHINFER_WHEELS}{folder}`"


def sampler_condition(report: Report, before: str) -> Condition:
    """Return the condition that vLLM builds FlashInfer's sampler as it starts.

    From the release `before` on, vLLM falls back to another sampler.
    """
    vllm, switch = report.system.package("vllm"), report.setting("VLLM_USE_FLASHINFER_SAMPLER")
    suited = all((gpu.capability or (0, 0)) >= (8, 0) for gpu in report.gpus_in_use) and bool(report.gpus_in_use)
    by_default = switch.value is None and released_between(vllm, "0.21.0", before)
    holds = report.engine == "vllm" and suited and bool(switch.switch or by_default)
    origin = switch.origin if switch.value else "default"
    return Condition("vLLM samples with FlashInfer", holds, "yes" if holds else "no", origin, switch.place)


def sampler_advice(report: Report, seen: Sighting | None) -> list[str]:
    """Return the advice to sample without FlashInfer, for a prediction or if the sampler's build is what failed."""
    error = seen.error if seen else None
    in_sampler = error is not None and (
        "cached_ops/sampling" in error.message or any(frame.file == "flashinfer/sampling.py" for frame in error.frames)
    )
    switch = {"vllm": "`VLLM_USE_FLASHINFER_SAMPLER=0`", "sglang": "`--sampling-backend pytorch`"}
    if report.engine not in switch or not (in_sampler or seen is None):
        return []
    return [f"Or sample without FlashInfer: {switch[report.engine]}. Other kernels may still need a build."]
