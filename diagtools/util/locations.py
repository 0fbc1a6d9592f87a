"""Where this copy of diagtools lies on disk."""

from pathlib import Path

PACKAGE_FOLDER = str(Path(__file__).absolute().parents[1])
