"""Failures from a folder of the user's own."""

import json
import os
import re
import shutil

import nbformat
import pytest
from support import ROOT, confidences, example, released

import diagtools
import diagtools.rules
from diagtools.analysis.matching.catalogue import all_failures, bundled_failures, file_of
from diagtools.analysis.matching.plugins import load_plugins
from diagtools.output.views.render.html import to_html
from diagtools.output.views.result_views import page as result_page
from diagtools.tasks.reproduce.reproduction import Reproduction, Run
from scripts import failures_page

DOCS = ROOT / "docs"
OURS = "our-heads"
REPORT = example("trtllm-page-size")


@pytest.fixture
def folder(cli, tmp_path, monkeypatch):
    """Give the folder of a new sample plug-in. Plug-ins load only once, so a test must edit it before using it."""
    assert cli("failures", OURS, "--new", tmp_path / "team")[0] == 0
    monkeypatch.setenv("DIAGTOOLS_FAILURES", str(tmp_path / "team"))
    return tmp_path / "team" / "our_heads"


def edit(file, old, new):
    """Replace text that must be in the file."""
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture
def shown(monkeypatch):
    """Give the list of everything that is displayed in the notebook."""
    bundles = []
    monkeypatch.setattr("IPython.display.publish_display_data", lambda bundle, metadata: bundles.append(bundle))
    return bundles


def test_the_skeleton_is_listed_explained_and_found(cli, folder):
    listed = {entry["id"]: entry for entry in json.loads(cli("failures", "--json")[1])}
    assert [name for name, entry in listed.items() if entry["plugin"]] == [OURS]
    assert cli("failures", OURS)[1].startswith(f"# {OURS}")
    status, out, err = cli("triage", folder / "example.txt", "--json")
    best = json.loads(out)["findings"][0]
    assert (status, err, best["id"], best["confidence"]) == (0, "", OURS, "confirmed")


def test_its_reproducer_and_figure_run_and_the_notebook_needs_no_plug_in(cli, folder, tmp_path, monkeypatch, shown):
    released("vllm", "0.27.0")
    edit(folder / "reproducer.py", "error=error)", 'observed={"heads": HEADS}, error=error)')
    (folder / "shapes.py").write_text("DRAWN = []")
    (folder / "figure.py").write_text(
        "from . import shapes\ndef draw(axes, observed):\n    axes.bar([0], [observed['heads']])"
    )
    status, out, _ = cli("reproduce", OURS, "--json", "-o", tmp_path / "out.ipynb")
    assert (status, json.loads(out)["verdict"]) == (0, "reproduced-and-avoided")
    assert diagtools.diagnose(json.loads(out)["runs"][0]["error"]["traceback"]).failure_ids == [OURS]
    assert "image/png" in (tmp_path / "out.ipynb").read_text()

    monkeypatch.delenv("DIAGTOOLS_FAILURES")
    cells = nbformat.read(tmp_path / "out.ipynb", as_version=4).cells
    exec("\n".join(cell.source for cell in cells if cell.cell_type == "code"), {})
    assert "reproduced and avoided" in shown[0]["text/plain"] and "perhaps a plug-in" in shown[0]["text/plain"]


def test_a_stored_diagnosis_opens_without_the_plug_in(folder, monkeypatch):
    stored = diagtools.diagnose(example(OURS)).to_dict()
    monkeypatch.delenv("DIAGTOOLS_FAILURES")
    assert (stored["status"], diagtools.load(stored).status) == ("known", "unknown-error")


@pytest.mark.parametrize("figures_must_not_be_blank", [None])  # these are
def test_a_picture_is_drawn_and_a_broken_drawing_is_skipped(folder, shown, capsys):
    (folder / "picture.py").write_text("SIZE = (2, 1)\ndef draw(figure):\n    figure.text(0, 0, 'a')")
    (folder / "figure.py").write_text("def draw(axes, observed):\n    observed['gone']")
    diagtools.explain(OURS, "cause")
    assert "image/png" in shown[-1]
    run = Run("probe", {"vllm": "0.27.0"}, "healthy", "fine", "released-code", observed={"heads": 28})
    assert "fine" in to_html(result_page(Reproduction(OURS, (run,))))
    assert f"skipped a drawing of the plug-in {OURS}: KeyError" in capsys.readouterr().err


