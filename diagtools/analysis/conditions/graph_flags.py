"""The flags that shrink CUDA graphs or turn them off, as the reporter's engine and release spell them."""

from __future__ import annotations

from diagtools.analysis.conditions.questions import is_before
from diagtools.facts.report import Report
from diagtools.util.text import code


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
    old = "`--disable-cuda-graph`"
    new = code(" ".join(f"--disable-{phase}-cuda-graph" for phase in phases))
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


def has_run_without_graphs(report: Report) -> bool:
    """Return whether the failing run had no CUDA graphs, or the reporter tells of such a run."""
    tried = ("enforce_eager", "disable_cuda_graph", "disable_decode_cuda_graph")
    return graphs_are_off(report) or report.has_tried(*tried)


def changes_to_locate(report: Report, blocking: str | None = "CUDA_LAUNCH_BLOCKING=1") -> str:
    """Return what a rerun still needs for its traceback to end at the faulting kernel. It may be nothing."""
    wanted = []
    name = (blocking or "").partition("=")[0]
    if blocking and not report.setting(name).number and not report.has_tried(name):
        wanted.append(f"`{blocking}`")
    if not (has_run_without_graphs(report) or report.has_no_server):
        wanted.append(graphs_off(report))
    return " and ".join(wanted)


def without_autotuning(report: Report) -> list[str]:
    """Return the advice to start without FlashInfer's autotuner, if the error came while it tried kernels."""
    frames = report.root_error.frames if report.root_error else ()
    if not any(frame.file.startswith("flashinfer/autotuner") and "choose" in frame.function for frame in frames):
        return []
    on, off = "enable_flashinfer_autotune", "disable_flashinfer_autotune"
    if report.has_tried(f"no_{on}", off) or report.setting(off).switch or report.setting(on).switch is False:
        return []
    flag = by_engine(report, "`--no-enable-flashinfer-autotune`", "`--disable-flashinfer-autotune`")
    return [f"It failed while FlashInfer's autotuner tried kernels, so start it with {flag}."]
