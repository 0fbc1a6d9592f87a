"""`diagtools.run_again`: run the case of a shared notebook on another machine, or on other code."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from diagtools.facts.client_request import ClientRequest
from diagtools.ingest.parse.requests.request_file import as_json
from diagtools.output.views.number_links import pages_of
from diagtools.output.views.render.blocks import Block, Folded, Paragraph
from diagtools.output.views.render.display import display_blocks
from diagtools.output.views.replay import replay_page, side_by_side
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.run_replay import replay_launch
from diagtools.tasks.triage.diagnosis import Diagnosis

REPORTED = "reported"
_NOT_ASKED = "Nothing was run. To run this case on simulated GPUs, set `ON` above and run this cell."
_NO_SCRIPT = "The stored run was of a script, which no notebook keeps. This run is of the launch alone."


def run_again(
    facts: dict[str, Any],
    replay: dict[str, Any] | None = None,
    *,
    on: str | Path | None,
    model_dir: str | Path | None = None,
    git: str | Path | Sequence[str | Path] = (),
) -> None:
    """Run the launch of stored `facts` with the requests of their stored `replay`, and display both runs.

    With `on=None` nothing is run. `"reported"` is the reporter's revision, and anything else is as for `--on`.
    """
    if on is None:
        display_blocks([Paragraph(_NOT_ASKED)])
        return
    stored = Replay.from_dict(replay) if replay else None
    again = replay_launch(
        Diagnosis.from_dict(facts),
        on=() if on == REPORTED else on,
        model_dir=model_dir,
        git=git,
        request=_requests_of(stored) if stored else None,
        say=stored.said.text if stored and stored.said else None,
    )
    titled = (("In this notebook", stored), ("Now", again))
    columns = [side_by_side.Column(title, one, what_ran.main_run(one), {}) for title, one in titled if one]
    banner, *rest = replay_page.page(again)
    blocks: list[Block] = [banner]
    if stored and what_ran.main_run(stored).script:
        blocks.append(Paragraph(_NO_SCRIPT))
    blocks += [*side_by_side.section(columns), Folded("The whole replay, with what was simulated", rest)]
    display_blocks(blocks, pages=pages_of(again))


def _requests_of(replay: Replay) -> Any:
    sent = (one for one in what_ran.main_run(replay).requests if one.origin in ("report", "given"))
    requests = [ClientRequest(one.method, one.path, one.sent, one.copies) for one in sent]
    return json.loads(as_json(requests)) if requests else None
