"""Imports that fail, and kernels that must be built or downloaded."""

from __future__ import annotations

import re

from diagtools.analysis.conditions.questions import version_fact
from diagtools.analysis.matching.failure import Condition
from diagtools.analysis.matching.sighting import Sighting, sight
from diagtools.engines.registry import SERVERS
from diagtools.engines.versions import release_of
from diagtools.facts.fact import Fact
from diagtools.facts.fields import OK
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature
from diagtools.rules.cuda_versions import torch_cuda
from diagtools.rules.releases import FLASHINFER_WHEELS, Engine, released_between, safe_version

BUILD_FAILED = r"Ninja build failed|ninja exited with status|Error building extension|Command '\['ninja'"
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
    vllm = report.system.package("vllm")
    switch = report.setting("VLLM_USE_FLASHINFER_SAMPLER")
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
