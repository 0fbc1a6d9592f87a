from diagtools.rules import Affected, Assessment, Condition, Failure, Report, Scenario, Sighting, Signature
from diagtools.rules.installation import sight_uncaught
from diagtools.rules.releases import released_between, upgrade_flashinfer, version_fact

AFFECTED = Affected("flashinfer-python", first="0.2.6", fixed="0.7.1")
# Matches: AttributeError: /lib/tilelang/lib/libcudart_stub.so: undefined symbol: cudaDeviceReset
STUB_BOUND = Signature(
    "cudart-stub-bound", ("libcudart_stub.so",), r"libcudart_stub\.so: undefined symbol: cudaDeviceReset\b"
)
_BY_FLASHINFER = "FlashInfer made the lookup"


def assess(report: Report) -> Assessment | None:
    seen = sight_uncaught(report, STUB_BOUND)
    if seen is None:
        return _caught(report)
    by_flashinfer = _is_raised_in_flashinfer(seen)
    if by_flashinfer is False:
        return None
    return Assessment(seen=seen, conditions=[Condition(_BY_FLASHINFER, by_flashinfer)], advice=_advice(report))


def _is_raised_in_flashinfer(seen: Sighting) -> bool | None:
    """vLLM has a lookup of its own with the same fault, which no FlashInfer fixes. The last frames are ctypes'."""
    callers = [frame for frame in seen.frames if frame.package]
    if not callers:
        return None
    return callers[-1].file.endswith("comm/cuda_ipc.py")


def _caught(report: Report) -> Assessment | None:
    """An engine that caught the error goes on, so it is listed as a risk and never as the cause of a crash."""
    for quote in report.quoted(STUB_BOUND.name):
        if quote.text.startswith("Failed to initialize FlashInfer"):
            return Assessment(
                conditions=[Condition("The log shows that FlashInfer bound the stub", True, place=quote.place)],
                quotes=[quote],
                details=["The engine caught the error, and went on without FlashInfer's all-reduce."],
                advice=_advice(report),
            )
    return None


def _advice(report: Report) -> list[str]:
    advice = [
        upgrade_flashinfer(report, AFFECTED.fixed),
        "Or upgrade tilelang to 0.1.12 or later, which gives the stub another name.",
    ]
    # Later releases look for the library at the first call, when the stub is there whatever the order.
    if released_between(version_fact(report, AFFECTED.package), AFFECTED.first, "0.6.14"):
        advice.append("To stay on these builds, import `flashinfer.comm` before tilelang in every process.")
    return advice


FAILURE = Failure(
    id="cudart-stub-shadowing",
    title="FlashInfer takes tilelang's stub for the CUDA runtime",
    cause="It binds the first loaded library with `libcudart` in its path, and tilelang's stub lacks a function.",
    affected=(AFFECTED,),
    links=(
        "https://github.com/flashinfer-ai/flashinfer/issues/3676",
        "https://github.com/tile-ai/tilelang/pull/2541",
        "https://github.com/sgl-project/sglang/pull/30874",
    ),
    assess=assess,
    predicts=True,
    risk_only=True,
    signatures=(STUB_BOUND,),
    depends_on=("tilelang",),
    scenario=Scenario("flashinfer-python", broken="0.7.0.post1", fixed="0.7.1", contrast="release"),
)
