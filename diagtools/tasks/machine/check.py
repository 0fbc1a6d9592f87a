"""What a launch would run into, on this machine or on one that is described.

The command is read, and never run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from diagtools.analysis.decisions.decide import Decision, decide_all
from diagtools.analysis.health import Remark, health_remarks
from diagtools.analysis.matching.catalogue import failure_that_covers
from diagtools.analysis.matching.findings import Possibility, open_possibilities, rules_that_failed
from diagtools.analysis.newer_release import newer_than_checked
from diagtools.analysis.settings.refused_flags import UNCHECKED, refused_flags
from diagtools.analysis.settings.renamed import settings_without_effect
from diagtools.engines.engine import Server
from diagtools.engines.registry import SERVERS
from diagtools.engines.release_tables import checked_releases
from diagtools.engines.versions import release_of
from diagtools.facts.fact import Fact
from diagtools.facts.launch import IMAGE
from diagtools.facts.machine_json import describe_run
from diagtools.facts.report import Report
from diagtools.facts.storage import store_report, to_data
from diagtools.facts.system import UNNAMED
from diagtools.ingest.collect.answers import HERE
from diagtools.ingest.collect.identity import redactor_for_this_machine
from diagtools.ingest.parse.launch.container import GPUS_ASKED_FOR, PODS
from diagtools.tasks.judged_report import JudgedReport
from diagtools.tasks.machine.launch_facts import gather_facts
from diagtools.util.text import code

Status = Literal["problem", "incomplete", "no-problem-found"]
_UNREAD = "unread-launch"


@dataclass(frozen=True, repr=False)
class Check(JudgedReport):
    """The problems that a launch would run into. Made by `check_launch` or `load`."""

    @property
    def engine(self) -> Server:
        """The engine that the command starts, or else the one that is installed. With neither, it is vLLM."""
        return SERVERS.get(self.report.engine or "", SERVERS["vllm"])

    @property
    def saw_machine(self) -> bool:
        """Whether the driver and the GPUs are this machine's, as measured."""
        return self.report.system.from_our_collector

    @property
    def saw_packages(self) -> bool:
        """Whether the packages are those installed here, and not a container's or a release that was named."""
        return "torch_import" in self.report.system.details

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
        unused = [f"{name}-import" for name in SERVERS if report.launches and name != report.engine]
        remarks = [remark for remark in health_remarks(report) if remark.id not in unused]
        without_effect = settings_without_effect(report) if report.engine == "vllm" else []
        errors = [
            Remark(f"{one.id}-error", " ".join(one.notes), True) for one in self.decisions if one.outcome == "error"
        ]
        told = " ".join([*without_effect, *(error.text for error in errors)])
        remarks += [*refused_flags(report, except_in=told), *_too_few_gpus(report), *errors]
        remarks += [Remark("setting-without-effect", text, True) for text in without_effect]
        if report.unread_launch:
            remarks.append(Remark(_UNREAD, report.unread_launch, False))
        limits = (*_limits(self), *newer_than_checked(report), *report.warnings, *rules_that_failed(report))
        remarks += [Remark("limit-of-check", text, False) for text in limits]
        return remarks

    @property
    def status(self) -> Status:
        """The overall result: "problem" if a remark is a problem or a finding is more than a risk."""
        predicted = any(not finding.risk_only for finding in self.findings)
        if predicted or any(remark.is_problem for remark in self.remarks):
            return "problem"
        lacks_a_release = self.report.launches and not self.report.system.package(self.engine.package).value
        return "incomplete" if self.unchecked or lacks_a_release else "no-problem-found"

    @property
    def unchecked(self) -> list[Remark]:
        """The remarks on the parts of the command that were not understood, or that the tables cannot judge."""
        return [remark for remark in self.remarks if remark.id in (_UNREAD, *UNCHECKED)]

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
    release: str | None = None,
    given: Mapping[str, object] | None = None,
    model_dir: str | None = None,
) -> Check:
    """Check this machine, the packages of `python` and a command such as `vllm serve MODEL -tp 2`.

    The command may also start SGLang, be `docker run ...`, or be the path of a Kubernetes manifest. `release` is like
    `vllm==0.26.0`, and stands in for what is installed. `given` holds facts as for `diagnose`; with a "gpu" among
    them, the check is of that machine and not of this one. `model_dir` holds the model's JSON files.
    """
    return run_check(
        command, python, quick, time_limit, redact, lambda _: None, release=release, given=given, model_dir=model_dir
    )


