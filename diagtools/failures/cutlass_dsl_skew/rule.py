from packaging.version import Version

from diagtools.rules import Assessment, Condition, Failure, Report, Signature, code, holding
from diagtools.rules.cuda_versions import torch_cuda
from diagtools.rules.installation import sight_uncaught
from diagtools.rules.releases import SERVERS, built_for, engine_of, parse_version

# Matches: AttributeError: module 'cutlass.cute.arch' has no attribute 'fmin'
LACKS_NAME = Signature(
    "cutlass-dsl-lacks-name",
    ("module 'cutlass", "module cutlass", "from 'cutlass"),
    r"module '?(?P<module>cutlass(?:\.\w{1,40}){1,5})'? "  # an AttributeError
    r"has no attribute '?(?P<name>\w{1,80})"
    r"|cannot import name '(?P<imported>\w{1,80})' "  # an ImportError
    r"from '(?P<source>cutlass(?:\.\w{1,40}){1,5})'",
)
_PACKAGE = "nvidia-cutlass-dsl"


def assess(report: Report) -> Assessment | None:
    seen = sight_uncaught(report, LACKS_NAME, behind="failed to be inspected")
    if seen is None:
        return None
    match = seen.match
    engine = engine_of(report)
    installed = report.system.package(_PACKAGE)
    name = f"{match['module'] or match['source']}.{match['name'] or match['imported']}"
    required = built_for(engine.name, engine.version.value, "cutlass_dsl")
    unmet = Condition.on(
        f"`{_PACKAGE}` is not the `{required}` that {engine} requires",
        installed,
        lambda printed: _misses(printed, required),
    )
    return Assessment(
        seen=seen,
        conditions=holding(unmet),
        details=[f"The installed CuTe DSL has no {code(name)}."],
        advice=_advice(report, required, unmet.holds),
        values={"missing": name, "required": required, "installed": installed.value},
    )


def _misses(printed: str, required: str | None) -> bool | None:
    version = parse_version(printed)
    if version is None or required is None:
        return None
    return version != Version(required[2:]) if required.startswith("==") else version < Version(required[2:])


def _advice(report: Report, required: str | None, unmet: bool | None) -> list[str]:
    engine, built_for = engine_of(report), torch_cuda(report)
    remove = f"Uninstall every `{_PACKAGE}*` package"
    upgrade = f"If the error stays, the kernel needs another DSL than {engine} asks for: try the engine's next release."
    if required is None:
        return [f"{remove}, then install {engine} again so that it brings the version that it requires.", upgrade]
    if required.startswith(">=") and not unmet:
        return [
            f"{engine} sets no upper limit, and later DSLs drop names. {remove}, then install a version from the time "
            f"of that release; it asks for `{required}`.",
            "Or upgrade the engine: later releases pin an exact version.",
        ]
    extra = "[cu13]" if built_for and built_for.major == 13 and Version(required[2:]) >= Version("4.5.1") else ""
    return [f"{remove}, then run `pip install '{_PACKAGE}{extra}{required}'`.", upgrade]


FAILURE = Failure(
    id="cutlass-dsl-skew",
    title="The installed CuTe DSL is not the one that a kernel was written for",
    cause="`nvidia-cutlass-dsl` adds and drops names between releases, and kernels written in it are compiled on use.",
    links=(
        "https://github.com/vllm-project/vllm/issues/43738",
        "https://github.com/vllm-project/vllm/pull/44236",
        "https://github.com/vllm-project/vllm/issues/49005",
    ),
    assess=assess,
    signatures=(LACKS_NAME,),
    version_note="vLLM pins an exact version from 0.21.0.",
    why_no_reproducer="it needs two releases of the compiled `nvidia-cutlass-dsl`, which diagtools does not fetch",
    depends_on=(_PACKAGE, *SERVERS),
)
