"""Blocks as Markdown for GitHub and Jupyter. A picture is left out, unless it has a Mermaid form."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

from diagtools.output.views.render import html
from diagtools.output.views.render.blocks import (
    Block,
    Folded,
    Heading,
    Items,
    Links,
    Listing,
    Paragraph,
    Picture,
    Table,
    Verbatim,
    link_label,
)
from diagtools.util.text import code, fence_for, printable, spans

COMMENT_LIMIT = 65_536  # characters; counting bytes keeps under it however GitHub counts
_LEFT_OUT = "*A part is left out here, for length.*"
# What starts a mention, a formula or an automatic link: `@ann`, `$x$`, `https://`, `www.a.org`, `#12`.
# A backslash does not turn these off, but an HTML element around the match does.
_LIVE = re.compile(r"[@$]|://|\bwww\.|#(?=\d)")


def to_markdown(blocks: Iterable[Block]) -> str:
    """Return blocks as Markdown."""
    return "\n\n".join(text for block in blocks if (text := _block(block)))


def with_links(markdown: str, pages: html.Pages) -> str:
    """Return the Markdown of `to_markdown`, with a link on each number whose page is known."""

    def link(number: re.Match[str]) -> str:
        page = (pages or {}).get(int(number[1]))
        return f"[#{number[1]}]({page})" if page else number[0]

    return re.sub(r"<span>#</span>(\d{1,9})\b", link, markdown)


def to_comment(blocks: Iterable[Block]) -> str:
    """Return blocks as Markdown that fits in one GitHub comment.

    The longest blocks are left out first. Each goes whole, since a cut could leave a code fence open.
    """
    texts = [text for block in blocks if (text := _block(block))]
    while len(("\n\n".join(texts) + "\n").encode()) > COMMENT_LIMIT:
        longest = max(range(len(texts)), key=lambda position: len(texts[position]))
        if len(texts[longest]) > len(_LEFT_OUT):
            texts[longest] = _LEFT_OUT
        else:
            del texts[longest]
    return "\n\n".join(texts) + "\n"


@functools.lru_cache(html.SENTENCES_KEPT)
def _inline(sentence: str) -> str:
    return "".join(code(text, len(text)) if is_code else _escaped(text) for text, is_code in spans(sentence))


def _escaped(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]<>&~]", r"\\\g<0>", re.sub(r"\s+", " ", printable(text)))
    return _LIVE.sub(r"<span>\g<0></span>", text)


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_inline(text)}"
        case Paragraph(text, label):
            return f"**{_inline(label)}** {_inline(text)}".strip() if label else _inline(text)
        case Items(items):
            return "\n".join(f"- {_inline(item)}" for item in items)
        case Table(header, rows, marked):
            lines = [[_inline(cell).replace("|", "\\|") for cell in row] for row in (header, *rows)]
            for row, column in marked:
                lines[row + 1][column] = f"<b>{lines[row + 1][column]}</b>"
            lines.insert(1, [":--"] * len(header))
            return "\n".join(f"| {' | '.join(line)} |" for line in lines)
        case Verbatim(text):
            fence = fence_for(printable(text), 3)
            return f"{fence}text\n{printable(text)}\n{fence}"
        case Listing(text, language):
            fence = fence_for(printable(text), 3)
            return f"{fence}{language}\n{printable(text)}\n{fence}"
        case Picture(mermaid=str(chart)):
            return f"```mermaid\n{chart}\n```"
        case Links():
            links = [f"[{link_label(url)}]({url})" for url in block.addresses]
            return f"{block.label}: {', '.join(links)}"
        case Folded(title, blocks):
            return f"<details><summary>{html.inline(title)}</summary>\n\n{to_markdown(blocks)}\n\n</details>"
    return ""
