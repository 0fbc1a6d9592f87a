from diagtools.rules import (
    Assessment,
    Condition,
    Failure,
    Report,
    Scenario,
    Sighting,
    Signature,
    all_hold,
    gpu_condition,
    may_predict,
    sight,
)
from diagtools.rules.installation import prebuilt_kernels
from diagtools.rules.launch_flags import USE_TRTLLM_ATTENTION
from diagtools.rules.releases import released_between, version_fact

GAVE_UP = Signature(
    "cubin-download-gave-up", ("Max retries reached. Download failed",), r"Max retries reached\. Download failed"
)
# Matches: Downloading https://example.org/kernel.cubin: attempt 1 failed: 403 Client Error
ATTEMPT = Signature(
    "cubin-download-attempt",
    (": attempt ",),
    r"Downloading \S{1,600}?(?:\.cubin|\.h|checksums\.txt)"  # the file's address
    r": attempt \d{1,2} failed: "
    r"(?:(?P<status>[45]\d\d) \w+ Error)?",  # only if the server answered
)
# Matches: AssertionError: BatchedGemmEnums.h not found
MISSING = Signature(
    "cubin-missing",
    ("Artifact not found locally", "Failed to get checksums.txt", ".h not found"),
    r"(?P<forbidden>Artifact not found locally: )"  # downloads are turned off
    r"|Failed to get checksums\.txt"
    r"|\b(?:flashinferMetaInfo|BatchedGemm\w{1,20}|Gemm(?:Interface|Options|GatedActOptions)|SfLayoutDecl)"  # a header
    r"\.h not found",
)
# What the native code says when it is handed no kernel.
# Matches: RuntimeError: Failed to load cubin
_ENDINGS = (
    r"Failed to load cubin"
    r"|[Cc]ubin.{0,80}?(?:not found|empty)"
    r"|CUDA_ERROR_INVALID_IMAGE|kernel image is invalid"  # CUDA's name for the error, and its text
)
_NO_DOWNLOAD = "FLASHINFER_NO_DOWNLOAD"


def assess(report: Report) -> Assessment | None:
    attempts = report.quoted(ATTEMPT.name)[-1:]
    seen = sight(report, MISSING)
    if seen is None and (gave_up := sight(report, GAVE_UP, behind=_ENDINGS)):
        seen = gave_up if attempts or "flashinfer" in gave_up.match.string else None
    if seen is None:
        return _predict(report)
    attempt = ATTEMPT.search(attempts[0].text) if attempts else None
    status = int(attempt["status"]) if attempt and attempt["status"] else None
    return Assessment(
        seen=seen,
        quotes=attempts,
        details=[f"The server was reached, and answered HTTP {status}."] if status else [],
        advice=_advice(report, seen),
        values={"http_status": status},
    )


def _predict(report: Report) -> Assessment | None:
    """No report says whether the machine is offline, but it may say that downloads are off."""
    off = report.setting(_NO_DOWNLOAD)
    if not (off.value and may_predict(report)) or report.setting("FLASHINFER_CUBIN_DIR").value:
        return None
    conditions = [
        Condition.present(f"`{_NO_DOWNLOAD}` is set", off),
        Condition.absent("`flashinfer-cubin` is not installed", report.system.package("flashinfer-cubin")),
        gpu_condition(report, "The GPU is of the SM100 family", 10),
    ]
    obeyed = released_between(version_fact(report, "flashinfer-python"), "0.6.7.post1")
    return Assessment(conditions, _advice(report, None)) if obeyed and all_hold(conditions) else None


def _advice(report: Report, seen: Sighting | None) -> list[str]:
    advice = [f"{prebuilt_kernels(report, 'flashinfer-cubin')}; do that where there is a network."]
    for_headers = seen is not None and seen.match[0].endswith(".h not found")
    if for_headers and released_between(version_fact(report, "flashinfer-python"), "0.6.5", "0.6.7.post1"):
        advice = ["Upgrade FlashInfer and `flashinfer-cubin` to 0.6.8: this release downloads headers even with it."]
    if seen is None or seen.match.groupdict().get("forbidden"):
        advice.append(f"Or unset `{_NO_DOWNLOAD}`.")
    else:
        advice.append("Or set `FLASHINFER_CUBINS_REPOSITORY` to a mirror that this machine can reach.")
    frames = seen.frames if seen else ()
    if report.engine == "vllm" and any("fmha" in frame.function for frame in frames):
        advice.append(f"Or avoid these attention kernels: {USE_TRTLLM_ATTENTION.write('0', report, like='0.26.0')}.")
    return advice


FAILURE = Failure(
    id="cubin-download-offline",
    title="FlashInfer cannot download its TRTLLM kernels",
    cause="Those kernels and their headers are not in the wheel, and are fetched from NVIDIA's server at first use.",
    links=(
        "https://github.com/flashinfer-ai/flashinfer/issues/2941",
        "https://github.com/flashinfer-ai/flashinfer/issues/1352",
        "https://github.com/vllm-project/vllm/pull/38391",
    ),
    assess=assess,
    predicts=True,
    signatures=(GAVE_UP, ATTEMPT, MISSING),
    risk_only=True,
    version_note="Every FlashInfer with TRTLLM kernels downloads those that `flashinfer-cubin` does not supply.",
    scenario=Scenario(
        "flashinfer-python", "0.6.13", broken_with={"status": 403}, fixed_with={"status": 200}, contrast="demonstration"
    ),
    depends_on=("flashinfer-cubin", "FLASHINFER_CUBINS_REPOSITORY", "FLASHINFER_CUBIN_DIR", _NO_DOWNLOAD),
)
