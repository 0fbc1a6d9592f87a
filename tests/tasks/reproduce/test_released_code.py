"""The five scenarios on real releases, which the first run fetches."""

import sys
import zipfile

import pytest
from support import FOUNDING, confidences, only_in_ci, released, reproduced

import diagtools
from diagtools.analysis.matching.catalogue import get_failure
from diagtools.tasks.reproduce.pythons import pythons_at_hand

pytestmark = only_in_ci

ALL2ALL, TOPK, MNNVL = "all2all-prepare-workspace", "topk-weights-int32", "mnnvl-null-multicast"
SCHEMA, PAGE = "op-schema-enum-default", "trtllm-page-size"
NEW_PYTHON = sys.version_info >= (3, 11)  # vLLM needs it from 0.32.0


@pytest.fixture(scope="module")
def results():
    return {name: result.to_dict() for name, result in reproduced(FOUNDING).items()}


def test_all_five_are_reproduced_and_fixed_and_say_what_they_saw(results):
    assert {name: (result["verdict"], result["runs"][0]["saw"]) for name, result in results.items()} == {
        ALL2ALL: ("reproduced-and-fixed", "reported-error"),
        SCHEMA: ("reproduced-and-fixed", "reported-error"),
        TOPK: ("reproduced-and-fixed", "wrong-value"),
        MNNVL: ("reproduced-and-fixed", "precondition"),
        PAGE: ("reproduced-and-fixed", "precondition"),
    }
    for run in (run for result in results.values() for run in result["runs"]):
        assert run["evidence"] == "released-code"
        assert run["stand_ins"] and run["files_run"] and run["machine"]["cpu"]


@pytest.mark.parametrize(("failure", "raised_in"), [(ALL2ALL, "vllm/"), (SCHEMA, "torch/")])
def test_the_error_comes_from_upstream_and_triage_names_it(results, failure, raised_in):
    traceback = results[failure]["runs"][0]["error"]["traceback"]
    assert traceback.rpartition('File "')[2].startswith(raised_in)
    assert failure in confidences(traceback)


def test_view_restores_the_weights_and_to_corrupts_them(results):
    broken, fixed = (run["observed"] for run in results[TOPK]["runs"])
    assert (broken["dtype"], fixed["dtype"]) == ("int32", "float32")
    assert (broken["after_view"][0], broken["after_to"][0]) == (0.75, 1061158912.0)


def test_the_fix_destroys_the_null_workspace_and_falls_back(results):
    broken, fixed = (run["observed"] for run in results[MNNVL]["runs"])
    assert (broken["backend"], broken["mc_ptr"], broken["destroyed"]) == ("mnnvl", 0, False)
    assert (fixed["destroyed"], fixed["backend"], fixed["two_nodes"]["backend"]) == (True, "trtllm", "off")


def test_the_block_of_544_becomes_17_pages_of_32(results):
    broken, fixed = (run["observed"] for run in results[PAGE]["runs"])
    assert (broken["block_size"], broken["kernel_page_size"]) == (544, 544)
    assert (fixed["block_size"], fixed["kernel_page_size"], fixed["pages_per_block"]) == (544, 32, 17)


def test_emulation_is_named_exactly_when_python_is_not_310(results):
    run = results[SCHEMA]["runs"][0]
    real = bool(pythons_at_hand("3.10"))
    assert run["machine"]["python"].startswith("3.10.") == real
    assert any("emulated" in stand_in for stand_in in run["stand_ins"]) != real


@pytest.mark.parametrize(
    ("package", "version", "outcomes"),
    [
        ("vllm", "0.10.2", {ALL2ALL: "not-applicable", MNNVL: "not-applicable", PAGE: "failure-seen"}),
        ("vllm", "0.12.0", {ALL2ALL: "healthy", SCHEMA: "failure-seen", PAGE: "healthy"}),
        ("vllm", "0.24.0", {ALL2ALL: "healthy", MNNVL: "healthy", SCHEMA: "not-applicable", PAGE: "healthy"}),
        ("vllm", "0.25.1", {MNNVL: "failure-seen"}),
        ("vllm", "0.35.0", {ALL2ALL: "healthy", MNNVL: "healthy", PAGE: "healthy" if NEW_PYTHON else "not-run"}),
        ("flashinfer-python", "0.5.0", {TOPK: "failure-seen"}),
        ("flashinfer-python", "0.6.15", {TOPK: "healthy", MNNVL: "healthy"}),
    ],
)
def test_other_releases(results, package, version, outcomes):
    released(package, version)
    probes = diagtools.run_reproducers(list(outcomes), releases={package: version})
    assert {probe.id: probe.runs[0].outcome for probe in probes} == outcomes
    assert {probe.verdict for probe in probes} == {None}
    for failure, outcome in outcomes.items():
        stated = next(releases for releases in get_failure(failure).affected if releases.package == package)
        assert outcome != "failure-seen" or stated.status(version) == "affected"


def test_installed_is_judged_on_the_files_and_not_on_the_version(tmp_path, monkeypatch):
    with zipfile.ZipFile(released("vllm", "0.11.0").location) as archive:
        archive.extractall(tmp_path)
    (tmp_path / "vllm-0.99.dev1.dist-info").mkdir()
    (tmp_path / "vllm-0.99.dev1.dist-info/METADATA").write_text("Name: vllm\nVersion: 0.99.dev1\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    def probe():
        run = diagtools.run_reproducers(ALL2ALL, installed=True, python=sys.executable)[0].runs[0]
        return run.packages["vllm"], run.outcome

    assert probe() == ("0.99.dev1", "failure-seen")
    dispatch = tmp_path / "vllm/model_executor/layers/fused_moe/flashinfer_cutlass_prepare_finalize.py"
    broken = dispatch.read_text()
    dispatch.write_text(broken.replace(".prepare_workspace,", ".prepare_workspace_tensor,"))
    assert probe() == ("0.99.dev1", "healthy")
    dispatch.write_text(broken.replace(".prepare_workspace,", ".something_else,"))
    assert probe() == ("0.99.dev1", "other-error")
