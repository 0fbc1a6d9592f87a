"""Compare installed files with the checksums that their wheels list."""

from __future__ import annotations

import base64
import csv
import hashlib
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from packaging.utils import canonicalize_name


def match_their_wheels(folder: Path, packages: Collection[str]) -> bool:
    """Say whether each of these packages is in the folder, with every file that its RECORD lists, unchanged."""
    # Two wheels may have a file of one name, and either's is right.
    checksums: dict[str, set[str]] = defaultdict(set)
    missing = set(packages)
    try:
        for about in folder.glob("*.dist-info"):
            missing.discard(canonicalize_name(about.name.partition("-")[0]))
            for name, checksum, _ in csv.reader((about / "RECORD").read_text(encoding="utf-8").splitlines()):
                if checksum.startswith("sha256="):
                    checksums[name].add(checksum.removeprefix("sha256=").rstrip("="))
        return not missing and all(_checksum(folder / name) in listed for name, listed in checksums.items())
    except (OSError, ValueError, csv.Error):
        return False


def _checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
