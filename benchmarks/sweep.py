"""Time a sweep of vLLM's releases, cache warm, against torch's collect_env in the same run."""

from __future__ import annotations

import argparse
import json
import sys

from benchmarks.timing import PEER, PEER_COMMAND, medians

TARGET_RATIO = 2.0
LEAST_RELEASES = 39
FOUNDING = ("all2all-prepare-workspace", "mnnvl-null-multicast", "op-schema-enum-default", "trtllm-page-size")


def check(name: str, output: str) -> None:
    """Stop if a sweep ran too few releases, or never saw the failure."""
    if name == PEER:
        return
    outcomes = [run["outcome"] for run in json.loads(output)["runs"]]
    if len(outcomes) - outcomes.count("not-run") < LEAST_RELEASES or "failure-seen" not in outcomes:
        raise SystemExit(f"{name} did not run on {LEAST_RELEASES} releases, so its time would mean nothing: {outcomes}")


def main() -> int:
    """Print the timings, and return 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=FOUNDING, help="default: the first four failures that vLLM fixed")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    sweep = [sys.executable, "-m", "diagtools", "reproduce", "--sweep", "--json"]
    times = medians({PEER: PEER_COMMAND} | {name: [*sweep, name] for name in arguments.ids}, arguments.rounds, check)
    return int(max(times.values()) > TARGET_RATIO * times[PEER])


if __name__ == "__main__":
    sys.exit(main())
