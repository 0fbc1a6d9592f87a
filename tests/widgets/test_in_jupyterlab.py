"""Each panel in a real browser: a job, a reload and another job. The screen, the saved and the written files agree."""

import json
import re

import nbformat
from lab import command, wait_until
from support import cell_outputs, example, leaks_in, leaky_report, only_in_ci, released, triage

from diagtools.cli import main

pytestmark = only_in_ci

MNNVL, PAGE, ENUM = "mnnvl-null-multicast", "trtllm-page-size", "op-schema-enum-default"
HEALTHY_LINE = (
    "INFO 01-22 09:14:05 [loggers.py:257] Engine 000: Avg prompt throughput: 12.5 tokens/s, Running: 3 reqs\n"
)


def findings_in(path, cli):
    return [found["id"] for found in json.loads(cli("triage", path, "--json")[1])["findings"]]


def test_triage(open_and_run, cli, tmp_path):
    for release in (("vllm", "0.26.0"), ("vllm", "0.27.0"), ("flashinfer-python", "0.6.14")):
        released(*release)
    with open_and_run("1-triage.ipynb") as notebook:
        notebook.paste(leaky_report().replace("0.26.0", "0.35.0"))
        notebook.shows("Redacted")
        notebook.open_tab("Facts and settings")
        notebook.type("vLLM", "0.26.0")
        notebook.open_tab("Findings")
        notebook.shows(f"At-risk: {MNNVL}")
        notebook.run_only("reproducer")
        notebook.press("Cancel", until="Cancelled.")
        notebook.run_only("reproducer", until="Done.")
        notebook.open_tab("Reply")
        notebook.press("Write the notebook", until=".ipynb")
        notebook.press("Copy the reply", until="Copied")
        assert notebook.page.evaluate("navigator.clipboard.readText()") == notebook.kept("*-reply.md").read_text()
        saved = tmp_path / "saved.ipynb"
        saved.write_text(notebook.saved(having="reproduced-and-fixed"))
        expected = [found["id"] for found in triage(leaky_report())["findings"]]
        for path in (saved, *map(notebook.kept, ("*-reply.md", "*.ipynb", "results/*.json"))):
            verdict = "an upgrade fixed it" if path.suffix == ".md" else "reproduced-and-fixed"
            assert leaks_in(path.read_text()) == [] and verdict in path.read_text(), path
        assert findings_in(saved, cli) == findings_in(notebook.kept("*.ipynb"), cli) == expected
        document = nbformat.read(saved, as_version=4)
        nbformat.validate(document)
        assert cell_outputs(saved, "image/png") and "widgets" not in document.metadata

        notebook.reload()
        notebook.paste(example(PAGE))
        notebook.shows(f"known failure {PAGE}")
        notebook.open_tab("Reply")
        notebook.press("Write the page", until=".html")
        notebook.open_tab("Findings")
        for text in (notebook.screen(), notebook.saved(having=PAGE), notebook.kept("*.html").read_text()):
            assert PAGE in text and MNNVL not in text and "set by hand" not in text
        assert notebook.screen().count(f"It is the known failure {PAGE}") == 1

        notebook.close_and_reopen()
        notebook.paste(example(ENUM))
        notebook.run_only("reproducer", until="Done.")
        assert PAGE not in notebook.saved(having="reproduced-and-fixed") and findings_in(notebook.path, cli) == [ENUM]

        notebook.come_back_the_next_day()
        notebook.page.get_by_text("To go on from here, run this cell").wait_for()
        assert f"Known failure: {ENUM}" in notebook.screen() and "Error displaying widget" not in notebook.screen()
        notebook.run()
        assert "an upgrade fixed it" in notebook.screen() and "saved copy" not in notebook.screen()
        notebook.press("Copy the reply", until=f"vllm-{ENUM}-reply.md")
        assert "Reproduced:" in notebook.kept(f"vllm-{ENUM}-reply.md").read_text()


