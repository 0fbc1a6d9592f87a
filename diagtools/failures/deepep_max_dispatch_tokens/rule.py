from diagtools.rules import Assessment, Failure, Report, Signature, sight
from diagtools.rules.launch_flags import ALL2ALL_BACKEND
from diagtools.rules.releases import is_before

_ASSERTION = Signature(
    "deepep-too-many-tokens",
    ("<= num_max_dispatch_tokens_per_rank",),
    r"Assertion (?:error|exception) .{0,400}?x\.size\(0\) <= num_max_dispatch_tokens_per_rank",
)
_VARIABLE = "SGLANG_DEEPEP_NUM_MAX_DISPATCH_TOKENS_PER_RANK"
_DEFAULT, _MOST = 128, 1024


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _ASSERTION)
    if seen is None:
        return None
    if report.engine == "vllm":  # it sizes the buffer itself
        other = ALL2ALL_BACKEND.write("deepep_high_throughput", report, like="0.26.0")
        return Assessment((), [f"Use {other}, which has no such limit."], seen)
    given = report.setting(_VARIABLE).number
    limit = given or _DEFAULT
    who = "" if report.engine else "In SGLang: "
    advice = [
        f"{who}Keep each rank's batch, draft tokens included, within {limit}: lower `--max-running-requests` "
        "and the largest CUDA graph batch.",
        f"{who}If prefill hits it, use `--deepep-mode auto`, which keeps low-latency mode for decode.",
    ]
    if limit < _MOST:
        verb = "Upgrade to SGLang 0.4.7 or later, and set" if is_before(report, "sglang", "0.4.7") else "Set"
        advice.insert(0, f"{who}{verb} `{_VARIABLE}={min(2 * limit, _MOST)}`, or up to {_MOST}. It costs GPU memory.")
    details = []
    if report.engine:
        unless = "" if given else ", unless the variable is set"
        details.append(f"The limit is {limit} tokens{unless}.")
    return Assessment((), advice, seen, details=details, values={"limit": given})


FAILURE = Failure(
    id="deepep-max-dispatch-tokens",
    title="A batch is larger than DeepEP's low-latency buffer",
    cause="Low-latency mode sizes its buffer at the start, for a fixed number of tokens from each rank.",
    links=("https://github.com/deepseek-ai/DeepEP/issues/165",),
    assess=assess,
    signatures=(_ASSERTION,),
    why_no_reproducer="it needs two GPUs with DeepEP",
    depends_on=(_VARIABLE,),
)
