"""Pick a release, a machine and settings, and see what vLLM would choose."""

from __future__ import annotations

from typing import Any

import ipywidgets
from packaging.version import Version

from diagtools.analysis.decisions.decide import TRACED_RELEASES, decide_all
from diagtools.analysis.matching.findings import find_failures
from diagtools.analysis.settings.renamed import (
    ALL2ALL_BACKEND,
    ALLREDUCE_BACKEND,
    ATTENTION_BACKEND,
    FUSE_ALLREDUCE,
    USE_TRTLLM_ATTENTION,
)
from diagtools.facts.launch import Launch
from diagtools.facts.report import Report
from diagtools.ingest.parse.given import with_given
from diagtools.output.views import decision_section
from diagtools.output.views.blocks import Block, Paragraph
from diagtools.util.text import code, listing
from diagtools.widgets.controls import WIDE_LABEL, Status, heading, row, show_controls
from diagtools.widgets.stage import Stage

_DEFAULT = "default"
_MODELS = ("Qwen/Qwen3-32B", "Qwen/Qwen3-Next-80B-A3B-Instruct", "Qwen/Qwen3-235B-A22B", "deepseek-ai/DeepSeek-V3")
_ALL2ALL = (
    "allgather_reducescatter",
    "deepep_low_latency",
    "flashinfer_all2allv",
    "flashinfer_nvlink_two_sided",
    "pplx",
    "mori",
)
# Each control's label, its choices and the one that it starts on, by the key that `--set` takes.
_MACHINE: dict[Any, tuple[str, tuple[str, ...], str]] = {
    "vllm": ("vLLM", tuple(map(str, reversed(TRACED_RELEASES))), "0.26.0"),
    "gpu": (
        "GPU",
        ("H100 NVL", "H200 NVL", "H100", "H200", "B200", "GB200", "B300", "A100", "L40S", "RTX 5090"),
        "H100 NVL",
    ),
    "multicast": ("Multicast", ("present", "absent", "unknown"), "absent"),
    "tp": ("TP size", ("1", "2", "4", "8", "16"), "2"),
    "dp": ("DP size", ("1", "2", "4", "8"), "1"),
    "nodes": ("Nodes", ("1", "2", "4"), "1"),
}
_SETTINGS: dict[Any, tuple[str, tuple[str, ...], str]] = {
    "model": ("Model", _MODELS, _MODELS[0]),
    "enforce_eager": ("Eager", (_DEFAULT, "true"), _DEFAULT),
    FUSE_ALLREDUCE: ("Fusion", (_DEFAULT, "true", "false"), _DEFAULT),
    ALLREDUCE_BACKEND: ("All-reduce", (_DEFAULT, "auto", "mnnvl", "trtllm"), _DEFAULT),
    ATTENTION_BACKEND: ("Attention", (_DEFAULT, "FLASHINFER", "FLASH_ATTN", "TRITON_ATTN"), _DEFAULT),
    USE_TRTLLM_ATTENTION: ("TRTLLM", (_DEFAULT, "1", "0"), _DEFAULT),
    "kv_cache_dtype": ("KV cache", (_DEFAULT, "fp8"), _DEFAULT),
    ALL2ALL_BACKEND: ("All-to-all", (_DEFAULT, *_ALL2ALL), _DEFAULT),
    "enable_expert_parallel": ("Expert parallel", (_DEFAULT, "true"), _DEFAULT),
}


class Panel:
    """Drop-down lists for a launch, above flow charts of what vLLM would choose for it."""

    def __init__(self) -> None:
        self._status = Status()
        self.controls = {
            key: ipywidgets.Dropdown(description=label, options=choices, value=first, style=WIDE_LABEL)
            for key, (label, choices, first) in (_MACHINE | _SETTINGS).items()
        }
        for control in self.controls.values():
            control.observe(self._status.guarded(self._follow), "value")

    def open(self) -> None:
        """Display the controls, and the flow charts for their first values."""
        machine, settings = (row(*(self.controls[key] for key in group)) for group in (_MACHINE, _SETTINGS))
        show_controls(heading("Release and machine"), machine, heading("Settings"), settings, self._status.widget)
        self._stage = Stage(7)
        self._follow()

    def _follow(self) -> None:
        release = Version(self.controls["vllm"].value)
        given = {
            key if isinstance(key, str) else key.name_in(release): control.value
            for key, control in self.controls.items()
            if control.value not in (_DEFAULT, "unknown")
        }
        if release < Version("0.11.1"):  # FlashInfer is optional there, but the decisions are about it
            given["flashinfer"] = "0.3.1"
        report = with_given(Report(launches=(Launch("vllm serve"),)), given)
        # The controls are not saved with the notebook, so the output says what they were.
        blocks: list[Block] = [Paragraph(f"For {listing(code(f'{key}={value}') for key, value in given.items())}.")]
        for finding in find_failures(report):
            blocks.append(Paragraph(f"{finding.title}. {finding.advice[0]}", f"At risk of {code(finding.id)}.", "bad"))
        self._stage.show([*blocks, *decision_section.section(decide_all(report))])
