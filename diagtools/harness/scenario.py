"""Run one scenario in a child, and describe what happened as data. Standard library only."""

from __future__ import annotations

import platform
import re
import runpy
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diagtools.harness.sandbox import NotAffectedError, NotApplicableError, Sandbox
from diagtools.upstream.build import Build, UnavailableError
from diagtools.upstream.observation import Observation

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank

_PACKAGE = Path(__file__).resolve().parents[1]
_PLUMBING = ("scenario.py", "sandbox.py", "rank.py", "<frozen runpy>")
_OWN_FOLDER = r"/[^\s'\"`]{0,300}?(?:-packages|/(?:unpacked|compiled)/[^/\s]{1,200})/"


def run_on_gpu(rank: Rank, script: str, builds: Sequence[dict[str, Any]], **options: Any) -> dict[str, Any]:
    """Run a GPU reproducer in one rank.

    Where the job has FlashInfer, it is whole and real; only vLLM's files go through the sandbox.
    """
    real = ["flashinfer"] if "flashinfer" in sys.modules else []
    result = run_scenario(script, builds, rank, real=real, **options)
    if error := result.get("error"):  # a compiler's output is full of this machine's folders
        result["error"] = {part: re.sub(_OWN_FOLDER, "", text) for part, text in error.items()}
    return {**result, "seconds": round(max(0, result["seconds"] - rank.compile_seconds), 4)}


def run_scenario(
    script: str, builds: Sequence[dict[str, Any]], *arguments: Any, real: Sequence[str] = (), **options: Any
) -> dict[str, Any]:
    """Call a reproducer's `run` in a new sandbox, and return the fields of its Run. It never raises."""
    sandbox = Sandbox([Build(**build) for build in builds], real)
    started = time.perf_counter()
    result: dict[str, Any]
    try:
        run = runpy.run_path(script, {"__builtins__": sandbox.builtins_of_the_scenario()})["run"]
        seen = run(sandbox, *arguments, **options)
        result = {
            "outcome": "failure-seen" if seen.saw else "healthy",
            "saw": seen.saw,
            "summary": seen.summary,
            "observed": seen.observed,
            "error": _describe(seen.error) if seen.error else None,
        }
        if not seen.saw and (doubt := _why_not_healthy(sandbox, seen, has_releases=bool(builds) and not real)):
            result.update(outcome="other-error", summary=doubt, reason=doubt)
    except NotApplicableError as lack:
        immune = isinstance(lack, NotAffectedError)
        result = {"outcome": "not-applicable", "summary": str(lack), "reason": str(lack), "machine_is_immune": immune}
    except UnavailableError as lack:
        result = {"outcome": "not-run", "summary": str(lack), "reason": str(lack)}
    except BaseException as error:
        summary = "the scenario stopped on an error that is not this failure"
        result = {"outcome": "other-error", "summary": summary, "error": _describe(error)}
        if isinstance(error, ImportError) and error.name in sys.stdlib_module_names:
            reason = f"this build needs a newer Python than {platform.python_version()}; name one (--python)"
            result.update(outcome="not-run", summary=reason, reason=reason)
    return {
        **result,
        "seconds": round(time.perf_counter() - started, 4),
        "stand_ins": [*sandbox.stand_ins, *_describe_placeholders(sandbox.placeholders, sandbox.consulted)],
        "placeholders": sorted(sandbox.placeholders),
        "files_run": sandbox.files_run,
        "log": sandbox.log,
    }


def _why_not_healthy(sandbox: Sandbox, seen: Observation, *, has_releases: bool) -> str | None:
    """An empty placeholder never fails, so a run that rests on one shows nothing of the release."""
    hint = "`sandbox.load` runs a released module"
    if sandbox.relied_on:
        return f"the scenario used `{sandbox.relied_on[0]}`, which was an empty placeholder; {hint}"
    if "<placeholder " in f"{seen.summary} {seen.observed}":
        return f"what the scenario observed is an empty placeholder; {hint}"
    if has_releases and not sandbox.files_run:
        return f"no file of the release ran; {hint}"
    return None


def _describe_placeholders(modules: set[str], consulted: set[str]) -> list[str]:
    if not modules:
        return []
    used = f"; the scenario called or tested {', '.join(f'`{name}`' for name in sorted(consulted))}"
    return [f"empty placeholders for {len(modules)} other imported modules{used if consulted else ''}"]


def _describe(error: BaseException) -> dict[str, str]:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if "importlib" not in frame.filename and Path(frame.filename).name not in _PLUMBING
    ]
    lines = []
    for frame in frames:
        # No folder of this machine belongs in a result that gets shared.
        file = re.sub(r".*(?:-packages|/unpacked/[^/]+)[/\\]", "", frame.filename.replace(str(_PACKAGE), "diagtools"))
        lines.append(f'  File "{file}", line {frame.lineno}, in {frame.name}\n    {frame.line}\n')
    lines += traceback.format_exception_only(type(error), error)
    return {
        "type": type(error).__name__,
        "message": str(error).strip(),
        "traceback": "Traceback (most recent call last):\n" + "".join(lines).rstrip(),
    }
