"""The pages of a snapshot, a check, a comparison and a cluster."""

from __future__ import annotations

from diagtools.analysis.health import observations
from diagtools.facts import fields
from diagtools.facts.report import Report
from diagtools.output.views import decision_section, triage_page, words
from diagtools.output.views.backlog_page import backlog_page
from diagtools.output.views.blocks import Block, Folded, Heading, Items, Paragraph, Table, Verbatim
from diagtools.output.views.leads_page import TITLE, leads_page, leads_text
from diagtools.output.views.snapshot_dump import to_dump
from diagtools.output.views.terminal import Terminal
from diagtools.output.views.timing_page import timing_page
from diagtools.tasks.backlog.backlog import Backlog
from diagtools.tasks.bench.timing import Timing
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.machine.check import Check
from diagtools.tasks.machine.cluster import Cluster
from diagtools.tasks.machine.comparison import Comparison, Difference
from diagtools.tasks.machine.snapshot import Snapshot
from diagtools.tasks.result import Result
from diagtools.util.text import code, listing

_ROWS_SHOWN = 60
_OVERVIEW = ("driver", "driver_cuda", "torch_cuda", "flashinfer_nvcc", "python", "shm_size_mib")


def title_of(result: Result) -> str:
    titles = {
        Snapshot: "System snapshot",
        Check: "Check before launch",
        Comparison: "Comparison",
        Cluster: "Ray cluster",
        Timing: "Timings",
        Backlog: "Backlog",
        Leads: TITLE,
    }
    return titles[type(result)]


def page(result: Result, *, brief: bool = False) -> list[Block]:
    """`brief` is for a terminal, which can neither fold nor draw."""
    if isinstance(result, Snapshot):
        return _snapshot(result)
    if isinstance(result, Timing):
        return timing_page(result, brief=brief)
    if isinstance(result, Leads):
        return leads_page(result, brief=brief)
    if isinstance(result, Backlog):
        return backlog_page(result, brief=brief)
    if isinstance(result, Check):
        return _check(result, brief)
    if isinstance(result, Cluster):
        return _cluster(result, brief)
    assert isinstance(result, Comparison)
    return _comparison(result)


def as_text(result: Result, terminal: Terminal | None = None) -> str:
    if isinstance(result, Snapshot):
        return to_dump(result._report, result._printed, result._version)
    if isinstance(result, Leads):
        return leads_text(result, terminal or Terminal())
    return (terminal or Terminal()).blocks(page(result, brief=True))


def _snapshot(snapshot: Snapshot) -> list[Block]:
    report = snapshot._report
    system = report.system
    facts = {"vLLM": system.package("vllm"), "FlashInfer": system.package("flashinfer-python")}
    facts |= {"torch": system.package("torch"), **{fields.MACHINE[key].label: system.fact(key) for key in _OVERVIEW}}
    rows = [
        [name, code(fact.value) if fact.value else f"{'none' if fact.gap else 'unknown'}: {code(fact.note)}"]
        for name, fact in facts.items()
    ]
    return [
        *(Paragraph(seen.text, "Problem." if seen.is_problem else "Note.") for seen in observations(report)),
        Table(["", "Value"], [["GPUs", words.gpus(report)], *rows]),
        *triage_page.topology_of(report),
        Folded("The whole dump", [Verbatim(as_text(snapshot))]),
    ]


def _check(check: Check, brief: bool) -> list[Block]:
    report = check._report
    problems = [seen.text for seen in check._observations if seen.is_problem]
    seen_for_sure = {seen.covered_by for seen in check._all_observations if seen.is_problem}
    risks = sum(finding.risk_only and finding.id not in seen_for_sure for finding in check._findings)
    count = len(problems) + len(check._findings) - risks
    judged = bool(report.system.package("vllm").value)
    if count:
        verdict = f"{count} problem{'s' * (count > 1)} found."
    elif not judged:
        verdict = "Not judged."
    else:
        verdict = "No problem found." if report.launches else "The machine and its packages look fine."
    verdict += f" {risks} risk{'s' * (risks > 1)} to know of." * bool(risks)
    if not judged:
        told = "Without vLLM, the known failures could not be looked for."
    elif report.launches:
        told = "Checked: this machine, its packages and the command."
    else:
        told = "No command was given, so no launch was checked."
    blocks: list[Block] = [
        Paragraph(told, verdict, "bad" if count else "good" if judged and report.launches else "plain"),
        Paragraph(words.machine(report)),
    ]
    for finding in check._findings:
        blocks += triage_page.prediction(finding)
    if problems:
        blocks += [Heading("Problems", 3), Items(problems)]
    if check._decisions:
        chosen = (
            [Items(decision_section.in_brief(check._decisions))]
            if brief
            else decision_section.section(check._decisions)
        )
        blocks += [Heading("What vLLM will choose", 3 if brief else 2), *chosen]
    if check._possible:
        hint = " Add `-- vllm serve ...` to settle it." * (not report.launches)
        blocks += [
            Heading("Not ruled out", 3),
            Paragraph(f"These releases have the failure, but a condition is unknown.{hint}"),
            Items([f"{code(found.id)}, if: {'; '.join(found.unknown)}." for found in check._possible]),
        ]
    if notes := [seen.text for seen in check._observations if not seen.is_problem]:
        blocks += [Heading("Notes", 3), Items(notes)]
    return blocks + (
        [] if brief or not report.topology else [Heading("NVLink topology", 3), *triage_page.topology_of(report)]
    )


