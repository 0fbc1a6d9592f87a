"""Gather the facts that a check judges: the command, the release, and this machine or the one that was described."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from diagtools.analysis.settings.renamed import settings_without_effect
from diagtools.engines.registry import SERVERS
from diagtools.engines.versions import parse_version
from diagtools.facts.fact import Fact
from diagtools.facts.launch import is_variable
from diagtools.facts.report import Report
from diagtools.facts.system import Environment, System, package_name, platform_of
from diagtools.ingest.collect.answers import HERE
from diagtools.ingest.collect.launch_machine import gpus_asked_for, inside, without_packages
from diagtools.ingest.collect.pending_launch import PendingLaunch, read_launch
from diagtools.ingest.collect.probe_processes import Children
from diagtools.ingest.collect.start_probes import Probes, time_limit_of
from diagtools.ingest.collect.whole_machine import read_machine
from diagtools.ingest.parse.given import with_given
from diagtools.ingest.parse.launch.command_words import COMMAND, ENGINE_COMMAND
from diagtools.ingest.parse.launch.container import Container
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.installed import find_installed
from diagtools.util.errors import InputError
from diagtools.util.interpreters import find_python
from diagtools.util.text import code, listing


@dataclass(frozen=True)
class LaunchFacts:
    """The facts of a launch, which are not yet redacted."""

    report: Report
    model_dir: str | None  # the folder here that holds the model's JSON files


def gather_facts(
    command: str | Sequence[str],
    *,
    python: str | None,
    quick: bool,
    time_limit: float | None,
    tell: Callable[[str], None],
    release: str | None = None,
    given: Mapping[str, object] | None = None,
    model_dir: str | None = None,
) -> LaunchFacts:
    """Return the facts of a launch. This machine is probed only if the launch is to run on it."""
    seconds = time_limit_of(time_limit, quick=quick)
    given = {**(given or {}), **_release_as_fact(release, given or {})}
    by_hand = with_given(Report(), given)
    is_described = by_hand.system.gpus is not None
    pending = read_launch(command, {} if is_described else os.environ, model_dir)
    engine, container = _engine(pending, by_hand), pending.container
    names_release = engine in by_hand.system.packages
    warnings = list(pending.warnings)

    if is_described or (container and container.runtime == "kubernetes"):
        asked = gpus_asked_for(container) if container else None  # `gpu=H100` takes its count from these
        host = with_given(Report(environments=(Environment(System(gpus=asked)),)), given).environment
        host = dataclasses.replace(host, system=System(gpus=host.system.gpus), variables=_variables_of(pending))
        sources = (COMMAND.source,)
    else:
        host = _this_machine(pending, python, seconds, tell, quick=quick or names_release or bool(container))
        sources = (HERE.source,)

    if container and engine:
        environment = _with_release(inside(container, host, _variables_of(pending)), engine, container.release(engine))
    elif names_release and not is_described:
        environment = without_packages(host)
    elif is_described and not names_release:
        environment = _with_installed_release(host, engine, python)
    else:
        environment = host
    report = Report(
        sources=sources,
        engine=engine or next((name for name in SERVERS if name in environment.system.packages), None),
        platform=platform_of(environment.system),
        environments=(environment,),
        launches=(pending.launch,) if pending.launch else (),
    )
    # The GPUs are in place already, and a container may have only some of them.
    others = {key: value for key, value in given.items() if with_given(Report(), {key: value}).system.gpus is None}
    report = with_given(report, others)
    if container:
        warnings += _container_notes(container, host, report)
    elif not is_described and not names_release:
        warnings += _variables_never_read(report, python)
    return LaunchFacts(dataclasses.replace(report, warnings=tuple(warnings)), pending.model_dir)


def _release_as_fact(release: str | None, given: Mapping[str, object]) -> dict[str, str]:
    if release is None:
        return {}
    spelling, _, version = (part.strip() for part in release.partition("=="))
    package = package_name(spelling)
    if package not in SERVERS or parse_version(version) is None:
        raise InputError(
            f"a release is named as vllm==VERSION or sglang==VERSION, such as vllm==0.26.0, not {release!r}"
        )
    if with_given(Report(), given).system.package(package).value not in (None, version):
        raise InputError(f"--release and --set name different versions of {package}")
    return {package: version.removeprefix("v")}


def _engine(pending: PendingLaunch, by_hand: Report) -> str | None:
    if pending.engine and by_hand.engine and pending.engine not in by_hand.system.packages:
        started, named = SERVERS[pending.engine].title, SERVERS[by_hand.engine].title
        raise InputError(f"the command starts {started}, but the release that was given is {named}'s")
    return pending.engine or by_hand.engine


def _variables_of(pending: PendingLaunch) -> dict[str, Fact]:
    settings = pending.launch.settings if pending.launch else {}
    return {name: fact for name, fact in settings.items() if is_variable(name)}


def _this_machine(
    pending: PendingLaunch, python: str | None, seconds: float, tell: Callable[[str], None], *, quick: bool
) -> Environment:
    if pending.container:  # it is given the host's GPUs, whichever this shell hides
        variables = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    else:  # the probes run with the command's own variables, which then come back through the allow-list
        variables = {**os.environ, **pending.variables}
    with Children(seconds, variables) as children:
        probes = Probes(children, quick=quick, python=python)
        report, _ = read_machine(probes, children, tell)
    return report.environment


def _with_release(environment: Environment, engine: str, version: Fact) -> Environment:
    if version.value is None:
        return environment
    return dataclasses.replace(environment, system=dataclasses.replace(environment.system, packages={engine: version}))


def _with_installed_release(environment: Environment, engine: str | None, python: str | None) -> Environment:
    """Of this machine, only the engine's version says anything about the one that was described."""
    for name in [engine] if engine else SERVERS:
        try:
            version = find_installed(name, find_python(python) if python else None).version
        except UnavailableError:
            continue
        return _with_release(environment, name, Fact(version, HERE, "inferred", "the release that is installed here"))
    return environment


