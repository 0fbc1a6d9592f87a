"""The launch and the machine that the controls of the decisions panel describe."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from packaging.version import Version

from diagtools.analysis.decisions.decide import TRACED_RELEASES
from diagtools.analysis.settings.renamed import (
    ALL2ALL_BACKEND,
    ALLREDUCE_BACKEND,
    ATTENTION_BACKEND,
    FUSE_ALLREDUCE,
    USE_TRTLLM_ATTENTION,
)
from diagtools.engines.release_tables import newest_checked
from diagtools.facts.launch import Launch
from diagtools.facts.report import Report
from diagtools.facts.topology import Topology
from diagtools.ingest.parse.given import with_given
from diagtools.tasks.replay.variation import Variation
from diagtools.util.errors import InputError

Described = Mapping[str, str]  # each control's value, by its key

_DEFAULT, _USUAL, _ENOUGH = "default", "as the GPU", "as needed"
_SWITCH, _BRIDGES = "NVSwitch", "NVLink bridges"
_MODELS = ("Qwen/Qwen3-32B", "Qwen/Qwen3-Next-80B-A3B-Instruct", "Qwen/Qwen3-235B-A22B", "deepseek-ai/DeepSeek-V3")
_ALL2ALL = (
    "allgather_reducescatter",
    "deepep_low_latency",
    "flashinfer_all2allv",
    "flashinfer_nvlink_two_sided",
    "pplx",
    "mori",
)
_ON_A_SWITCH = ("H100", "H200", "B200", "GB200", "B300")  # as on the boards of eight that they are sold on
_GPUS = ("H100 NVL", "H200 NVL", *_ON_A_SWITCH, "A100", "L40S", "RTX 5090")
_RENAMED = {
    "fusion": FUSE_ALLREDUCE,
    "allreduce": ALLREDUCE_BACKEND,
    "attention": ATTENTION_BACKEND,
    "trtllm": USE_TRTLLM_ATTENTION,
    "all2all": ALL2ALL_BACKEND,
}
# Each control's label, its choices and the one that it starts on, by its key in `_RENAMED` or else for `--set`.
CONTROLS: dict[str, tuple[str, tuple[str, ...], str]] = {
    "engine": ("Engine", ("vLLM", "SGLang"), "vLLM"),
    "vllm": ("Release", tuple(map(str, reversed(TRACED_RELEASES))), "0.26.0"),
    "revision": ("Revision", (), ""),
    "model": ("Model", _MODELS, _MODELS[0]),
    "gpu": ("GPU", _GPUS, "H100 NVL"),
    "count": ("GPU count", (_ENOUGH, "1", "2", "4", "8"), _ENOUGH),
    "links": ("Links", (_USUAL, _SWITCH, _BRIDGES, "PCIe"), _USUAL),
    "multicast": ("Multicast", (_USUAL, "present", "absent"), _USUAL),
    "tp": ("TP size", ("1", "2", "4", "8", "16"), "2"),
    "dp": ("DP size", ("1", "2", "4", "8"), "1"),
    "flags": ("Flags", (), ""),
    "nodes": ("Nodes", ("1", "2", "4"), "1"),
    "enforce_eager": ("Eager", (_DEFAULT, "true"), _DEFAULT),
    "fusion": ("Fusion", (_DEFAULT, "true", "false"), _DEFAULT),
    "allreduce": ("All-reduce", (_DEFAULT, "auto", "mnnvl", "trtllm"), _DEFAULT),
    "attention": ("Attention", (_DEFAULT, "FLASHINFER", "FLASH_ATTN", "TRITON_ATTN"), _DEFAULT),
    "trtllm": ("TRTLLM", (_DEFAULT, "1", "0"), _DEFAULT),
    "kv_cache_dtype": ("KV cache", (_DEFAULT, "fp8"), _DEFAULT),
    "all2all": ("All-to-all", (_DEFAULT, *_ALL2ALL), _DEFAULT),
    "enable_expert_parallel": ("EP", (_DEFAULT, "true"), _DEFAULT),
}
TYPED = {"revision": "main, a hash, pr/12", "model": "its name on the hub", "gpu": "", "flags": "any others"}
ONLY_OF_VLLM = ("vllm", "nodes", "enforce_eager", "kv_cache_dtype", "enable_expert_parallel", *_RENAMED)
_NO_FACTS = ("engine", "revision", "count", "links", "flags")


def is_traced(launch: Described) -> bool:
    """Say whether there is an answer without a run. That is so only for a release of vLLM."""
    return launch["engine"] == "vLLM" and not launch["revision"]


def facts_of(launch: Described) -> dict[str, str]:
    """Return the launch as the facts that `--set` takes, under the names that they have in its release."""
    is_vllm = launch["engine"] == "vLLM"
    release = Version(launch["vllm"])
    if not is_traced(launch):
        release = TRACED_RELEASES[-1]  # what a commit calls a setting is unknown, so it gets the newest name
    facts = {
        _RENAMED[key].name_in(release) if key in _RENAMED else key: value
        for key, value in launch.items()
        if value not in (_DEFAULT, _USUAL, "") and key not in _NO_FACTS and (is_vllm or key not in ONLY_OF_VLLM)
    }
    if launch["count"] != _ENOUGH:
        facts["gpu"] = f"{launch['count']} x {launch['gpu']}"
    if launch["multicast"] == launch["links"] == _USUAL and facts.get("nodes", "1") == "1":
        facts["multicast"] = "present" if launch["gpu"] in _ON_A_SWITCH else "absent"
    if not is_traced(launch):
        facts.pop("vllm", None)
    elif release < Version("0.11.1"):  # FlashInfer is optional there, but the decisions are about it
        facts["flashinfer"] = "0.3.1"
    return facts


def report_of(launch: Described) -> Report:
    """Return the facts of the launch and its machine. Raises InputError for what was typed wrongly."""
    if not (launch["model"] and launch["gpu"]):
        raise InputError("name a model and a GPU")
    engine = launch["engine"].lower()
    report = with_given(Report(engine=engine, launches=(Launch(f"{engine} serve"),)), facts_of(launch))
    if launch["links"] != _USUAL:
        topology = _topology(launch["links"], len(report.system.gpus or ()))
        report = dataclasses.replace(report, environments=(dataclasses.replace(report.environment, topology=topology),))
    return Variation(flags=launch["flags"]).applied_to(report)


def revision_of(launch: Described) -> str:
    """Return what to run, as `--on` takes it."""
    return launch["revision"] or (launch["vllm"] if launch["engine"] == "vLLM" else str(newest_checked("sglang")))


def _topology(links: str, count: int) -> Topology:
    def link(one: int, other: int) -> str:
        if one == other:
            return "X"
        if links == _SWITCH:
            return "NV18"
        return "NV12" if links == _BRIDGES and one // 2 == other // 2 else "SYS"  # a bridge joins two neighbours

    return Topology(tuple(tuple(link(one, other) for other in range(count)) for one in range(count)), (None,) * count)
