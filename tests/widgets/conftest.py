import pytest
from lab import Notebook, chromium, jupyterlab


@pytest.fixture(scope="module")
def browser():
    """One Chromium for all the tests of a file."""
    with chromium() as started:
        yield started


@pytest.fixture
def open_and_run(browser, tmp_path):
    """A function that opens one of the notebooks in a JupyterLab of the test's own, and runs it."""
    with jupyterlab(tmp_path) as url:

        def open_notebook(name, **options):
            notebook = Notebook(browser, url, tmp_path / "work" / name, **options)
            notebook.run()
            return notebook

        yield open_notebook
