"""Add the proof of a pull request to an earlier replay of the same case."""

from __future__ import annotations

from dataclasses import replace

from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import Replay


def with_the_proof(replay: Replay | None, proof: Replay) -> Replay:
    """Return one replay with the runs of both. An earlier proof of the same pull request gives way."""
    if replay is None or all(run.outcome == "not-run" for run in replay.runs):
        return proof
    shift = len(replay.runs)
    names = {change.name for change in proof.changes}
    changes = [replace(one, before=one.before + shift, after=one.after + shift) for one in proof.changes]
    differences = [replace(one, runs=tuple(place + shift for place in one.runs)) for one in proof.differences]
    # The fault may show on the pull request's base, where it did not on the reporter's revision.
    only_the_proof_fails = what_ran.is_reproduced(proof) and not what_ran.is_reproduced(replay)
    return replace(
        replay,
        runs=(*replay.runs, *proof.runs),
        changes=(*(change for change in replay.changes if change.name not in names), *changes),
        differences=(*replay.differences, *differences),
        verdict=proof.verdict if only_the_proof_fails else replay.verdict,
        assumed=tuple(dict.fromkeys((*replay.assumed, *proof.assumed))),
    )
