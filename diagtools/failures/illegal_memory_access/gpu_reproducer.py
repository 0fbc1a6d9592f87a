"""Give FlashInfer's real decode a page index that lies far outside its cache."""

from __future__ import annotations

from typing import TYPE_CHECKING

from diagtools.harness.gpu.decode import STAND_IN, DecodeBatch
from diagtools.harness.gpu.limits import require_leave_to_fault
from diagtools.rules import Observation, Sandbox

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank


def run(sandbox: Sandbox, rank: Rank, *, first_page: int, allow_fault: bool) -> Observation:
    require_leave_to_fault(allow_fault)
    sandbox.stand_in(STAND_IN)
    sandbox.stand_in("the bug: the page table is ours, so this shows the symptom, not the cause of any report")
    batch = DecodeBatch()
    batch.pages[0] = first_page
    output = None
    try:
        output = batch.decode()
        output.argmax(-1).tolist()
    except RuntimeError as error:
        if "illegal memory access" not in str(error):
            raise
        late = output is not None
        told = "the decode call returned, and a later call got the error" if late else "the decode call got the error"
        return Observation(f"the kernel faulted; {told}", "reported-error", {"bystander": late}, error)
    return Observation(f"with a valid page table the decode ran; {batch.agreement(output)}")
