"""The notebooks that come with diagtools."""

import nbformat
import pytest
from support import ROOT, cell_outputs, figures_in, is_drawn, only_in_ci

import diagtools
from scripts.refresh_notebooks import refreshed

NOTEBOOKS = ROOT / "notebooks"
SHIPPED = sorted(path for path in NOTEBOOKS.glob("**/*.ipynb") if ".ipynb_checkpoints" not in path.parts)
REPLAYED = NOTEBOOKS / "walk-throughs/unknown-error.ipynb"


@only_in_ci
def test_the_unknown_error_is_taken_to_its_fix_again():
    for text in (REPLAYED.read_text(), nbformat.writes(refreshed(REPLAYED))):
        assert "Unknown error." in text and "Reproduced on vLLM `0.26.0`; first starts on `0.27.0`" in text


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("topk-weights-int32", "Wrong output, which fits the known failure"),
        ("mnnvl-null-multicast", "workspace with backend=mnnvl"),
        ("trtllm-page-size", "Smaller pages cost next to nothing here."),
        ("trtllm-page-size", "gets 16 in place of 272"),
        ("all2all-prepare-workspace", "vllm/issues/28166"),
        ("op-schema-enum-default", "vllm/issues/32414"),
        ("null-stop-token", "POST /generate"),
    ],
)
def test_a_walk_through_shows_what_its_text_speaks_of(name, said):
    assert said in "".join(cell_outputs(NOTEBOOKS / f"walk-throughs/{name}.ipynb", "text/html"))


@pytest.mark.parametrize(
    "path", [path for path in SHIPPED if path.stem not in ("example-triage", REPLAYED.stem)], ids=lambda path: path.stem
)
@only_in_ci
def test_a_committed_notebook_is_executed_and_runs_again(path):
    committed = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in committed.cells if cell.cell_type == "code")
    assert cell_outputs(path, "image/png") and "widget-view" not in path.read_text()
    again = nbformat.writes(refreshed(path))
    has_a_reproducer = path.parent.name == "walk-throughs" and path.stem != "null-stop-token"
    assert ("reproduced-and-fixed" in again) == has_a_reproducer
    for text in (path.read_text(), again):
        assert {is_drawn(png) for png in figures_in(text)} == {True}


def test_lab_copies_the_notebooks_and_keeps_the_users_own(cli, tmp_path):
    (tmp_path / "1-triage.ipynb").write_text("mine")
    assert cli("lab", "--copy-only", "--folder", tmp_path)[0] == 0
    assert (
        len(list(tmp_path.glob("**/*.ipynb"))) == len(SHIPPED) and (tmp_path / "1-triage.ipynb").read_text() == "mine"
    )


def test_a_name_that_is_not_known_is_refused():
    with pytest.raises(diagtools.InputError, match="the panels are"):
        diagtools.panel("other")
