"""Put the readers together: the parts of one report to its facts."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

from diagtools.engines.registry import SERVERS
from diagtools.engines.versions import parse_version, release_of
from diagtools.facts.fact import UNKNOWN, Fact
from diagtools.facts.launch import Launch, is_a_server, is_variable
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature
from diagtools.facts.system import Environment, System
from diagtools.ingest.parse.dump.collect_env import read_dumps
from diagtools.ingest.parse.dump.dump_builder import Dump
from diagtools.ingest.parse.dump.supplements import with_supplements
from diagtools.ingest.parse.dump.typed_facts import DRIVER, PYTHON, Typed, is_said_to_work, read_typed_facts
from diagtools.ingest.parse.launch.container import Container
from diagtools.ingest.parse.launch.in_report import Found, read_launches
from diagtools.ingest.parse.lines.line_order import read_lines
from diagtools.ingest.parse.lines.report_lines import Line, Lines
from diagtools.ingest.parse.log.collective_progress import read_progress
from diagtools.ingest.parse.log.live_stacks import read_stacks
from diagtools.ingest.parse.log.log_facts import STARTS, LogFacts, read_log_facts
from diagtools.ingest.parse.log.quotes import find_quotes
from diagtools.ingest.parse.log.repeated_wait import repeated_waits
from diagtools.ingest.parse.log.root_error import rank_errors, where_servers_came_up
from diagtools.ingest.parse.log.start_up_lines import read_start_up
from diagtools.ingest.parse.log.tracebacks import find_errors
from diagtools.ingest.parse.platforms import platform_in
from diagtools.ingest.parse.prose.enclosures import enclosures_in
from diagtools.ingest.parse.prose.what_was_tried import read_tried
from diagtools.ingest.parse.which_engine import engine_of
from diagtools.ingest.read.source import Source
from diagtools.util.lazy_pattern import lazy_pattern
from diagtools.util.text import code

_MAX_KEPT = 10
_MAX_DUMPS = 100
_BANNER_LINES = 8  # the version stands this far above the arguments
_WORKING = lazy_pattern(r"\bwork(?:s|ing|ed)\b|\bgood\b|\bfine\b", re.IGNORECASE)


def parse_report(sources: Sequence[Source], signatures: Sequence[Signature]) -> Report:
    r"""Read the facts of one report from its sources.

    `signatures` describe the log lines that rules want kept as evidence.

    >>> no_room = Signature("no-room", words=("no room",), pattern="no room")
    >>> report = parse_report([Source("report", "vllm serve org/m -tp 2\nValueError: no room\n")], [no_room])
    >>> report.engine, report.setting("tensor_parallel_size").value, report.root_error.text
    ('vllm', '2', 'ValueError: no room')
    >>> str(report.quoted("no-room")[0].place)
    'report:2'
    """
    lines = Lines(read_lines(sources))
    dumps, taken = read_dumps(lines.all)
    # A dump may quote an import error, which is a fact of the machine and no part of the log.
    outside = Lines([line for line in lines.all if line.order not in taken]) if taken else lines
    dumps = with_supplements(dumps, outside)
    came_up = where_servers_came_up(outside)
    errors, anchor = rank_errors(find_errors(outside), came_up)
    posts = {0, anchor.post if anchor else 0}
    run = _failing_run(outside, posts, anchor)
    log = read_log_facts(run)
    found = read_launches(outside.all, posts)
    ordered = _failing_launch_first(found.run, anchor)
    launches = tuple(launch for launch, _ in ordered)
    container = ordered[0].container if ordered else None
    dumps = _failing_dump_first(dumps[:_MAX_DUMPS], log, lines.all)
    environments = [dump.environment() for dump in dumps] or [Environment()]
    warnings = _warnings(environments, launches, log, anchor)
    environments[0] = _completed(environments[0], log)
    if len(dumps) < 2:  # beside several machines, it is not known which one a sentence is about
        typed = read_typed_facts(run.all)
        warnings += _other_versions(environments[0], typed, log)
        environments[0] = _with_typed(environments[0], typed)
    if container:
        environments[0] = _inside(container, environments[0], run.all)
    used = {**environments[0].variables, **(launches[0].settings if launches else {})}
    system = environments[0].system
    tracker = next((source.issue.engine for source in sources if source.issue), None)
    engine = engine_of(system, errors, launches, run, tracker)
    return Report(
        sources=tuple(source.name for source in sources),
        engine=engine,
        platform=platform_in(system, errors, launches, run),
        environments=tuple(environments[:_MAX_KEPT]),
        launches=launches[:_MAX_KEPT],
        logged=log.settings,
        mentioned={n: fact for n, fact in found.mentioned.items() if n not in used or used[n].value != fact.value},
        errors=errors,
        quotes=(*find_quotes(run, signatures, came_up), *repeated_waits(run)),
        log_end=next((line.place for line in reversed(run.all) if line.prefix), None),
        warnings=(*warnings, *(note for source in sources for note in source.notes)),
        stacks=read_stacks(run),
        progress=read_progress(run),
        tried=read_tried(run.all, engine),
        enclosures=enclosures_in(sources),
        start_up=read_start_up(run),
    )


def _failing_run(lines: Lines, posts: set[int], anchor: Line | None) -> Lines:
    """Where a file holds several starts of the server, keep the one that ends in the error."""
    kept = [line for line in lines.all if line.post in posts]
    if anchor:
        starts = [
            line.order
            for line in lines.holding(STARTS)
            if line.source == anchor.source and line.text.startswith(STARTS)
        ]
        before = [order for order in starts if order < anchor.order]
        after = [order for order in starts if order > anchor.order]
        first = before[-1] - _BANNER_LINES if len(before) > 1 else 0
        last = max(after[0] - _BANNER_LINES, anchor.order) if after and before else kept[-1].order
        kept = [line for line in kept if line.source != anchor.source or first <= line.order <= last]
    return lines if len(kept) == len(lines.all) else Lines(kept)


def _failing_launch_first(found: list[Found], anchor: Line | None) -> list[Found]:
    """The failing command is the last one above the error."""
    above = [
        one
        for one in found
        if anchor and (place := one.launch.place) and place.source == anchor.source and place.line < anchor.number
    ]

    def written_out(launches: list[Found]) -> list[Found]:
        """A command that is named in passing gives way to one that is written out."""
        return [one for one in launches if sum(not is_variable(name) for name in one.launch.settings) > 1]

    servers = [one for one in written_out(found) if is_a_server(one.launch.command)]
    chosen = written_out(above)[-1:] or above[-1:] or servers[:1] or written_out(found)[:1] or found[:1]
    return [*chosen, *(one for one in found if one is not chosen[0])]


def _failing_dump_first(dumps: list[Dump], log: LogFacts, lines: Sequence[Line]) -> list[Dump]:
    if len(dumps) < 2:
        return dumps

    def doubts(dump: Dump) -> tuple[bool, bool, int, bool, bool]:
        start = dump.start.order
        lead_in = " ".join(line.text for line in lines[max(0, start - 8) : start])
        system = dump.environment().system
        return (
            dump.start.post > 0,
            not (dump.gpus is not None or dump.topology or len(dump.details.machine) > 2),  # typed, not printed
            len(_mismatches(system, log)),
            len(dump.fields) < 4,
            bool(_WORKING.search(lead_in)),
        )

    return sorted(dumps, key=doubts)


def _same_python(dumped: str | None, logged: Fact) -> bool:
    """A traceback's paths give only the minor version."""
    return f"{dumped}.".startswith(f"{logged.value}.")


