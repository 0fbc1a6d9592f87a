"""A snapshot in the layout of vLLM's collect_env, followed by what only diagtools asks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from diagtools.facts import fields
from diagtools.facts.fact import Fact
from diagtools.facts.report import Report
from diagtools.facts.system import CORE_FACTS, UNNAMED, Environment, System
from diagtools.facts.topology import Topology
from diagtools.util.text import printable, ranges

_RULE = "=" * 30
_LEGEND = """
Legend:

  X    = Self
  NV#  = # bonded NVLinks
  PIX  = PCIe, through one switch at most
  PXB  = PCIe, through several switches
  PHB  = PCIe, through one host bridge
  NODE = PCIe, through the host bridges of one NUMA node
  SYS  = PCIe, and the link between NUMA nodes
  ?    = Unknown"""


def to_dump(report: Report, printed: Mapping[str, str], version: str) -> str:
    """Return the text that `collect` prints. `printed` has the raw output of commands such as `lscpu`."""
    system, variables = report.system, report.environment.variables
    stated = {*CORE_FACTS, *system.details}

    def lines(*tables: Mapping[str, fields.Field]) -> list[str]:
        shown = [(key, field) for table in tables for key, field in table.items() if key in stated]
        return [_line(field.label, system.fact(key)) for key, field in shown]

    python = lines(fields.PYTHON)
    if system.python.value and python:
        python[0] += f" {printed.get('python_build', '')}".rstrip()
    sections = {
        "System Info": lines(fields.SYSTEM),
        "PyTorch Info": [_line("PyTorch version", _package(system, "torch")), *lines(fields.PYTORCH)],
        "Python Environment": python,
        "CUDA / GPU Info": [*lines(fields.CUDA), *_gpu_models(system), *lines(fields.DRIVER)],
        "Intel XPU / GPU Info": lines(fields.XPU),
        "CPU Info": _cpu(system, printed.get("cpu", "")),
        "Versions of relevant libraries": list(_libraries(system, printed.get("conda", "Could not collect"))),
        "vLLM Info": [
            *lines(fields.VLLM),
            _line("vLLM Version", _package(system, "vllm")),
            "vLLM Build Flags:",
            f"  {_build_flags(system, variables)}",
            "GPU Topology:",
            *_topology(report.environment, printed.get("rocm_topology")),
        ],
        "Environment Variables": [f"{name}={fact.value}" for name, fact in variables.items()] or [""],
        f"CUDA Stack (diagtools {version})": [*lines(fields.STACK), *_pins(system)],
        "Host and Container": lines(fields.HOST),
        "GPU Details": [*_gpu_details(system), *_p2p(report.topology)],
    }
    parts = [
        f"{_RULE}\n{title:^30}".rstrip() + f"\n{_RULE}\n" + "\n".join(body) for title, body in sections.items() if body
    ]
    return printable("\n\n".join(parts))


def _value(fact: Fact) -> str:
    if fact.value is not None:
        return fact.value
    if fact.gap == "skipped":
        return "Not checked (--quick)"
    return f"{'N/A' if fact.gap else 'Could not collect'} ({fact.note})"


def _line(label: str, fact: Fact) -> str:
    return f"{label:29}: {_value(fact)}"


def _package(system: System, name: str) -> Fact:
    known = system.package(name)
    return known if known.value or known.gap else Fact(None, note="the packages could not be listed")


def _gpu_models(system: System) -> list[str]:
    label = f"{'GPU models and configuration':29}:"
    if not system.gpus:
        return [f"{label} {'No CUDA' if system.gpus == () else _value(system.fact('gpus'))}"]
    listed = [f"GPU {gpu.index}: {'Could not collect' if gpu.name == UNNAMED else gpu.name}" for gpu in system.gpus]
    return [f"{label} {listed[0]}"] if len(listed) == 1 else [label, *listed, ""]


def _cpu(system: System, output: str) -> list[str]:
    if "Model name" in output:
        return [output]
    return [_line(fields.MACHINE[key].label, system.fact(key)) for key in ("arch", "cpu")]


def _libraries(system: System, conda: str) -> Iterator[str]:
    yield from (f"[pip3] {name}=={fact.value}" for name, fact in system.packages.items())
    if not system.packages:
        yield "[pip3] No relevant packages"
    yield from (f"[conda] {line}" for line in conda.splitlines())


def _build_flags(system: System, variables: Mapping[str, Fact]) -> str:
    archs = variables["TORCH_CUDA_ARCH_LIST"].value if "TORCH_CUDA_ARCH_LIST" in variables else "Not Set"
    xpu = "Not checked"
    if (has_xpu := system.fact("xpu_available").switch) is not None:
        xpu = "Enabled" if has_xpu else "Disabled"
    return f"CUDA Archs: {archs}; ROCm: {'Enabled' if 'ROCM_HOME' in variables else 'Disabled'}; XPU: {xpu}"


def _row(name: str, cells: Iterable[str], after: Sequence[str] = ()) -> str:
    """Pad a row of a matrix with spaces, since an issue's form and a terminal treat tabs differently."""
    return ("".join(f"{cell:7} " for cell in (name, *cells)) + "".join(f"{cell:15} " for cell in after)).rstrip()


