import json
import re
from pathlib import Path

import nbformat
import pytest
from markdown_it import MarkdownIt
from support import ROOT, cell_outputs, conclusions, example, figures_in, is_drawn, matrix, released, triage

import diagtools
from diagtools.output.export.execute import execute
from diagtools.output.export.static_page import render_document
from diagtools.output.views.terminal import Terminal

ALL2ALL = "all2all-prepare-workspace"
SECRETS = ("hf_" + "madeUp0" * 5, "annlee", "rack9-node", "10.20.30.40")
HOSTILE = (
    "` ``` <script>x()</script> <img src=//e.test/a> [a](//e.test) @someone $x$ | ''' \"\"\" \x1b]0;t\x07\x1b[2J\u202e"
)


def hostile_report():
    """Return an example report with markup, terminal escapes and secrets put into it."""
    return (
        example(ALL2ALL)
        .replace("NVIDIA B200", f"NVIDIA B200 {HOSTILE}")
        .replace("Ubuntu", HOSTILE)
        .replace("'prepare_workspace'", f"'prepare_workspace' {HOSTILE} on {SECRETS[2]} ({SECRETS[3]})")
        .replace("/opt/venv", f"/home/{SECRETS[1]}")
        .replace(
            "vllm serve nvidia", f"{SECRETS[1]}@{SECRETS[2]}:~$ HF_TOKEN={SECRETS[0]} vllm serve /srv/{SECRETS[1]}"
        )
    )


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """The path of the executed notebook of `hostile_report()`. The report's own file is deleted."""
    from diagtools.cli import main

    for release in [("vllm", "0.11.0"), ("vllm", "0.11.1"), *[("flashinfer-python", v) for v in ("0.5.1", "0.5.2")]]:
        released(*release)
    folder = tmp_path_factory.mktemp("notebook")
    (folder / "report.txt").write_text(hostile_report())
    assert main(["triage", str(folder / "report.txt"), "--reproduce", "-o", str(folder / "out.ipynb")]) == 0
    (folder / "report.txt").unlink()
    return folder / "out.ipynb"


def test_the_notebook_is_valid_executed_and_opens_with_the_verdict(written):
    notebook = nbformat.read(written, as_version=4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert f"Known failure: `{ALL2ALL}` (confirmed)" in notebook.cells[0].source
    assert [is_drawn(png) for png in figures_in(written.read_text())] == [True] * 7


def test_the_notebook_holds_no_secret_and_no_path_of_this_machine(written):
    text = re.sub(r'"image/png": "[^"]+"', "", written.read_text())
    local = (str(written.parent), str(Path(diagtools.__file__).parent), "site-packages")
    assert [word for word in (*SECRETS, *local) if word in text] == []


def test_the_notebook_runs_again_without_the_report(written):
    notebook = nbformat.read(written, as_version=4)
    assert [result.verdict for result in execute(notebook)] == ["reproduced-and-fixed"] * 2


def test_the_notebook_reads_back_to_the_same_diagnosis(written, cli):
    again = json.loads(cli("triage", written, "--json")[1].replace("report.txt", "report"))
    assert conclusions(again) == conclusions(triage(hostile_report()))
    assert written.stat().st_size < 2 << 20


def test_a_notebook_is_read_and_never_run(written, cli, tmp_path):
    notebook = nbformat.read(written, as_version=4)
    (facts,) = [cell for cell in notebook.cells if "FACTS = " in cell.source]
    facts.source = f"FACTS = open({str(tmp_path / 'ran')!r}, 'w')"
    nbformat.write(notebook, tmp_path / "edited.ipynb")
    status, _, err = cli("triage", tmp_path / "edited.ipynb")
    assert (status, "no longer plain data" in err, (tmp_path / "ran").exists()) == (2, True, False)


def assert_inert(html):
    """Assert that the report's markup shows as text, and only inside code."""
    outside_code = re.sub(r"<code.*?</code>", "", html, flags=re.DOTALL)
    assert "&lt;script&gt;" in html
    assert not re.search(r"<script|e\.test|@someone|\$x\$", outside_code)


def test_a_reports_markup_stays_text_in_every_format(written):
    diagnosis, markdown = diagtools.diagnose(hostile_report()), MarkdownIt("commonmark").enable("table")
    assert_inert("".join(cell_outputs(written, "text/html")))
    assert_inert(markdown.render(nbformat.read(written, as_version=4).cells[0].source))
    assert_inert(markdown.render(render_document(".md", diagnosis, [])))
    assert_inert(render_document(".html", diagnosis, []))
    assert not re.search("[\x1b\x07\u202e]", Terminal().diagnosis(diagnosis))


@pytest.mark.parametrize("text", [matrix(1), matrix(16, "NV6"), matrix(3, "SYS"), matrix(8)[:120]], ids=range(4))
def test_a_diagnosis_draws_itself_with_any_matrix(text):
    has_figure = "data:image/png" in diagtools.diagnose(text)._repr_mimebundle_()["text/html"]
    assert has_figure == (text != matrix(1))  # one GPU has no links to draw


def test_the_committed_notebook_is_executed_and_current(cli):
    path = ROOT / "notebooks/example-triage.ipynb"
    assert [is_drawn(png) for png in figures_in(path.read_text())] == [True] * 7
    stored = json.loads(cli("triage", path, "--json")[1].replace("example.txt", "report"))
    assert conclusions(stored) == conclusions(triage(example(ALL2ALL)))
