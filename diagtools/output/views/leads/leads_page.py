"""The page of leads, its short form for a reply, and its terminal text."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from diagtools.engines.registry import TITLES
from diagtools.engines.versions import SHORT_HASH, parse_version, release_of
from diagtools.output.views.leads import fixes_section
from diagtools.output.views.render.blocks import Block, Folded, Heading, Items, Listing, Paragraph
from diagtools.output.views.terminal import Terminal
from diagtools.tasks.leads.leads import Change, Leads, Site, Skew
from diagtools.util.errors import InputError
from diagtools.util.text import code, listing, printable, quoted, shorten

_ONLY_A_GUESS = "That is only a guess at the fix: it names the right release for about one crash in three."
_BEFORE, _AFTER = 8, 4  # lines around the crashing one
_WHOLE_UP_TO = 40  # lines of a function or a diff
_SKEWS_SHOWN = 8
_COLOURS = {"+": "32", "-": "31", "@": "36", ">": "1"}


def page(leads: Leads, *, brief: bool = False) -> list[Block]:
    """Return the verdict, the candidates and twins, each crash site with its changes, its owners, and the skew.

    `brief` is for a terminal, which cannot fold.
    """
    blocks = [*other_release(leads), *(fixes_section.verdict(leads) or [_verdict(leads)])]
    blocks += [*fixes_section.section(leads, brief=brief), *_problems(leads)]
    for site in leads.sites:
        if not leads.searched:
            blocks += _site(site, brief)
        elif not brief:  # beside a search of all changes, one function's diff is a detail
            blocks.append(Folded(f"The crashing code in {TITLES[site.project]}", _site(site, brief)[1:]))
        elif site.changes and not leads.strong_fix:
            blocks.append(Paragraph(f"The crashing code changed in {_first_changes(site)}."))
    if leads.without_git:
        titles = listing(TITLES[project] for project in leads.without_git)
        how = "Give yours with `--git`, or let `diagtools index` make one."
        blocks.append(Paragraph(f"The history of the crashing code needs a clone of {titles}. {how}"))
    return [*blocks, *owners(leads), *_skew(leads)]


def owners(leads: Leads | None) -> list[Block]:
    """Return who knows the crashing code. It is for the triager's eyes only."""
    said = owner_sentences(leads)
    return [Paragraph(" ".join(said), "Owners.")] if said else []


def owner_sentences(leads: Leads | None) -> list[str]:
    """Return the same as sentences."""
    found = leads.owners if leads else ()
    said = []
    if named := dict.fromkeys(code(owner.name, 60) for owner in found if owner.source == "codeowners"):
        said.append(f"CODEOWNERS names {listing(named)}.")
    if authors := [f"{code(owner.name, 60)} ({owner.lines})" for owner in found if owner.source == "blame"]:
        said.append(f"Most lines of the crashing function are by {listing(authors)}.")
    return said


def part(leads: Leads, name: str) -> list[Block]:
    """Return the `candidates`, for a triage whose verdict has the strong lead and any wrong version already."""
    if name != "candidates":
        raise InputError(f"there is no part called {name!r}; leads have only the part candidates")
    said = [*other_release(leads), *fixes_section.strong_lead(leads)]
    rest = [block for block in page(leads.to_share()) if block not in said]
    return [Folded("Other candidates, similar issues and the crashing code", rest)] if leads.strong_fix else rest


def other_release(leads: Leads | None) -> list[Paragraph]:
    """Return a warning for each traceback that fits another release than the report states."""
    return [
        Paragraph(
            f"The report says {code(site.reported)}, but every frame that was checked fits {_span(site.fitting)} "
            "line for line. Another install may have run, or a build from the main branch.",
            f"The traceback is not from {_named(site.project, site.reported)}.",
            "bad",
        )
        for site in (leads.sites if leads else ())
        if site.is_from_another_release
    ]


def skew_reply(leads: Leads | None, *, in_the_error: bool) -> list[Block]:
    """Return the mismatches of the packages that the error's message names, or else that its traceback enters."""
    seen_in = "message" if in_the_error else "traceback"
    skews = [skew for skew in (leads.skew if leads else ()) if skew.seen_in == seen_in]
    if not (leads and skews):
        return []
    return [Paragraph("These packages are not what the release requires:"), _mismatches(leads, skews)]


def text(leads: Leads, terminal: Terminal) -> str:
    """Return the leads as terminal text, with the code listings in colour."""
    parts = []
    blocks = [Heading(leads.kind().title), *page(leads, brief=True)]
    for _, group in groupby(blocks, key=lambda block: isinstance(block, Listing)):
        run = list(group)
        listings = [_painted(block, terminal) for block in run if isinstance(block, Listing)]
        parts += listings or [terminal.blocks(run)]
    return "\n\n".join(parts)


def _painted(block: Listing, terminal: Terminal) -> str:
    def painted(line: str) -> str:
        shown = shorten(line, terminal.width - 2)
        return f"\x1b[{_COLOURS[line[0]]}m{shown}\x1b[0m" if terminal.colour and line[:1] in _COLOURS else shown

    return "\n".join(f"  {painted(line)}".rstrip() for line in printable(block.text).split("\n"))


