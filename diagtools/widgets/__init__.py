"""The notebooks' controls. Results never go into a widget, since those are not saved with the notebook."""

from __future__ import annotations

import importlib

from diagtools.util.errors import InputError

_PANELS = ("triage", "failures", "machine", "decisions")


def panel(name: str) -> None:
    """Display the controls for `triage`, `failures`, `machine` or `decisions`, with their results below."""
    if name not in _PANELS:
        raise InputError(f"there is no panel called {name!r}; the panels are {', '.join(_PANELS)}")
    try:
        module = importlib.import_module(f"{__name__}.{name}_panel")
    except ModuleNotFoundError as error:
        if error.name != "ipywidgets":
            raise
        raise InputError("the panels need ipywidgets: add the `lab` extra") from error
    module.Panel().open()
