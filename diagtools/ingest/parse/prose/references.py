"""The issues and pull requests that a text names, and what it says of them."""

from __future__ import annotations

import re

# GitHub's own keywords, and the ways in which people say the same: "Fix for issue #1", "fixes: [#1](...)".
_CLOSES = r"(?i)\b(?:fix|clos|resolv|solv)[a-z]{0,3}\b(?:\W{1,4}(?:the|this|for|of|issues?|bugs?|in)\b){0,3}\W{1,6}?"
_HEDGE = re.compile(r"(?i)(?:\bnot|n't|\bpart(?:ly|ial|ially)|\bmay|\bmight)\s+(?:\w+\s+)?$")
_TEMPLATES_EXAMPLE = re.compile(r"(?s)<!--.*?(?:-->|\Z)")
_OFFERS_A_FIX = re.compile(r"(?i)\b(?:(?:bug)?fix(?:e[sd])?|try|patch|address(?:e[sd])?|(?:re)?solve[sd]?)\b|修复")
# "Since the fix in #1 it hangs", "#1 does not fix it", "a similar fix is #1"
_OFFERS_NONE = re.compile(
    r"(?i)\b(?:caus|introduc|regress|bisect|revert|similar|relat|break|broke)\w*|\b(?:since|after|still|not|like|but)\b|n't"
)
_LONGEST_LINE = 1000


def issues_closed_by(description: str, repository: str) -> set[int]:
    """Return the issues that a pull request says it fixes.

    >>> sorted(issues_closed_by("Fixes #1, #2 and https://github.com/a/b/issues/3. See #4. Fix c/d#5", "a/b"))
    [1, 2, 3]
    """
    reference = _reference(repository, "issues")
    visible = _TEMPLATES_EXAMPLE.sub("", description)
    lists = re.finditer(rf"{_CLOSES}{reference}(?:(?:[ ,&]|and){{1,6}}{reference}){{0,9}}", visible)
    meant = (found for found in lists if not _HEDGE.search(visible[max(0, found.start() - 24) : found.start()]))
    return {int(number) for found in meant for number in re.findall(reference, found[0], re.IGNORECASE)}


def numbers_named_in(description: str, repository: str) -> set[int]:
    """Return every number in a description that may be an issue of this repository.

    >>> sorted(numbers_named_in("See #4 and [this](https://github.com/a/b/issues/3), not c/d#5", "a/b"))
    [3, 4]
    """
    visible = _TEMPLATES_EXAMPLE.sub("", description)
    return set(map(int, re.findall(_reference(repository, "issues"), visible, re.IGNORECASE)))


def offered_as_the_fix(post: str, repository: str) -> set[int]:
    r"""Return the pull requests that a post in an issue's thread offers as the fix.

    >>> offered_as_the_fix("Could you try https://github.com/a/b/pull/12?\nIt broke with the fix in #11.", "a/b")
    {12}
    """
    offered = set()
    for found in re.finditer(_reference(repository, "pull"), post if "#" in post or "/pull/" in post else "", re.I):
        before = post[max(0, found.start() - _LONGEST_LINE) : found.start()].rpartition("\n")[2]
        after = post[found.end() : found.end() + _LONGEST_LINE].partition("\n")[0]
        sentence = f"{before.rpartition('. ')[2]} {after.partition('. ')[0]}"
        is_quoted = before.lstrip().startswith(">")
        if _OFFERS_A_FIX.search(sentence) and not (is_quoted or _OFFERS_NONE.search(sentence)):
            offered.add(int(found[1]))
    return offered


def _reference(repository: str, kind: str) -> str:
    return rf"(?:(?<![\w/])#|(?:https://github\.com/)?{re.escape(repository)}(?:#|/{kind}/))(\d{{1,9}})\b"
