"""The flags that several commands have."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace, _ActionsContainer

WORKLOAD_FLAGS = ("request", "say", "client", "script")
INVESTIGATION_FLAGS = ("model_dir", "draft_dir", "git")
# Those that `add_replay_flags` adds, as a replay's options name them.
REPLAY_FLAGS = (
    *("model_dir", "draft_dir", "release", "on", "git", "flashinfer"),
    *("pr", "patch", "find_fix", "find_cause", "shrink"),
    *WORKLOAD_FLAGS,
)


def add_report_arguments(parser: ArgumentParser, name: str) -> None:
    """Add the files of one report, which the usage calls `name`, and `--set`."""
    parser.add_argument(
        "files",
        nargs="+",
        metavar=name,
        help="the parts of one report: files, archives or an issue's URL; - is standard input",
    )
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a fact that the report lacks")


def add_replay_flags(parser: ArgumentParser) -> None:
    """Add the flags of a command that replays a report."""
    parser.add_argument("--model-dir", metavar="DIR", help="the model's JSON files, in place of the Hugging Face hub")
    parser.add_argument("--draft-dir", metavar="DIR", help="the same for the draft model of speculative decoding")
    parser.add_argument("--release", metavar="PACKAGE==X", help="replay on this release, and not on the report's")
    for flag, name, words in (
        ("--on", "REVISION", "a release, a commit, a branch, pr/N or a checkout's folder; several are compared"),
        ("--git", "DIR", "a clone of the engine or of FlashInfer, in place of fetching; it is only read"),
        ("--pr", "N", "run before and after this pull request; several go in one table"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=name, help=words)
    parser.add_argument("--patch", metavar="FILE", help="run before and after this diff, on the first revision")
    parser.add_argument("--flashinfer", metavar="REVISION", help="in place of the FlashInfer that the engine pins")
    parser.add_argument("--find-fix", action="store_true", help="look for the release, the commit and a workaround")
    parser.add_argument("--find-cause", action="store_true", help="look for the commit that broke the launch")
    parser.add_argument("--shrink", action="store_true", help="look for the smallest launch that fails in the same way")
    add_workload_flags(parser)


def add_workload_flags(parser: _ActionsContainer) -> None:
    """Add the flags that say what a started engine is given to do."""
    parser.add_argument("--request", metavar="FILE", help="a curl command or JSON, in place of the report's requests")
    parser.add_argument("--say", metavar="TEXT", help="what the simulated model writes")
    for flag, where in (("--client", "against the started launch"), ("--script", "in place of the launch")):
        parser.add_argument(flag, metavar="FILE|N", help=f"run this Python, or the report's block N, {where}")


def input_files(arguments: Namespace) -> list[str]:
    """Return the report's files and the others that are read, none of which an output may overwrite."""
    return [*arguments.files, *filter(None, (arguments.patch, arguments.request, arguments.client, arguments.script))]


def add_result_flags(parser: ArgumentParser, other_formats: str = ".html or .md") -> None:
    """Add the flags of a command that gives a result."""
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("-o", "--output", metavar="OUT", help=f"also write OUT.ipynb (executed), {other_formats}")
    parser.add_argument("--no-redact", action="store_true", help="keep secrets, user names and hosts")


def add_machine_flags(parser: ArgumentParser) -> None:
    """Add the flags of a command that inspects this machine."""
    parser.add_argument("--quick", action="store_true", help="do not import torch or the engine")
    parser.add_argument("--python", metavar="PATH", help="inspect this environment; nothing is installed into it")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="default: 30, or 15 with --quick")


def add_python_flag(parser: ArgumentParser) -> None:
    """Add `--python` to a command that runs upstream's code."""
    parser.add_argument("--python", metavar="PATH", help="the environment to inspect and to run in")


def add_gpu_flag(parser: ArgumentParser) -> None:
    """Add `--gpu` to a command that runs reproducers."""
    parser.add_argument("--gpu", action="store_true", help="reproduce with FlashInfer's real kernels")


def add_gpu_fault_flag(parser: ArgumentParser) -> None:
    """Add `--allow-gpu-fault` to a command that can run reproducers on a GPU."""
    parser.add_argument("--allow-gpu-fault", action="store_true", help="also run a real crash, which logs an Xid")


def add_run_time_limit(parser: ArgumentParser, more_help: str = "") -> None:
    """Add `--time-limit` to a command that runs upstream's code."""
    parser.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help=f"for each run (default: 60, or 900 on a GPU){more_help}"
    )
