import importlib
import json

import pytest


@pytest.fixture
def opened(monkeypatch, tmp_path):
    """A function that opens a panel with no browser, in an empty folder. `after` is a panel of an earlier kernel."""
    monkeypatch.chdir(tmp_path)

    def open_panel(name, after=None):
        from diagtools.widgets.saved_copy import saved_in_notebook

        if after:
            (tmp_path / "mine.ipynb").write_text(json.dumps({"cells": [{"id": "a", "outputs": after.link.outputs}]}))
            monkeypatch.setenv("JPY_SESSION_NAME", str(tmp_path / "mine.ipynb"))
        panel = importlib.import_module(f"diagtools.widgets.{name}_panel").Panel()
        panel.start(saved_in_notebook(name, "a") if after else None)
        return panel

    return open_panel