def test_an_edit_keeps_the_work_and_a_second_report_gets_none_of_it(open_and_run):
    def has_the_work():
        text = notebook.screen()
        return [mark in text for mark in ("settings (1)", "flashinfer=0.6.11", "an upgrade fixed it")]

    released("vllm", "0.14.1"), released("vllm", "0.15.0")
    first, second = (f"Seen by team {team}.\n{example(ENUM)}" for team in "AB")
    with open_and_run("1-triage.ipynb") as notebook:
        notebook.paste(first)
        notebook.shows(f"Known failure: {ENUM}")
        notebook.open_tab("Facts and settings")
        notebook.type("FlashInfer", "0.6.11")
        notebook.run_only("reproducer", until="Done.")

        notebook.page.evaluate("navigator.clipboard.writeText('It happens on every start.')")
        notebook.keys("Control+Home", "H", "i", "Enter", "Control+v", "Enter")
        notebook.shows("The box has changed")
        notebook.press("Read", until=f"{first.strip().count(chr(10)) + 3} lines pasted")
        assert all(has_the_work())

        edited = notebook.panel.locator(".diagtools-report textarea").input_value()
        notebook.paste(second)
        wait_until(lambda: not any(has_the_work()), 30)
        notebook.keys("Control+z")
        wait_until(lambda: all(has_the_work()), 30)

        notebook.paste(edited)  # two reporters can send the very same text
        wait_until(lambda: not any(has_the_work()), 30)
        notebook.press("Back")
        wait_until(lambda: all(has_the_work()), 30)

        notebook.page.evaluate("text => navigator.clipboard.writeText(text)", example(PAGE))
        notebook.keys("Control+End", "Control+v")  # without emptying the box
        notebook.shows(f"It is the known failure {PAGE}")
        assert notebook.panel.locator(".diagtools-report textarea").input_value() == example(PAGE)
        assert not any(has_the_work())


