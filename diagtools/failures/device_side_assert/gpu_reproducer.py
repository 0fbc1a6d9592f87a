"""Look a token up in torch's real embedding kernel, and keep the line that the kernel prints."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch

from diagtools.harness.gpu.limits import require_leave_to_fault
from diagtools.rules import Observation, Sandbox

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank

VOCABULARY = 32_000


def run(sandbox: Sandbox, rank: Rank, *, token_id: int, allow_fault: bool) -> Observation:
    require_leave_to_fault(allow_fault)
    sandbox.stand_in(f"the model: a random embedding of {VOCABULARY:,} tokens")
    table, tokens = torch.randn(VOCABULARY, 64, device="cuda"), torch.tensor([token_id], device="cuda")
    row = None
    try:
        with _first_assertion_into(sandbox.log):
            row = torch.nn.functional.embedding(tokens, table)
            looked_up = row.tolist()
    except RuntimeError as error:
        if "device-side assert" not in str(error):
            raise
        late = row is not None
        told = "the look-up returned, and a later call got the error" if late else "the look-up got the error"
        return Observation(f"the kernel's assertion failed; {told}", "reported-error", {"bystander": late}, error)
    if looked_up != [table[token_id].tolist()]:
        raise AssertionError("the look-up gave another row")
    return Observation("the look-up gave that token's row")


@contextlib.contextmanager
def _first_assertion_into(log: list[str]) -> Iterator[None]:
    """The driver writes to the process's stderr, past Python, once for each thread."""
    stderr = os.dup(2)
    with tempfile.TemporaryFile("w+", errors="replace") as printed:
        os.dup2(printed.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            printed.seek(0)
            log += [line.strip() for line in printed if "Assertion" in line][:1]