def _container_notes(container: Container, host: Environment, report: Report) -> Iterator[str]:
    on_kubernetes = container.runtime == "kubernetes"
    has = host.system.gpus or ()
    if _repeats_entry_point(container):
        remedy = "Put the command in `command`." if on_kubernetes else "Give only its flags, or add `--entrypoint`."
        yield f"This image starts the server itself, and would take the command for its arguments. {remedy}"
    if not container.asks_for_gpus:
        request = "a limit of `nvidia.com/gpu`" if on_kubernetes else "`--gpus`"
        yield f"The container asks for no GPU. Without {request}, it has one only where that is the runtime's default."
    if not on_kubernetes and not has:
        yield "This machine shows no GPU, so the container was judged without it."
    elif lacking := [index for index in container.gpu_indices or () if index >= len(has) and host.topology]:
        yield f"The container asks for GPU {listing(lacking)}, which this machine does not have."
    sizes = [report.setting(f"{kind}_parallel_size").number or 1 for kind in ("tensor", "pipeline", "data")]
    if container.shm_mib.gap and max(sizes) > 1:
        remedy = "Add `--ipc=host` or `--shm-size`."
        if on_kubernetes:
            remedy = "Mount an `emptyDir` with `medium: Memory` there."
        yield f"Nothing sets the size of `/dev/shm`, and the usual 64 MiB are too few for several GPUs. {remedy}"


def _repeats_entry_point(container: Container) -> bool:
    """Whether a whole command is given to vLLM's official image, which takes that for the server's arguments."""
    is_official = container.repository.endswith(SERVERS["vllm"].image)
    has_command = ENGINE_COMMAND.search(" ".join(word.text for word in container.arguments))
    return is_official and container.entry_point is None and bool(has_command)


def _variables_never_read(report: Report, python: str | None) -> list[str]:
    """Return a warning about the `VLLM_` variables that no installed file of vLLM names, if there are any.

    Reading the installed files also works for a dev build, and catches a typing error.
    """
    already_reported = " ".join(settings_without_effect(report))
    names = [name for name in report.environment.variables if name.startswith("VLLM_") and name not in already_reported]
    if not names or report.engine != "vllm" or "vllm" not in report.system.packages:
        return []
    try:
        build = find_installed("vllm", find_python(python) if python else None)
        declared = build.read("vllm/envs.py")
        unread = [n for n in names if f'"{n}"' not in declared and not any(build.modules_with(f'"{n}"', "vllm/"))]
    except (UnavailableError, OSError, ValueError):
        return []
    if not unread:
        return []
    return [f"No Python file of this vLLM names {listing(map(code, unread), 'or')}; a plug-in might."]
