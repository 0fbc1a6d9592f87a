from diagtools.rules import Affected, Assessment, Condition, Failure, Report, Scenario, Signature
from diagtools.rules.releases import upgrade_flashinfer

AFFECTED = Affected("flashinfer-python", first="0.2.10", fixed="0.6.15")
# No setting of an engine leads here, so the evidence is the reporter's own code.
# Matches: output = trtllm_fp4_block_scale_moe(
CALL = Signature("fp4-moe-call", ("trtllm_fp4_block_scale_moe(",), r"\btrtllm_fp4_block_scale_moe\(")
# Matches: do_finalize=False,
UNFINALIZED = Signature("fp4-moe-unfinalized", ("do_finalize",), r"\bdo_finalize ?= ?False\b")
# Matches: routing_logits = torch.randn(4, 256, dtype=torch.float32)
FLOAT32_LOGITS = Signature(
    "fp4-moe-float32-logits",
    ("routing_logits",),
    r"\brouting_logits ?= ?(?:(?!routing_bias).){0,200}?"  # the bias is often float32 too, and does no harm
    r"(?:\btorch\.float(?:32)?\b|\.float\(\))(?!.{0,200}bfloat16)",
)


def assess(report: Report) -> Assessment | None:
    # The call also shows in the traceback of any error that it raises, which this failure does not explain.
    if report.root_error or not (report.quoted(CALL.name) and report.quoted(UNFINALIZED.name)):
        return None
    unfinalized = report.quoted(UNFINALIZED.name)[0]
    logits = report.quoted(FLOAT32_LOGITS.name)[:1]
    return Assessment(
        conditions=[
            Condition("`trtllm_fp4_block_scale_moe` is called with `do_finalize=False`", True, place=unfinalized.place),
            Condition("The routing logits are float32", True if logits else None),
        ],
        quotes=[unfinalized, *logits],
        advice=[
            upgrade_flashinfer(report, AFFECTED.fixed),
            "To stay on this build, read the weights as `weights.view(torch.bfloat16).view(-1, top_k)[:num_tokens]`, "
            "or pass `do_finalize=True`.",
        ],
        cautions=["`.to(torch.bfloat16)` does not restore the weights: it converts the wrong numbers."],
    )


FAILURE = Failure(
    id="fp4-moe-weights-dtype",
    title="FlashInfer's FP4 MoE returns bfloat16 weights marked as float32, silently",
    cause="It allocates the expert weights in the dtype of the routing logits, and its kernel always writes bfloat16.",
    affected=(AFFECTED,),
    links=("https://github.com/flashinfer-ai/flashinfer/pull/3644", "https://github.com/sgl-project/sglang/pull/33618"),
    assess=assess,
    predicts=True,
    is_silent=True,
    signatures=(CALL, UNFINALIZED, FLOAT32_LOGITS),
    scenario=Scenario("flashinfer-python", broken="0.6.14", fixed="0.6.15", contrast="release"),
)
