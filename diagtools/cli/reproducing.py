"""Run the reproducers if any are wanted, and write the file that `-o` names."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from diagtools.cli.printing import tell
from diagtools.output.export.output_path import is_notebook
from diagtools.tasks.conclusion.conclude import conclude
from diagtools.tasks.reproduce.plan import Plan
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.triage.diagnosis import Diagnosis

if TYPE_CHECKING:
    from diagtools.tasks.leads.leads import Leads
    from diagtools.tasks.replay.replay import Replay


def run_and_write(
    diagnosis: Diagnosis | None,
    plan: Plan | None,
    output: Path | None,
    *,
    redact: bool,
    leads: Leads | None = None,
    replay: Replay | None = None,
) -> list[Reproduction]:
    """Run the reproducers and write the output file. They run once, so the file and the terminal agree.

    Those on the CPU run inside the notebook. Replays and those on a GPU run here, where their progress can be seen.
    """
    is_slow = plan is not None and (plan.gpu or any(map(plan.replays, plan.failures)))
    inside = plan if output and is_notebook(output) and not is_slow else None
    results = _run(plan, redact, only_fetch=bool(inside)) if plan else []
    if output is None:
        return results
    from diagtools.output.export import write_result
    from diagtools.output.views.triage.reply import NOT_WORTH_POSTING

    if is_notebook(output):
        tell("Executing the notebook")
    results = write_result.write_triage(output, diagnosis, inside, results, redacted=redact, leads=leads, replay=replay)
    tell(f"Wrote {output}")
    is_reply = output.suffix.lower() == ".md"
    if is_reply and diagnosis and not conclude(diagnosis, leads, replay).worth_posting:
        tell(NOT_WORTH_POSTING)
    return results


def _run(plan: Plan, redact: bool, *, only_fetch: bool) -> list[Reproduction]:
    from diagtools.tasks.gpu.gpu_host import has_gpu
    from diagtools.tasks.reproduce.run_scenarios import fetch_ahead, run_plan

    if not plan.gpu and any(failure.gpu_scenario for failure in plan.failures) and has_gpu():
        tell("This machine has a GPU: add --gpu to use FlashInfer's real kernels.")
    if only_fetch:
        fetch_ahead(plan)
        return []
    return run_plan(plan, redact=redact, progress=True)
