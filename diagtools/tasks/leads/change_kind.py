"""Tell a change that may mend something from one that only refuses, tidies, or edits tests and docs."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from diagtools.upstream.tracker.lookups import Touch

_A_FIX = re.compile(
    r"\b(?:(?:bug|hot|quick)?fix(?!ture)|bugs?\b|crash|avoid|prevent|handle[sd]?\b)|errors?\b", re.IGNORECASE
)
_TIDYING = re.compile(
    r"\b(?:dead|unused|unreachable|redundant|clean\w*|refactor\w*|lint\w*|comments?|docstrings?)\b", re.IGNORECASE
)
_SAYS_THAT_IT_REFUSES = re.compile(r"\b(?:raise|reject|refuse|disallow|fail.(?:fast|early)|clear\w* error)\b", re.I)
_TEST_OR_DOC = re.compile(r"(?:^|/)(?:tests?|docs?\w*)/|(?:^|/)test_[^/]*$|\.(?:mdx?|rst)$")
_STRING_OR_COMMENT = re.compile(r"""[rbf]{0,2}(?:"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?)|#.*""")
_ONLY_SAYS = re.compile(r"""#|[rf]?\"\"\"|(?:logger|logging|warnings)\.|print\(""")
_MESSAGE = re.compile(r"""(?<=^raise) .*|, \(? ?f?["'].*""")
_REFUSES, _LEADS_TO_IT = ("raise", "assert "), ("if ", "elif ", "else:", "import ", "from ")


@functools.cache  # a backlog asks this of the same titles for every report
def calls_itself_a_fix(title: str) -> bool:
    """Say whether a title is that of a fix.

    >>> [calls_itself_a_fix(title) for title in ("[Bugfix] Pool", "Add a prefix cache", "Fix: drop dead code")]
    [True, False, False]
    """
    return bool(_A_FIX.search(title.replace("_", " "))) and not _TIDYING.search(title)


def shipped(touches: Sequence[Touch]) -> list[Touch]:
    """Return the patches to files that are neither tests nor docs."""
    return [touch for touch in touches if not _TEST_OR_DOC.search(touch.file)]


def only_refuses(title: str, touches: Sequence[Touch]) -> bool:
    """Say whether these patches do no more than raise an error where there was none, or another one."""
    added, removed = _difference(touches)
    refusals = [sum(one.startswith(_REFUSES) for one in side) for side in (added, removed)]
    others = [one for one in added + removed if not one.startswith(_REFUSES + _LEADS_TO_IT)]
    return refusals[0] > refusals[1] and (not others or bool(_SAYS_THAT_IT_REFUSES.search(title)))


def adds_behaviour(touch: Touch) -> bool:
    """Say whether a patch brings new code that does something: more than comments, logging and messages."""
    return bool(_difference([touch])[0])


def _difference(touches: Sequence[Touch]) -> tuple[list[str], list[str]]:
    """The statements that were added, and those that were removed. One that only moved is in neither."""
    added = Counter(statement for touch in touches for statement in _statements(touch.added))
    removed = Counter(statement for touch in touches for statement in _statements(touch.removed))
    return list((added - removed).elements()), list((removed - added).elements())


def _statements(lines: str) -> Iterator[str]:
    """Join lines while a bracket is open. A patch has only parts of a file, so it cannot be parsed."""
    joined: list[str] = []
    depth = 0
    for line in lines.splitlines():
        if depth > 0:
            joined[-1] += f" {line}"
        else:
            joined.append(line)
        bare = _STRING_OR_COMMENT.sub("", line)
        depth = max(0, depth + sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}")))
    for statement in joined:
        if statement.startswith(_REFUSES):
            yield _MESSAGE.sub("", statement)
        elif not _ONLY_SAYS.match(statement):
            yield statement
