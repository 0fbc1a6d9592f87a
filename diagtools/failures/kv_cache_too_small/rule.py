import math
import re
from typing import Any

from packaging.version import Version

from diagtools.rules import (
    Assessment,
    Condition,
    Fact,
    Failure,
    LaunchScenario,
    Report,
    Scenario,
    Sighting,
    Signature,
    may_predict,
    sight,
)
from diagtools.rules.memory import gpus_of_launch, memory_share, share_in
from diagtools.rules.models import dense_model_named
from diagtools.rules.releases import parse_version

_GIB = 2**30
_HIGHEST_SHARE = 0.95  # above it, CUDA graphs and warm-up tend to run out of memory
_NUMBER = r"(?P<number>\d{1,9}(?:\.\d{1,4})?)"
# Matches: the model's max seq len (131072), (16.0 GiB KV cache is needed
_VLLM = Signature(
    "kv-cache-too-small",
    ("KV cache is needed", "can be stored in KV cache", "No available memory for the cache blocks"),
    r"max seq len \(\d{1,9}\)"
    r"(?:, \(?[\d.]{1,14} GiB KV cache is needed"
    r"| is larger than the maximum number of tokens)"  # the older wording
    r"|No available memory for the cache blocks",  # nothing at all is left
)
# Matches: Not enough memory. Please try to increase --mem-fraction-static.
_SGLANG = Signature(
    "kv-cache-too-small-sglang",
    ("Please try to increase --mem-fraction-static", "leave no GPU memory for the KV cache"),
    r"Not enough memory\. Please try to increase --mem-fraction-static"
    r"|Loaded weights leave no GPU memory for the KV",
)
# With any of these, the table's shape no longer says what the launch needs.
_RESHAPING = (
    *("quantization", "cpu_offload_gb", "offload_", "kv_cache_memory", "num_gpu_blocks_override", "hf_", "rope_"),
    *("decode_context_parallel", "prefill_context_parallel", "runner", "task", "convert", "revision", "load_format"),
)
_MORE_ROOM = "Or make room: more GPUs in tensor parallel, or a quantised checkpoint."


def assess(report: Report) -> Assessment | None:
    if seen := sight(report, _VLLM):
        return _in_vllm(report, seen)
    if seen := sight(report, _SGLANG):
        return _in_sglang(report, seen)
    return _prediction(report) if may_predict(report) else None


def _number(pattern: str, text: str) -> float | None:
    """Return the number that stands where the pattern has `#`, or None if the pattern is not in the text."""
    found = re.search(pattern.replace("#", _NUMBER), text)
    return float(found["number"]) if found else None


def _in_vllm(report: Report, seen: Sighting) -> Assessment:
    text = seen.message
    asked = _number(r"max seq len \(#\)", text)
    fits = _number(r"(?:estimated maximum model length is |stored in KV cache \()#[.)]", text)
    needed = _number(r"\(# GiB KV cache is needed", text)
    left = _number(r"KV cache memory \(# GiB", text)
    values: dict[str, Any] = {
        "max_model_len": int(asked) if asked else asked,
        "max_model_len_that_fits": int(fits) if fits else fits,
        "needed_gib": needed,
        "available_gib": left,
    }
    advice, details = [], []
    if fits:
        version = parse_version(report.system.package("vllm").value)
        automatic = " `--max-model-len auto` finds it at each start." if version and version >= Version("0.14") else ""
        advice.append(f"Pass `--max-model-len {fits:.0f}` or less.{automatic}")
    if needed is not None and left is not None:
        details.append(f"One request of {asked or 0:,.0f} tokens needs {needed:g} GiB, and {left:g} GiB is left.")
    elif asked is None:
        details.append("Nothing at all is left after the weights and the profiling run.")
    more, values["gpu_memory_utilization"] = _more_memory(report, text, needed - left if needed and left else None)
    advice += more
    if asked is None:
        advice.append("Lower `--max-num-batched-tokens` and `--max-num-seqs`, which size the profiling run.")
    elif not fits:
        advice.append(f"Pass a `--max-model-len` below {asked:.0f}.")
    if needed and left and needed / 2 <= left and report.setting("kv_cache_dtype").value == "auto":
        capabilities = [gpu.capability for gpu in report.gpus_in_use]
        if capabilities and all(level and level >= (8, 9) for level in capabilities):
            advice.append("`--kv-cache-dtype fp8` halves what attention layers need, at some cost in accuracy.")
    return Assessment(seen=seen, details=details, values=values, advice=[*advice, _MORE_ROOM])


def _more_memory(report: Report, text: str, lacking_gib: float | None) -> tuple[list[str], float | None]:
    """How to enlarge the cache, and the share that would suffice."""
    by = f" by {lacking_gib:.2f} GiB or more" if lacking_gib else ""
    if "VLLM_CPU_KVCACHE_SPACE" in text or report.setting("VLLM_CPU_KVCACHE_SPACE").value:
        return [f"Raise `VLLM_CPU_KVCACHE_SPACE`{by}."], None
    for name in ("num_gpu_blocks_override", "kv_cache_memory_bytes", "kv_cache_memory"):
        if report.setting(name).value not in (None, "None"):
            return [f"Raise `--{name.replace('_', '-')}`{by}: it sets the cache's size, whatever the share."], None
    share = _number(r"`gpu_memory_utilization`=#", text) or memory_share(report)
    total = _total_gib(report)
    if "already takes all device memory" in text or (share and share >= _HIGHEST_SHARE):
        return [], None
    if share and total and lacking_gib:
        enough = math.ceil(100 * (share + (lacking_gib + 0.05) / total)) / 100
        if enough > _HIGHEST_SHARE:
            return [], None
        return [f"To keep the length, raise the share from {share:g}: `--gpu-memory-utilization {enough:g}`."], enough
    now = f" from {share:g}" if share else ""
    lacks = f", if that adds the {lacking_gib:.2f} GiB that each GPU is missing" if lacking_gib else ""
    return [f"Raise `--gpu-memory-utilization`{now}, up to about {_HIGHEST_SHARE}{lacks}."], None


