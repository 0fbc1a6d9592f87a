"""Run the replay that the flags of `replay` or `triage --replay` ask for."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from diagtools.analysis.decisions.decide import corrections_of
from diagtools.cli.printing import terminal
from diagtools.cli.reading import ReadReport
from diagtools.cli.shared_flags import REPLAY_FLAGS
from diagtools.output.views.replay import replay_page
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.replay.run_replay import replay_report
from diagtools.tasks.triage.diagnosis import Diagnosis

if TYPE_CHECKING:
    from diagtools.tasks.machine.check import Check


def replay_as_asked(read: ReadReport, arguments: argparse.Namespace) -> Replay:
    """Replay the report. It shares the report's redactor, so that a name keeps its alias in both results."""

    options = Options(**{name: getattr(arguments, name) for name in (*REPLAY_FLAGS, "serve", "time_limit")})
    return replay_report(
        read.diagnosis.report, options, sources=read.diagnosis.sources, redactor=read.redactor, progress=True
    )


def replay_text(replay: Replay, judged: Diagnosis | Check) -> str:
    """Return a replay for the terminal, with the predictions that it overrules."""
    return replay_page.text(replay, terminal(), corrections_of(judged.decisions))
