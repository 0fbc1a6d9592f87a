"""From what a run reported to its outcome. It fails closed: `started` and the engine's own errors have to be earned."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from diagtools.facts.crash_site import sites_of
from diagtools.facts.logged_error import Error
from diagtools.tasks.replay.kernel_site import site_call
from diagtools.tasks.replay.replay import STAGES, Outcome, RaisedError, Run, SimulatedMachine
from diagtools.tasks.replay.requests.observed_exchanges import exchanges_of, request_of, script_of, worth_showing
from diagtools.tasks.replay.requests.workload import Workload
from diagtools.tasks.replay.run.figures import figures_of
from diagtools.tasks.replay.run.observed import Observed
from diagtools.tasks.replay.same_error import as_error, is_same_error
from diagtools.util.processes import how_it_ended
from diagtools.util.text import code

_STAGES_OF_EVERY_RANK = ("model", "kv-cache", "request")
_OUR_WORDS = re.compile(r"<stand-in |\bStandIn\b|\bdiagtools[./]|meta tensor")
_MEDIA = re.compile(r'"(?:image(?:_url|_data)?|(?P<unread>(?:video|audio)_(?:url|data)|input_audio))"(?!: ?null)')
_LONGEST_FALLBACK = 300


@dataclass(frozen=True)
class Circumstances:
    """What the parent knows of a run, and the child does not."""

    reported: Error | None
    same_release: bool
    machine: SimulatedMachine
    workload: Workload = field(default_factory=Workload)
    lacks_model: str | None = None  # why
    lacks_own_code: bool = False
    given_up: Collection[str] = ()  # the made-up files that the run went without
    left_out: tuple[str, ...] = ()  # flags and variables


@dataclass(frozen=True)
class _Ending:
    outcome: Outcome
    error: dict[str, Any] | None = None
    why: str | None = None


def judged(run: Run, observed: Observed, known: Circumstances) -> Run:
    """Fill in a run's figures and its outcome."""
    run = dataclasses.replace(
        run,
        **figures_of(observed),
        site_call=site_call(known.reported, observed.kernels),
        requests=exchanges_of(observed, known.workload),
        script=script_of(observed, known.workload),
    )
    ending = _ending(run, observed, known)
    if run.site_call and ending.outcome != "same-error":
        ending = dataclasses.replace(ending, outcome="reached-site")
    stage = ending.error["stage"] if ending.error else observed.stage
    skipped = {}
    is_past_loading = stage in STAGES[STAGES.index("post-load") :]
    if is_past_loading and not any("weights" in rank.stages for rank in observed.ranks.values()):
        skipped["weights"] = "The checkpoint's safetensors headers are not there, so no weight went through the loader."
    raised = _printed(ending.error) if ending.error else None
    passed_over = [error for error in map(_printed, _passed_over(run, observed)) if error != raised]
    warnings = [error["warning"] for error in observed.errors if _is_the_engines_fallback(error)]
    if ending.outcome == "started" and run.script:
        warnings += [_printed(error).text for error in observed.errors if _is_beside_a_good_script(error, run)]
    return dataclasses.replace(
        run,
        outcome=ending.outcome,
        stage=stage,
        error=raised,
        why=ending.why and f"{ending.why[0].upper()}{ending.why[1:].rstrip('.')}.",
        skipped=skipped,
        requests=worth_showing(run.requests, _failed_request(run, ending)),
        passed_over=tuple(dict.fromkeys(passed_over)),
        fallbacks=tuple(dict.fromkeys(warning.partition("\n")[0][:_LONGEST_FALLBACK] for warning in warnings)),
    )


def _failed_request(run: Run, ending: _Ending) -> int | None:
    """Return the number of the request that met the error or, if the engine is stuck, of the last one sent."""
    during: int | None = ending.error["request"] if ending.error else None
    is_stuck = ending.outcome == "hung" or (ending.error is not None and not during)
    return len(run.requests) if is_stuck and _lacks_an_answer(run) else during