def run_check(
    command: str | Sequence[str],
    python: str | None,
    quick: bool,
    time_limit: float | None,
    redact: bool,
    tell: Callable[[str], None],
    *,
    release: str | None = None,
    given: Mapping[str, object] | None = None,
    model_dir: str | None = None,
) -> Check:
    """Check a launch as `check_launch` does, and pass progress messages to `tell`."""
    report = gather_facts(
        command,
        python=python,
        quick=quick,
        time_limit=time_limit,
        tell=tell,
        release=release,
        given=given,
        model_dir=model_dir,
    ).report
    return Check(redactor_for_this_machine().data(report) if redact else report)


def _too_few_gpus(report: Report) -> Iterator[Remark]:
    system = report.system
    tp = report.setting("tensor_parallel_size").number or 1
    pp = report.setting("pipeline_parallel_size").number or 1
    ranks = tp * pp
    visible = len(report.gpus_in_use)
    pods = system.fact(PODS).number or 1
    asked = system.fact(GPUS_ASKED_FOR).number
    if report.launches and system.gpus == ():
        # A CPU build of torch may well be meant for vLLM's CPU backend.
        text = "No GPU was found on this machine. To judge for another, name its GPUs (`--set gpu=...`)."
        yield Remark("no-gpu", text, bool(system.torch_cuda.value))
    if asked and system.gpus and asked > len(system.gpus):
        yield Remark(
            "too-few-gpus", f"The container asks for {asked} GPUs and the machine has {len(system.gpus)}.", True
        )
    elif 0 < visible * pods < ranks and (pods > 1 or (report.setting("nnodes").number or 1) == 1):
        on_ray = report.setting("distributed_executor_backend").value in ("ray", "external_launcher")
        if pods > 1:
            has = f"its {pods} pods have {visible * pods}"
        elif asked is not None:
            has = f"the container has {visible}"
        else:
            has = f"{'this' if system.from_our_collector else 'the'} machine shows {visible}, so it needs other nodes"
        yield Remark("too-few-gpus", f"The command needs {ranks} GPUs and {has}.", not on_ray)


def _limits(check: Check) -> Iterator[str]:
    system, engine = check.report.system, check.engine
    version = system.package(engine.package)
    if version.value is None and not check.saw_packages:
        image = check.report.launch_settings.get(IMAGE)
        why = f"The tag of {code(image.value)} names no release" if image else f"{engine.title} is not installed here"
        yield f"{why}, so no known failure was checked. Name a release (`--release {engine.package}==VERSION`)."
    elif version.gap or (version.value is None and system.python.value):
        yield (
            f"{engine.title} is not installed in this environment, so no known failure was checked. "
            "Name another Python (`--python`), or a release (`--release`)."
        )
    elif version.value is None:
        yield "The installed packages could not be listed, so no known failure was checked."
    elif not check.saw_packages:
        yield from _on_the_release(engine, version)
    if not check.saw_machine and any(gpu.name == UNNAMED for gpu in system.gpus or ()):
        yield "The model of the GPUs is unknown. Name the GPUs (`--set gpu=...`)."
    elif system.gpus is None and "gpus" in system.details:
        yield f"The GPUs are unknown: {code(system.fact('gpus').note)}."
    elif system.gpus is None and not check.saw_machine:
        yield "The GPUs are unknown. Name them (`--set gpu=...`)."
    for module in ("torch", engine.name):
        fact = system.details.get(f"{module}_import")
        if fact and fact.value is None and fact.gap != "absent":
            yield f"Whether {module} imports is unknown: {code(fact.note)}."


def _on_the_release(engine: Server, version: Fact) -> Iterator[str]:
    if version.place == HERE:
        taken = f"{engine.title} {code(version.value)} was taken because it is installed here."
        yield f"{taken} Or name a release (`--release`)."
    release, known = release_of(version.value), checked_releases(engine.package)
    if release and release not in known and release < known[-1]:
        yield f"{engine.title} {release} is not among the releases that diagtools has tables for."
