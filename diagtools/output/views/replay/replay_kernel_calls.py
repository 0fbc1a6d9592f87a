"""What kernels were handed in a replay: the call in which the report crashed, and null pointers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from diagtools.facts.launch import change_in_words
from diagtools.output.views.render.blocks import Block, Folded, Paragraph, Table, unlike_the_first
from diagtools.tasks.replay.replay import KernelCall, Replay, Run
from diagtools.util.text import code, listing

_MOST_ITEMS, _MOST_IN_BRIEF, _DEEPEST = 6, 4, 3
_NOT_PASSED = object()


def null_pointers(run: Run) -> list[str]:
    """Return a sentence for each function that was handed a null pointer."""
    sentences = (
        f"{code(call.function, 80)} was handed a null {listing(code(name, 60) for name in call.arguments) or 'pointer'}"
        f" at {code(call.caller)}."
        for call in run.null_pointers
    )
    return list(dict.fromkeys(sentences))


def section(replay: Replay) -> list[Block]:
    """Return the call in which the report crashed: what differs between the runs, and then every argument."""
    calls = _distinct_calls(replay)
    if not calls:
        return []
    (name, call), *_ = calls.items()
    whole = Table(["Argument", name], [[code(key, 60), _shown(value)] for key, value in call.arguments.items()])
    called = Paragraph(" ".join([_called(call), *_no_difference(replay)]))
    if len(calls) == 1:
        return [called, whole]
    return [called, differences(replay), Folded(f"Every argument on {name}", [whole])]


def differences(replay: Replay) -> Table:
    """Return the arguments that differ between the runs, with a column for each different call."""
    calls = _distinct_calls(replay)
    rows = _differing(list(calls.values()))
    return Table(["What differs", *calls], rows, unlike_the_first(rows))


def in_brief(replay: Replay) -> list[str]:
    """Return the same as sentences."""
    calls = _distinct_calls(replay)
    if not calls:
        return []
    (name, call), *_ = calls.items()
    differing = [
        f"{key}: {'; '.join(f'{value} on {where}' for where, value in zip(calls, values, strict=True))}."
        for key, *values in differences(replay).rows
    ]
    if len(differing) > _MOST_IN_BRIEF:
        differing[_MOST_IN_BRIEF:] = [f"{len(differing) - _MOST_IN_BRIEF} more differ, which `--json` lists."]
    arguments = "; ".join(f"{code(key, 60)} = {_shown(value)}" for key, value in call.arguments.items())
    sentences = [_called(call), *differing, *_no_difference(replay)]
    if arguments:
        sentences.append(f"On {name}: {arguments}.")
    return sentences


def arguments(run: Run) -> dict[str, str]:
    """Return each argument of the crashing kernel's call in one run, under a title that can start a row."""
    passed = run.site_call.arguments if run.site_call else {}
    return {f"The kernel's {code(name, 60)}": _shown(value) for name, value in passed.items()}


def _called(call: KernelCall) -> str:
    return f"{code(call.function, 80)}, called at {code(call.caller)}."


def _no_difference(replay: Replay) -> list[str]:
    several = sum(run.site_call is not None for run in replay.runs) > 1
    return ["Every run that called it passed the same."] if several and len(_distinct_calls(replay)) == 1 else []


def _distinct_calls(replay: Replay) -> dict[str, KernelCall]:
    """Each different call, under the names of the runs that made it. The caller's line moves with every release."""
    groups: list[tuple[list[str], KernelCall]] = []
    named = [culprit for culprit in (replay.fixed_by, replay.caused_by) if culprit]
    # Where a commit is named, only what it changed matters.
    runs = [replay.runs[place] for culprit in named for place in (culprit.before, culprit.after)]
    for run in runs or [run for run in replay.runs if run.purpose not in ("commit", "shrink")]:
        if call := run.site_call:
            name = code(run.name, 60) + (f" {change_in_words(run.change, 60)}" if run.change else "")
            if same := [names for names, other in groups if not _differing([call, other])]:
                same[0].append(name)
            else:
                groups.append(([name], call))
    return {listing(names): call for names, call in groups}


def _differing(calls: Sequence[KernelCall]) -> list[list[str]]:
    rows = []
    if len({call.function for call in calls}) > 1:
        rows.append(["the function", *(code(call.function, 80) for call in calls)])
    for key in dict.fromkeys(key for call in calls for key in call.arguments):
        values = [call.arguments.get(key, _NOT_PASSED) for call in calls]
        if _are_equal(values):
            continue
        label = key
        # A long list is shown cut, which could hide its difference.
        if all(isinstance(value, list) and len(value) == len(values[0]) > _MOST_ITEMS for value in values):
            at = next(at for at, items in enumerate(zip(*values, strict=True)) if not _are_equal(items))
            label = f"{key}[{at}]"
            values = [value[at] for value in values]
        rows.append([code(label, 60), *map(_shown, values)])
    return rows


def _are_equal(values: Sequence[Any]) -> bool:
    return len(set(map(repr, values))) == 1  # unlike ==, it takes NaN for NaN


def _shown(value: Any) -> str:
    return "not passed" if value is _NOT_PASSED else code(_text(value), 200)


def _text(value: Any, depth: int = 0) -> str:
    """Write an argument short.

    >>> _text([{"shape": [8, 128], "dtype": "bfloat16"}] * 48), _text(list(range(100)))
    ('[48 x bfloat16[8, 128]]', '[0, 1, 2, 3, 4, 5, … 100 in all]')
    """
    if isinstance(value, dict) and "shape" in value and "dtype" in value:
        rest = "".join(f" {key}={item}" for key, item in value.items() if key not in ("shape", "dtype"))
        return f"{value['dtype']}{value['shape']}{rest}"
    if not isinstance(value, dict | list | tuple):
        return str(value)
    if depth == _DEEPEST:
        return "…"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_text(item, depth + 1)}" for key, item in value.items()) + "}"
    if len(value) > _MOST_ITEMS and _are_equal(value):
        return f"[{len(value)} x {_text(value[0], depth + 1)}]"
    more = f", … {len(value)} in all" if len(value) > _MOST_ITEMS else ""
    return f"[{', '.join(_text(item, depth + 1) for item in value[:_MOST_ITEMS])}{more}]"
