"""Choose the command, and turn its errors into exit statuses. Only the chosen command's code is imported."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import signal
import sys
import threading
from collections.abc import Sequence

from diagtools._version import __version__
from diagtools.cli.lost_reader import drop_what_cannot_be_written, surviving_the_reader
from diagtools.util.errors import InputError
from diagtools.util.text import printable

# Each has a file in `commands/`.
_COMMANDS = {
    "triage": "name the failure in a report, or investigate it",
    "replay": "run a report's launch on simulated GPUs, on any commit or pull request",
    "reproduce": "run a known failure on released upstream code",
    "bench": "time the kernels behind the known failures on this machine's GPUs",
    "record": "run the timings and GPU reproducers, and save them as recordings",
    "fetch": "fill the cache ahead, for a machine with no network",
    "cache": "show what the cache holds, or empty it",
    "collect": "describe this machine, in the layout of vLLM's collect_env",
    "stacks": "dump a live engine's processes with py-spy, and say where its ranks wait",
    "check": "say what a launch would run into, without running it",
    "diff": "compare snapshots or pasted reports",
    "backlog": "sort many reports by their next action, and group the duplicates",
    "index": "keep a local index of a project's commits, pull requests and issues",
    "redact": "replace secrets, names and addresses in a log or a notebook",
    "lab": "open a copy of the notebooks in JupyterLab, which gets any other flags",
    "failures": "list the known failures, explain one, or make one from a report",
}
_VERBOSE = "log each step on standard error"
BAD_INPUT, BROKEN_PIPE = 2, 141
_ENDED_BY_A_SIGNAL = 128  # plus its number, as in a shell


class _TerminatedError(KeyboardInterrupt):
    """Whatever cleans up after Ctrl-C must do so after SIGTERM too."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Without `argv`, the arguments are those of this process."""
    if argv is None:
        _take_over_the_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        arguments = _parse(sys.argv[1:] if argv is None else argv)  # it imports the command, which Ctrl-C may stop
        writes_files = bool(getattr(arguments, "output", None)) or arguments.command == "record"
        if sys.stdout is None and not writes_files:
            raise InputError("standard output is closed")
        with surviving_the_reader(also_of_stdout=writes_files):
            status = _run(arguments)
        if sys.stdout:
            sys.stdout.flush()
    except InputError as error:
        return _stop(str(error), BAD_INPUT)
    except _TerminatedError:
        return _stop("terminated", _ENDED_BY_A_SIGNAL + signal.SIGTERM)
    except KeyboardInterrupt:
        return _stop("interrupted", _ENDED_BY_A_SIGNAL + signal.SIGINT)
    except OSError as error:
        drop_what_cannot_be_written(sys.stdout)
        if isinstance(error, BrokenPipeError):
            return BROKEN_PIPE
        # Files that we open are explained where they are opened, so one with no name is as a rule standard output.
        return _stop(f"{error.filename or 'cannot write'}: {(error.strerror or str(error)).lower()}", BAD_INPUT)
    return status


def _take_over_the_process() -> None:
    def terminate(number: int, frame: object) -> None:
        raise _TerminatedError

    def stop_later(ignored: sys.UnraisableHookArgs) -> None:
        # Python ignores an exception in a finalizer or in a fork's hook. A signal that lands there must still stop us.
        if issubclass(ignored.exc_type, KeyboardInterrupt):
            number = signal.SIGTERM if ignored.exc_type is _TerminatedError else signal.SIGINT
            threading.Timer(0.05, os.kill, (os.getpid(), number)).start()
        else:
            sys.__unraisablehook__(ignored)

    sys.unraisablehook = stop_later
    # Where JupyterLab is installed, importing nbformat builds these parsers of IRIs. That adds half again to the
    # time of each `-o OUT.ipynb`. They are optional, and a notebook's schema has no IRI.
    sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]
    signal.signal(signal.SIGTERM, terminate)


def _stop(reason: str, status: int) -> int:
    with surviving_the_reader(also_of_stdout=False):
        print("diagtools:", " ".join(printable(reason).splitlines()), file=sys.stderr)
    return status


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="diagtools", description="Triage vLLM, SGLang and FlashInfer bug reports.")
    parser.add_argument("--version", action="version", version=f"diagtools {__version__}")
    parser.add_argument("--verbose", action="store_true", help=_VERBOSE)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    chosen = next((word for word in words if not word.startswith("-")), None)
    for name, purpose in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"diagtools.cli.commands.{name}")
            module.add_arguments(command)
            # With no default, so that it does not undo a `--verbose` before the command.
            command.add_argument("--verbose", action="store_true", default=argparse.SUPPRESS, help=_VERBOSE)
            command.set_defaults(run=module.run)
    arguments, unknown = parser.parse_known_args(words)
    if "other_flags" in arguments:  # the command passes them on
        arguments.other_flags = [word for word in unknown if word != "--"]
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments


def _run(arguments: argparse.Namespace) -> int:
    if not arguments.verbose:
        return int(arguments.run(arguments))
    from diagtools.cli.verbose import logging_to_stderr

    with logging_to_stderr(redact=not getattr(arguments, "no_redact", False)):
        return int(arguments.run(arguments))