def _ending(run: Run, observed: Observed, known: Circumstances) -> _Ending:
    for error in observed.errors:
        if _is_reported(error, known):
            return _Ending("same-error", error)
    failed = next((error for error in observed.errors if _is_a_failure(error, run)), None)
    if run.peak_gib and run.peak_gib > known.machine.memory_gib:
        card = "the card has" if known.machine.memory_known else "the card is assumed to have"
        held = f"a rank held {run.peak_gib:g} GiB and {card} {known.machine.memory_gib:g}"
        return _Ending("simulation-stopped", failed, f"{held}, so a real GPU would have run out of memory first")
    if any(request.is_refused and request.origin == "probe" for request in run.requests):
        return _Ending("simulation-stopped", failed, "the engine refused the probe, which does not fit this launch")
    if why := _why_unfit(run, known):
        return _Ending("simulation-stopped", failed, why)
    passed_over = _passed_over(run, observed)
    if failed:
        doubt = _doubt(failed, known) or _doubt_on_the_request(failed, run)
        if not doubt and any(error["fate"] != "failed" for error in passed_over):
            doubt = "it came after an error of the simulation's was passed over"
        if doubt:
            return _Ending("simulation-stopped", failed, doubt)
        return _Ending("other-error", failed, _about_the_words(failed, run, known))
    if "hung" in observed.main.facts:
        return _Ending("hung", why=_why_hung(run, observed))
    if run.script and (run.script.status or 0) > 0:
        return _Ending("other-error", why=f"the {run.subject} exited with status {run.script.status}")
    if why := _why_unfinished(run, observed, known):
        return _Ending("simulation-stopped", why=why)
    done = f"the {run.subject} came to its end" if run.script else "it answered"
    if passed_over:
        return _Ending("simulation-stopped", passed_over[0], f"{done}, but this error was passed over")
    if why := _why_unobserved(observed, is_a_script=known.workload.script is not None):
        return _Ending("simulation-stopped", why=f"{done}, but {why}")
    return _Ending("started")


def _why_unfit(run: Run, known: Circumstances) -> str | None:
    """The engine would refuse such a request, or drop a part of it, only because of what the run went without."""
    for sent in (request.sent for request in run.requests if not request.is_ours):
        if "tokenizer" in known.given_up and re.search(r'"(?:messages|text|prompt)": ?\[?["{]', sent):
            return "a request has text, and the model's tokenizer is missing from its folder"
        if "processor" in known.given_up and _MEDIA.search(sent):
            return "a request has an image, and the model's processor is missing from its folder"
        if (media := _MEDIA.search(sent)) and media["unread"]:
            return "a request has sound or video, for which no decoder is installed"
    return None


def _is_a_failure(error: dict[str, Any], run: Run) -> bool:
    """The engines log an error for a request that they refuse, too. That is an answer, unless we caused it."""
    request = request_of(error, run.requests)
    if error["fate"] in ("failed", "refused") and request and request.is_refused:
        return request.origin == "probe" or bool(error["ours"] and not request.is_ours)
    return error["fate"] in ("failed", "ended-script") and not _is_beside_a_good_script(error, run)


def _is_beside_a_good_script(error: dict[str, Any], run: Run) -> bool:
    """A script that ends well says that all is right, whatever the engine logged on the way."""
    is_good = run.script is not None and run.script.status == 0 and not _lacks_an_answer(run)
    return is_good and error["fate"] == "failed" and not error["ours"]


def _lacks_an_answer(run: Run) -> bool:
    return not all(request.is_answered for request in run.requests)


def _doubt_on_the_request(error: dict[str, Any], run: Run) -> str | None:
    request = request_of(error, run.requests)
    if request and any("made up" in remark or "left out" in remark for remark in request.remarks):
        return "the report does not show all of this request, and what was put in its place may be the cause"
    return None


def _about_the_words(error: dict[str, Any], run: Run, known: Circumstances) -> str | None:
    has_heard_the_model = run.requests or run.weights_gib
    is_a_check = error["fate"] == "ended-script" and error["type"] in ("AssertionError", "SystemExit")
    if is_a_check and has_heard_the_model and known.workload.say is None:
        return "the model's words were made up, so a check of those says nothing. `--say` gives them"
    return None


def _passed_over(run: Run, observed: Observed) -> list[dict[str, Any]]:
    """Return the errors after which the run went on, but for those that a real machine would have had as warnings."""
    went_on = _is_finished(run, observed) and not _lacks_an_answer(run)
    return [
        error
        for error in observed.errors
        if error["fate"] == "passed-over"
        or (error["fate"] == "failed" and went_on and _is_a_failure(error, run))
        or (error["fate"] == "handled" and error["ours"] and not error["is_of_an_import"])
    ]


def _is_finished(run: Run, observed: Observed) -> bool:
    return run.script.status == 0 if run.script else "is_finished" in observed.main.facts


