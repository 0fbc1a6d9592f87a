"""The plain outputs that follow a panel in its cell. Widgets are not saved with a notebook, and these are.

They have the panel's results for a reader, and in their metadata its state for the next kernel.
"""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from IPython.core.getipython import get_ipython

from diagtools._version import __version__
from diagtools.facts.storage import FORMAT
from diagtools.ingest.read.stored_facts import RESULT_KEY
from diagtools.output.views.render.blocks import Block
from diagtools.output.views.render.display import bundles_of
from diagtools.output.views.render.html import Pages
from diagtools.util.errors import InputError

STATE_KEY = "diagtools_panel"
_REVISION_KEY = "diagtools_copy"  # notebook_link.js reads it from the last output
_TO_GO_ON = "This is a saved copy. To go on from here, run this cell in JupyterLab (Ctrl+Enter)."
# Without its kernel the panel above is dead, or is only the words "Error displaying widget".
_HIDE_A_DEAD_PANEL = (
    "<style>.jp-OutputArea-child:has(+ .jp-OutputArea-child .diagtools-copy-start)"
    ":not(:has(.diagtools-panel:not(.jupyter-widgets-disconnected))) { display: none }</style>"
)


class Saved(NamedTuple):
    """What a panel keeps for the next kernel, as JSON data."""

    state: dict[str, Any]
    document: dict[str, Any] | None = None  # the facts or the snapshot, which `triage` and `diff` read too


def outputs_of(panel_name: str, blocks: Sequence[Block], saved: Saved, pages: Pages = None) -> list[dict[str, Any]]:
    """Return the notebook outputs of a panel's saved copy."""
    stored: dict[str, Any] = {STATE_KEY: {"kind": "panel", "format": FORMAT, "panel": panel_name, **saved.state}}
    if saved.document:
        stored[RESULT_KEY] = saved.document
    written_by = f"Saved by diagtools {__version__}."
    start = f'{_HIDE_A_DEAD_PANEL}<p class="diagtools-copy-start"><em>{_TO_GO_ON}</em></p>'
    end = f'<p class="diagtools-copy-end"><em>{written_by}</em></p>'
    outputs = [
        ({"text/html": start, "text/plain": _TO_GO_ON}, stored),
        *((bundle, {}) for bundle in bundles_of(blocks, pages)),
        ({"text/html": end, "text/plain": written_by}, {_REVISION_KEY: secrets.token_hex(4)}),
    ]
    return [{"output_type": "display_data", "data": data, "metadata": metadata} for data, metadata in outputs]


def running_cell() -> str:
    """Return the id of the cell that is running, or "" if the front end does not send it."""
    kernel = getattr(get_ipython(), "kernel", None)
    return str(kernel.get_parent().get("metadata", {}).get("cellId", "")) if kernel else ""


def saved_in_notebook(panel_name: str, cell_id: str) -> Saved | None:
    """Return what this panel saved in that cell of the kernel's notebook, as the file has it."""
    try:
        notebook = json.loads(Path(os.environ.get("JPY_SESSION_NAME", "")).read_bytes())  # Jupyter's server sets it
    except (OSError, ValueError):
        return None
    outputs = (output for cell in notebook["cells"] if cell.get("id") == cell_id for output in cell.get("outputs", ()))
    for metadata in (output.get("metadata", {}) for output in outputs):
        state, document = metadata.get(STATE_KEY), metadata.get(RESULT_KEY)
        if state is None and document:  # the first release's panels saved only this
            return Saved({}, document)
        if state and state.get("panel") == panel_name:
            if state.get("format") != FORMAT:
                raise InputError("a later diagtools saved this panel: upgrade, and reload the notebook without saving")
            return Saved(state, document)
    return None
