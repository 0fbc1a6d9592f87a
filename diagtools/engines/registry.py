"""The one list of engines, and the forms in which other modules need it."""

import re

from diagtools.engines.engine import Engine, Project, Server
from diagtools.engines.flashinfer import FLASHINFER
from diagtools.engines.sglang import SGLANG
from diagtools.engines.vllm import VLLM

# An engine comes before those that it may import. So where several show in a report, the first is the one that ran.
ENGINES = (SGLANG, VLLM, FLASHINFER)

# By name, the most common first: a machine that has several installed is taken to run the first.
SERVERS = {engine.name: engine for engine in reversed(ENGINES) if isinstance(engine, Server)}
ENGINE_MODULES = tuple(engine.name for engine in ENGINES)
REPOSITORIES = {engine.package: engine.repository for engine in ENGINES}
ANY_SERVER = "|".join(SERVERS)  # for a pattern
ANY_ENGINE = "|".join(ENGINE_MODULES)
# The versions that say the most about an environment.
MAIN_PACKAGES = (*SERVERS, FLASHINFER.package, "torch")

_TRITON = Project(name="triton", package="triton", title="Triton", oldest_swept="3.3.0")
# By package. Nothing outside this table is ever fetched as source.
PROJECTS = {project.package: project for project in (*SERVERS.values(), *ENGINES, _TRITON)}
TITLES = {package: project.title for package, project in PROJECTS.items()}


def engine_named(words: str) -> Engine | None:
    """Return the engine that `OWNER/REPO`, its URL or its plain name stands for."""
    name = re.sub(r"^(?:https?://)?github\.com/|(?:\.git)?/*$", "", words.strip().lower())
    return next((engine for engine in ENGINES if name in (engine.repository, engine.name)), None)
