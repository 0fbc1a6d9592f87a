"""A backlog as a page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from diagtools.engines.registry import TITLES
from diagtools.output.views.blocks import Block, Folded, Heading, Items, Links, Paragraph, Picture, Table
from diagtools.output.views.fixes_section import name_of
from diagtools.output.views.words import plural
from diagtools.tasks.backlog.backlog import UNREADABLE, Backlog, Row
from diagtools.util.text import code, listing

_STATUSES = {
    "known": "with a known failure",
    "unknown-error": "with an unknown error",
    "cause-not-in-log": "whose cause is not in the log",
    "no-error-seen": "with no error seen",
    UNREADABLE: "unreadable",
}
_GROUPS, _GROUPS_IN_BRIEF, _GROUPS_DRAWN, _ROWS, _FACTS = 30, 12, 20, 200, 8


def page(backlog: Backlog, *, brief: bool = False) -> list[Block]:
    """Return the counts, the groups of duplicates, and the reports that an upgrade would close."""
    duplicates = [rows for rows in backlog.grouped_rows if len(rows) > 1]
    known_once = sorted((rows[0] for rows in backlog.grouped_rows if len(rows) == 1), key=lambda row: row.failure_id)
    most = _GROUPS_IN_BRIEF if brief else _ROWS
    blocks = [_verdict(backlog, duplicates), *_duplicates(backlog, duplicates, brief), *_likely(backlog, most)]
    if known_once:
        names = Table(["Failure", "Report"], [[code(row.failure_id), code(row.source)] for row in known_once[:most]])
        blocks += [Heading("Known failures with no duplicate"), *([names] if brief else _reports(known_once[:most]))]
        blocks += _rest(len(known_once) - most, "other")
    blocks += [*_upgrades(backlog.reports, 6 if brief else _ROWS), *_probably_fixed(backlog.reports, most)]
    if not brief:
        blocks += _ungrouped(backlog)
    return blocks + _unreadable([row for row in backlog.reports if row.status == UNREADABLE], 5 if brief else _ROWS)


def _verdict(backlog: Backlog, duplicates: Sequence[Sequence[Row]]) -> Paragraph:
    statuses = Counter(row.status for row in backlog.reports)
    counts = listing(f"{statuses[status]:,} {words}" for status, words in _STATUSES.items() if statuses[status])
    if duplicates:
        found = f"{sum(map(len, duplicates)):,} of them in {_counted(len(duplicates), 'group')} of duplicates"
    else:
        found = "and no sure duplicates" if backlog.likely_duplicates else "and no duplicates"
    return Paragraph(f"{counts}.", f"{_counted(len(backlog.reports), 'report')}, {found}.", "plain")


def _duplicates(backlog: Backlog, groups: Sequence[Sequence[Row]], brief: bool) -> list[Block]:
    def draw() -> bytes:
        from diagtools.output.views.backlog_figure import draw_groups

        return draw_groups(groups[:_GROUPS_DRAWN])

    if not groups:
        return []
    shown = list(enumerate(groups[: _GROUPS_IN_BRIEF if brief else _GROUPS], 1))
    blocks: list[Block] = [Heading("Groups by size")]
    if brief:
        cells = [[str(number), str(len(rows)), _name(rows[0]), _sources(rows, 3)] for number, rows in shown]
        blocks.append(Table(["", "Size", "Group", "Reports"], cells))
    else:
        blocks += [Picture(draw, "The largest groups"), *(_group(backlog, number, rows) for number, rows in shown)]
    return blocks + _rest(len(groups) - len(shown), "smaller group")


def _reports(rows: Sequence[Row]) -> list[Block]:
    """A table with each report's error, versions and fix, and links to those that are issues."""
    cells = [[code(row.source), _error(row), _versions(row), _fix(row)] for row in rows]
    blocks: list[Block] = [Table(["Report", "Error", "Versions", "Fix"], cells)]
    if urls := [row.url for row in rows if row.url]:
        blocks.append(Links(urls, "The reports"))
    if fixes := dict.fromkeys(row.probably_fixed_by.url for row in rows if row.probably_fixed_by):
        blocks.append(Links(list(fixes), "The probable fixes"))
    return blocks


def _error(row: Row) -> str:
    error = row.error or row.title  # a backlog of the first release has only the title
    return code(error, 160) if error else "none seen"


def _versions(row: Row) -> str:
    stated = [f"{name} {code(row.facts[name], 40)}" for name in (*TITLES.values(), "torch") if name in row.facts]
    return ", ".join(stated) or "not stated"


def _fix(row: Row) -> str:
    if row.basis == "known-failure":
        advice = f"Upgrade to {_upgrade(row)}." if row.closed_by else row.advice
        return f"{code(row.failure_id)}: {advice}" if advice else code(row.failure_id)
    if fix := row.probably_fixed_by:
        return f"Probably {name_of(fix)}, in {TITLES[fix.project]} {code(fix.release)}."
    return "unknown"


