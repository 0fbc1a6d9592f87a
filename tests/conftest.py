import importlib
import json
import os

import pytest
from hypothesis import settings
from machines import DRIVER
from matplotlib.figure import Figure
from matplotlib.text import Text
from repositories import toy_project
from support import is_drawn

import diagtools
from diagtools.cli import main
from diagtools.ingest.collect import operating_system
from diagtools.ingest.collect.answers import measured
from diagtools.tasks.replay.sandbox.confined_run import why_no_sandbox

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
# git must not reach GitHub. A test that fetches puts a folder or a server of its own in this place.
os.environ["GIT_CONFIG_COUNT"], os.environ["GIT_CONFIG_VALUE_0"] = "1", "https://github.com/"
os.environ["GIT_CONFIG_KEY_0"] = f"url.{os.devnull}/.insteadOf"


@pytest.fixture(autouse=True)
def rules_must_not_raise(monkeypatch, request):
    """Users get a note where a bundled rule raises. A test must fail."""

    def raise_it(failure, error):
        raise error

    if "a_rule_that_raises" not in request.node.name:
        monkeypatch.setattr("diagtools.analysis.matching.findings._skipped", raise_it)


@pytest.fixture(autouse=True)
def figures_must_not_be_blank(monkeypatch):
    """It holds for whatever any test draws, and for each panel of a figure."""
    save, blank, raw = Figure.savefig, [], []

    def save_and_look(figure, file, **options):
        save(figure, file, **options)
        panels = [[*a.patches, *a.lines, *a.texts, *a.images, *a.collections, *a.tables] for a in figure.axes]
        if not all(panels) or not is_drawn(file.getvalue()):
            blank.append(figure)
        raw.extend(text.get_text() for text in figure.findobj(Text) if "\\mathdefault" in text.get_text())

    monkeypatch.setattr(Figure, "savefig", save_and_look)
    yield
    assert not blank, "a figure, or a panel of one, is blank"
    assert not raw, "formulas are off, so matplotlib's own tick labels show as their source"


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """An empty cache, and a pip that is set to use no index."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("DIAGTOOLS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def set_host(monkeypatch):
    """What the fake driver does not cover must not depend on the machine that runs the tests."""

    def set_host(shm=16384, iommu="off", imex=0):
        space = dict.fromkeys(("shm_size_mib", "shm_free_mib"), measured(shm))
        monkeypatch.setattr(operating_system, "_shared_memory", lambda root: space)
        monkeypatch.setattr(operating_system, "_iommu", lambda root: measured(iommu))
        monkeypatch.setattr(operating_system, "_imex_channels", lambda root: measured(imex))

    set_host()
    return set_host


@pytest.fixture
def plug_in(monkeypatch, set_host):
    """Make the probes see a machine from `machines.py`, and none of this shell's engine settings."""
    for name in [name for name in os.environ if name.startswith(("CUDA_VISIBLE", "VLLM_", "FLASHINFER_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONPATH", str(DRIVER))
    return lambda machine: monkeypatch.setenv("FAKE_MACHINE", json.dumps(machine))


@pytest.fixture
def collect(plug_in):
    def snapshot(machine, **options):
        plug_in(machine)
        return diagtools.take_snapshot(**{"quick": True, **options})

    return snapshot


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


@pytest.fixture
def project(offline, monkeypatch, tmp_path):
    """A toy vLLM's repository. Its `toy` has the environment of each run."""
    pytest.importorskip("uv")
    if cause := why_no_sandbox():
        pytest.skip(cause)
    repository, toy = toy_project(tmp_path, monkeypatch)
    repository.toy = toy
    return repository
