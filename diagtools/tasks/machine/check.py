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
from diagtools.analysis.matching.failure import Finding
from diagtools.analysis.matching.findings import Possibility, find_failures, open_possibilities, rules_that_failed
from diagtools.analysis.newer_release import newer_than_checked
from diagtools.analysis.settings.refused_flags import refused_flags
from diagtools.analysis.settings.renamed import settings_without_effect
from diagtools.facts.machine_json import describe_run
from diagtools.facts.report import Report
from diagtools.facts.storage import load_report, store_report, to_data
from diagtools.ingest.collect.identity import redactor_for_this_machine
from diagtools.ingest.collect.pending_launch import read_launch
from diagtools.ingest.collect.probe_processes import Children
from diagtools.ingest.collect.start_probes import Probes, time_limit_of
from diagtools.tasks.machine.snapshot import finish_snapshot
from diagtools.tasks.result import Result
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.installed import find_installed
from diagtools.util.text import code, listing

Status = Literal["problem", "no-problem-found"]


@dataclass(frozen=True, repr=False)
class Check(Result):
    """Made by `check_launch` or `load`."""

    report: Report

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        return find_failures(self.report)

    @cached_property
    def decisions(self) -> tuple[Decision, ...]:
        return decide_all(self.report) if self.report.system.package("vllm").value else ()

    @cached_property
    def possible(self) -> tuple[Possibility, ...]:
        return open_possibilities(self.report)

    @property
    def uncovered_remarks(self) -> list[Remark]:
        """For the views, which tell nothing twice. The JSON has them all."""
        return [remark for remark in self.remarks if not self.covered_by(remark)]

    @cached_property
    def remarks(self) -> list[Remark]:
        report = self.report
        return [
            *health_remarks(report),
            *refused_flags(report),
            *_too_few_gpus(report),
            *(
                Remark(f"{decision.id}-error", " ".join(decision.notes), True)
                for decision in self.decisions
                if decision.outcome == "error"
            ),
            *(Remark("setting-without-effect", text, True) for text in settings_without_effect(report)),
            *(
                Remark("limit-of-check", text, False)
                for text in (
                    *_limits(report),
                    *newer_than_checked(report),
                    *report.warnings,
                    *rules_that_failed(report),
                )
            ),
        ]

    @property
    def status(self) -> Status:
        predicted = any(not finding.risk_only for finding in self.findings)
        return "problem" if predicted or any(seen.is_problem for seen in self.remarks) else "no-problem-found"

    @property
    def failure_ids(self) -> list[str]:
        """The known failures whose conditions all hold."""
        return [finding.id for finding in self.findings]

    @classmethod
    def from_dict(cls, document: Any) -> Check:
        """Open a stored check. Only its facts are read, and they are judged again."""
        return cls(load_report(document))

    def _contents(self) -> dict[str, Any]:
        report = self.report
        return {
            "status": self.status,
            "findings": to_data(self.findings),
            "possible": to_data(self.possible),
            "decisions": to_data(self.decisions),
            "problems": [self._entry(seen) for seen in self.remarks if seen.is_problem],
            "notes": [self._entry(seen) for seen in self.remarks if not seen.is_problem],
            **describe_run(report),
            "facts": store_report(report),
        }

    def covered_by(self, remark: Remark) -> str | None:
        """Return the id of the finding that says all that the remark does, if there is one."""
        return failure_that_covers(remark, self.failure_ids)

    def _entry(self, seen: Remark) -> dict[str, str | None]:
        return {"id": seen.id, "text": seen.text, "covered_by": self.covered_by(seen)}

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
    """From the installed files, which also answer for a dev build or a typing error."""
    told = " ".join(settings_without_effect(report))
    names = [name for name in report.environment.variables if name.startswith("VLLM_") and name not in told]
    if not names or "vllm" not in report.system.packages:
        return []
    try:
        build = find_installed("vllm", python)
        declared = build.read("vllm/envs.py")
        unread = [n for n in names if f'"{n}"' not in declared and not any(build.modules_with(f'"{n}"', "vllm/"))]
    except (UnavailableError, OSError, ValueError):
        return []
    return [f"No Python file of this vLLM names {listing(map(code, unread), 'or')}; a plug-in might."] * bool(unread)


def _too_few_gpus(report: Report) -> Iterator[Remark]:
    ranks = (report.setting("tensor_parallel_size").number or 1) * (
        report.setting("pipeline_parallel_size").number or 1
    )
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
        yield "vLLM is not installed in this environment, so no known failure was judged; name another with `--python`."
    elif system.package("vllm").value is None:
        yield "The installed packages could not be listed, so no known failure was judged."
    if system.gpus is None:
        yield f"The GPUs are unknown: {code(system.fact('gpus').note)}."
    for key in ("torch_import", "vllm_import"):
        if (fact := system.fact(key)).value is None and fact.gap != "absent":
            yield f"Whether {key.removesuffix('_import')} imports is unknown: {code(fact.note)}."
