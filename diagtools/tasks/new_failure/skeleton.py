"""Start a failure of one's own from a sample that works."""

from __future__ import annotations

import re
from pathlib import Path
from string import Template

from diagtools.analysis.matching.catalogue import find_failure
from diagtools.analysis.matching.vetting import ID
from diagtools.util.errors import InputError

_FILES = Path(__file__).with_name("skeleton_files")


def make_skeleton(failure_id: str, parent: str) -> Path:
    """Create a sample failure in a new folder inside `parent`, and return that folder. Nothing is overwritten."""
    if not re.fullmatch(ID, failure_id):
        raise InputError(f"an id is lower-case words joined by hyphens, such as stale-nfs-cache, not {failure_id!r}")
    if find_failure(failure_id):
        raise InputError(f"there is already a failure called {failure_id}")
    folder = Path(parent).expanduser().resolve() / failure_id.replace("-", "_")
    try:
        folder.mkdir(parents=True)
        for template in _FILES.glob("*.template"):
            text = Template(template.read_text(encoding="utf-8")).substitute(id=failure_id)
            (folder / template.stem).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{folder} cannot be made: {error.strerror}") from error
    return folder
