"""The inspected Python environment: its packages, the engine's pins, and what torch says."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from diagtools.engines.registry import ANY_ENGINE, SERVERS
from diagtools.facts.fact import Fact, absent
from diagtools.facts.fields import OK
from diagtools.facts.system import Pin, package_name
from diagtools.ingest.collect.answers import SKIPPED, Answers, failed, measured

# What vLLM's, torch's and FlashInfer's collectors list, and what the known failures name.
# Each is searched for in a package's name, so `nvidia` finds `nvidia-nccl-cu12`.
_RELEVANT = re.compile(
    f"""{ANY_ENGINE} | torch | numpy | mypy | flake8 | triton | optree | onnx | transformers | zmq | helion
      | nvidia | pynvml | nccl | ^cuda- | cudatoolkit | cudnn | cublas | cufft | curand | cusolver | cusparse
      | nvjitlink | nvtx | magma
      | mkl | ^intel- | oneccl | ^tbb$
      | ^amdsmi$ | ^rocm | aiter$
      | ^sgl- | tvm-ffi | flash-attn | xformers | ^deep-?(?:ep|gemm) | ^nixl | ^ray$ | ^ninja$""",
    re.VERBOSE,
)
_TOLD_IF_ABSENT = ("torch", "vllm", "flashinfer-python", "flashinfer-cubin", "flashinfer-jit-cache")
_PINS_ALWAYS_SHOWN = re.compile(r"torch|triton|transformers|flashinfer-.*|sgl(?:ang)?-kernel|nvidia-cutlass-dsl")
_ENGINE_EXTRAS = ("flashinfer", "srt")  # older releases keep their pins under these
_ASKED_OF_TORCH = ("cuda_available", "xnnpack_available", "xpu_available")
_ALLOCATOR = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_ALLOC_CONF")


def is_relevant(name: str) -> bool:
    """Say whether a dump should list this package."""
    return bool(_RELEVANT.search(name))


def installed_packages(listed: Answers, pins: tuple[Pin, ...]) -> dict[str, Fact]:
    """Return the version of each installed package that a dump lists."""
    versions = {package_name(name): version for name, version in (listed.get("versions") or {}).items()}
    # The wheel's metadata often lacks the build tag that torch itself prints.
    if built := (listed.get("torch_build") or {}).get("__version__"):
        versions["torch"] = built
    pinned = {pin.package for pin in pins}
    return {name: measured(versions[name]) for name in sorted(versions) if is_relevant(name) or name in pinned}


def absent_packages(listed: Answers, packages: Mapping[str, Fact]) -> tuple[str, ...]:
    """Return the main packages that are known not to be installed."""
    return () if listed.get("versions") is None else tuple(name for name in _TOLD_IF_ABSENT if name not in packages)


def engine_pins(listed: Answers) -> Iterator[Pin]:
    """Yield every requirement that is not met, and those met that known failures depend on."""
    if not listed.get("requires"):
        return
    from packaging.requirements import Requirement

    python = listed.get("python")
    markers = {"python_version": ".".join(python.split(".")[:2]), "python_full_version": python}
    for engine, lines in listed.get("requires").items():
        seen = set()
        for line in lines:
            try:
                wanted = Requirement(line)
                name = package_name(wanted.name)
                installed = listed.get("versions").get(name)
                extras = ("", *(_ENGINE_EXTRAS if installed else ()))
                if wanted.marker and not any(wanted.marker.evaluate({**markers, "extra": extra}) for extra in extras):
                    continue
                satisfied = installed is not None and wanted.specifier.contains(installed, prereleases=True)
            except ValueError:  # a requirement or a version from before today's rules
                continue
            pin = Pin(engine, name, str(wanted.specifier), installed, satisfied)
            if pin not in seen and name != engine and (not satisfied or _PINS_ALWAYS_SHOWN.fullmatch(name)):
                seen.add(pin)
                yield pin


def build_facts(listed: Answers, variables: Mapping[str, str]) -> dict[str, Fact]:
    """Return what torch's files say of its build, without importing it."""
    build = listed.get("torch_build")

    def built(key: str, name: str) -> Fact:
        if build is None:
            lacks_torch = listed.get("versions") is not None and "torch" not in listed.get("versions")
            return absent("torch is not installed") if lacks_torch else failed(listed.reason("torch_build"))
        return absent(f"not {name} build") if build.get(key, "None") == "None" else measured(build[key])

    allocator = " ".join(f"{name}={variables[name]}" for name in _ALLOCATOR if variables.get(name))
    return {
        "python": listed.fact("python"),
        "python_headers": listed.fact("python_headers"),
        "torch_debug": built("debug", "a debug"),
        "torch_cuda": built("cuda", "a CUDA"),
        "torch_rocm": built("hip", "a ROCm"),
        "torch_xpu": built("xpu", "an XPU"),
        "allocator_config": measured(allocator) if allocator else absent("not set"),
    }


def import_facts(imports: Answers | None, packages: Mapping[str, Fact], *, xpu: bool) -> dict[str, Fact]:
    """Return what importing torch and the engines showed. `imports` is None with --quick."""
    # The dump has the layout of vLLM's, so it always has a line for vLLM.
    modules = ["torch", *(name for name in SERVERS if name == "vllm" or name in packages)]
    keys = [
        *_ASKED_OF_TORCH,
        "cuda_module_loading",
        "torch_archs",
        "hip_runtime",
        "miopen_runtime",
    ]
    if xpu:
        keys.append("xpu_models")
    if imports is None:
        return dict.fromkeys([*keys, *(f"{module}_import" for module in modules)], SKIPPED)
    facts = {f"{module}_import": _import_fact(imports, module) for module in modules}
    if facts["torch_import"].value != OK:
        lack = failed("torch does not import") if facts["torch_import"].value else facts["torch_import"]
        return facts | dict.fromkeys(keys, lack)
    facts |= {key: imports.fact(key) for key in keys}
    if imports.get("cuda_available") is False:
        facts |= dict.fromkeys(("cuda_module_loading", "torch_archs"), absent("CUDA is not available"))
    elif imports.get("cuda_module_loading") == "":
        facts["cuda_module_loading"] = absent("not set")
    for key, name in (("hip_runtime", "HIP Runtime"), ("miopen_runtime", "MIOpen")):
        if (config := imports.get("config")) is not None:
            found = re.search(rf"{name} (\S+)", config)
            facts[key] = measured(found[1]) if found else absent("not a ROCm build")
    return facts


def _import_fact(imports: Answers, module: str) -> Fact:
    if imports.get("found") is not None and module not in imports.get("found"):
        return absent(f"{module} is not installed")
    if (outcome := imports.get(module)) is not None:
        return measured(OK if outcome is True else outcome)
    # A slow disk is no fault, but a crash in the middle of this very import is.
    if imports.get("busy") == module and not imports.timed_out:
        return measured(f"Python died: {imports.trouble or 'it exited'}")
    return failed(imports.trouble)
