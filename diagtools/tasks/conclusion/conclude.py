"""Weigh a diagnosis, its leads and its replay. A run outranks the index, and that outranks a rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from diagtools.analysis.clues.refusal import refusal_in
from diagtools.analysis.clues.to_ask import TRY_THE_NEWEST
from diagtools.engines.versions import parse_version
from diagtools.facts.crash_site import can_have_a_duplicate
from diagtools.facts.report import LIVE_SECRET
from diagtools.tasks.conclusion.conclusion import Action, Conclusion, Evidence, NextAction, Reference, Verdict
from diagtools.tasks.conclusion.open_questions import questions
from diagtools.tasks.conclusion.proven import Proven, proven_by
from diagtools.tasks.conclusion.unanswered import why_unanswered
from diagtools.tasks.leads.leads import Fix, Leads, Similar
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.triage.examined_report import ExaminedReport

_NEXT: dict[Verdict, NextAction] = {"needs-reporter": "ask", "needs-gpu": "gpu"}


@dataclass(frozen=True)
class _StrongLeads:
    """Those that no run has refuted."""

    open_pull: Fix | None = None
    merged: Fix | None = None
    twin: Similar | None = None


def conclude(diagnosis: ExaminedReport, leads: Leads | None = None, replay: Replay | None = None) -> Conclusion:
    """Return the one conclusion on a report."""
    proven, dropped = _with_one_release(diagnosis, proven_by(replay, diagnosis.report))
    proven = _with_a_merged_pull(proven, leads)
    strong = _unrefuted(leads, proven)
    if strong.twin and not (strong.twin.is_same_text or can_have_a_duplicate(diagnosis.report)):
        strong = replace(strong, twin=None)
    conclusion = _verdict(diagnosis, proven, strong, is_rule_refuted=bool(dropped))
    if conclusion is None:
        verdict, why = why_unanswered(diagnosis, replay)
        conclusion = Conclusion(verdict, _NEXT.get(verdict, "look"), why=why)
    failure = diagnosis.answer.id if diagnosis.answer else None
    conclusion = replace(conclusion, cause=proven.cause, failure=failure, actions=proven.to_try)

    has_skew = bool(leads and any(skew.seen_in == "message" for skew in leads.skew))
    # Nothing is asked then. A report that was reproduced is enough, whatever it lacks.
    is_explained = has_skew or conclusion.verdict == "refused" or diagnosis.report.is_explained
    is_settled = is_explained or conclusion.has_a_way_forward or proven.fails
    evidence = _evidence(diagnosis, leads, proven, strong, conclusion, has_skew=has_skew, is_settled=is_settled)
    advice = [Action("advice", text) for text in _advice(diagnosis, evidence, dropped)]
    asked = [] if is_settled else [Action("send", text) for text in questions(diagnosis)]
    return replace(
        conclusion,
        evidence=evidence,
        actions=(*proven.to_try, *advice, *asked, *_for_the_triager(diagnosis, conclusion, leads, replay)),
        worth_posting=_is_worth_posting(diagnosis, evidence, has_questions=bool(asked)),
    )


def as_a_duplicate(conclusion: Conclusion, original: Reference | None) -> Conclusion:
    """Return the conclusion on a report whose crash an earlier one of the backlog shows. A fix outranks that."""
    if conclusion.next_action in ("close", "review", "duplicate"):
        return conclusion
    return replace(conclusion, verdict="duplicate", next_action="duplicate", basis="report", change=original, why=None)


def _unrefuted(leads: Leads | None, proven: Proven) -> _StrongLeads:
    if leads is None:
        return _StrongLeads()
    linked = (pull for pull in leads.open if pull.strength == "strong" and pull.number not in proven.refuted_pulls)
    merged = leads.strong_fix
    if merged and (proven.fix or _is_refuted(merged, proven)):
        merged = None
    return _StrongLeads(next(linked, None), merged, leads.earlier_twin)


def _is_refuted(merged: Fix, proven: Proven) -> bool:
    """Say whether the failure was seen on code that has this change."""
    if proven.fails_on_main or merged.number in proven.refuted_pulls:
        return True
    return any(_is_at_least(release, merged.release) for release in proven.failing_releases)


def _with_a_merged_pull(proven: Proven, leads: Leads | None) -> Proven:
    """A proven pull request that is merged is a fix, and nothing to review. Only the index knows its release."""
    pull = proven.pull_request
    if pull is None or proven.is_fixed:
        return proven
    fixes = leads.fixes if leads else ()
    indexed = next((fix for fix in fixes if (fix.project, fix.number) == (pull.project, pull.number)), None)
    if not (indexed or proven.pull_is_merged):
        return proven
    proven = replace(proven, pull_request=None)
    if proven.fails_on_main or (indexed and _is_refuted(indexed, proven)):
        return proven
    if indexed:
        return replace(proven, is_fixed=True, fix=_reference(indexed), fixed_in=_release_of(indexed))
    return replace(proven, is_fixed=True, fix=pull)


def _with_one_release(diagnosis: ExaminedReport, proven: Proven) -> tuple[Proven, list[str]]:
    """Where a rule and the runs name different releases, keep one. Return the rule's, if it is the one to drop."""
    known = diagnosis.explanation
    by_the_rule = known.fixed_in.get(diagnosis.report.engine or "") if known else None
    if by_the_rule is None or known is None or known.confidence == "unexpected":
        return proven, []
    if proven.fails_on_main or any(_is_at_least(release, by_the_rule) for release in proven.failing_releases):
        return proven, [by_the_rule]
    seen = next(iter(proven.fixed_in.values()), None)
    if seen and not _is_at_least(seen, by_the_rule):
        # A release from an older branch can start because it never had the cause.
        return replace(proven, fixed_in=known.fixed_in, to_try=proven.to_try[1:]), []
    return proven, []


