"""`diagtools fetch`"""

from __future__ import annotations

import argparse
import json
import platform
import re
import sys
from pathlib import Path

from diagtools.analysis.matching.catalogue import all_failures
from diagtools.analysis.matching.failure import GpuScenario
from diagtools.tasks.bench.subjects import FLASHINFER
from diagtools.tasks.reproduce.plan import Plan
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import cache_folder, get_release, using_cache
from diagtools.upstream.gpu_wheels import Target, flashinfer_and_companions, get_wheel
from diagtools.util.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `diagtools fetch`."""
    parser.add_argument("ids", nargs="*", metavar="ID", help="default: every reproducer and timing")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--gpu", action="store_true", help="only what runs on a GPU")
    only.add_argument("--cpu", action="store_true", help="only what runs on a CPU")
    parser.add_argument("--python-version", metavar="3.X", help="that machine's Python (default: this one's)")
    parser.add_argument("--arch", choices=("x86_64", "aarch64"), help="that machine's processor (default: this one's)")
    parser.add_argument("--json", action="store_true", help="print JSON")


@using_cache()
def run(arguments: argparse.Namespace) -> int:
    """Download what the reproducers need, and list the cached files."""
    version = re.fullmatch(r"3\.(\d\d)(?:\.\d+)?", arguments.python_version or f"3.{sys.version_info[1]}")
    if version is None:
        raise InputError(f"--python-version takes a version such as 3.12, not {arguments.python_version!r}")
    arch = arguments.arch or {"arm64": "aarch64", "AMD64": "x86_64"}.get(platform.machine(), platform.machine())
    sources, wheels = _needed(arguments.ids, cpu=not arguments.gpu, gpu=not arguments.cpu)
    try:
        files = [Path(get_release(*release, progress=True).location) for release in sources]
        files += [get_wheel(*release, Target((3, int(version[1])), arch), progress=True) for release in wheels]
    except UnavailableError as lack:
        raise InputError(str(lack)) from lack
    sizes = {file.relative_to(cache_folder()).as_posix(): file.stat().st_size for file in files}
    if arguments.json:
        print(json.dumps({"kind": "fetch", "format": 1, "files": sizes}))
    elif not sizes:
        print("Nothing needs fetching for that.")
    else:
        print(*(f"{size / 1e6:6.1f} MB  {name}" for name, size in sizes.items()), sep="\n")
        print(f"{sum(sizes.values()) / 1e6:6.1f} MB in {cache_folder()}")
        print("Copy that folder to the other machine, and name it in DIAGTOOLS_CACHE there.")
    return 0


def _needed(ids: list[str], *, cpu: bool, gpu: bool) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """The releases whose Python files are needed, and those that are needed whole."""
    sources = set()
    wheels = set(flashinfer_and_companions(FLASHINFER).items() if gpu and not ids else ())
    for on_gpu, is_wanted in ((False, cpu), (True, gpu)):
        if not is_wanted:
            continue
        plan = Plan.checked(ids or [failure.id for failure in all_failures()], gpu=on_gpu, quick=True)
        for failure in plan.failures:
            if plan.replays(failure) or (on_gpu and not isinstance(plan.scenario(failure), GpuScenario)):
                continue
            for name, version in (release for _, releases in plan.paths(failure) for release in releases.items()):
                if on_gpu and name == "flashinfer-python":
                    wheels.update(flashinfer_and_companions(version).items())
                else:
                    sources.add((name, version))
    return sorted(sources), sorted(wheels)
