"""The flags that shrink CUDA graphs or turn them off, as the reporter's engine and release spell them."""

from __future__ import annotations

from packaging.version import Version

from diagtools.engines.versions import parse_version
from diagtools.facts.report import Report
from diagtools.util.text import code


def is_before(report: Report, package: str, release: str) -> bool | None:
    """None if the report does not say. A dev build counts as the release that it is numbered for."""
    version = parse_version(report.system.package(package).value)
    return None if version is None else Version(version.base_version) < Version(release)


def by_engine(report: Report, vllm: str, sglang: str) -> str:
    return {"vllm": vllm, "sglang": sglang}.get(report.engine or "", f"{vllm} (vLLM) or {sglang} (SGLang)")


def _phases_with_graphs(report: Report) -> list[str]:
    """From 0.5.14 SGLang has a switch and a backend for each phase."""
    return [
        phase
        for phase in ("decode", "prefill")
        if not report.setting(f"disable_{phase}_cuda_graph").switch
        and report.setting(f"cuda_graph_backend_{phase}").value != "disabled"
    ]


def graphs_are_off(report: Report) -> bool:
    by_one_flag = any(report.setting(name).switch for name in ("enforce_eager", "disable_cuda_graph"))
    mode = report.setting("compilation_config.cudagraph_mode").value or ""
    return by_one_flag or mode.upper() == "NONE" or not _phases_with_graphs(report)


def graphs_off(report: Report) -> str:
    """It leaves out a flag that is set already."""
    phases = _phases_with_graphs(report) or ["decode", "prefill"]
    old, new = "`--disable-cuda-graph`", code(" ".join(f"--disable-{phase}-cuda-graph" for phase in phases))
    unknown = f"{old} (from 1.0 on, {new})" if report.engine else old
    sglang = {True: old, False: new, None: unknown}[is_before(report, "sglang", "1.0")]
    return by_engine(report, "`--enforce-eager`", new if len(phases) == 1 else sglang)


def smaller_graphs(report: Report) -> str:
    old, new = "`--cuda-graph-max-bs`", "`--cuda-graph-max-bs-decode`"
    unknown = f"{old} (from 0.5.14 on, {new})" if report.engine else old
    sglang = {True: old, False: new, None: unknown}[is_before(report, "sglang", "0.5.14")]
    # Before that flag came, the largest graph followed the largest batch.
    has_flag = is_before(report, "vllm", "0.11.1") is False
    return by_engine(report, "`--max-cudagraph-capture-size`" if has_flag else "`--max-num-seqs`", sglang)


def rerun_to_locate(report: Report) -> list[str]:
    """For a fault that CUDA reports late: the rerun that makes the traceback point at the kernel."""
    wanted = ["`CUDA_LAUNCH_BLOCKING=1`"] * (not report.setting("CUDA_LAUNCH_BLOCKING").switch)
    wanted += [graphs_off(report)] * (not graphs_are_off(report))
    return [f"Ask for a rerun with {' and '.join(wanted)}, so that the traceback ends at the kernel."] * bool(wanted)


def whose_frame(report: Report) -> str:
    if rerun_to_locate(report):
        return "CUDA reports a fault at some later call, so the traceback's last frame may be a bystander."
    return "Launches were blocking and CUDA graphs were off, so the traceback should end at the faulting kernel."
