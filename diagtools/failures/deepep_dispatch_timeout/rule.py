from diagtools.rules import Assessment, Failure, Report, Signature, sight

_TIMEOUT = Signature(
    "deepep-timeout", ("DeepEP error: ",), r"DeepEP error: (?:CPU recv timeout|timeout \(dispatch CPU\))"
)
# A progress bar that has not reached its end, or SGLang's notice that a compile begins.
_COMPILING = Signature(
    "deepgemm-compiling",
    ("DeepGEMM warmup:", "Entering DeepGEMM JIT"),
    r"^(?:DeepGEMM warmup: {1,3}\d{1,2}%|Entering DeepGEMM JIT Pre-Compile session)",
)


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _TIMEOUT)
    if seen is None:
        return None
    compiling = [quote for quote in report.quoted(_COMPILING.name) if not quote.survived][-1:]
    precompile = (
        "Compile DeepGEMM first, on every node: `python -m sglang.compile_deep_gemm` with the server's arguments."
        if report.engine == "sglang"
        else "Keep DeepGEMM's cache between starts, on every node, so that no rank compiles while others wait."
    )
    peers = "Read the other ranks' logs, on every node: one that died or stalled gives the same error here."
    details = []
    if compiling:
        details.append("DeepGEMM was warming up, which SGLang says takes 10 to 20 minutes with an empty cache.")
    return Assessment(
        seen=seen,
        quotes=compiling,
        details=details,
        advice=[precompile, peers] if compiling else [peers, precompile],
        values={"deepgemm_warming_up": bool(compiling)},
    )


FAILURE = Failure(
    id="deepep-dispatch-timeout",
    title="A rank reached DeepEP's dispatch too late",
    cause="DeepEP waits 100 s for the other ranks, a limit that is fixed when it is compiled.",
    links=(
        "https://github.com/sgl-project/sglang/issues/15598",
        "https://github.com/sgl-project/sglang/pull/23185",
        "https://github.com/deepseek-ai/DeepEP/pull/678",
    ),
    assess=assess,
    signatures=(_TIMEOUT, _COMPILING),
    supersedes=("engine-hang-watchdog",),
    why_no_reproducer="it needs two GPUs with DeepEP",
)