def _verdict(leads: Leads) -> Paragraph:
    if changed := [site for site in leads.sites if site.changes]:
        releases = listing(map(_first_changes, changed))
        return Paragraph(_ONLY_A_GUESS, f"The crashing code changed in {releases}.", "plain")
    if leads.withheld:
        return Paragraph(leads.withheld, "No lead is given.", "plain")
    if not leads.sites:
        sentence = "The report has no root error with a frame in vLLM, SGLang or FlashInfer."
        return Paragraph(sentence, "The traceback has no code of the engine.", "plain")
    if any(site.newest for site in leads.sites):
        sentence = "A fix may still lie in other code."
        return Paragraph(sentence, "No later change to the crashing code was found.", "plain")
    if any(site.function for site in leads.sites):
        return Paragraph("", "The crashing code was found, but not its later changes.", "plain")
    verb = "read" if leads.problems else "found"
    return Paragraph("", f"The crashing code could not be {verb}.", "plain")


def _first_changes(site: Site) -> str:
    named = []
    for change in (change for change in site.changes if change.of != "line"):
        release = str(parse_version(change.release)) if change.release else "main"
        named.append(f"{release} (#{change.number})" if change.number else release)
    return f"{TITLES[site.project]} {listing(dict.fromkeys(named))}"


def _problems(leads: Leads) -> list[Block]:
    causes = "; ".join(code(problem) for problem in leads.problems[:3])
    sentence = f"Some code could not be read: {causes}. This page has only the rest, and what is in the cache."
    return [Paragraph(sentence, "Incomplete.")] if leads.problems else []


def _named(project: str, release: str | None) -> str:
    return f"{TITLES[project]} {parse_version(release) or code(release)}"


def _span(releases: Sequence[str]) -> str:
    return " to ".join(str(parse_version(one)) for one in dict.fromkeys((*releases[:1], *releases[-1:])))


def _what(site: Site) -> str:
    name = site.function or site.frame.function
    return f"the statement in {code(site.frame.file.rpartition('/')[2])}" if name == "<module>" else code(name)


def _site(site: Site, brief: bool) -> list[Block]:
    frame = site.frame
    blocks: list[Block] = [
        Heading(f"{TITLES[site.project]}: {_what(site)}", 3),
        Paragraph(f"{code(f'{frame.file}:{frame.line}')}. {_basis(site)}"),
    ]
    if site.function is None:
        return blocks
    excerpt = _source(site, _BEFORE + _AFTER + 3 if brief else _WHOLE_UP_TO)
    whole = _source(site, None)
    blocks.append(excerpt)
    if excerpt != whole:
        blocks.append(Folded("The whole function", [whole]))
    if site.written_by:
        blocks.append(Paragraph(f"The crashing line comes from {_commit(site.written_by)}."))
    for change in site.changes:
        blocks.append(Paragraph(_changed(site, change)))
        if change.diff:
            shown = _diff(change)
            blocks.append(shown)
            if shown.text != change.diff:
                blocks.append(Folded("The whole diff", [Listing(change.diff, "diff")]))
    is_gone = any(change.file is None for change in site.changes)
    if site.newest and (site.newest.file or site.newest.has_message or not is_gone):
        blocks.append(Paragraph(_newest(site)))
    return blocks


def _basis(site: Site) -> str:
    """Say which release is shown in place of the reporter's build, and how well it matches."""
    if site.release is None:
        return "No release of it could be read."
    shown = _named(site.project, site.release)
    if site.function is None:
        where = f"{shown} has" if site.fitting or release_of(site.reported) else "The releases that were read have"
        return f"{where} no such code, so it may come from a fork, a plugin or a build between two releases."
    marked = {
        "exact": "has the traceback's line at that number",
        "shifted": f"has the traceback's line at {site.marked_line} instead, so the reporter's code differs",
        "absent": "does not have the traceback's line there, so the reporter's code differs",
        "unverified": "has that line number in the function; the traceback shows no source line to compare",
        None: "is shown",
    }[site.line_fit]
    if not site.fitting:
        return f"{shown} {marked}."
    if site.reported is None:
        why = "The report gives no version"
    elif release_of(site.reported):
        why = f"The reported {code(site.reported)} {'could not be read' if site.reported_unread else 'does not fit'}"
    else:
        why = f"{code(site.reported)} is not a release"
    best, fitting, checked = _span(site.fitting), site.frames_fitting, site.frames_checked
    if fitting == checked:
        counted = f"all {checked} frames checked fit" if checked > 1 else "the one frame fits"
        return f"{why}; {counted} {best} line for line. {shown} is shown."
    counted = f" Frames that fit it line for line: {fitting} of {checked}." if checked > 1 else ""
    if site.reported_unread:
        counted += f" A change before {shown} is not seen."
    if site.release not in site.fitting:
        shown += ", which the build may come after,"
    return f"{why}; the closest is {best}, though not exactly. {shown} {marked}.{counted}"


