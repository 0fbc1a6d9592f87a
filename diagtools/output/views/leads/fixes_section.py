"""The fixes and the similar issues that the index gave."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools.engines.registry import REPOSITORIES, TITLES
from diagtools.output.views.render.blocks import Block, Folded, Heading, Items, Links, Paragraph
from diagtools.tasks.leads.leads import Fix, Leads, Searched, Similar
from diagtools.util.text import code, listing, printable, quoted, shorten

_SHOWN = 3


def strong_lead(leads: Leads | None) -> list[Block]:
    """Return the strong lead with what to do about it, or nothing. No other fix may reach the reporter."""
    if not (leads and (fix := leads.strong_fix)):
        return []
    if fix.release:
        advice = f"It is in {TITLES[fix.project]} {code(fix.release)}, so try that release or a later one."
    elif fix.commit:
        advice = f"It was merged on {code(fix.merged)} and was in no release when last checked, so try a newer build."
    else:
        advice = f"It was merged on {code(fix.merged)}, so try a release or a build from after that day."
    label = f"Probably fixed by {TITLES[fix.project]}'s {name_of(fix)}."
    basis = f"{' '.join(fix.why)} It was found by a search of the project's history, and was not run."
    return [Paragraph(f"{quoted(fix.title)}. {advice}", label, "good"), Paragraph(basis), Links([fix.url])]


def verdict(leads: Leads) -> list[Block]:
    """Return what the search of the indexes comes to, or nothing if none was searched."""
    if not leads.searched:
        return []
    blocks: list[Block] = []
    for project, release in leads.starts_on.items():
        sentence = "That outranks a search, so only the changes that came with that release are candidates."
        blocks.append(Paragraph(sentence, f"A replay started on {TITLES[project]} {code(release)}.", "good"))
    if leads.strong_fix:
        return [*blocks, *strong_lead(leads)]
    sentence = "No later change matches."
    if _with_a_reason(leads.fixes):
        sentence = "The candidates are for you, and stay out of the reply."
    return [*blocks, Paragraph(sentence, "No merged change stands out as the fix.", "plain")]


def _with_a_reason(fixes: Sequence[Fix]) -> list[Fix]:
    return [fix for fix in fixes if fix.has_a_reason]


def section(leads: Leads, *, brief: bool) -> list[Block]:
    """Return the weak candidates, the similar issues, and what was searched. With `brief`, the folds are left out."""
    blocks: list[Block] = []
    if pulls := _with_a_reason(leads.open):
        blocks.append(Heading("Open pull requests", 3))
        blocks += _listed([(candidate(pull), pull.url) for pull in pulls], "pull requests", brief)
    if weak := [fix for fix in _with_a_reason(leads.fixes) if fix.strength == "weak"]:
        blocks.append(Heading("Other candidates" if leads.strong_fix else "Candidates", 3))
        blocks += _listed([(candidate(fix), fix.url) for fix in weak], "candidates", brief)
    if leads.culprits:
        basis = f"Of {leads.changes_in_range} changes after the good version, these share most words with the report."
        blocks += [Heading("What may have broken it", 3), Paragraph(basis)]
        blocks += _listed([(candidate(change), change.url) for change in leads.culprits], "changes", brief)
    if similar := [issue for issue in leads.similar if issue.has_a_reason]:
        blocks.append(Heading("Similar issues", 3))
        blocks += _listed([(_issue(issue), issue.url) for issue in similar], "issues", brief)
    notes = [*map(_searched, leads.searched), *not_searched(leads)]
    return [*blocks, Paragraph(" ".join(notes))] if notes else blocks


def not_searched(leads: Leads) -> list[str]:
    """Return a sentence for each index that is missing or cannot be used."""
    notes = [f"Not searched: {code(problem)}." for problem in leads.index_problems]
    if leads.not_indexed:
        commands = listing(code(f"diagtools index {REPOSITORIES[project]}") for project in leads.not_indexed)
        notes.append(f"To search for the pull request that fixed it, update the index ({commands}).")
    return notes


def _listed(entries: Sequence[tuple[str, str]], noun: str, brief: bool) -> list[Block]:
    def blocks(part: Sequence[tuple[str, str]]) -> list[Block]:
        return [Items([sentence for sentence, _ in part]), Links([url for _, url in part])]

    shown = blocks(entries[:_SHOWN])
    if len(entries) > _SHOWN and not brief:
        shown.append(Folded(f"Less likely {noun}", blocks(entries[_SHOWN:])))
    return shown


def name_of(fix: Fix) -> str:
    """Return a fix's number, or else its commit."""
    return code(f"#{fix.number}") if fix.number else f"commit {code((fix.commit or '')[:10])}"


def title_of(found: Fix | Similar) -> str:
    """Return a title as a sentence."""
    return f"{quoted(found.title)}."


def same_as(twin: Similar) -> str:
    """Return a few words on an issue that the report repeats."""
    return f"The same {'crash' if twin.is_same_crash else 'report'} as #{twin.number}"


def candidate(fix: Fix) -> str:
    """Return a fix in one line, with the reasons for it."""
    where = f"in {TITLES[fix.project]} {code(fix.release)}" if fix.release else f"merged on {code(fix.merged)}"
    if fix.opened:
        where = f"open since {code(fix.opened)}"
    return f"{name_of(fix)}, {where}: {quoted(fix.title.rstrip('.'))}. {' '.join(fix.why)}".rstrip()


def to_offer(leads: Leads) -> dict[str, list[Block]]:
    """Return each candidate's line in a menu, with the words in which a triager can put it into a reply."""
    offers: dict[str, list[Block]] = {}

    def offer(number: int | None, title: str, label: str, sentence: str, url: str) -> None:
        name = f"#{number}" if number else "A commit"
        line = shorten(printable(f"{name}: {title}"), 110)
        offers[line] = [Paragraph(f"{quoted(title)}. {sentence}", label), Links([url])]

    for pull in _with_a_reason(leads.open):
        offer(pull.number, pull.title, "An open pull request may fix this.", "Could you try it?", pull.url)
    for fix in _with_a_reason(leads.fixes):
        where = f"{TITLES[fix.project]} {code(fix.release)}" if fix.release else "a build of the main branch"
        offer(fix.number, fix.title, "This may be fixed already.", f"Could you try {where}?", fix.url)
    for change in leads.culprits:
        offer(change.number, change.title, "This change may have caused it.", "Could you try its parent?", change.url)
    for issue in (issue for issue in leads.similar if issue.has_a_reason):
        offer(issue.number, issue.title, "This looks like another issue.", "Is it the same?", issue.url)
    return offers


def _issue(issue: Similar) -> str:
    state = "open" if issue.state == "open" else "closed"
    if issue.fixed_by:
        state += f" and fixed by {listing(code(f'#{pull}') for pull in issue.fixed_by)}"
    same = ". It shows the same crash." if issue.is_same_crash else ""
    return f"{code(f'#{issue.number}')} of {code(issue.opened)}, {state}: {quoted(issue.title)}{same}"


def _searched(searched: Searched) -> str:
    issues = f"issues up to {code(searched.issues_up_to)}" if searched.issues_up_to else "no issues or descriptions"
    return f"The index of {TITLES[searched.project]} has changes up to {code(searched.changes_up_to)}, and {issues}."
