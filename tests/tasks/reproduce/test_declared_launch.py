"""Reproducers that only declare a launch."""

import pytest
from support import causes, confidences, example, finding, only_in_ci, released

import diagtools
from diagtools.analysis.matching.catalogue import all_failures
from diagtools.tasks.replay.replayer import Replayer
from diagtools.tasks.reproduce.plan import Plan
from diagtools.upstream.build import UnavailableError

MAMBA, KV_CACHE = "mamba-page-not-unified", "kv-cache-too-small"
REPORT = example(MAMBA)


@only_in_ci
@pytest.mark.parametrize("failure", [failure.id for failure in all_failures() if failure.launch_scenario])
def test_the_release_raises_the_error_and_the_other_path_starts(failure):
    (result,) = diagtools.run_reproducers(failure)
    broken, fixed = result.runs
    assert (broken.outcome, fixed.outcome) == ("failure-seen", "healthy"), result.runs
    assert " serve " in broken.observed["command"]
    assert failure in causes(broken.error.traceback + "\n\n")


@pytest.mark.parametrize("option", ["quick", "sweep", "installed", "gpu"])
def test_the_quick_form_is_taken_where_a_replay_does_not_fit(option):
    usual, other = Plan.checked([KV_CACHE, MAMBA]), Plan.checked([KV_CACHE, MAMBA], **{option: True})
    assert [usual.replays(failure) for failure in usual.failures] == [True, True]
    assert [other.replays(failure) for failure in other.failures] == [False, True]


def test_where_no_replay_can_run_the_quick_form_does(monkeypatch):
    def lacks_uv(*_):
        raise UnavailableError("uv is missing")

    released("vllm", "0.27.0")
    monkeypatch.setattr(Replayer, "run", lacks_uv)
    with_both, with_only_a_launch = diagtools.run_reproducers([KV_CACHE, MAMBA])
    assert with_both.verdict == "reproduced-and-avoided" and with_both.runs[0].files_run
    assert with_only_a_launch.verdict == "incomplete" and "uv is missing" in with_only_a_launch.runs[0].reason


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("assert new_spec.page_size_bytes == max_page_size", "assert len(page_sizes) > 1"),
        ("in unify_kv_cache_spec_page_size", "in get_uniform_page_size"),
        ("] AssertionError", "] NotImplementedError: The page size of the layer is not divisible"),
    ],
)
def test_look_alikes_of_the_mamba_page(old, new):
    assert old in REPORT and MAMBA not in confidences(REPORT.replace(old, new))


def test_the_mamba_pages_advice_fits_the_release_and_the_launch():
    def advice(text):
        return " ".join(finding(text, MAMBA)["advice"])

    assert "Upgrade to vLLM 0.26.0" in advice(REPORT) and "--speculative-config" in advice(REPORT)
    assert "--speculative-config" not in advice(REPORT.replace("--speculative-config", "#"))
    later = REPORT.replace("0.25.1", "0.28.0")
    assert confidences(later)[MAMBA] == "unexpected" and "Upgrade to" not in advice(later)
