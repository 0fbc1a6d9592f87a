import pytest
from repositories import toy_project

from diagtools.tasks.replay.confined_run import why_no_sandbox


@pytest.fixture
def project(offline, monkeypatch, tmp_path):
    """A toy vLLM's repository. Its `toy` has the environment of each run."""
    pytest.importorskip("uv")
    if cause := why_no_sandbox():
        pytest.skip(cause)
    repository, toy = toy_project(tmp_path, monkeypatch)
    repository.toy = toy
    return repository
