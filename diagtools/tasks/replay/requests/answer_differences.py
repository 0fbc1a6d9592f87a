"""Where runs that raise no error differ in what they answer. Which of them is right is for a person to say."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence
from itertools import zip_longest

from diagtools.tasks.replay.replay import Run
from diagtools.tasks.replay.requests.answer_fields import steady_text
from diagtools.tasks.replay.requests.exchange import Difference
from diagtools.util.text import code

Key = tuple[int | None, str]  # the place of a request, and what of it is compared
# The most telling first. After these come the other fields, which releases add and drop all the time.
_TELLING = (
    r"status",
    r"(?:.*\.)?(?:content|reasoning(?:_content)?|text|thinking|delta|partial_json)|.*tool_calls.*|body",
    r"(?:.*\.)?(?:finish_reason(?:\.type)?|stop_reason|\w*logprobs|message|detail)",
    r"prompt",
    r"printed",
)
_NAMES = {"status": "The status", "prompt": "The prompt", "body": "The answer", "printed": "What it prints"}
_OF_SAMPLING = re.compile(r"sampling\.")


def values_of(run: Run) -> dict[Key, str]:
    """Return all that is compared of a run. Of our own requests that is only what is telling."""
    values: dict[Key, str] = {}
    for place, request in enumerate(run.requests):
        own = {"status": json.dumps(request.status), **request.answer}
        if request.prompt is not None:
            own["prompt"] = json.dumps(request.prompt, ensure_ascii=False)
        own |= {f"sampling.{name}": json.dumps(value, ensure_ascii=False) for name, value in request.sampling.items()}
        values |= {(place, what): value for what, value in own.items() if not request.is_ours or is_telling(what)}
    if run.script and run.script.printed:
        values[None, "printed"] = json.dumps(steady_text(run.script.printed), ensure_ascii=False)
    return values


def is_telling(what: str) -> bool:
    """Say whether a client would notice a change in this."""
    return _rank(what) < len(_TELLING)


def differences(runs: Sequence[Run], places: Sequence[int], but: Collection[Key] = ()) -> list[Difference]:
    """Compare those of the runs at these places that answered. The most telling difference comes first."""
    places = [place for place in places if runs[place].outcome == "started"]
    tables = [values_of(runs[place]) for place in places]
    found = []
    for key in dict.fromkeys(key for table in tables for key in table if key not in but):
        values = tuple(table.get(key) for table in tables)
        # A new sampling parameter is no news while it has its default.
        if len(set(filter(None, values) if _OF_SAMPLING.match(key[1]) else values)) > 1:
            found.append(Difference(key[1], key[0], tuple(places), values))
    # With another status everything else differs too. What the answer says is enough.
    restated = {one.request for one in found if one.what == "status"}
    found = [one for one in found if one.request not in restated or _rank(one.what) in (0, 1, 2)]
    return sorted(found, key=lambda one: (_rank(one.what), None in one.values))


def may_be_chance(difference: Difference) -> bool:
    """Say whether two runs of one revision could differ so, by an id or a time that we do not know for one."""
    return difference.what in ("printed", "body") or not is_telling(difference.what)


def in_words(difference: Difference) -> str:
    """Return a sentence on a difference between two runs."""
    before, after = shown_apart(difference.values)[:2]
    return f"{name_of(difference)} goes from {before} to {after}."


def name_of(difference: Difference) -> str:
    """Return what differs, as the start of a sentence."""
    return _NAMES.get(difference.what) or f"The field {code(difference.what, 80)}"


def shown_apart(values: Sequence[str | None], limit: int = 120) -> list[str]:
    r"""Return each value as code. Long ones start near the place where they part, and white space shows.

    >>> shown_apart(['"' + "a" * 200 + '  b"', '"' + "a" * 200 + '"', None], 20)
    ['`…aaaaa␣␣b"`', '`…aaaaa"`', 'nothing']
    """
    present = [value for value in values if value is not None]
    same = next((place for place, letters in enumerate(zip_longest(*present)) if len(set(letters)) > 1), 0)
    start = same - limit // 4 if same > limit // 2 and max(map(len, present)) > limit else 0
    visible = [value and re.sub("  +", lambda spaces: "␣" * len(spaces[0]), value[start:]) for value in values]
    return ["nothing" if value is None else code(f"{'…' * bool(start)}{value}", limit) for value in visible]


def _rank(what: str) -> int:
    """After the telling fields come the sampling parameters, then the other fields, and last the count of chunks."""
    if _OF_SAMPLING.match(what):
        return len(_TELLING)
    for rank, pattern in enumerate(_TELLING):
        if re.fullmatch(pattern, what):
            return rank
    return len(_TELLING) + (2 if what == "chunks" else 1)
