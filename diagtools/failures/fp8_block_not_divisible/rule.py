import math
from typing import Any

from packaging.version import Version

from diagtools.rules import Assessment, Condition, Fact, Failure, Report, Scenario, Signature, may_predict, sight
from diagtools.rules.models import fp8_expert_width
from diagtools.rules.releases import vllm_release

_REFINES_FROM = "0.29.0"
_BLOCK, _FINEST_BLOCK = 128, 32
# Matches: Weight input_size_per_partition = 64 is not divisible by weight quantization block_k = 128.
_SHARD = Signature(
    "fp8-block-shard",
    ("is not divisible by weight quantization block",),
    r"(?P<layer>gate's and up's weight|down's weight"  # experts
    r"|input_size_per_partition|output_partition_size)"  # a dense layer or a shared expert
    r" = (?P<shard>[1-9]\d{0,6})"
    r" is not divisible by weight quantization block_[nk]"
    r" = (?P<block>[1-9]\d{0,3})\b",
)
# SGLang's check of the experts.
# Matches: (moe_intermediate_size=1536 / moe_tp_size=8) % weight_block_size_n=128 == 0
_WHOLE = Signature(
    "fp8-block-width",
    ("% weight_block_size_n=",),
    r"\(moe_intermediate_size=(?P<width>[1-9]\d{0,6})"  # before it is split
    r" / moe_tp_size=(?P<ways>[1-9]\d{0,3})\)"
    r" % weight_block_size_n=(?P<block>[1-9]\d{0,3}) == 0",
)


def assess(report: Report) -> Assessment | None:
    if seen := sight(report, _SHARD):
        shard, experts = int(seen.match["shard"]), seen.match["layer"].endswith("weight")
        ways, engine = _ways(report, experts=experts), report.engine
    elif seen := sight(report, _WHOLE):
        ways, experts, engine = int(seen.match["ways"]), True, "sglang"
        shard = int(seen.match["width"]) // ways
    else:
        return _prediction(report) if may_predict(report) else None
    block = int(seen.match["block"])
    if shard % block == 0:
        return None
    return Assessment(seen=seen, **_remedy(report, engine, shard, block, ways, experts=experts))


def _ways(report: Report, *, experts: bool) -> int | None:
    """Into how many parts the layer is cut. Without expert parallelism, vLLM cuts experts across DP ranks too."""
    if report.engine == "sglang":
        size = _first_number(report, "tp_size", "tp", "tensor_parallel_size")
        groups = _first_number(report, "ep_size", "ep", "expert_parallel_size")
        return size if not experts or (groups or 1) == 1 else None
    if experts and report.setting("enable_expert_parallel").switch:
        return 1
    size = report.setting("tensor_parallel_size").number
    return size if not experts or (report.parallel_size("data").number or 1) == 1 else None


def _first_number(report: Report, *names: str) -> int | None:
    """Return the first of these settings that is a number other than 0."""
    return next((number for name in names if (number := report.setting(name).number)), None)


def _remedy(
    report: Report, engine: str | None, shard: int, block: int, ways: int | None, *, experts: bool
) -> dict[str, Any]:
    fewer = block // math.gcd(shard, block)
    size = ways // fewer if ways and ways % fewer == 0 else None
    tp, pp = ("--tp", "--pp-size") if engine == "sglang" else ("--tensor-parallel-size", "--pipeline-parallel-size")
    advice = []
    whole_fits = experts and (ways is None or shard * ways % block == 0)
    if whole_fits and engine == "sglang":
        advice.append(
            f"Add `--ep {fewer}`, which keeps whole blocks together." if size else "Set `--ep` equal to `--tp`."
        )
    elif whole_fits:
        in_sglang = "" if engine else " In SGLang it is `--ep`."
        advice.append(f"Add `--enable-expert-parallel`, which keeps each expert whole.{in_sglang}")
    if size and ways:
        stages = fewer * (report.setting("pipeline_parallel_size").number or 1)
        advice.append(f"Use `{tp} {size}`, for parts of {shard * fewer}; `{pp} {stages}` keeps every GPU in use.")
    elif ways is None:
        advice.append(f"Cut the layer into {fewer} times fewer parts: lower `{tp}`, for parts of {shard * fewer}.")
    else:
        advice.append("No lower tensor parallel size gives whole blocks: use a checkpoint with another quantisation.")
    release = vllm_release(report)
    if experts and engine == "vllm" and release and release < Version(_REFINES_FROM) and shard % _FINEST_BLOCK == 0:
        advice.append(f"Or upgrade: from {_REFINES_FROM}, vLLM's `fp8` method splits the experts' blocks to fit.")
    whole = f"{shard * ways} ÷ {ways} = " if ways else ""
    return {
        "advice": advice,
        "details": [f"Each GPU's part is {whole}{shard} wide, which is {shard / block:g} blocks of {block}."],
        "values": {"shard": shard, "block": block, "tensor_parallel_size_that_divides": size},
    }


def _prediction(report: Report) -> Assessment | None:
    name = report.setting("model")
    width = fp8_expert_width(name.value or "") if report.engine == "vllm" and report.launches else None
    if width is None or not report.shows_launch or report.setting("enable_expert_parallel").value is not None:
        return None
    ways, release = _ways(report, experts=True), vllm_release(report)
    if not (ways and release and release < Version(_REFINES_FROM)) or width % ways or width // ways % _BLOCK == 0:
        return None
    shape = Fact(name.value, name.place, "inferred", "its shape is assumed")
    conditions = [
        Condition.present(f"The experts are {width} wide, in FP8 blocks of {_BLOCK}", shape),
        Condition.present("Tensor parallelism cuts through a block", report.setting("tensor_parallel_size")),
    ]
    return Assessment(conditions=conditions, **_remedy(report, "vllm", width // ways, _BLOCK, ways, experts=True))


FAILURE = Failure(
    id="fp8-block-not-divisible",
    title="Tensor parallelism cuts through an FP8 weight block",
    cause="A block-quantised checkpoint has one scale for each block of weights, so each GPU's part of a layer "
    "must be a whole number of blocks.",
    links=("https://github.com/vllm-project/vllm/issues/17569", "https://github.com/vllm-project/vllm/pull/48173"),
    assess=assess,
    signatures=(_SHARD, _WHOLE),
    any_platform=True,
    predicts=True,
    depends_on=("model", "tensor_parallel_size", "data_parallel_size", "enable_expert_parallel"),
    scenario=Scenario("vllm", broken="0.27.0", fixed="0.29.0", contrast="release"),
)
