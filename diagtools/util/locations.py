"""Where this copy of diagtools lies on disk."""

import os

# Not pathlib, which is slow to import: `collect --quick` is timed.
PACKAGE_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
