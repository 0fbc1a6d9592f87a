"""Progress on standard error: a bar on a terminal, and one plain line anywhere else."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm


def progress_bar(label: str, *, shown: bool, **options: Any) -> tqdm[Any]:
    """Return a tqdm bar. Where it cannot be redrawn, its label is printed once and the bar is hidden."""
    from tqdm import tqdm

    # A log file would keep every redraw. A notebook's cell redraws as a terminal does.
    can_redraw = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    if shown and not can_redraw:
        print(label, file=sys.stderr, flush=True)
    return tqdm(desc=label, disable=not (shown and can_redraw), **options)
