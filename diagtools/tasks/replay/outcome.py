"""From what the child told to a `Run`. An error is called the engine's only if nothing of ours can have caused it."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

from diagtools.facts.crash_site import sites_of
from diagtools.facts.logged_error import Error
from diagtools.tasks.replay.child_run import Observed, Told
from diagtools.tasks.replay.replay import STAGES, Outcome, RaisedError, Run, SimulatedMachine
from diagtools.tasks.replay.same_error import as_error, is_same_error
from diagtools.util.text import code

_GIB = 1 << 30
_ABOUT_THE_INSTALL = re.compile(r"(?i)\binstall|\bimport|not (?:available|found|built|compiled)|torch\b.*\bversion")
_ABOUT_THE_HOST = re.compile(
    r"(?i)\b(?:cpu|host|shm|disk|port|driver|node)s?\b|no such file|cannot find|does not exist"
)
_ABOUT_THE_GPU = re.compile(r"(?i)capabilit|\bsm_?\d|gpu|hopper|blackwell|device|backend|kernel|platform")
_ABOUT_MEMORY = re.compile(r"(?i)memory|kv cache|mem.fraction|cache blocks")
_ABOUT_A_TOKENIZER = re.compile(r"(?i)tokenizer|processor|vocab")
_ABOUT_OWN_CODE = re.compile(r"(?i)remote.code|not recognize|not supported|unrecognized")


@dataclass(frozen=True)
class Circumstances:
    """What the parent knows of a run, and the child does not."""

    reported: Error | None
    same_release: bool
    machine: SimulatedMachine
    lacks_model: str | None  # why
    lacks_tokenizer: bool
    lacks_processor: bool
    lacks_own_code: bool
    left_out: tuple[str, ...]  # flags and variables


def judged(run: Run, observed: Observed, known: Circumstances) -> Run:
    """Fill in a run's figures and its outcome."""
    processes = [observed.ranks[rank] for rank in sorted(observed.ranks)] or [observed.main]
    run = dataclasses.replace(run, **_figures(observed, processes), seconds=observed.seconds)
    for told in processes:
        if "error" in told.facts and _is_reported(told.facts["error"], known):
            return _ended(run, told.stages, "same-error", told.facts["error"])
    for passed in observed.passed_over:
        if _is_reported(passed, known):
            return _ended(run, passed["stages"], "same-error", passed)
    unfinished = [told for told in processes if not told.facts.get("finished")]
    if not unfinished and len(observed.ranks) == observed.main.facts.get("stages"):
        return _ended(run, processes[0].stages, "started")
    told = min(unfinished or processes, key=lambda told: STAGES.index(told.stages[-1]) if told.stages else -1)
    raised = told.facts.get("error")
    if raised is None:
        why = told.facts.get("stopped") or (known.lacks_model if told.facts.get("lacks_model") else observed.cut_short)
        return _ended(run, told.stages, "simulation-stopped", why=why)
    doubt = _doubt(raised, told, run, known)
    return _ended(run, told.stages, "simulation-stopped" if doubt else "other-error", raised, doubt)


def _figures(observed: Observed, processes: list[Told]) -> dict[str, Any]:
    def of_each_rank(key: str) -> tuple[float, ...]:
        if len(processes) != observed.main.facts.get("stages") or any(key not in told.facts for told in processes):
            return ()
        width = observed.main.facts["ranks_per_stage"]
        return tuple(round(told.facts[key] / _GIB, 2) for told in processes for _ in range(width))

    chosen, rejected = dict(observed.main.chosen), dict(observed.main.rejected)
    for told in reversed(processes):
        chosen.update(told.chosen)
        rejected.update(told.rejected)
    tokens = [told.facts.get("kv_cache_tokens") for told in processes]
    return {
        "chosen": chosen,
        "rejected": {choice: reasons for choice, reasons in rejected.items() if reasons},
        "steered": {choice: tuple(sorted(names)) for choice, names in observed.steered.items() if choice in chosen},
        "weights_gib": of_each_rank("weight_bytes"),
        "kv_cache_gib": of_each_rank("kv_cache_bytes"),
        "kv_cache_tokens": min(filter(None, tokens)) if all(tokens) else None,
    }


