"""What keeps the package easy to find one's way in. pyproject.toml has the rules on who imports whom."""

import ast
import graphlib
import importlib
import subprocess
import sys
from collections import Counter

import grimp
import pytest
from support import ROOT

import diagtools
from diagtools.analysis.matching.catalogue import bundled_failures
from diagtools.facts.kinds import KINDS
from diagtools.tasks.result import Result

PACKAGE = ROOT / "diagtools"
# A failure's files have fixed names, and a command's file has the command's.
FREELY_NAMED = [path for path in PACKAGE.rglob("*.py") if not {"failures", "commands"} & set(path.parts[-3:-1])]


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("diagtools", cache_dir=None)


def test_the_import_contracts_see_every_file(graph):
    files = {".".join(path.relative_to(ROOT).with_suffix("").parts) for path in PACKAGE.rglob("*.py")}
    assert {name.removesuffix(".__init__") for name in files} == graph.modules, "a folder lacks its __init__.py"


def test_no_files_import_each_other_in_a_circle(graph):
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()  # raises, and names the circle


def test_no_two_files_have_one_name():
    names = Counter(path.name for path in FREELY_NAMED if path.name != "__init__.py")
    assert [name for name, count in names.items() if count > 1] == []


def test_the_failures_folder_has_only_failures():
    entries = {path.name for path in (PACKAGE / "failures").iterdir()} - {"__init__.py", "__pycache__"}
    assert entries == {failure.id.replace("-", "_") for failure in bundled_failures()}


def test_each_folder_of_tests_is_a_folder_of_the_package():
    folders = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests").rglob("test_*.py")}
    assert [folder for folder in folders if not ((PACKAGE / folder).is_dir() or (ROOT / folder).is_dir())] == []


def test_no_layer_below_the_rules_names_a_failure():
    ids = {failure.id for failure in bundled_failures()}
    paths = [path for layer in ("util", "engines", "facts", "ingest") for path in (PACKAGE / layer).rglob("*.py")]
    for path in [*paths, PACKAGE / "analysis/health.py"]:
        strings = {node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)}
        assert not strings & ids, path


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
