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
    from IPython.display import publish_display_data

    for position, bundle in enumerate(bundles_of(blocks)):
        publish_display_data(bundle, (metadata or {}) if position == 0 else {})


def bundles_of(blocks: Sequence[Block], most: int | None = None) -> list[dict[str, str]]:
    """An output for each picture, and for each run of text. Past `most`, the rest share one."""
    runs: list[list[Block]] = []
    for is_picture, group in groupby(blocks, key=lambda block: isinstance(block, Picture)):
        run = list(group)
        runs += [[block] for block in run] if is_picture else [run]
    if most and len(runs) > most:
        runs[most - 1 :] = [[block for run in runs[most - 1 :] for block in run]]
    return [
        {"image/png": base64.b64encode(run[0].draw()).decode(), "text/plain": run[0].description}
        if len(run) == 1 and isinstance(run[0], Picture)
        else {"text/html": to_html(run), "text/plain": to_markdown(run)}
        for run in runs
    ]
