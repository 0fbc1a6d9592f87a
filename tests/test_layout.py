"""What keeps the package easy to find one's way in. pyproject.toml has the rules on who imports whom."""

import graphlib
import importlib
import subprocess
import sys

import grimp
import pytest
from support import ROOT

import diagtools
from diagtools.analysis.matching.catalogue import bundled_failures
from diagtools.facts.kinds import KINDS
from diagtools.tasks.result import Result

PACKAGE = ROOT / "diagtools"


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("diagtools", cache_dir=None)


def test_the_import_contracts_see_every_file(graph):
    files = {".".join(path.relative_to(ROOT).with_suffix("").parts) for path in PACKAGE.rglob("*.py")}
    assert {name.removesuffix(".__init__") for name in files} == graph.modules, "a folder lacks its __init__.py"


def test_no_files_import_each_other_in_a_circle(graph):
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()  # raises, and names the circle


def test_the_failures_folder_has_only_failures():
    entries = {path.name for path in (PACKAGE / "failures").iterdir()} - {"__init__.py", "__pycache__"}
    assert entries == {failure.id.replace("-", "_") for failure in bundled_failures()}


@pytest.mark.parametrize("kind", KINDS.values(), ids=list(KINDS))
def test_a_kind_names_a_public_result_and_its_view(kind):
    result = getattr(diagtools, kind.result.partition(":")[2])
    assert issubclass(result, Result) and result.kind() is kind
    assert callable(importlib.import_module(f"diagtools.output.views.{kind.view}").page)


def test_opening_a_result_loads_no_view():
    script = f"""
import json, pathlib, sys, diagtools
for path in pathlib.Path({str(ROOT / "tests/stored")!r}).glob("*.json"):
    print(diagtools.load(json.loads(path.read_text())).to_dict()["kind"])
assert not [name for name in sys.modules if name.startswith(("diagtools.output", "diagtools.harness", "torch"))]
"""
    kinds = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, cwd=ROOT).stdout
    assert set(kinds.split()) == set(KINDS)  # so each kind has a stored sample, too