def _upgrade(row: Row) -> str:
    return listing((code(f"{TITLES.get(name, name)} {fixed}") for name, fixed in row.closed_by.items()), "or")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {plural(noun, count)}"


def _rest(count: int, noun: str) -> list[Block]:
    return [Paragraph(f"And {_counted(count, noun)}, which `--json` lists.")] if count > 0 else []


def _name(row: Row) -> str:
    if row.basis == "known-failure":
        return code(row.failure_id)
    return code(row.title, 110) + (f" under {code(row.site.rpartition(' ')[2])}" if row.site else "")


def _sources(rows: Sequence[Row], most: int) -> str:
    names = [code(row.source) for row in rows[:most]]
    if len(rows) > most:
        names.append(f"{len(rows) - most:,} more")
    return listing(names)


def _likely(backlog: Backlog, most: int) -> list[Block]:
    pairs, titles = backlog.likely_duplicates, {row.source: row.title for row in backlog.reports}
    cells = [
        [code(pair.source), code(pair.like), f"{pair.likeness:.0%}", code(error, 110) if error else ""]
        for pair in pairs[:most]
        for error in [titles.get(pair.source) or titles.get(pair.like)]
    ]
    shown = f" The likest {most} of {len(pairs):,} pairs are shown." if len(pairs) > most else ""
    about = Paragraph(f"Their titles, errors or frames read alike. Read both before you close one.{shown}")
    table = Table(["Report", "Is like", "Likeness", "Error"], cells)
    return [Heading("Likely duplicates"), about, table] if pairs else []


def _probably_fixed(reports: Sequence[Row], most: int) -> list[Block]:
    fixed = [(row, row.probably_fixed_by) for row in reports if row.probably_fixed_by]
    cells = [
        [code(row.source), f"{TITLES[fix.project]} {code(fix.release)}", f"{name_of(fix)} {code(fix.title, 110)}"]
        for row, fix in fixed[:most]
    ]
    about = Paragraph("Each has a strong lead in the index. None was run, so ask the reporter to confirm it.")
    links = Links(list(dict.fromkeys(fix.url for _, fix in fixed[:most])))
    blocks: list[Block] = [Heading("Probably fixed"), about, Table(["Report", "In", "By"], cells), links]
    return [*blocks, *_rest(len(fixed) - most, "other")] if fixed else []


def _upgrades(reports: Sequence[Row], most: int) -> list[Block]:
    closing: dict[tuple[str, str], list[Row]] = {}
    for row in reports:
        if row.closed_by:
            closing.setdefault((_upgrade(row), row.failure_id), []).append(row)
    largest = sorted(closing.items(), key=lambda item: -len(item[1]))
    table = Table(
        ["Upgrade to", "Failure", "Reports"], [[to, code(name), _sources(rows, most)] for (to, name), rows in largest]
    )
    none = Paragraph("None: no report has a known failure that a later release fixes.")
    return [Heading("What an upgrade would close"), table if closing else none]


def _group(backlog: Backlog, number: int, rows: Sequence[Row]) -> Folded:
    first = rows[0]
    if first.basis == "known-failure":
        about = f"Known failure: {code(first.title)}."
    else:
        about = f"The group {code(first.group)} crashes at {code(first.site or 'no known site')}."
    blocks = [Paragraph(about), *_reports(rows[:_ROWS]), *_rest(len(rows) - _ROWS, "other")]
    cells = [
        [
            code(fact.name),
            code(fact.value, 80),
            f"{fact.stating:,} of {len(rows):,}",
            "not stated" if fact.share_elsewhere is None else f"{fact.share_elsewhere:.0%}",
        ]
        for fact in backlog.in_common(list(rows))[:_FACTS]
    ]
    if cells:
        blocks.append(Table(["In common", "The same wherever stated", "Stated by", "In the other reports"], cells))
    else:
        blocks.append(Paragraph("The machines have nothing in common that half of them state."))
    return Folded(f"{number}. {_name(first)}: {len(rows):,} reports", blocks)


def _ungrouped(backlog: Backlog) -> list[Block]:
    grouped = {rows[0].group for rows in backlog.grouped_rows}
    alone = [row for row in backlog.reports if row.group not in grouped and row.status != UNREADABLE]
    why = Paragraph(
        "These have no duplicate, or show only a symptom or a generic message, which is not enough to group them."
    )
    table = Folded(_counted(len(alone), "report"), [*_reports(alone[:_ROWS]), *_rest(len(alone) - _ROWS, "other")])
    return [Heading("In no group"), why, table] if alone else []


def _unreadable(rows: Sequence[Row], most: int) -> list[Block]:
    items = Items([f"{code(row.source)}: {code(row.title)}" for row in rows[:most]])
    return [Heading("Unreadable"), items, *_rest(len(rows) - most, "other")] if rows else []
