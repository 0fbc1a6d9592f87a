"""Lines by which an engine says that it gave something up or chose a kernel. They are read, never traced."""

from __future__ import annotations

from dataclasses import dataclass

from diagtools.facts.fact import Quote
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature


@dataclass(frozen=True)
class Fallback:
    """`outcome` is None where the pattern's group `chosen` names it, or else the traced decision that it `amends`."""

    id: str
    title: str
    outcome: str | None
    note: str
    words: tuple[str, ...]
    pattern: str
    amends: str | None = None  # the traced decision whose choice this line leads up to


FALLBACKS = (
    Fallback(
        "custom-allreduce",
        "Custom all-reduce",
        "off",
        "Another all-reduce takes its place, as a rule NCCL's.",
        ("educe is disabled", "educeV2 is disabled", "Custom collectives are disabled", "Setup Custom allreduce"),
        r"^(?:Custom(?: a|A)ll[Rr]educe(?:V2)? is disabled"
        r"|Custom collectives are disabled|Setup Custom allreduce failed)",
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
        r"^(?:Failed to initialize FlashInfer (?:All Reduce )?workspace(?: \(backend=\w{1,20}\))?: "
        r"|FlashInfer All Reduce is disabled|Skipping FlashInfer MNNVL allreduce workspace)",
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
        r"^(?:Cannot use FlashAttention(?:-2)? backend|Some attention backends are not valid .{0,2000}?Reasons: \{\w"
        r"|--block-size \d{1,9} precluded higher-priority .{0,300}?Using (?P<chosen>[A-Z0-9_]{1,40}) instead)",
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
        "The backends before it in the list were passed over.",
        ("backend out of potential backends: [",),
        # The first of the list is no fallback.
        r"^Using '?(?P<chosen>[\w -]{1,40}?)'? \w{1,20} MoE backend out of potential backends: \['(?!(?P=chosen)')",
    ),
    Fallback(
        "moe-kernels",
        "MoE kernels",
        None,
        "From vLLM's table of the backends that it selected, which does not say what was passed over.",
        ("moe       | ", "moe    | ", "moe   | "),
        r"^moe +\| +\d{1,5} \| (?P<chosen>\w{1,80})",
    ),
    *(
        Fallback(
            f"{kind.lower()}-kernels",
            f"{kind} weights",
            "marlin",
            f"The weights stay in {kind}, but the arithmetic is not, which can be slower.",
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
        r"^FlashInfer (?:is not available\. Falling back|is available, but it is not enabled\. Falling back"
        r"|top-p/top-k sampling unavailable|version >= [\d.]{1,10} required\. Falling back)",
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
    """The last line of each kind, with its outcome. `observed` is what the log says of the traced decisions."""
    found: dict[str, tuple[Fallback, Quote, str]] = {}
    quotes = [quote for quote in report.quotes if quote.signature in _BY_SIGNATURE]
    for quote in sorted(quotes, key=lambda quote: quote.place.line):
        signature, fallback = _BY_SIGNATURE[quote.signature]
        settled, match = observed.get(fallback.amends or ""), signature.search(quote.text)
        # A fixed outcome gives way to a traced decision that the log settles: a later attempt may have worked.
        if match is None or (fallback.outcome and settled):
            continue
        if outcome := fallback.outcome or match["chosen"] or settled:
            found[fallback.id] = fallback, quote, outcome
    return list(found.values())


def is_fallback(report: Report, quote: Quote | None) -> bool:
    """Whether this line says that the error which it quotes was caught."""
    return quote is not None and any(
        other.place == quote.place and other.signature in _BY_SIGNATURE for other in report.quotes
    )
