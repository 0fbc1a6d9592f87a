"""What each release of vLLM answered when `make release` ran its own code over a grid of inputs.

For each question, the table lists the releases in which the answers changed. Each has a tree such as
`{"dp=1": "no", "dp=other": "yes"}`, which names only the inputs that mattered.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable

from packaging.version import Version

from diagtools.engines.release_tables import table_path

Tree = str | dict[str, "Tree"]
OLDEST = Version("0.10.1.1")  # the probes do not run on earlier releases
OTHER = "other"  # in a tree, any value that no branch beside it names


class NotProbedError(Exception):
    """The answer depends on an input, and the grid did not have its value."""


def in_words(value: object) -> str:
    """Return a value as a tree spells it.

    >>> in_words((10, 3)), in_words(True), in_words(None)
    ('10.3', 'yes', 'None')
    """
    if isinstance(value, tuple):
        return ".".join(map(str, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)


@functools.cache
def _table() -> dict[str, dict[str, Tree]]:
    return dict(json.loads(table_path("vllm", "decisions").read_bytes()))


@functools.cache
def changes(question: str) -> dict[Version, Tree]:
    """Return the releases in which a question's answers changed, oldest first, each with its tree."""
    return {Version(release): tree for release, tree in _table()[question].items()}


@functools.cache
def tree_of(question: str, release: Version) -> Tree:
    """Return a release's answers to a question."""
    return [tree for since, tree in changes(question).items() if since <= release][-1]


def look_up(question: str, release: Version, **inputs: object) -> str:
    """Return a release's answer to a question. Raises NotProbedError if the table has none for these inputs."""
    return follow(tree_of(question, release), inputs.__getitem__)


def follow(tree: Tree, read: Callable[[str], object]) -> str:
    """Return a tree's answer. `read` gives an input's value, and is called only for those that matter."""
    while isinstance(tree, dict):
        name = next(iter(tree)).partition("=")[0]
        value = in_words(read(name))
        branches = {word: below for test, below in tree.items() for word in test.partition("=")[2].split("|")}
        if value not in branches and OTHER not in branches:
            raise NotProbedError(name, value)
        tree = branches[value if value in branches else OTHER]
    return tree
