"""`diagtools index`"""

from __future__ import annotations

import argparse
from pathlib import Path

from diagtools.cli.printing import tell
from diagtools.tasks.index.update_index import engine_of_repository, update_index
from diagtools.upstream.tracker.index_file import index_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools index`."""
    parser.add_argument("repository", metavar="OWNER/REPO", help="such as vllm-project/vllm")
    about_file = "JSON lines in the shape of GitHub's REST list of issues, in place of GitHub"
    parser.add_argument("--from", dest="export", type=Path, metavar="FILE", help=about_file)
    parser.add_argument("--git", type=Path, metavar="DIR", help="a clone or a bare git folder, in place of cloning")


def run(arguments: argparse.Namespace) -> int:
    """Update the index and say what it holds. The status is 1 if GitHub could not be read to the end."""
    engine = engine_of_repository(arguments.repository)
    held = update_index(engine, arguments.git, arguments.export, progress=True)
    path = index_path(engine)
    pulls = f"{held.pull_requests:,} merged and {held.open_pull_requests:,} open pull requests"
    counts = f"{held.commits:,} commits, {pulls}, {held.issues:,} issues"
    print(f"{engine.repository}: {counts}")
    if arguments.git:
        print(f"Read as its main branch: {held.main_branch}")
    if held.new_items is not None:
        print(f"New or changed: {held.new_commits:,} commits, and {held.new_items:,} issues and pull requests")
    print(f"{path} ({path.stat().st_size / 1e6:,.0f} MB)", flush=True)
    if held.problem:
        tell(
            f"Not complete: {held.problem}. `triage --source` uses what was read, and the next run goes on from there."
        )
    return int(held.problem is not None)
