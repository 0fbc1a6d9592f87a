"""The flags that shrink CUDA graphs or turn them off, as the reporter's engine and release spell them."""

from __future__ import annotations

from packaging.version import Version

from diagtools.engines.versions import parse_version
from diagtools.facts.report import Report
from diagtools.util.text import code


def is_before(report: Report, package: str, release: str) -> bool | None:
    """Return whether the report's version of the package is older than `release`, or None if it does not say.

    A dev build counts as the release that it is numbered for.
    """
    version = parse_version(report.system.package(package).value)
    return None if version is None else Version(version.base_version) < Version(release)


def by_engine(report: Report, vllm: str, sglang: str) -> str:
    """Return the text for the report's engine, or both texts if the engine is unknown."""
    return {"vllm": vllm, "sglang": sglang}.get(report.engine or "", f"{vllm} (vLLM) or {sglang} (SGLang)")


def _phases_with_graphs(report: Report) -> list[str]:
    """Return the phases whose CUDA graphs are on. From 0.5.14 SGLang has a switch and a backend for each phase."""
    return [
        phase
        for phase in ("decode", "prefill")
        if not report.setting(f"disable_{phase}_cuda_graph").switch
        and report.setting(f"cuda_graph_backend_{phase}").value != "disabled"
    ]


def graphs_are_off(report: Report) -> bool:
    """Return whether the report's settings turn all CUDA graphs off."""
    by_one_flag = any(report.setting(name).switch for name in ("enforce_eager", "disable_cuda_graph"))
    mode = report.setting("compilation_config.cudagraph_mode").value or ""
    return by_one_flag or mode.upper() == "NONE" or not _phases_with_graphs(report)


def graphs_off(report: Report) -> str:
    """Return the flags that turn CUDA graphs off, leaving out any that is set already."""
    phases = _phases_with_graphs(report) or ["decode", "prefill"]
    old, new = "`--disable-cuda-graph`", code(" ".join(f"--disable-{phase}-cuda-graph" for phase in phases))
    sglang = new if len(phases) == 1 else _sglang_flag(report, old, new, changed_in="1.0")
    return by_engine(report, "`--enforce-eager`", sglang)


def _sglang_flag(report: Report, old: str, new: str, changed_in: str) -> str:
    """Return the spelling that the reporter's SGLang takes, or both if only the engine is known."""
    is_older = is_before(report, "sglang", changed_in)
    if is_older is None:
        return f"{old} (from {changed_in} on, {new})" if report.engine else old
    return old if is_older else new


def smaller_graphs(report: Report) -> str:
    """Return the flag that limits the size of the largest CUDA graph."""
    old, new = "`--cuda-graph-max-bs`", "`--cuda-graph-max-bs-decode`"
    sglang = _sglang_flag(report, old, new, changed_in="0.5.14")
    # Before vLLM had a flag for it, the largest graph followed the largest batch.
    has_flag = is_before(report, "vllm", "0.11.1") is False
    return by_engine(report, "`--max-cudagraph-capture-size`" if has_flag else "`--max-num-seqs`", sglang)


def rerun_to_locate(report: Report) -> list[str]:
    """Return the advice to rerun so that the traceback ends at the faulting kernel; empty if it does already."""
    wanted = []
    if not report.setting("CUDA_LAUNCH_BLOCKING").switch:
        wanted.append("`CUDA_LAUNCH_BLOCKING=1`")
    if not graphs_are_off(report):
        wanted.append(graphs_off(report))
    if not wanted:
        return []
    return [f"Run it again with {' and '.join(wanted)}, so that the traceback ends at the kernel."]


def whose_frame(report: Report) -> str:
    """Return a sentence that says whether the traceback's last frame shows the faulting kernel."""
    if rerun_to_locate(report):
        return "CUDA reports a fault at some later call, so the traceback's last frame may be unrelated."
    return "Launches were blocking and CUDA graphs were off, so the traceback should end at the faulting kernel."
