"""What a replay's searches found: the commit that fixed the failure, the one that caused it, and a smaller launch."""

from __future__ import annotations

from diagtools.engines.registry import SERVERS
from diagtools.engines.versions import SHORT_HASH
from diagtools.output.views.render.blocks import Block, Folded, Links, Listing, Paragraph, Table, Verbatim
from diagtools.output.views.render.strip import Cell, strip
from diagtools.output.views.words import capitalised, counted, was_or_were
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import WORKS, Replay
from diagtools.tasks.replay.search.commit_results import Culprit, Search, Step
from diagtools.util.drawing import BAD, GOOD
from diagtools.util.text import at_most, code, listing, quoted

_SIGNS = {"fails": "fails", "works": "works", "invalid": "launch not valid", "unclear": "no answer"}
_KERNEL_SIGNS = {**_SIGNS, "fails": "same size", "works": "other size"}
_ANSWER_SIGNS = {**_SIGNS, "fails": "same answer", "works": "other answer", "unclear": "cannot tell"}
_LOOKS = {"fails": (BAD, "✗"), "works": (GOOD, "✓"), "invalid": ("white", "-"), "unclear": ("#BBBBBB", "?")}
_ANSWER_LOOKS = {**_LOOKS, "fails": ("#f0e4c3", "A"), "works": ("#d9d2ec", "B")}  # neither is called right
_MOST_CANDIDATES = 6


def _culprit_of(replay: Replay, search: Search) -> Culprit | None:
    """Return what a search has found."""
    return replay.fixed_by if search.goal == "fix" else replay.caused_by


def _is_about_a_kernel(replay: Replay, search: Search) -> bool:
    """Say whether a search went by a kernel's arguments, and so proves no fix."""
    return any(replay.runs[step.run].outcome == "reached-site" for step in search.steps if step.sign == "fails")


def _follows_an_error(replay: Replay, search: Search) -> bool:
    """Say whether a search can name a fix or a cause, and not only a change."""
    return not (search.follows_an_answer or _is_about_a_kernel(replay, search))


def _sign_in_words(replay: Replay, search: Search, step: Step) -> str:
    """Return what a commit showed, in two or three words."""
    if search.follows_an_answer:
        return _ANSWER_SIGNS[step.sign]
    return (_KERNEL_SIGNS if _is_about_a_kernel(replay, search) else _SIGNS)[step.sign]


def clauses(replay: Replay) -> list[str]:
    """Return a few words on each search that has an answer, for the headline."""
    return [clause for search in replay.searches if (clause := _clause(replay, search))]


def in_brief(replay: Replay, goal: str) -> list[str]:
    """Return the sentences on the search for the `fix` or for the `cause`."""
    return [sentence for search in replay.searches if search.goal == goal for sentence in _sentences(replay, search)]


def section(replay: Replay, goal: str) -> list[Block]:
    """Return the same with the strip of commits, the diff, and every commit that was run."""
    search = next((search for search in replay.searches if search.goal == goal), None)
    if search is None:
        return []
    culprit = _culprit_of(replay, search)
    blocks: list[Block] = [Paragraph(" ".join(_sentences(replay, search))), *_links(replay, culprit)]
    if search.steps:
        title = f"{len(search.steps)} of {search.commits:,} commits were run, oldest first"
        blocks.append(strip(_cells(replay, search), "The commits that were run, oldest first.", title))
    if culprit and culprit.diff:
        blocks.append(Folded("Its diff", [Listing(culprit.diff, "diff")]))
    if search.steps:
        rows = [_row(replay, search, step) for step in sorted(search.steps, key=lambda step: step.position)]
        table = Table(["Commit", "Title", "Result", "Details"], rows)
        blocks.append(Folded(f"Every commit that was run ({len(rows)})", [table]))
    return blocks


def life(replay: Replay) -> list[Block]:
    """Return one strip with the cause and the fix, if two runs have named either."""
    culprits = [_culprit_of(replay, search) for search in replay.searches if _follows_an_error(replay, search)]
    if not any(culprit and culprit.commit for culprit in culprits):
        return []
    return [strip(life_cells(replay), f"The commits, oldest first: {listing(clauses(replay))}.")]


