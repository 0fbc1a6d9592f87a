import re

from diagtools.rules import Assessment, Failure, Report, Scenario, Sighting, Signature, code, sight
from diagtools.rules.hardware import CHANNEL_TIMEOUT

_RPC = Signature("rpc-timeout", ("RPC call to ",), r"RPC call to (?P<call>\w{1,80}) timed out")
_STEP = Signature("step-timeout", ("Engine iteration timed out",), r"Engine iteration timed out\. This should never")
# Matches: Watchdog timeout (self.watchdog_timeout=300.0, self.soft=False)
_SGLANG = Signature(
    "sglang-watchdog",
    ("atchdog timeout (",),
    r"[Ww]atchdog timeout "
    r"\(self\.watchdog_timeout=(?P<seconds>\d{1,9})(?:\.\d{1,9})?"
    r"(?:, self\.soft=False)?\)",  # a soft watchdog only dumps state
)
# Matches: Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, Timeout(ms)=600000)
_TORCH = Signature(
    "collective-timeout",
    ("Watchdog caught collective",),
    r"Watchdog caught collective operation timeout"
    r"(?:: WorkNCCL\(SeqNum=(?P<number>\d{1,12}), "  # the details are optional
    r"OpType=(?P<call>\w{1,40}),"
    r".{0,200}?Timeout\(ms\)=(?P<ms>\d{1,12})\))?",
)
_SIGNATURES = (_TORCH, _RPC, _SGLANG, _STEP, CHANNEL_TIMEOUT)
_VLLM_LIMITS = {
    _RPC: ("VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS", 300),
    _STEP: ("VLLM_ENGINE_ITERATION_TIMEOUT_S", 60),
    CHANNEL_TIMEOUT: ("RAY_CGRAPH_get_timeout", 300),
}
_REQUEST_CODE = ("vllm/entrypoints/", "sglang/srt/entrypoints/", "starlette/", "fastapi/")
_MORE_TIME = 4


def assess(report: Report) -> Assessment | None:
    sightings = [(signature, seen) for signature in _SIGNATURES if (seen := sight(report, signature))]
    if not sightings:
        return _bare_timeout(report)
    signature, seen = next((pair for pair in sightings if pair[1].error is report.root_error), sightings[0])
    if _follows_a_crash(report, seen):
        return None
    said = seen.match.groupdict()
    variable, default = _VLLM_LIMITS.get(signature, ("", 0))
    seconds = int(said.get("seconds") or 0) or int(said.get("ms") or 0) // 1000 or report.setting(variable).number
    advice = _how_to_narrow_it_down(report)
    longer = _MORE_TIME * (seconds or default)
    details, flag = [], _limit_flag(signature, variable, report)
    name = variable or (flag or "").strip("- ").replace("-", "_")
    asked = report.launch_settings.get(name, report.setting(name)).value or ""
    if flag and seconds and re.fullmatch(r"\d{1,12}(?:\.\d+)?", asked) and float(asked) > seconds:
        details.append(f"The launch has {code(flag + asked)}, but the limit that ran out was {seconds} s.")
    elif longer and flag and name not in report.blamed and not report.tried_in_vain(name):
        advice.append(f"If it was only slow, as in a first compile or on a very long prompt, try `{flag}{longer}`.")
    if said.get("call"):
        waited = f" for {seconds} s" if seconds else ""
        number = f", collective {said['number']} of its group," if said.get("number") else ""
        details.append(f"{code(said['call'])}{number} got no answer{waited}.")
    return Assessment(seen=seen, advice=advice, details=details, values={"call": said.get("call"), "seconds": seconds})


def _bare_timeout(report: Report) -> Assessment | None:
    """vLLM's queue to its workers raises a TimeoutError with no message. Only the frame tells it from any other."""
    root = report.root_error
    if not (root and root.type == "TimeoutError" and root.frames and root.frames[-1].file.endswith("shm_broadcast.py")):
        return None
    values = {"call": None, "seconds": None}
    return Assessment(error=root, advice=_how_to_narrow_it_down(report), values=values)


def _how_to_narrow_it_down(report: Report) -> list[str]:
    advice = []
    if len(report.stacks) < 2:
        advice.append("While it hangs, take `py-spy dump --pid PID` of every rank, and look for the one that differs.")
    advice.append("Look for an `NVRM: Xid` line in the kernel log of each node: a failing GPU stalls in the same way.")
    return advice


def _limit_flag(signature: Signature, variable: str, report: Report) -> str | None:
    if signature is _TORCH:  # SGLang's own watchdog does not move this limit
        return "--dist-timeout " if report.engine == "sglang" else None
    return f"{variable}=" if variable else "--watchdog-timeout "


def _follows_a_crash(report: Report, seen: Sighting) -> bool:
    """When a rank has died of an error, the wait for it is not a hang. A failed request kills no rank."""
    root = report.root_error
    timeout = seen.error or seen.quote
    if root is None or timeout is None or root is seen.error:
        return False
    is_earlier = root.place.source == timeout.place.source and root.place.line < timeout.place.line
    in_request = bool(root.frames) and any(frame.file.startswith(_REQUEST_CODE) for frame in root.frames)
    return is_earlier and not in_request


FAILURE = Failure(
    id="engine-hang-watchdog",
    title="A rank stalled, and a watchdog ended the engine",
    cause="The error comes from the process that waited. By itself it does not say which rank stalled, or why.",
    links=(
        "https://github.com/vllm-project/vllm/issues/46611",
        "https://github.com/sgl-project/sglang/issues/7553",
        "https://github.com/sgl-project/sglang/issues/3783",
    ),
    assess=assess,
    signatures=_SIGNATURES,
    is_symptom=True,
    scenario=Scenario(
        "vllm", broken="0.27.0", broken_with={"timeout": 0.1}, fixed_with={"timeout": 10}, contrast="demonstration"
    ),
)
