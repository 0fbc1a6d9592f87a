"""What to ask the reporter, in words that can go into the reply."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from diagtools.analysis.clues.crash import is_device_fault, is_reported_late
from diagtools.analysis.clues.report_kind import kind_of
from diagtools.analysis.clues.suspects import Suspect
from diagtools.analysis.conditions.graph_flags import (
    by_engine,
    changes_to_locate,
    graphs_off,
    has_run_without_graphs,
    without_autotuning,
)
from diagtools.facts.report import Report, ReportKind
from diagtools.facts.tried import KERNEL_LOG, NEW_ENVIRONMENT, NEWEST_RELEASE
from diagtools.util.text import listing

SIGNALS = {
    "SIGKILL": "it was killed from outside, usually because host memory ran out",
    "SIGSEGV": "native code touched invalid memory",
    "SIGBUS": "mapped memory was not available, for example because `/dev/shm` or a disk is full",
    "SIGILL": "a library was built for a newer processor",
    "SIGABRT": "native code aborted, and usually says why just above",
}
ASK_LAUNCH = "The whole launch command, with its environment variables."
ASK_XID = "`dmesg -T | grep Xid` from the host, to tell a failing GPU from a kernel's bug."
ASK_DUMP_OF = "The output of"
TRY_THE_NEWEST = "Run it on the newest release, if you have not already."
_BLOCKING = {"cuda": "CUDA_LAUNCH_BLOCKING=1", "rocm": "AMD_SERIALIZE_KERNEL=3", "ascend": "ASCEND_LAUNCH_BLOCKING=1"}
_COLLECTIVE = r"\b[NR]CCL\b|ncclSystemError|DistBackendError|DistStoreError|DistNetworkError"
_DEBUG_LOG = ("`VLLM_LOGGING_LEVEL=DEBUG`", "`--log-level debug`")


def missing_facts(report: Report, phase: str | None, signal: str | None) -> Iterator[str]:
    """Yield a request for each useful thing that the report does not include."""
    error, system = report.root_error, report.system
    if error is None and report.located_error:
        yield "The lines of the log above the stack, where native code may have said why it stopped."
    elif error is None and report.errors:
        yield "The whole log from start-up on, with the output of every worker process."
    elif error is None and kind_of(report) in ("crash", "install"):
        yield "The error as text, with the whole log from start-up to the last line."
    elif error and not error.frames and error.type and not error.type.endswith("Warning"):
        yield "The whole traceback, with the lines above it."
    has_its_version = report.engine and system.package(report.engine).value
    has_typed_the_gist = has_its_version and (system.gpus or len(system.packages) > 2)
    if not (report.environment.place and system.packages) and not has_typed_the_gist:
        dump = by_engine(report, "`vllm collect-env`", "`python -m sglang.check_env`")
        if report.has_no_server:
            dump = "`python -m torch.utils.collect_env`"
        yield f"{ASK_DUMP_OF} {dump}."
    if report.has_no_server:
        yield "A short script that shows it, or the launch command if a server made the call."
    elif not report.shows_launch:
        yield ask_for_the_launch(report)
    if signal == "SIGKILL" and not report.has_tried(KERNEL_LOG):
        yield "The host's memory or the container's limit, and `dmesg -T | grep -i 'killed process'`."
    elif signal == "SIGBUS":
        yield "`df -h /dev/shm`, from inside the container."
    if error is None:
        return
    if phase == "import":
        yield "How the engine was installed, and the whole of `pip list`."
    elif phase == "load" and "model config" not in report.enclosures and not _is_on_the_hub(report):
        yield "The checkpoint's `config.json`, and how it was made if it is not public."
    elif phase == "serving" and "request" not in report.enclosures:
        yield "The request that triggered it, and whether that request fails every time."
    if report.platform == "cuda" and is_device_fault(error) and not report.has_tried(KERNEL_LOG):
        yield ASK_XID
    if _on_nvidia(report) and re.search(_COLLECTIVE, error.headline) and report.topology is None:
        yield "`nvidia-smi topo -m`, and the number of nodes."


def ask_for_the_launch(report: Report) -> str:
    """Return the request for the launch command or, if the report has most of it, for the rest."""
    if report.unread_launch:
        return f"The launch command as it ran. We could not read {listing(report.launches[0].unread[:2])}."
    return ASK_LAUNCH


def best_rerun(report: Report, phase: str | None, signal: str | None) -> str | None:
    """Return the one rerun that would reveal the most, or None if the report has no error or none is left.

    A setting that the launch has, or that the reporter has tried, is not asked for again.
    """
    error = report.root_error
    if error is None and not report.errors:
        return None
    graphs_are_on = not has_run_without_graphs(report)
    if autotuning := without_autotuning(report):
        return autotuning[0]
    if error and is_reported_late(error):
        changes = changes_to_locate(report, _BLOCKING.get(report.platform or ""))
        if changes:
            return f"Run it with {changes}, so that the traceback ends at the faulting kernel."
    has_nccls_log = report.setting("NCCL_DEBUG").value in ("INFO", "TRACE") or report.has_tried("NCCL_DEBUG")
    if error and re.search(_COLLECTIVE, error.headline) and not has_nccls_log:
        return "Run it with `NCCL_DEBUG=INFO`, which prints the cause that this message leaves out."
    has_handler = report.setting("PYTHONFAULTHANDLER").value or any("Fatal Python" in e.message for e in report.errors)
    is_native_crash = signal in ("SIGSEGV", "SIGBUS", "SIGILL", "SIGABRT")
    if is_native_crash and not has_handler and not report.has_tried("PYTHONFAULTHANDLER"):
        return "Run it with `PYTHONFAULTHANDLER=1`, which prints the Python stack at the signal."
    absent = re.fullmatch(r"No module named '(?P<name>\w{1,80})'", error.message.strip()) if error else None
    if absent:
        return (
            f"Install the package that has `{absent['name']}` into the Python that runs the engine, and run it again."
        )
    if phase == "import" and not report.has_tried(NEW_ENVIRONMENT):
        return "Install the engine in a new environment and run it there, to rule out a mix of versions."
    if error and graphs_are_on and (phase == "graph capture" or (phase != "load" and _under_torch_compile(report))):
        return f"Run it with {graphs_off(report)}, to see whether it fails without compiled graphs too."
    has_debug_log = "debug" in (str(report.setting(name).value).lower() for name in ("VLLM_LOGGING_LEVEL", "log_level"))
    if report.located_error is None and not (has_debug_log or report.has_tried("VLLM_LOGGING_LEVEL", "log_level")):
        return f"Run it with {by_engine(report, *_DEBUG_LOG)}, and keep the output of every process."
    return None if report.has_tried(NEWEST_RELEASE) else TRY_THE_NEWEST


def by_topic(report: Report, kind: ReportKind, suspects: Sequence[Suspect]) -> dict[str, str]:
    """Return the questions of `without_an_error` as one text, under the name of the trouble."""
    said = without_an_error(report, kind, suspects)
    topic = {"wrong-output": "wrong output", "slow": "slowness"}.get(kind, kind)
    return {topic: " ".join(said)} if said else {}


def without_an_error(report: Report, kind: ReportKind, suspects: Sequence[Suspect]) -> list[str]:
    """Return the questions for the trouble that the reporter describes, if it is one that leaves no error."""
    said = []
    if kind == "hang" and len(report.stacks) < 2 and not report.progress:
        said.append("`py-spy dump --pid PID` of every worker, taken while it hangs.")
    elif kind == "wrong-output" and "request" not in report.enclosures:
        said.append("A request that shows it at temperature 0.")
    elif kind == "slow" and "benchmark" not in report.enclosures:
        said.append("The benchmark command with its concurrency, and the figures that you got and expected.")
    if reruns := [suspect.rerun for suspect in suspects]:
        alone = ", each tried alone" if len(reruns) > 1 else ""
        said.append(f"Whether it is gone {listing(reruns, 'or')}{alone}.")
    return said


def _is_on_the_hub(report: Report) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", report.setting("model").value or ""))


def _on_nvidia(report: Report) -> bool:
    return report.platform in ("cuda", None)


def _under_torch_compile(report: Report) -> bool:
    frames = report.root_error.frames if report.root_error and report.engine == "vllm" else ()
    return any(frame.file.startswith(("torch/_dynamo/", "torch/_inductor/", "vllm/compilation/")) for frame in frames)
