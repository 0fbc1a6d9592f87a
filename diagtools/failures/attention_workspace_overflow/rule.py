import re

from diagtools.rules import Assessment, Failure, GpuScenario, Report, Sighting, Signature, code, sight
from diagtools.rules.launch_flags import by_engine
from diagtools.rules.releases import is_before

# Matches: Buffer overflow when allocating memory for batch_tmp_v with size 900 and alignment 16, but only 80 bytes
_OVERFLOW = Signature(
    "workspace-overflow",
    ("Buffer overflow when allocating memory", "in AlignedAlloc", "in AlignedAlloactor"),
    r"(?:Buffer overflow when allocating|Failed to allocate) memory "  # the newer and the older wording
    r"for (?P<buffer>\w{1,80}) with size (?P<needed>\d{1,18})"
    r"(?: and alignment \d{1,6}, but only (?P<left>\d{1,18}) bytes)?"
    r"|Out of workspace memory in AlignedAlloactor",  # the misspelling is upstream's
)
_VLLM, _SGLANG = "VLLM_FLASHINFER_WORKSPACE_BUFFER_SIZE", "SGLANG_FLASHINFER_WORKSPACE_SIZE"
# The buffers that are allocated from the caller's workspace. The wrappers keep their indices in one of their own.
_IN_CALLERS_WORKSPACE = r"_tmp_[vs]$|_partial_(?:o|lse)$|_workspace$"
# The backends that size their own buffer, and read neither variable.
OWN_BUFFERS = ("mla/flashinfer_mla.py", "attention/trtllm_mla_backend.py")
_MIB = 1 << 20
_STEP, _LARGEST_DEFAULT = 128 * _MIB, 512 * _MIB


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _OVERFLOW)
    if seen is None:
        return None
    name = seen.match["buffer"]
    size = int(seen.match["needed"]) if seen.match["needed"] else None
    left = int(seen.match["left"]) if seen.match["left"] else None
    details = []
    if size:
        remaining = f", and {left:,} are left" if left is not None else ""
        details.append(f"{code(name)} needs {size:,} bytes{remaining}.")
    wanted = None
    cautions: list[str] = []
    if name and not re.search(_IN_CALLERS_WORKSPACE, name):
        advice = [f"Lower {by_engine(report, '`--max-num-seqs`', '`--max-running-requests`')}, or the batch's tokens."]
        details.append("That buffer comes from the wrapper's own workspace for indices, which no variable enlarges.")
    elif own := _backend_with_its_own_buffer(seen):
        details.append(f"{code(own)} sizes its own buffer, so the engine's variable for it has no effect here.")
        batch = by_engine(report, "`--max-num-seqs`", "`--max-running-requests`")
        advice = [f"Lower {batch}, or choose another `--attention-backend`.", "Or try the newest release."]
    else:
        wanted = _enough(report, name, size)
        advice, cautions = _advice(report, wanted)
    values = {"buffer": name, "needed_bytes": size, "available_bytes": left, "suggested_bytes": wanted}
    return Assessment(seen=seen, details=details, advice=advice, cautions=cautions, values=values)


def _backend_with_its_own_buffer(seen: Sighting) -> str | None:
    files = [frame.file for frame in seen.frames]
    return next((file.rpartition("/")[2] for file in files if file.endswith(OWN_BUFFERS)), None)


def _enough(report: Report, name: str | None, size: int | None) -> int:
    if size and name and name.endswith("_tmp_v"):
        wanted = size + size // 4  # it is allocated first, and what follows is far smaller
    else:
        wanted = 2 * max(report.setting(_VLLM).number or report.setting(_SGLANG).number or _LARGEST_DEFAULT, size or 0)
    return -(-wanted // _STEP) * _STEP


def _advice(report: Report, wanted: int) -> tuple[list[str], list[str]]:
    size = f"{wanted // _MIB:,} MiB"
    if report.engine is None:
        return [
            f"Give the wrapper a workspace of {size}: `{_VLLM}={wanted}` in vLLM, `{_SGLANG}={wanted}` in SGLang."
        ], []
    if report.engine == "sglang":
        upgrade = "Upgrade to SGLang 0.5.4 or later, and set" if is_before(report, "sglang", "0.5.4") else "Set"
        advice = [
            f"{upgrade} `{_SGLANG}={wanted}` ({size}).",
            "Or choose another `--attention-backend`, such as `triton`.",
        ]
        model = " ".join(report.setting(name).value or "" for name in ("model", "model_path")).strip()
        overridden = not model or re.search("qwen|qwq|mimo", model, re.IGNORECASE)
        caution = "SGLang overwrites that variable with 512 MiB for dense Qwen2 and Qwen3, Qwen3-VL and MiMo."
        cautions = [caution] if overridden and wanted > _LARGEST_DEFAULT else []
        return advice, cautions
    upgrade = "Upgrade to vLLM 0.11.1 or later, and set" if is_before(report, "vllm", "0.11.1") else "Set"
    advice = [f"{upgrade} `{_VLLM}={wanted}` ({size}).", "Or lower `--max-num-batched-tokens` and `--max-num-seqs`."]
    if is_before(report, "vllm", "0.26.0"):
        advice.append("vLLM 0.26.0 sizes the prefill workspace itself.")
    return advice, []


FAILURE = Failure(
    id="attention-workspace-overflow",
    title="FlashInfer's attention workspace is too small for the batch",
    cause="FlashInfer takes its scratch memory from one buffer of fixed size, and this batch's plan needs more. "
    "The card itself may be nearly empty.",
    links=(
        "https://github.com/vllm-project/vllm/issues/25342",
        "https://github.com/vllm-project/vllm/pull/40383",
        "https://github.com/sgl-project/sglang/issues/2102",
    ),
    assess=assess,
    signatures=(_OVERFLOW,),
    version_note="Every FlashInfer release leaves the buffer's size to its caller.",
    depends_on=(_VLLM, _SGLANG),
    gpu_scenario=GpuScenario(
        "flashinfer-python",
        "0.6.13",
        broken_with={"workspace_kib": 1},
        fixed_with={"workspace_kib": 128 << 10},
        oldest_gpu=(8, 0),
        contrast="demonstration",
    ),
)
