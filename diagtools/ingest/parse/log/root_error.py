"""Decide which of a log's errors caused the crash.

>>> from diagtools.ingest.parse.log.tracebacks import find_errors
>>> lines = Lines([
...     Line("log", 1, "RuntimeError: Engine core initialization failed. See root cause above."),
...     Line("log", 2, "ValueError: no room"),
... ])
>>> errors, _ = rank_errors(find_errors(lines), came_up={})
>>> [(error.type, error.role) for error in errors]
[('ValueError', 'root'), ('RuntimeError', 'follow-on')]
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from diagtools.facts.logged_error import Error, Role
from diagtools.ingest.parse.lines.report_lines import Line, Lines
from diagtools.ingest.parse.log.tracebacks import REPR, Raised
from diagtools.util.lazy_pattern import lazy_pattern

MAX_ERRORS = 20
MAX_FRAMES = 200

# These only say that something else failed.
_FOLLOW_ON_TYPES = {
    "AsyncEngineDeadError",
    "BrokenPipeError",
    "CancelledError",
    "ChildFailedError",
    "ConnectionResetError",
    "EngineDeadError",
    "EngineGenerateError",
    "EOFError",
    "ProcessExitedException",
    "ExceptionGroup",
    "KeyboardInterrupt",
    "MQEngineDeadError",
    "ActorDiedError",
    "RayActorError",
    "SystemExit",
}
_FOLLOW_ON_MESSAGES = (
    r"Engine core initialization failed",
    r"WorkerProc initialization failed",
    r"Engine process failed to start",
    r"Connection (?:closed|reset) by peer",
    r"died unexpectedly",
    r"^cancelled$",
    r"^Executor failed",
    r"^worker died",
    r"RPC call to \w+ timed out",
    r"EngineCore encountered an issue",
    r"Worker proc \S+ died",
    r"Engine process \(pid \d+\) died",
    r"Worker failed with error ''",
    r"Rank \d+ scheduler (?:is dead|died)",
    r"Initialization failed\. Please see the error messages above",
)
_FOLLOW_ON = lazy_pattern("|".join(_FOLLOW_ON_MESSAGES))
# A "carrier" repeats the cause's message, so it can be the root error when the cause's own traceback is missing.
_CARRIER_MESSAGES = (
    r"Worker failed with error",
    r"Capture cuda graph failed",
    r"failed to be inspected",
    r"^Error raised in subprocess",
)
_CARRIER = lazy_pattern("|".join(_CARRIER_MESSAGES))
_CLIENT_TYPES = {
    "APIConnectionError",
    "APITimeoutError",
    "BadRequestError",
    "InternalServerError",
    "RemoteProtocolError",
}
# Code catches these to raise something that says more.
_CAUGHT_ON_PURPOSE = {"AttributeError", "Empty", "IndexError", "KeyError", "StopIteration", "TimeoutError"}
_CUDA_FAULT = lazy_pattern(r"an illegal (?:memory access|instruction)|misaligned address|unspecified launch failure")
_REQUEST_FRAME = lazy_pattern(r"vllm/entrypoints/.*serving|^starlette/|^fastapi/")
CAME_UP = ("Application startup complete", "The server is fired up")
# A sentence that quotes an error, but may not mean that it happened.
_DOUBTED = lazy_pattern(
    r"\?"  # Is this the same as ...?
    r"|no longer|\bnot (?:get|see|the)|n't (?:get|see)"  # I no longer get ...
    r"|used to|previous|\bfixed\b"  # an error of the past
    r"|related|similar|unlike|\bwithout\b"  # an error of another run
    r"|\bno [\"'`]|there is no",
    re.IGNORECASE,
)
_HARMLESS_LEVELS = ("WARNING", "INFO", "DEBUG")
_NUMBER = lazy_pattern(r"\d+")
# The standings that an error can have, from the best candidate for the root error to the worst.
_RANKS = (
    *("exception", "native", "echo", "carrier", "last words", "relayed"),
    *("request", "client", "warning", "earlier run", "prose"),
)


def where_servers_came_up(lines: Lines) -> dict[str, int]:
    """Return, for each source, the `order` of the last line that says that its server came up."""
    return {line.source: line.order for line in lines.holding(CAME_UP) if line.prefix and line.text.startswith(CAME_UP)}


def rank_errors(found: Sequence[Raised], came_up: dict[str, int]) -> tuple[tuple[Error, ...], Line | None]:
    """Return each distinct error once, with the root error first, and the line of the failing run's error."""
    found = [error for error in found if not error.ignored]
    # A warning counts only where nothing was raised, and the server did not come up all the same.
    has_exception = any(error.kind not in ("warning", "prose") and not _is_follow_on(error) for error in found)
    found = [
        error
        for error in found
        if error.kind != "warning" or not (has_exception or error.line.order < came_up.get(error.line.source, 0))
    ]
    found += [inner for error in found if (inner := _inside(error))]
    if any(error.kind != "prose" for error in found):
        found = [error for error in found if error.kind != "prose"]
    else:
        found = [error for error in found if error.line.post == 0 and not _DOUBTED.search(error.line.text)]
    # What others paste in their comments counts only if the opening post shows no error.
    first_post = min((error.line.post for error in found), default=0)
    faults = (_CUDA_FAULT.search(error.first_line) for error in found if error.kind == "exception")
    raised = {fault[0] for fault in faults if fault}
    wrapped = {error.inner for error in found}
    roles: dict[Raised, Role] = {}
    candidates: list[tuple[int, int, Raised]] = []
    for position, outer in enumerate(found):
        if outer in wrapped:
            continue
        chain = _chain(outer)
        cause = _cause(chain)
        depth = chain.index(cause)
        roles.update(dict.fromkeys(chain[:depth], "follow-on"))
        roles.update(dict.fromkeys(chain[depth:], "handled"))
        if _is_follow_on(cause):
            roles[cause] = "follow-on"
        elif cause.kind == "warning" or cause.line.level not in _HARMLESS_LEVELS or _is_relayed(cause, came_up):
            roles[cause] = "other"
            if cause.line.post == first_post:
                candidates.append((_RANKS.index(_standing(cause, came_up, raised)), position, cause))
    root = min(candidates, key=lambda candidate: candidate[:2])[2] if candidates else None
    if root and _standing(root, came_up, raised) == "earlier run" and _died_after(root, found, roles, came_up):
        root = None
    if root:
        roles.update({error: "follow-on" for error in found if error is not root and _repeats(error, root)})
    anchor = root or next((error for error in found if roles[error] == "follow-on"), None)
    return _distinct(found, roles, root), anchor.line if anchor else None


