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
_NEEDED = {
    "jupyterlab": "jupyterlab",
    "ipywidgets": "ipywidgets",
    "anywidget": "anywidget",
    "markdown-it-py": "markdown_it",
}
_PACKAGE = Path(PACKAGE_FOLDER)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools lab`."""
    parser.add_argument("--folder", default="diagtools-notebooks", help="where the copy goes (default: %(default)s)")
    parser.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    parser.set_defaults(other_flags=[])  # those that we do not know go to JupyterLab


def run(arguments: argparse.Namespace) -> int:
    """Copy the notebooks, and replace this process with JupyterLab."""
    lacking = [name for name, module in _NEEDED.items() if importlib.util.find_spec(module) is None]
    if lacking and not arguments.copy_only:
        raise InputError(f"{lacking[0]} is not installed: add the `lab` extra, or `pip install {' '.join(_NEEDED)}`")
    folder = Path(arguments.folder).expanduser().absolute()
    kept = _copy_notebooks(folder)
    note = f"; {kept} that were there already are kept as they are" if kept else ""
    tell(f"The notebooks are in {folder}{note}")
    if arguments.copy_only:
        return 0
    _trust_our_notebooks()
    start = [f"--ServerApp.root_dir={folder}", f"--LabApp.default_url=/lab/tree/{FIRST}"]
    # JupyterLab takes this process over, and with it Ctrl-C.
    return os.execve(
        sys.executable, [sys.executable, "-m", "jupyterlab", *start, *arguments.other_flags], variables_that_find_us()
    )


def _shipped() -> dict[Path, Path]:
    """Each notebook, by its place in the folder. A checkout's folder may also hold someone's work."""
    home = next(home for home in (_PACKAGE / "notebooks", _PACKAGE.parent / "notebooks") if home.is_dir())
    return {path.relative_to(home): path for path in (*home.glob("*.ipynb"), *home.glob("walk-throughs/*.ipynb"))}


def _trust_our_notebooks() -> None:
    """Or JupyterLab drops their styles, and figures ignore the theme. A signature holds only for an unchanged copy."""
    import nbformat.sign

    notary = nbformat.sign.NotebookNotary()
    for notebook in _shipped().values():
        notary.sign(nbformat.read(notebook, as_version=4))


def _copy_notebooks(folder: Path) -> int:
    """Returns how many the user had already. Theirs may hold work, so none is overwritten."""
    kept = 0
    try:
        for place, notebook in sorted(_shipped().items()):
            copy = folder / place
            if copy.exists():
                kept += 1
            else:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(notebook, copy)
    except OSError as error:
        raise InputError(f"cannot copy the notebooks to {folder}: {(error.strerror or str(error)).lower()}") from error
    return kept
