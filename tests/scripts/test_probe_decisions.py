"""The committed table of decisions, against what real releases of vLLM answer."""

import json

import pytest
from packaging.version import Version
from support import NEWEST, released

from diagtools.engines.decision_table import OLDEST, tree_of
from diagtools.engines.release_tables import table_path
from scripts.probe_decisions import probe_releases


@pytest.mark.parametrize("version", [str(OLDEST), pytest.param(NEWEST["vllm"], marks=pytest.mark.newest_release)])
def test_the_table_is_what_the_release_answers(version):
    released("vllm", version)
    questions = json.loads(table_path("vllm", "decisions").read_text())
    committed = {question: {version: tree_of(question, Version(version))} for question in questions}
    assert probe_releases([Version(version)]) == committed
