"""Runs of one case in columns, with what differs from the first column marked."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from diagtools.output.views.render.blocks import Block, Folded, Table, unlike_the_first
from diagtools.output.views.replay import replay_choices, replay_kernel_calls, replay_words
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.util.text import code

_ALWAYS_SHOWN = ("Revision", "GPUs", "Result", "Error")
_NOTHING = "-"
_LONGEST, _BEFORE_A_DIFFERENCE = 160, 30


class Column(NamedTuple):
    """One run, with its title and with what the triager changed for it."""

    title: str
    replay: Replay
    run: Run
    changed: Mapping[str, str]  # a sentence for each row's name


def section(columns: Sequence[Column]) -> list[Block]:
    """Return the rows in which the runs differ, and then a fold with the others."""
    if not columns:
        return []
    if columns[0].run.outcome == "same-error":  # so a start beside it is no longer inconclusive
        columns = [one._replace(replay=replace(one.replay, verdict="reproduced")) for one in columns]
    sentences = [_described(column) for column in columns]
    texts = [_exchanged(column.replay, column.run) for column in columns]
    rows = [[name, *(one.get(name, _NOTHING) for one in sentences)] for name in _names(sentences)]
    rows += [[name, *_where_they_part([one.get(name) for one in texts])] for name in _names(texts)]
    header = ["", *(column.title for column in columns)]
    telling = [row for row in rows if row[0] in _ALWAYS_SHOWN or _differs(row)]
    blocks: list[Block] = [Table(header, telling, unlike_the_first(telling))]
    if rest := [row for row in rows if row not in telling]:
        blocks.append(Folded("The other values", [Table(header, rest)]))
    return blocks


def _differs(row: Sequence[str]) -> bool:
    """That one run has an answer and another none is said once, by the status."""
    values = set(row[1:]) - {_NOTHING} if row[0].startswith("Answer") else set(row[1:])
    return len(values) > 1


def _names(rows: Sequence[Mapping[str, str]]) -> list[str]:
    return list(dict.fromkeys(name for one in sorted(rows, key=len, reverse=True) for name in one))


def _described(column: Column) -> dict[str, str]:
    replay, run = column.replay, column.run
    machine = replay.machine
    rows = {
        "Revision": replay_words.releases([run]) if run.packages else "",
        "GPUs": f"{machine.count} x {code(machine.gpu, 60)}" if machine else "",
        **column.changed,
        "Result": replay_words.outcome(replay, run),
        "Why": run.why or "",
        "Error": code(run.error.text, _LONGEST) if run.error else "",
        "Raised at": code(run.error.site) if run.error and run.error.site else "",
        "Last stage": run.stage or "",
        "Not passed on": code(" ".join(run.ignored)) if run.ignored else "",
        **replay_choices.by_title(run),
        "Weights on a GPU": f"{max(run.weights_gib):.1f} GiB" if run.weights_gib else "",
        "KV cache": f"{run.kv_cache_tokens:,} tokens" if run.kv_cache_tokens else "",
        **replay_kernel_calls.arguments(run),
    }
    return {name: value for name, value in rows.items() if value}


def _exchanged(replay: Replay, run: Run) -> dict[str, str]:
    """What was sent and what came back, as plain text."""
    rows = {"The model says": replay.said.text} if replay.said else {}
    theirs = [request for request in run.requests if not request.is_ours]
    for number, request in enumerate(theirs, 1):
        suffix = f" {number}" if number > 1 else ""
        rows[f"Request{suffix}"] = f"{request.name} {request.sent}"
        rows[f"Status{suffix}"] = str(request.status or "no answer")
        if request.prompt:
            rows[f"Prompt{suffix}"] = request.prompt
        rows |= {f"Answer{suffix}: {code(name, 60)}": value for name, value in request.answer.items()}
    return rows | ({"The script printed": run.script.printed} if run.script and run.script.printed else {})


def _where_they_part(texts: Sequence[str | None]) -> list[str]:
    """Long texts are cut, and their first difference must stay in view."""
    given = [text for text in texts if text is not None]
    alike = len(os.path.commonprefix(given)) if len(set(given)) > 1 else 0  # noqa: RUF071  (of text)
    start = alike - _BEFORE_A_DIFFERENCE if alike > _LONGEST - _BEFORE_A_DIFFERENCE else 0
    # `code` would make one space of any white space, in which two prompts may well differ.
    shown = [text and ("…" if start else "") + text[start:].replace("\n", "\\n").replace("  ", "␣␣") for text in texts]
    return [_NOTHING if text is None else code(text, _LONGEST) for text in shown]
