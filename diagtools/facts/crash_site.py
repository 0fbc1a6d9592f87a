"""Which frames of a traceback are worth reading."""

from __future__ import annotations

import dataclasses
import re

from diagtools.engines.registry import ENGINE_MODULES
from diagtools.facts.logged_error import Error, Frame
from diagtools.facts.report import Report

# "Plumbing": these only pass a call on, so they are in the traceback of any error below them.
_RELAYING_FILE = re.compile(
    r"/executor/"  # vllm/v1/executor/abstract.py
    r"|/(?:core_client|_custom_ops|custom_op|multi_platform"  # vllm/_custom_ops.py
    r"|api_logging|torch_utils|import_utils|otel)\.py$"
    r"|/compilation/(?:decorators|wrapper|backends?|cuda_graph"  # vllm/compilation/cuda_graph.py
    r"|\w*piecewise_backend|caching|compiler_interface|monitor"
    r"|\w*inductor_pass|(?:passes/)?pass_manager|compile)\.py$"
)
_RELAYING_FUNCTION = re.compile(
    r"collective_rpc|run_method|execute_method|_run_workers"  # a call to the workers
    r"|get_response|worker_busy_loop"  # the two ends of their queue
    r"|\w*_?wrapper|wrapped\w*"  # decorators
)
# Frames in a debugger's stack that say nothing about the crash.
_IN_EVERY_ABORT = (
    r"\?\?"  # a function with no name
    r"|_*(?:GI_|pthread_kill|raise$|abort$|cxa_|assert_fail)"  # __GI_abort
    r"|__gnu_cxx|__cxxabi|std::"  # std::terminate
)
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>")


def sites_of(error: Error) -> list[Frame]:
    """Return the innermost frame of each of vLLM, SGLang and FlashInfer that does more than pass a call on.

    The innermost of these comes first. In a traceback that Ray thinned, the innermost frames are unknown.
    """
    if error.raising_line:
        return []
    error = with_comprehensions_inlined(error)
    sites: dict[str | None, Frame] = {}
    for frame in telling_frames(error):
        sites.setdefault(frame.package, frame)
    return list(sites.values()) or [frame for frame in error.frames if frame.package in ENGINE_MODULES][-1:]


def with_comprehensions_inlined(error: Error) -> Error:
    """Return the error as Python 3.12 prints it, so that one crash has one site on every Python.

    Before 3.12 a comprehension has a frame of its own. Since then, its line is in the frame of the function around it.
    """
    frames: list[Frame] = []
    for frame in error.frames:
        if frame.function in _COMPREHENSIONS and frames and frames[-1].file == frame.file:
            frames[-1] = dataclasses.replace(frame, function=frames[-1].function)
        else:
            frames.append(frame)
    return error if len(frames) == len(error.frames) else dataclasses.replace(error, frames=tuple(frames))


def telling_frames(error: Error) -> list[Frame]:
    """Return every frame in vLLM, SGLang or FlashInfer that does more than pass a call on, the innermost first."""
    own = (frame for frame in reversed(error.frames) if frame.package in ENGINE_MODULES)
    return list(dict.fromkeys(frame for frame in own if not _is_plumbing(frame, error)))


def is_telling_native(frame: Frame) -> bool:
    """Return whether a debugger's frame has a name, and is not one that every abort passes through."""
    return not frame.file.endswith(".py") and not re.match(_IN_EVERY_ABORT, frame.function)


def _is_plumbing(frame: Frame, error: Error) -> bool:
    if _RELAYING_FUNCTION.fullmatch(frame.function):
        return True
    # If a check in the plumbing itself failed, that is the crash site.
    refused = frame is error.frames[-1] and (frame.code or "").startswith(("assert ", "raise "))
    return bool(_RELAYING_FILE.search(frame.file)) and not refused


def crash_site(report: Report) -> Frame | None:
    """Return the innermost frame in an engine that does more than pass a call on.

    For a native stack, it is the innermost frame that has a name.
    """
    error = report.located_error
    if error is None:
        return None
    native = [frame for frame in reversed(error.frames) if error.is_bare_stack and is_telling_native(frame)]
    return next(iter(sites_of(error) or native), None)


def can_have_a_duplicate(report: Report) -> bool:
    """Say whether the crash is surely what the report is about. A bare message may be pasted in passing."""
    site = crash_site(report)
    return site is not None and not site.file.endswith(("/check_env.py", "/collect_env.py"))  # the form asks for these
