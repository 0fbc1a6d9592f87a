"""What the runs say of the report's error. A run that did not come to the place of the crash says nothing of it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from diagtools.analysis.clues.crash import is_device_fault, phase_of
from diagtools.analysis.clues.refusal import BY_THE_PARSER
from diagtools.facts.logged_error import Error
from diagtools.facts.report import Report
from diagtools.tasks.replay.kernel_site import is_from_compiled_code
from diagtools.tasks.replay.replay import STAGES, Run, Stage, Verdict
from diagtools.util.text import code

# The first that a frame's function matches is the stage of the crash.
_STAGE_BY_FUNCTION: tuple[tuple[Stage, str], ...] = (
    ("forward", r"profile_run|_dummy_run|forward|execute_model|run_batch"),
    ("post-load", r"process_weights_after_loading"),
    ("weights", r"load_weights|weight_loader"),
    ("model", r"_?initialize_model|create_weights"),
    ("kv-cache", r"get_kv_cache_configs?|initialize_kv_cache|init_memory_pool|check_enough_kv_cache_memory"),
    ("configuration", r"create_(?:engine|model)_config|prepare_server_args|check_server_args|from_server_args"),
)
_OF_THE_HOST = re.compile(r"Import|NotFound|OSError|Permission|Timeout|Connection|Dist\w+Error|Safetensor|HTTP")
_NOT_SIMULATED = re.compile(r"/distributed/|/jit|/compilation/|tokeniz|processor|/multimodal/|^triton/|/lora/")
# Leaving these out changes nothing in the start-up.
_HARMLESS = re.compile(
    r"""(?x)
      --(?: host | port | .*-port | .*-address | dist-init-addr | node-rank            # where it listens
          | api-key | hf-token | allowed-.* | trust-remote-code                        # what it permits
          | served-model-name | api-server-count | chat-template | .*executor-backend
          | download-dir | revision | load-format | model-loader-extra-config.*        # where the weights come from
          | uvicorn.* | (?:.*[-.])? (?:log|logging|loggers) (?:[-.].*)?                # not logits, nor logprobs
        )
    | (?!VLLM_|SGL|PYTHON) [A-Z0-9_]+                                                  # another program's variable
    """
)


def may_matter(flag: str) -> bool:
    """Say whether a start-up without this flag or variable can differ."""
    return not _HARMLESS.fullmatch(flag)


def lost_flags(run: Run, failing: Run) -> list[str]:
    """Return the flags that may matter, which the failing run took and this one did not."""
    return [flag for flag in run.ignored if flag not in failing.ignored and may_matter(flag)]


def verdict_on(
    report: Report, launches: Sequence[Run], unknown: tuple[str, ...], doubt: str | None, *, is_fixed: bool
) -> tuple[Verdict | None, str | None]:
    """Return the verdict and, if it is incomplete, why. `doubt` is a reason not to trust a launch that starts."""
    if report.root_error is None:
        return None, None
    if any(run.outcome == "same-error" for run in launches):
        return "reproduced-and-fixed" if is_fixed else "reproduced", None
    why = next(filter(None, (_why_undecided(report, run, unknown) for run in launches)), doubt)
    return "incomplete" if why else "not-reproduced", why


def _why_undecided(report: Report, run: Run, unknown: tuple[str, ...]) -> str | None:
    """Return why a run without the report's error does not show that it is gone, or None if it does."""
    error = report.root_error
    assert error
    if run.outcome == "not-run":
        return "Nothing was run."
    if run.outcome == "reached-site":
        return "The report's crash is in a kernel, which cannot fail here."
    phase, is_a_refusal = phase_of(report), bool(BY_THE_PARSER.search(error.message))
    if run.script:
        return f"The {run.subject} did not give the report's error."
    if run.subject == "request" and not all(request.is_ours for request in run.requests):
        return (
            "The request did not give the report's error, which may need the model's own words, its kernels or a load."
        )
    if phase == "serving":
        return "The report's crash came while serving, and the requests that were sent are not the reporter's."
    if phase in ("compile", "graph capture"):
        return f"The report's crash came during {phase}, which the simulation does not run as a GPU does."
    if not is_a_refusal and (is_device_fault(error) or is_from_compiled_code(error) or error.type is None):
        return "The report's error comes from a kernel, the driver or the GPU's memory, none of which is real here."
    if _OF_THE_HOST.search(error.type or "") or any(_NOT_SIMULATED.search(frame.file) for frame in error.frames[-3:]):
        return "The report's error depends on the install, the files or the other ranks, which are simulated here."
    stage = "arguments" if is_a_refusal else _stage_of(error)
    if stage is None:
        return "The report does not show in which stage it crashed."
    is_past = run.stage is not None and STAGES.index(run.stage) > STAGES.index(stage)
    if run.outcome == "other-error" and run.stage and STAGES.index(run.stage) < STAGES.index(stage):
        return f"The reporter came as far as the {stage} stage, so their build, model or launch differs from this one."
    if stage in run.skipped or not (is_past or run.outcome == "started"):
        return f"The report's crash is in the {stage} stage, which the run did not go through."
    if stage == "forward":
        return "The report's crash is in a forward pass, where it may depend on what a kernel returned."
    if stage == "kv-cache":
        return "The report's crash is in planning the KV cache, and the free memory of a real GPU is not known exactly."
    if run.passed_over:
        return "An error was passed over, so a part of the start-up did not run."
    if matter := [flag for flag in (*run.ignored, *unknown) if may_matter(flag)]:
        return f"The launch was replayed without {code(matter[0])}, on which the crash may depend."
    if not report.shows_launch:
        return "The report does not show its whole launch."
    return None


def _stage_of(error: Error) -> Stage | None:
    for stage, functions in _STAGE_BY_FUNCTION:
        if any(re.match(functions, frame.function) for frame in error.frames):
            return stage
    return None
