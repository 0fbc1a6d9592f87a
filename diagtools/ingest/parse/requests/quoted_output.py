"""The model's raw output, where a report quotes it. What a parser has been through is not taken for that."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from itertools import pairwise

from diagtools.ingest.parse.requests.markdown_parts import Part
from diagtools.util.lazy_pattern import lazy_pattern

_LABEL = lazy_pattern(
    r"(?i)\b(?:raw (?:model |llm )?(?:output|text|generation|completion)|(?:model|llm)(?:'s)? (?:raw )?"
    r"(?:output|outputs|generates|generated|emits|emitted|produces|produced))\b[^\n]{0,80}\s*$"
)
# With these the models mark a tool call or their reasoning.
_MARK = (
    r"<(?:\w+:)?(?:tool_call|think|function=|function_calls)|\[TOOL_CALLS\]|\[THINK\]"
    r"|<[|\uff5c](?:tool|DSML|channel|python_tag|action_start)"
)
_STARTS_MARKED = lazy_pattern(rf"\s*(?:{_MARK})")
_MARKED = lazy_pattern(f"{_MARK}|</think>")
_AN_ANSWER = lazy_pattern(r'"message": ?\{\s*"role": ?"assistant",\s*"content": ?(?=")')
_IS_NO_OUTPUT = lazy_pattern(r'\.\.\.|…|\{%|\{\{|^\s*(?:data: |Traceback)|"(?:choices|role|meta_info)"|ChatCompletion')
_LONGEST = 20_000


def quoted_output(parts: Sequence[Part]) -> tuple[int, str] | None:
    """Return where the output stands, and its text. A block that is called so comes first."""
    blocks = [
        (above.text[-300:], part)
        for above, part in pairwise(parts)
        if part.is_fenced and 0 < len(part.text.strip()) <= _LONGEST and not _IS_NO_OUTPUT.search(part.text)
    ]
    named = (part for above, part in blocks if _LABEL.search(above))
    marked = (
        part for above, part in blocks if _STARTS_MARKED.match(part.text) and not re.search("(?i)expected", above[-80:])
    )
    if part := next(named, None) or next(marked, None):
        return part.start, part.text.removesuffix("\n")
    # An answer that still has such marks has not been parsed.
    for part in parts:
        for found in _AN_ANSWER.finditer(part.text):
            try:
                content = json.JSONDecoder(strict=False).raw_decode(part.text[found.end() : found.end() + _LONGEST])[0]
            except ValueError:
                continue
            if _MARKED.search(content):
                return part.start + found.end(), content
    return None