def _source(site: Site, most: int | None) -> Listing:
    lines = list(enumerate(site.source.split("\n"), site.first_line))
    centre = site.marked_line or site.first_line + _BEFORE
    width = len(str(lines[-1][0]))
    head = next((number for number, text in lines if text.startswith(("def ", "async def ", "class "))), None)
    whole = most is None or len(lines) <= most

    def is_wanted(number: int) -> bool:
        return whole or number == head or -_BEFORE <= number - centre <= _AFTER

    rows = []
    for is_shown, run in groupby(lines, lambda line: is_wanted(line[0])):
        shown = [f"{'>' if number == site.marked_line else ' '} {number:{width}}  {text}" for number, text in run]
        rows += shown if is_shown or len(shown) == 1 else [f"  {'…':>{width}}"]
    return Listing("\n".join(rows), "python")


def _diff(change: Change) -> Listing:
    total = change.diff.count("\n") + 1
    if total <= _WHOLE_UP_TO or change.excerpt == change.diff:
        return Listing(change.diff, "diff")
    return Listing(f"{change.excerpt}\n… the whole diff has {total} lines", "diff")


def _commit(change: Change) -> str:
    name = f"#{change.number}" if change.number else code((change.commit or "")[:SHORT_HASH])
    release = f"in {parse_version(change.release)}" if change.release else "in no release yet"
    return f"{name}, {quoted(change.title, 160)}, {release}"


def _changed(site: Site, change: Change) -> str:
    if change.commit is None:
        return _changed_in_a_release(site, change)
    if change.file is None:
        return f"It is taken out of its file by {_commit(change)}."
    if change.touches_line:
        return f"The crashing line itself changes with {_commit(change)}."
    return f"It first changes with {_commit(change)}{', away from the crashing line' if site.marked_line else ''}."


def _changed_in_a_release(site: Site, change: Change) -> str:
    """Only stored leads have a change without its commit."""
    release, since = _named(site.project, change.release), parse_version(change.previous)
    if change.file is None:
        return f"It is last seen in {since}. In {release} it is gone from its file, and is in no other likely file."
    if change.of == "build":
        return f"This code is not in {since}, so the build may be older than {release}, which may have the fix already."
    if change.of == "inputs":
        sentence = f"What the crashing line takes from the rest of its file changes in {release} (against {since})."
    elif change.of == "line":
        sentence = f"The crashing line itself changes in {release} (against {since})."
    else:
        part = ""
        if site.marked_line:
            part = ", in the crashing line itself" if change.touches_line else ", away from the crashing line"
        is_the_first = change is next(one for one in site.changes if one.of == "function")
        verb = "first changes" if is_the_first else "changes again"
        sentence = f"It {verb} in {release} (against {since}){part}."
    if change.file != site.frame.file:
        sentence += f" By then it is in {code(change.file)}."
    if change.function != site.function:
        sentence += f" By then it is called {code(change.function)}."
    if change.may_be_in_build:
        sentence += " The reporter's build may have this change already."
    return sentence


def _newest(site: Site) -> str:
    assert site.newest
    newest = site.newest
    release = f"{_named(site.project, site.newest.release)}, the newest release read"
    if newest.release == "main":
        release = "the main branch"
    if newest.file is None:
        sentence = f"It was not found in {release}."
    elif not site.changes:
        sentence = f"It is the same in {release}."
    elif all(change.of in ("inputs", "build") for change in site.changes):
        sentence = f"The code above is the same in {release}."
    elif newest.has_line is None:
        sentence = f"It is still in {release}."
    else:
        sentence = f"The crashing line is {'still' if newest.has_line else 'no longer'} in that function in {release}."
    if newest.file not in (None, site.frame.file):
        sentence += f" Its file there is {code(newest.file)}."
    if newest.has_message is not None:
        sentence += f" The raised message is {'still' if newest.has_message else 'no longer'} in that file."
    return sentence


def _skew(leads: Leads) -> list[Block]:
    """Nearly every machine has some package of another version, so only those of the error are shown."""
    skews = [skew for skew in leads.skew if skew.seen_in]
    return [Heading("Dependency skew", 3), _mismatches(leads, skews)] if skews else []


def _mismatches(leads: Leads, skews: Sequence[Skew]) -> Items:
    more = len(skews) - _SKEWS_SHOWN
    spans = {one.project: one.releases for one in leads.checked}
    items = [_mismatch(skew, spans.get(skew.project, ())) for skew in skews[:_SKEWS_SHOWN]]
    if more > 0:
        items.append(f"And {more} more.")
    return Items(items)


def _mismatch(skew: Skew, releases: Sequence[str]) -> str:
    extra = f" for its extra {code(skew.extra)}" if skew.extra else ""
    installed = f"the report has {code(skew.installed)}" if skew.installed else "it is not installed"
    if len(releases) > 1:
        installed += f", which suits none of {_span(releases)}"
    relevance = {"traceback": " The traceback passes through it.", "message": " The error names it.", None: ""}
    required = code(skew.package + skew.required)
    return f"{_named(skew.project, skew.release)} requires {required}{extra}; {installed}.{relevance[skew.seen_in]}"
