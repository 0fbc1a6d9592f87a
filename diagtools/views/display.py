"""Results as notebook outputs: plain HTML and PNG, which GitHub also shows."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from diagtools.diagnosis import Diagnosis
from diagtools.errors import InputError
from diagtools.reproduce.results import Reproduction
from diagtools.result import Result
from diagtools.views import pages, results
from diagtools.views.blocks import Block, Picture
from diagtools.views.html import to_html
from diagtools.views.markdown import to_markdown
from diagtools.views.reproductions import reproduction_page
from diagtools.views.terminal import Terminal

# A run's result rides in its output's metadata, for programs that read the notebook.
RESULT_KEY = "diagtools"


def diagnosis_bundle(diagnosis: Diagnosis) -> dict[str, Any]:
    return {"text/html": to_html(pages.whole(diagnosis)), "text/plain": Terminal().diagnosis(diagnosis)}


def reproduction_bundle(result: Reproduction) -> dict[str, Any]:
    return {"text/html": to_html(reproduction_page(result)), "text/plain": Terminal().reproduction(result)}


def result_bundle(result: Result) -> dict[str, Any]:
    return {"text/html": to_html(results.page(result)), "text/plain": results.as_text(result)}


def show_result(result: Result) -> None:
    _display(results.page(result), {})


def show_part(diagnosis: Diagnosis, part: str) -> None:
    sections = {"verdict": pages.verdict, **{name: section for name, (_, section) in pages.SECTIONS.items()}}
    if part not in sections:
        raise InputError(f"there is no part called {part!r}; the parts are {', '.join(sections)}")
    _display(sections[part](diagnosis), {})


def show_reproduction(result: Reproduction) -> None:
    _display(reproduction_page(result), {RESULT_KEY: result.to_dict()})


def _display(blocks: Sequence[Block], metadata: dict[str, Any]) -> None:
    from IPython.display import publish_display_data

    bundles: list[dict[str, str]] = []
    for is_picture, group in groupby(blocks, key=lambda block: isinstance(block, Picture)):
        run = list(group)
        if not is_picture:
            bundles.append({"text/html": to_html(run), "text/plain": to_markdown(run)})
        bundles += [
            {"image/png": base64.b64encode(block.draw()).decode(), "text/plain": block.description}
            for block in run
            if isinstance(block, Picture)
        ]
    for position, bundle in enumerate(bundles):
        publish_display_data(bundle, metadata if position == 0 else {})
