"""The attention backend, whether it uses TRTLLM's kernels, and the page size that the kernels get."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from packaging.version import Version

from diagtools.analysis.decisions import shared_inputs
from diagtools.analysis.decisions.choice import Choice
from diagtools.analysis.decisions.trace import Input, Stage, Walk
from diagtools.analysis.settings.renamed import ATTENTION_BACKEND, USE_TRTLLM_ATTENTION
from diagtools.engines.decision_table import NotProbedError, look_up
from diagtools.facts.fact import Fact, Quote
from diagtools.facts.hybrid_layout import CHECKPOINT_STRIDE, PAGE_LIMIT, kernel_page, layout
from diagtools.facts.model_shapes import attention_kind, hybrid_model_named
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature

BOTH, DECODE, SMALL, NO = "always", "for decode", "up to 256 tokens", "no"
OVER_LIMIT = f"over the kernel's {PAGE_LIMIT}"
STAGES = {
    "backend": Stage("Which backend?", ("FLASHINFER", "FLASH_ATTN")),
    "trtllm": Stage("Are TRTLLM's kernels used?", (BOTH, DECODE, SMALL, NO)),
    "block": Stage("How many tokens are in a KV block?"),
    "page": Stage("What page does the kernel see?"),
}
_NOT_TRACED = "not traced"
# These are read from vLLM's source by hand, since the probes parse no command, build no model and run no batch.
_HYBRID_CACHING_FROM = Version("0.28.0")  # a hybrid model caches prefixes by default
_ONE_STRIDE_FROM = Version("0.35.0")  # the usual linear-attention kernels save their state at the same stride
_DCP_FROM = Version("0.11.1")  # decode context parallelism rules TRTLLM out,
_DCP_WITH_TRTLLM_FROM = Version("0.26.0")  # and later only some of its kernels


def _inputs(report: Report, release: Version) -> dict[str, Input]:
    named = [report.setting("architecture"), report.setting("model")]
    model = next((fact for fact in named if attention_kind(fact.value or "")), None)
    kind = attention_kind(model.value or "") if model else None
    basis = (
        Fact(kind, model.place, "inferred", "from the model's name")
        if model
        else Fact(None, note="the model is not one that we know")
    )
    hybrid = hybrid_model_named(model.value or "") if model else None
    cache, logged = report.setting("kv_cache_dtype"), report.logged.get("block_size")
    return {
        "backend": shared_inputs.given(
            "attention backend", ATTENTION_BACKEND.read(report), None, (_NOT_TRACED,), _backend_name
        ),
        "kind": Input(
            "model's attention", basis, (kind,) if kind else ("standard", "MLA"), "Ask for the model's `config.json`."
        ),
        "hybrid": shared_inputs.known("model", model or basis, hybrid),
        "gpu": shared_inputs.capability(report),
        "flashinfer": shared_inputs.flashinfer(report, release),
        "dtype": shared_inputs.given("dtype", report.setting("dtype"), "auto", ()),
        "cache": shared_inputs.given("kv_cache_dtype", cache, "auto", ("fp8",)),
        "forced": shared_inputs.switch(report, USE_TRTLLM_ATTENTION, None),
        "invariant": shared_inputs.switch(report, "VLLM_BATCH_INVARIANT"),
        "dcp": shared_inputs.number(report, "decode_context_parallel_size", 1, (2,)),
        "tp": shared_inputs.parallel_size(report, "tensor", (2, 4, 8)),
        "speculative": shared_inputs.number(report, "speculative_config.num_speculative_tokens", 0, ()),
        "caching": shared_inputs.switch(report, "enable_prefix_caching", release >= _HYBRID_CACHING_FROM),
        "gdn": shared_inputs.given("gdn_prefill_backend", report.setting("gdn_prefill_backend"), None, ()),
        "state": shared_inputs.given("mamba_ssm_cache_dtype", report.setting("mamba_ssm_cache_dtype"), "auto", ()),
        "block": shared_inputs.number(report, "block_size", None, ()),
        "block_is_logged": shared_inputs.known(
            "block_size", logged or Fact(None), bool(report.quoted("hybrid-block")) and "block_size" not in report.given
        ),
    }


def _backend_name(fact: Fact) -> str | None:
    """Return the backend's name, also from an enum's repr or an early name of the V1 engine.

    >>> _backend_name(Fact("_Backend.FLASH_ATTN_VLLM_V1"))
    'FLASH_ATTN'
    """
    match = re.fullmatch(r"(?:\w+\.)?(?P<name>[A-Za-z]\w{2,40}?)(?:_VLLM_V1)?", fact.value or "")
    return match["name"].upper() if match and match["name"] != "unknown" else None


def _walk(walk: Walk, release: Version) -> str:
    if walk.peek("kind") == "none":
        walk.notes.append("By its name the model has no attention layers.")
        return "unknown"
    requested = walk["backend"]
    backend = walk.answer("backend", _default_backend(walk, release) if requested in (None, "AUTO") else requested)
    if backend == _NOT_TRACED:
        return "unknown"
    if backend not in ("FLASHINFER", "FLASH_ATTN"):
        return backend
    trtllm = walk.answer("trtllm", _trtllm(walk, release)) if backend == "FLASHINFER" else NO
    block = _block(walk, release, backend)
    if walk.answer("block", str(block or _NOT_TRACED)) == _NOT_TRACED:
        return backend
    assert block
    walk.answer("page", _page(walk, release, backend, block, uses_trtllm=trtllm != NO))
    return backend


def _ask(walk: Walk, question: str, release: Version, **derived: Callable[[], object]) -> str:
    """An input that the table lacks leaves one step untraced. The backend can still be known."""
    try:
        return walk.ask(question, release, is_hybrid=lambda: walk["hybrid"] is not None, **derived)
    except NotProbedError:
        return _NOT_TRACED


def _default_backend(walk: Walk, release: Version) -> str:
    if walk["kind"] not in ("standard", "hybrid"):
        walk.notes.append("The default backend is traced only for standard attention: not for MLA, sinks or Gemma.")
        return _NOT_TRACED
    if "float32" in walk.peek("dtype"):
        return _NOT_TRACED
    return _ask(walk, "attention default", release, installed=lambda: walk["flashinfer"] is not None)


def _trtllm(walk: Walk, release: Version) -> str:
    used = _ask(walk, "attention trtllm", release)
    if used in (NO, _NOT_TRACED):
        return used
    walk.notes.append(
        "We assume that TRTLLM's binaries are available, "
        "and that the query head count is a multiple of the KV head count."
    )
    if release >= _DCP_FROM and walk["dcp"] > 1:
        return NO if release < _DCP_WITH_TRTLLM_FROM else _NOT_TRACED
    return used


def _page(walk: Walk, release: Version, backend: str, block: int, *, uses_trtllm: bool) -> str:
    largest = _ask(
        walk,
        "attention largest page",
        release,
        chosen=lambda: backend,
    )
    if largest == "never split" and uses_trtllm and block > PAGE_LIMIT:
        return f"{block}, {OVER_LIMIT}"
    if largest in ("never split", "any"):
        return str(block)
    if largest == _NOT_TRACED:
        return largest
    return str(kernel_page(block, int(largest)) or _NOT_TRACED)


def _block(walk: Walk, release: Version, backend: str) -> int | None:
    model = walk.peek("hybrid")
    if walk.peek("block_is_logged") or (model is None and walk["kind"] == "standard"):
        return int(walk["block"] or 16)
    if model is None or walk.peek("state") != "auto":
        return None
    model = walk["hybrid"]
    asked = walk["block"] or 16
    least = _ask(walk, "hybrid_block alignment", release, chosen=lambda: backend)
    if least == _NOT_TRACED:
        return None
    alignment = int(least)
    if look_up("hybrid_block is a multiple of the block asked for", release) == "yes":
        alignment = max(alignment, asked)
    if walk.ask("hybrid_block follows the state's checkpoints", release) == "yes":
        # The block is also a multiple of the stride at which the linear-attention kernel can save its state.
        if release < _ONE_STRIDE_FROM or walk["gdn"] == "cutedsl":
            walk.notes.append(
                "With prefix caching the block depends on the linear-attention kernel, which is not traced."
            )
            return None
        alignment = math.lcm(alignment, CHECKPOINT_STRIDE)
    walk.notes.append(f"{model.name}'s shape is assumed.")
    tp = walk["tp"]
    bytes_per_value = 1 if walk["cache"].startswith("fp8") else 2
    return int(max(asked, layout(model, tp, bytes_per_value, walk["speculative"], alignment).block))


_OLD_NAMES = {
    "FlashInfer": "FLASHINFER",
    "Flash Attention": "FLASH_ATTN",
    "Triton": "TRITON_ATTN",
    "FlexAttention": "FLEX_ATTENTION",
    "XFormers": "XFORMERS",
    "Tree Attention": "TREE_ATTN",
    "Cutlass MLA": "CUTLASS_MLA",
    "FlashInfer MLA": "FLASHINFER_MLA",
    "FlashAttention MLA": "FLASH_ATTN_MLA",
    "FlashMLA": "FLASHMLA",
    "Triton MLA": "TRITON_MLA",
    "Sparse MLA": "FLASHMLA_SPARSE",
}
# `_observed` has samples of both patterns.
_CHOSEN = (
    r"Using (?:"
    r"AttentionBackendEnum\.(?P<member>[A-Z0-9_]+) backend\."  # the enum's member
    r"|(?P<selected>[A-Z0-9_]+) attention backend out of potential"  # one of a list
    r"|(?P<bare>(?:FLASH|TRITON|FLEX|CUTLASS)[A-Z0-9_]*) backend\.$"  # the name alone
    rf"|(?P<old>{'|'.join(_OLD_NAMES)}) backend"  # a name in words,
    r"(?:\.$| on V1| with HND| for .* on V1)"  # and how such a line goes on
    r")"
)
# A row of the table `Backends selected for ...`. State-space layers, indexers and encoders have rows there too.
_ROW = (
    r"attention +\| +(?P<layers>\d{1,5}) \| "  # the kind of layer, and how many there are
    r"(?![A-Z0-9_]{0,40}?(?:INDEX|_SWA))"  # not an indexer or a sliding window
    r"(?P<name>(?:FLASH|TRITON|FLEX|CUTLASS|TOKENSPEED|TURBOQUANT)[A-Z0-9_]{0,40})"  # the backend
    r"(?: \[[^\]]{0,100}\])? +\| "  # its details, if any
    r"(?!.{0,200}?(?:visual|vision|audio|encoder))"  # not an encoder's layers
)


def _layers(quote: Quote) -> int:
    """A draft model has a table of its own, so the row with the most layers is the model's."""
    row = re.match(_ROW, quote.text)
    return int(row["layers"]) if row else 0


