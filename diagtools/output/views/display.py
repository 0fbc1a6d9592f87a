"""Results as notebook outputs: plain HTML and PNG, which GitHub also shows."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from diagtools.ingest.read.stored_facts import RESULT_KEY
from diagtools.output.views import machine_pages, triage_page
from diagtools.output.views.blocks import Block, Picture
from diagtools.output.views.html import to_html
from diagtools.output.views.markdown import to_markdown
from diagtools.output.views.reproduction_page import in_terminal, reproduction_page
from diagtools.output.views.terminal import Terminal
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.result import Result
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.errors import InputError


def diagnosis_bundle(diagnosis: Diagnosis) -> dict[str, Any]:
    return {"text/html": to_html(triage_page.whole(diagnosis)), "text/plain": Terminal().diagnosis(diagnosis)}


def reproduction_bundle(result: Reproduction) -> dict[str, Any]:
    return {"text/html": to_html(reproduction_page(result)), "text/plain": in_terminal([result], Terminal())}


def result_bundle(result: Result) -> dict[str, Any]:
    return {"text/html": to_html(machine_pages.page(result)), "text/plain": machine_pages.as_text(result)}


def show_result(result: Result) -> None:
    display_blocks(machine_pages.page(result))


def show_part(diagnosis: Diagnosis, part: str) -> None:
    sections = {
        "verdict": triage_page.verdict,
        **{name: section for name, (_, section) in triage_page.SECTIONS.items()},
    }
    if part not in sections:
        raise InputError(f"there is no part called {part!r}; the parts are {', '.join(sections)}")
    display_blocks(sections[part](diagnosis))


def show_reproduction(result: Reproduction) -> None:
    display_blocks(reproduction_page(result), {RESULT_KEY: result.to_dict()})


def display_blocks(blocks: Sequence[Block], metadata: dict[str, Any] | None = None) -> None:
    from IPython.display import publish_display_data

    for position, bundle in enumerate(bundles_of(blocks)):
        publish_display_data(bundle, (metadata or {}) if position == 0 else {})


def bundles_of(blocks: Sequence[Block], most: int | None = None) -> list[dict[str, str]]:
    """An output for each picture, and for each run of text. Past `most`, the rest share one."""
    runs: list[list[Block]] = []
    for is_picture, group in groupby(blocks, key=lambda block: isinstance(block, Picture)):
        run = list(group)
        runs += [[block] for block in run] if is_picture else [run]
    if most and len(runs) > most:
        runs[most - 1 :] = [[block for run in runs[most - 1 :] for block in run]]
    return [
        {"image/png": base64.b64encode(run[0].draw()).decode(), "text/plain": run[0].description}
        if len(run) == 1 and isinstance(run[0], Picture)
        else {"text/html": to_html(run), "text/plain": to_markdown(run)}
        for run in runs
    ]
