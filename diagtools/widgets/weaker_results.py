"""Whether a new result knows less than the finished one, which then stays."""

from __future__ import annotations

from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.reproduce.reproduction import Reproduction

EARLIER_STAYS = "This run gave less than the earlier one, which stays."


def answers_in(result: Reproduction) -> int:
    """Return how many paths were run now, and came to an answer."""
    answered = ("failure-seen", "healthy", "not-applicable")
    return sum(run.outcome in answered and run.evidence != "recorded" for run in result.runs)


def is_weaker_reproduction(new: Reproduction, old: Reproduction | None) -> bool:
    """Say whether fewer of its paths came to an answer."""
    return old is not None and answers_in(new) < answers_in(old)


def is_weaker_replay(new: Replay, old: Replay | None) -> bool:
    """Say whether it has only a part of the old answers, or has the same error and did not get to the old fix."""

    def answers(replay: Replay) -> set[tuple[str | None, str | None, str]]:
        runs = (run for run in replay.runs if run.outcome not in ("not-run", "simulation-stopped", "hung"))
        return {(run.name, run.change, run.outcome) for run in runs}

    if old is None:
        return False
    tried_the_fix = any(release in old.fixed_in.values() for release, _, _ in answers(new))
    return answers(new) < answers(old) or (new.verdict == "reproduced" and bool(old.fixed_in) and not tried_the_fix)


def is_weaker_search(new: Leads, old: Leads | None, *, lacks_the_text: bool) -> bool:
    """Say whether it had less to go on, and found no more. With as much to go on, the later search is the better."""

    def found(leads: Leads) -> tuple[int, ...]:
        followed = sum(site.release is not None for site in leads.sites)
        return bool(leads.strong_fix), len(leads.fixes), len(leads.similar), followed, len(leads.searched)

    if old is None or new == old:
        return False
    fix_is_in = old.strong_fix.release if old.strong_fix else None
    if new.starts_on != old.starts_on and fix_is_in not in new.starts_on.values():
        return False  # a replay has narrowed the search since, and outranks it
    lost_an_index = {one.project for one in old.searched} - {one.project for one in new.searched}
    new_problems = {*new.problems, *new.index_problems} - {*old.problems, *old.index_problems}
    had_less = bool(lacks_the_text or lost_an_index or new_problems)
    has_a_lead = bool(old.fixes or old.similar or old.sites)
    return had_less and has_a_lead and found(new) <= found(old)
