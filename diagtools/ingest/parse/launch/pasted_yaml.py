"""Find the YAML among a report's lines that describes a container, with or without a fence around it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from diagtools.ingest.parse.launch.container import Container
from diagtools.ingest.parse.launch.manifest import containers_in
from diagtools.ingest.parse.launch.yaml_values import documents_in
from diagtools.ingest.parse.lines.report_lines import Line
from diagtools.util.errors import InputError
from diagtools.util.lazy_pattern import lazy_pattern

KEYS = ("command:", "args:", "entrypoint:")
_MOST_LINES, _MOST_BLOCKS = 1000, 20
_KEY = lazy_pattern(r"(?P<indent> *(?:- +)?)(?:command|args|entrypoint):(?P<value> .*|$)")
_MAY_BE_YAML = lazy_pattern(r"\s|$|[a-z][\w./-]*:(?: |$)|- +[\w./-]+:(?: |$)|- +[\"'-]|- +\S+$|#(?!#)|---$|\.\.\.$")
_TEMPLATE = lazy_pattern(r"\{\{[^{}]*\}\}")


class Block(NamedTuple):
    """Lines of YAML, from `start` up to `end`."""

    start: int
    end: int
    containers: list[Container] | None  # None if it is too damaged to read


def yaml_blocks(lines: Sequence[Line], candidates: Sequence[int]) -> Iterator[Block]:
    """Yield the blocks around those `candidates`, positions of lines, that have a container's command."""
    done, tried = 0, 0
    for position in candidates:
        key = _KEY.fullmatch(lines[position].text)
        if position < done or key is None or (tried := tried + 1) > _MOST_BLOCKS:
            continue
        whole = _extent(lines, position, done, 0)
        has_an_image = any("image:" in line.text for line in lines[slice(*whole)])
        below = lines[position + 1].text.lstrip() if position + 1 < len(lines) else ""
        is_a_list = key["value"].strip()[:1] in ("[", "|", ">") or (not key["value"] and below.startswith(("- ", "[")))
        if not (has_an_image or is_a_list or key["indent"]):
            continue  # a label in prose: `command: vllm serve ...`
        # Damage elsewhere in a manifest must not cost the container.
        tries = (_read(lines, *extent) for extent in (whole, _extent(lines, position, done, len(key["indent"]))))
        block = next((block for block in tries if block.containers), Block(*whole, None))
        done = block.end
        yield block


def _extent(lines: Sequence[Line], position: int, earliest: int, indent: int) -> tuple[int, int]:
    """Return the stretch of YAML around a line, as far as it is indented so much."""

    def belongs(text: str) -> bool:
        is_deep_enough = not text[:indent].strip() or text.lstrip().startswith("#")
        return is_deep_enough and bool(_MAY_BE_YAML.match(text)) and not text.lstrip().startswith("```")

    start, end = position, position + 1
    while (
        start > max(earliest, position - _MOST_LINES) and belongs(lines[start].text) and belongs(lines[start - 1].text)
    ):
        start -= 1
    if indent and start > earliest and lines[start - 1].text[:indent].strip() == "-":  # the first key of an item
        start -= 1
    while end < min(len(lines), position + _MOST_LINES) and belongs(lines[end].text):
        end += 1
    while not lines[start].text.strip():
        start += 1
    return start, end


def _read(lines: Sequence[Line], start: int, end: int) -> Block:
    # A Helm template's fields become placeholders, and lines that only mark a cut are left out.
    texts = (_TEMPLATE.sub("<template>", line.text) for line in lines[start:end])
    text = "\n".join(text for text in texts if text.strip() not in ("...", "<template>"))
    try:
        return Block(start, end, containers_in([(lines[start].place, one) for one in documents_in("the report", text)]))
    except InputError:
        return Block(start, end, None)
