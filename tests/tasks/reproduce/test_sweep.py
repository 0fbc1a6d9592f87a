"""Sweeps, and the ranges that rules state held against them. DIAGTOOLS_TEST_SWEEP=1 takes every release."""

import json
import os
import sys
import zipfile

import pytest
from support import FOUNDING, confidences, dump, figures_in, is_drawn, only_in_ci, released

import diagtools
from diagtools.analysis.matching.catalogue import get_failure
from diagtools.output.views.render.markdown import to_markdown
from diagtools.output.views.reproduce.reproduction_page import in_terminal, section
from diagtools.output.views.terminal import Terminal
from diagtools.tasks.reproduce.plan import Plan
from diagtools.tasks.reproduce.reproduction import Reproduction, Run
from diagtools.tasks.reproduce.sweep import run_probes, run_sweep

pytestmark = only_in_ci

ALL2ALL = "all2all-prepare-workspace"
# The last release before each stated range, its first and last, and the fix. FlashInfer has no wheel before 0.5.0.
BOUNDARIES = {
    ALL2ALL: "0.10.2 0.11.0 0.11.1",
    "mnnvl-null-multicast": "0.16.0 0.17.0 0.26.0 0.27.0",
    "op-schema-enum-default": "0.11.0 0.11.1 0.14.1 0.15.0",
    "topk-weights-int32": "0.5.0 0.5.1 0.5.2",
    "trtllm-page-size": "0.10.1.1 0.10.2 0.11.0 0.11.1",
}


@pytest.fixture(scope="module")
def swept():
    plan = Plan.checked(FOUNDING, sweep=True)
    probes = [(failure, release) for failure in plan.failures for release in BOUNDARIES[failure.id].split()]
    for failure, release in probes:
        for wanted in (failure.scenario.releases("broken") | {failure.scenario.package: release}).items():
            released(*wanted)
    if os.environ.get("DIAGTOOLS_TEST_SWEEP"):
        return {result.id: result.runs for result in run_sweep(plan, redact=False, progress=False)}
    runs = list(zip(probes, run_probes(plan, probes, progress=False), strict=True))
    return {name: [run for (failure, _), run in runs if failure.id == name] for name in FOUNDING}


def is_exposed(run):
    """A release can also have the null pointer under a setting that is not the default."""
    return run.outcome == "failure-seen" or "gets the null pointer" in run.summary


@pytest.mark.parametrize("name", FOUNDING)
def test_the_stated_range_is_the_one_that_the_released_code_shows(swept, name):
    failure = get_failure(name)
    stated = next(releases for releases in failure.affected if releases.package == failure.scenario.package)
    ran = {run.packages[stated.package]: run for run in swept[name]}
    assert ran.keys() >= set(BOUNDARIES[name].split())
    ran = {release: run for release, run in ran.items() if run.outcome != "not-run" or sys.version_info >= (3, 11)}
    assert {run.outcome for run in ran.values()} <= {"failure-seen", "healthy", "not-applicable"}
    assert [r for r, run in ran.items() if is_exposed(run)] == [r for r in ran if stated.status(r) == "affected"]
    assert ran[stated.fixed].outcome == "healthy"


def test_a_backends_refusal_is_predicted_on_the_releases_that_make_it():
    models = {"attention-head-dim": "google/gemma-4-31B-it", "attention-sinks-unsupported": "openai/gpt-oss-20b"}
    plan = Plan.checked(list(models))
    probes = [
        (failure, released("vllm", v).version) for failure in plan.failures for v in ("0.19.1", "0.27.0", "0.29.0")
    ]
    for (failure, release), run in zip(probes, run_probes(plan, probes, progress=False), strict=True):
        command = f"vllm serve {models[failure.id]} --attention-backend FLASHINFER"
        predicted = failure.id in confidences(dump(release, gpu="NVIDIA GeForce RTX 5090") + command)
        assert run.outcome == ("failure-seen" if predicted else "healthy"), (failure.id, release)


def test_offline_it_sweeps_the_cache_and_judges_by_the_files(cli, tmp_path, request):
    real = {version: released("vllm", version).location for version in ("0.11.0", "0.11.1")}
    cache = request.getfixturevalue("offline") / "releases"
    cache.mkdir(parents=True)
    for version, holds in {"0.8.0": "0.11.0", "0.11.0": "0.11.0", "0.11.1": "0.11.1", "0.40.0": "0.11.0"}.items():
        (cache / f"vllm-{version}.zip").symlink_to(real[holds])
    with zipfile.ZipFile(cache / "vllm-0.10.0.zip", "w") as archive:
        archive.writestr("vllm/__init__.py", "")

    status, out, _ = cli("reproduce", ALL2ALL, "--sweep", "--json", "-o", tmp_path / "out.ipynb")
    document = json.loads(out)
    assert (status, document["verdict"], document["swept"]) == (0, None, "vllm")
    assert [(run["path"], run["packages"]["vllm"], run["outcome"]) for run in document["runs"]] == [
        ("probe", "0.10.0", "not-applicable"),
        ("probe", "0.11.0", "failure-seen"),
        ("probe", "0.11.1", "healthy"),
        ("probe", "0.40.0", "failure-seen"),
    ]
    assert "may be missing" in document["note"]
    assert {is_drawn(png) for png in figures_in((tmp_path / "out.ipynb").read_text())} == {True}
    text = in_terminal([diagtools.load(document)], Terminal(200))
    assert "0.10.0 [-XoX] 0.40.0" in text and "It also showed on 0.40.0." in text and "Simulated:" in text


@pytest.mark.parametrize(
    ("arguments", "cause"), [([ALL2ALL, "--gpu"], "on the CPU"), (["trtllm-gen-unsupported-arch"], "cannot be swept")]
)
def test_what_cannot_be_swept_is_refused(cli, arguments, cause):
    status, _, err = cli("reproduce", *arguments, "--sweep")
    assert (status, cause in err) == (2, True)


def test_many_results_are_counted_and_the_one_that_went_wrong_comes_first():
    def result(name, fixed):
        broken = Run("broken", {"vllm": "1"}, "failure-seen", f"told of {name}", "released-code", "reported-error")
        return Reproduction(name, (broken, Run("fixed", {"vllm": "2"}, fixed, f"told of {name}", "released-code")))

    results = [*(result(f"fine-{number}", "healthy") for number in range(29)), result("odd", "failure-seen")]
    text, page = in_terminal(results, Terminal()), to_markdown(section(results))
    assert len(text.splitlines()) < 50 and "told of odd" in text and "told of fine" not in text
    assert page.startswith("30 failures: 29 fixed by an upgrade and 1 fix failed.") and "reproduced-and" not in page
    assert page.index("`odd`") < page.index("`fine-0`") and page.count("<details>") == 1 + 30  # the table, too
