"""A backlog as a page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from diagtools.engines.registry import TITLES
from diagtools.output.views.backlog.backlog_figure import draw_groups
from diagtools.output.views.render.blocks import Block, Folded, Heading, Items, Links, Paragraph, Picture, Table
from diagtools.output.views.triage import conclusion_text
from diagtools.output.views.words import counted
from diagtools.tasks.backlog.backlog import UNREADABLE, Backlog, Row
from diagtools.util.text import at_most, code, listing, quoted

_STATUSES = {
    "known": "with a known failure",
    "unknown-error": "with an unknown error",
    "cause-not-in-log": "whose cause is not in the log",
    "no-error-seen": "with no error seen",
    UNREADABLE: "unreadable",
}
_GROUPS, _GROUPS_IN_BRIEF, _GROUPS_DRAWN, _ROWS, _FACTS = 30, 12, 20, 200, 8
_UNFOLDED = 25


def page(backlog: Backlog, *, brief: bool = False) -> list[Block]:
    """Return the counts, the reports by their next action, and the groups of duplicates."""
    duplicates = [rows for rows in backlog.grouped_rows if len(rows) > 1]
    most = _GROUPS_IN_BRIEF if brief else _ROWS
    blocks: list[Block] = [_verdict(backlog, duplicates)]
    for action, rows in backlog.queue.items():
        listed = [*_reports(rows[:most], brief=brief), *_rest(len(rows) - most, "other")]
        is_folded = not brief and len(rows) > _UNFOLDED
        blocks.append(Heading(f"{conclusion_text.QUEUE[action]} ({len(rows):,})"))
        blocks += [Folded(counted(len(rows), "report"), listed)] if is_folded else listed
    blocks += [*_duplicates(backlog, duplicates, brief), *_likely(backlog, most)]
    if (closed := [row for row in backlog.reports if row.is_closed]) and not brief:
        listed = [*_reports(closed[:most]), *_rest(len(closed) - most, "other")]
        blocks += [Heading("Closed already"), Folded(counted(len(closed), "report"), listed)]
    most = 5 if brief else _ROWS
    unreadable = [row for row in backlog.reports if not row.conclusion]
    return [*blocks, *_not_run(backlog, most), *_unreadable(unreadable, most)]


def _verdict(backlog: Backlog, duplicates: Sequence[Sequence[Row]]) -> Paragraph:
    statuses = Counter(row.status for row in backlog.reports)
    counts = listing(f"{statuses[status]:,} {words}" for status, words in _STATUSES.items() if statuses[status])
    if duplicates:
        found = f"{sum(map(len, duplicates)):,} of them in {counted(len(duplicates), 'group')} of duplicates"
    else:
        found = "and no sure duplicates" if backlog.likely_duplicates else "and no duplicates"
    ran = sum(bool(row.ran_on) for row in backlog.reports)
    runs = f"{ran:,} ran on the main branch, on a simulated machine." if ran else "None was run."
    return Paragraph(f"{counts}. {runs}", f"{counted(len(backlog.reports), 'report')}, {found}.", "plain")


def _duplicates(backlog: Backlog, groups: Sequence[Sequence[Row]], brief: bool) -> list[Block]:
    if not groups:
        return []
    shown = list(enumerate(groups[: _GROUPS_IN_BRIEF if brief else _GROUPS], 1))
    blocks: list[Block] = [Heading("Groups by size")]
    if brief:
        cells = [[str(number), str(len(rows)), _name(rows[0]), _sources(rows)] for number, rows in shown]
        blocks.append(Table(["", "Size", "Group", "Reports"], cells))
    else:
        blocks.append(Picture(lambda: draw_groups(groups[:_GROUPS_DRAWN]), "The largest groups"))
        blocks += [_group(backlog, number, rows) for number, rows in shown]
    return blocks + _rest(len(groups) - len(shown), "smaller group")


def _reports(rows: Sequence[Row], *, brief: bool = False) -> list[Block]:
    """A table with each report's subject and conclusion, and links to those that are issues."""
    if brief:
        cells = [[code(row.source), _subject(row, 70), _conclusion(row)] for row in rows]
        return [Table(["Report", "About", "Conclusion"], cells)]
    cells = [[code(row.source), _about(row), _versions(row), _conclusion(row) + _advice(row)] for row in rows]
    blocks: list[Block] = [Table(["Report", "About", "Versions", "Conclusion"], cells)]
    if urls := [row.url for row in rows if row.url]:
        blocks.append(Links(urls, "The reports"))
    if named := dict.fromkeys(row.conclusion.change.url for row in rows if row.conclusion and row.conclusion.change):
        blocks.append(Links(list(named), "What they name"))
    return blocks


