"""The samples in the package's docstrings and comments are run, so they cannot drift from their patterns."""

import doctest
import importlib
import re

import pytest
from support import ROOT

SOURCES = sorted((ROOT / "diagtools").rglob("*.py"))


def module_at(path):
    return importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))


@pytest.mark.parametrize("path", [path for path in SOURCES if ">>> " in path.read_text()], ids=lambda path: path.stem)
def test_the_doctests_of_a_module(path):
    failed, tried = doctest.testmod(module_at(path), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert tried and not failed


# `# Matches: LINE`, then perhaps more comments, then the constant that is a pattern or a Signature.
SAMPLE = re.compile(r"(?m)^# Matches: (?=(?P<line>.+)\n(?:#.*\n)*(?P<name>\w+) = )")
COMMENTED = [(path, *sample) for path in SOURCES for sample in SAMPLE.findall(path.read_text())]


@pytest.mark.parametrize(("path", "line", "name"), COMMENTED, ids=[name for _, _, name in COMMENTED])
def test_a_pattern_matches_the_line_in_its_comment(path, line, name):
    pattern = getattr(module_at(path), name)
    assert re.search(pattern, line) if isinstance(pattern, str) else pattern.search(line)
