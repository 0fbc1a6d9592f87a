"""Arguments and exit statuses. A command's code is imported only when it is chosen."""

from __future__ import annotations

import argparse
import atexit
import contextlib
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from diagtools._version import __version__
from diagtools.util.errors import InputError
from diagtools.util.text import printable

BAD_INPUT, BROKEN_PIPE = 2, 141
_ENDED_BY_A_SIGNAL = 128  # plus its number, as in a shell


class _TerminatedError(KeyboardInterrupt):
    """Whatever cleans up after Ctrl-C must do so after SIGTERM too."""


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _take_over_the_process()
    parser = _parser()
    arguments, unknown = parser.parse_known_args(argv)
    arguments.for_jupyter = [word for word in unknown if word != "--"]
    if unknown and arguments.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        if sys.stdout is None:
            raise InputError("standard output is closed")
        status: int = importlib.import_module(f"diagtools.cli.commands.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except InputError as error:
        return _stop(str(error), BAD_INPUT)
    except _TerminatedError:
        return _stop("terminated", _ENDED_BY_A_SIGNAL + signal.SIGTERM)
    except KeyboardInterrupt:
        return _stop("interrupted", _ENDED_BY_A_SIGNAL + signal.SIGINT)
    except OSError as error:
        _drop_what_cannot_be_written()
        if isinstance(error, BrokenPipeError):
            return BROKEN_PIPE
        # Files that we open are explained where they are opened, so one with no name is as a rule standard output.
        return _stop(f"{error.filename or 'cannot write'}: {(error.strerror or str(error)).lower()}", BAD_INPUT)
    return status


def _take_over_the_process() -> None:
    def terminate(number: int, frame: object) -> None:
        raise _TerminatedError

    gc.set_threshold(200_000)  # most of what it makes is modules, which never die
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, terminate)
    if sys.stderr is None:  # print() would send progress to standard output
        sys.stderr = io.StringIO()


def _stop(reason: str, status: int) -> int:
    with contextlib.suppress(OSError):
        print("diagtools:", " ".join(printable(reason).splitlines()), file=sys.stderr)
    return status


def _drop_what_cannot_be_written() -> None:
    """Else Python tries again as it exits, and prints a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="diagtools", description="Triage vLLM and FlashInfer bug reports.")
    parser.add_argument("--version", action="version", version=f"diagtools {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    triage = command("triage", "name the known failure in a pasted report")
    triage.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="the parts of one report: files, archives or an issue's URL; - is standard input",
    )
    triage.add_argument("--reproduce", action="store_true", help="run each finding's broken and fixed path")
    triage.add_argument("--source", action="store_true", help="fetch the crashing code, and see if it changed since")
    triage.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a fact that the report lacks")

    reproduce = command("reproduce", "run a known failure on released upstream code")
    reproduce.add_argument("ids", nargs="*", metavar="ID", help="as listed by `diagtools failures`")
    reproduce.add_argument("--all", action="store_true", help="every failure that has a reproducer")
    probe = reproduce.add_mutually_exclusive_group()
    probe.add_argument("--release", action="append", default=[], metavar="PACKAGE==X", help="probe this release")
    probe.add_argument("--installed", action="store_true", help="probe the files of your own build")
    probe.add_argument("--sweep", action="store_true", help="probe every release")

    bench = command("bench", "time the kernels behind the known failures on this machine's GPUs")
    bench.add_argument("names", nargs="*", metavar="NAME", help="attention-pages, view-vs-to or allreduce-rmsnorm")
    bench.add_argument("--cpu-ranks", type=int, metavar="N", help="try the all-reduce harness on N gloo ranks")

    record = command("record", "run the timings and GPU reproducers, and save them as recordings")
    record.add_argument("folder", metavar="FOLDER", help="in a checkout, diagtools/tasks/recorded")
    record.add_argument("ids", nargs="*", metavar="ID", help="default: every timing and GPU reproducer")
    for runs in (reproduce, bench, record):
        runs.add_argument("--python", metavar="PATH", help="the environment to inspect and to run in")
    for runs in (triage, reproduce):
        runs.add_argument("--gpu", action="store_true", help="reproduce with FlashInfer's real kernels")
    for runs in (triage, reproduce, record):
        runs.add_argument("--allow-gpu-fault", action="store_true", help="also run a real crash, which logs an Xid")

    fetch = command("fetch", "fill the cache ahead, for a machine with no network")
    fetch.add_argument("ids", nargs="*", metavar="ID", help="default: every reproducer and timing")
    only = fetch.add_mutually_exclusive_group()
    only.add_argument("--gpu", action="store_true", help="only what runs on a GPU")
    only.add_argument("--cpu", action="store_true", help="only what runs on a CPU")
    fetch.add_argument("--python-version", metavar="3.X", help="that machine's Python (default: this one's)")
    fetch.add_argument("--arch", choices=("x86_64", "aarch64"), help="that machine's processor (default: this one's)")
    fetch.add_argument("--json", action="store_true", help="print JSON")

    collect = command("collect", "describe this machine, in the layout of vLLM's collect_env")
    collect.add_argument("--ray", action="store_true", help="each node of the running Ray cluster")
    check = command("check", "say what a launch here would run into, without running it")
    check.add_argument("launch", nargs=argparse.REMAINDER, metavar="-- vllm serve ...", help="the command to judge")
    for live in (collect, check):
        live.add_argument("--quick", action="store_true", help="do not import torch or the engine")
        live.add_argument("--python", metavar="PATH", help="inspect this environment; nothing is installed into it")
        live.add_argument("--time-limit", type=float, metavar="SECONDS", help="default: 30, or 15 with --quick")

    diff = command("diff", "compare snapshots or pasted reports")
    diff.add_argument("files", nargs="+", metavar="FILE", help="one for each machine; - is standard input")

    backlog = command("backlog", "triage many reports, and group the duplicates")
    backlog.add_argument("reports", metavar="DIR", help="a folder of reports, or the JSON of `gh issue list`")
    backlog.add_argument("-j", "--jobs", type=int, metavar="N", help="default: one for each core")

    for results in (triage, reproduce, bench, collect, check, diff, backlog):
        results.add_argument("--json", action="store_true", help="print JSON")
        results.add_argument("-o", "--output", metavar="OUT", help="also write OUT.ipynb (executed), .html or .md")
        results.add_argument("--no-redact", action="store_true", help="keep secrets, user names and hosts")
    for runs in (triage, reproduce, bench, record):
        runs.add_argument(
            "--time-limit", type=float, metavar="SECONDS", help="for each run (default: 60, or 900 on a GPU)"
        )

    redact = command("redact", "replace secrets, names and addresses in a log or a notebook")
    redact.add_argument("file", metavar="FILE", help="it is never changed; - is standard input")
    redact.add_argument("-o", "--output", metavar="OUT", help="write here, and not to standard output")

    lab = command("lab", "open a copy of the notebooks in JupyterLab, which gets any other flags")
    lab.add_argument("--folder", default="diagtools-notebooks", help="where the copy goes (default: %(default)s)")
    lab.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")

    failures = command("failures", "list the known failures, or explain one")
    failures.add_argument("id", nargs="?", metavar="ID")
    failures.add_argument("--json", action="store_true", help="print JSON")
    failures.add_argument("--example", action="store_true", help="print that failure's example report")
    failures.add_argument("--new", metavar="FOLDER", help="make the skeleton of a failure called ID in this folder")
    return parser
