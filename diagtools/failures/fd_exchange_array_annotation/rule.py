from diagtools.rules import Affected, Assessment, Condition, Error, Failure, Report, Scenario, may_predict
from diagtools.rules.hardware import several_gpus
from diagtools.rules.releases import parse_version, upgrade_flashinfer

AFFECTED = Affected("flashinfer-python", first="0.6.16", fixed="0.6.16.post4")
_MODULE = "flashinfer/comm/fd_exchange.py"
_ON_PYTHON_310 = "'type' object is not subscriptable"
_ON_PYTHON_311 = "type 'array.array' is not subscriptable"


def assess(report: Report) -> Assessment | None:
    error = next(filter(_is_the_annotation, report.errors), None)
    conditions = [Condition.on("Python is 3.11 or older", report.system.python, _cannot_subscript_arrays)]
    if error is None:
        if report.engine != "vllm" or not may_predict(report):
            return None
        # vLLM's communicator imports the package whichever all-reduce is chosen, and catches only ImportError.
        conditions.append(several_gpus(report))
    return Assessment(
        error=error,
        conditions=conditions,
        advice=[
            upgrade_flashinfer(report, AFFECTED.fixed),
            "To stay on this build, run it on Python 3.12 or later.",
            f"Or add `from __future__ import annotations` above the imports of `{_MODULE}`, which is the whole fix.",
        ],
    )


def _is_the_annotation(error: Error) -> bool:
    if error.type != "TypeError" or error.role == "handled":
        return False
    if not error.frames:
        return _ON_PYTHON_311 in error.headline
    # Any module can fail with these words, and Python 3.10's do not even name the type.
    has_the_words = _ON_PYTHON_310 in error.headline or _ON_PYTHON_311 in error.headline
    return has_the_words and error.frames[-1].file.endswith(_MODULE)


def _cannot_subscript_arrays(python: str) -> bool | None:
    version = parse_version(python)
    return None if version is None else version.release[:2] <= (3, 11)


FAILURE = Failure(
    id="fd-exchange-array-annotation",
    title="`flashinfer.comm` cannot be imported on Python 3.10 or 3.11",
    cause="One of its functions is annotated with `array.array[int]`, which Python can evaluate only from 3.12 on.",
    affected=(AFFECTED,),
    links=("https://github.com/flashinfer-ai/flashinfer/pull/4354",),
    assess=assess,
    predicts=True,
    depends_on=("python", "tensor_parallel_size"),
    scenario=Scenario(
        "flashinfer-python", broken="0.6.16.post3", fixed="0.6.16.post4", python="3.10", contrast="release"
    ),
)