def _is_at_least(release: str, other: str | None) -> bool:
    one, two = parse_version(release), parse_version(other)
    return one is not None and two is not None and one >= two


def _verdict(
    diagnosis: ExaminedReport, proven: Proven, strong: _StrongLeads, *, is_rule_refuted: bool
) -> Conclusion | None:
    known, refusal = diagnosis.answer, refusal_in(diagnosis.report)
    if proven.is_fixed:
        return Conclusion("fixed", "close", "run", proven.fix, fixed_in=proven.fixed_in)
    if proven.pull_request:
        return Conclusion("pull-request", "review", "run", proven.pull_request)
    # Whoever keeps a pull request open for this issue does not take it for fixed.
    if strong.open_pull:
        return Conclusion("pull-request", "review", "index", _reference(strong.open_pull))
    if strong.merged:
        return Conclusion("fixed", "close", "index", _reference(strong.merged), fixed_in=_release_of(strong.merged))
    # A rule with no fixing release names only a kind of cause. A copy, or a run on main, says more.
    is_outranked = known and not known.fixed_in and (proven.fails_on_main or (strong.twin and strong.twin.is_same_text))
    if known and known.confidence != "unexpected" and not (is_rule_refuted or is_outranked):
        is_sure = known.confidence == "confirmed"
        if known.fixed_in and known.explains_root_error:
            return Conclusion("fixed", "close" if is_sure else "ask", "rule", fixed_in=known.fixed_in)
        return Conclusion("known", "ask", "rule")
    if refusal and not diagnosis.report.is_explained:
        has_a_way = proven.to_try or refusal.of_flags
        return Conclusion("refused", "close" if has_a_way else "look", "run" if proven.fails else "report")
    if strong.twin:
        twin = Reference(strong.twin.project, strong.twin.number, strong.twin.title)
        return Conclusion("duplicate", "duplicate", "index", twin)
    if proven.fails:
        return Conclusion("still-on-main" if proven.fails_on_main else "reproduced", "assign", "run")
    if diagnosis.report.is_explained:
        return Conclusion("explained", "assign")
    return None


