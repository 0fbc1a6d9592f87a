"""Results that need a real GPU (`diagtools record`) or an engine's history (`scripts/record_replays.py`)."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any


def file_name(kind: str, name: str) -> str:
    """Return the name of a recording's file."""
    return f"{kind}-{name}.json"


def recorded_document(kind: str, name: str) -> Any | None:
    """Return a recording's JSON, or None if there is none."""
    path = Path(__file__).with_name(file_name(kind, name))
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None
