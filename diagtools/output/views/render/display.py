"""Blocks as notebook outputs: plain HTML and PNG, which GitHub also shows."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from diagtools.output.views.render.blocks import Block, Picture
from diagtools.output.views.render.html import Pages, to_html
from diagtools.output.views.render.markdown import to_markdown

# A figure is drawn on white. In a dark theme its light and dark are swapped, and its hues are kept.
DARK_FIGURE = "filter: invert(0.93) hue-rotate(180deg)"
_OUR_CELL = ".jp-OutputArea:has(.diagtools-output)"


def display_blocks(blocks: Sequence[Block], metadata: dict[str, Any] | None = None, pages: Pages = None) -> None:
    """Show blocks as outputs of the running notebook cell. `metadata` goes on the first output."""
    from IPython.display import publish_display_data

    for position, bundle in enumerate(bundles_of(blocks, pages)):
        publish_display_data(bundle, (metadata or {}) if position == 0 else {})


def theme_rules(scope: str) -> str:
    """Return the CSS by which the figures and the code under this selector follow JupyterLab's theme."""
    return (
        f'[data-jp-theme-light="false"] {scope} img {{ {DARK_FIGURE} }} '
        f"{scope} .jp-RenderedHTMLCommon :not(pre) > code {{ background: none; padding: 0 }}"
    )


def in_the_theme(html: str) -> str:
    """Return HTML for a notebook's output, with those rules for its cell."""
    return f'{html}<style>{theme_rules(_OUR_CELL)}</style><span class="diagtools-output"></span>'


def bundles_of(blocks: Sequence[Block], pages: Pages = None) -> list[dict[str, str]]:
    """Return a notebook output for each picture, and for the text between pictures."""
    runs: list[list[Block]] = []
    for is_picture, group in groupby(blocks, key=lambda block: isinstance(block, Picture)):
        run = list(group)
        runs += [[block] for block in run] if is_picture else [run]
    bundles = [_bundle(run, pages) for run in runs]
    if bundles and not any("text/html" in bundle for bundle in bundles):
        bundles.append({"text/html": "", "text/plain": ""})
    for bundle in [bundle for bundle in bundles if "text/html" in bundle][:1]:
        bundle["text/html"] = in_the_theme(bundle["text/html"])
    return bundles


def _bundle(run: list[Block], pages: Pages) -> dict[str, str]:
    if len(run) == 1 and isinstance(run[0], Picture):
        return {"image/png": base64.b64encode(run[0].draw()).decode(), "text/plain": run[0].description}
    return {"text/html": to_html(run, pages), "text/plain": to_markdown(run)}