def test_a_log_of_50_mb_by_upload_and_by_path_and_one_of_13_mb_as_a_paste(open_and_run, tmp_path, cli):
    def log(name, failure, megabytes):
        (tmp_path / name).write_text(HEALTHY_LINE * (megabytes * 10**6 // len(HEALTHY_LINE)) + example(failure))
        return tmp_path / name

    with open_and_run("1-triage.ipynb") as notebook:
        notebook.panel.locator("input[type=file]").set_input_files(log("server.log", PAGE, 50))
        notebook.shows("server.log, 50 MB uploaded")
        notebook.saved(having="50 MB uploaded")
        assert f"Known failure: {PAGE}" in notebook.screen() and findings_in(notebook.path, cli)[0] == PAGE
        notebook.type("Or a log's path", str(log("engine.log", ENUM, 50)))
        notebook.shows("engine.log, read on")
        assert f"Known failure: {ENUM}" in notebook.screen()
        notebook.page.evaluate("text => navigator.clipboard.writeText(text)", log("a", MNNVL, 13).read_text())
        notebook.panel.locator(".diagtools-report textarea").press("Control+v")
        notebook.shows(f"Known failure: {MNNVL}")


def test_known_failures(open_and_run):
    def run_only(words):
        notebook.press("Tick none")
        notebook.type("Search: words", words)
        notebook.shows("1 of ")
        notebook.press("Tick these", until=f"Ticked: {words}")
        notebook.press("Run", until=f"{words}: reproduced and fixed")
        notebook.shows("Done.")

    for release in ("0.11.0", "0.11.1", "0.14.1", "0.15.0"):
        released("vllm", release)
    with open_and_run("2-known-failures.ipynb") as notebook:
        notebook.paste(HEALTHY_LINE * 500 + example(PAGE))
        notebook.shows(re.compile(r"^[12] of \d+ listed"))
        assert PAGE in notebook.screen()
        run_only(ENUM)
        notebook.saved(having=ENUM + "</code>: reproduced")
        notebook.reload()
        run_only("all2all-prepare-workspace")
        notebook.press("Write the notebook", until="failures.ipynb")
        notebook.saved(having="all2all-prepare-workspace</code>: reproduced")
        for path in (notebook.path, notebook.path.with_name("failures.ipynb")):
            text = "".join(cell_outputs(path, "text/html"))
            assert "all2all-prepare-workspace</code>: repro" in text and f"{ENUM}</code>: repro" not in text
        assert "**Cause.**" in notebook.written("failures.ipynb") and "The catalogue" in notebook.path.read_text()


def test_this_machine(open_and_run):
    with open_and_run("3-this-machine.ipynb", height=800) as notebook:
        notebook.panel.get_by_text("Check before launch").click()
        notebook.type("Command", "vllm serve m -tp 2")
        notebook.type("GPUs", "2 x H100")
        notebook.type("Release", "vllm==0.35.0")
        notebook.press("Check", until="No problem found")
        notebook.saved(having="No problem found")
        notebook.reload()
        notebook.type("GPUs", "2 x H100 NVL")
        notebook.type("Release", "vllm==0.26.0")
        notebook.press("Check", until="for vllm==0.26.0")
        for text in (notebook.screen(), notebook.saved(having="vllm==0.26.0")):
            assert MNNVL in text and "No problem found" not in text
        result, button = (
            notebook.panel.get_by_text("1 problem found"),
            notebook.panel.get_by_role("button", name="Check"),
        )
        assert 0 < result.bounding_box()["y"] - button.bounding_box()["y"] < 150


def test_a_command_that_is_pasted_over_three_lines_arrives_whole_and_enter_checks_it(open_and_run):
    with open_and_run("3-this-machine.ipynb") as notebook:
        notebook.panel.get_by_text("Check before launch").click()
        notebook.paste("vllm serve Qwen/Qwen3-32B \\\n  --max-model-len 4096 \\\n  --tensor-parallel-size 2")
        notebook.panel.get_by_label("GPUs").fill("2 x H100 NVL")
        notebook.panel.get_by_label("Release").fill("vllm==0.26.0")
        notebook.keys("Enter")
        notebook.shows("for vllm==0.26.0")
        assert f"At risk of {MNNVL}" in notebook.screen() and "No problem found" not in notebook.screen()


def test_fallback_decisions(open_and_run):
    with open_and_run("4-fallback-decisions.ipynb", height=800) as notebook:
        release = notebook.panel.get_by_label("Release", exact=True)
        release.select_option("0.27.0")
        notebook.saved(having="All-reduce: trtllm")
        notebook.reload()
        release.select_option("0.25.0")
        notebook.shows("All-reduce: crash")
        for text in (notebook.screen(), notebook.saved(having="vLLM `0.25.0`")):
            assert MNNVL in text and "All-reduce: trtllm" not in text
        chart, control = notebook.panel.locator("img").first.bounding_box(), release.bounding_box()
        assert chart["x"] > control["x"] + control["width"] and abs(chart["y"] - control["y"]) < 100


def test_figures_follow_the_theme_in_a_panel_and_in_a_shipped_notebook(open_and_run):
    def filters():
        return notebook.page.evaluate(
            "[...document.querySelectorAll('.jp-Notebook img')].map(one => getComputedStyle(one).filter)"
        )

    with open_and_run("4-fallback-decisions.ipynb") as notebook:
        command(notebook.page, "docmanager:open", path="walk-throughs/op-schema-enum-default.ipynb")
        notebook.page.get_by_text("A recording.").wait_for()
        assert len(filters()) > 4 and set(filters()) == {"none"}
        command(notebook.page, "apputils:change-theme", theme="JupyterLab Dark")
        wait_until(lambda: all("invert" in one for one in filters()), 30)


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
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert ("invert" in page.evaluate("getComputedStyle(document.images[0]).filter")) == (scheme == "dark")
