import re

from diagtools.rules import Assessment, Condition, Fact, Failure, Report, Scenario, Signature, code, sight
from diagtools.rules.hardware import OK
from diagtools.rules.releases import parse_version

_NO_DEVICE = Signature("no-device-type", ("Failed to infer device type",), r"Failed to infer device type")
_MISMATCH = r"[Dd]river/library version mismatch|NVML/RM version mismatch"
_NO_DRIVER = r"NVML Shared Library Not Found|Driver Not Loaded|couldn't communicate with the NVIDIA driver"
_LOST = r"(?:Failed to initialize NVML|CUDA platform is not available because): Unknown Error"
_BROKEN = Signature(
    "nvml-broken",
    ("library version mismatch", "NVML/RM version", "NVML: Unknown Error", "because: Unknown Error"),
    f"{_MISMATCH}|{_LOST}",
)
# Libraries print this on any machine without an NVIDIA GPU, so it counts only beside an error.
_ABSENT = Signature(
    "nvml-absent", ("NVML Shared Library Not", "Driver Not Loaded", "communicate with the NVIDIA driver"), _NO_DRIVER
)
# Matches: CUDA platform is not available because no GPU is found.
_NOT_NVML = Signature(
    "no-platform-other-cause",
    ("The vLLM package was not found", "CUDA platform is not available because "),
    r"^(?:The vLLM package was not found"  # at the start of the line
    r"|CUDA platform is not available because (?:no GPU|vLLM is built with CPU))",
)
_ENDINGS = r"Failed to infer device type|Device string must not be empty|No CUDA GPUs are available|NVMLError"
_QUESTION = "NVML does not start"
_ADVICE = {
    "mismatch": ["The driver was updated, but its old kernel module is loaded. Reboot the host, or reload the module."],
    "lost": ["If this is a container, it has lost its GPUs, as after a systemd reload on the host. Recreate it."],
    "no-driver": [
        "No NVIDIA driver is visible. Start the container with `--gpus all`, or ask for a GPU in the pod or the job.",
        "On a host, install the driver; `nvidia-smi` must work where vLLM runs.",
    ],
    "old-pynvml": ["Run `pip uninstall pynvml`, then reinstall `nvidia-ml-py`, whose module it hides."],
    None: [
        "Run `nvidia-smi` where vLLM runs. If it fails, its message names the cause.",
        "If it works, start vLLM with `VLLM_LOGGING_LEVEL=DEBUG`, which says why each platform was refused.",
    ],
}


def assess(report: Report) -> Assessment | None:
    no_device, status = sight(report, _NO_DEVICE), _status(report)
    absent = sight(report, _ABSENT, behind=_ENDINGS)
    logged = sight(report, _BROKEN, behind=_ENDINGS) or (absent if absent and absent.error else None)
    if logged and logged.error is None and _cause(status.value):
        logged = None  # the line is our own dump's, which describes the machine, not a run
    if not (no_device or logged or (report.engine == "vllm" and _cause(status.value))) or _means_no_gpu(report):
        return None
    cause = _cause(logged.match[0] if logged else status.value)
    if logged:
        conditions = []
    elif old := _old_pynvml(report):
        cause = "old-pynvml"
        conditions = [Condition.present("`pynvml` is older than 12", old)]
    elif status.value == OK or report.quoted(_NOT_NVML.name):
        return None
    else:
        conditions = [Condition.present(_QUESTION, status)]
    module = report.system.fact("kernel_module").value
    details = []
    if module and cause == "mismatch":
        details.append(f"The loaded kernel module is {code(module)}.")
    return Assessment(
        seen=logged or no_device,
        conditions=conditions,
        advice=_ADVICE[cause],
        details=details,
        values={"cause": cause},
    )


def _status(report: Report) -> Fact:
    """Return what our collector got from NVML. A missing driver is not a fault on a machine with no GPU."""
    status = report.system.fact("nvml_status")
    lacks_driver = status.gap == "absent" and report.system.gpus is None
    return Fact(status.note, report.environment.place, "measured") if lacks_driver else status


def _cause(text: str | None) -> str | None:
    patterns = {"mismatch": _MISMATCH, "lost": "Unknown Error", "no-driver": _NO_DRIVER}
    return next((cause for cause, pattern in patterns.items() if re.search(pattern, text)), None) if text else None


def _means_no_gpu(report: Report) -> bool:
    """A CPU build, or a Mac, finds no platform for reasons of its own."""
    system = report.system
    builds = f"{system.package('torch').value} {system.package('vllm').value}"
    return "cpu" in builds or "macOS" in f"{system.os.value}"


def _old_pynvml(report: Report) -> Fact | None:
    """Later releases of vLLM carry their own copy of the module."""
    if not (report.system.package("vllm").value or "").startswith("0.7.2"):
        return None
    installed = report.system.package("pynvml")
    version = parse_version(installed.value)
    return installed if version and version.major < 12 else None


FAILURE = Failure(
    id="nvml-unusable",
    title="NVML does not start, so no GPU is found",
    cause="vLLM counts GPUs through the driver's management library. When that fails it finds no platform, "
    "and gives the reason only at DEBUG level.",
    links=(
        "https://github.com/vllm-project/vllm/issues/12847",
        "https://github.com/vllm-project/vllm/issues/29737",
        "https://github.com/NVIDIA/nvidia-container-toolkit/issues/48",
    ),
    assess=assess,
    predicts=True,
    signatures=(_NO_DEVICE, _BROKEN, _ABSENT, _NOT_NVML),
    depends_on=("nvml_status", "kernel_module"),
    scenario=Scenario(
        "vllm", broken="0.27.0", broken_with={"driver": False}, fixed_with={"driver": True}, contrast="workaround"
    ),
    covers=("no-nvml",),
)