def life_cells(replay: Replay) -> list[Cell]:
    """Return the commit that caused the bug, the reporter's revision, and the commit that fixed it."""
    reported, fixed = what_ran.main_run(replay), what_ran.fixed_run(replay)

    def is_reported(commit: str | None) -> bool:
        return commit is not None and commit == reported.commit

    def cell(role: str, name: str, sign: str) -> Cell:
        return Cell([role], _LOOKS[sign][0], sign, name)

    def with_its_parent(culprit: Culprit | None, role: str, before: str, after: str) -> list[Cell]:
        if culprit is None or culprit.commit is None:
            return []
        parent = replay.runs[culprit.before]
        parent_role = "reported" if is_reported(parent.commit) else "its parent"
        above = [role, f"#{culprit.number}"] if culprit.number else [role]
        below = f"{replay.runs[culprit.after].name} {culprit.day or ''}"
        named = Cell(above, _LOOKS[after][0], after, below, stands_out=True, follows_at_once=True)
        return [cell(parent_role, parent.name, before), named]

    cells = with_its_parent(replay.caused_by, "the cause", "works", "fails")
    fix = with_its_parent(replay.fixed_by, "the fix", "fails", "works")
    # The reporter may be on the cause itself, or on the parent of the fix. No commit is drawn twice.
    is_on_the_cause = replay.caused_by is not None and is_reported(replay.caused_by.commit)
    is_on_the_parent = bool(fix and replay.fixed_by and is_reported(replay.runs[replay.fixed_by.before].commit))
    if not (is_on_the_cause or is_on_the_parent):
        cells.append(cell("reported", reported.name, "fails"))
    cells += fix[1:] if is_on_the_cause and is_on_the_parent else fix
    # After a named fix, a release would seem to have it. One from an older branch may never have had the bug.
    if fixed and not fix:
        cells.append(cell("a release", fixed.name, "works"))
    elif what_ran.fails_on_main(replay) and reported.name != what_ran.MAIN:
        cells.append(cell("today", what_ran.MAIN, "fails"))
    return cells


def proven(replay: Replay) -> list[Block]:
    """Return a paragraph for each commit that two runs have named, for a reply."""
    blocks: list[Block] = []
    for search in replay.searches:
        culprit = _culprit_of(replay, search)
        if culprit and culprit.commit:
            label = _clause(replay, search)
            said = " ".join([_what_it_does(replay, search, culprit), *search.sentences])
            blocks += [Paragraph(said, f"{capitalised(label)}."), *_links(replay, culprit)]
    return blocks


def _links(replay: Replay, culprit: Culprit | None) -> list[Block]:
    """Return the link to a culprit's pull request."""
    engine = SERVERS.get(replay.engine or "")
    if not (engine and culprit and culprit.number):
        return []
    return [Links([f"https://github.com/{engine.repository}/pull/{culprit.number}"], "Pull request")]


def shrunk_in_brief(replay: Replay) -> list[str]:
    """Return what the smallest launch needs, and what it does without."""
    shrunk = replay.shrunk
    if shrunk is None:
        return []
    layers = f" and {counted(shrunk.layers, 'layer')}" if shrunk.layers else ""
    removed = f", without {listing(code(flag, 60) for flag in shrunk.removed)}" if shrunk.removed else ""
    tries = f"{counted(shrunk.tries, 'smaller case')} {was_or_were(shrunk.tries)} tried."
    return [f"It fails in the same way on {counted(shrunk.gpus, 'GPU')}{layers}{removed}. {tries}"]


def shrunk_section(replay: Replay) -> list[Block]:
    """Return the same, and the command."""
    return [*map(Paragraph, shrunk_in_brief(replay)), *map(Verbatim, smallest_case(replay))]


def smallest_case(replay: Replay) -> list[str]:
    """Return the command, and the request in the form that `--request` takes."""
    return list(filter(None, (replay.shrunk.command, replay.shrunk.request))) if replay.shrunk else []