def _ended(run: Run, stages: list[str], outcome: Outcome, raised: Any = None, why: str | None = None) -> Run:
    last = next((stage for stage in STAGES if stages and stage == stages[-1]), None)
    skipped = {}
    if last in STAGES[STAGES.index("post-load") :] and "weights" not in stages:
        skipped["weights"] = "The checkpoint's safetensors headers are not there, so no weight went through the loader."
    sentence = why and f"{why[0].upper()}{why[1:].rstrip('.')}."
    error = _printed(raised) if raised else None
    return dataclasses.replace(run, outcome=outcome, stage=last, error=error, why=sentence, skipped=skipped)


def _is_reported(raised: dict[str, Any], known: Circumstances) -> bool:
    if known.reported is None or raised["ours"]:
        return False
    chain = map(as_error, (raised, *raised["causes"]))
    if not any(is_same_error(known.reported, error, same_release=known.same_release) for error in chain):
        return False
    # We can cause these very words by what we lack.
    return not _lack_that_explains(raised, known)


def _lack_that_explains(raised: dict[str, Any], known: Circumstances) -> str | None:
    if known.lacks_tokenizer and _ABOUT_A_TOKENIZER.search(raised["message"]):
        return "the model's tokenizer is not there"
    if known.lacks_processor and "processor" in raised["message"].lower():
        return "the model's processor is not there"
    if known.lacks_own_code and _ABOUT_OWN_CODE.search(raised["message"]):
        return "the model has code of its own, which is never run"
    if _ABOUT_MEMORY.search(raised["message"]) and not known.machine.memory_known:
        return "the card's memory is assumed"
    return None


def _doubt(raised: dict[str, Any], told: Told, run: Run, known: Circumstances) -> str | None:
    """Return why the error may be ours, or None if it is the engine's."""
    message, stage = raised["message"], told.stages[-1] if told.stages else None
    if stage == "arguments" and raised["type"] == "SystemExit":
        return None
    if run.weights_gib and max(run.weights_gib) > known.machine.memory_gib and stage in ("kv-cache", "forward"):
        return "the weights alone exceed the card, so a real GPU would have run out of memory before this"
    if cause := raised["ours"] or raised["doubt"] or _lack_that_explains(raised, known):
        return str(cause)
    if any(function == "<module>" for _, _, function, _ in raised["frames"]):
        return "it came during an import, and the simulation's environment is not the real one"
    if not raised["deliberate"]:
        return "no check of the engine's raised it, so a stand-in or a missing fact may be the cause"
    if not message and raised["frames"] and "is not None" in (raised["frames"][-1][3] or ""):
        return "it only says that something is missing, which a stand-in may have left out"
    if stage in (None, "forward") or (stage == "post-load" and raised["after_kernels"]):
        return "it came after kernels that were not launched"
    if raised["type"].endswith(("ImportError", "NotFoundError", "OSError")) or _ABOUT_THE_INSTALL.search(message):
        return "it is about what is installed, and the simulation's environment is not the real one"
    if _ABOUT_THE_HOST.search(message.partition(". ")[0]):  # the advice that follows may mention anything
        return "it is about the host, which is not the reporter's"
    if not known.machine.gpu_known and _ABOUT_THE_GPU.search(message):
        return "the GPU is assumed"
    plain = message.lower().replace("-", "_")
    for flag in known.left_out:
        name = flag.lstrip("-").lower().replace("-", "_").partition(".")[0]
        if re.search(rf"(?<![a-z]){re.escape(name)}", plain):
            return f"{code(flag)} was not passed on"
    return None


def _printed(raised: dict[str, Any]) -> RaisedError:
    error = as_error(raised)
    lines = ["Traceback (most recent call last):"]
    for frame in error.frames:
        lines.append(f'  File "{frame.file}", line {frame.line}, in {frame.function}')
        lines += [f"    {frame.code}"] if frame.code else []
    site = next((f"{frame.file}:{frame.line} in {frame.function}" for frame in sites_of(error)), None)
    return RaisedError(raised["type"], raised["message"], "\n".join([*lines, error.text]), site)
