"""Whom a project's CODEOWNERS names for a file."""

from __future__ import annotations

import functools

from codeowners import CodeOwners

from diagtools.engines.engine import Engine
from diagtools.tasks.leads.leads import Owner

_parsed = functools.lru_cache(8)(CodeOwners)


def code_owners(codeowners: str, project: Engine, file: str) -> list[Owner]:
    """Return the users and teams of a file, which is named from its package on. Mail addresses are left out."""
    named = _parsed(codeowners).of(f"{project.source_folder}{file}")
    return [Owner(project.package, name, "codeowners", file) for kind, name in named if kind != "EMAIL"]
