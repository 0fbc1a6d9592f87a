"""From a paste to proof in a real browser, on the real vLLM. All is done again after a reload and with a new kernel."""

import json
import time

import nbformat
import pytest
from lab import wait_until
from real_project import MESSAGE, WORKER, real_project
from repositories import HOUR
from support import cell_outputs, only_in_ci

from diagtools.engines.release_tables import newest_checked
from diagtools.output.export.execute import execute

pytestmark = only_in_ci

ROUTER = "vllm/entrypoints/openai/completion/api_router.py"
PROMPT = "Ring Tanager Quillfeather about the invoice"
CRASHES = f"""
_init = Worker.init_device
def _init_device(worker):
    _init(worker)
    if worker.scheduler_config.max_num_seqs == 7: raise ValueError({MESSAGE!r})
Worker.init_device = _init_device
"""
HANDLER = "async def create_completion(request: CompletionRequest, raw_request: Request):\n"
DIVIDES = f"{HANDLER}    1 / (request.seed != 13)\n"
CASES = {
    "crash": (WORKER, f"vllm serve --max-num-seqs 7\nValueError: {MESSAGE}"),
    "request": (
        ROUTER,
        f"""vllm serve --max-num-seqs 8\n\ncurl localhost:8000/v1/completions -d '{{"prompt": "{PROMPT}", "seed": 13, "max_tokens": 2}}'\n"""
        f'\nTraceback (most recent call last):\n  File "site-packages/{ROUTER}", line 50, in create_completion\n'
        "    1 / (request.seed != 13)\nZeroDivisionError: division by zero",
    ),
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Its commits are of today, since an older branch is not taken for main."""
    with real_project(tmp_path, monkeypatch, str(newest_checked("vllm"))) as repository:
        repository.now = int(time.time()) - 10 * HOUR
        repository.commit("Prepare the next release")
        yield repository


def results_in(notebook):
    """Each result in the report's folder, and those that the notebook has saved."""
    folder = notebook.kept("results")
    in_the_folder = [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]
    notebook.saved(having=in_the_folder[-1]["ran_on"]["id"])
    outputs = nbformat.read(notebook.path, as_version=4).cells[1].outputs
    (saved,) = (one.metadata["diagtools_panel"]["records"] for one in outputs if "diagtools_panel" in one.metadata)
    assert [one["ran_on"]["id"] for one in saved] == [one["ran_on"]["id"] for one in in_the_folder]
    return in_the_folder


def investigate_and_prove(notebook, count, cause):
    """`count` is the number of results that there are already."""
    bar = notebook.panel.locator(".diagtools-bar")
    notebook.open_tab("Findings")
    notebook.press("Investigate", until=f"All results ({count + 1})")
    bar.get_by_text("Done.").wait_for()
    found = results_in(notebook)[count]["replay"]["caused_by"]
    assert (found["commit"], found["number"]) == (cause, 5)
    row = notebook.panel.locator(".diagtools-step", has_text="The cause")
    assert cause[:9] in row.inner_text() and row.get_by_role("link", name="#5").get_attribute("href").endswith("/5")
    assert ("Still on main, caused by #5." in bar.inner_text()) == (count == 0)

    notebook.open_tab("Bench")
    notebook.type("Pull request", "6")
    notebook.shows(f"All results ({count + 2})")
    notebook.press("Copy the test result", until="Copied")
    pasted = notebook.page.evaluate("navigator.clipboard.readText()")
    assert pasted == notebook.kept("*-test-result*.md").read_text() and "6 fixes it" in pasted
    assert results_in(notebook)[-1]["replay"]["change"]["verdict"] == "fixes"
    assert "Pull request #6 fixes it." in bar.inner_text() and "#6 fixes it." in notebook.screen()

    notebook.press("Copy the reply", until="-reply")
    wait_until(lambda: notebook.page.evaluate("navigator.clipboard.readText()") != pasted, 30)
    reply = notebook.page.evaluate("navigator.clipboard.readText()")
    assert reply == notebook.kept("*-reply*.md").read_text() and "6 fixes it" in reply and cause[:9] in reply
    assert cause[:9] in notebook.panel.locator(".diagtools-preview").inner_text()


@pytest.mark.parametrize("case", CASES)
def test_the_cause_is_named_and_a_pull_request_is_proven(project, open_and_run, case):
    file, text = CASES[case]
    healthy = (project.folder / file).read_text()
    project.commit("Tidy up (#4)", {file: f"{healthy}\nTIDY = True\n"})
    cause = project.commit(
        "Speed up (#5)", {file: healthy + CRASHES if case == "crash" else healthy.replace(HANDLER, DIVIDES)}
    )
    project.pull_request(6, "Mend", {file: healthy})
    report = f"[Bug]: it fails\n\nvLLM Version: {newest_checked('vllm')}.post1.dev3+g{cause[:9]}\nGPU 0: NVIDIA H100 80GB HBM3\n{text}\n"

    with open_and_run("1-triage.ipynb", height=800) as notebook:
        notebook.paste(report)
        notebook.shows("It has not been run.")
        notebook.page.set_default_timeout(300_000)
        investigate_and_prove(notebook, 0, cause)
        notebook.reload()
        investigate_and_prove(notebook, 2, cause)
        notebook.come_back_the_next_day()
        assert "Pull request #6 fixes it." in notebook.screen()
        notebook.run()
        assert notebook.panel.locator(".diagtools-report textarea").input_value() == report
        investigate_and_prove(notebook, 4, cause)

        notebook.press("Write the notebook", until=".ipynb")
        notebook.open_tab("Findings")
        notebook.panel.get_by_text("The whole replay").first.click()
        notebook.page.evaluate("document.querySelector('.jp-WindowedPanel-outer').scrollBy(0, 900)")
        wait_until(lambda: 0 < notebook.panel.get_by_role("button", name="Investigate").bounding_box()["y"] < 300, 10)
        shared = notebook.kept("vllm-it-fails.ipynb")
    for path in (notebook.path, shared, *shared.parent.glob("results/*"), *shared.parent.glob("*.md")):
        assert "Quillfeather" not in path.read_text(), path

    # Someone else checks it, by changing one line.
    document = nbformat.read(shared, as_version=4)
    assert "/issues/6) fixes it" in document.cells[0].source and "Nothing was run." in "".join(
        cell_outputs(shared, "text/html")
    )
    (cell,) = (cell for cell in document.cells if "ON = None" in cell.source)
    for revision, result in (("reported", "Reproduced on"), ("pr/6", " in simulation</strong>")):
        cell.source = f"ON = {revision!r}\n" + cell.source.splitlines()[-1]
        execute(document)
        assert result in cell.outputs[0].data["text/html"]
