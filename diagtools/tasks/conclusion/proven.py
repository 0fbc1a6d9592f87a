"""What the runs of a replay add to a conclusion."""

from __future__ import annotations

from dataclasses import dataclass, field

from diagtools.facts.report import Report
from diagtools.tasks.conclusion.conclusion import Action, Evidence, Reference
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.search.commit_results import Culprit


@dataclass(frozen=True)
class Proven:
    """What was seen to happen. With no replay it is empty."""

    fails: bool = False  # as the report says
    fails_on_main: bool = False
    is_fixed: bool = False
    fixed_in: dict[str, str] = field(default_factory=dict)
    fix: Reference | None = None
    cause: Reference | None = None
    pull_request: Reference | None = None  # one that fixes it
    pull_is_merged: bool = False
    refuted_pulls: tuple[int | None, ...] = ()
    failing_releases: tuple[str, ...] = ()
    to_try: tuple[Action, ...] = ()
    evidence: tuple[Evidence, ...] = ()


def proven_by(replay: Replay | None, report: Report) -> Proven:
    """Return what a replay has shown of its report."""
    if replay is None or replay.engine is None:
        return Proven()
    project, run = replay.engine, what_ran.main_run(replay)
    is_reproduced = what_ran.is_reproduced(replay)
    fails = what_ran.fails_as_reported(replay, report)
    fails_on_main = fails and what_ran.fails_on_main(replay)
    fix, cause = (_named(project, culprit) if fails else None for culprit in (replay.fixed_by, replay.caused_by))

    to_try, fixed = [], what_ran.fixed_run(replay)
    if fails and fixed and not what_ran.is_over_the_card(replay, fixed):
        to_try.append(Action("upgrade", fixed.release))
    elif fix:
        to_try.append(Action("use-build", fix.commit))
    elif fails and what_ran.works_on_main(replay):
        to_try.append(Action("use-build", what_ran.MAIN))
    is_fixed = bool(to_try) and not fails_on_main  # a release may work, and main be broken again
    to_try += [Action("change", one.change) for one in what_ran.workaround_runs(replay) if fails]

    fixing = next((change for change in replay.changes if change.verdict == "fixes" and change.number), None)
    pull = Reference(fixing.project(project), fixing.number, fixing.title or "") if fixing else None
    # Against a card that we assumed, a null pointer or a full card would prove nothing.
    shown: dict[Evidence, object] = {
        "reproduced": is_reproduced,
        "request-fails": fails and not is_reproduced,
        "null-pointer": run.null_pointers and report.system.gpus,
        "reached-kernel": run.outcome == "reached-site" and run.site_call,
        "on-main": fails_on_main,
        "commits": any(culprit and culprit.commit for culprit in (replay.fixed_by, replay.caused_by)),
        "pull-request-run": any(change.verdict != "cannot-tell" for change in replay.changes),
        "too-large": report.system.gpus and what_ran.is_over_the_card(replay, run),
    }
    return Proven(
        fails,
        fails_on_main,
        is_fixed,
        fixed_in=replay.fixed_in if is_fixed and to_try[0].kind == "upgrade" else {},
        fix=fix,
        cause=cause,
        pull_request=pull,
        pull_is_merged=bool(fixing and fixing.is_merged),
        refuted_pulls=tuple(one.number for one in replay.changes if one.verdict in ("does-not-fix", "breaks")),
        failing_releases=tuple(one.name for one in replay.runs if one.outcome == "same-error" and not one.change),
        to_try=tuple(to_try),
        evidence=tuple(kind for kind, is_shown in shown.items() if is_shown),
    )


def _named(project: str, culprit: Culprit | None) -> Reference | None:
    if culprit is None or culprit.commit is None:
        return None
    return Reference(project, culprit.number, culprit.title or "", culprit.commit)