def _clause(replay: Replay, search: Search) -> str:
    culprit = _culprit_of(replay, search)
    if culprit is None:
        return {
            "fails-on-main": "still fails on main",
            "as-old-as-the-feature": "the launch was never valid before",
        }.get(search.ending, "")
    only = ", on main only" if search.only_on_main else ""
    if culprit.commit is None:
        return f"the {_sought(search)} is one of {len(culprit.candidates)} commits{only}"
    name = f"#{culprit.number}" if culprit.number else _short(culprit.commit)
    if search.follows_an_answer:
        return f"the answer changes with {name}{only}"
    if _is_about_a_kernel(replay, search):
        verb = "change" if search.goal == "fix" else "came"
        return f"its arguments {verb} with {name}{only}"
    verb = "fixed" if search.goal == "fix" else "caused"
    return f"{verb} by {name}{only}"


def _sentences(replay: Replay, search: Search) -> list[str]:
    culprit, said = _culprit_of(replay, search), []
    if culprit and culprit.commit:
        said.append(_what_it_does(replay, search, culprit))
    elif culprit:
        ends = [code(replay.runs[place].name) for place in (culprit.before, culprit.after)]
        shown = at_most(_MOST_CANDIDATES, map(_short, culprit.candidates))
        said.append(f"The {_sought(search)} lies after {ends[0]} and up to {ends[1]}: {listing(shown, 'or')}.")
    said += search.sentences
    if count := len(search.steps):
        said.append(f"{counted(count, 'commit')} {was_or_were(count)} run.")
    return said


def _what_it_does(replay: Replay, search: Search, culprit: Culprit) -> str:
    number = f" (#{culprit.number})" if culprit.number else ""
    named = (
        f"{_short(culprit.commit or '')}{number} of {code(culprit.day, 10).strip('`')}, {quoted(culprit.title, 160)}."
    )
    subject = replay.runs[culprit.before if search.goal == "fix" else culprit.after].subject
    works = "is answered" if subject == "request" else WORKS[subject]
    fails = "fails as reported" if replay.verdict in ("reproduced", "reproduced-and-fixed") else "fails"
    if not _follows_an_error(replay, search):
        shown = ""  # the search's own sentence has the values
    elif search.goal == "fix":
        shown = f" The {subject} {fails} on its parent, and {works} on it."
    else:
        shown = f" The {subject} {works} on its parent, and {fails} on it."
    if search.only_on_main:
        shown += " No release was seen to have it."
    return named + shown


def _row(replay: Replay, search: Search, step: Step) -> list[str]:
    run, details = replay.runs[step.run], []
    if step.sign in ("invalid", "unclear"):
        if run.error:
            details.append(code(run.error.text, 160))
        if run.why:
            details.append(run.why)
        lost = [code(flag, 60) for flag in run.ignored if flag not in replay.runs[0].ignored]
        if lost:
            details.append(f"It does not take {listing(lost)}.")
    number = f" #{step.number}" if step.number else ""
    return [code(run.name) + number, quoted(step.title, 70), _sign_in_words(replay, search, step), " ".join(details)]


def _cells(replay: Replay, search: Search) -> list[Cell]:
    culprit = _culprit_of(replay, search)
    looks = _ANSWER_LOOKS if search.follows_an_answer else _LOOKS
    cells, last_position = [], -1
    for step in sorted(search.steps, key=lambda step: step.position):
        is_named = bool(culprit and culprit.commit and culprit.after == step.run)
        said = _sign_in_words(replay, search, step)
        if is_named and _follows_an_error(replay, search):
            said = f"the {search.goal}"
        above = [replay.runs[step.run].name, f"#{step.number}" if step.number else ""]
        skipped, last_position = step.position - last_position - 1, step.position
        cells.append(Cell(above, *looks[step.sign], said, is_named, follows_at_once=not skipped, skipped=skipped))
    return cells


def _sought(search: Search) -> str:
    return "change" if search.follows_an_answer else search.goal


def _short(sha: str) -> str:
    return code(sha[:SHORT_HASH])
