import re

from packaging.version import Version

from diagtools.rules import Assessment, Condition, Failure, Report, Signature, code, holding, may_predict
from diagtools.rules.installation import failed_import, imports_well, sight_import
from diagtools.rules.releases import (
    SERVERS,
    VLLM_STABLE_ABI,
    Engine,
    built_for,
    engine_of,
    parse_version,
    release_of,
    released_between,
    safe_version,
)

# A name in one of torch's C++ namespaces, or in the C interface of its stable ABI.
# Matches: vllm/_C.abi3.so: undefined symbol: _ZN3c104cuda9SetDeviceEa
SYMBOL = Signature(
    "torch-symbol",
    ("undefined symbol",),
    r"""(?x) undefined\ symbol:\ ?
    (?P<symbol>
        (?: _Z (?:T[VIS])? NK?R?                # a mangled C++ name
            (?:3c10|4c10d|5torch|2at|6caffe2)   # its namespace
          | (?:aoti_)? torch_                   # or the C interface
        )
        \w{1,500}
    )""",
)
_ENGINE_OF_FOLDER = {"vllm": "vllm", "sgl_kernel": "sglang"}


def assess(report: Report) -> Assessment | None:
    if seen := sight_import(report, SYMBOL):
        match, tried = seen.match, []
    elif not may_predict(report):
        return None
    elif failed := failed_import(report, SYMBOL):
        match, tried = failed[0], [failed[1]]
    else:
        return _predict(report)
    owner, library = _library(match)
    engine = engine_of(report, _ENGINE_OF_FOLDER.get(owner or ""))
    pin = _pin(report, engine)
    details = [f"{code(library)} needs {code(match['symbol'], 80)}."] if library else []
    if "RKSs" in match["symbol"]:
        details.append("That name has the old C++ string ABI, so torch's build may differ even at the same version.")
    return Assessment(
        seen=seen,
        conditions=[*tried, *holding(_differs(report, engine, pin))],
        details=details,
        advice=_advice(report, engine, pin, owner),
        values={**_values(report, pin), "library": library, "symbol": match["symbol"]},
    )


def _predict(report: Report) -> Assessment | None:
    engine, system = engine_of(report), report.system
    pin, torch = _pin(report, engine), release_of(system.package("torch").value)
    # A build from source gets a tag or a dev number; without a driver the CUDA wheel is not what runs.
    is_wheel = release_of(engine.version.value) and "+" not in (engine.version.value or "") and system.driver.value
    if not (is_wheel and pin and torch) or imports_well(report, engine):
        return None
    # SGLang is pure Python, so its version does not show where its kernels were built.
    stable = released_between(engine.version, VLLM_STABLE_ABI)
    if engine.name != "vllm" or stable or torch.release[:2] == Version(pin).release[:2]:
        return None
    return Assessment([_differs(report, engine, pin)], _advice(report, engine, pin, None), values=_values(report, pin))


def _library(match: re.Match[str]) -> tuple[str | None, str | None]:
    """The top-level module that the library belongs to, and its file name."""
    words = match.string[max(0, match.start() - 600) : match.start()].rstrip(": ").split()
    path = re.split("['\"(]", words[-1])[-1] if words else ""
    if not re.search(r"\.so[.\d]{0,12}$", path):
        return None, None
    if "-packages/" in path:
        owner = re.split("[/.]", path.rpartition("-packages/")[2])[0]
    else:
        owner = next((folder for folder in reversed(path.split("/")) if folder in _ENGINE_OF_FOLDER), "")
    return owner or None, path.rpartition("/")[2]


def _pin(report: Report, engine: Engine) -> str | None:
    """Return the torch version that the installed wheel pins, or else the one that the release's CUDA wheel pins."""
    for pin in report.system.pins:
        if (pin.engine, pin.package) == (engine.name, "torch") and pin.required.startswith("=="):
            return safe_version(pin.required[2:])
    return built_for(engine.name, engine.version.value, "torch") if report.platform in ("cuda", "cpu", None) else None


def _differs(report: Report, engine: Engine, pin: str | None) -> Condition:
    return Condition.on(
        f"torch is not the {pin} that {engine} pins",
        report.system.package("torch"),
        lambda torch: safe_version(torch) != pin if pin and parse_version(torch) else None,
    )


def _values(report: Report, pin: str | None) -> dict[str, str | None]:
    return {"pinned_torch": pin, "installed_torch": report.system.package("torch").value}


def _advice(report: Report, engine: Engine, pin: str | None, owner: str | None) -> list[str]:
    torch = report.system.package("torch").value
    installed = f"torch {code(torch, 60)}" if torch else "the installed torch"
    if owner == "torch":
        return [
            "Two copies of torch are mixed. Remove any other torch's `lib` folder from `LD_LIBRARY_PATH` and "
            "`LD_PRELOAD`, then reinstall torch."
        ]
    if owner and owner not in _ENGINE_OF_FOLDER:
        return [
            f"Reinstall the package that provides {code(owner, 60)} in a build for {installed}, or compile it "
            "again with `--no-build-isolation --no-cache-dir`.",
            "If nothing that you run needs it, uninstall it.",
        ]
    if owner == "sgl_kernel":  # SGLang itself is pure Python, and its kernels are a package of their own
        return _for_sglangs_kernels(report, engine, pin, installed)
    fresh = f"Install {engine} in a fresh environment, and let it choose its torch"
    rebuild = f"To keep {installed}, build the kernels of {engine} from source against it."
    if pin and safe_version(torch) == pin:
        return [f"{fresh}: the version is right, so this torch or these kernels are another build.", rebuild]
    if pin:
        return [f"{fresh}, which is `torch=={pin}`.", rebuild]
    return [f"{fresh}.", "If you built it from source, build it again: its kernels are from before torch changed."]


def _for_sglangs_kernels(report: Report, engine: Engine, pin: str | None, installed: str) -> list[str]:
    listed = next((name for name in ("sglang-kernel", "sgl-kernel") if report.system.package(name).value), None)
    kernels = f"`{listed}`" if listed else "`sgl-kernel` (or `sglang-kernel`)"
    if pin and safe_version(report.system.package("torch").value) not in (None, pin):
        return [
            f"Install `torch=={pin}`, for which the {kernels} of {engine} is built.",
            f"To keep {installed}, build {kernels} from source against it.",
        ]
    return [
        f"Reinstall {kernels}, in the version that {engine} requires and for the CUDA of {installed}.",
        f"If you built {kernels} from source, build it again: it is from before torch changed.",
    ]


FAILURE = Failure(
    id="torch-abi-undefined-symbol",
    title="A compiled extension was built against another torch",
    cause="torch's C++ interface changes with every release and build, so a library loads only with its own torch.",
    links=(
        "https://github.com/vllm-project/vllm/issues/13608",
        "https://github.com/vllm-project/vllm/issues/5501",
        "https://github.com/sgl-project/sglang/pull/13948",
    ),
    assess=assess,
    predicts=True,
    signatures=(SYMBOL,),
    any_platform=True,
    version_note="No release fixes it: it comes from the installation.",
    why_no_reproducer="it needs a whole vLLM wheel and a second, CUDA build of torch, which are several gigabytes",
    depends_on=("torch", *SERVERS),
    covers=("torch-pin",),
)
