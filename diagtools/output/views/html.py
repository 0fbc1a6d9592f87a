"""Blocks as HTML that reads well without a style sheet, since GitHub strips those from notebooks."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from html import escape

from diagtools.output.views.blocks import (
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
from diagtools.util.text import printable, spans

# Translucent, so they suit a dark theme too.
_TONES = {"bad": "#D55E00", "good": "#0072B2", "plain": "#888888"}
_MARKS = {"+": "#009E73", "-": _TONES["bad"], "@": _TONES["plain"], ">": "#E69F00"}
_BANNER_STYLE = "border-left:5px solid {0}; background:{0}22; padding:.7em 1em; margin:.6em 0; font-size:1.08em"
_NEW_TAB = 'target="_blank" rel="noopener"'  # in a widget, a plain link would leave JupyterLab
_PRE_STYLE = (
    "white-space:pre-wrap; word-break:normal; overflow-wrap:anywhere; "
    "margin:0 0 1em; padding:.4em .8em; border-left:3px solid #999"
)


def to_html(blocks: Iterable[Block]) -> str:
    """Return blocks as a fragment of HTML."""
    return "\n".join(map(_block, blocks))


def inline(sentence: str) -> str:
    """Return a sentence as escaped HTML, with its code spans in `<code>`."""
    # MathJax skips code, and finds no formula whose dollar signs stand in elements of their own.
    return "".join(
        f"<code>{escape(text)}</code>" if is_code else escape(text).replace("$", "<span>$</span>")
        for text, is_code in spans(printable(sentence))
    )


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{inline(cell)}</{tag}>' for cell in cells) + "</tr>"


def _marked(line: str) -> str:
    if line[:1] not in _MARKS:
        return escape(line) + "\n"
    return f'<span style="display:inline-block; width:100%; background:{_MARKS[line[0]]}33">{escape(line)}</span>\n'


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level}>{inline(text)}</h{level}>"
        case Paragraph(text, label, str(tone)):
            style = _BANNER_STYLE.format(_TONES[tone])
            return f'<p style="{style}"><strong>{inline(label)}</strong> {inline(text)}</p>'
        case Paragraph(text, label):
            return f"<p>{f'<strong>{inline(label)}</strong> ' if label else ''}{inline(text)}</p>"
        case Items(items):
            return f"<ul>{''.join(f'<li>{inline(item)}</li>' for item in items)}</ul>"
        case Table(header, rows):
            body = "\n".join(_row("td", row) for row in rows)
            return f'<table style="margin-left:0"><thead>{_row("th", header)}</thead><tbody>\n{body}\n</tbody></table>'
        case Verbatim(text):
            return f'<pre style="{_PRE_STYLE}"><code>{escape(printable(text))}</code></pre>'
        case Listing(text):
            lines = "".join(map(_marked, printable(text).split("\n")))
            return f'<pre style="{_PRE_STYLE}"><code style="background:none">{lines}</code></pre>'
        case Links(urls, label):
            safe = [url for url in urls if url.startswith("https://")]  # a stored result can have any text here
            links = ", ".join(f'<a href="{escape(url)}" {_NEW_TAB}>{escape(link_label(url))}</a>' for url in safe)
            return f"<p>{escape(label)}: {links}</p>"
        case Folded(title, blocks):
            return f"<details><summary>{inline(title)}</summary>\n{to_html(blocks)}\n</details>"
        case Picture(draw, description):
            png = base64.b64encode(draw()).decode()
            return f'<p><img alt="{escape(description)}" src="data:image/png;base64,{png}"></p>'
