"""Log lines in which an engine says that it turned something off or chose a kernel. They are read, never traced."""

from __future__ import annotations

from dataclasses import dataclass

from diagtools.facts.fact import Quote
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature


@dataclass(frozen=True)
class Fallback:
    """One kind of log line that reports a fallback.

    If `outcome` is None, the pattern's group `chosen` gives it, or else the traced decision that it `amends`.
    """

    id: str
    title: str
    outcome: str | None
    note: str
    words: tuple[str, ...]
    pattern: str
    amends: str | None = None  # the traced decision whose choice this line leads up to


def _starts_with_any(*patterns: str) -> str:
    return f"^(?:{'|'.join(patterns)})"


FALLBACKS = (
    Fallback(
        "custom-allreduce",
        "Custom all-reduce",
        "off",
        "Another all-reduce takes its place, usually NCCL's.",
        ("educe is disabled", "educeV2 is disabled", "Custom collectives are disabled", "Setup Custom allreduce"),
        # Matches: Custom allreduce is disabled because it's not supported on more than two PCIe-only GPUs.
        _starts_with_any(
            r"Custom(?: a|A)ll[Rr]educe(?:V2)? is disabled",
            r"Custom collectives are disabled",
            r"Setup Custom allreduce failed",
        ),
    ),
    Fallback(
        "symm-mem",
        "Symmetric memory",
        "off",
        "It only speeds up all-reduces of some sizes.",
        ("SymmMemCommunicator: ",),
        r"^(?:Torch)?SymmMemCommunicator: .{0,400}?(?:not available|not supported|initialization failed)",
    ),
    Fallback(
        "flashinfer-allreduce",
        "FlashInfer all-reduce",
        "off",
        "The error in that line was caught. Another all-reduce takes its place, unless a fused one is compiled in.",
        ("Failed to initialize FlashInfer", "FlashInfer All Reduce is disabled", "Skipping FlashInfer MNNVL"),
        # Matches: Failed to initialize FlashInfer workspace (backend=trtllm): invalid argument
        _starts_with_any(
            r"Failed to initialize FlashInfer (?:All Reduce )?workspace(?: \(backend=\w{1,20}\))?: ",
            r"FlashInfer All Reduce is disabled",
            r"Skipping FlashInfer MNNVL allreduce workspace",
        ),
        amends="allreduce",
    ),
    Fallback(
        "flashinfer-allreduce",
        "FlashInfer all-reduce",
        "trtllm",
        "The MNNVL backend needs NVLink multicast.",
        ("falling back to trtllm backend",),
        r"^FlashInfer mnnvl allreduce .{0,120}?falling back to trtllm backend",
        amends="allreduce",
    ),
    Fallback(
        "nvls",
        "NVLink SHARP",
        "off",
        "NCCL 2.27 and 2.28 go on without it. From 2.29 the same fault is fatal: see `nvls-multicast-bind`.",
        ("Proceeding without NVLS",),
        r"Failed to bind NVLink SHARP .{0,200}?Proceeding without NVLS support",
    ),
    Fallback(
        "nccl-host-memory",
        "NCCL's host buffers",
        "/dev/shm",
        "They now count against the size of `/dev/shm`.",
        ("cuMem host allocations do not",),
        r"NCCL INFO cuMem host allocations do not appear to be working",
    ),
    Fallback(
        "start-method",
        "Worker start",
        "spawn",
        "A script that starts the engine then needs an `if __name__ == '__main__':` guard.",
        ("the `spawn` multiprocessing", "the spawn multiprocessing"),
        r"^(?:CUDA was previously initialized\. )?We must use the `?spawn`? multiprocessing start method",
    ),
    Fallback(
        "attention-fallback",
        "Attention fallback",
        None,
        "The backends that the line names do not suit this model, GPU or setting.",
        ("Cannot use FlashAttention", "Some attention backends are not valid", "precluded higher-priority"),
        # Matches: --block-size 8 precluded higher-priority backend(s) FLASH_ATTN. Using FLEX_ATTENTION instead
        _starts_with_any(
            r"Cannot use FlashAttention(?:-2)? backend",
            r"Some attention backends are not valid .{0,2000}?Reasons: \{\w",
            r"--block-size \d{1,9} precluded higher-priority .{0,300}?Using (?P<chosen>[A-Z0-9_]{1,40}) instead",
        ),
        amends="attention",
    ),
    Fallback(
        "attention-fallback",
        "Attention fallback",
        "triton",
        "FlashAttention 3 does not take this KV cache type.",
        ("Setting attention backend to triton",),
        r"^FlashAttention3 only supports fp8_e4m3 if using FP8; Setting attention backend to triton",
    ),
    Fallback(
        "moe-backend",
        "MoE kernels",
        None,
        "The backends before it in the list were skipped.",
        ("backend out of potential backends: [",),
        # Matches: Using 'MARLIN' NvFp4 MoE backend out of potential backends: ['FLASHINFER_TRTLLM', 'MARLIN'].
        r"^Using '?(?P<chosen>[\w -]{1,40}?)'? "  # the backend
        r"\w{1,20} MoE backend out of potential backends: "  # the weights' type
        r"\['(?!(?P=chosen)')",  # the first in the list is not a fallback
    ),
    Fallback(
        "moe-kernels",
        "MoE kernels",
        None,
        "This comes from vLLM's table of selected backends, which does not say what was skipped.",
        ("moe       | ", "moe    | ", "moe   | "),
        r"^moe +\| +\d{1,5} \| (?P<chosen>\w{1,80})",
    ),
    *(
        Fallback(
            f"{kind.lower()}-kernels",
            f"{kind} weights",
            "marlin",
            f"The weights stay in {kind}, but are not computed in {kind}, which can be slower.",
            (f"native support for {kind}",),
            rf"^Your GPU does not have native support for {kind} computation",
        )
        for kind in ("FP4", "FP8")
    ),
    Fallback(
        "flashinfer-sampler",
        "FlashInfer sampler",
        "off",
        "vLLM's own top-p and top-k sampling is used.",
        ("PyTorch-native implementation of top-p", "top-p/top-k sampling unavailable", "to default sampling impl"),
        # Matches: FlashInfer is not available. Falling back to the PyTorch-native implementation of top-p
        _starts_with_any(
            r"FlashInfer is not available\. Falling back",
            r"FlashInfer is available, but it is not enabled\. Falling back",
            r"FlashInfer top-p/top-k sampling unavailable",
            r"FlashInfer version >= [\d.]{1,10} required\. Falling back",
        ),
    ),
    Fallback(
        "flashinfer-kernels",
        "FlashInfer kernels",
        "off",
        "vLLM picks other backends. With nvcc and ninja, or with `flashinfer-cubin`, it can use FlashInfer's.",
        ("FlashInfer kernels are disabled",),
        r"^FlashInfer kernels are disabled: ",
    ),
)
SIGNATURES = tuple(
    Signature(f"fallback-{fallback.id}-{fallback.outcome or 'chosen'}", fallback.words, fallback.pattern)
    for fallback in FALLBACKS
)
_BY_SIGNATURE = {
    signature.name: (signature, fallback) for signature, fallback in zip(SIGNATURES, FALLBACKS, strict=True)
}


def fallbacks_in(report: Report, observed: dict[str, str | None]) -> list[tuple[Fallback, Quote, str]]:
    """Return each kind of fallback in the log, with its last line and its outcome.

    `observed` is what the log says about the traced decisions.
    """
    found: dict[str, tuple[Fallback, Quote, str]] = {}
    quotes = [quote for quote in report.quotes if quote.signature in _BY_SIGNATURE]
    for quote in sorted(quotes, key=lambda quote: quote.place.line):
        signature, fallback = _BY_SIGNATURE[quote.signature]
        settled = observed.get(fallback.amends or "")
        match = signature.search(quote.text)
        # If the log shows how the traced choice ended, skip a fixed outcome: a later attempt may have worked.
        if match is None or (fallback.outcome and settled):
            continue
        if outcome := fallback.outcome or match["chosen"] or settled:
            found[fallback.id] = fallback, quote, outcome
    return list(found.values())


def is_fallback(report: Report, quote: Quote | None) -> bool:
    """Return whether the quoted line reports a fallback, which means that any error in it was caught."""
    return quote is not None and any(
        other.place == quote.place and other.signature in _BY_SIGNATURE for other in report.quotes
    )