def _subject(row: Row, most: int) -> str:
    if row.issue_title:
        return quoted(row.issue_title, most)
    subject = row.error or row.title  # a backlog of the first release has only the last
    return code(subject, most) if subject else "no error seen"


def _about(row: Row) -> str:
    return f"{_subject(row, 160)} {code(row.error, 160)}" if row.issue_title and row.error else _subject(row, 160)


def _versions(row: Row) -> str:
    stated = [f"{name} {code(row.facts[name], 40)}" for name in (*TITLES.values(), "torch") if name in row.facts]
    return ", ".join(stated) or "not stated"


def _conclusion(row: Row) -> str:
    if row.conclusion is None:
        return ""
    if row.duplicate_of:
        return f"A duplicate of {code(row.duplicate_of)}."
    if row.conclusion.why:  # its group says the rest
        return conclusion_text.grounds(row.conclusion)
    known = f" {code(row.failure_id)}" if row.conclusion.verdict == "fixed" and row.conclusion.basis == "rule" else ""
    return conclusion_text.headline(row.conclusion) + known


def _advice(row: Row) -> str:
    return f" {row.advice}" if row.advice and not row.closed_by else ""


def _rest(count: int, noun: str) -> list[Block]:
    return [Paragraph(f"And {counted(count, noun)}, which `--json` lists.")] if count > 0 else []


def _name(row: Row) -> str:
    if row.basis == "known-failure":
        return code(row.failure_id)
    return code(row.title, 110) + (f" under {code(row.site.rpartition(' ')[2])}" if row.site else "")


def _sources(rows: Sequence[Row]) -> str:
    return listing(at_most(3, (code(row.source) for row in rows)))


def _likely(backlog: Backlog, most: int) -> list[Block]:
    pairs = backlog.likely_duplicates
    titles = {row.source: row.title for row in backlog.reports}
    cells = []
    for pair in pairs[:most]:
        error = titles.get(pair.source) or titles.get(pair.like)
        cells.append([code(pair.source), code(pair.like), f"{pair.likeness:.0%}", code(error, 110) if error else ""])
    shown = f" The likest {most} of {len(pairs):,} pairs are shown." if len(pairs) > most else ""
    about = Paragraph(f"Their titles, errors or frames read alike. Read both before you close one.{shown}")
    table = Table(["Report", "Is like", "Likeness", "Error"], cells)
    return [Heading("Likely duplicates"), about, table] if pairs else []


def _not_run(backlog: Backlog, most: int) -> list[Block]:
    by_reason: dict[str, list[Row]] = {}
    for row in backlog.reports:
        if row.why_not_run:
            by_reason.setdefault(row.why_not_run, []).append(row)
    items = [f"{_sources(rows)}: {code(why, 300)}" for why, rows in by_reason.items()]
    return [Heading("Not run"), Items(items[:most]), *_rest(len(items) - most, "other reason")] if items else []


def _group(backlog: Backlog, number: int, rows: Sequence[Row]) -> Folded:
    first = rows[0]
    if first.basis == "known-failure":
        about = f"Known failure: {quoted(first.title)}."
    else:
        about = f"The group {code(first.group)} crashes at {code(first.site or 'no known site')}."
    blocks = [Paragraph(about), *_reports(rows[:_ROWS]), *_rest(len(rows) - _ROWS, "other")]
    cells = []
    for fact in backlog.in_common(list(rows))[:_FACTS]:
        elsewhere = "not stated" if fact.share_elsewhere is None else f"{fact.share_elsewhere:.0%}"
        cells.append([code(fact.name), code(fact.value, 80), f"{fact.stating:,} of {len(rows):,}", elsewhere])
    if cells:
        blocks.append(Table(["In common", "The same wherever stated", "Stated by", "In the other reports"], cells))
    else:
        blocks.append(Paragraph("The machines have nothing in common that half of them state."))
    return Folded(f"{number}. {_name(first)}: {len(rows):,} reports", blocks)


def _unreadable(rows: Sequence[Row], most: int) -> list[Block]:
    items = Items([f"{code(row.source)}: {code(row.title)}" for row in rows[:most]])
    return [Heading("Unreadable"), items, *_rest(len(rows) - most, "other")] if rows else []
