"""Which engine a report is about."""

from __future__ import annotations

import re
from collections.abc import Sequence

from diagtools.engines.registry import ENGINE_MODULES, SERVERS
from diagtools.facts.launch import Launch
from diagtools.facts.logged_error import Error
from diagtools.facts.system import System
from diagtools.ingest.parse.lines.report_lines import Lines
from diagtools.util.lazy_pattern import lazy_pattern

_PRINTED_BY_SGLANG = lazy_pattern(
    r"server_args=ServerArgs"  # its start-up line
    r"|^\s*(?:ulimit soft): \d"  # its dump
    r"|Scheduler hit an exception"  # its crash
)
_VLLM_PROCESS = lazy_pattern(r"EngineCore|APIServer|Worker|VllmWorker|RayWorkerWrapper")
# SGLang imports vLLM's layers and kernels, but never these.
_RUNS_VLLM = ("vllm/entrypoints/", "vllm/engine/", "vllm/v1/", "vllm/executor/", "vllm/worker/")
_TEMPLATES = {
    "sglang": ("I searched related issues but found no", "I have searched related issues but cannot"),
    "vllm": ("Your current environment", "Before submitting a new issue"),
}
_ITS_VERSION = r"(?: from)?\W{1,3}(?:v?\d\.\d|version)"
_A_SIGN_COUNTS, _CLEAR_MAJORITY, _MOST_READ = 3, 4, 200_000


def engine_of(
    system: System, errors: Sequence[Error], launches: Sequence[Launch], lines: Lines, tracker: str | None
) -> str | None:
    """Return the name of the engine that ran, or None if the report does not show it.

    What failed comes first, then what was started, then what is installed, and then what the report speaks of.
    `tracker` is the package in whose issues the report stands, if that is known.
    """
    frames = [frame for error in errors for frame in error.frames]
    in_frames = next(
        (name for name in ENGINE_MODULES if name in SERVERS and any(f.package == name for f in frames)), None
    )
    if in_frames and (in_frames != "vllm" or any(frame.file.startswith(_RUNS_VLLM) for frame in frames)):
        return in_frames
    started = list(dict.fromkeys(filter(None, map(_started_by, launches))))
    hinted = lines.holding(("server_args=", "ulimit soft", "Scheduler hit"))
    if started[:1] == ["sglang"] or any(_PRINTED_BY_SGLANG.search(line.text[:200]) for line in hinted):
        return "sglang"
    if len(started) > 1:  # a comparison
        return _spoken_of(lines, tracker) or started[0]
    if started:
        return started[0]
    if any(line.process and _VLLM_PROCESS.match(line.process) for line in lines.all):
        return "vllm"
    installed = [name for name in ENGINE_MODULES if name in SERVERS and name in system.packages]
    if installed and installed[0] != "vllm":  # vLLM is often there only because the other needs it
        if len(installed) == 1:
            return installed[0]
        return _spoken_of(lines, tracker) or installed[0]
    return _spoken_of(lines, tracker) or in_frames or next(iter(installed), None)


def _started_by(launch: Launch) -> str | None:
    if launch.command == "variables":
        return next((name for name in SERVERS if name in launch.image), None)
    if launch.command.startswith("sgl."):
        return "sglang"
    return next((name for name in SERVERS if name in launch.command), "vllm")  # `LLM(...)` names no engine


def _spoken_of(lines: Lines, tracker: str | None) -> str | None:
    """Return the engine on whose tracker the report is, or that it names far more often than any other."""
    if tracker:
        return tracker if tracker in SERVERS else None
    whole = lines.index.whole[:_MOST_READ]
    text = whole.lower().replace("sgl-", "sglang-").replace("sgl_", "sglang_")
    counts = {name: text.count(name) for name in ENGINE_MODULES}
    signs = {name: (*_TEMPLATES.get(name, ()), *server.launch_words) for name, server in SERVERS.items()}
    marked = [name for name in SERVERS if any(sign in whole for sign in signs[name])]
    for name in marked or [name for name in SERVERS if re.search(name + _ITS_VERSION, text)]:
        counts[name] += _A_SIGN_COUNTS
    most, *others = sorted(counts, key=counts.__getitem__, reverse=True)
    is_clear = counts[most] > 1 and counts[most] >= _CLEAR_MAJORITY * counts[others[0]]
    return most if is_clear and most in SERVERS else None