ADVICE = '    advice=("Use a `--tensor-parallel-size` that divides the first number.",),\n'


def assessing(expression):
    """Return a field for the place of `ADVICE`, with which the rule is a function."""
    return f"    assess=lambda report: {expression},\n"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (
            "from diagtools.rules",
            "import nonesuch\nfrom diagtools.rules",
            "No module named 'nonesuch' (rule.py, line 3)",
        ),
        ("FAILURE = ", "raise SystemExit(3)\nFAILURE = ", "SystemExit: 3"),
        ("FAILURE = ", "FAILURE == = ", "SyntaxError"),
        ("FAILURE = ", "OTHER = ", "FAILURE must be of type Failure, not NoneType"),
        ("links=()", 'links="https://a.example/b"', "FAILURE.links must be of type tuple, not str"),
        ("links=()", 'links=("the wiki",)', "not a web address"),
        (ADVICE, "", "a failure needs `assess`, or both"),
        (ADVICE, "    assess=1,\n", "FAILURE.assess must be"),
        (ADVICE, "    advice='Do it.',\n", "FAILURE.advice must be of type tuple"),
        (ADVICE, ADVICE + assessing("None"), "takes no `advice`"),
        (ADVICE, ADVICE + "    crash_site=CrashSite(),\n", "needs a function or a file"),
        (ADVICE, ADVICE + "    crash_site=CrashSite(file='a.py', line='b'),\n", "line needs its function"),
        (f'id="{OURS}"', 'id="trtllm-page-size"', "the id trtllm-page-size is taken"),
        (f'id="{OURS}"', 'id="Our Heads"', "not lower-case words"),
        (f'Signature("{OURS}"', 'Signature("hybrid-block"', "signature name 'hybrid-block' is taken"),
        (r"\d{1,6}", r"(\d{1,6}", "pattern of the signature"),
        ('(" is not divisible by ",)', '(" is not divisible by ")', "words must be of type tuple"),
        ('(" is not divisible by ",)', '("",)', "needs words"),
        ('broken="0.27.0"', 'broken="latest"', "not a version"),
        ('"vllm", broken=', '"requests", broken=', "is not one of"),
        ('contrast="workaround"', 'contrast="release"', "release"),
        (ADVICE, assessing("print('noise') or 1 / 0"), "for this report: ZeroDivisionError"),
        (ADVICE, assessing("sys.exit()"), "for this report: SystemExit"),
        (ADVICE, assessing("True"), "must be of type Assessment, not bool"),
        (ADVICE, assessing("Assessment([Condition('a', True)], [])"), "no advice"),
        (ADVICE, assessing("Assessment([Condition('a', True)], 'Do it.')"), "advice must be of type Sequence"),
        (ADVICE, assessing("Assessment([Condition('a', True)], ['b'], values={'c': {1}})"), "JSON"),
    ],
)
def test_a_broken_plug_in_is_reported_once_and_skipped(cli, folder, old, new, complaint):
    edit(folder / "rule.py", old, new)
    edit(folder / "rule.py", "import Failure, Scenario, Signature", "import *\nimport sys")
    (folder / "report.txt").write_text(REPORT)
    status, out, err = cli("triage", folder / "report.txt", "--json")
    assert (status, json.loads(out)["findings"][0]["id"]) == (0, "trtllm-page-size")
    assert complaint in err and err.count("diagtools: skipped the plug-in") == 1


def raised_at(file, function):
    frame = f'  File "/env/site-packages/vllm/{file}", line 9, in {function}\n    assert size % ranks == 0\n'
    return f"Traceback (most recent call last):\n{frame}"


@pytest.mark.parametrize(
    ("site", "traceback", "confidence"),
    [
        ("'divide'", raised_at("utils.py", "divide"), "confirmed"),
        ("'divide'", raised_at("utils.py", "other"), None),
        ("'divide'", "", None),
        ("'divide', line='% ranks'", raised_at("utils.py", "divide"), "confirmed"),
        ("'divide', line='% heads'", raised_at("utils.py", "divide"), None),
        ("file='/utils.py'", raised_at("utils.py", "other"), "confirmed"),
        ("file='/utils.py'", raised_at("layers.py", "divide"), None),
        ("'divide', file='/utils.py'", raised_at("utils.py", "other"), None),
        ("file='/utils.py', required=False", "", "likely"),
        ("file='/utils.py', required=False", raised_at("layers.py", "divide"), None),
    ],
)
def test_a_rule_that_is_data_keeps_to_its_crash_site(folder, site, traceback, confidence):
    edit(folder / "rule.py", "import Failure", "import CrashSite, Failure")
    edit(folder / "rule.py", ADVICE, f"{ADVICE}    crash_site=CrashSite({site}),\n")
    assert confidences(f"{traceback}AssertionError: 28 is not divisible by 8\n\n").get(OURS) == confidence


