import re

from diagtools.rules import (
    Assessment,
    Condition,
    Error,
    Fact,
    Failure,
    Report,
    Scenario,
    Sighting,
    Signature,
    may_predict,
    sight,
)
from diagtools.rules.installation import sight_uncaught

NO_COMPILER = Signature(
    "triton-no-compiler", ("Failed to find C",), r"Failed to find C(?:\+\+)? compiler(?:\. Please specify|\.?$)"
)
NO_HEADERS = Signature("no-python-headers", ("Python.h: No such",), r"fatal error: Python\.h: No such file")
NO_LIBCUDA = Signature(
    "no-linkable-libcuda", ("find -lcuda", "libcuda.so cannot found"), r"cannot find -lcuda\b|libcuda\.so cannot found"
)
_OWN_MODULE = r"\b(?:cuda_utils|__triton_launcher)\b"
# Triton raises only the exit status. What the compiler said is further up, or missing.
_COMPILER_FAILED = rf"Command '\[[^\n]{{0,600}}?{_OWN_MODULE}"
_FIXES = {
    "compiler": "Install a C compiler where the engine runs (`gcc`), or name one in `CC`.",
    "headers": "Install the headers of this Python: `python{}-dev` on Debian and Ubuntu, `-devel` on Red Hat.",
    "libcuda": "Let the linker find `libcuda.so`: link that name to the driver's `libcuda.so.1` and run `ldconfig`, "
    "or put the toolkit's `lib64/stubs` on `LIBRARY_PATH`.",
}


def assess(report: Report) -> Assessment | None:
    if seen := sight_uncaught(report, NO_COMPILER):
        return _assessment(report, "compiler", seen, [])
    for lacks, signature in (("headers", NO_HEADERS), ("libcuda", NO_LIBCUDA)):
        if (seen := sight(report, signature, behind=_COMPILER_FAILED)) and _is_tritons(seen):
            return _assessment(report, lacks, seen, [])
    if error := next(filter(_ran_tritons_compiler, report.errors), None):
        if error.type == "FileNotFoundError":
            return Assessment([], [_fix(report, "compiler")], error=error, values={"lacks": "compiler"})
        return Assessment(
            error=error,
            conditions=[Condition("A header or a library is missing", None, note="the compiler's output is not shown")],
            advice=[
                "Read the compiler's own message, above the traceback. It is usually one of these two.",
                _fix(report, "headers"),
                _fix(report, "libcuda"),
            ],
            values={"lacks": None},
        )
    return _predict(report)


def _is_tritons(seen: Sighting) -> bool:
    """FlashInfer's builds and source installs fail with the same words."""
    if seen.error and _ran_tritons_compiler(seen.error):
        return True
    return bool(re.search(rf"{_OWN_MODULE}|/tmp\w{{8}}/main\.c:|libcuda\.so cannot found", seen.match.string))


def _ran_tritons_compiler(error: Error) -> bool:
    if error.role == "handled":
        return False
    if error.type == "FileNotFoundError":
        files = [frame.file for frame in error.frames]
        return files[-1:] == ["subprocess.py"] and "triton/runtime/build.py" in files
    return "non-zero exit status" in error.message and bool(re.search(_COMPILER_FAILED, error.message))


def _predict(report: Report) -> Assessment | None:
    system = report.system
    if not (system.package("triton").value and system.gpus and may_predict(report)):
        return None
    on_linux = "linux" in (system.fact("python_platform").value or "").lower()
    gcc = system.fact("gcc")
    if on_linux and _is_lacking(gcc) and _is_lacking(system.fact("clang")) and not report.setting("CC").value:
        neither = Condition("Neither gcc nor clang is on `PATH`", True, origin=gcc.origin, place=gcc.place)
        return _assessment(report, "compiler", None, [neither])
    headers = system.fact("python_headers")
    if headers.switch is False:
        missing = Condition("`Python.h` is not installed", True, origin=headers.origin, place=headers.place)
        return _assessment(report, "headers", None, [missing])
    return None


def _is_lacking(tool: Fact) -> bool:
    return tool.gap == "absent" or (tool.value is None and "`Could not collect`" in (tool.note or ""))


def _assessment(report: Report, lacks: str, seen: Sighting | None, conditions: list[Condition]) -> Assessment:
    return Assessment(conditions, [_fix(report, lacks)], seen, values={"lacks": lacks})


def _fix(report: Report, lacks: str) -> str:
    python = re.match(r"3\.\d{1,2}\b", report.system.python.value or "")
    return _FIXES[lacks].format(python[0] if python else "3")


FAILURE = Failure(
    id="triton-host-toolchain",
    title="Triton cannot build its C launcher",
    cause="Triton compiles a small C module at first use, which needs a compiler, Python's headers and `libcuda`.",
    links=(
        "https://github.com/vllm-project/vllm/issues/27890",
        "https://github.com/vllm-project/vllm/issues/15329",
        "https://github.com/vllm-project/vllm/issues/11643",
    ),
    assess=assess,
    predicts=True,
    signatures=(NO_COMPILER, NO_HEADERS, NO_LIBCUDA),
    risk_only=True,
    version_note="No release fixes it: it comes from the machine or the image.",
    scenario=Scenario(
        "triton", "3.5.0", broken_with={"compiler": False}, fixed_with={"compiler": True}, contrast="workaround"
    ),
    depends_on=("gcc", "clang", "python_headers", "CC"),
)
