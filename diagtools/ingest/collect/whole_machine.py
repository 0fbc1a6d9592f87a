"""Put the sources together: this machine to the same facts that a pasted report gives."""

from __future__ import annotations

from collections.abc import Callable

from diagtools.engines.registry import SERVERS
from diagtools.facts.fact import Fact, absent
from diagtools.facts.report import Report
from diagtools.facts.system import CORE_FACTS, Environment, Gpu, System, platform_of
from diagtools.ingest.collect import gpus, software
from diagtools.ingest.collect.answers import HERE, Answers, failed, measured
from diagtools.ingest.collect.link_matrix import read_topology
from diagtools.ingest.collect.operating_system import host_facts
from diagtools.ingest.collect.probe_processes import Children
from diagtools.ingest.collect.start_probes import Probes
from diagtools.ingest.collect.sysfs import gpu_vendors
from diagtools.ingest.collect.tool_versions import Tools
from diagtools.ingest.collect.variables import allowed_variables
from diagtools.util.errors import InputError

_PATIENCE_SECONDS = 4


def read_machine(
    probes: Probes, children: Children, tell: Callable[[str], None], root: str = "/"
) -> tuple[Report, dict[str, str]]:
    """Return this machine's facts, and the texts that only the dump shows. `tell` is told what is slow."""
    variables = children.variables
    tools = Tools(children)
    facts = host_facts(root, variables)
    listed = Answers(probes.packages)
    if probes.named_python and listed.get("python") is None and not listed.timed_out:
        raise InputError(f"{probes.named_python} is not a Python interpreter that runs")
    pins = tuple(software.engine_pins(listed))
    packages = software.installed_packages(listed, pins)
    facts |= software.build_facts(listed, variables) | tools.facts()
    if is_xpu := bool(facts["torch_xpu"].value):
        facts |= tools.xpu_facts() | {"xpu_runtime": facts["torch_xpu"]}
        for key, name in (("oneccl_version", "oneccl"), ("xpu_kernels_version", "vllm-xpu-kernels")):
            facts[key] = packages.get(name, absent("not installed"))

    for waited_for, child in (("NVML", probes.nvml), ("the CUDA driver", probes.cuda)):
        if child.is_running(after=_PATIENCE_SECONDS) and child.is_running():
            tell(f"Waiting for {waited_for}, {probes.seconds:g} s at most")
            break
    nvml, cuda = Answers(probes.nvml), Answers(probes.cuda)
    imports = Answers(probes.imports) if probes.imports else None
    facts |= gpus.driver_facts(nvml, cuda) | software.import_facts(imports, packages, xpu=is_xpu)
    found = gpus.read_gpus(nvml, cuda) or _other_gpus(imports)
    if found is None and (reason := _why_gpus_are_unknown(nvml, facts, root)):
        facts["gpus"] = failed(reason)
    elif found is None:
        found = ()
    topology = read_topology(nvml, root)
    if topology is None:
        facts["topology"] = absent("no GPU") if found == () else facts.get("gpus") or failed(nvml.reason("count"))
    else:
        facts["visible_gpus"] = gpus.visible_gpus(variables.get("CUDA_VISIBLE_DEVICES"), nvml, cuda)

    core = {key: facts.pop(key) for key in CORE_FACTS}
    lacking = software.absent_packages(listed, packages)
    system = System(**core, packages=packages, gpus=found, details=facts, absent_packages=lacking, pins=pins)
    report = Report(
        sources=(HERE.source,),
        engine=next((engine for engine in SERVERS if engine in packages), None),
        platform=platform_of(system),
        environments=(Environment(system, topology, allowed_variables(variables), HERE),),
    )
    return report, tools.printed() | _printed_by_python(listed)


def _other_gpus(imports: Answers | None) -> tuple[Gpu, ...] | None:
    names = (imports.get("rocm_gpus") if imports else None) or ()
    return tuple(Gpu(index, measured(name).value or "", HERE) for index, name in enumerate(names)) or None


def _why_gpus_are_unknown(nvml: Answers, facts: dict[str, Fact], root: str) -> str | None:
    """None if the machine has no GPU."""
    vendors = gpu_vendors(root)
    if "AMD" in vendors and "NVIDIA" not in vendors:
        return "an AMD GPU is present, and only a ROCm build of torch can name it"
    if facts["torch_xpu"].value:
        return "Intel GPUs are listed apart"
    if vendors and nvml.get("no_driver"):
        return f"a GPU is present, but NVML says: {nvml.reason('start')}"
    if nvml.get("no_driver") or nvml.get("count") == 0:
        return None
    return facts["nvml_status"].note or nvml.reason("count")


def _printed_by_python(listed: Answers) -> dict[str, str]:
    texts = {"python_build": listed.get("python_build")}
    if (records := listed.get("conda")) is not None:
        lines = [f"{name:25} {version:15} {build}" for name, version, build in records if software.is_relevant(name)]
        texts["conda"] = "\n".join(lines) or "No relevant packages"
    return {key: text for key, text in texts.items() if text}
