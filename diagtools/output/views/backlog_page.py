"""A backlog as a page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from diagtools.engines.registry import TITLES
from diagtools.output.views.blocks import Block, Folded, Heading, Items, Links, Paragraph, Picture, Table
from diagtools.output.views.fixes_section import name_of
from diagtools.output.views.words import plural
from diagtools.tasks.backlog.backlog import UNREADABLE, Backlog, Row, Shared
from diagtools.util.text import code, listing

_STATUSES = {
    "known": "with a known failure",
    "unknown-error": "with an unknown error",
    "cause-not-in-log": "whose cause is not in the log",
    "no-error-seen": "with no error seen",
    UNREADABLE: "unreadable",
}
_GROUPS, _GROUPS_IN_BRIEF, _GROUPS_DRAWN, _SOURCES, _ROWS, _FACTS = 30, 12, 20, 30, 200, 8


def page(backlog: Backlog, *, brief: bool = False) -> list[Block]:
    """Return the counts, the groups by size, and the reports that an upgrade would close."""

    def draw() -> bytes:
        from diagtools.output.views.backlog_figure import draw_groups

        return draw_groups(groups[:_GROUPS_DRAWN])

    groups, statuses = backlog.grouped_rows, Counter(row.status for row in backlog.reports)
    counts = listing(f"{statuses[status]:,} {words}" for status, words in _STATUSES.items() if statuses[status])
    grouped = f"{sum(map(len, groups)):,} of them in {_counted(len(groups), 'group')}"
    verdict = f"{_counted(len(backlog.reports), 'report')}, {grouped}."
    blocks: list[Block] = [Paragraph(f"{counts}.", verdict, "plain")]
    shown = groups[: _GROUPS_IN_BRIEF if brief else _GROUPS]
    if groups:
        rows = [
            [str(number), str(len(rows)), _name(rows[0]), _sources(rows, 3)] for number, rows in enumerate(shown, 1)
        ]
        blocks += [
            Heading("Groups by size"),
            Picture(draw, "The largest groups"),
            Table(["", "Size", "Group", "Reports"], rows),
        ]
        blocks += _rest(len(groups) - len(shown), "smaller group")
    blocks += _likely(backlog, _GROUPS_IN_BRIEF if brief else _ROWS)
    blocks += _upgrades(backlog.reports, 6 if brief else _ROWS)
    blocks += _probably_fixed(backlog.reports, _GROUPS_IN_BRIEF if brief else _ROWS)
    if not brief:
        if groups:
            blocks.append(Heading("What each group has in common"))
        for number, members in enumerate(shown, 1):
            blocks += _group(number, members, backlog.in_common(members))
        blocks += _ungrouped(backlog)
    return blocks + _unreadable([row for row in backlog.reports if row.status == UNREADABLE], 5 if brief else _ROWS)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {plural(noun, count)}"


def _rest(count: int, noun: str) -> list[Block]:
    return [Paragraph(f"And {_counted(count, noun)}, which `--json` lists.")] if count > 0 else []


def _name(row: Row) -> str:
    if row.basis == "known-failure":
        return code(row.group)
    return code(row.title, 110) + (f" under {code(row.site.rpartition(' ')[2])}" if row.site else "")


def _sources(rows: Sequence[Row], most: int) -> str:
    names = [code(row.source, 60) for row in rows[:most]]
    if len(rows) > most:
        names.append(f"{len(rows) - most:,} more")
    return listing(names)


def _likely(backlog: Backlog, most: int) -> list[Block]:
    pairs, titles = backlog.likely_duplicates, {row.source: row.title for row in backlog.reports}
    cells = [
        [code(pair.source, 60), code(pair.like, 60), f"{pair.likeness:.0%}", code(error, 110) if error else ""]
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
        [code(row.source, 60), f"{TITLES[fix.project]} {code(fix.release)}", f"{name_of(fix)} {code(fix.title, 110)}"]
        for row, fix in fixed[:most]
    ]
    about = Paragraph("Each has a strong lead in the index. None was run, so ask the reporter to confirm it.")
    links = Links(list(dict.fromkeys(fix.url for _, fix in fixed[:most])))
    blocks: list[Block] = [Heading("Probably fixed"), about, Table(["Report", "In", "By"], cells), links]
    return [*blocks, *_rest(len(fixed) - most, "other")] if fixed else []


def _upgrades(reports: Sequence[Row], most: int) -> list[Block]:
    closing: dict[tuple[str, str | None], list[Row]] = {}
    for row in reports:
        if row.closed_by:
            upgrade = listing(
                (code(f"{TITLES.get(name, name)} {fixed}") for name, fixed in row.closed_by.items()), "or"
            )
            closing.setdefault((upgrade, row.group), []).append(row)
    largest = sorted(closing.items(), key=lambda item: -len(item[1]))
    table = Table(
        ["Upgrade to", "Failure", "Reports"], [[to, code(name), _sources(rows, most)] for (to, name), rows in largest]
    )
    none = Paragraph("None: no report has a known failure that a later release fixes.")
    return [Heading("What an upgrade would close"), table if closing else none]


def _group(number: int, rows: Sequence[Row], shared: Sequence[Shared]) -> list[Block]:
    first = rows[0]
    known = first.basis == "known-failure"
    about = (
        f"Known failure: {code(first.title)}."
        if known
        else f"{code(first.title)}, at {code(first.site or 'no known site')}."
    )
    cells = [
        [
            code(fact.name),
            code(fact.value, 80),
            f"{fact.stating:,} of {len(rows):,}",
            "not stated" if fact.share_elsewhere is None else f"{fact.share_elsewhere:.0%}",
        ]
        for fact in shared[:_FACTS]
    ]
    blocks: list[Block] = [
        Heading(f"{number}. {code(first.group)}: {_counted(len(rows), 'report')}", 3),
        Paragraph(f"{about} In {_sources(rows, _SOURCES)}."),
    ]
    if cells:
        blocks.append(Table(["Fact", "The same wherever stated", "Stated by", "In the other reports"], cells))
    elif len(rows) > 1:
        blocks.append(Paragraph("The machines have nothing in common that half of them state."))
    return blocks


def _ungrouped(backlog: Backlog) -> list[Block]:
    grouped = {rows[0].group for rows in backlog.grouped_rows}
    alone = [row for row in backlog.reports if row.group not in grouped and row.status != UNREADABLE]
    cells = [
        [code(row.source, 60), code(row.status), code(row.title, 140) if row.title else ""] for row in alone[:_ROWS]
    ]
    why = Paragraph(
        "These have no duplicate, or show only a symptom or a generic message, which is not enough to group them."
    )
    table = Folded(
        _counted(len(alone), "report"),
        [Table(["Report", "Status", "Error"], cells), *_rest(len(alone) - _ROWS, "other")],
    )
    return [Heading("In no group"), why, table] if alone else []


def _unreadable(rows: Sequence[Row], most: int) -> list[Block]:
    items = Items([f"{code(row.source, 60)}: {code(row.title)}" for row in rows[:most]])
    return [Heading("Unreadable"), items, *_rest(len(rows) - most, "other")] if rows else []