def _observed(quote: Quote) -> str | None:
    """Return the backend that a log line names.

    >>> from diagtools.facts.fact import Place
    >>> def observed(line):
    ...     return _observed(Quote("attention-chosen", line, Place("log", 1)))
    >>> observed("Using AttentionBackendEnum.TRITON_ATTN backend.")
    'TRITON_ATTN'
    >>> observed("Using FLASHINFER attention backend out of potential backends: ['FLASHINFER'].")
    'FLASHINFER'
    >>> observed("Using FLASH_ATTN backend."), observed("Using Flash Attention backend on V1 engine.")
    ('FLASH_ATTN', 'FLASH_ATTN')
    >>> observed("attention |    12 | FLASHINFER [kv_cache=fp8] | model.layers.0-11.attn")
    'FLASHINFER'
    """
    if row := re.match(_ROW, quote.text):
        return row["name"]
    chosen = re.match(_CHOSEN, quote.text)
    if chosen is None:
        return None
    return chosen["member"] or chosen["selected"] or chosen["bare"] or _OLD_NAMES[chosen["old"]]


def _detail(walk: Walk) -> str:
    page = walk.answers.get("page")
    return walk.outcome + (f" with a page of {page[0]}" if page else "")


_SIGNATURE = Signature(
    "attention-chosen",
    (" backend.", " backend out of", " backend on V1", " backend with HND", " backend for ", "attention | "),
    f"^(?:{_CHOSEN}|{_ROW})",
)
CHOICE = Choice("attention", "Attention", STAGES, _inputs, _walk, _SIGNATURE, _observed, weight=_layers, detail=_detail)
