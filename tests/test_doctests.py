"""The sample lines in the package's docstrings are run, so they cannot drift from their patterns."""

import doctest
import importlib

import pytest
from support import ROOT

WITH_SAMPLES = sorted(path for path in (ROOT / "diagtools").rglob("*.py") if ">>> " in path.read_text())


@pytest.mark.parametrize("module", [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in WITH_SAMPLES])
def test_the_samples_in_a_module(module):
    failed, tried = doctest.testmod(importlib.import_module(module), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert tried and not failed
