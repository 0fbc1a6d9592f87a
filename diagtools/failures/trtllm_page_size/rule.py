import dataclasses
import re
from typing import Any

from diagtools.rules import (
    Affected,
    Assessment,
    Condition,
    Error,
    Fact,
    Failure,
    GpuScenario,
    Report,
    Scenario,
    Signature,
    code,
    error_matching,
    gpu_condition,
    listing,
)
from diagtools.rules.backends import ATTENTION_CHOICE, NO_TRTLLM, known, step_condition, steps_assuming
from diagtools.rules.launch_flags import ATTENTION_BACKEND, USE_TRTLLM_ATTENTION
from diagtools.rules.models import PAGE_LIMIT, HybridModel, Layout, hybrid_model_named, kernel_page, layout

from .message import decode_shape

_LIKE = "0.11.0"
_OVER_LIMIT = r"numTokensPerPage <= 128"
_NOT_A_POWER_OF_2 = r"numTokensPerPage must be (?:0 or )?power of 2"


def assess(report: Report) -> Assessment | None:
    model, model_fact = _model(report)
    hybrid = _hybrid_condition(report, model_fact)
    error = error_matching(report, _OVER_LIMIT)
    if error is None and hybrid.holds:
        # Later FlashInfer words it this way, and any odd --block-size gets the same words.
        error = error_matching(report, _NOT_A_POWER_OF_2)
    shape = decode_shape(error.message) if error else None
    if shape and (shape.page <= PAGE_LIMIT or (not hybrid.holds and _asked_for(report, shape.page))):
        return None  # the check failed on the head size, or on a page that the user chose
    conditions = [hybrid, gpu_condition(report, "The GPU is data-centre Blackwell", 10)]
    if error is None:
        conditions += _would_use_trtllm(report)

    details: list[str] = []
    values: dict[str, Any] = {}
    if shape and error:
        details.append(_decoding(error, dataclasses.astuple(shape)))
        values.update(dataclasses.asdict(shape))
    page = shape.page if shape else report.logged.get("block_size", Fact(None)).number
    if model:
        layouts = [found for found in _possible_layouts(report, model) if page in (None, found.block)]
        details += _derivation(report, model, layouts, page)
        values["layouts"] = list(map(dataclasses.asdict, layouts))
    if page and (split := kernel_page(page)):
        details.append(
            f"The fix keeps the block of {page} and shows it to the kernel as {page // split} pages of {split}."
        )
        values["kernel_page"] = split
    other_backend = ATTENTION_BACKEND.write("FLASH_ATTN", report, like=_LIKE)
    return Assessment(
        error=error,
        quotes=report.quoted("hybrid-block")[-1:],
        conditions=conditions,
        details=details,
        values=values,
        advice=[
            "Upgrade to vLLM 0.11.1 or later.",
            f"To stay on this build, try {other_backend}. Another backend is reported to remove the error; "
            "its output was not checked.",
        ],
        cautions=[
            f"Do not use {USE_TRTLLM_ATTENTION.write('0', report, like=_LIKE)}: it hides the error, but the model "
            "was reported to write gibberish."
        ],
    )


def _model(report: Report) -> tuple[HybridModel | None, Fact]:
    facts = [report.setting("architecture"), report.setting("model")]
    for error in report.errors:
        facts += [Fact(frame.file, error.place) for frame in error.frames]
    for fact in facts:
        if model := hybrid_model_named(fact.value or ""):
            return model, fact
    return None, Fact(None, note="the report names no model that is known to be hybrid")


def _hybrid_condition(report: Report, model: Fact) -> Condition:
    if model.value is None and (logged := report.quoted("hybrid-block")):
        model = Fact("yes", logged[-1].place, "inferred", "the hybrid allocator set the block size")
    return Condition.present("The model is hybrid", model)


def _asked_for(report: Report, page: int) -> bool:
    return report.setting("block_size").number == page