def _comparison(comparison: Comparison) -> list[Block]:
    differences, names = comparison.differences, [code(name, 40) for name in comparison.sources]
    leads = [difference for difference in differences if difference.bears_on]
    verdict = f"{len(differences) or 'No'} difference{'s' * (len(differences) != 1)}."
    if not differences and not comparison.same:
        verdict = "Nothing to compare: no fact is stated by every side."
    told = f"Facts that agree: {comparison.same}. Facts that some side does not state: {len(comparison.one_sided)}."
    blocks: list[Block] = [Paragraph(told, verdict)]
    for name, findings in zip(names, comparison.findings, strict=True):
        if findings:
            blocks.append(
                Paragraph(f"{name} has {listing(f'{code(id)} ({code(how)})' for id, how in findings.items())}.")
            )

    # Sides that agree throughout share a column, or a cluster would not fit.
    alike: dict[tuple[str | None, ...], list[int]] = {}
    for side in range(len(names)):
        alike.setdefault(tuple(row.values[side] for row in differences), []).append(side)
    columns = {sides[0]: _named([names[side] for side in sides]) for sides in alike.values()}

    def cell(value: str | None) -> str:
        return "not stated" if value is None else code(value, 120)

    def table(rows: list[Difference]) -> list[Block]:
        cells = [
            [code(row.label, 60), *(cell(row.values[side]) for side in columns)]
            + [", ".join(map(code, row.bears_on))] * bool(row.bears_on)
            for row in rows[:_ROWS_SHOWN]
        ]
        more = [Paragraph(f"{len(rows) - _ROWS_SHOWN} more are in the JSON.")] * (len(rows) > _ROWS_SHOWN)
        return [Table(["", *columns.values(), *["Bears on"] * bool(rows[0].bears_on)], cells), *more]

    if leads:
        blocks += [Heading("Differences that bear on a known failure", 3), *table(leads)]
    if others := [difference for difference in differences if not difference.bears_on]:
        blocks += [Heading("Other differences" if leads else "Differences", 3), *table(others)]
    return blocks


def _named(names: list[str]) -> str:
    return listing(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more"


def _cluster(cluster: Cluster, brief: bool) -> list[Block]:
    comparison, odd = cluster._comparison, cluster._odd
    if comparison is None:
        verdict = Paragraph("Fewer than two nodes gave a snapshot.", "Nothing to compare.")
    elif odd:
        basis = f"With two nodes, {code(comparison.sources[0])} is taken as the norm." * (len(comparison.sources) == 2)
        verdict = Paragraph(basis, f"The odd one{'s' * (len(odd) > 1)} out: {listing(map(code, odd))}.")
    else:
        verdict = Paragraph(f"{listing(map(code, comparison.sources))} agree.", "No odd one out.")
    reports: dict[str, Report] = {name: snapshot._report for name, snapshot in cluster._snapshots.items()}
    rows = [
        [
            code(node.name) + " (head)" * node.head,
            code(node.id),
            words.machine(reports[node.name]) if node.snapshot else f"No snapshot: {code(node.error)}",
        ]
        for node in cluster.nodes
    ]
    blocks: list[Block] = [verdict, Table(["Node", "Ray id", "Machine"], rows)]
    if problems := [
        f"{code(n)}: {s.text}" for n, report in reports.items() for s in observations(report) if s.is_problem
    ]:
        blocks += [Heading("Problems", 3), Items(problems)]
    blocks += _comparison(comparison)[1:] if comparison else []
    for name, snapshot in () if brief else cluster._snapshots.items():
        blocks.append(Folded(f"The dump of {code(name)}", [Verbatim(as_text(snapshot))]))
    return blocks
