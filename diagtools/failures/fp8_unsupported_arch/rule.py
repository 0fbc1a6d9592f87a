from diagtools.rules import UNKNOWN, Assessment, Condition, Fact, Failure, GpuScenario, Report, Signature, sight
from diagtools.rules.backends import ATTENTION_CHOICE, decide
from diagtools.rules.cuda_versions import dotted
from diagtools.rules.launch_flags import ATTENTION_BACKEND

# Matches: ValueError: type fp8e4nv not supported in this architecture.
_NO_E4M3 = Signature(
    "fp8-unsupported",
    ("fp8e4nv",),
    r"type fp8e4nv not supported in this architecture"  # Triton
    r"|fp8e4nv data type is not supported on CUDA arch"
    r"|(?P<cache>native FP8 \(fp8e4nv\) requires SM89"  # the engine's own check of the KV cache
    r"|KV cache needs native fp8e4nv)",
)
_ADA = (8, 9)
_E4M3 = ("fp8", "fp8_e4m3")


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _NO_E4M3, behind=r"CompilationError|at \d{1,5}:\d{1,5}:")
    cache = report.setting("kv_cache_dtype")
    # On AMD the message lists its own FP8 types.
    if (seen is None and cache.value not in _E4M3) or (seen and "fp8e4b8" in seen.match.string):
        return None
    gpu = min(
        (gpu for gpu in report.gpus_in_use if gpu.capability), key=lambda gpu: gpu.capability or _ADA, default=None
    )
    capability = gpu.capability if gpu else None
    conditions = []
    if gpu and capability:
        origin = gpu.fact("compute_capability").origin
        conditions.append(Condition("The GPU is older than Ada (8.9)", capability < _ADA, gpu.name, origin, gpu.place))
    if seen is None:
        if not (capability and capability < _ADA):
            return None
        conditions += [
            Condition.present("The KV cache is FP8 E4M3", cache),
            Condition.on("Attention runs on Triton", _backend(report), lambda name: name.lower().startswith("triton")),
        ]
    return Assessment(
        seen=seen,
        conditions=conditions,
        advice=_advice(cache.value, refused_by_engine=bool(seen and seen.match["cache"])),
        values={"compute_capability": dotted(capability) if capability else None},
    )


def _backend(report: Report) -> Fact:
    named = report.setting("attention_backend") if report.engine == "sglang" else ATTENTION_BACKEND.read(report)
    if named.value or report.engine != "vllm":
        return named
    chosen = decide(ATTENTION_CHOICE, report).outcome
    return UNKNOWN if chosen == "unknown" else Fact(chosen, origin="inferred", note="vLLM's own choice")


def _advice(cache: str | None, *, refused_by_engine: bool) -> list[str]:
    drop = "Drop `--kv-cache-dtype`, so that the KV cache is not quantised."
    e5m2 = "Or try `--kv-cache-dtype fp8_e5m2` on FlashInfer attention; vLLM refuses that with most FP8 checkpoints."
    weights = "Use a checkpoint that is not FP8, such as an AWQ, GPTQ or 16-bit one."
    if refused_by_engine or cache in _E4M3:
        return [drop, e5m2]
    return [weights] if cache else [weights, "If the KV cache is FP8, drop `--kv-cache-dtype` first."]


FAILURE = Failure(
    id="fp8-unsupported-arch",
    title="FP8 reaches a Triton kernel on a GPU older than Ada",
    cause="Triton has the FP8 E4M3 type (`fp8e4nv`) only from compute capability 8.9 on, and the checkpoint or the "
    "KV cache uses it.",
    links=("https://github.com/vllm-project/vllm/issues/26431", "https://github.com/vllm-project/vllm/issues/18182"),
    assess=assess,
    predicts=True,
    signatures=(_NO_E4M3,),
    risk_only=True,
    version_note="It is the GPU's limit, in every release.",
    depends_on=("gpus", "kv_cache_dtype", *ATTENTION_BACKEND.names),
    gpu_scenario=GpuScenario(
        broken_with={"dtype": "fp8_e4m3"}, fixed_with={"dtype": "fp8_e5m2"}, oldest_gpu=(7, 5), contrast="workaround"
    ),
)