def test_one_broken_plug_in_does_not_hide_the_next(cli, folder, tmp_path):
    (folder.parent / "a_broken").mkdir()
    (folder.parent / "a_broken/rule.py").write_text((folder / "rule.py").read_text())
    _, out, err = cli("failures")
    assert "it has no README.md" in err and re.search(rf"^{OURS} .*\(plug-in\)$", out, re.MULTILINE)


def test_the_current_folder_is_never_loaded(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("DIAGTOOLS_FAILURES", os.pathsep.join(["", ".", str(folder / "nowhere"), ""]))
    assert all_failures() == bundled_failures()
    err = capsys.readouterr().err
    assert "not an absolute path" in err and "not a folder" in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [([], "takes an id"), (["../up"], "lower-case"), (["trtllm-page-size"], "already"), (["there"], "File exists")],
)
def test_new_refuses_what_it_cannot_make(cli, tmp_path, arguments, cause):
    (tmp_path / "there").mkdir()
    status, _, err = cli("failures", *arguments, "--new", tmp_path)
    assert (status, cause in err, [path.name for path in tmp_path.rglob("*")]) == (2, True, ["there"])


def test_every_public_name_is_there_and_documented():
    page = (DOCS / "own-failures.md").read_text()
    in_tables = set(re.findall(r"^\| `([A-Z]\w+|sight|code|raised_in)[(`]", page, re.MULTILINE))
    assert len(in_tables) > 10 and in_tables <= set(diagtools.rules.__all__)
    for name in diagtools.rules.__all__:
        assert getattr(diagtools.rules, name) and re.search(rf"`{name}\b", page), name


@pytest.mark.parametrize("failure", bundled_failures(), ids=lambda failure: failure.id)
def test_a_bundled_rule_works_as_a_plug_in(failure, tmp_path, capsys):
    copy = shutil.copytree(file_of(failure, "rule.py").parent, tmp_path / "copy")
    edit(copy / "rule.py", f'id="{failure.id}"', 'id="the-copy"')
    plugin = load_plugins(str(copy), bundled_failures(), ())["the-copy"]
    own, empty = (diagtools.diagnose(text).report for text in (example(failure.id), "vllm serve org/model"))
    assert plugin.failure.assessment_of(own).advice == failure.assessment_of(own).advice
    plugin.failure.assessment_of(empty)
    assert capsys.readouterr().err == ""


def test_the_reference_page_links_each_bundled_failure_and_knows_when_it_is_stale(folder, tmp_path):
    page = tmp_path / "failures.md"
    assert [failures_page.main([*flags, str(page)]) for flags in (["--check"], [], ["--check"])] == [1, 0, 0]
    links = re.findall(r"^\| \[`[\w-]+`\]\((.+?)\)", page.read_text(), re.MULTILINE)
    assert len(links) == len(bundled_failures()) and all((DOCS / link).is_file() for link in links)
    edit(page, "vLLM 0.11.1", "vLLM 0.11.2")
    assert failures_page.main(["--check", str(page)]) == 1


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("from vllm.utils import cdiv\n    cdiv(1, 0)", "`vllm.utils`, which was an empty placeholder"),
        ("import vllm.config", "which was an empty placeholder"),
        ("sandbox.load('vllm.scalar_type').nonesuch", "AttributeError"),
        ("pass", "no file of the release ran"),
    ],
)
def test_a_scenario_that_runs_nothing_of_the_release_is_not_healthy(folder, body, reason):
    released("vllm", "0.27.0")
    source = (
        f"from diagtools.rules import Observation\ndef run(sandbox, **_):\n    {body}\n    return Observation('ok')\n"
    )
    (folder / "reproducer.py").write_text(source)
    (result,) = diagtools.run_reproducers(OURS)
    assert [run.outcome for run in result.runs] == ["other-error", "other-error"]
    assert reason in (result.runs[0].reason or result.runs[0].error.type)
