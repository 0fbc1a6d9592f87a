"""Which frames of a traceback are worth reading."""

from __future__ import annotations

import re

from diagtools.engines.registry import ENGINE_MODULES
from diagtools.facts.logged_error import Error, Frame
from diagtools.facts.report import Report

# These pass a call on, and so are in the traceback of any error below them.
_RELAYING_FILE = re.compile(
    r"/executor/|/(?:core_client|_custom_ops|custom_op|multi_platform|api_logging|torch_utils|import_utils|otel)\.py$"
    r"|/compilation/(?:decorators|wrapper|backends?|cuda_graph|\w*piecewise_backend|caching|compiler_interface"
    r"|monitor|\w*inductor_pass|(?:passes/)?pass_manager|compile)\.py$"
)
_RELAYING_FUNCTION = re.compile(
    r"collective_rpc|run_method|execute_method|_run_workers|get_response|worker_busy_loop|\w*_?wrapper|wrapped\w*"
)


def sites_of(error: Error) -> list[Frame]:
    """For each of vLLM, SGLang and FlashInfer, its innermost frame that is not plumbing. The innermost comes first."""
    own = [frame for frame in reversed(error.frames) if frame.package in ENGINE_MODULES]
    sites: dict[str | None, Frame] = {}
    for frame in own:
        if not _is_plumbing(frame, error):
            sites.setdefault(frame.package, frame)
    return list(sites.values()) or own[:1]


def is_telling_native(frame: Frame) -> bool:
    """Whether a debugger's frame has a name, and is not one of those that every abort passes through."""
    passes = re.match(
        r"\?\?|_*(?:GI_|pthread_kill|raise$|abort$|cxa_|assert_fail)|__gnu_cxx|__cxxabi|std::", frame.function
    )
    return not frame.file.endswith(".py") and not passes


def _is_plumbing(frame: Frame, error: Error) -> bool:
    if _RELAYING_FUNCTION.fullmatch(frame.function):
        return True
    # Plumbing has checks of its own.
    refused = frame is error.frames[-1] and (frame.code or "").startswith(("assert ", "raise "))
    return bool(_RELAYING_FILE.search(frame.file)) and not refused


def crash_site(report: Report) -> Frame | None:
    """The innermost frame in an engine that is not plumbing. For a native stack, the innermost that has a name."""
    error = report.located_error
    if error is None:
        return None
    native = [frame for frame in reversed(error.frames) if error.is_bare_stack and is_telling_native(frame)]
    return next(iter(sites_of(error) or native), None)
