from diagtools.rules import (
    Assessment,
    Condition,
    Failure,
    Report,
    Scenario,
    Sighting,
    Signature,
    code,
    may_predict,
    sight,
)
from diagtools.rules.installation import prebuilt_kernels
from diagtools.rules.releases import released_between

# Matches: flashinfer-cubin version (0.6.13) does not match flashinfer version (0.6.14).
MISMATCH = Signature(
    "flashinfer-companion-version",
    ("does not match flashinfer",),
    r"(?P<package>flashinfer-(?:cubin|jit-cache))"
    r" version \((?P<theirs>[\w.+!]{1,60})\)"  # that package's version
    r" does not match flashinfer version \((?P<own>[\w.+!]{1,60})\)",
)
_UNNUMBERED = "0.0.0+unknown"


def assess(report: Report) -> Assessment | None:
    seen = sight(report, MISMATCH)
    # From 0.7.2 the same words are part of a warning, and FlashInfer goes on without the package.
    if seen and "Ignoring incompatible" not in seen.match.string:
        return _assessment(report, seen, [], seen.match["package"], seen.match["theirs"], seen.match["own"])
    flashinfer = report.system.package("flashinfer-python")
    if not (flashinfer.value and may_predict(report)) or report.setting("FLASHINFER_DISABLE_VERSION_CHECK").value:
        return None
    for package in ("flashinfer-cubin", "flashinfer-jit-cache"):
        theirs = report.system.package(package)
        if theirs.value and _is_refused(report, package, theirs.value, flashinfer.value):
            differs = Condition.present(f"`{package}` is not {code(flashinfer.value, 40)}", theirs)
            return _assessment(report, None, [differs], package, theirs.value, flashinfer.value)
    return None


def _is_refused(report: Report, package: str, theirs: str, own: str) -> bool:
    """Return whether FlashInfer refuses that package, as flashinfer/jit/env.py decides it in that release."""
    flashinfer = report.system.package("flashinfer-python")
    theirs, own = theirs.partition("+")[0], own.partition("+")[0]
    if theirs == own or not released_between(flashinfer, "0.4.0", "0.7.2"):
        return False
    if package == "flashinfer-cubin":
        return not (report.setting("FLASHINFER_CUBIN_DIR").value and released_between(flashinfer, "0.6.16"))
    return not (theirs.startswith(own) and released_between(flashinfer, "0.4.0", "0.7.0"))


def _assessment(
    report: Report, seen: Sighting | None, conditions: list[Condition], package: str, theirs: str, own: str
) -> Assessment:
    instead = "download its kernels" if package == "flashinfer-cubin" else "compile its kernels, which needs nvcc,"
    remove = f"Run `pip uninstall {package}`. FlashInfer will then {instead} at first use."
    replace = f"{prebuilt_kernels(report, package, own)}, if you want the kernels in advance."
    if own == _UNNUMBERED:
        replace = "FlashInfer is imported from a source tree that was never built. Install it, or run from elsewhere."
    return Assessment(
        seen=seen,
        conditions=conditions,
        details=[f"`{package}` is {code(theirs, 60)}, and `flashinfer-python` is {code(own, 60)}."],
        # The commands that download kernels import FlashInfer, which the stale package prevents.
        advice=[remove, replace],
        cautions=["`FLASHINFER_DISABLE_VERSION_CHECK=1` only hides the error: the other version's kernels get used."],
        values={"package": package, "package_version": theirs, "flashinfer_version": own},
    )


FAILURE = Failure(
    id="flashinfer-package-version-mismatch",
    title="FlashInfer's kernel package is of another version",
    cause="An upgrade left `flashinfer-cubin` or `flashinfer-jit-cache` behind, and FlashInfer refuses to import.",
    links=(
        "https://github.com/vllm-project/vllm/issues/49804",
        "https://github.com/flashinfer-ai/flashinfer/issues/4781",
        "https://github.com/flashinfer-ai/flashinfer/issues/4337",
    ),
    assess=assess,
    predicts=True,
    signatures=(MISMATCH,),
    version_note="FlashInfer 0.4.0 to 0.7.1 raise it; from 0.7.2 the package is ignored with a warning.",
    scenario=Scenario(
        "flashinfer-python",
        "0.6.13",
        broken_with={"cubin": "stale"},
        fixed_with={"cubin": "matching"},
        contrast="workaround",
    ),
    depends_on=("flashinfer-python", "flashinfer-cubin", "flashinfer-jit-cache", "FLASHINFER_DISABLE_VERSION_CHECK"),
    covers=("flashinfer-companion",),
)
