from diagtools.rules import Assessment, Condition, Failure, Report, Signature, may_predict, sight
from diagtools.rules.hardware import GROUP_INPUTS, NCCL_CUDA_ERROR, NCCL_WARNS, OK, several_gpus, tensor_parallel

# Matches: transport/nvls.cc:157 NCCL WARN Cuda failure 1 'invalid argument'
_BIND = Signature(
    "nvls-bind",
    ("Failed to bind NVLink SHARP", "nvls.cc:"),
    r"Failed to bind NVLink SHARP \(NVLS\) Multicast memory"
    r"(?!.{0,200}?Proceeding without)"  # that is a fallback
    rf"|nvls\.cc{NCCL_WARNS} Cuda failure "
    r"(?:1 |401 |'invalid argument'|'the operation cannot be performed)",  # by number, or by text
)
_SWITCH = "NCCL_NVLS_ENABLE"


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _BIND, behind=NCCL_CUDA_ERROR)
    conditions = [] if seen else _faulty_fabric(report)
    if not (seen or conditions):
        return None
    flags = ""
    if report.engine == "sglang":  # its flags override the variable
        flags = ", and leave out `--enable-nccl-nvls` and `--enable-symm-mem`"
    return Assessment(
        seen=seen,
        conditions=conditions,
        advice=[
            f"Set `{_SWITCH}=0`{flags}. Large all-reduces get slower.",
            "Ask the operator to check Fabric Manager and the NVSwitches, or to restart the host.",
        ],
    )


def _faulty_fabric(report: Report) -> list[Condition]:
    """CUDA starts, though a GPU has not joined the fabric. SGLang turns NVLS off by default."""
    if report.system.fact("cuda_status").value != OK or report.engine != "vllm" or tensor_parallel(report) < 3:
        return []
    states = (gpu.fact("fabric_state") for gpu in report.gpus_in_use if gpu.fact("multicast").switch)
    faulty = next((state for state in states if state.value not in ("completed", None)), None)
    if faulty is None or report.setting(_SWITCH).switch is False or not may_predict(report):
        return []
    question = "A GPU that offers multicast has not joined the fabric"
    return [several_gpus(report, over=2), Condition.present(question, faulty)]


FAILURE = Failure(
    id="nvls-multicast-bind",
    title="NCCL cannot bind NVLink SHARP multicast memory",
    cause="The GPUs advertise multicast, but the NVSwitch fabric or the container does not let NCCL set it up.",
    links=("https://github.com/NVIDIA/nccl/issues/1788", "https://github.com/pytorch/pytorch/pull/177472"),
    assess=assess,
    predicts=True,
    signatures=(_BIND,),
    version_note="NCCL 2.27 and 2.28 go on without it by default; from 2.29 it is fatal again.",
    risk_only=True,
    why_no_reproducer="it needs several GPUs on an NVSwitch host whose fabric is faulty",
    depends_on=(*GROUP_INPUTS, "fabric_state", _SWITCH),
)
