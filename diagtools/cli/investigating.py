"""Run `triage --investigate`, and print each step as it ends."""

from __future__ import annotations

import argparse
import sys

from diagtools.cli.printing import terminal
from diagtools.cli.reading import ReadReport
from diagtools.cli.shared_flags import INVESTIGATION_FLAGS
from diagtools.output.views.triage import investigation_page
from diagtools.tasks.investigate.investigation import Investigation
from diagtools.tasks.investigate.investigator import Investigator
from diagtools.tasks.replay.replay_options import Options


def investigate_as_asked(read: ReadReport, arguments: argparse.Namespace) -> Investigation:
    """Investigate the report. With `--json`, the steps go to standard error."""

    def show(found: Investigation) -> None:
        if found.steps[-1].name != "rules":
            text = investigation_page.step_text(found, found.steps[-1], terminal())
            print(text, file=sys.stderr if arguments.json else sys.stdout, flush=True)

    options = Options(**{name: getattr(arguments, name) for name in (*INVESTIGATION_FLAGS, "time_limit")})
    found = Investigator(read.diagnosis, options, read.redactor, progress=sys.stderr.isatty()).run(show)
    if not arguments.json:
        print(investigation_page.ending(found, terminal()), flush=True)
    return found
