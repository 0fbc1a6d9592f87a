"""Secrets that look real, which the reporter should revoke: redacting our copy does not unpublish them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from diagtools.redact import patterns

_PLACEHOLDER = re.compile(r"x{4}|\*{3}|\.{3}|your|example|dummy|placeholder|redacted|abc123|123456", re.IGNORECASE)
_HINT = re.compile(
    r"(?i)key|token|secret|passw|bearer|hf_|sk-|gh[opusr]_|_pat_|pat-|A[KS]IA|AIza|eyJ|nvapi-|xox|://\S*@"
)
_LONG_ENOUGH, _VARIED_ENOUGH = 16, 10


def lines_with_live_secrets(text: str) -> Iterator[int]:
    harmless: set[str] = set()
    for number, line in enumerate(text.split("\n"), start=1):
        if (shape := patterns.shape_of(line)) in harmless:
            continue
        if _HINT.search(line) and any(map(_looks_real, _candidates(line))):
            yield number
        else:
            harmless.add(shape)


def _candidates(line: str) -> Iterator[str]:
    for pattern in patterns.SECRETS:
        yield from pattern.findall(line)
    for match in (*patterns.NAMED_SECRET.finditer(line), *patterns.SECRET_FLAG.finditer(line)):
        yield from patterns.secret_values(match)[:1]


def _looks_real(value: str) -> bool:
    random_looking = len(value) >= _LONG_ENOUGH and len(set(value)) >= _VARIED_ENOUGH and not value.startswith("/")
    return random_looking and bool(re.search(r"\d|[a-z][A-Z]", value)) and not _PLACEHOLDER.search(value)