def _total_gib(report: Report) -> float | None:
    """Return the smallest GPU's memory, a little under what is printed, since the driver keeps some."""
    sizes = []
    for gpu in report.gpus_in_use:
        named = re.search(r"\b(?P<gb>\d{2,3}) ?GB\b", gpu.name)
        mib = gpu.fact("memory_total_mib").number
        if mib:
            sizes.append(mib / 1024)
        else:
            sizes.append(int(named["gb"]) if named else 0)
    return 0.98 * min(sizes, default=0) or None


def _in_sglang(report: Report, seen: Sighting) -> Assessment:
    text = seen.message
    share = _number(r"mem[-_]fraction[-_]static=#", text) or share_in(report.setting("mem_fraction_static"))
    least = _number(r"--mem-fraction-static above #", text)
    now = f" from {share:g}" if share else ""
    if least and least < _HIGHEST_SHARE:
        advice = [f"Raise `--mem-fraction-static`{now} to well above {least:g}, where the cache would be empty."]
    elif max(least or 0, share or 0) >= _HIGHEST_SHARE:
        advice = ["No share is high enough: use more GPUs (`--tp`) or a quantised checkpoint."]
    else:
        advice = [f"Raise `--mem-fraction-static`{now}, up to about {_HIGHEST_SHARE}.", _MORE_ROOM]
    return Assessment(
        seen=seen,
        details=["Nothing at all is left after the weights."],
        values={"mem_fraction_static": share, "least_mem_fraction_static": least},
        advice=[*advice, "Stop any other process that holds memory on these GPUs."],
    )


def _prediction(report: Report) -> Assessment | None:
    """Predict the failure from a lower bound on the need, which leaves out activations and CUDA graphs."""
    name = report.setting("model")
    model = dense_model_named(name.value or "") if report.launches and report.engine == "vllm" else None
    if model is None or any(key.startswith(_RESHAPING) for key in report.launch_settings):
        return None
    gpus = gpus_of_launch(report)
    total = min((gpu.fact("memory_total_mib").number or 0 for gpu in gpus), default=0) * 2**20
    given = report.setting("max_model_len")
    length = given.number if given.value or given.place else model.context
    cache = report.setting("kv_cache_dtype").value or "auto"
    if not (total and length and report.shows_launch) or cache not in ("auto", "fp8", "fp8_e4m3", "fp8_e5m2"):
        return None
    tensor, stages = (report.setting(f"{kind}_parallel_size").number or 1 for kind in ("tensor", "pipeline"))
    weights = model.weight_bytes / (tensor * stages)
    token = model.kv_bytes_per_token / (min(tensor, model.kv_heads) * stages * (1 if cache == "auto" else 2))
    left = (memory_share(report) or 1) * total - weights
    if length * token <= left:
        return None
    most = max(0, int(left / token))
    sums = f"{weights / _GIB:.1f} GiB of weights and {length * token / _GIB:.1f} GiB of KV cache on each GPU"
    shape = Fact(name.value, name.place, "inferred", "its shape is assumed")
    if most:
        shorter = f"Pass a `--max-model-len` well below {most}, which is the limit before activations are counted."
        advice = [shorter, _MORE_ROOM]
    else:
        advice = ["The weights alone do not fit: use more GPUs in tensor parallel, or a quantised checkpoint."]
    return Assessment(
        conditions=[Condition.present("The weights and one full-length request exceed vLLM's share", shape)],
        details=[f"{length:,} tokens need at least {sums}, of {(left + weights) / _GIB:.1f} GiB."],
        values={"max_model_len": length, "max_model_len_at_most": most},
        advice=advice,
    )


FAILURE = Failure(
    id="kv-cache-too-small",
    title="The KV cache cannot hold one request of full length",
    cause="The KV cache gets what is left of the engine's share of the GPU after the weights. The engine refuses to "
    "start unless the longest allowed request fits in it.",
    links=(
        "https://github.com/vllm-project/vllm/issues/27508",
        "https://github.com/vllm-project/vllm/issues/2418",
        "https://github.com/sgl-project/sglang/issues/4330",
    ),
    assess=assess,
    signatures=(_VLLM, _SGLANG),
    any_platform=True,
    predicts=True,
    depends_on=("gpus", "model", "max_model_len", "gpu_memory_utilization", "kv_cache_dtype", "tensor_parallel_size"),
    scenario=Scenario(
        "vllm",
        broken="0.27.0",
        broken_with={"max_model_len": 131072},
        fixed_with={"max_model_len": 49152},
        contrast="workaround",
    ),
    launch_scenario=LaunchScenario(
        "vllm",
        broken="0.26.0",
        command="vllm serve llama-8b --max-model-len $max_model_len",
        gpu="1 x NVIDIA GeForce RTX 4090",
        broken_with={"max_model_len": 131072},
        fixed_with={"max_model_len": 32768},
        contrast="workaround",
    ),
)
