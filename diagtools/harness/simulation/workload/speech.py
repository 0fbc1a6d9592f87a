"""What the simulated model writes: the text that it was told, token by token, as far as a grammar allows."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from time import monotonic, sleep  # not the simulated host's, which is never short
from typing import Any

from diagtools.harness.simulation import ledger

_USUAL_TEXT = "The quick brown fox jumps over the lazy dog."
_CLOSING = '"}],:0{['  # in this order they bring any JSON to its end
_MOST_CLOSING_TOKENS, _MOST_TRIED = 400, 300
_LONGEST_WAIT, _NAP = 0.5, 0.0002


class Speaker:
    """Chooses each token of each answer."""

    def __init__(self, tokenizer: Any, text: str | None) -> None:
        self._tokenizer, self.is_told = tokenizer, text is not None
        self._tokens = self._encoded(_USUAL_TEXT if text is None else text)
        self._end = tokenizer.eos_token_id
        ledger.stand_in(f"the model's words, which are {'given' if self.is_told else 'made up'}, as are its logprobs")

    def token(self, position: int, *, may_end: bool, mask: Any = None) -> int:
        """Return the token at a place in an answer. `mask` is a grammar's row of bits, or of switches that ban."""
        ledger.SHARED.progress += 1
        is_past = position >= len(self._tokens)
        if is_past and may_end and self._end is not None:
            wanted = self._end
        else:
            wanted = self._tokens[position % len(self._tokens)] if self._tokens else 0
        if mask is None or (allowed := _allowed(mask))[wanted]:
            return int(wanted)
        if self.is_told:
            ledger.stand_in("other tokens than the model was told to say, where the request's grammar forbids those")
        if position > len(self._tokens) + _MOST_CLOSING_TOKENS:
            ledger.finish(stopped="made-up tokens do not bring the request's grammar to an end; `--say` can")
        closing = next((token for token in self._closing if allowed[token]), None)
        if closing is not None:
            return closing
        # Later tokens are longer, and so spell a fixed word sooner. White space could go on for ever.
        others = allowed.nonzero()[0][::-1][:_MOST_TRIED].tolist() or [wanted]
        return int(next((token for token in others if self._tokenizer.decode([token]).strip()), others[0]))

    @functools.cached_property
    def _closing(self) -> list[int]:
        ending = [] if self._end is None else [self._end]
        return [*ending, *(self._encoded(mark)[-1] for mark in _CLOSING)]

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
    deadline, quiet = monotonic() + _LONGEST_WAIT, 0
    while quiet < 2 and monotonic() < deadline:  # twice, since a token may move on while we look
        sleep(_NAP)
        quiet = quiet + 1 if _running_threads() <= 1 else 0


def _running_threads() -> int:
    running = 0
    for process in (Path.home() / "stacks").iterdir():
        with contextlib.suppress(OSError):
            for thread in Path("/proc", process.name, "task").iterdir():
                running += b") R " in (thread / "stat").read_bytes()
    return running