def _inside(wrapper: Raised) -> Raised | None:
    """The error that a follow-on quotes: `Engine loop is not running... the original error: RuntimeError('...')`."""
    quoted = REPR.search(wrapper.first_line) if wrapper.type in _FOLLOW_ON_TYPES else None
    return Raised(wrapper.line, quoted["type"], quoted["message"].split("\\n"), "echo") if quoted else None


def _is_carrier(error: Raised) -> bool:
    return error.quotes_next or error.type == "RayTaskError" or bool(_CARRIER.search(error.first_line))


def _is_relayed(error: Raised, came_up: dict[str, int]) -> bool:
    """A launcher logs all that its child prints at INFO. An engine logs what it caught as a warning."""
    has_traceback = bool(error.frames) and error.kind == "exception"
    return error.line.level == "INFO" and has_traceback and error.line.order > came_up.get(error.line.source, -1)


def _chain(outer: Raised) -> list[Raised]:
    chain = [outer]
    while chain[-1].inner:
        chain.append(chain[-1].inner)
    return chain


def _cause(chain: list[Raised]) -> Raised:
    """The innermost error, short of one that was merely handled on the way."""
    cause = chain[0]
    for inner in chain[1:]:
        if not (_is_follow_on(cause) or _is_carrier(cause)):
            repeats_inner = bool(inner.text) and inner.first_line in cause.text
            expected = cause.link == "context" and inner.type in _CAUGHT_ON_PURPOSE and not repeats_inner
            if expected or inner.type == "CalledProcessError" or not inner.text or _is_follow_on(inner):
                break
        elif inner.type == "CalledProcessError" and _is_carrier(cause):
            break  # it has only the exit status, and the carrier has what the child printed
        cause = inner
    return cause


def _is_follow_on(error: Raised) -> bool:
    return error.kind == "death" or error.type in _FOLLOW_ON_TYPES or bool(_FOLLOW_ON.search(error.first_line[:300]))


def _standing(error: Raised, came_up: dict[str, int], raised: set[str]) -> str:
    if error.kind == "prose":
        return "prose"
    if error.line.order < came_up.get(error.line.source, 0):
        return "earlier run"
    if _is_carrier(error):
        return "carrier"
    if _is_relayed(error, came_up) or (error.type == "CalledProcessError" and "cmake" in error.first_line):
        return "relayed"  # the build's own error says more than its exit status
    # A CUDA fault makes every later call fail in its own way, so it ranks as an exception,
    # unless Python raised it too.
    fault = _CUDA_FAULT.search(error.text) if error.kind in ("native", "echo") else None
    if fault and fault[0] not in raised:
        return "exception"
    if error.type in _CLIENT_TYPES or any(frame.package == "openai" for frame in error.frames):
        return "client"  # it only saw the server fail
    # The API server answers a bad request with an error and carries on.
    return "request" if any(_REQUEST_FRAME.search(frame.file) for frame in error.frames) else error.kind


def _repeats(error: Raised, root: Raised) -> bool:
    """Whether this is the root's message again, as another layer reported it."""
    wraps = error.quotes_next or error.type == "RayTaskError"
    return (len(root.first_line) > 12 and root.first_line in error.text) or (wraps and not root.quotes_next)


def _died_after(root: Raised, found: Sequence[Raised], roles: dict[Raised, Role], came_up: dict[str, int]) -> bool:
    """Whether the server came up after this error and then died of something that the log does not show."""
    source = root.line.source
    later = (error for error in found if error.line.source == source and error.line.order > came_up[source])
    return any(roles[error] == "follow-on" for error in later)


def _distinct(found: Sequence[Raised], roles: dict[Raised, Role], root: Raised | None) -> tuple[Error, ...]:
    copies: dict[tuple[str | None, str], list[Raised]] = {}
    for error in found:
        # Ranks differ in their numbers: device, bytes, pid.
        copies.setdefault((error.type, _NUMBER.sub("0", error.first_line)), []).append(error)
    errors = []
    for group in copies.values():
        is_root = root in group
        first = root if root and is_root else group[0]
        fullest = max((e for e in group if e.line.post == first.line.post), key=lambda error: len(error.frames))
        shown = first if first.frames else fullest
        processes = dict.fromkeys(error.process for error in group if error.process)
        distinct = Error(
            type=shown.type,
            message=shown.text,
            place=shown.line.place,
            role="root" if is_root else roles[first],
            frames=tuple(shown.frames[-MAX_FRAMES:]),
            processes=tuple(processes),
            in_prose=shown.kind == "prose",
            raising_line=shown.raising_line,
        )
        errors.append(distinct)
    order = ("root", "other", "follow-on", "handled")
    return tuple(sorted(errors, key=lambda error: order.index(error.role))[:MAX_ERRORS])
