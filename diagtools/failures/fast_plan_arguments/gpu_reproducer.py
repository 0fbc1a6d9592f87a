"""Plan a decode twice through vLLM's shortcut, with FlashInfer's real planner, and then run it."""

from __future__ import annotations

import importlib
import re
from typing import TYPE_CHECKING, Any

from diagtools.failures.fast_plan_arguments.reproducer import is_shifted_argument, plan_twice, shifted
from diagtools.harness.gpu.decode import STAND_IN, DecodeBatch
from diagtools.rules import Observation, Sandbox

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank

_MISMATCH = re.compile(
    r"Error in tensor core plan: Mismatched number of arguments.*Expected (\d+) but got (\d+) arguments", re.DOTALL
)


class _BatchPlannedByVllm(DecodeBatch):
    def decode_with_second_plan(self, sandbox: Sandbox) -> Any:
        wrapper = plan_twice(sandbox, importlib.import_module("flashinfer.decode"), self._query, self._cache[0])
        return wrapper.run(self._query, self._cache)


def run(sandbox: Sandbox, rank: Rank) -> Observation:
    sandbox.stand_in(STAND_IN)
    batch = _BatchPlannedByVllm()
    try:
        output = batch.decode_with_second_plan(sandbox)
    except TypeError as error:
        if not is_shifted_argument(error):
            raise
        return shifted(error)
    except RuntimeError as error:
        mismatch = _MISMATCH.match(str(error))
        if mismatch is None:
            raise
        expected, got = map(int, mismatch.groups())
        summary = f"FlashInfer's compiled planner takes {expected} arguments, and refused vLLM's {got}"
        return Observation(summary, "reported-error", {"flashinfer_passes": expected, "shortcut_passes": got}, error)
    return Observation(f"the decode ran on the plan from vLLM's shortcut; {batch.agreement(output)}")
