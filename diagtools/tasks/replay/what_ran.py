"""The runs of a replay that matter, and what they show together."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.version import Version

from diagtools.engines.versions import parse_version
from diagtools.facts.report import Report
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.tasks.replay.verdict import lost_flags

MAIN = "main"


def launches(replay: Replay) -> list[Run]:
    """Return the runs of the launch as it was given. A dev build has two, on the releases on either side."""
    return [run for run in replay.runs if run.purpose == "launch"] or [replay.runs[0]]


def main_run(replay: Replay) -> Run:
    """Return the run that a page describes: the first of the launches that show the most."""

    def how_much_it_shows(run: Run) -> tuple[bool, ...]:
        workload_fails = run.subject != "launch" and run.outcome in ("other-error", "hung")
        return run.outcome == "same-error", run.outcome == "reached-site", bool(run.null_pointers), workload_fails

    return max(launches(replay), key=how_much_it_shows)


def by_version(replay: Replay) -> list[Run]:
    """Return the runs of the unchanged launch, from the oldest release to the newest."""
    unchanged = [run for run in replay.runs if run.purpose in ("launch", "release", "good") and run.release]
    return sorted(unchanged, key=version_of)


def version_of(run: Run) -> Version:
    """Return the engine's version, by which runs are put in order."""
    return parse_version(run.release) or Version("0")


def fixed_run(replay: Replay) -> Run | None:
    """Return the run on the first release that was seen to start, if there is one."""
    return next((run for run in _starts(replay, by_version(replay)) if run.release in replay.fixed_in.values()), None)


def workaround_runs(replay: Replay) -> list[Run]:
    """Return the workarounds to offer. One that a real GPU has no room for, or would fault on, would not help."""
    started = [run for run in _starts(replay, replay.runs) if run.change]
    return [run for run in started if not is_over_the_card(replay, run) and not run.null_pointers]


def _starts(replay: Replay, runs: Sequence[Run]) -> list[Run]:
    """The runs whose start is news. Beside a crash in a kernel none is, since that kernel cannot fail."""
    if main_run(replay).outcome == "reached-site":
        return []
    return [run for run in runs if run.outcome == "started" and not run.passed_over]


def is_over_the_card(replay: Replay, run: Run) -> bool:
    """Say whether the weights were measured, and do not fit on some rank's card."""
    return bool(replay.machine and replay.machine.is_too_small_for(run.weights_gib))


def is_reproduced(replay: Replay) -> bool:
    """Say whether the launch raised the report's own error."""
    return replay.verdict in ("reproduced", "reproduced-and-fixed") and main_run(replay).outcome == "same-error"


def fails_with_no_reported_error(replay: Replay) -> bool:
    """Say whether the report shows no error, and the engine raised one for the reporter's own request and model."""
    run = main_run(replay)
    has_failed = any(request.has_failed and request.origin == "report" for request in run.requests)
    return replay.verdict is None and run.outcome == "other-error" and has_failed and not replay.lacks_model


def fails_as_reported(replay: Replay, report: Report) -> bool:
    """Say whether a run has shown the report's failure. A crash is not what a report of wrong output has seen."""
    is_about_a_crash = report.described_as not in ("wrong-output", "slow")
    return is_reproduced(replay) or (is_about_a_crash and fails_with_no_reported_error(replay))


def run_on_main(replay: Replay) -> Run | None:
    """Return the run of the unchanged launch on the newest commit of the main branch, if there is one."""
    return next((run for run in replay.runs if run.revision == MAIN and run.purpose == "launch"), None)


def fails_on_main(replay: Replay) -> bool:
    """Say whether the failure was seen on the newest commit of the main branch."""
    if any(search.ending == "fails-on-main" for search in replay.searches):
        return main_run(replay).outcome != "reached-site"
    run, first = run_on_main(replay), main_run(replay)
    if run and run.error and first.error and fails_with_no_reported_error(replay):
        return run.outcome == "other-error" and run.error.type == first.error.type
    return run is not None and run.outcome == "same-error"


def works_on_main(replay: Replay) -> bool:
    """Say whether the main branch ran to its end with the flags with which the first run failed."""
    run, first = run_on_main(replay), main_run(replay)
    if run is None or run is first or run not in _starts(replay, [run]):
        return False
    return not (lost_flags(run, first) or run.null_pointers or is_over_the_card(replay, run))
