import re

from diagtools.rules import Assessment, Condition, Failure, Report, Signature, code, sight
from diagtools.rules.hardware import is_lost, ranges

_RESET = "Drain the GPU and reset it with `nvidia-smi -r`, or reboot the host."
_REBOOT = "Reboot the host, since a GPU that is off the bus cannot be reset."
_RESTART = "Restart the engine: the driver has contained the error, and the GPU needs no reset for it."
_NVLINK_CODES = range(144, 151)
# From NVIDIA's Xid catalogue. Codes that an application causes (13, 31, 43), that follow from another (45, 154)
# or that report a repair (63, 92) are left out.
_CODES = {
    48: ("a double-bit ECC error", _RESET),
    62: ("a halted micro-controller", _RESET),
    64: ("a failure to remap bad memory", _RESET),
    74: ("an NVLink error", _RESET),
    79: ("a GPU that has fallen off the bus", _REBOOT),
    94: ("a contained memory error", _RESTART),
    95: ("an uncontained memory error", _RESET),
    109: ("a context switch that timed out", _RESET),
    110: ("a security fault in the GPU", _RESET),
    119: ("a timeout in the GPU's firmware", _RESET),
    120: ("an error in the GPU's firmware", _RESET),
    136: ("an NVLink that failed to train", _RESET),
    140: ("an unrecovered ECC error", _RESET),
    143: ("a GPU that failed to start", _RESET),
    155: ("an NVLink error that the driver raised", _RESET),
    156: ("the retirement of a faulty part of the GPU", _RESET),
    158: ("a fatal timeout in the GPU", _RESET),
    **dict.fromkeys(_NVLINK_CODES, ("a fatal NVLink error", _RESET)),
}
_PREFIX = r"NVRM: Xid \((?:PCI:)?(?P<bus>[0-9a-fA-F:.]{5,20})\): "
# Matches: NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.
_XID = Signature(
    "hardware-xid",
    ("NVRM: Xid",),
    rf"{_PREFIX}(?P<code>{'|'.join(str(number) for number in _CODES if number not in _NVLINK_CODES)}"
    r"|(?:14[4-9]|150)(?=,.{0,200}? Fatal )),",  # the NVLink codes, only if marked fatal
)
_RECOVERY = Signature("xid-recovery", ("GPU recovery action changed",), rf"{_PREFIX}154,.{{0,200}}? to 0x[1-9]")
_OFF_THE_BUS = r"fallen off the bus and is not responding|Unable to determine the device handle for GPU|GPU is lost"
# The same faults, as CUDA and the driver's tools report them.
_SEEN_ABOVE = Signature(
    "hardware-error",
    (
        "uncorrectable ECC error",
        "uncorrectable NVLink error",
        "off the bus and",
        "device handle for GPU",
        "GPU is lost",
    ),
    rf"uncorrectable ECC error encountered|uncorrectable NVLink error detected|{_OFF_THE_BUS}",
)
# The general errors that a hardware fault can end in.
# Matches: CUDA error: unspecified launch failure
_ENDINGS = (
    r"illegal (?:memory access|instruction)"
    r"|unspecified launch failure"
    r"|unhandled cuda error"  # NCCL
    r"|CUDA error: unknown error|CUDA unknown error"
    r"|RPC call to \w+ timed out|Watchdog caught collective"  # a hang
    r"|DeepEP error"
)
_REPLACE = "If it comes back on the same GPU, have the part replaced. No setting of the engine helps."


def assess(report: Report) -> Assessment | None:
    xid = sight(report, _XID, behind=_ENDINGS)
    above = sight(report, _SEEN_ABOVE, behind=_ENDINGS)
    if xid:
        number = int(xid.match["code"])
        meaning, action = _CODES[number]
        # A kernel log reaches back for weeks, and its clock is not the engine's.
        same_time = Condition("The Xid was logged when the engine failed", None, note="compare the two logs' times")
        return Assessment(
            seen=xid,
            error=above.error if above else None,
            quotes=report.quoted(_RECOVERY.name)[-1:],
            conditions=[same_time] if xid.error and not (above and above.error) else [],
            details=[f"Xid {number} is {meaning}, here on the GPU at {code(xid.match['bus'])}."],
            advice=[action, _REPLACE],
            values={"xid": number, "bus_id": xid.match["bus"]},
        )
    look = "Run `dmesg -T | grep Xid` on the host: it names the GPU and the fault."
    conditions = _measured(report)
    if above and (above.error or not conditions):  # else the line may be our own dump's
        # The message does not say at which end of the link the fault lies, or that it is the hardware's.
        unsure = [Condition("The kernel log has an NVLink Xid", None)] if "NVLink" in above.match[0] else []
        action = _REBOOT if re.search(_OFF_THE_BUS, above.match[0]) else _RESET
        return Assessment(unsure, [look, action, _REPLACE], above)
    return Assessment(conditions, [look, _RESET, _REPLACE]) if conditions else None


def _measured(report: Report) -> list[Condition]:
    conditions = []
    gpus = report.gpus_in_use if report.system.from_our_collector else ()
    if lost := [gpu for gpu in gpus if is_lost(gpu)]:
        question = f"GPU {ranges(gpu.index for gpu in lost)} is lost or asks for a reset"
        conditions.append(Condition.present(question, lost[0].fact("status")))
    if faulty := [gpu for gpu in gpus if gpu.fact("ecc_errors").number]:
        question = f"GPU {ranges(gpu.index for gpu in faulty)} has had uncorrected ECC errors since the driver loaded"
        conditions.append(Condition.present(question, faulty[0].fact("ecc_errors")))
    return conditions


FAILURE = Failure(
    id="xid-hardware-fault",
    title="The driver reports a fault in a GPU's memory, bus or NVLink",
    cause="The fault is in the hardware or its firmware, though it can look like an illegal access or a hang.",
    links=(
        "https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html",
        "https://github.com/NVIDIA/open-gpu-kernel-modules/issues/1150",
    ),
    assess=assess,
    predicts=True,
    signatures=(_XID, _RECOVERY, _SEEN_ABOVE),
    risk_only=True,
    supersedes=("illegal-memory-access", "engine-hang-watchdog"),
    why_no_reproducer="it needs faulty hardware",
    covers=("ecc-errors", "gpu-lost"),
)
