import json

import nbformat
import pytest
from lab import chromium, command, jupyterlab, open_and_run, press, wait_until
from support import cell_outputs, leaks_in, leaky_report, released, triage

from diagtools.cli import main


@pytest.fixture(scope="module")
def browser():
    """One Chromium for all the tests of this file."""
    with chromium() as started:
        yield started


def test_paste_press_the_buttons_and_save(browser, tmp_path, cli):
    for release in (("vllm", "0.26.0"), ("vllm", "0.27.0"), ("flashinfer-python", "0.6.14")):
        released(*release)
    saved = tmp_path / "work/1-triage.ipynb"
    with jupyterlab(tmp_path) as url:
        page = open_and_run(browser, url(saved.name))
        page.locator(".widget-textarea textarea").fill(leaky_report().replace("0.26.0", "0.35.0"))
        press(page, "Diagnose", until="Redacted")
        page.get_by_text("Facts missing from the report").click()
        page.get_by_label("vLLM", exact=True).fill("0.26.0")
        page.keyboard.press("Enter")
        page.get_by_text("At-risk: mnnvl-null-multicast").wait_for()
        page.locator("button.jupyter-button").get_by_text("Reproduce", exact=True).click()
        press(page, "Cancel", until="Cancelled")
        press(page, "Reproduce", until="Reproducing is done")
        press(page, "Make the reply", until="reply.md")
        press(page, "Make the notebook", until="shared.ipynb")
        command(page, "docmanager:save")
        wait_until(lambda: "reproduced-and-fixed" in saved.read_text())

    notebook = nbformat.read(saved, as_version=4)
    nbformat.validate(notebook)
    text = "".join(cell_outputs(saved, "text/html"))
    assert all(said in text for said in ("Unknown error.", "mnnvl-null-multicast", "set by hand", "The reply"))
    assert len(cell_outputs(saved, "image/png")) >= 3 and "widgets" not in notebook.metadata
    for name in (saved.name, "reply.md", "shared.ipynb"):
        content = saved.with_name(name).read_text()
        assert leaks_in(content) == [] and "reproduced-and-fixed" in content, name
    for name in (saved.name, "shared.ipynb"):
        findings = json.loads(cli("triage", saved.with_name(name), "--json")[1])["findings"]
        assert [found["id"] for found in findings] == [found["id"] for found in triage(leaky_report())["findings"]]


def test_the_exported_page_makes_no_request_and_runs_nothing(browser, tmp_path):
    hostile = leaky_report() + '<img src="http://127.0.0.1:1/x"><script>document.title = "ran"</script>\n'
    (tmp_path / "report.txt").write_text(hostile)
    assert main(["triage", str(tmp_path / "report.txt"), "-o", str(tmp_path / "out.html")]) == 0
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "out.html").as_uri(), wait_until="networkidle")
    assert [url for url in requests if not url.startswith("data:")] == [(tmp_path / "out.html").as_uri()]
    assert page.title() == "diagtools" and "document.title" in page.inner_text("body")
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 2 and all(widths)
