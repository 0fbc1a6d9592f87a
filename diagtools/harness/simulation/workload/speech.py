"""What the simulated model writes: the text that it was told, token by token, as far as a grammar allows."""

from __future__ import annotations

import contextlib
import json
import os
import re
import select
import time
from typing import Any

from diagtools.harness.simulation import ledger

_USUAL_TEXT = "The quick brown fox jumps over the lazy dog."
_CLOSING = '}],:{"0['  # in this order they bring any JSON to its end
_TAG = re.compile(r'"(begin|end|value)": ?("(?:\\.|[^"\\])+")')
_MOST_CLOSING_TOKENS, _MOST_TRIED = 300, 300
_LONGEST_WAIT, _NAP = 0.5, 0.0001


class Speaker:
    """Chooses each token of one answer. `tags` is the request's structural tag, as JSON."""

    def __init__(self, tokenizer: Any, text: str | None, tags: str | None) -> None:
        self._tokenizer = tokenizer
        self._is_told = text is not None
        self._tokens = self._encoded(_USUAL_TEXT if text is None else text)
        self._end = tokenizer.eos_token_id
        # What may end a free text: a string's quote, or the tag that opens a call or closes one of its parts.
        marks = _TAG.findall(tags or "")
        opening = [mark for kind, mark in marks if kind == "begin"][:1]
        closing = [mark for kind, mark in marks if kind != "begin"]
        self._endings = ['"', *map(json.loads, dict.fromkeys([*opening, *closing]))]
        self._tries = 0
        self._begun: list[int] = []
        ledger.stand_in(f"the model's words, which are {'given' if self._is_told else 'made up'}, as are its logprobs")

    def token(self, position: int, *, may_end: bool, mask: Any = None) -> int:
        """Return the token at a place in the answer. `mask` is a grammar's row of bits, or of switches that ban."""
        ledger.SHARED.progress += 1
        if position >= len(self._tokens) and may_end and self._end is not None:
            wanted = self._end
        else:
            wanted = self._tokens[position % len(self._tokens)] if self._tokens else 0
        if mask is None or (allowed := _allowed(mask))[wanted]:
            return int(wanted)
        if self._is_told:
            ledger.stand_in("other tokens than the model was told to say, where the request's grammar forbids those")
        if position > len(self._tokens) + _MOST_CLOSING_TOKENS:
            ledger.finish(stopped="made-up tokens do not bring the request's grammar to an end; `--say` can")
        return int(self._towards_the_end(allowed))

    def _towards_the_end(self, allowed: Any) -> Any:
        if self._end is not None and allowed[self._end]:
            return self._end
        if not self._begun and all(allowed[token] for token in self._tokens_of("#~")):  # any text would do
            self._begun = self._encoded(self._endings[self._tries % len(self._endings)])
            self._tries += 1
        if self._begun and allowed[self._begun[0]]:
            return self._begun.pop(0)
        self._begun, self._tries = [], 0
        if closing := [token for token in self._tokens_of(_CLOSING) if allowed[token]]:
            return closing[0]
        # A whole word saves steps. Any other long token may reach into the next part, and white space need never end.
        tokens = allowed.nonzero()[0].tolist() or [0]
        texts = {token: self._tokenizer.decode([token]) for token in (*tokens[:_MOST_TRIED], *tokens[-_MOST_TRIED:])}
        words = [token for token, text in texts.items() if re.fullmatch(r"\S*[^\W_]|\S", text)]
        return max(words, key=lambda token: len(texts[token])) if words else min(texts, key=lambda one: len(texts[one]))

    def _tokens_of(self, marks: str) -> list[int]:
        """After a line break, since some tokenizers put a space before a text."""
        return [self._encoded(f"\n{mark}")[-1] for mark in marks]

    def _encoded(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))


def _allowed(mask: Any) -> Any:
    import numpy as np

    row = mask.cpu().numpy()
    return ~row if row.dtype == bool else np.unpackbits(row.view(np.uint8), bitorder="little")


def likeliest(token: int, count: int) -> tuple[list[int], list[float]]:
    """Return the likeliest tokens and their logprobs, for a model that is sure of this one."""
    others = (other for other in range(100, 101 + count) if other != token)
    return [token, *others][:count], [0.0, *(-20.0 - place for place in range(count))][:count]


def wait_until_read() -> None:
    """Let the server pass on the last token first. It joins those that come too fast, so chunks would differ by run."""
    deadline, quiet = time.monotonic() + _LONGEST_WAIT, 0
    while quiet < 2 and time.monotonic() < deadline:  # twice, since a token may move on while we look
        select.select([], [], [], _NAP)  # the simulated host's sleep is never so short
        quiet = quiet + 1 if _running_threads() <= 1 else 0


def _running_threads() -> int:
    """This runs for every token, and pathlib would take most of its time."""
    running = 0
    for process in os.listdir(f"{os.environ['HOME']}/stacks"):  # noqa: PTH208
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{process}/task"):  # noqa: PTH208
                with open(f"/proc/{process}/task/{thread}/stat", "rb", buffering=0) as state:  # noqa: PTH123
                    running += b") R " in state.read(80)
    return running
