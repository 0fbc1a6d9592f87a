"""Run the reproducers if any are wanted, and write the file that `-o` names."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from diagtools.cli.printing import tell
from diagtools.diagnosis import Diagnosis
from diagtools.reproduce.results import Reproduction
from diagtools.result import Result
from diagtools.share.output import is_notebook

if TYPE_CHECKING:
    from diagtools.leads.results import Leads
    from diagtools.reproduce.plan import Plan


def write_results(results: Sequence[Result], output: Path) -> None:
    from diagtools.share import files

    files.write_results(output, results)
    tell(f"Wrote {output}")


def run_and_write(
    diagnosis: Diagnosis | None, plan: Plan | None, output: Path | None, *, redact: bool, leads: Leads | None = None
) -> list[Reproduction]:
    """The reproducers run once, so the file and the terminal tell the same.

    Those on the CPU run inside the notebook. Those on a GPU run here, where their progress can be seen.
    """
    inside = plan if output and is_notebook(output) and plan and not plan.gpu else None
    results = _run(plan, redact, only_fetch=bool(inside)) if plan else []
    if output is None:
        return results
    from diagtools.share import files, source
    from diagtools.views.reply import asks_to_collect

    if is_notebook(output):
        tell("Executing the notebook")
    results = files.write_triage(output, diagnosis, inside, results, redacted=redact, leads=leads)
    tell(f"Wrote {output}")
    if output.suffix.lower() == ".md" and diagnosis and asks_to_collect(diagnosis) and not source.public_source():
        tell(source.NO_SOURCE)
    return results


def _run(plan: Plan, redact: bool, *, only_fetch: bool) -> list[Reproduction]:
    from diagtools.gpu.host import has_gpu
    from diagtools.reproduce.runner import fetch_ahead, run_plan

    if not plan.gpu and any(failure.gpu_scenario for failure in plan.failures) and has_gpu():
        tell("This machine has a GPU: add --gpu to use FlashInfer's real kernels.")
    if only_fetch:
        fetch_ahead(plan)
        return []
    return run_plan(plan, redact=redact, progress=True)
