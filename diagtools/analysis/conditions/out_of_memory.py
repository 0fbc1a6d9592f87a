"""What torch's out-of-memory message says of the card, and the advice that follows from its figures."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any, Literal

from diagtools.analysis.conditions.graph_flags import by_engine
from diagtools.analysis.conditions.memory_share import memory_share, share_in
from diagtools.analysis.matching.sighting import Sighting, sight
from diagtools.facts.logged_error import Frame
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature

OUT_OF_MEMORY = Signature(
    "out-of-memory",
    ("CUDA out of memory", "rror: out of memory", "[CUDA]: out of memory", " 'out of memory'"),
    r"CUDA out of memory(?:\. +Tried to allocate| occurred when warming up)|OutOfMemoryError: CUDA out of memory"
    r"|(?:CUDA (?:driver )?[Ee]rror|Triton Error \[CUDA\]): out of memory|Cuda failure (?:2 )?'out of memory'",
)
MAKE_ROOM = "See with `nvidia-smi` what else uses the card. Stop it, or choose another with `CUDA_VISIBLE_DEVICES`."
Shortage = Literal["oversized", "other-process", "fragmentation", "capped", "full"]

_SIZE = r"(\d{1,12}(?:\.\d{1,3})?) ?(bytes|KiB|MiB|GiB)"
_MIB_IN = {"bytes": 2**-20, "KiB": 2**-10, "MiB": 1, "GiB": 2**10}
# Below this it is a sibling rank's context or the allocator's ordinary slack, and no cause.
_NOTABLE_MIB = 1024
_LEAST_STEP, _LEAST_FRACTION = 0.05, 0.3


@dataclass(frozen=True)
class Figures:
    """In MiB. `idle` is what torch has reserved and not handed out; `allowed` is a cap on this process."""

    requested: float | None = None
    total: float | None = None
    free: float | None = None
    allocated: float | None = None
    idle: float | None = None
    allowed: float | None = None
    others: float | None = None

    @property
    def shortage(self) -> Shortage | None:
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
        """A card that is simply full may be so through a bug in the engine, and so may one huge request."""
        return self.shortage in ("other-process", "fragmentation", "capped")

    @property
    def values(self) -> dict[str, Any]:
        sizes = {f"{name}_mib": None if size is None else round(size, 2) for name, size in vars(self).items()}
        return {"shortage": self.shortage, **sizes}


def out_of_memory(report: Report) -> Sighting | None:
    seen = sight(report, OUT_OF_MEMORY, behind="unhandled cuda error")
    if seen and seen.error and "CUDA out of memory" not in seen.match[0]:
        # CUDA has the same words for host memory that it cannot pin.
        calls = " ".join(f"{frame.function} {frame.code}" for frame in seen.error.frames[-2:])
        if re.search("pin_memory|allocate_cpu_cache|_cpu_blocks|cudaHostRegister", calls):
            return None
    return seen


def failing_frames(report: Report, seen: Sighting) -> list[Frame]:
    """The error's own, and those of the wrappers around it, which alone show the outer calls."""
    wrappers = [error for error in report.errors if error.role == "follow-on" and "out of memory" in error.text]
    return [frame for error in (*wrappers, seen.error) if error for frame in error.frames]


def read_figures(seen: Sighting) -> Figures:
    # A paste may have wrapped the message over several lines.
    text = seen.error.text if seen.error and "Tried to allocate" in seen.error.text else seen.match.string
    text = " ".join(text.partition("Tried to allocate")[2][:4000].split()).partition("Tried to allocate")[0]

    def sizes(*patterns: str) -> list[float]:
        found = (match for pattern in patterns for match in re.finditer(pattern.replace("SIZE", _SIZE), text))
        return [float(match[1]) * _MIB_IN[match[2]] for match in found]

    def size(*patterns: str) -> float | None:
        return next(iter(sizes(*patterns)), None)

    total = size("total capaci?ty of SIZE", "SIZE total capacity")
    free = size("of which SIZE is free", "; SIZE free")
    allocated = size("SIZE is allocated by PyTorch", "SIZE already allocated")
    idle, reserved = size("SIZE is reserved by PyTorch but"), size("SIZE reserved in total")
    if reserved and allocated:
        idle = max(0, reserved - allocated)
    own = size("this process has SIZE")
    if own is None and allocated is not None:
        # In a container torch cannot tell its own process id. It is the smallest that can hold what torch does.
        listed = sizes(r"Process \d{1,10} has SIZE")
        own = min((held for held in listed if held >= allocated + (idle or 0)), default=max(listed, default=None))
    others = max(0, total - free - own) if total and free is not None and own is not None else None
    return Figures(size("^SIZE"), total, free, allocated, idle, size("SIZE allowed"), others)


def in_units(mib: float | None) -> str:
    size = mib or 0
    return f"{size / 1024:,.1f} GiB" if size >= 1024 else f"{size:,.{int(size < 10)}f} MiB"


def explain(figures: Figures) -> list[str]:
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
    """The step that comes before any other, if there is one, and its caution."""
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
    parallel = (report.parallel_size("tensor").number or 1) > 1
    return ["Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`."], [caution] * parallel


def lower_the_fraction(report: Report, figures: Figures) -> tuple[str, float | None]:
    """The sentence, and the fraction that it names if the report's own is known."""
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