def _same_vllm(dumped: str, logged: Fact) -> bool:
    """Either may be printed without its build tag."""
    return dumped.partition("+")[0] == (logged.value or "").partition("+")[0]


def _mismatches(system: System, log: LogFacts) -> list[str]:
    found = []
    python, vllm = system.python.value, system.package("vllm").value
    if log.python and python and not _same_python(python, log.python):
        found.append(f"Python {code(python)} in the dump, {code(log.python.value)} in the traceback")
    if log.vllm and vllm and not _same_vllm(vllm, log.vllm):
        found.append(f"vLLM {code(vllm)} in the dump, {code(log.vllm.value)} in the log")
    return found


def _warnings(
    environments: Sequence[Environment], launches: Sequence[Launch], log: LogFacts, anchor: Line | None
) -> list[str]:
    warnings = []
    main = environments[0]
    if mismatches := _mismatches(main.system, log):
        warnings.append(
            f"The dump comes from another environment than the log ({'; '.join(mismatches)}). The log wins."
        )
    if len(environments) > 1:
        warnings.append(f"The report has {len(environments)} environments; the one at {code(main.place)} is used.")
    if len(launches) > 1:
        warnings.append(
            f"The report has {len(launches)} launch commands; the one at {code(launches[0].place)} is used."
        )
    if launches and (unread := launches[0].unread_sentence):
        warnings.append(unread)
    if main.topology and not main.topology.complete and not main.system.from_our_collector:
        warnings.append("The topology matrix is cut short.")
    if anchor and anchor.post:
        warnings.append("The error is in a comment, so it may not come from the machine in the opening post.")
    return warnings


