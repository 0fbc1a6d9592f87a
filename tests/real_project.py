"""The real vLLM as a repository that is made from its wheel, and served by a GitHub on loopback."""

import contextlib

from repositories import from_release, github

import diagtools
from diagtools.upstream.cache import cache_folder
from diagtools.upstream.environment.python_copy import python_copy

WORKER = "vllm/v1/worker/gpu_worker.py"
MESSAGE = "the worker has no room for its scratch page"
REPORT = f"vllm serve\nValueError: {MESSAGE}\n"
BREAKS = f"""
def _check(worker):
    raise ValueError({MESSAGE!r})
_init = Worker.init_device
def _init_device(worker):
    _init(worker)
    _check(worker)
Worker.init_device = _init_device
def _unused():
    return 1
"""


@contextlib.contextmanager
def real_project(tmp_path, monkeypatch, release="0.26.0"):
    """The cache keeps its environments, and gets a clone, runs and commits of its own."""
    diagtools.replay_launch("vllm serve --no-such-flag", release=f"vllm=={release}")
    repository = from_release(tmp_path / "upstream", python_copy("vllm", release, progress=False))
    repository.whole = (repository.folder / WORKER).read_text()
    usual, own = cache_folder() / "replay", tmp_path / "cache/replay"
    (own / "releases").mkdir(parents=True)
    for name in ("base", "bytecode", "environments", "pythons", "uv"):
        (usual / name).mkdir(exist_ok=True)
        (own / name).symlink_to(usual / name)
    monkeypatch.setenv("DIAGTOOLS_CACHE", str(own.parent))
    with github(repository, monkeypatch):
        yield repository
