"""A comment's Markdown as HTML, much as GitHub shows it. It may hold a report's text, so it loads and runs nothing."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

from diagtools.output.views.render.html import NEW_TAB

_OTHER_TAG = re.compile(r"<(?!/?(?:details|summary|span|code|b)>)")  # than the bare ones that our replies have


def comment_as_html(markdown: str) -> str:
    r"""Return the HTML of a comment.

    >>> comment_as_html("**Fixed.** <img src=x onerror=alert(1)>")
    '<p><strong>Fixed.</strong> &lt;img src=x onerror=alert(1)></p>\n'
    """
    return str(_parser().render(markdown)).replace("<a href=", f"<a {NEW_TAB} href=")


@functools.cache
def _parser() -> MarkdownIt:
    def as_text(_: object, tokens: Sequence[Token], index: int, *__: object) -> str:
        return _OTHER_TAG.sub("&lt;", tokens[index].content)

    parser = MarkdownIt("commonmark", {"breaks": True}).enable("table").disable("image")
    for rule in ("html_inline", "html_block"):
        parser.add_render_rule(rule, as_text)
    return parser
