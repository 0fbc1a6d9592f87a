import ast

import pytest

from diagtools.harness.simulation.observers.changed_lines import mark

SOURCE = '''"""A module."""
from __future__ import annotations
LIMIT = 3
def called(
    size=1,
):
    """Its text."""
    if size > LIMIT:
        size = 0
    try:
        return (size,
                2)
    except KeyError:
        return None
def never(size=1):
    return size
RESULT = called(), called.__doc__
'''


@pytest.mark.parametrize(
    ("lines", "is_entered"),
    [
        *(({line}, True) for line in (3, 5, 8, 12)),
        *(({line}, False) for line in (1, 2, 7, 9, 13, 14, 15, 16)),
        ({3, 16}, False),  # a new constant for a function that never runs
    ],
)
def test_a_change_is_entered_only_if_one_of_its_statements_runs(lines, is_entered):
    tree, told = ast.parse(SOURCE), []
    mark(tree, "a.py", lines)
    names = {"_diagtools_entered": told.append}
    exec(compile(tree, "a.py", "exec"), names)
    assert (bool(told), names["RESULT"], names["__doc__"]) == (is_entered, ((1, 2), "Its text."), "A module.")
