"""What a launch on this machine would run into. The command is read, and never run."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from diagtools.analysis.decisions.decide import Decision, decide_all
from diagtools.analysis.health import Remark, health_remarks
from diagtools.analysis.matching.catalogue import failure_that_covers
from diagtools.analysis.matching.findings import Possibility, open_possibilities, rules_that_failed
from diagtools.analysis.newer_release import newer_than_checked
from diagtools.analysis.settings.refused_flags import refused_flags
from diagtools.analysis.settings.renamed import settings_without_effect
from diagtools.facts.machine_json import describe_run
from diagtools.facts.report import Report
from diagtools.facts.storage import store_report, to_data
from diagtools.ingest.collect.identity import redactor_for_this_machine
from diagtools.ingest.collect.pending_launch import read_launch
from diagtools.ingest.collect.probe_processes import Children
from diagtools.ingest.collect.start_probes import Probes, time_limit_of
from diagtools.tasks.judged_report import JudgedReport
from diagtools.tasks.machine.snapshot import finish_snapshot
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.installed import find_installed
from diagtools.util.text import code, listing

Status = Literal["problem", "no-problem-found"]


@dataclass(frozen=True, repr=False)
class Check(JudgedReport):
    """The problems that a launch on this machine would run into. Made by `check_launch` or `load`."""

    @cached_property
    def decisions(self) -> tuple[Decision, ...]:
        """The traces of vLLM's choices for the launch. It is empty if vLLM's version is unknown."""
        return decide_all(self.report) if self.report.system.package("vllm").value else ()

    @cached_property
    def possible(self) -> tuple[Possibility, ...]:
        """The known failures that cannot be ruled out, because some of their conditions are unknown."""
        return open_possibilities(self.report)

    @property
    def uncovered_remarks(self) -> list[Remark]:
        """The remarks that no finding covers. The views show only these, and the JSON has them all."""
        return [remark for remark in self.remarks if not self.covered_by(remark)]

    @cached_property
    def remarks(self) -> list[Remark]:
        """Everything that was seen on the machine or in the command, both problems and notes."""
        report = self.report
        remarks = [*health_remarks(report), *refused_flags(report), *_too_few_gpus(report)]
        for decision in self.decisions:
            if decision.outcome == "error":
                remarks.append(Remark(f"{decision.id}-error", " ".join(decision.notes), True))
        remarks += [Remark("setting-without-effect", text, True) for text in settings_without_effect(report)]
        limits = (*_limits(report), *newer_than_checked(report), *report.warnings, *rules_that_failed(report))
        remarks += [Remark("limit-of-check", text, False) for text in limits]
        return remarks

    @property
    def status(self) -> Status:
        """The overall result: "problem" if a remark is a problem or a finding is more than a risk."""
        predicted = any(not finding.risk_only for finding in self.findings)
        return "problem" if predicted or any(remark.is_problem for remark in self.remarks) else "no-problem-found"

    def _contents(self) -> dict[str, Any]:
        report = self.report
        return {
            "status": self.status,
            "findings": to_data(self.findings),
            "possible": to_data(self.possible),
            "decisions": to_data(self.decisions),
            "problems": [self._entry(remark) for remark in self.remarks if remark.is_problem],
            "notes": [self._entry(remark) for remark in self.remarks if not remark.is_problem],
            **describe_run(report),
            "facts": store_report(report),
        }

    def covered_by(self, remark: Remark) -> str | None:
        """Return the id of the finding that says all that the remark does, if there is one."""
        return failure_that_covers(remark, self.failure_ids)

    def _entry(self, remark: Remark) -> dict[str, str | None]:
        return {"id": remark.id, "text": remark.text, "covered_by": self.covered_by(remark)}

    def __repr__(self) -> str:
        return f"<Check {self.status}: {', '.join(self.failure_ids) or 'no findings'}>"


def check_launch(
    command: str | Sequence[str] = (),
    *,
    python: str | None = None,
    quick: bool = False,
    time_limit: float | None = None,
    redact: bool = True,
) -> Check:
    """Check this machine, the packages of `python` and a command such as `vllm serve MODEL -tp 2`."""
    return run_check(command, python, quick, time_limit, redact, lambda message: None)


def run_check(
    command: str | Sequence[str],
    python: str | None,
    quick: bool,
    time_limit: float | None,
    redact: bool,
    tell: Callable[[str], None],
) -> Check:
    """Check this machine and a command as `check_launch` does, and pass progress messages to `tell`."""
    launch, variables, warnings = read_launch(command)
    with Children(time_limit_of(time_limit, quick=quick), variables) as children:
        probes = Probes(children, quick=quick, python=python)
        report = finish_snapshot(probes, children, redact=False, tell=tell).report
    warnings += _variables_never_read(report, probes.python)
    report = dataclasses.replace(
        report,
        engine="vllm" if launch else report.engine,
        launches=(launch,) if launch else (),
        warnings=tuple(warnings),
    )
    return Check(redactor_for_this_machine().data(report) if redact else report)


def _variables_never_read(report: Report, python: str) -> list[str]:
    """Return a warning about the `VLLM_` variables that no installed file of vLLM names, if there are any.

    Reading the installed files also works for a dev build, and catches a typing error.
    """
    already_reported = " ".join(settings_without_effect(report))
    names = [name for name in report.environment.variables if name.startswith("VLLM_") and name not in already_reported]
    if not names or "vllm" not in report.system.packages:
        return []
    try:
        build = find_installed("vllm", python)
        declared = build.read("vllm/envs.py")
        unread = [n for n in names if f'"{n}"' not in declared and not any(build.modules_with(f'"{n}"', "vllm/"))]
    except (UnavailableError, OSError, ValueError):
        return []
    if not unread:
        return []
    return [f"No Python file of this vLLM names {listing(map(code, unread), 'or')}; a plug-in might."]


def _too_few_gpus(report: Report) -> Iterator[Remark]:
    tp = report.setting("tensor_parallel_size").number or 1
    pp = report.setting("pipeline_parallel_size").number or 1
    ranks = tp * pp
    visible = len(report.gpus_in_use)
    if report.launches and report.system.gpus == ():
        # A CPU build of torch may well be meant for vLLM's CPU backend.
        yield Remark("no-gpu", "No GPU was found on this machine.", bool(report.system.torch_cuda.value))
    if 0 < visible < ranks and (report.setting("nnodes").number or 1) == 1:
        on_ray = report.setting("distributed_executor_backend").value in ("ray", "external_launcher")
        text = f"The command needs {ranks} GPUs and this machine shows {visible}, so it needs other nodes."
        yield Remark("too-few-gpus", text, not on_ray)


def _limits(report: Report) -> Iterator[str]:
    system = report.system
    if system.package("vllm").gap:
        yield (
            "vLLM is not installed in this environment, so no known failure was checked. "
            "Name another environment with `--python`."
        )
    elif system.package("vllm").value is None:
        yield "The installed packages could not be listed, so no known failure was checked."
    if system.gpus is None:
        yield f"The GPUs are unknown: {code(system.fact('gpus').note)}."
    for key in ("torch_import", "vllm_import"):
        if (fact := system.fact(key)).value is None and fact.gap != "absent":
            yield f"Whether {key.removesuffix('_import')} imports is unknown: {code(fact.note)}."