def _would_use_trtllm(report: Report) -> list[Condition]:
    # Whether the model is hybrid is a condition of its own.
    assumed = {"kind": known("model's attention", Fact("standard"), "standard")}
    steps = steps_assuming(ATTENTION_CHOICE, report, assumed, "backend", "trtllm")
    conditions = [
        step_condition(steps.get("backend"), "The attention backend is FlashInfer", lambda name: name == "FLASHINFER"),
        step_condition(steps.get("trtllm"), "It uses TRTLLM's kernels", lambda answer: answer != NO_TRTLLM),
    ]
    if block := report.logged.get("block_size"):
        conditions.append(Condition.over("The block is over 128", block, PAGE_LIMIT))
    sizes = [one.answer for one in report.replayed if one.step in ("block", "page") and one.answer]
    if sizes:
        page = Fact(sizes[-1], origin="measured", note="in the replay")
        conditions.append(Condition.over("The page is over 128", page, PAGE_LIMIT))
    return conditions


def _decoding(error: Error, numbers: tuple[int, ...]) -> str:
    printed = re.search(r"%d(?: ?\d+)+", error.message)
    digits = printed[0] if printed else "%d"
    return f"{code(digits)} is four numbers: head sizes {listing(numbers[:3])}, and a page of {numbers[3]} tokens."


def _possible_layouts(report: Report, model: HybridModel) -> list[Layout]:
    size = report.setting("tensor_parallel_size").number
    cache = report.setting("kv_cache_dtype").value
    speculative = report.setting("speculative_config.num_speculative_tokens").number or 0
    if cache is None:
        widths = [2, 1]
    elif cache.startswith("fp8"):
        widths = [1]
    else:
        widths = [2]
    sizes = [size] if size else [1, 2, 4, 8]
    return [layout(model, tp, width, speculative) for width in widths for tp in sizes]


def _derivation(report: Report, model: HybridModel, layouts: list[Layout], page: int | None) -> list[str]:
    if not layouts:
        return [f"The assumed shape of {model.name} does not give a page of {page} with these settings."]
    first = layouts[0]
    arithmetic = (
        f"At {_describe([first])}, one linear-attention state is {first.state_bytes:,} bytes and one token of "
        f"KV is {first.token_bytes:,}. A page must hold a state: {first.state_bytes / first.token_bytes:g} "
        f"tokens, rounded up to a multiple of 16, is {first.block}."
    )
    if page is None:
        return [f"With {model.name}'s shape (assumed), every TP gives a page over {PAGE_LIMIT}.", arithmetic]
    source = f"{model.name} (shape assumed) gives {page} at {_describe(layouts)}."
    if report.setting("tensor_parallel_size").number is None:
        one_gpu = len(report.visible_gpus or ()) == 1
        source += " The report does not give TP" + ("; one visible GPU points to 1." if one_gpu else ".")
    return [source, arithmetic]


def _describe(layouts: list[Layout]) -> str:
    phrases = []
    for width, cache in ((2, "a 16-bit KV cache"), (1, "an FP8 KV cache")):
        if sizes := [found.tensor_parallel for found in layouts if found.kv_bytes == width]:
            phrases.append(f"TP {listing(sizes, 'or')} with {cache}")
    return ", or ".join(phrases)


FAILURE = Failure(
    id="trtllm-page-size",
    title="A hybrid model's KV page is too large for TRTLLM attention",
    cause="For a hybrid model vLLM enlarges the KV block to fit one linear-attention state, then hands that "
    "whole block to a TRTLLM kernel that takes pages of at most 128 tokens.",
    affected=(Affected("vllm", first="0.10.2", fixed="0.11.1"),),
    links=(
        "https://github.com/vllm-project/vllm/issues/25811",
        "https://github.com/vllm-project/vllm/pull/24486",
        "https://github.com/vllm-project/vllm/pull/27753",
    ),
    assess=assess,
    predicts=True,
    engines=("vllm",),
    depends_on=("gpus", "model", "flashinfer-python", *ATTENTION_BACKEND.names, *USE_TRTLLM_ATTENTION.names),
    signatures=(
        Signature("hybrid-block", ("Setting attention block size",), r"^Setting attention block size to \d+ tokens"),
    ),
    scenario=Scenario("vllm", broken="0.11.0", fixed="0.11.1", contrast="release"),
    gpu_scenario=GpuScenario(
        "vllm", broken="0.11.0", fixed="0.11.1", companions={"flashinfer-python": "0.6.13"}, contrast="release"
    ),
)
