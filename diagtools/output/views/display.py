"""Blocks as notebook outputs: plain HTML and PNG, which GitHub also shows."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from diagtools.output.views.blocks import Block, Picture
from diagtools.output.views.html import to_html
from diagtools.output.views.markdown import to_markdown


def display_blocks(blocks: Sequence[Block], metadata: dict[str, Any] | None = None) -> None:
    """Show blocks as outputs of the running notebook cell. `metadata` goes on the first output."""
    from IPython.display import publish_display_data

    for position, bundle in enumerate(bundles_of(blocks)):
        publish_display_data(bundle, (metadata or {}) if position == 0 else {})


def bundles_of(blocks: Sequence[Block], most: int | None = None) -> list[dict[str, str]]:
    """Return a notebook output for each picture, and for the text between pictures.

    With `most`, there are no more outputs than that: the last one takes all that is left.
    """
    runs: list[list[Block]] = []
    for is_picture, group in groupby(blocks, key=lambda block: isinstance(block, Picture)):
        run = list(group)
        runs += [[block] for block in run] if is_picture else [run]
    if most and len(runs) > most:
        runs[most - 1 :] = [[block for run in runs[most - 1 :] for block in run]]
    return [_bundle(run) for run in runs]


def _bundle(run: list[Block]) -> dict[str, str]:
    if len(run) == 1 and isinstance(run[0], Picture):
        return {"image/png": base64.b64encode(run[0].draw()).decode(), "text/plain": run[0].description}
    return {"text/html": to_html(run), "text/plain": to_markdown(run)}
