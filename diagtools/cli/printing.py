"""Results to stdout, progress to stderr. The views load every rule, so they are imported when one is needed."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from diagtools.output.export.output_path import checked_output
from diagtools.tasks.result import Result

if TYPE_CHECKING:
    from diagtools.output.views.terminal import Terminal
    from diagtools.tasks.replay.replay import Replay


def terminal() -> Terminal:
    """Return the width and colour of standard output."""
    from diagtools.output.views.terminal import Terminal

    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Terminal(min(shutil.get_terminal_size((110, 24)).columns, 120), colour)


def tell(message: str) -> None:
    """Print progress or a warning on standard error."""
    print(message, file=sys.stderr, flush=True)


def checked(output: str | None, inputs: Sequence[str] = ()) -> Path | None:
    """Return the path that `-o` names, once it is known to be writable and not an input."""
    if output is None:
        return None
    return checked_output(output, inputs)


def deliver(
    result: Result, arguments: argparse.Namespace, output: Path | None, text: Callable[[], str] | None = None
) -> None:
    """Print first, so that a file that cannot be written loses nothing."""
    if arguments.json:
        print(json.dumps(result.to_dict()), flush=True)
    else:
        print(text() if text else _for_terminal(result), flush=True)
    if output:
        write_results([result], output)


def write_results(results: Sequence[Result], output: Path, replay: Replay | None = None) -> None:
    """Write results, and then any `replay`, to the file that `-o` names, and say so."""
    from diagtools.output.export import write_result

    write_result.write_results(output, results, replay)
    tell(f"Wrote {output}")


def _for_terminal(result: Result) -> str:
    from diagtools.output.views.result_views import as_text

    return as_text(result, terminal())