def _completed(environment: Environment, log: LogFacts) -> Environment:
    system = environment.system
    python, packages = system.python, dict(system.packages)
    if log.python and not _same_python(python.value, log.python):
        python = log.python
    dumped = system.package("vllm").value
    if log.vllm and parse_version(log.vllm.value) and not f"{dumped}+".startswith(f"{log.vllm.value}+"):
        if dumped and not _same_vllm(dumped, log.vllm):
            packages = {}  # the rest of the list describes that other environment too
        packages["vllm"] = log.vllm
    packages |= {name: fact for name, fact in log.packages.items() if name not in packages}
    return dataclasses.replace(environment, system=dataclasses.replace(system, python=python, packages=packages))


def _other_versions(environment: Environment, typed: Typed, log: LogFacts) -> list[str]:
    """A dump is often made later, or in another environment than the one that failed."""
    warnings = []
    for name, server in SERVERS.items():
        listed, said = environment.system.package(name), typed.versions.get(name, UNKNOWN)
        numbers = {release and release.release for release in (release_of(listed.value), release_of(said.value))}
        if len(numbers - {None}) > 1 and listed is not log.vllm and listed.place != said.place:
            warnings.append(
                f"The text names {server.title} {code(said.value)} at {code(said.place)}, and the dump "
                f"{code(listed.value)}. The dump's is used, but the error may come from the other."
            )
    return warnings


def _with_typed(environment: Environment, typed: Typed) -> Environment:
    system, versions = environment.system, dict(typed.versions)
    driver, python = versions.pop(DRIVER, None), versions.pop(PYTHON, None)
    is_more_exact = python and system.python.origin == "inferred" and _same_python(python.value, system.python)
    filled = dataclasses.replace(
        system,
        python=python if python and (system.python == UNKNOWN or is_more_exact) else system.python,
        packages=system.packages | {name: fact for name, fact in versions.items() if system.package(name) == UNKNOWN},
        driver=driver if driver and system.driver == UNKNOWN else system.driver,
        gpus=typed.gpus if system.gpus is None and environment.topology is None else system.gpus,
    )
    return dataclasses.replace(environment, system=filled)


def _inside(container: Container, environment: Environment, lines: Sequence[Line]) -> Environment:
    """Fill the gaps with what the container is given. A tag that is said to work is not the failing version."""
    system = environment.system
    tagged = {
        name: release
        for name in SERVERS
        if (release := container.release(name)).value and not is_said_to_work(str(release.value), lines)
    }
    filled = dataclasses.replace(
        system, packages=tagged | system.packages, details=container.details() | system.details
    )
    return dataclasses.replace(environment, system=filled)
