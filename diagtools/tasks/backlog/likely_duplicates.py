"""Pair the reports that read alike. A pair is a hint for the triager, and never joins two groups."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from diagtools.facts.opening import Opening
from diagtools.tasks.backlog.grouping import Basis
from diagtools.tasks.leads.search_words import words_of
from diagtools.tasks.triage.diagnosis import Diagnosis

# A term that more reports have says little, and leaving it out of the look-up keeps the time linear.
_MOST_SHARING, _COMPARED = 30, 5
_LEAST_BY_BOTH, _LEAST_BY_ONE, _LEAST_SHARED = 0.5, 0.7, 3
_ANY_BACKLOG = 200  # reports; among a few, no word looks rare


class Terms(NamedTuple):
    """What is compared of a report. It is not redacted, and so is never shown."""

    title: frozenset[str] = frozenset()
    crash: frozenset[str] = frozenset()  # of the error and the innermost frames
    engine: str | None = None


def terms_of(diagnosis: Diagnosis, basis: Basis) -> Terms:
    """Return a report's terms. A crash that was too vague to be grouped counts only beside a title."""
    words = words_of(diagnosis.report, Opening(diagnosis.opening.title))
    is_telling = basis == "same-crash" or bool(words.title)
    return Terms(
        frozenset(words.title), frozenset(words.error + words.code if is_telling else ()), diagnosis.report.engine
    )


def likely_pairs(reports: Sequence[Terms], groups: Sequence[str | None]) -> Iterator[tuple[int, int, float]]:
    """Yield a report's position, that of the likest one before it in another group, and their likeness."""
    having = Counter(term for terms in reports for term in terms.title | terms.crash)
    weights = {term: math.log((len(reports) + _ANY_BACKLOG) / count) ** 2 for term, count in having.items()}
    earlier_with: dict[str, list[int]] = defaultdict(list)
    paired: set[frozenset[str | None]] = set()
    for position, own in enumerate(reports):
        rare = sorted(term for term in own.title | own.crash if 1 < having[term] <= _MOST_SHARING)
        near = Counter(other for term in rare for other in earlier_with[term] if groups[other] != groups[position])
        compared = ((_likeness(own, reports[other], weights), other) for other, _ in near.most_common(_COMPARED))
        likeness, likest = max(compared, default=(0, 0))
        if likeness and (pair := frozenset((groups[position], groups[likest]))) not in paired:
            paired.add(pair)
            yield position, likest, likeness
        for term in rare:
            earlier_with[term].append(position)


def _likeness(one: Terms, other: Terms, weights: dict[str, float]) -> float:
    """The geometric mean of the cosines of the parts that both have, or 0 if that is too low."""

    def weight(terms: frozenset[str]) -> float:
        return math.fsum(weights[term] for term in terms)

    if one.engine and other.engine and one.engine != other.engine:
        return 0
    parts = [(mine, theirs) for mine, theirs in ((one.title, other.title), (one.crash, other.crash)) if mine and theirs]
    if sum(len(mine & theirs) for mine, theirs in parts) < _LEAST_SHARED:
        return 0
    cosines = [weight(mine & theirs) / math.sqrt(weight(mine) * weight(theirs)) for mine, theirs in parts]
    mean = float(math.prod(cosines) ** (1 / len(cosines)))
    least = _LEAST_BY_BOTH if len(cosines) > 1 else _LEAST_BY_ONE
    return mean if mean >= least else 0
