"""`diagtools failures ID --new FOLDER --from REPORT`, and `--against`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence

from diagtools.analysis.matching.catalogue import also_loading, get_failure
from diagtools.cli.printing import tell, terminal
from diagtools.cli.reading import read_report, tell_what_was_hidden
from diagtools.cli.shared_flags import WORKLOAD_FLAGS
from diagtools.output.views.render.blocks import Block, Items, Paragraph
from diagtools.tasks.backlog.entries import PAGE, Entry, list_entries
from diagtools.tasks.new_failure.claims import claims_among
from diagtools.tasks.new_failure.error_marks import Marks, marks_of
from diagtools.tasks.new_failure.failure_files import example_text, readme_text, rule_text, subject_of
from diagtools.tasks.new_failure.proven_launch import Proof, prove
from diagtools.tasks.new_failure.skeleton import commands_to_try, new_folder, write_folder
from diagtools.tasks.replay.model.launch_models import checked_model_folder
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.triage.diagnose import diagnose
from diagtools.util.errors import InputError
from diagtools.util.text import code, listing

_CLAIMS_SHOWN = 100


def make_from_report(arguments: argparse.Namespace) -> int:
    """Make a failure from a solved report. The status is 1 if its rule does not know its own example."""
    # Whatever can be refused comes before the replays, which take minutes.
    folder = new_folder(arguments.id, arguments.new)
    checked_model_folder(arguments.model_dir)
    entries = None if arguments.against is None else list_entries(arguments.against)
    read = read_report(arguments)
    tell_what_was_hidden(read)
    report = read.diagnosis.report
    marks = marks_of(read.diagnosis)
    if known := read.diagnosis.explanation:
        tell(f"Note: the known failure {known.id} already explains this report.")
    example = example_text(report, marks)
    proof = Proof(why_not="none has been written")
    if not arguments.no_replay:
        assert read.redactor
        options = Options(**{name: getattr(arguments, name) for name in ("model_dir", *WORKLOAD_FLAGS)})
        proof = prove(read.diagnosis, example, options, read.redactor)
    links = [page[0] for name in arguments.files if (page := PAGE.match(name))]
    texts = {
        "rule.py": rule_text(arguments.id, report, marks, proof, links),
        "README.md": readme_text(arguments.id, marks, proof, links),
        "example.txt": example,
    }
    write_folder(folder, {name: text.encode(errors="replace") for name, text in texts.items()} | proof.files)
    print(f"Made {folder}.\n{terminal().blocks(_what_was_made(marks, proof))}")
    with also_loading(folder):
        if arguments.id not in diagnose(example).failure_ids:
            print("Its rule does not match its own example. Mend the signature in rule.py.")
            return 1
        if entries:
            own = set(map(os.path.realpath, arguments.files))
            _print_claims(arguments.id, [one for one in entries if os.path.realpath(one.path or "") not in own])
    to_read = listing(["example.txt", *(name for name in proof.files if "/" not in name)])
    print(f"\nRead {to_read} before you share it. Write the cause and the advice in rule.py, and try it:\n")
    print(*commands_to_try(arguments.id, folder, has_reproducer=bool(proof.scenario)), sep="\n")
    print(f"  diagtools failures {arguments.id} --against FOLDER-OF-REPORTS")
    return 0


def try_against(arguments: argparse.Namespace) -> int:
    """List the reports that a known failure's rule claims."""
    if not arguments.id or arguments.json or arguments.example:
        raise InputError("--against takes a failure's id, and neither --json nor --example; `backlog` has --json")
    _print_claims(get_failure(arguments.id).id, list_entries(arguments.against))
    return 0


def _what_was_made(marks: Marks, proof: Proof) -> list[Block]:
    said = [f"Its signature is {code(marks.pattern, 400)}."]
    if marks.site:
        line = f", at {code(marks.site.code)}" if marks.needs_its_site else ""
        said.append(f"Its crash site is {code(marks.site.function)}{line}.")
    if scenario := proof.scenario:
        said.append(
            f"Its {subject_of(scenario)} fails on {scenario.package} {scenario.broken}, and works on {scenario.fixed}."
        )
    else:
        said.append(f"It has no reproducer: {proof.why_not}.")
    return [Items(said)]


def _print_claims(failure_id: str, entries: Sequence[Entry]) -> None:
    claims, unreadable = claims_among(entries, failure_id) if entries else ([], 0)
    lines = []
    for claim in claims[:_CLAIMS_SHOWN]:
        versions = "".join(f", {name} {code(version, 40)}" for name, version in claim.versions.items())
        others = f" It is also {listing(map(code, claim.others))}." if claim.others else ""
        lines.append(f"{code(claim.source)} ({claim.confidence}{versions}): {code(claim.error, 120)}{others}")
    if len(claims) > _CLAIMS_SHOWN:
        lines.append(f"And {len(claims) - _CLAIMS_SHOWN:,} more, which `diagtools backlog --json` lists.")
    unread = f" {unreadable:,} more could not be read." if unreadable else ""
    count = Paragraph(f"The rule claims {len(claims):,} of the {len(entries) - unreadable:,} reports.{unread}")
    print(f"\n{terminal().blocks([count, Items(lines)])}")