def _is_the_engines_fallback(error: dict[str, Any]) -> bool:
    return bool(error["warning"]) and not (error["ours"] or error["is_of_an_import"])


def _why_hung(run: Run, observed: Observed) -> str:
    waiting = "the script did not end" if run.script and not run.script.is_a_client else "it never became ready"
    if run.requests:
        waiting = "the probe got no answer" if run.requests[-1].origin == "probe" else "a request got no answer"
    return (
        f"{waiting}, and nothing moved for {observed.main.facts['hung']} s. "
        "A value that no kernel wrote can cause that too"
    )


def _why_unfinished(run: Run, observed: Observed, known: Circumstances) -> str | None:
    facts = observed.main.facts
    if "lacks_model" in facts:
        return known.lacks_model
    if why := facts.get("stopped") or observed.cut_short:
        return str(why)
    for request in run.requests:
        name = "the probe" if request.origin == "probe" else code(request.name, 80)
        if request.status and not request.is_answered:
            how = "broke off" if request.is_cut else f"had the status {request.status}"
            return f"the answer to {name} {how}, and no error was logged"
        if _OUR_WORDS.search(request.body) and not request.is_ours:
            return f"the answer to {name} names a simulated part"
    if run.script and run.script.status:
        return f"the {run.subject} {how_it_ended(run.script.status)}"
    if not _is_finished(run, observed) or _lacks_an_answer(run):
        return "the engine exited, and no error was logged"
    return None


def _why_unobserved(observed: Observed, *, is_a_script: bool) -> str | None:
    """A hook that did not attach, or was never called, may have missed anything."""
    if is_a_script and not observed.ranks:  # it started no engine
        return None
    if observed.missing_hooks:
        return f"this release has no {code(observed.missing_hooks[0])}, which the simulation must hook"
    running = set(observed.main.facts.get("originals", ()))
    if not running or not running <= observed.ranks.keys():
        return "the simulation's hooks did not see every rank start"
    for rank in observed.ranks.values():
        for stage in _STAGES_OF_EVERY_RANK:
            if stage not in rank.stages:
                return f"the simulation's hooks did not see the {stage} stage"
        if "weight_bytes" not in rank.facts:
            return "the simulation's hooks did not see the model being loaded"
    return None


def _is_reported(error: dict[str, Any], known: Circumstances) -> bool:
    if known.reported is None or error["ours"] or _lack_among(error["tested_names"], known):
        return False
    chain = [error, *error["causes"]]
    chain += [{**link, "message": link["other_message"]} for link in chain if link["other_message"]]
    return any(is_same_error(known.reported, as_error(link), same_release=known.same_release) for link in chain)


def _lack_among(names: list[str], known: Circumstances) -> str | None:
    """Return the missing fact that one of these variables holds. We could cause the report's very words by it."""
    if known.lacks_own_code and set(names) & {"architectures", "auto_map", "trust_remote_code"}:
        return "the model has code of its own, which is never run"
    if not known.machine.memory_known and any("memory" in name or "mem_" in name for name in names):
        return "the card's memory is assumed"
    return None


def _doubt(error: dict[str, Any], known: Circumstances) -> str | None:
    """Return why the error may be ours, or None if it is the engine's."""
    if error["type"] == "SystemExit" and error["stage"] == "arguments":
        return None
    if cause := error["ours"] or _lack_among(error["names"], known) or error["doubt"]:
        return str(cause)
    if error["is_of_an_import"]:
        return "it came from an import, and the simulation's environment is not the real one"
    for flag in known.left_out:
        name = flag.lstrip("-").replace("-", "_").rpartition(".")[2]
        if name in error["names"]:
            return f"{code(flag)} was not passed on"
    return None


def _printed(raised: dict[str, Any]) -> RaisedError:
    error = as_error(raised)
    lines = ["Traceback (most recent call last):"]
    for frame in error.frames:
        lines.append(f'  File "{frame.file}", line {frame.line}, in {frame.function}')
        if frame.code:
            lines.append(f"    {frame.code}")
    of_a_script = [frame for frame in reversed(error.frames) if frame.file in ("script.py", "client.py")]
    site = next((f"{frame.file}:{frame.line} in {frame.function}" for frame in (*sites_of(error), *of_a_script)), None)
    return RaisedError(raised["type"], raised["message"], "\n".join([*lines, error.text]), site)
