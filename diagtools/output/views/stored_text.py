"""The text that a notebook stores as data but does not show. The user must be able to read it before posting."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from diagtools.facts.redact.visit_strings import map_strings
from diagtools.output.views.render.blocks import Block, Folded, Heading, Items, Listing, Paragraph, Table, Verbatim
from diagtools.util.text import spans

_SEARCHED = 100_000  # characters of the pages. Past that, text counts as shown only where it stands alone.


def stored_but_not_shown(stored: object, pages: Iterable[Block]) -> list[Block]:
    """Return a folded list of the strings in `stored` that `pages` do not show, or no block if there are none."""
    pieces = [" ".join(piece.split()) for piece in _text_of(pages)]
    alone, together = set(pieces), "\n".join(pieces)[:_SEARCHED]
    strings: dict[tuple[str | None, str], None] = {}

    def note(name: str | None, text: str) -> str:
        strings[name, text] = None
        return text

    def is_shown(text: str) -> bool:
        text = " ".join(text.split())
        return text in alone or text in together

    map_strings(stored, note)
    names = {name for name, _ in strings}
    lines = []
    for name, text in strings:
        if not name and text in names:
            continue  # this is a name, which is listed with its value
        for line in text.splitlines():
            if not (is_shown(line) and is_shown(name or "")):
                lines.append(f"{name}: {line.strip()}" if name else line.strip())
    # A name with no value has no line above.
    listed = "\n".join(lines)
    bare_names = [text for name, text in strings if not name and text in names]
    lines += [text for text in bare_names if not is_shown(text) and text not in listed]
    unique = list(dict.fromkeys(lines))
    title = f"Other text that this notebook stores ({len(unique)} lines). Read it too before you post the notebook."
    return [Folded(title, [Verbatim("\n".join(unique))])] if unique else []


def _text_of(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        sentences: Iterable[str] = ()
        match block:
            case Verbatim(text) | Listing(text):
                yield from text.splitlines()
            case Folded(_, inner):
                yield from _text_of(inner)
            case Heading(text) | Paragraph(text):
                sentences = [text]
            case Items(items):
                sentences = items
            case Table(header, rows):
                sentences = [cell for row in (header, *rows) for cell in row]
        yield from (piece for sentence in sentences for piece, _ in spans(sentence))