def _reference(fix: Fix) -> Reference:
    return Reference(fix.project, fix.number, fix.title, fix.commit)


def _release_of(fix: Fix) -> dict[str, str]:
    return {fix.project: fix.release} if fix.release else {}


def _evidence(
    diagnosis: ExaminedReport,
    leads: Leads | None,
    proven: Proven,
    strong: _StrongLeads,
    conclusion: Conclusion,
    *,
    has_skew: bool,
    is_settled: bool,
) -> tuple[Evidence, ...]:
    known, stall = diagnosis.main_finding, diagnosis.stall
    has_a_way = conclusion.has_a_way_forward or diagnosis.report.is_explained
    # Beside this bug's own fix, the general advice on a symptom or a kind of cause would lead away from it.
    has_its_own_fix = conclusion.verdict in ("fixed", "pull-request") and conclusion.basis != "rule"
    is_moot = known and ((known.confidence == "symptom" and has_a_way) or (has_its_own_fix and not known.fixed_in))
    shown: dict[Evidence, object] = {
        "other-release": leads and any(site.is_from_another_release for site in leads.sites),
        **dict.fromkeys(proven.evidence, True),
        "open-pull-request": conclusion.verdict == "pull-request" and conclusion.basis == "index",
        "merged-fix": strong.merged,
        "refusal": conclusion.verdict == "refused",
        "same-crash": strong.twin and conclusion.verdict in ("duplicate", "pull-request"),
        "skew": has_skew,
        "known-failure": known and not is_moot,
    }
    if not (is_settled or diagnosis.answer):
        if stall and stall.is_telling:
            shown["stall"] = True
        elif diagnosis.clues.signal:
            shown["signal"] = True
        elif diagnosis.status == "cause-not-in-log":
            shown["cause-not-in-log"] = True
    return tuple(kind for kind, is_shown in shown.items() if is_shown)


def _advice(diagnosis: ExaminedReport, evidence: Sequence[Evidence], dropped_releases: Sequence[str]) -> list[str]:
    known, advice = diagnosis.main_finding, list[str]()
    if "refusal" in evidence and (refusal := refusal_in(diagnosis.report)):
        advice += refusal.of_flags
    if known and "known-failure" in evidence:
        advice += [text for text in known.advice if not any(release in text for release in dropped_releases)]
    return advice


def _for_the_triager(
    diagnosis: ExaminedReport, conclusion: Conclusion, leads: Leads | None, replay: Replay | None
) -> list[Action]:
    actions = []
    is_telling = diagnosis.status == "unknown-error" and not (diagnosis.symptom or diagnosis.no_leads_because)
    if leads is None and is_telling and conclusion.basis == "report":
        actions.append(Action("search"))
    if conclusion.why == "not-run":
        actions.append(Action("investigate"))
    may_be_run = conclusion.basis != "run" and conclusion.verdict in ("pull-request", "unknown", "explained")
    if replay and replay.lacks_model and may_be_run and diagnosis.report.launches:
        actions.append(Action("give-model"))
    if replay and conclusion.basis != "run":
        actions += [Action("run-script", str(block.number)) for block in replay.blocks[:1] if not block.has_run]
    return actions


def _is_worth_posting(diagnosis: ExaminedReport, evidence: Sequence[Evidence], *, has_questions: bool) -> bool:
    """A routine question is not enough, and neither is what the reporter can read from their own log."""
    report, clues = diagnosis.report, diagnosis.clues
    news = [kind for kind in evidence if kind not in ("signal", "cause-not-in-log")]
    if report.is_explained:  # the pull request is most often their own
        news = [kind for kind in news if kind != "open-pull-request"]
    if news or LIVE_SECRET in report.warnings:
        return True
    is_only_in_a_picture = "picture" in report.enclosures and diagnosis.report_kind in ("crash", "install")
    lacks_its_error = report.root_error is None and (bool(report.errors) or is_only_in_a_picture)
    return has_questions and bool(clues.ask_if or clues.rerun not in (None, TRY_THE_NEWEST) or lacks_its_error)
