import re

from diagtools.rules import Assessment, Condition, Failure, Report, Sighting, Signature, may_predict, sight
from diagtools.rules.hardware import NCCL_CUDA_ERROR, NCCL_SYSTEM_ERROR

# Matches: MNNVL (cliqueSize 8) is available but not working on this system. Check the IMEX channel configuration
_NCCL = Signature(
    "mnnvl-not-working",
    ("MNNVL (cliqueSize",),
    r"MNNVL \(cliqueSize \d{1,5}\) "
    r"is available but not (?:working|supported) on this system"
    r"(?P<channel>\. Check the IMEX channel)?",  # the other wording names no channel
)
_REFUSAL = r"(?:CUDA_ERROR_NOT_PERMITTED|operation not permitted)"
# Matches: cuMemCreate failed with CUDA_ERROR_NOT_PERMITTED
_REFUSED = Signature(
    "fabric-memory-refused",
    ("cuMemCreate",),
    rf"cuMemCreate.{{0,200}}?(?:{_REFUSAL}|failed: 800\b)"  # the call, then the error
    rf"|{_REFUSAL}.{{0,200}}?cuMemCreate",  # or the error first
)
_SWITCH = "NCCL_MNNVL_ENABLE"
_QUESTION = "No IMEX channel is accessible"
_CHANNEL = (
    "Give the process a channel in `/dev/nvidia-caps-imex-channels`: pass the host's into the container, "
    "or make one with `mknod` and the major number that `/proc/devices` lists for it."
)
_DAEMON = "Check with `nvidia-imex-ctl -N` that the IMEX service joins all the nodes."
_GIVE_UP = f"Or set `{_SWITCH}=0`, and NCCL uses the network between nodes, which is slower."


def assess(report: Report) -> Assessment | None:
    channels = report.system.fact("imex_channels")
    none_usable = Condition.on(_QUESTION, channels, lambda count: count == "0")
    if seen := sight(report, _NCCL, behind=f"{NCCL_SYSTEM_ERROR}|{NCCL_CUDA_ERROR}"):
        if seen.match["channel"]:
            return Assessment([none_usable] if channels.value else [], [_CHANNEL, _GIVE_UP], seen)
        # NCCL's other wording is for a handle that it could not share, which a channel alone does not fix.
        return Assessment([Condition(_QUESTION, None)], [_DAEMON, _CHANNEL, _GIVE_UP], seen)
    if seen := _refused(report):
        return Assessment([none_usable], [_CHANNEL], seen)
    if not none_usable.holds or report.setting(_SWITCH).switch is False or not may_predict(report):
        return None
    # An HGX board offers fabric handles too, but NCCL takes them only in a rack whose NVLink joins the nodes.
    in_rack = next((gpu for gpu in report.gpus_in_use if re.search(r"\bGB[23]00\b", gpu.name)), None)
    if in_rack is None or in_rack.fact("fabric_state").value != "completed" or (report.nodes.number or 1) < 2:
        return None
    conditions = [
        Condition("NVLink joins this node to others", True, in_rack.name, "inferred", in_rack.place),
        Condition.present("The run spans nodes", report.nodes),
        none_usable,
    ]
    return Assessment(conditions, [_CHANNEL, _GIVE_UP])


def _refused(report: Report) -> Sighting | None:
    """Libraries try a fabric handle first and then another kind, so only an error counts."""
    seen = sight(report, _REFUSED)
    if seen is None or seen.error:
        return seen
    is_logged_as_an_error = seen.quote is not None and seen.quote.level in ("ERROR", "CRITICAL")
    return seen if is_logged_as_an_error else None


FAILURE = Failure(
    id="imex-channel-missing",
    title="Fabric memory is advertised, but no IMEX channel is accessible",
    cause="Memory that is shared over NVLink between nodes needs an IMEX channel. The GPU claims support without one.",
    links=("https://github.com/NVIDIA/nccl/issues/1925", "https://github.com/microsoft/mscclpp/issues/467"),
    assess=assess,
    predicts=True,
    signatures=(_NCCL, _REFUSED),
    why_no_reproducer="NCCL asks for a channel only on several nodes that NVLink joins",
    depends_on=("gpus", "imex_channels", "nnodes", _SWITCH),
)
