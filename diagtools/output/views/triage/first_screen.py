"""The top of a triage page: the strongest evidence comes first."""

from __future__ import annotations

from collections.abc import Mapping

from diagtools.output.views.render.blocks import Block, Paragraph
from diagtools.output.views.triage import conclusion_text, evidence, triage_page
from diagtools.tasks.conclusion.conclude import conclude
from diagtools.tasks.conclusion.conclusion import ActionKind
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.triage.diagnosis import Diagnosis


def opening(
    diagnosis: Diagnosis,
    leads: Leads | None,
    replay: Replay | None,
    phrases: Mapping[ActionKind, str] = conclusion_text.BY_COMMAND,
) -> list[Block]:
    """Return the evidence from upstream, and only then the rules' verdict. `phrases` word the triager's actions."""
    conclusion = conclude(diagnosis, leads, replay)
    first = evidence.from_upstream(conclusion, leads, replay)
    if conclusion.verdict == "fixed" and conclusion.basis == "rule":
        first.insert(0, conclusion_text.banner(conclusion))
    banner, *rest = triage_page.verdict(diagnosis, conclusion, phrases)
    # Without a finding the banner only says that no rule knows it, which would read as a denial of the above.
    if conclusion.basis in ("run", "index") and not diagnosis.main_finding:
        return [*first, *rest]
    if replay and conclusion.why:
        rest.insert(0, Paragraph(conclusion_text.grounds(conclusion), conclusion_text.headline(conclusion)))
    return [*first, banner, *rest]
