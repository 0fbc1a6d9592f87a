"""Each view says what a pair of runs shows, and no more."""

import dataclasses
import json
import re
from collections import Counter

import pytest
from support import ROOT, example, is_drawn

import diagtools
from diagtools.analysis.matching.catalogue import all_failures
from diagtools.output.export.static_page import render_document
from diagtools.output.views.markdown import to_markdown
from diagtools.output.views.overview_figure import draw_overview
from diagtools.output.views.reproduction_overview import in_brief
from diagtools.output.views.terminal import Terminal
from diagtools.tasks.reproduce.reproduction import recorded_reproduction

REPRODUCIBLE = [failure for failure in all_failures() if failure.modes]
WORDS = {
    "release": "upgrade fixed it",
    "workaround": "workaround avoided it",
    "demonstration": "only (?:a )?demonstrat",
}


@pytest.mark.parametrize("failure", REPRODUCIBLE, ids=lambda failure: failure.id)
def test_only_two_releases_make_a_fix(failure):
    for scenario in filter(None, (failure.scenario, failure.launch_scenario, failure.gpu_scenario)):
        assert scenario.contrast in WORDS
        assert scenario.has_two_releases == (scenario.contrast == "release")


def test_the_readme_counts_them_apart(cli):
    counts = Counter(failure.contrast for failure in REPRODUCIBLE)
    readme = " ".join((ROOT / "README.md").read_text().split())
    assert f"{counts['release']} show that an upgrade fixes" in readme
    assert f"{counts['workaround']} that a workaround avoids" in readme
    assert f"{counts['demonstration']} only demonstrate" in readme
    listed = json.loads(cli("failures", "--json")[1])
    assert Counter(filter(None, (failure["contrast"] for failure in listed))) == counts


@pytest.mark.parametrize("evidence", ["gpu", "recorded"])
@pytest.mark.parametrize("contrast", WORDS)
def test_every_view_says_it_in_plain_words(contrast, evidence):
    recording = recorded_reproduction("fork-cuda-reinit")
    runs = tuple(dataclasses.replace(run, evidence=evidence) for run in recording.runs)
    result = dataclasses.replace(recording, runs=runs, contrast=contrast)
    views = [Terminal().reproduction(result), *result._repr_mimebundle_().values()]
    views += [render_document(suffix, None, [result]) for suffix in (".md", ".html", ".ipynb")]
    for view in views:
        said = [name for name, words in WORDS.items() if re.search(words, " ".join(view.split()))]
        assert said == [contrast]
    assert all("reproduced-and-fixed" not in view for view in views[:-1]) or contrast == "release"
    assert diagtools.load(result.to_dict()).contrast == contrast


def test_an_overview_has_a_line_and_a_figure_for_them():
    recording = recorded_reproduction("fork-cuda-reinit")
    runs = tuple(dataclasses.replace(run, evidence="hardware") for run in recording.runs)
    results = [dataclasses.replace(recording, id=f"case-{name}", runs=runs, contrast=name) for name in WORDS]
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
