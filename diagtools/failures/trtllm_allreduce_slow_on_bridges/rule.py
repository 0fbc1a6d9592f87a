from diagtools.rules import Assessment, Condition, Fact, Failure, Report, listing
from diagtools.rules.backends import ALLREDUCE_CHOICE, decide
from diagtools.rules.collectives import ALLREDUCE_INPUTS, fusion_off
from diagtools.rules.hardware import PCIE_CARD, fabric_of, multicast_of


def assess(report: Report) -> Assessment | None:
    if report.platform not in ("cuda", None):
        return None
    decision = decide(ALLREDUCE_CHOICE, report)
    if decision.observed:
        backend = Fact(decision.outcome, decision.evidence.place if decision.evidence else None)
    elif decision.outcome != "unknown" or (decision.possible and "trtllm" not in decision.possible):
        backend = Fact(listing(decision.possible, "or"), origin="inferred", note="from the all-reduce trace")
    else:
        backend = Fact(None, note="the all-reduce trace has an unknown input")
    conditions = [
        Condition.on("Fused all-reduce runs on TRTLLM", backend, lambda name: name == "trtllm"),
        Condition.on("The GPUs are joined by NVLink bridges", _bridges(report), lambda value: value == "yes"),
    ]
    return Assessment(
        conditions=conditions,
        advice=[
            f"Turn the fusion off: {fusion_off(report)}.",
            "To see whether the fusion helps on this machine, run `diagtools bench allreduce-rmsnorm` there.",
        ],
        details=["Reported, not measured by us: 10 times slower than no fusion on H100 NVL, and 34 times on H200 NVL."],
    )


def _bridges(report: Report) -> Fact:
    """A board of SXM cards may lack a switch too, but the slowness was reported on PCIe cards only."""
    gpus, fabric = report.gpus_in_use, fabric_of(report.environment)
    if multicast_of(report).value == "present" or fabric.kind in ("nvswitch", "pcie", "single-gpu"):
        return Fact("no", origin="inferred")
    if fabric.kind == "bridged-islands" or (fabric.kind and any(PCIE_CARD.search(gpu.name) for gpu in gpus)):
        return Fact("yes", report.topology.place if report.topology else None, "inferred", "from the matrix")
    if any(" NVL" in gpu.name for gpu in gpus):
        return Fact("yes", gpus[0].place, "inferred", "NVL cards are sold with bridges")
    return (
        Fact("no", origin="inferred") if gpus and fabric.kind else Fact(None, note="the report has no topology matrix")
    )


FAILURE = Failure(
    id="trtllm-allreduce-slow-on-bridges",
    title="TRTLLM's fused all-reduce may be far slower than no fusion on bridged NVLink",
    cause="Without an NVSwitch vLLM runs the fused all-reduce on FlashInfer's TRTLLM kernels, whatever that costs.",
    links=("https://github.com/vllm-project/vllm/issues/48071", "https://github.com/vllm-project/vllm/pull/48075"),
    assess=assess,
    predicts=True,
    engines=("vllm",),
    version_note="No release is known to fix it.",
    why_no_reproducer="it needs bridged GPUs, where `diagtools bench allreduce-rmsnorm` measures it",
    depends_on=ALLREDUCE_INPUTS,
)
