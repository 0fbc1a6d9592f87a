"""Secrets that look real, which the reporter should revoke: redacting our copy does not unpublish them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from diagtools.facts.redact.sensitive_spans import Searched
from diagtools.facts.redact.value_bounds import text_before

# Enough to find the usual ones in a log that is too large to read whole.
WORDS = (
    "hf_",
    " sk-",
    "=sk-",
    "'sk-",
    '"sk-',
    "ghp_",
    "github_pat_",
    "AKIA",
    "Bearer ",
    "api_key",
    "api-key",
    "_TOKEN=",
    "_KEY=",
)
_PLACEHOLDER = r"(?i)x{4}|\*{3}|\.{3}|your|example|dummy|placeholder|redacted|abc123|123456"
_LONG_ENOUGH, _VARIED_ENOUGH = 16, 10
# GitHub itself signs the address of an uploaded picture, for five minutes.
_OF_A_PICTURE = r"private-user-images\.githubusercontent\.com/[\w/.-]+\?jwt=$"


def lines_with_live_secrets(searched: Searched, start: int = 0) -> Iterator[int]:
    """Yield the numbers of the lines that have a real-looking secret, in order, counted from 1 at `start`.

    Each secret is reported once.
    """
    first_places: dict[str, int] = {}
    for span in sorted(searched.spans):
        if span.start >= start and span.kind == "secret" and not span.is_guess:
            before = text_before(searched.text, span.start, 300)
            if re.search(_OF_A_PICTURE, before):
                continue
            first_places.setdefault(span.value, span.start)
    line, last_reported = 1, 0
    for value, place in first_places.items():
        line, start = line + searched.text.count("\n", start, place), place
        if line != last_reported and _looks_real(value):
            last_reported = line
            yield line


def _looks_real(value: str) -> bool:
    random_looking = len(value) >= _LONG_ENOUGH and len(set(value)) >= _VARIED_ENOUGH and not value.startswith("/")
    return random_looking and bool(re.search(r"\d|[a-z][A-Z]", value)) and not re.search(_PLACEHOLDER, value)
