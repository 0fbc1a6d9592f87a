"""The share of GPU memory that a launch asks for, and what torch says when it runs out."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any, Literal

from packaging.version import Version

from diagtools.analysis.conditions.graph_flags import by_engine
from diagtools.analysis.matching.sighting import Sighting, sight
from diagtools.analysis.settings.renamed import vllm_release
from diagtools.facts.fact import Fact
from diagtools.facts.logged_error import Frame
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature
from diagtools.facts.system import Gpu

# From this release on, the KV cache takes what is left by default, and free memory is not checked at start-up.
EXTENSIBLE_CACHE = "0.34.0"
# Matches: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.
OUT_OF_MEMORY = Signature(
    "out-of-memory",
    ("CUDA out of memory", "rror: out of memory", "[CUDA]: out of memory", " 'out of memory'"),
    r"CUDA out of memory(?:\. +Tried to allocate| occurred when warming up)"  # torch, or vLLM's warm-up
    r"|OutOfMemoryError: CUDA out of memory"  # torch, cut short
    r"|(?:CUDA (?:driver )?[Ee]rror|Triton Error \[CUDA\]): out of memory"  # CUDA's own error
    r"|Cuda failure (?:2 )?'out of memory'",  # NCCL
)
MAKE_ROOM = "Run `nvidia-smi` to see what else uses the card. Stop it, or choose another with `CUDA_VISIBLE_DEVICES`."
Shortage = Literal["oversized", "other-process", "fragmentation", "capped", "full"]
_SIZE = r"(?P<number>\d{1,12}(?:\.\d{1,3})?) ?(?P<unit>bytes|KiB|MiB|GiB)"
_MIB_IN = {"bytes": 2**-20, "KiB": 2**-10, "MiB": 1, "GiB": 2**10}
# Less than this is another rank's CUDA context or the allocator's normal overhead, and is not a cause.
_NOTABLE_MIB = 1024
_LEAST_STEP, _LEAST_FRACTION = 0.05, 0.3


def memory_share(report: Report) -> float | None:
    """Return `--gpu-memory-utilization` as given, or the release's default if the launch is seen not to set it."""
    given = report.setting("gpu_memory_utilization")
    if given.value or given.place:
        return share_in(given)
    release = vllm_release(report)
    # The engine's configuration line names the model, but never the share.
    if release is None or not (report.launches and report.shows_launch) or release >= Version(EXTENSIBLE_CACHE):
        return None
    return 0.92 if release >= Version("0.20.0") else 0.9


def share_in(fact: Fact) -> float | None:
    """Return the fact's value as a fraction above 0 and up to 1, or None if it is not one."""
    text = fact.value or ""
    if not re.fullmatch(r"0?\.\d{1,18}|1(?:\.0{0,4})?", text):
        return None
    return float(text) or None


def gpus_of_launch(report: Report) -> list[Gpu]:
    """Return the GPUs that this machine's ranks use, in rank order; none if a scheduler chooses them."""
    if report.setting("distributed_executor_backend").value not in (None, "mp", "uni") or report.nodes.number != 1:
        return []
    ranks = 1
    for kind in ("tensor", "pipeline", "data"):
        size = report.setting(f"{kind}_parallel_size")
        if size.value or size.place:
            ranks *= size.number or 0
    listed = {gpu.index: gpu for gpu in report.system.gpus or ()}
    order = report.visible_gpus
    # CUDA numbers cards of different models in its own order, and a selection that we cannot read hides some cards.
    if order is None and (report.setting("CUDA_VISIBLE_DEVICES").value or len({g.name for g in listed.values()}) > 1):
        return []
    if order is None:
        chosen = list(listed.values())[:ranks]
    else:
        chosen = [listed[index] for index in order if index in listed][:ranks]
    return chosen if len(chosen) == ranks and not any(gpu.fact("mig").switch for gpu in chosen) else []


@dataclass(frozen=True)
class Figures:
    """The sizes in torch's out-of-memory message, in MiB.

    `idle` is what torch has reserved and not handed out; `allowed` is a cap on this process.
    """

    requested: float | None = None
    total: float | None = None
    free: float | None = None
    allocated: float | None = None
    idle: float | None = None
    allowed: float | None = None
    others: float | None = None

    @property
    def shortage(self) -> Shortage | None:
        """The kind of shortage that the figures show, or None if too few are known."""
        if self.requested is None or not self.total or self.free is None:
            return None
        if self.requested > self.total:
            return "oversized"
        under_cap = self.allowed - (self.allocated or 0) - (self.idle or 0) if self.allowed else math.inf
        lacking = self.requested - min(self.free, under_cap)
        if self.free < under_cap and (self.others or 0) >= max(lacking, _NOTABLE_MIB):
            return "other-process"
        if (self.idle or 0) >= max(lacking, _NOTABLE_MIB):
            return "fragmentation"
        return "capped" if under_cap < min(self.free, self.requested) else "full"

    @property
    def show_the_cause(self) -> bool:
        """Whether the figures show the cause, and not only a symptom.

        A full card or one huge request may come from a bug in the engine.
        """
        return self.shortage in ("other-process", "fragmentation", "capped")

    @property
    def values(self) -> dict[str, Any]:
        """The figures and the kind of shortage, for a finding's JSON."""
        sizes = {f"{name}_mib": None if size is None else round(size, 2) for name, size in vars(self).items()}
        return {"shortage": self.shortage, **sizes}


