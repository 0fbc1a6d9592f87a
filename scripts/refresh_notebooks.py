"""Execute the committed notebooks again, in place: `python -m scripts.refresh_notebooks NOTEBOOK...`."""

from __future__ import annotations

import sys
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from diagtools.output.export.execute import execute
from diagtools.output.export.notebook import notebook_text
from diagtools.output.export.output_path import write_output

_WIDGET = "application/vnd.jupyter.widget-view+json"


def refreshed(path: Path) -> NotebookNode:
    """Execute a notebook, and return it without the outputs that need a live kernel."""
    notebook: NotebookNode = nbformat.read(path, as_version=4)
    execute(notebook)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        # Without its kernel a widget shows as an error, and a panel's spare outputs as gaps.
        for output in cell.outputs:
            output.get("data", {}).pop(_WIDGET, None)
        cell.outputs = [output for output in cell.outputs if any(output.get("data", {"": True}).values())]
    return notebook


if __name__ == "__main__":
    for name in sys.argv[1:]:
        write_output(Path(name), notebook_text(refreshed(Path(name))))
        print(f"Executed {name}")