def _topology(environment: Environment, rocm: str | None) -> Iterator[str]:
    topology = environment.topology
    if topology is None:
        yield f"  {rocm or _value(environment.system.fact('topology'))}"
        return
    gpus = [f"GPU{gpu}" for gpu in range(topology.gpus)]
    nics = [f"NIC{nic}" for nic in range(len(topology.nics))]
    own_nodes = {gpu.index: gpu.fact("memory_numa_node").value for gpu in environment.system.gpus or ()}
    yield _row("", [*gpus, *nics], ("CPU Affinity", "NUMA Affinity", "GPU NUMA ID"))
    for gpu, name in enumerate(gpus):
        near = (topology.cpus[gpu] if topology.cpus else None, topology.numa[gpu], own_nodes.get(gpu))
        yield _row(name, [*topology.links[gpu], *(topology.nic_links[gpu] if nics else ())], [n or "N/A" for n in near])
    for nic, cells in enumerate(topology.between_nics):
        yield _row(nics[nic], [*(row[nic] for row in topology.nic_links), *cells])
    yield _LEGEND
    if nics:
        yield "\nNIC Legend:\n"
        yield from (f"  {label}: {name}" for label, name in zip(nics, topology.nics, strict=True))


def _pins(system: System) -> Iterator[str]:
    if system.absent_packages:
        yield f"{fields.NOT_INSTALLED:29}: {', '.join(system.absent_packages)}"
    for pin in system.pins:
        verdict = "ok" if pin.satisfied else "NOT MET"
        installed = pin.installed_version or "none"
        yield f"[pin] {pin.engine} requires {pin.package}{pin.required}, has {installed}: {verdict}"


def _gpu_details(system: System) -> Iterator[str]:
    """GPUs that agree share a line, so the odd one stands out."""
    for key, field in fields.GPU.items():
        gpus_by_value: dict[str, list[int]] = {}
        for gpu in system.gpus or ():
            if key in gpu.details:
                gpus_by_value.setdefault(_value(gpu.details[key]), []).append(gpu.index)
        yield from (f"{f'GPU {ranges(gpus)} {field.label}':32}: {value}" for value, gpus in gpus_by_value.items())


def _p2p(topology: Topology | None) -> Iterator[str]:
    if topology and topology.p2p:
        yield "\nP2P reads, as the driver advertises them:"
        yield _row("", [f"GPU{gpu}" for gpu in range(topology.gpus)])
        yield from (_row(f"GPU{gpu}", cells) for gpu, cells in enumerate(topology.p2p))
        yield "OK = supported; NS, CNS, GNS, TNS = not supported (at all, by chipset, GPU, topology); U = unknown"
