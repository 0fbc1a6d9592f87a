"""The top of a triage page: the strongest evidence comes first."""

from __future__ import annotations

from diagtools.output.views import fixes_section, leads_page, replay_proof, replay_words, triage_page
from diagtools.output.views.blocks import Block
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.triage.diagnosis import Diagnosis


def opening(diagnosis: Diagnosis, leads: Leads | None, replay: Replay | None) -> list[Block]:
    """Return the evidence from upstream, and only then the rules' verdict."""
    first = from_upstream(diagnosis, leads, replay)
    banner, *rest = triage_page.verdict(diagnosis, is_searched=leads is not None, has_a_fix=offers_a_fix(leads, replay))
    # Without a finding the banner only says that no rule knows it, which would read as a denial of the above.
    is_answered = bool(leads and leads.strong_fix) or bool(replay and replay_words.is_reproduced(replay))
    is_superseded = is_answered and not diagnosis.main_finding
    return [*first, *rest] if is_superseded else [*first, banner, *rest]


def from_upstream(diagnosis: Diagnosis, leads: Leads | None, replay: Replay | None) -> list[Block]:
    """Return a wrong version, what the replay proves, and the strong lead. A page and a reply both open with them."""
    proof = replay_proof.proof(diagnosis, replay) if replay else []
    return [*leads_page.other_release(leads), *proof, *fixes_section.strong_lead(leads)]


def offers_a_fix(leads: Leads | None, replay: Replay | None) -> bool:
    """Say whether the reporter is given something to try, so that nothing needs to be asked."""
    return bool(leads and leads.strong_fix) or replay_proof.offers_a_fix(replay)
