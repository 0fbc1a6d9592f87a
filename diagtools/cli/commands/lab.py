"""`diagtools lab`"""

from __future__ import annotations

import argparse
import importlib.util
import os
import shutil
import sys
from pathlib import Path

from diagtools.cli.printing import tell
from diagtools.util.errors import InputError
from diagtools.util.interpreters import variables_that_find_us
from diagtools.util.locations import PACKAGE_FOLDER

FIRST = "1-triage.ipynb"
_NEEDED = ("jupyterlab", "ipywidgets", "anywidget")
_PACKAGE = Path(PACKAGE_FOLDER)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools lab`."""
    parser.add_argument("--folder", default="diagtools-notebooks", help="where the copy goes (default: %(default)s)")
    parser.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    parser.set_defaults(other_flags=[])  # those that we do not know go to JupyterLab


def run(arguments: argparse.Namespace) -> int:
    """Copy the notebooks, and replace this process with JupyterLab."""
    lacking = [name for name in _NEEDED if importlib.util.find_spec(name) is None]
    if lacking and not arguments.copy_only:
        raise InputError(f"{lacking[0]} is not installed: add the `lab` extra, or `pip install {' '.join(_NEEDED)}`")
    folder = Path(arguments.folder).expanduser().absolute()
    kept = _copy_notebooks(folder)
    note = f"; {kept} that were there already are kept as they are" if kept else ""
    tell(f"The notebooks are in {folder}{note}")
    if arguments.copy_only:
        return 0
    start = [f"--ServerApp.root_dir={folder}", f"--LabApp.default_url=/lab/tree/{FIRST}"]
    # JupyterLab takes this process over, and with it Ctrl-C.
    return os.execve(
        sys.executable, [sys.executable, "-m", "jupyterlab", *start, *arguments.other_flags], variables_that_find_us()
    )


def _copy_notebooks(folder: Path) -> int:
    """Returns how many the user had already. Theirs may hold work, so none is overwritten."""
    shipped = next(home for home in (_PACKAGE / "notebooks", _PACKAGE.parent / "notebooks") if home.is_dir())
    kept = 0
    try:
        for notebook in sorted(shipped.rglob("*.ipynb")):
            copy = folder / notebook.relative_to(shipped)
            if copy.exists():
                kept += 1
            elif ".ipynb_checkpoints" not in notebook.parts:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(notebook, copy)
    except OSError as error:
        raise InputError(f"cannot copy the notebooks to {folder}: {(error.strerror or str(error)).lower()}") from error
    return kept
