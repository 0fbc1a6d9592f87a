import re

from diagtools.rules import Affected, Assessment, Condition, Error, Failure, Report, gpu_condition, may_predict
from diagtools.rules.hardware import GROUP_INPUTS, nvlink_in_group, several_gpus, tensor_parallel
from diagtools.rules.releases import release_of

_SWITCH = "VLLM_ALLREDUCE_USE_SYMM_MEM"
_FABRIC_TEXTS = "system not yet initialized|the operation cannot be performed in the present state"
_TEXTS = rf"CUDA driver error: (?:invalid device ordinal|invalid argument|{_FABRIC_TEXTS})"
_GROUP_SIZES = (2, 4, 6, 8)
_VLLM_ADVICE = (
    f"Set `{_SWITCH}=0`: the other all-reduces take over.",
    "Or upgrade to vLLM 0.11.1 or later, which catches the error and goes on.",
)


def assess(report: Report) -> Assessment | None:
    for error in report.errors:
        fits = error.role != "handled" and "CUDA driver error" in error.message and re.search(_TEXTS, error.headline)
        if fits and (assessment := _explain(report, error)):
            return assessment
    if not _is_on_and_uncaught(report) or tensor_parallel(report) not in _GROUP_SIZES or not may_predict(report):
        return None
    nvlink = nvlink_in_group(report)
    if nvlink.value not in ("none", "some"):
        return None
    conditions = [
        several_gpus(report),
        gpu_condition(report, "The GPU is Hopper or a data-centre Blackwell", 9, 10),
        Condition.on("Some of the GPUs have no NVLink between them", nvlink, lambda joined: joined != "all"),
    ]
    return Assessment(conditions, _VLLM_ADVICE)


def _is_on_and_uncaught(report: Report) -> bool:
    version, asked = report.system.package("vllm").value, report.setting(_SWITCH).switch
    if report.engine != "vllm" or asked is False or not (version or "").startswith(("0.10.2", "0.11.0")):
        return False
    return asked or str(release_of(version)) == "0.11.0"


def _explain(report: Report, error: Error) -> Assessment | None:
    files = [frame.file for frame in error.frames]
    in_rendezvous = any(f.function == "rendezvous" or ".rendezvous(" in (f.code or "") for f in error.frames[-2:])
    conditions = []
    if not files and _is_on_and_uncaught(report) and tensor_parallel(report) > 1:
        conditions.append(
            Condition("It is raised in `_SymmetricMemory.rendezvous`", None, note="there is no traceback")
        )
    elif not in_rendezvous:
        return None
    # Other code calls it too, and the switch does not reach that.
    ours = any(file.endswith(("/symm_mem.py", "/torch_symm_mem.py")) and "communicators" in file for file in files)
    if not ours and any(not file.startswith("torch/") for file in files):
        return None
    on_sglang = report.engine == "sglang"
    advice = ["Start it without `--enable-torch-symm-mem`."] if on_sglang else list(_VLLM_ADVICE)
    if re.search(_FABRIC_TEXTS, error.headline):
        advice.append("On an NVSwitch board, also ask the operator whether Fabric Manager is healthy.")
    version_note = "SGLang uses it only if asked." if on_sglang else ""
    return Assessment(conditions, advice, error=error, version_note=version_note)


FAILURE = Failure(
    id="symm-mem-rendezvous",
    title="PyTorch's symmetric memory fails while all-reduce is set up",
    cause="The GPUs cannot map each other's memory, and the engine does not catch the error of this optional feature.",
    affected=(Affected("vllm", first="0.10.2", fixed="0.11.1"),),
    links=(
        "https://github.com/vllm-project/vllm/issues/26525",
        "https://github.com/vllm-project/vllm/issues/25937",
        "https://github.com/vllm-project/vllm/issues/26922",
    ),
    assess=assess,
    predicts=True,
    risk_only=True,
    why_no_reproducer="it needs two GPUs without working peer access or multicast",
    depends_on=(*GROUP_INPUTS, _SWITCH),
)
