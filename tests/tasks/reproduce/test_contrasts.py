"""Each view says what a pair of runs shows, and no more."""

import dataclasses
import json
import re
from collections import Counter

import pytest
from support import example, is_drawn

import diagtools
from diagtools.analysis.matching.catalogue import all_failures
from diagtools.output.export.static_page import render_document
from diagtools.output.views.render.markdown import to_markdown
from diagtools.output.views.reproduce.overview_figure import draw_overview
from diagtools.output.views.reproduce.reproduction_overview import in_brief
from diagtools.output.views.terminal import Terminal
from diagtools.tasks.recorded import recorded_document
from diagtools.tasks.reproduce.reproduction import Reproduction, Run, recorded_reproduction, went_wrong

REPRODUCIBLE = [failure for failure in all_failures() if failure.modes]
WORDS = {
    "release": "upgrade fixed it",
    "workaround": "workaround avoided it",
    "demonstration": "only (?:a )?demonstrat",
}
RECORDED = {"release": "topk-weights-int32", "workaround": "fork-cuda-reinit", "demonstration": "cuda-oom"}


def as_if_run(contrast, evidence="hardware"):
    recording = recorded_reproduction(RECORDED[contrast])
    return dataclasses.replace(
        recording, runs=tuple(dataclasses.replace(run, evidence=evidence) for run in recording.runs)
    )


@pytest.mark.parametrize("failure", REPRODUCIBLE, ids=lambda failure: failure.id)
def test_only_two_releases_make_a_fix(failure):
    for scenario in filter(None, (failure.scenario, failure.launch_scenario, failure.gpu_scenario)):
        assert scenario.contrast in WORDS
        assert scenario.has_two_releases == (scenario.contrast == "release")


def test_the_list_of_failures_tells_them_apart(cli):
    counts = Counter(failure.contrast for failure in REPRODUCIBLE)
    listed = json.loads(cli("failures", "--json")[1])
    assert Counter(filter(None, (failure["contrast"] for failure in listed))) == counts


@pytest.mark.parametrize("evidence", ["gpu", "recorded"])
@pytest.mark.parametrize("contrast", WORDS)
def test_every_view_says_it_in_plain_words(contrast, evidence):
    result = as_if_run(contrast, evidence)
    views = [Terminal().reproduction(result), *result._repr_mimebundle_().values()]
    views += [render_document(suffix, None, [result]) for suffix in (".md", ".html", ".ipynb")]
    for view in views:
        said = [name for name, words in WORDS.items() if re.search(words, " ".join(view.split()))]
        assert said == [contrast]
    assert all("reproduced-and-fixed" not in view for view in views[:-1]) or contrast == "release"
    assert all(bool(re.search(r"\bFixed\b", view)) == (contrast == "release") for view in views[-3:-1])
    assert diagtools.load(result.to_dict()).contrast == contrast


def test_an_overview_has_a_line_and_a_figure_for_them():
    results = [dataclasses.replace(as_if_run(name), id=f"case-{name}") for name in WORDS]
    table = to_markdown(in_brief(results))
    for name, words in WORDS.items():
        assert re.search(f"`case-{name}`.*{words}", table)
    assert is_drawn(draw_overview(results))


@pytest.mark.parametrize("failure", ["engine-hang-watchdog", "weight-name-mismatch", "illegal-memory-access"])
def test_a_demonstration_is_no_evidence_about_a_report(cli, offline, tmp_path, failure):
    (tmp_path / "report.txt").write_text(example(failure))
    status, out, err = cli("triage", tmp_path / "report.txt", "--reproduce", "-o", tmp_path / "reply.md")
    assert status == 0 and f"Not reproduced: {failure}" in err
    assert not re.search("reproduced-and|[Rr]ecorded|diagtools reproduce", out + (tmp_path / "reply.md").read_text())


@pytest.mark.parametrize(
    ("contrast", "release", "settings", "verdict"),
    [
        ("release", "0.27.0", {}, "reproduced-and-fixed"),
        (None, "0.27.0", {}, "reproduced-and-fixed"),
        ("workaround", "0.26.0", {"ranks": 4}, "reproduced-and-avoided"),
        ("demonstration", "0.26.0", {"ranks": 4}, "demonstration"),
        (None, "0.26.0", {"ranks": 4}, "reproduced"),
        (None, "0.26.0", {}, "reproduced"),
        ("release", "0.9.0", {}, "reproduced"),  # a downgrade
        ("release", "0.27.0", {"ranks": 4}, "reproduced"),  # either change may have helped
    ],
)
def test_json_says_fixed_only_for_an_upgrade(contrast, release, settings, verdict):
    broken = Run("broken", {"vllm": "0.26.0"}, "failure-seen", "", "released-code")
    fixed = Run("fixed", {"vllm": release}, "healthy", "", "released-code", settings=settings)
    result = Reproduction("a-plug-in", (broken, fixed), contrast=contrast)
    assert (result.to_dict()["verdict"], went_wrong(result)) == (verdict, False)
    assert str(result).startswith(f"a-plug-in: {verdict}\n")


@pytest.mark.parametrize("has_contrast", [True, False])
def test_a_workaround_that_was_stored_as_fixed_opens_as_a_workaround(has_contrast):
    stored = {**recorded_document("reproduction", "fork-cuda-reinit"), "verdict": "reproduced-and-fixed"}
    if not has_contrast:
        del stored["contrast"]
    assert diagtools.load(stored).to_dict()["verdict"] == "reproduced-and-avoided"
