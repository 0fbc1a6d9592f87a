"""Blocks as HTML that reads well without a style sheet, since GitHub strips those from notebooks."""

from __future__ import annotations

import base64
import functools
import re
from collections.abc import Iterable, Mapping
from html import escape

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
from diagtools.util.text import OPENING_QUOTE, printable, spans

# Translucent, so they suit a dark theme too.
_TONES = {"bad": "#D55E00", "good": "#0072B2", "plain": "#888888"}
_MARKS = {"+": "#009E73", "-": _TONES["bad"], "@": _TONES["plain"], ">": "#E69F00"}
_BANNER_STYLE = "border-left:5px solid {0}; background:{0}22; padding:.7em 1em; margin:.6em 0; font-size:1.08em"
NEW_TAB = 'target="_blank" rel="noopener"'  # in a widget, a plain link would leave JupyterLab
_PRE_STYLE = (
    "white-space:pre-wrap; word-break:normal; overflow-wrap:anywhere; "
    "margin:0 0 1em; padding:.4em .8em; border-left:3px solid #999"
)
SENTENCES_KEPT = 4096  # a panel writes its saved copy again after each change, mostly with the same sentences
Pages = Mapping[int, str] | None  # the address of each issue or pull request that the blocks name
_NUMBER = re.compile(r"(?<![&\w])#(\d{1,9})\b")
# A report's words come in code spans, whatever they are. A version, a day, a number and a GPU are no code.
_NO_CODE = re.compile(r"#?\d[\w.+-]{0,50}|main|NVIDIA [\w -]{1,40}|(?:[ABHL]|G[BH]|RTX )\d{2,4}\w?(?: NVL)?")


def to_html(blocks: Iterable[Block], pages: Pages = None) -> str:
    """Return blocks as a fragment of HTML."""
    return "\n".join(_block(block, pages) for block in blocks)


def inline(sentence: str, pages: Pages = None) -> str:
    """Return a sentence as escaped HTML, with its code in `<code>` and its numbers as links."""

    def link(number: re.Match[str]) -> str:
        page = (pages or {}).get(int(number[1]))
        return f'<a href="{escape(page)}" {NEW_TAB}>{number[0]}</a>' if page else number[0]

    return "".join(_NUMBER.sub(link, html) if is_prose else html for html, is_prose in _pieces(sentence))


@functools.lru_cache(SENTENCES_KEPT)
def _pieces(sentence: str) -> tuple[tuple[str, bool], ...]:
    """The HTML of each piece of a sentence, with whether a number in it may become a link."""
    pieces: list[tuple[str, bool]] = []
    for text, is_code in spans(printable(sentence)):
        # MathJax skips code, and finds no formula whose dollar signs stand in elements of their own.
        plain = escape(text).replace("$", "<span>$</span>")
        if is_code and pieces[-1][0].endswith(OPENING_QUOTE):
            pieces.append((f'<span class="mathjax_ignore tex2jax_ignore">{plain}</span>', False))
        elif is_code and not _NO_CODE.fullmatch(text):
            pieces.append((f"<code>{escape(text)}</code>", False))
        else:
            pieces.append((plain, True))
    return tuple(pieces)


def _table(table: Table, pages: Pages) -> str:
    def cell(tag: str, text: str, *, is_marked: bool = False) -> str:
        html = inline(text, pages)
        if is_marked:  # bold too, since GitHub drops the colour
            return f'<td style="text-align:left; background:{_MARKS[">"]}33"><strong>{html}</strong></td>'
        return f'<{tag} style="text-align:left">{html}</{tag}>'

    header = "".join(cell("th", text) for text in table.header)
    rows = (
        "".join(cell("td", text, is_marked=(line, column) in table.marked) for column, text in enumerate(row))
        for line, row in enumerate(table.rows)
    )
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table style="margin-left:0"><thead><tr>{header}</tr></thead><tbody>\n{body}\n</tbody></table>'


def _marked(line: str) -> str:
    if line[:1] not in _MARKS:
        return escape(line) + "\n"
    return f'<span style="display:inline-block; width:100%; background:{_MARKS[line[0]]}33">{escape(line)}</span>\n'


def _block(block: Block, pages: Pages) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level}>{inline(text, pages)}</h{level}>"
        case Paragraph(text, label, str(tone)):
            style = _BANNER_STYLE.format(_TONES[tone])
            return f'<p style="{style}"><strong>{inline(label, pages)}</strong> {inline(text, pages)}</p>'
        case Paragraph(text, label):
            bold = f"<strong>{inline(label, pages)}</strong> " if label else ""
            return f"<p>{bold}{inline(text, pages)}</p>"
        case Items(items):
            return f"<ul>{''.join(f'<li>{inline(item, pages)}</li>' for item in items)}</ul>"
        case Table():
            return _table(block, pages)
        case Verbatim(text):
            return f'<pre style="{_PRE_STYLE}"><code>{escape(printable(text))}</code></pre>'
        case Listing(text):
            lines = "".join(map(_marked, printable(text).split("\n")))
            return f'<pre style="{_PRE_STYLE}"><code style="background:none">{lines}</code></pre>'
        case Links():
            links = [f'<a href="{escape(url)}" {NEW_TAB}>{escape(link_label(url))}</a>' for url in block.addresses]
            return f"<p>{escape(block.label)}: {', '.join(links)}</p>"
        case Folded(title, blocks):
            return f"<details><summary>{inline(title)}</summary>\n{to_html(blocks, pages)}\n</details>"
        case Picture(draw, description):
            png = base64.b64encode(draw()).decode()
            return f'<p><img alt="{escape(description)}" src="data:image/png;base64,{png}"></p>'
