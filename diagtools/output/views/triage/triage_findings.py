"""What the triage panel shows of a report: the conclusion, what to do, and the proof."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from diagtools.engines.registry import TITLES
from diagtools.output.views.leads import leads_page
from diagtools.output.views.render.blocks import Block, Folded, Paragraph, under_headings
from diagtools.output.views.replay import replay_page
from diagtools.output.views.reproduce import reproduction_page
from diagtools.output.views.triage import conclusion_text, triage_page, triage_sections
from diagtools.output.views.triage.first_screen import opening
from diagtools.tasks.conclusion.conclude import conclude
from diagtools.tasks.conclusion.conclusion import ActionKind
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import listing

_BY_BUTTON: dict[ActionKind, str] = {
    "search": "Press Investigate to look for a fix.",
    "give-model": "To run it, name a folder with the model's `config.json` under “Facts and settings”.",
    "run-script": "The report has a script, which was not run. The bench shows it, and can run it.",
}


def verdict(diagnosis: Diagnosis, leads: Leads | None, replay: Replay | None) -> list[Block]:
    """Return the evidence and what to do, to stand under the conclusion's banner."""
    above = conclusion_text.banner(conclude(diagnosis, leads, replay))

    def is_a_repeat(block: Block) -> bool:
        return isinstance(block, Paragraph) and block.label == above.label and block.text in ("", above.text)

    blocks = [block for block in opening(diagnosis, leads, replay, _BY_BUTTON) if not is_a_repeat(block)]
    return [*blocks, *triage_page.asides(diagnosis)]


def proof(
    diagnosis: Diagnosis, results: Sequence[Reproduction], leads: Leads | None, replay: Replay | None
) -> list[Block]:
    """Return the pictures of what was seen and run, and a fold with what the search has found."""
    sections = {
        "Where the ranks wait": triage_sections.stall(diagnosis),
        "The runs": replay_page.proof(replay, unfolds_the_start_up=True) if replay else [],
        "The reproducer": reproduction_page.section(results, brief=True) if results else [],
    }
    blocks = under_headings(sections, 3)
    if leads:
        found = leads_page.part(without_advice(leads), "candidates")
        blocks += found if leads.strong_fix else [Folded("Candidates, similar issues and the crashing code", found)]
    return blocks


def without_advice(leads: Leads) -> Leads:
    """Return the leads without what they lacked, since a page's advice on that names commands."""
    return dataclasses.replace(leads, not_indexed=(), without_git=())


def advice(leads: Leads) -> list[str]:
    """Return that advice in the words of the panel."""
    sentences = []
    if titles := listing(TITLES[project] for project in leads.not_indexed):
        sentences.append(f"There is no index of {titles} to search for the fix. Press “Update the index”.")
    if titles := listing(TITLES[project] for project in leads.without_git):
        how = "Give yours as “Git clone”, or let “Update the index” make one."
        sentences.append(f"The history of the crashing code needs a clone of {titles}. {how}")
    return sentences
