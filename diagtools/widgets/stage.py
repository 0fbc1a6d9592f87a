"""A run of plain outputs that a callback can rewrite. Unlike a widget's, they are saved with the notebook."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import Any

from IPython.display import publish_display_data

from diagtools.ingest.read.stored_facts import RESULT_KEY
from diagtools.output.views.blocks import Block
from diagtools.output.views.display import bundles_of

_EMPTY = {"text/html": "", "text/plain": ""}


class Stage:
    """A fixed number of notebook outputs that a callback can rewrite."""

    def __init__(self, outputs: int) -> None:
        """Only the running cell can add outputs, so all are made now. A picture and the text before it take two."""
        self._ids = [secrets.token_hex(8) for _ in range(outputs)]
        self._shown: list[dict[str, str]] = [_EMPTY] * outputs
        for name in self._ids:
            publish_display_data(_EMPTY, transient={"display_id": name})

    def show(self, blocks: Sequence[Block], document: dict[str, Any] | None = None) -> None:
        """Replace what the outputs show with these blocks.

        `document` goes into the first output's metadata, for programs that read the saved notebook.
        """
        bundles = bundles_of(blocks, most=len(self._ids))
        bundles += [_EMPTY] * (len(self._ids) - len(bundles))
        for position, (name, bundle) in enumerate(zip(self._ids, bundles, strict=True)):
            if position == 0 or bundle != self._shown[position]:
                metadata = {RESULT_KEY: document} if document and position == 0 else {}
                publish_display_data(bundle, metadata, transient={"display_id": name}, update=True)
        self._shown = bundles
