"""Each kind of evidence that a conclusion names, as blocks. A page and a reply both open with these."""

from __future__ import annotations

from diagtools.output.views.leads import fixes_section, leads_page
from diagtools.output.views.render.blocks import Block, Links, Paragraph
from diagtools.output.views.replay import replay_proof
from diagtools.output.views.triage import conclusion_text
from diagtools.tasks.conclusion.conclusion import Conclusion, Evidence
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay


def from_upstream(conclusion: Conclusion, leads: Leads | None, replay: Replay | None) -> list[Block]:
    """Return what was run and what was found in the history, with the verdict above it if that says more."""
    blocks: list[Block] = []
    if conclusion.basis == "run" and conclusion.verdict != "reproduced":
        blocks.append(Paragraph("", conclusion_text.headline(conclusion), conclusion_text.tone(conclusion)))
        proven_pulls = [change.number for change in replay.changes if change.number] if replay else []
        if conclusion.change and conclusion.change.number in proven_pulls:
            blocks.append(Links([conclusion.change.url], "Pull request"))
    proof = replay_proof.proof(conclusion, replay) if replay else []
    found = [block for kind in conclusion.evidence for block in _of_the_leads(kind, conclusion, leads)]
    wrong_version = leads_page.other_release(leads) if "other-release" in conclusion.evidence else []
    return [*wrong_version, *blocks, *proof, *found]


def refusal(conclusion: Conclusion) -> list[Block]:
    """Return the verdict on a launch that is refused on purpose, unless a run has given it already."""
    if "refusal" not in conclusion.evidence or conclusion.basis == "run":
        return []
    return [Paragraph(conclusion_text.NO_CRASH, conclusion_text.headline(conclusion), "plain")]


def _of_the_leads(kind: Evidence, conclusion: Conclusion, leads: Leads | None) -> list[Block]:
    if leads is None:
        return []
    if kind == "merged-fix":
        return fixes_section.strong_lead(leads)
    if kind == "skew":
        return leads_page.skew_reply(leads, in_the_error=True)
    if kind == "open-pull-request" and conclusion.change:
        pull = next(pull for pull in leads.open if pull.number == conclusion.change.number)
        sentence = (
            f"{fixes_section.title_of(pull)} {' '.join(pull.why)} It is not merged, and no run has shown that it works."
        )
        return [Paragraph(sentence, conclusion_text.headline(conclusion), "good"), Links([pull.url])]
    if kind == "same-crash" and (twin := leads.earlier_twin):
        same = "the same error from the same line" if twin.is_same_crash else "nearly the same title and text"
        sentence = f"{fixes_section.title_of(twin)} It is open, and has {same}."
        return [Paragraph(sentence, f"{fixes_section.same_as(twin)}.", "plain"), Links([twin.url])]
    return []
