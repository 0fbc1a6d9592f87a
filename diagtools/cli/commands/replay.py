"""`diagtools replay`"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from diagtools.cli import shared_flags
from diagtools.cli.printing import checked, deliver, tell
from diagtools.cli.reading import read_report, tell_what_was_hidden
from diagtools.cli.replaying import replay_as_asked
from diagtools.output.export.output_path import checked_output, write_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools replay`."""
    shared_flags.add_report_arguments(parser, "REPORT")
    shared_flags.add_replay_flags(parser)
    parser.add_argument(
        "--serve", nargs="?", type=int, const=0, metavar="PORT", help="leave the server up on loopback until Ctrl-C"
    )
    shared_flags.add_result_flags(parser, ".html, .md or .json")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each start of the engine")


def run(arguments: argparse.Namespace) -> int:
    """Replay one report's launch. The status is 1 if no run of it happened that the simulation did not stop."""
    as_json = Path(arguments.output or "").suffix.lower() == ".json"
    inputs = shared_flags.input_files(arguments)
    if as_json:
        output: Path | None = checked_output(arguments.output, inputs, any_suffix=True)
    else:
        output = checked(arguments.output, inputs)
    read = read_report(arguments)
    tell_what_was_hidden(read)
    replay = replay_as_asked(read, arguments)
    deliver(replay, arguments, None if as_json else output)
    if output and as_json:
        write_output(output, json.dumps(replay.to_dict()) + "\n")
        tell(f"Wrote {output}")
    return int(all(run.outcome in ("not-run", "simulation-stopped") for run in replay.runs if run.purpose == "launch"))
