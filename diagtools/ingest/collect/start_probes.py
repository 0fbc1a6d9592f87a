"""Start the slow probes, which run side by side."""

from __future__ import annotations

import sys

from diagtools.engines.registry import SERVERS
from diagtools.ingest.collect.probe_processes import Children
from diagtools.util.errors import checked_time_limit
from diagtools.util.interpreters import find_python

_SECONDS, _QUICK_SECONDS = 30.0, 15.0


def time_limit_of(given: float | None, *, quick: bool) -> float:
    """Return the time limit that was given, or else the default."""
    return checked_time_limit(given) or (_QUICK_SECONDS if quick else _SECONDS)


class Probes:
    """The four probes of a snapshot. Making it starts them."""

    def __init__(self, children: Children, *, quick: bool, python: str | None) -> None:
        self.named_python, self.seconds = python, children.seconds
        self.python = find_python(python) if python else sys.executable
        ours = [sys.executable]
        # -B, so that not even bytecode is written into another environment.
        theirs = [self.python, "-B"] if python else ours
        modules = [",".join((name, *server.compiled_modules)) for name, server in SERVERS.items()]
        self.imports = None if quick else children.probe(theirs, "imports", *modules)
        self.cuda = children.probe(ours, "cuda")
        self.nvml = children.probe(ours, "nvml")
        self.packages = children.probe(theirs, "packages", *SERVERS)