def out_of_memory(report: Report) -> Sighting | None:
    """Return where the report shows that a GPU ran out of memory, or None."""
    seen = sight(report, OUT_OF_MEMORY, behind="unhandled cuda error")
    if seen and seen.error and "CUDA out of memory" not in seen.match[0]:
        # CUDA has the same words for host memory that it cannot pin.
        calls = " ".join(f"{frame.function} {frame.code}" for frame in seen.error.frames[-2:])
        if re.search("pin_memory|allocate_cpu_cache|_cpu_blocks|cudaHostRegister", calls):
            return None
    return seen


def failing_frames(report: Report, seen: Sighting) -> list[Frame]:
    """Return the frames of the error and of the errors that wrap it, since only those show the outer calls."""
    wrappers = [error for error in report.errors if error.role == "follow-on" and "out of memory" in error.text]
    return [frame for error in (*wrappers, seen.error) if error for frame in error.frames]


def read_figures(seen: Sighting) -> Figures:
    """Return the sizes that torch's out-of-memory message gives."""
    # A paste may have wrapped the message over several lines.
    text = seen.error.text if seen.error and "Tried to allocate" in seen.error.text else seen.match.string
    text = " ".join(text.partition("Tried to allocate")[2][:4000].split()).partition("Tried to allocate")[0]

    def sizes(*patterns: str) -> list[float]:
        found = (match for pattern in patterns for match in re.finditer(pattern.replace("SIZE", _SIZE), text))
        return [float(match["number"]) * _MIB_IN[match["unit"]] for match in found]

    def size(*patterns: str) -> float | None:
        return next(iter(sizes(*patterns)), None)

    total = size("total capaci?ty of SIZE", "SIZE total capacity")
    free = size("of which SIZE is free", "; SIZE free")
    allocated = size("SIZE is allocated by PyTorch", "SIZE already allocated")
    idle = size("SIZE is reserved by PyTorch but")
    reserved = size("SIZE reserved in total")
    if reserved and allocated:
        idle = max(0, reserved - allocated)
    own = size("this process has SIZE")
    if own is None and allocated is not None:
        # In a container torch cannot tell which process it is. Take the smallest that is as large as torch's memory.
        listed = sizes(r"Process \d{1,10} has SIZE")
        own = min((held for held in listed if held >= allocated + (idle or 0)), default=max(listed, default=None))
    others = max(0, total - free - own) if total and free is not None and own is not None else None
    return Figures(size("^SIZE"), total, free, allocated, idle, size("SIZE allowed"), others)


def in_units(mib: float | None) -> str:
    """Return a size in MiB as text, in MiB or GiB."""
    size = mib or 0
    if size >= 1024:
        return f"{size / 1024:,.1f} GiB"
    return f"{size:,.1f} MiB" if size < 10 else f"{size:,.0f} MiB"


def explain(figures: Figures) -> list[str]:
    """Return a sentence on the kind of shortage; empty if the kind is unknown."""
    asked, total = in_units(figures.requested), in_units(figures.total)
    outside = (figures.total or 0) - (figures.free or 0) - (figures.allocated or 0) - (figures.idle or 0)
    full = f"The card is full: {asked} was asked for, and {in_units(figures.free)} of {total} was free."
    if figures.others is None and figures.allocated is not None and outside > (figures.total or 0) / 4:
        full += f" {in_units(outside)} is held outside torch's allocator, perhaps by another process."
    sentences = {
        "oversized": f"One request, for {asked}, is larger than the whole card ({total}).",
        "other-process": f"Other processes hold {in_units(figures.others)} of this card's {total}.",
        "fragmentation": f"Fragmentation: torch holds {in_units(figures.idle)} unused, but no piece of {asked}.",
        "capped": f"The card has room, but this process is capped at {in_units(figures.allowed)}.",
        "full": full,
    }
    return [sentences[figures.shortage]] if figures.shortage else []


def advice_from_figures(report: Report, figures: Figures) -> tuple[list[str], list[str]]:
    """Return the first step that the figures call for, if there is one, and its caution."""
    if figures.shortage == "other-process":
        return [MAKE_ROOM], []
    if figures.shortage == "capped":
        return ["Raise or remove the cap, which `torch.cuda.set_per_process_memory_fraction` sets."], []
    if figures.shortage == "oversized":
        return ["Shrink what sets that tensor's size, such as the length, the batch or an image's resolution."], []
    allocator = [report.setting(name).value for name in ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")]
    if figures.shortage != "fragmentation" or "expandable_segments:True" in str(allocator):
        return [], []
    caution = (
        "With tensor parallelism, expandable segments can crash custom all-reduce: add `--disable-custom-all-reduce`."
    )
    cautions = [caution] if (report.parallel_size("tensor").number or 1) > 1 else []
    return ["Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`."], cautions


def lower_the_fraction(report: Report, figures: Figures) -> tuple[str, float | None]:
    """Return the advice to lower the memory fraction, and the new fraction if the current one is known."""
    lacking = max(0, (figures.requested or 0) - (figures.free or 0))
    # The request that failed is seldom the last, so this leaves twice what it lacked.
    step = max(_LEAST_STEP, math.ceil(200 * lacking / figures.total) / 100 if figures.total else 0)
    given = share_in(report.setting("mem_fraction_static")) if report.engine == "sglang" else memory_share(report)
    flag = by_engine(report, "`--gpu-memory-utilization`", "`--mem-fraction-static`")
    lower = round(given - step, 2) if given else None
    if (1 - step if lower is None else lower) < _LEAST_FRACTION:
        return f"Lower {flag}, which moves memory from the KV cache to everything else.", None
    gain = f", which takes {in_units(step * figures.total)} from the KV cache" if figures.total else ""
    if given and lower:
        return f"Lower {flag} from {given:.3g} to {lower:g}{gain}.", lower
    return f"Lower {flag} by {step:g}{gain}.", None
